"""Runs a relational plan one tuple at a time, which is quicker for few rows and takes any value."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from .._core.program import Aggregate, Negation, Outcome, Predicate, Role
from .._lower.disjunctions import distribution
from .._values import Missing, Row, Value
from . import aggregates
from .atoms import FALSE, TRUE, GroundBody
from .loops import Callee, Lookup, Need, Nested, Remainder, Request, loops_of
from .missing import missing_value, zero_divisor
from .program import Choice
from .relation import Relation
from .relational import Join
from .store import Found, Store

Decide = Callable[[Choice], int]
Runner = Callable[..., None]  # of `out`, `delta`, `first_new` and the given values
_CHOSEN = Predicate("#", 0, Role.CHOICE)


class _Requests(dict[Row, None]):
    """Looking a key up grounds a predicate for it, the first time."""

    __slots__ = ("complete", "relation")

    def __init__(self, relation: Relation, complete: Callable[[Row], None]) -> None:
        self.relation, self.complete = relation, complete

    def __missing__(self, key: Row) -> None:
        self.complete(key)
        self.relation.listed()
        self[key] = None


class ByRows:
    """`complete` grounds a predicate of a lower stratum for the values of one call."""

    def __init__(
        self, store: Store, complete: Callable[[Request, Row], None], decide: Decide | None
    ) -> None:
        self.store, self.meter, self.complete, self.decide = store, store.meter, complete, decide
        self.outcomes: dict[object, list[int | None]] = {}  # by disjunction and binding
        self.shared: dict[object, Any] = {}  # the resources that several joins use

    def runner(self, join: Join) -> Runner:
        run, resources, needs = loops_of(join)
        resources = resources.copy()
        for place, need in needs:
            resources[place] = self._resource(need)
        return partial(run, resources, self.meter)

    def _resource(self, need: Need) -> object:
        if type(need) is Lookup:
            relation = self.store.relation(need.predicate)
            if need.positions is None:
                return relation.atom_of.get
            return relation.index(need.positions).get
        if type(need) is Remainder:
            return partial(self._meet, need)
        if type(need) is Callee:
            return self.store.plan.program.functions[need.name]
        key = id(need.literal) if type(need) is Nested else need
        if (resource := self.shared.get(key)) is None:
            resource = self.shared[key] = self._new_resource(need)
        return resource

    def _new_resource(self, need: Need) -> object:
        if isinstance(need, Request):
            source = self.store.sources.get(need.predicate)
            complete = partial(source.fetch, need.mode) if source else partial(self.complete, need)
            return _Requests(self.store.relation(need.predicate), complete)
        assert isinstance(need, Nested)
        if isinstance(need.literal, Outcome):
            return partial(self._choose, need.literal)
        runners = list(map(self.runner, need.context.branches(need.literal)))
        return cache(partial(self._nested, need, runners))

    def _meet(
        self, rest: Remainder, missing: Missing | None, values: Row, premises: GroundBody
    ) -> None:
        """Raise the error for a missing value, or else for a divisor of 0, if it is one."""
        if (missing and missing.is_optional) or not rest.is_error:
            return
        if rest not in self.shared:
            self.shared[rest] = self.runner(rest.join)
        found: Found = []
        self.shared[rest](found, (), 0, *values)
        if not found:
            return
        span = rest.span or self.meter.rule.span
        raise missing_value(missing, span) if missing else zero_divisor(self.store, premises, span)

    def _nested(
        self, need: Nested, runners: list[Runner], shared: Row
    ) -> int | list[tuple[Value, int]] | None:
        found: Found = []
        for run in runners:
            run(found, (), 0, *shared)
        meter, draft, literal = self.meter, self.store.draft, need.literal
        meter.spend(len(found) + 4)
        meter.instances += len(found)
        meter.refuel(0)
        if isinstance(literal, Aggregate):
            span = None if need.context.is_tentative else literal.span or meter.rule.span
            found = aggregates.present(literal, found, span)
            return aggregates.expand(self.store, literal, found)
        assert isinstance(literal, Negation)
        if not found:
            return TRUE
        holds = draft.define([body for _, body in found], meter.rule)
        return None if holds in draft.certain else TRUE if holds == FALSE else ~holds

    def _choose(self, literal: Outcome, binding: Row, computed: Row) -> int | None:
        key = (literal.disjunction, binding)
        if key not in self.outcomes:
            weights: list[object] = list(literal.disjunction.weights)
            for head, weight in zip(literal.disjunction.computed_weights, computed, strict=True):
                weights[head] = weight
            probabilities = distribution(weights, literal.disjunction.span)
            self.outcomes[key] = self._outcomes(Choice(literal.disjunction, probabilities))
        return self.outcomes[key][literal.outcome]

    def _outcomes(self, choice: Choice) -> list[int | None]:
        store, heads = self.store, range(len(choice.disjunction.weights))
        if self.decide:
            decided = self.decide(choice)
            return [TRUE if head == decided else None for head in heads]
        variable, atoms = store.add_choice(choice), list[int | None]()
        for head in heads:
            atoms.append(None)
            if choice.probabilities[head]:
                atoms[head] = atom = store.atoms.add(_CHOSEN, (), [], None)
                store.leaves[atom] = variable, head
        return atoms
