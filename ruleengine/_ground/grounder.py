"""Grounds a plan bottom-up and semi-naively, with indexed joins, as far as demand reaches."""

import gc
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import product
from operator import itemgetter
from typing import Any

from .._core.functions import FunctionError
from .._core.program import SIZE, Aggregate, Call, Input, Negation, Outcome, Predicate, Role, Rule
from .._diagnostics import mistake
from .._limits import Limits
from .._lower.disjunctions import distribution
from .._values import Missing, Row, Value, WrongKindError, arithmetic_problem, sort_key
from . import aggregates
from .demand import demand_predicate
from .finish import finish
from .joins import Callee, Join, Lookup, Remainder, Request, Scan, build_join
from .meter import Meter, too_large
from .missing import missing_value
from .plan import Step
from .program import FALSE, TRUE, UNNAMED, Choice, Draft, GroundBody, GroundProgram
from .question import Question, values_predicate

Found = list[tuple[Row, GroundBody]]
Entries = list[tuple[Row, int]]
Decide = Callable[[Choice], int]


def ground(question: Question, limits: Limits, decide: Decide | None = None) -> GroundProgram:
    """With `decide`, each choice takes the outcome that it returns, instead of being a variable."""
    grounder = _Grounder(question, limits, decide)
    with collector_paused():
        try:
            grounder.add_inputs(question)
            grounder.run()
        except (OverflowError, WrongKindError) as error:
            code, message = arithmetic_problem(error)
            raise mistake(code, grounder.meter.rule.span, message) from None
        except FunctionError as error:
            span = grounder.meter.rule.span
            raise mistake("failed-function", span, f"{span.place}: {error}") from error.__cause__
        finally:
            grounder.release()
        return finish(grounder.ground, question)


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


class _Requests(dict[Row, None]):
    """Looking a key up grounds a predicate for it, the first time."""

    def __init__(self, complete: Callable[[Row], None]) -> None:
        self.complete = complete

    def __missing__(self, key: Row) -> None:
        self[key] = None
        self.complete(key)


