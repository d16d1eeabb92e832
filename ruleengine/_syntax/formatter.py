"""Formats rules: even spacing and indentation, with the author's line breaks and comments."""

import re

from .._diagnostics import RulesError
from .._source import Source, Span
from . import tree
from .parser import COMMENT, parse, parse_flat, tokens

_INDENT = "    "
_VALUES = ("WORD", "QUOTED", "NUMBER", "DATE", "CLOSE", "CLOSE_SET", "CLOSE_LIST")

Token = tuple[str, Span]


def formatted(source: Source) -> str:
    """Raises `RulesError` on a syntax error, since the text could then be misread."""
    if errors := parse(source)[1]:
        raise RulesError(errors)
    parts: list[str] = []
    position, in_test, tight = 0, False, True
    for statement in parse_flat(source)[0]:
        ends_test = isinstance(statement, tree.TestEnd)
        outer = in_test and not ends_test
        own = tokens(statement.span)
        open_brackets, in_body, is_weighted = 0, False, False
        for place, (kind, span) in enumerate(own):
            closes = kind in ("CLOSE", "CLOSE_SET", "CLOSE_LIST")
            open_brackets -= closes and not ends_test
            depth = 0 if place == 0 or (kind == "CLOSE_SET" and not open_brackets) else 1
            if in_body:
                depth += open_brackets
            gap = source.text[position : span.start]
            space = _space(statement, own, place, is_weighted) if place else " " * bool(parts)
            inner = in_test + max(depth, bool(place))
            parts += _gap(
                gap, space, outer + depth, inner, blank_lines=not place, trim=(tight, ends_test)
            )
            parts.append(span.text)
            open_brackets += kind in ("LPAR", "OPEN_SET", "OPEN_LIST")
            in_body, is_weighted = in_body or span.text == ":-", is_weighted or kind == "WEIGHT"
            position, tight = span.end, False
        in_test = outer or isinstance(statement, tree.TestBlock)
        tight = isinstance(statement, tree.TestBlock)
    parts += _gap(source.text[position:] + "\n", "", 0, 0, blank_lines=True, trim=(tight, True))
    text = "".join(parts).strip()
    return f"{text}\n" if text else ""


def _gap(
    gap: str, space: str, depth: int, comment_depth: int, blank_lines: bool, trim: tuple[bool, bool]
) -> list[str]:
    """Rewrite the blanks and comments between tokens. `trim` drops a first or last blank line."""
    pieces = re.split(f"({COMMENT})", gap)
    parts = []
    for place in range(0, len(pieces), 2):
        is_last = place == len(pieces) - 1
        keeps_blank = blank_lines and not (trim[0] and place == 0) and not (trim[1] and is_last)
        if breaks := min(pieces[place].count("\n"), 1 + keeps_blank):
            parts.append("\n" * breaks + _INDENT * (depth if is_last else comment_depth))
        elif is_last:
            parts.append(" " if place else space)
        else:
            parts.append("  " if pieces[place + 1][0] == "%" else " ")
        if not is_last:
            parts.append(pieces[place + 1].rstrip(" \t"))
    return parts


def _space(statement: tree.Statement, own: list[Token], place: int, is_weighted: bool) -> str:
    (_kind, span), (previous_kind, previous) = own[place], own[place - 1]
    text, before = span.text, previous.text
    if text in (",", ")", ".", "}", "]", "..", "::") or before in ("(", "{", "[", "..", "::"):
        return ""
    if text in (":", "?") and isinstance(statement, tree.Declaration):
        return ""
    if text == "(" and previous_kind in ("WORD", "QUOTED"):
        return ""
    if previous_kind == "SIGN" and (place < 2 or own[place - 2][0] not in _VALUES):
        return ""
    if "/" in (text, before):
        slash = place - (before == "/")
        numbers = own[slash - 1][0] == own[slash + 1][0] == "NUMBER"
        touching = own[slash - 1][1].end + 1 == own[slash + 1][1].start
        if (numbers and touching) or getattr(statement, "arity", None) is not None:
            return ""
    if text == ";" and isinstance(statement, tree.Clause) and span.start < statement.head.span.end:
        return "" if is_weighted else " "
    return " "
