"""Parses a source one statement at a time, carrying on after each syntax error."""

import re
import threading
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any, cast

from lark import Lark, Token, UnexpectedInput, UnexpectedToken

from .._diagnostics import Diagnostic, RulesError, diagnose, mistake
from .._limits import MAX_NESTING
from .._source import Source, Span
from . import habits, tree
from .builder import Builder
from .facts import as_clause, run_of_facts

_MAX_SYNTAX_ERRORS = 100
COMMENT = r"%[^\n]*|/\*[\s\S]*?\*/"
_BLANK = re.compile(rf"(?:\s+|{COMMENT})*+")
_TEST_BRACE = re.compile(rf'test\s*"[^"\n]*"{_BLANK.pattern}\{{|\}}')
_LANDMARK = re.compile(
    rf"""{COMMENT}|/\*[\s\S]*|'(?:[^'\\\n]|\\.)*'|"[^"\n]*"|\.\.+|(?<=[0-9])\.[0-9]|[.{{}}]"""
)
_FOREIGN_COMMENT = re.compile(r"(#|//)[^\n]*")
_ATOM_PART = re.compile(r"(?P<WORD>\w+)|(?P<LPAR>\()|(?P<COMMA>,)|(?P<CLOSE>\))")
_builder_lock = threading.Lock()


def grammar() -> str:
    return files("ruleengine.grammars").joinpath("rules.lark").read_text(encoding="utf-8")


@cache
def _parser() -> tuple[Lark, Builder]:
    builder = Builder()
    return Lark(grammar(), parser="lalr", transformer=builder), builder


def parse(source: Source) -> tuple[list[tree.Statement], list[Diagnostic]]:
    """Return the statements of a source, with each test's own inside it, and the errors."""
    pieces, errors = parse_flat(source, in_runs=True)
    statements: list[tree.Statement] = []
    test: tree.TestBlock | None = None
    items: list[tree.TestItem] = []
    complete = True
    for piece in pieces:
        if test and isinstance(piece, tree.TestItem):
            items.append(piece)
        elif test and isinstance(piece, tree.FactRun):
            items += [as_clause(*fact) for fact in piece.items]
        elif test and isinstance(piece, tree.TestEnd):
            if complete:
                statements.append(replace(test, items=tuple(items)))
            test = None
        elif isinstance(piece, tree.Unreadable):
            complete = False
            statements.append(piece)
        elif test:
            message = f"a test holds only facts, rules and `expect`, not {piece.span.quote}"
            related = [(test.span, "the test begins here")]
            errors.append(diagnose("syntax", piece.span, f"{message}; is a `}}` missing?", related))
            complete = False
            if isinstance(piece, tree.TestBlock):
                test, items = piece, []
        elif isinstance(piece, tree.TestBlock):
            test, items, complete = piece, [], True
        elif isinstance(piece, tree.ExpectStatement | tree.NoRows | tree.TestEnd):
            if complete:
                message = f'{piece.span.quote} belongs to a test: `test "name" {{ ... }}`'
                errors.append(diagnose("syntax", piece.span, message))
        else:
            statements.append(piece)
    if test and complete:
        errors.append(diagnose("syntax", test.span, "this test never ends; close it with `}`"))
    return statements, errors


def parse_flat(
    source: Source, in_runs: bool = False
) -> tuple[list[tree.Statement], list[Diagnostic]]:
    """Return the statements in file order, with a test's braces as statements of their own.

    With `in_runs`, a long run of plain facts is one statement.
    """
    pieces: list[tree.Statement] = []
    errors: list[Diagnostic] = []
    position, run_end = _skip_blank(source.text, 0), 0
    while position < len(source.text):
        if in_runs and position >= run_end:
            run, run_end = run_of_facts(source, position)
            if run:
                pieces.append(run)
                position = _skip_blank(source.text, run_end)
                continue
        if len(errors) >= _MAX_SYNTAX_ERRORS:
            message = f"stopped after {_MAX_SYNTAX_ERRORS} syntax errors; is this a .rules file?"
            errors.append(diagnose("syntax", Span(source, position, position), message))
            pieces.append(tree.Unreadable(Span(source, position, len(source.text))))
            break
        span = Span(source, position, _statement_end(source.text, position))
        try:
            pieces.append(_parse_statement(span, span.text))
        except UnexpectedInput as error:
            span, problem = _recover(span, error)
            errors.append(problem)
            pieces.append(tree.Unreadable(span))
        except RulesError as error:
            errors += error.diagnostics
            pieces.append(tree.Unreadable(span))
        position = _skip_blank(source.text, span.end)
    return pieces, errors


