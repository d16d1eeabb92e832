"""Grounds a plan bottom-up and semi-naively, with indexed joins."""

import gc
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import product
from operator import itemgetter
from typing import Any

from .._diagnostics import mistake
from .._limits import Limits
from .._rules.disjunctions import distribution
from .._rules.program import SIZE, Aggregate, Input, Negation, Outcome, Predicate, Role, Rule
from .._values import InexactPowerError, Row, Value, arithmetic_problem, sort_key
from . import aggregates
from .finish import finish
from .joins import Join, Lookup
from .meter import Meter, too_large
from .plan import Step
from .program import FALSE, TRUE, Choice, Draft, GroundBody, GroundProgram
from .question import Question

Found = list[tuple[Row, GroundBody]]
Entries = list[tuple[Row, int]]
Decide = Callable[[Choice], int]


def ground(question: Question, limits: Limits, decide: Decide | None = None) -> GroundProgram:
    """With `decide`, each choice takes the outcome that it returns, instead of being a variable."""
    grounder = _Grounder(question, limits, decide)
    with collector_paused():
        try:
            grounder.add_inputs(question)
            for steps in grounder.plan.strata:
                grounder.run_stratum(steps)
        except (OverflowError, InexactPowerError) as error:
            code, message = arithmetic_problem(error)
            raise mistake(code, grounder.meter.rule.span, message) from None
        return finish(grounder.ground, question.goals)


def index_rows(declared: Input, shape: tuple[int, ...]) -> Iterator[Row]:
    axes = zip(declared.axes, shape, strict=True)
    return product(*(range(size) if axis is None else axis for axis, size in axes))


