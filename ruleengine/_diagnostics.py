"""Diagnostics, and the errors that carry them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Literal, NamedTuple

from ._source import Span

ERROR_CODES = (
    "syntax",
    "undefined-predicate",
    "wrong-arity",
    "wrong-type",
    "unbound-variable",
    "negative-cycle",
    "missing-import",
    "bad-table",
    "missing-value",
    "failed-function",
    "duplicate-declaration",
    "bad-probability",
    "too-large",
    "impossible-evidence",
    "failed-assert",
    "no-value",
    "several-values",
    "failed-test",
)
WARNING_CODES = (
    "singleton-variable",
    "computed-fact",
    "captured-variable",
    "misspelt-name",
    "stray-head",
    "shared-name",
    "swapped-arguments",
    "missing-join",
    "merged-amounts",
    "duplicate-rule",
    "subsumed-rule",
    "never-fires",
    "unused-input",
    "conflicting-rules",
    "missing-composition",
    "bracketing",
    "not-proved",
    "no-answer",
    "overlapping-answers",
    "unreachable-answer",
    "reasoning-shortcut",
    "untested-rule",
)
CUT_SHORT = "cut-short"
CODES = (*ERROR_CODES, *WARNING_CODES, CUT_SHORT)
_EXCERPT_WIDTH = 120


@dataclass(frozen=True)
class Diagnostic:
    """One mistake in a rule file. Lines and columns count from 1; the end column is exclusive.

    `str()` gives the full form, with the source line and any related places. If an input shows the
    mistake, the message goes on after its first line with a `test` block that states that input.
    """

    code: str
    severity: Literal["error", "warning", "note"]
    message: str
    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    _span: Span = field(repr=False, compare=False)
    _related: tuple[tuple[Span, str], ...] = field(default=(), repr=False, compare=False)

    def __str__(self) -> str:
        headline, *example = self.message.split("\n", 1)
        parts = [f"{self.severity}[{self.code}]: {headline}", _excerpt(self._span, "^", "")]
        parts += [_excerpt(span, "-", label) for span, label in self._related] + example
        return printable("\n".join(parts))


class Error(Exception):
    """The base of every error that a user of ruleengine can cause."""

    __module__ = "ruleengine"


class RulesError(Error):
    """Rules that cannot be used. `diagnostics` lists the mistakes."""

    __module__ = "ruleengine"

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        self._overrun: Overrun | None = None
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class Overrun(NamedTuple):
    """The parts of a `too-large` error, for the callers that add to its cause or its advice."""

    span: Span
    stage: Literal["grounding", "compiling"]
    limit: str  # the field of `Limits` that was passed
    cause: str
    advice: str

    def error(self) -> RulesError:
        advice = f"{self.advice}, or raise `Limits({self.limit}=...)`"
        error = mistake("too-large", self.span, f"{self.cause}; {advice}")
        error._overrun = self
        return error


Related = Iterable[tuple[Span, str]]


def diagnose(code: str, span: Span, message: str, related: Related = ()) -> Diagnostic:
    return Diagnostic(
        code,
        "error" if code in ERROR_CODES else "note" if code == CUT_SHORT else "warning",
        message,
        span.source.name,
        *span.source.position(span.start),
        *span.source.position(span.end),
        span,
        tuple(related),
    )


def mistake(code: str, span: Span, message: str, related: Related = ()) -> RulesError:
    return RulesError([diagnose(code, span, message, related)])


def did_you_mean(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """Return the end of a message: the closest known word, or else other advice."""
    by_folded = {name.casefold(): name for name in known if name != word}
    close = difflib.get_close_matches(word[:80].casefold(), by_folded, n=1, cutoff=0.65)
    if close:
        return f"; did you mean `{by_folded[close[0]]}`?"
    return f"; {otherwise}" if otherwise else ""


def require_one_of(name: str, value: object, options: Iterable[str]) -> None:
    if value not in list(options):
        listed = ", ".join(f'"{option}"' for option in options)
        advice = did_you_mean(str(value), options)
        raise Error(f"expected `{name}` to be one of {listed}, got {value!r}{advice}")


def require_count(name: str, count: object) -> None:
    if not isinstance(count, Integral) or int(count) < 1:
        raise Error(f"expected a whole number from 1 up for `{name}`, got {count!r}")


def printable(text: str) -> str:
    """Keep a file's control characters from steering the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def _excerpt(span: Span, mark: str, label: str) -> str:
    line, column = span.source.position(span.start)
    text = span.source.lines[line - 1].replace("\t", " ")
    skipped = max(0, column - _EXCERPT_WIDTH // 2) if len(text) > _EXCERPT_WIDTH else 0
    text, start = text[skipped : skipped + _EXCERPT_WIDTH], column - 1 - skipped
    marks = mark * max(1, _width(text[start : start + span.end - span.start]))
    margin = " " * len(str(line))
    return (
        f"{margin}--> {span.source.name}:{line}:{column}\n"
        f"{line} | {text}\n"
        f"{margin} | {' ' * _width(text[:start])}{marks} {label}".rstrip()
    )
