"""Ties each diagnostic code to the check that reports it, whose docstring is its manual page."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from .._core.program import Program
from .._diagnostics import Diagnostic
from .._limits import Limits, work_seconds
from .._source import Span

BUDGET_SECONDS = 3.0
_IGNORE = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"[^"\n]*"|%[^\n]*?\bignore:\s*([\w\s,-]+)""")


class OutOfTimeError(Exception):
    """A check of meaning has used up the budget."""


@dataclass(eq=False)
class Subject:
    """A program being checked. `sizes` holds what `--size` asked for."""

    program: Program
    sizes: Mapping[str, tuple[int, ...]]
    seconds: float = BUDGET_SECONDS
    full_limits: Limits = field(default_factory=Limits)  # for what must run, whatever the budget
    deadline: float = field(init=False)
    cut_short: dict[str, str] = field(default_factory=dict)  # what was, and why

    def __post_init__(self) -> None:
        self.restart_clock()

    def restart_clock(self) -> None:
        self.deadline = work_seconds() + self.seconds

    def is_own(self, span: Span) -> bool:
        return span.source is self.program.parsed.main

    def time_left(self) -> float:
        left = self.deadline - work_seconds()
        if left <= 0:
            raise OutOfTimeError
        return left

    def limits(self) -> Limits:
        return replace(self.full_limits, seconds=round(self.time_left(), 1) + 0.1)


def is_ignored(code: str, span: Span) -> bool:
    """Tell whether the code follows `% ignore:` on the span's lines, or in comments just above."""
    source = span.source
    first, last = source.position(span.start)[0] - 1, source.position(span.end)[0]
    while first > 0 and source.lines[first - 1].lstrip().startswith("%"):
        first -= 1
    lines = source.lines[first:last]
    named = (found[1] for line in lines for found in _IGNORE.finditer(line) if found[1])
    return any(code in re.findall(r"[\w-]+", codes.lower()) for codes in named)


Check = Callable[[Subject], Iterator[Diagnostic]]
CHECKS: dict[str, Check] = {}
PAGES: dict[str, str] = {}


def reports(code: str) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        CHECKS[code], PAGES[code] = check, inspect.cleandoc(check.__doc__ or "")
        return check

    return register