class _Grounder:
    def __init__(self, question: Question, limits: Limits, decide: Decide | None) -> None:
        self.plan = question.goals.plan(frozenset(name for name, _ in question.shapes))
        self.ground, self.decide = Draft(stored=self.plan.stored), decide
        used = (facts for p, facts in self.plan.stored.items() if p in self.plan.predicates)
        self.meter = Meter(limits, self.ground, sum(len(facts.rows) for facts in used))
        self.indexes: dict[Predicate, dict[tuple[int, ...], dict[Any, Entries]]] = {}
        self.outcomes: dict[object, list[int | None]] = {}  # by disjunction and binding
        self.triggered: list[dict[Predicate, list[Step]]] = []  # by stratum
        self.runners: dict[Step, Callable[..., None]] = {}
        self.shared: dict[object, Any] = {}  # the resources that several joins use

    def release(self) -> None:
        """Break the reference cycles, so that the indexes are freed without the collector."""
        self.runners.clear()
        self.shared.clear()

    def add_inputs(self, question: Question) -> None:
        ground, program, stated = self.ground, self.plan.program, dict(question.facts)
        if question.values:
            self._add_facts(values_predicate(len(question.values)), [question.values])
        for name, rows in stated.items():
            predicate = program.facts.get(name) or program.inputs[name].predicate
            self._add_facts(predicate, sorted(rows, key=sort_key))
        for name, keys in question.keys:
            if (listing := program.inputs[name].key_predicate) in self.plan.predicates:
                self._add_facts(listing, [(name, *key) for key in keys])
        for name, shape in question.shapes:
            declared = program.inputs[name]
            is_padded = question.is_padded and None in declared.axes
            fixed = (a for a, members in enumerate(declared.axes) if members or not is_padded)
            self._add_facts(SIZE, [(name, axis, shape[axis]) for axis in fixed])
            if name in stated:
                continue
            atoms = math.prod(shape) * (1 if declared.classes is None else declared.width)
            if atoms + len(ground.rows) > self.meter.most_atoms:
                cause = f"`{name}` has the shape {list(shape)}"
                raise too_large(declared.span, self.meter.limits, "atoms", "atoms", cause)
            self._add_variables(declared, list(question.index_rows(name)), question.is_padded)
            if is_padded and SIZE in self.plan.predicates:
                self._add_padded_sizes(declared, shape)

    def _add_variables(self, declared: Input, indices: list[Row], is_padded: bool) -> None:
        """Add a variable for each index, and an atom for each of its classes, all at once."""
        ground, rows, classes = self.ground, indices, range(1, 2)
        if declared.classes is not None:
            endings, classes = list(zip(declared.classes)), range(declared.width)
            rows = [index + ending for index in indices for ending in endings]
        atoms = range(len(ground.rows), len(ground.rows) + len(rows))
        variables = range(len(ground.widths), len(ground.widths) + len(indices))
        ground.tables.setdefault(declared.predicate, {}).update(zip(rows, atoms, strict=True))
        ground.leaves.update(zip(atoms, product(variables, classes), strict=True))
        ground.widths.extend([declared.width + is_padded] * len(indices))
        ground.predicates.extend([declared.predicate] * len(rows))
        ground.rows.extend(rows)
        # No rule derives these atoms, so their empty lists are never appended to.
        ground.bodies.extend([[]] * len(rows))
        ground.origins.extend([[]] * len(rows))

    def _add_padded_sizes(self, declared: Input, shape: tuple[int, ...]) -> None:
        """The size is n if index n - 1 is there on every `int` axis, and index n is not."""
        ground, first = self.ground, len(self.ground.widths) - math.prod(shape)
        free = [axis for axis, members in enumerate(declared.axes) if members is None]
        stride, absent = sum(math.prod(shape[axis + 1 :]) for axis in free), []
        for index in range(shape[free[0]]):
            absent.append(ground.add(UNNAMED, (), [], None))
            ground.leaves[absent[-1]] = (first + index * stride, declared.width)
        for size, axis in product(range(1, len(absent) + 1), free):
            body, row = (~absent[size - 1], *absent[size : size + 1]), (declared.name, axis, size)
            ground.tables[SIZE][row] = ground.add(SIZE, row, [body], None)

    def _add_facts(self, predicate: Predicate, rows: Iterable[Row]) -> Entries:
        ground, table = self.ground, self.ground.tables.setdefault(predicate, {})
        new = [(row, ground.add(predicate, row, [()], None)) for row in rows if row not in table]
        table.update(new)
        ground.certain.update(atom for _, atom in new)
        for positions, index in self.indexes.get(predicate, {}).items():
            _extend_index(index, positions, new)
        return new

    def run(self) -> None:
        for predicate in self.plan.whole_tables:
            self._add_facts(predicate, self.plan.stored[predicate].rows)
        for steps in self.plan.strata:
            triggered: dict[Predicate, list[Step]] = {}
            deltas: dict[Predicate, Entries] = {}
            self.triggered.append(triggered)
            first_new = len(self.ground.rows)
            for step in steps:
                self.meter.rule, head = step.written, step.rule.head
                for predicate in step.triggers:
                    triggered.setdefault(predicate, []).append(step)
                if not (step.rule.body or any(isinstance(arg, Call) for arg in head.args)):
                    self._commit(step, [(head.args, ())], deltas)  # type: ignore[list-item]
                elif not step.triggers:
                    self._bind(self.plan.join(step))(found := list[Any](), (), 0)
                    self._commit(step, found, deltas)
            self._saturate(triggered, deltas, first_new)

    def _saturate(
        self,
        triggered: dict[Predicate, list[Step]],
        deltas: dict[Predicate, Entries],
        first_new: int,
    ) -> None:
        meter, runners, tables = self.meter, self.runners, self.ground.tables
        while deltas and triggered:
            results: dict[Step, Found] = {}
            for predicate, delta in deltas.items():
                for step in triggered.get(predicate, ()):
                    if step in results or (step.guard and not tables.get(step.guard)):
                        continue
                    meter.rule = step.written
                    if step not in runners:
                        runners[step] = self._bind(self.plan.join(step))
                        meter.refuel(0)
                    found = results[step] = []
                    runners[step](found, delta, first_new)
                    if found:
                        meter.sift(found)
                        meter.instances += len(found)
            deltas, first_new = {}, len(self.ground.rows)
            for step, found in results.items():
                if found:
                    meter.instances -= len(found)
                    self._commit(step, found, deltas)

    def _complete(self, request: Request, key: Row) -> None:
        """Ground a stored predicate, or one of a lower stratum, for the values of one call."""
        predicate, mode = request
        if predicate in self.plan.stored:
            self._add_facts(predicate, self.plan.stored[predicate].matching(mode, key))
            return
        asking, first_new, demand = (
            self.meter.rule,
            len(self.ground.rows),
            demand_predicate(*request),
        )
        if new := self._add_facts(demand, [key]):
            triggered = self.triggered[self.plan.demand.stratum[predicate]]
            self._saturate(triggered, {demand: new}, first_new)
            self.meter.rule = asking

    def _commit(self, step: Step, found: Found, deltas: dict[Predicate, Entries]) -> None:
        if not found:
            return
        ground, rule, predicate = self.ground, step.written, step.rule.head.predicate
        if predicate.role is Role.DEMAND:
            if asked := self._add_facts(predicate, dict(found)):
                deltas.setdefault(predicate, []).extend(asked)
            self.meter.record(rule, len(found))
            return
        table = ground.tables.setdefault(predicate, {})
        if len(self.plan.demand.modes.get(predicate, ())) > 1:
            # The same instance may be found in each mode.
            found = [
                (row, body)
                for row, body in dict.fromkeys(found)
                if row not in table or body not in ground.bodies[table[row]]
            ]
        certain, bodies, origins, rows = ground.certain, ground.bodies, ground.origins, ground.rows
        new: Entries = []
        # Atoms with one body share this list. It is never appended to.
        only: list[Rule | None] = [rule]
        most, needless = self.meter.most_atoms, 0
        for row, body in found:
            atom = table.setdefault(row, count := len(rows))
            if atom == count:
                rows.append(row)
                bodies.append([body])
                origins.append(only)
                new.append((row, atom))
                if certain.issuperset(body):
                    certain.add(atom)
                if atom > most:
                    break
            elif atom in certain:
                needless += 1
            elif certain.issuperset(body):
                certain.add(atom)
                bodies[atom], origins[atom] = [body], only
            else:
                bodies[atom].append(body)
                if len(origins[atom]) > 1:
                    origins[atom].append(rule)
                else:
                    origins[atom] = [*origins[atom], rule]
        ground.predicates.extend([predicate] * len(new))
        self.meter.record(rule, len(found), needless)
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
            case Request():
                return self.shared.setdefault(
                    resource, _Requests(partial(self._complete, resource))
                )
            case Scan(predicate, tuple(positions)):
                return partial(self.plan.stored[predicate].matching, positions)
            case Remainder():
                return partial(self._meet_missing, resource)
            case Callee(name):
                return self.plan.program.functions[name]
            case Negation() | Aggregate():
                if id(resource) not in self.shared:
                    runners = [self._bind(join) for join in self.plan.inner_joins(resource)]
                    self.shared[id(resource)] = cache(partial(self._nested, resource, runners))
                return self.shared[id(resource)]
            case Outcome():
                return partial(self._choose, resource)
        return resource

    def _meet_missing(self, rest: Remainder, missing: Missing, values: Row) -> None:
        if missing.is_optional:
            return
        if id(rest) not in self.shared:
            self.shared[id(rest)] = self._bind(build_join(rest.body, (), rest.asked, rest.given))
        found: Found = []
        self.shared[id(rest)](found, (), 0, *values)
        if found:
            raise missing_value(missing, rest.span or self.meter.rule.span)

    def _nested(
        self, literal: Negation | Aggregate, runners: list[Callable[..., None]], shared: Row
    ) -> int | list[tuple[Value, int]] | None:
        found: Found = []
        for run in runners:
            run(found, (), 0, *shared)
        self.meter.instances += len(found)
        self.meter.refuel(0)
        if isinstance(literal, Aggregate):
            found = aggregates.present(literal, found, literal.span or self.meter.rule.span)
            return aggregates.expand(self.ground, self.meter, literal.function, found)
        holds = self.ground.define([body for _, body in found], self.meter.rule)
        return None if holds in self.ground.certain else TRUE if holds == FALSE else ~holds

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
