"""Runs a relational plan one tuple at a time, which is quicker for few rows and takes any value."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .._core.program import Aggregate, Negation, Outcome, Predicate, Role
from .._diagnostics import Error
from .._lower.disjunctions import distribution
from .._values import Missing, Row, Value
from . import aggregates
from .atoms import FALSE, TRUE
from .loops import Remainder, Request, loops_of
from .missing import missing_value, zero_divisor
from .program import Choice
from .relation import Relation
from .relational import Context, Join
from .store import Found, Store

Decide = Callable[[Choice], int]
Runner = Callable[..., None]  # of `out`, `delta`, `first_new` and the given values
_CHOSEN = Predicate("#", 0, Role.CHOICE)


class _Requests(dict[Row, None]):
    """Looking a key up grounds a predicate for it, the first time."""

    __slots__ = ("complete", "relation")
    relation: Relation
    complete: Callable[[Row], None]

    def __missing__(self, key: Row) -> None:
        self.complete(key)
        self.relation.listed()
        self[key] = None


class _Results(dict[Row, Any]):
    """What a negation or an aggregate comes to, by the values that it shares."""

    __slots__ = ("find",)
    find: Callable[[Row], Any]

    def __missing__(self, shared: Row) -> Any:
        result = self[shared] = self.find(shared)
        return result


class ByRows:
    """`complete` grounds a predicate of a lower stratum for the values of one call."""

    def __init__(
        self, store: Store, complete: Callable[[Request, Row], None], decide: Decide | None
    ) -> None:
        self.store, self.meter, self.complete, self.decide = store, store.meter, complete, decide
        self.outcomes: dict[object, list[int | None]] = {}  # by disjunction and binding
        self.requests: dict[Request, _Requests] = {}
        self.results: dict[int, _Results] = {}  # by the literal's id
        self.remainders: dict[Remainder, Runner] = {}

    def runner(self, join: Join) -> Runner:
        loops, tables = loops_of(join), self.store.tables
        resources = loops.resources.copy()
        for place, (predicate, positions) in loops.lookups:
            if (relation := tables.get(predicate)) is None:
                relation = self.store.relation(predicate)
            index = relation.atom_of if positions is None else relation.index(positions)
            resources[place] = index.get
        for place, request in loops.requests:
            requests = self.requests.get(request)
            resources[place] = self._requests(request) if requests is None else requests
        for place, nested in loops.nested:
            resources[place] = self._results(nested, join.context)
        for place, name in loops.functions:
            resources[place] = self.store.plan.program.functions[name]
        return partial(loops.run, resources, self, self.meter)

    def _requests(self, request: Request) -> _Requests:
        requests = self.requests[request] = _Requests()
        requests.relation = self.store.relation(request.predicate)
        if source := self.store.sources.get(request.predicate):
            requests.complete = partial(source.fetch, request.mode)
        else:
            requests.complete = partial(self.complete, request)
        return requests

    def _results(self, literal: Negation | Aggregate, context: Context) -> _Results:
        if (results := self.results.get(id(literal))) is None:
            results = self.results[id(literal)] = _Results()
            results.find = partial(self._nested, literal, context, [])
        return results

    def meet(self, rest: Remainder, missing: Missing | None, values: Row) -> None:
        """Raise the error for a missing value, or else for a divisor of 0, if it is one."""
        if (missing and missing.is_optional) or not rest.is_error:
            return
        if rest not in self.remainders:
            self.remainders[rest] = self.runner(rest.join)
        found: Found = []
        self.remainders[rest](found, (), 0, *values)
        if not found:
            return
        span = rest.span or self.meter.rule.span
        if missing:
            raise missing_value(missing, span)
        if self.store.plan.sampled:
            raise Error("the sample is to be grounded alone, which can name the row")
        named = dict(zip(rest.given, values, strict=True))
        raise zero_divisor(self.store, rest.context.written, named, rest.divisor, span)

    def _nested(
        self, literal: Negation | Aggregate, context: Context, runners: list[Runner], shared: Row
    ) -> int | list[tuple[Value, int]] | None:
        if not runners:
            runners += map(self.runner, context.branches(literal))
        found: Found = []
        for run in runners:
            run(found, (), 0, *shared)
        meter, draft = self.meter, self.store.draft
        meter.spend(len(found) + 4)
        if found:
            meter.instances += len(found)
            meter.refuel(0)
        if isinstance(literal, Aggregate):
            span = None if context.is_tentative else literal.span or meter.rule.span
            found = aggregates.present(literal, found, span)
            return aggregates.expand(self.store, literal, found)
        if not found:
            return TRUE
        holds = draft.define([body for _, body in found], meter.rule)
        return None if holds in draft.certain else TRUE if holds == FALSE else ~holds

    def choose(self, literal: Outcome, binding: Row, computed: Row) -> int | None:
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
