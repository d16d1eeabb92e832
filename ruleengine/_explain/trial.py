"""Runs a list of conditions one after another, and keeps the values that pass each."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

from .._analysis.binding import schedule, with_scopes
from .._analysis.dependencies import dependencies
from .._analysis.modes import Modes
from .._core import program as core
from .._core.operations import ORDERINGS
from .._diagnostics import RulesError
from .._ground.grounder import ground
from .._ground.program import Draft, GroundProgram
from .._ground.question import Goals, Question
from .._limits import Limits
from .._lower.bodies import hidden_atom
from .._queries.results import log_weights_of
from .._rewrite.solving import solved_rules, with_solutions
from .._source import Span
from .._values import FALSE_VALUE, Row, sort_key
from .written import Bindings, Condition, ConditionKind

_MISSING = "missing"  # the built-in test


class Attempt(NamedTuple):
    """Values that passed the first `step` conditions. Each step adds its variables at the end."""

    step: int
    row: Row


class Trial:
    """`names` and `tables` have an entry for the start, and one for each condition."""

    def __init__(
        self,
        conditions: list[Condition],
        heads: list[core.Atom],
        grounded: GroundProgram,
        limits: Limits,
    ) -> None:
        self.conditions, self.limits = conditions, limits
        self.ground: Draft = grounded.draft()
        self.names = [core.variables(head.args) for head in heads]
        self.tables = [grounded.tables.get(head.predicate, {}) for head in heads]

    def bindings(self, attempt: Attempt) -> Bindings:
        return dict(zip(self.names[attempt.step], attempt.row, strict=True))

    def literal(self, attempt: Attempt) -> int:
        return self.tables[attempt.step][attempt.row]

    def at(self, attempt: Attempt, step: int) -> Attempt:
        """Return the attempt as it was after fewer conditions."""
        return Attempt(step, attempt.row[: len(self.names[step])])

    def path(self, attempt: Attempt) -> list[tuple[Condition, Attempt]]:
        """Return each condition that the attempt passed, and the attempt just after it."""
        return [(self.conditions[n], self.at(attempt, n + 1)) for n in range(attempt.step)]

    def attempts(self, step: int) -> list[Attempt]:
        return [Attempt(step, row) for row in self.tables[step]]

    def successes(self) -> list[Attempt]:
        """Return the attempts that pass every condition in some world, the likeliest first."""
        possible = filter(self.is_possible, self.attempts(len(self.conditions)))
        return sorted(possible, key=lambda each: (-self.log_chance(each), sort_key(each.row)))

    def dead_ends(self) -> Iterator[Attempt]:
        """Yield the attempts that the next condition ends, those that came furthest first."""
        # Where even the rules alone end every attempt, no probability is needed to say why.
        is_alive: Callable[[Attempt], bool] = self.is_possible if self.tables[-1] else bool
        for step in reversed(range(len(self.conditions))):
            going_on = {self.at(each, step) for each in self.attempts(step + 1) if is_alive(each)}
            ended = (a for a in self.attempts(step) if is_alive(a) and a not in going_on)
            yield from sorted(ended, key=lambda each: sort_key(each.row))

    def continuations(self, attempt: Attempt) -> list[Attempt]:
        following = self.attempts(attempt.step + 1)
        return [each for each in following if self.at(each, attempt.step) == attempt]

    def own_literal(self, attempt: Attempt) -> int:
        """Return a literal for the attempt's last condition, without those before it."""
        earlier = self.literal(self.at(attempt, attempt.step - 1))
        bodies = self.ground.bodies[self.literal(attempt)]
        return self.ground.define(tuple(x for x in body if x != earlier) for body in bodies)

    def is_possible(self, attempt: Attempt) -> bool:
        return self.log_chance(attempt) > -math.inf

    def log_chance(self, attempt: Attempt) -> float:
        literal = self.literal(attempt)
        return 0.0 if literal in self.ground.certain else self._log_chances[literal]

    @cached_property
    def _log_chances(self) -> dict[int, float]:
        atoms = chain.from_iterable(table.values() for table in self.tables)
        uncertain = [atom for atom in atoms if atom not in self.ground.certain]
        return dict(zip(uncertain, self.given_evidence(uncertain), strict=True))

    def given_evidence(self, literals: Sequence[int]) -> list[float]:
        """Return the log probability of each literal."""
        joined, roots = self.ground.with_evidence(literals)
        total, *logs = log_weights_of(joined, [self.ground.evidence, *roots], self.limits)
        return [min(0.0, log - total) for log in logs]

    def can_hold(self, literal: int) -> bool:
        """Tell whether any world has the literal, whatever the evidence says."""
        [log] = log_weights_of(self.ground, [literal], self.limits)
        return log > -math.inf