def tokens(statement: Span) -> list[tuple[str, Span]]:
    """Return the kind and place of each token of a valid statement."""
    parser, builder = _parser()
    with _builder_lock:
        builder.begin(statement)
        found = list(parser.parse_interactive(statement.text).iter_parse())
    source, own = statement.source, list[tuple[str, Span]]()
    for token in found:
        start = statement.start + (token.start_pos or 0)
        if token.type == "PLAIN_ATOM":
            parts = _ATOM_PART.finditer(source.text, start, start + len(token))
            own += [(str(part.lastgroup), Span(source, *part.span())) for part in parts]
        else:
            own.append((token.type, Span(source, start, start + len(token))))
    return own


def _skip_blank(text: str, position: int) -> int:
    return cast("re.Match[str]", _BLANK.match(text, position)).end()


def _statement_end(text: str, start: int) -> int:
    if whole := _TEST_BRACE.match(text, start) or _FOREIGN_COMMENT.match(text, start):
        return whole.end()
    open_sets = 0
    for landmark in _LANDMARK.finditer(text, start):
        if landmark[0] == ".":
            return landmark.end()
        open_sets += (landmark[0] == "{") - (landmark[0] == "}")
        if open_sets < 0:
            return landmark.start()
    return len(text)


def _parse_statement(span: Span, text: str) -> tree.Statement:
    parser, builder = _parser()
    with _builder_lock:
        builder.begin(span)
        statement = cast("tree.Statement", parser.parse(text))
    if len(text) > MAX_NESTING:
        level = tree.terms_of(statement)
        for _ in range(MAX_NESTING):
            level = [arg for term in level for arg in term.args]
        if level:
            message = f"this nests more than the limit of {MAX_NESTING} deep; split it into rules"
            raise mistake("too-large", span, message)
    return statement


def _recover(statement: Span, error: UnexpectedInput) -> tuple[Span, Diagnostic]:
    """Explain a syntax error, and return the text to skip for it."""
    source, text = statement.source, statement.text
    at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
    offset = len(text) if at_end else error.pos_in_stream or 0
    if habit := habits.known_habit(statement, offset):
        return statement, habit
    read = Span(source, statement.start, statement.start + offset)
    expected, end = _expected_after(read)
    starts_statement = re.compile(r"[\w']|$").match(text, offset)
    on_new_line = "\n" in text[end:offset]
    if "_STOP" in expected and starts_statement and (at_end or on_new_line):
        # Only an indented line of a rule that has begun its body continues that rule.
        indented = text[offset - 1] != "\n" and not text.startswith("expect", offset)
        if at_end or not indented or ":-" not in text[:end] or ":-" in text[offset:]:
            place = Span(source, statement.start + end - 1, statement.start + end)
            return read, diagnose("syntax", place, "missing full stop; end the statement with `.`")
    return statement, habits.unexpected(statement, end if at_end else offset, expected)


def _expected_after(read: Span) -> tuple[set[str], int]:
    """Return the tokens that may follow a valid beginning, and where its last token ends."""
    parser, builder = _parser()
    with _builder_lock:
        builder.begin(read)
        state: Any = parser.parse_interactive(read.text)
        try:
            seen = state.exhaust_lexer()
        except (UnexpectedInput, RulesError):
            return set(), len(read.text)
        expected = set()
        for name in [name for name in state.choices() if name.isupper() and name != "PLAIN_ATOM"]:
            try:
                state.copy(deepcopy_values=False).feed_token(Token(name, "0", 0))
            except UnexpectedInput:
                continue
            except RulesError:
                pass
            expected.add(name)
    return expected, (seen[-1].end_pos or 0) if seen else 0