@contextmanager
def collector_paused() -> Iterator[None]:
    """Millions of small tuples without cycles make the cyclic collector take most of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Grounder:
    def __init__(self, question: Question, limits: Limits, decide: Decide | None) -> None:
        self.plan = question.goals.plan(frozenset(name for name, _ in question.shapes))
        self.ground, self.decide = Draft(), decide
        self.meter = Meter(limits, self.ground)
        self.indexes: dict[Predicate, dict[tuple[int, ...], dict[Any, Entries]]] = {}
        self.outcomes: dict[object, list[int | None]] = {}  # by disjunction and binding

    def add_inputs(self, question: Question) -> None:
        ground, program, stated = self.ground, self.plan.program, dict(question.facts)
        for name, rows in stated.items():
            predicate = program.facts.get(name) or program.inputs[name].predicate
            self._add_facts(predicate, sorted(rows, key=sort_key))
        for name, shape in question.shapes:
            declared = program.inputs[name]
            self._add_facts(SIZE, [(name, axis, size) for axis, size in enumerate(shape)])
            if name in stated:
                continue
            if math.prod(shape) * declared.width + len(ground.rows) > self.meter.limits.atoms:
                cause = f"`{name}` has the shape {list(shape)}"
                raise too_large(declared.span, self.meter.limits, "atoms", "atoms", cause)
            table = ground.tables.setdefault(declared.predicate, {})
            classes = [(1, ())] if declared.classes is None else enumerate(zip(declared.classes))
            endings: list[tuple[int, Row]] = list(classes)
            for index in index_rows(declared, shape):
                for number, ending in endings:
                    row = index + ending
                    atom = table[row] = ground.add(declared.predicate, row, [], None)
                    ground.leaves[atom] = (len(ground.widths), number)
                ground.widths.append(declared.width)

    def _add_facts(self, predicate: Predicate, rows: Iterable[Row]) -> None:
        table = self.ground.tables.setdefault(predicate, {})
        for row in rows:
            table[row] = self.ground.add(predicate, row, [()], None)
            self.ground.certain.add(table[row])

    def run_stratum(self, steps: list[Step]) -> None:
        triggered: dict[Predicate, list[Step]] = {}
        runners: dict[int, Callable[..., None]] = {}
        deltas: dict[Predicate, Entries] = {}
        first_new = len(self.ground.rows)
        for step in steps:
            rule = self.meter.rule = step.rule
            found: Found = []
            if step.trigger is not None:
                triggered.setdefault(step.trigger, []).append(step)
            elif step.join is None:
                self._commit(rule, [(rule.head.args, ())], deltas)  # type: ignore[list-item]
            else:
                self._bind(step.join)(found, (), 0)
                self._commit(rule, found, deltas)
        while deltas and triggered:
            results: list[tuple[Rule, Found]] = []
            for predicate, delta in deltas.items():
                for step in triggered.get(predicate, ()):
                    self.meter.rule = step.rule
                    if id(step) not in runners and step.join is not None:
                        runners[id(step)] = self._bind(step.join)
                    runners[id(step)](found := [], delta, first_new)
                    results.append((step.rule, found))
                    self.meter.instances += len(found)
            deltas, first_new = {}, len(self.ground.rows)
            for rule, found in results:
                self.meter.instances -= len(found)
                self._commit(rule, found, deltas)

    def _commit(self, rule: Rule, found: Found, deltas: dict[Predicate, Entries]) -> None:
        if not found:
            return
        ground, predicate = self.ground, rule.head.predicate
        table = ground.tables.setdefault(predicate, {})
        certain, bodies, origins, rows = ground.certain, ground.bodies, ground.origins, ground.rows
        new: Entries = []
        for row, body in found:
            atom = table.get(row)
            if atom is None:
                atom = table[row] = len(rows)
                rows.append(row)
                bodies.append([body])
                origins.append([rule])
                new.append((row, atom))
                if certain.issuperset(body):
                    certain.add(atom)
                if atom > self.meter.limits.atoms:
                    break
            elif atom in certain:
                continue
            elif certain.issuperset(body):
                certain.add(atom)
                bodies[atom], origins[atom] = [body], [rule]
            else:
                bodies[atom].append(body)
                origins[atom].append(rule)
        ground.predicates.extend([predicate] * len(new))
        self.meter.record(rule, len(found))
        if new:
            deltas.setdefault(predicate, []).extend(new)
            for positions, index in self.indexes.get(predicate, {}).items():
                _extend_index(index, positions, new)

    def _bind(self, join: Join) -> Callable[..., None]:
        return partial(join.run, [self._resource(r) for r in join.resources], self.meter)

    def _resource(self, resource: object) -> object:
        match resource:
            case Lookup(predicate, None):
                return self.ground.tables.setdefault(predicate, {}).get
            case Lookup(predicate, tuple(positions)):
                indexes = self.indexes.setdefault(predicate, {})
                if positions not in indexes:
                    indexes[positions] = {}
                    entries = self.ground.tables.get(predicate, {}).items()
                    _extend_index(indexes[positions], positions, entries)
                return indexes[positions].get
            case Negation() | Aggregate():
                runners = [self._bind(join) for join in self.plan.inner_joins(resource)]
                return cache(partial(self._nested, resource, runners))
            case Outcome():
                return partial(self._choose, resource)
        return resource

    def _nested(
        self, literal: Negation | Aggregate, runners: list[Callable[..., None]], shared: Row
    ) -> int | list[tuple[Value, int]] | None:
        found: Found = []
        for run in runners:
            run(found, (), 0, *shared)
        self.meter.instances += len(found)
        self.meter.refuel(0)
        if isinstance(literal, Aggregate):
            return aggregates.expand(self.ground, self.meter, literal.function, found)
        holds = self.ground.define([body for _, body in found], self.meter.rule)
        return None if holds in self.ground.certain else TRUE if holds == FALSE else ~holds

    def _choose(self, literal: Outcome, binding: Row, weights: Row) -> int | None:
        key = (literal.disjunction, binding)
        if key not in self.outcomes:
            probabilities = distribution(weights, literal.disjunction.span)
            self.outcomes[key] = self._outcomes(Choice(literal.disjunction, probabilities))
        return self.outcomes[key][literal.outcome]

    def _outcomes(self, choice: Choice) -> list[int | None]:
        ground, heads = self.ground, range(len(choice.disjunction.weights))
        if self.decide:
            decided = self.decide(choice)
            return [TRUE if head == decided else None for head in heads]
        atoms: list[int | None] = []
        for head in heads:
            atoms.append(None)
            if choice.probabilities[head]:
                atoms[head] = atom = ground.add(Predicate("#", 0, Role.CHOICE), (), [], None)
                ground.leaves[atom] = (len(ground.widths), head)
        ground.widths.append(len(choice.probabilities))
        ground.choices.append(choice)
        return atoms


def _extend_index(
    index: dict[Any, Entries], positions: tuple[int, ...], entries: Iterable[tuple[Row, int]]
) -> None:
    key_of = itemgetter(*positions) if positions else itemgetter(slice(0))
    for entry in entries:
        index.setdefault(key_of(entry[0]), []).append(entry)