class Prober:
    """Grounds small questions of its own about a program."""

    def __init__(self, program: core.Program, limits: Limits, minds_evidence: bool) -> None:
        self.limits, self.plain = limits, replace(program, evidence=[])
        self.program = program if minds_evidence else self.plain
        rules, groups = program.by_head, dependencies(program).groups
        self.modes = Modes(rules | solved_rules(rules, groups, is_needed=True), groups)

    def trials(self, conditions: Sequence[Condition], bindings: Bindings) -> list[Trial]:
        """Return one trial; or several, if a `;` can run only as its separate alternatives."""
        # As written, a condition may multiply or fail on values that a later one rules out.
        with suppress(RulesError):
            return self._trials(list(conditions), bindings, as_written=True)
        return self._trials(list(conditions), bindings, as_written=False)

    def _trials(
        self, conditions: list[Condition], bindings: Bindings, as_written: bool
    ) -> list[Trial]:
        span = conditions[0].term.span if conditions else Span(self.program.parsed.main, 0, 0)
        heads, rules = _start(bindings, span)
        waiting, ordered = list(conditions), list[Condition]()
        while waiting:
            bound = core.variables(heads[-1].args)
            ready = [
                (each, step) for each in waiting if (step := self._step(each, waiting, set(bound)))
            ]
            if not ready:
                return self._spread(conditions, waiting, bindings, as_written)
            chosen, (branches, now_bound) = min(
                ready, key=lambda each: _cost(each[0], set(bound), as_written)
            )
            in_order = core.variables(e for x in branches[0] for e in core.expressions_of(x))
            names = list(dict.fromkeys([*bound, *filter(now_bound.__contains__, in_order)]))
            head = hidden_atom(core.Role.GOAL, tuple(map(core.Var, names)), chosen.term.span)
            rules += [
                core.Rule(head, (heads[-1], *_guarded(each, bound)), head.span) for each in branches
            ]
            rules += chosen.helpers
            heads.append(head)
            ordered.append(chosen)
            waiting.remove(chosen)
        return [Trial(ordered, heads, self._ground(self.program, heads, rules), self.limits)]

    def _step(
        self, condition: Condition, waiting: list[Condition], bound: set[str]
    ) -> tuple[list[core.Body], set[str]] | None:
        """Return a condition's alternatives and all that is bound after it, if it can run now."""
        others = [each for each in waiting if each is not condition]
        if condition.kind is ConditionKind.CHOICE and others:
            return None
        later = set[str]().union(*(each.visible_variables for each in others))
        branches = [with_scopes(branch, bound | later) for branch in condition.branches]
        branches = [with_solutions(branch, sorted(bound)) for branch in branches]
        after = [set(bound) for _ in branches]
        for branch, own in zip(branches, after, strict=True):
            if schedule(branch, own, None, partial(self.modes.is_callable, branch))[1]:
                return None
        in_all = set.intersection(*after)
        needed = later.union(*(each.written_variables for each in others))
        return None if (set[str]().union(*after) - in_all) & needed else (branches, in_all)

    def _spread(
        self,
        conditions: list[Condition],
        stuck: list[Condition],
        bindings: Bindings,
        as_written: bool,
    ) -> list[Trial]:
        either = next((each for each in stuck if each.kind is ConditionKind.EITHER), None)
        if either is None:
            return []
        before, after = conditions[: (n := conditions.index(either))], conditions[n + 1 :]
        bodies = ([*before, *alternative, *after] for alternative in either.parts)
        return [trial for body in bodies for trial in self._trials(body, bindings, as_written)]

    def values(
        self, expression: core.Expression, bindings: Bindings, span: Span, body: core.Body = ()
    ) -> Row:
        """Return the values that an expression can have after a body."""
        heads, rules = _start(bindings, span)
        head = hidden_atom(core.Role.GOAL, (expression,), span)
        rules.append(core.Rule(head, (*heads, *with_scopes(body, bindings)), span))
        table = self._ground(self.plain, [*heads, head], rules).tables.get(head.predicate, {})
        return tuple(sorted((value for (value,) in table), key=sort_key))

    def _ground(
        self, program: core.Program, heads: list[core.Atom], rules: Iterable[core.Rule]
    ) -> GroundProgram:
        start, *others = (head.predicate for head in heads)
        goals = Goals(
            program,
            queries=(core.Query(start, start, pattern=True),),  # so that it grounds on demand
            extra_rules=tuple(rules),
            extra_predicates=tuple(others),
        )
        return ground(Question(goals), self.limits, keeps_proofs=True)


def _start(bindings: Bindings, span: Span) -> tuple[list[core.Atom], list[core.Rule]]:
    """Return an atom over the bound variables, and the fact that gives them their values."""
    atom = hidden_atom(core.Role.GOAL, tuple(map(core.Var, bindings)), span)
    return [atom], [core.Rule(replace(atom, args=tuple(bindings.values())), (), span)]


def _guarded(branch: core.Body, bound: Collection[str]) -> core.Body:
    """Let a missing value fail a condition that computes with it.

    The whole rule has run without an error, so some later condition rules that instance out.
    """
    operands: list[core.Expression] = []
    for literal in branch:
        shown = core.expressions_of(literal)
        is_ordering = isinstance(literal, core.Comparison) and literal.operator in ORDERINGS
        operands += shown if is_ordering else ()
        for call in core.calls_in(shown):
            if call.function not in (*core.PATTERNS, core.PYTHON, _MISSING):
                operands += call.args
    used = (each for each in operands if isinstance(each, core.Var) and each.name in bound)
    tests = (core.Application(_MISSING, (each,)) for each in dict.fromkeys(used))
    return *(core.Comparison("==", test, FALSE_VALUE) for test in tests), *branch


def _cost(condition: Condition, bound: set[str], as_written: bool) -> int:
    """Of the cheapest conditions that can run, the first does."""
    if as_written:
        return 0
    shown = [e for branch in condition.branches for x in branch for e in core.expressions_of(x)]
    if any(call.function == core.PYTHON for call in core.calls_in(shown)):
        return 4
    if condition.visible_variables <= bound:
        return 0
    return 3 if bound.isdisjoint(condition.visible_variables) else 1
