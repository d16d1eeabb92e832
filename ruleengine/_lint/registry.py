"""Ties each diagnostic code to the check that reports it, whose docstring is its manual page."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from .._analysis.certainty import left_to_chance
from .._analysis.dependencies import dependencies
from .._core.program import PYTHON, SIZE, Predicate, Program, calls_in, expressions_in
from .._diagnostics import Diagnostic
from .._limits import Limits, work_seconds
from .._source import Span
from .._verify.search import DEFAULT_ROWS, Search, Version
from .._verify.symbolic.budget import Budget, UndecidedError
from .._verify.symbolic.unknowns import Bound

BUDGET_SECONDS = 3.0
_MANY_CLASSES = 1_000
_NETWORK_SHARE = 6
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
    rows: int = DEFAULT_ROWS  # the most that a table has in a search through all inputs
    cut_short: dict[str, str] = field(default_factory=dict)  # what ran out of time, and where
    skipped: dict[str, str] = field(default_factory=dict)  # what could not be judged, and why

    def __post_init__(self) -> None:
        self.restart_clock()

    @cached_property
    def search(self) -> Search:
        return Search([Version(self.program)], Bound(self.rows, self.sizes), self.full_limits)

    @cached_property
    def has_wide_inputs(self) -> bool:
        """Whether pairs of classes may be too many to ground. The solver does not mind those."""
        return sum(declared.width for declared in self.program.inputs.values()) > _MANY_CLASSES

    @cached_property
    def beyond_trials(self) -> set[Predicate]:
        """The predicates that a run at a few sizes does not try on all their inputs."""
        program = self.program
        tables = set(program.tables.values())
        data = {predicate for predicate, facts in program.stored.items() if facts in tables}
        data.update(program.facts.values(), self.lacking_code)
        for declared in program.inputs.values():
            if declared.awaits_data or self.has_wide_inputs:
                data |= {declared.predicate, declared.key_predicate}
            if declared.is_number and declared.axes:
                data.add(SIZE)
        return dependencies(program).depending_on(data)

    @cached_property
    def uncertain(self) -> set[Predicate]:
        """The predicates that depend on a network or a choice."""
        inputs = self.program.inputs.values()
        read = (declared.predicate for declared in inputs if declared.kind != "given")
        return left_to_chance(dependencies(self.program), read)

    @cached_property
    def lacking_code(self) -> dict[Predicate, str]:
        """The predicates with a rule that calls a Python function which was not given."""
        lacking = {name for name, each in self.program.functions.items() if each.code is None}
        return {
            rule.head.predicate: str(call.args[0])
            for rule in (self.program.rules if lacking else ())
            for call in calls_in([*rule.head.args, *expressions_in(rule.body)])
            if call.function == PYTHON and call.args[0] in lacking
        }

    @cached_property
    def _unsolvable(self) -> dict[Predicate, str]:
        graph, reasons = dependencies(self.program), dict[Predicate, str]()
        cycles = [group[0] for group in graph.groups if graph.is_recursive(group)]
        if any(declared.kind != "given" for declared in self.program.inputs.values()):
            reason = "the rules recurse over what a network reads, which only `assert` follows"
            reasons |= dict.fromkeys(
                graph.depending_on(self.uncertain.intersection(cycles)), reason
            )
        for predicate, name in self.lacking_code.items():
            reason = f"the rules call the Python function `{name}`; add --functions"
            reasons |= dict.fromkeys(graph.depending_on([predicate]), reason)
        return reasons

    def require_solvable(self, predicate: Predicate) -> None:
        """Raise `UndecidedError` at once, where the solver would only use up its time."""
        if predicate in self._unsolvable:
            raise UndecidedError(self._unsolvable[predicate])

    def budget(self) -> Budget:
        """Return the time for one check's use of the solver. With networks, more rarely helps."""
        has_networks = any(declared.kind != "given" for declared in self.program.inputs.values())
        return Budget(self.seconds / _NETWORK_SHARE if has_networks else self.seconds)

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
