"""Works out once for a set of goals which rules run, in which order, with which joins."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from .._graphs import components
from .._rules import program as core
from .joins import Join, build_join


class Step(NamedTuple):
    """A way to run a rule: once if `trigger` is None, else whenever that predicate gains rows."""

    rule: core.Rule
    trigger: core.Predicate | None
    join: Join | None  # None for a fact of constants


class Plan:
    """`scored` names the `reasoned` inputs that have a tensor."""

    def __init__(
        self,
        program: core.Program,
        goals: Iterable[core.Predicate],
        extra_rules: Iterable[core.Rule] = (),
        scored: Collection[str] = (),
    ) -> None:
        self.program = program
        self._rules = core.by_head(
            _without_picks(r, scored) for r in [*program.rules, *extra_rules]
        )
        self._groups = components(goals, partial(core.used_by, self._rules))
        self.predicates = {predicate for group in self._groups for predicate in group}
        self._inner: dict[int, list[Join]] = {}

    @cached_property
    def strata(self) -> list[list[Step]]:
        strata = []
        for group in self._groups:
            inside, rules = set(group), (r for head in group for r in self._rules.get(head, ()))
            strata.append([step for rule in rules for step in _steps(rule, inside)])
        return strata

    @cached_property
    def inputs(self) -> list[str]:
        """The inputs that the goals read, or whose size they read."""
        program = self.program
        rules = (rule for head in self.predicates for rule in self._rules.get(head, ()))
        atoms = (atom for rule in rules for atom, _ in core.atoms_of(rule.body))
        measured = {atom.args[0] for atom in atoms if atom.predicate == core.SIZE}
        predicates = {name: i.predicate for name, i in program.inputs.items()} | program.facts
        return [name for name, p in predicates.items() if p in self.predicates or name in measured]

    def inner_joins(self, literal: core.Negation | core.Aggregate) -> list[Join]:
        if id(literal) not in self._inner:
            results = literal.terms if isinstance(literal, core.Aggregate) else ()
            joins = [build_join(branch, results, literal.shared) for branch in literal.branches]
            self._inner[id(literal)] = joins
        return self._inner[id(literal)]


def _without_picks(rule: core.Rule, scored: Collection[str]) -> core.Rule:
    picks = [
        x for x in rule.body if isinstance(x, core.Atom) and x.predicate.role is core.Role.PICK
    ]
    unscored = [pick for pick in picks if pick.predicate.name not in scored]
    body = tuple(literal for literal in rule.body if literal not in unscored)
    return rule if len(body) == len(rule.body) else replace(rule, body=body)


def _steps(rule: core.Rule, stratum: set[core.Predicate]) -> list[Step]:
    if not rule.body and not any(isinstance(arg, core.Var | core.Call) for arg in rule.head.args):
        return [Step(rule, None, None)]
    recursive = {
        position: literal.predicate
        for position, literal in enumerate(rule.body)
        if isinstance(literal, core.Atom) and literal.predicate in stratum
    }
    if not recursive:
        return [Step(rule, None, build_join(rule.body, rule.head.args))]
    return [
        Step(rule, predicate, build_join(rule.body, rule.head.args, (), position, list(recursive)))
        for position, predicate in recursive.items()
    ]
