"""Grounds a plan stratum by stratum, semi-naively, and picks the way in which each join runs."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

from .._analysis.modes import Mode
from .._core.functions import FunctionError
from .._core.program import Predicate, Role
from .._diagnostics import mistake
from .._limits import Limits
from .._rewrite.demand import demand_predicate
from .._values import Row, WrongKindError, arithmetic_problem
from .atoms import Recorded
from .by_arrays import ByArrays
from .by_rows import ByRows, Runner
from .by_rows import Decide as Decide
from .calculator import UnsuitedError
from .codes import Column
from .finish import finish
from .inputs import add_inputs
from .levels import Levels
from .loops import Request
from .meter import TrialEndedError
from .offers import Offers
from .plan import Step, Stratum
from .program import GroundProgram
from .question import Question
from .store import Chunk, Found, Store

Deltas = dict[Predicate, int]  # the predicates that have new rows, and the first of those
# A join is tried on tuples for this many steps. Past them, arrays are worth their set-up.
TRIAL_STEPS = 1000
_STEPS_PER_ROW = 8  # that a new row is taken to cause


def ground(
    question: Question, limits: Limits, decide: Decide | None = None, keeps_proofs: bool = False
) -> GroundProgram:
    """With `decide`, each choice takes the outcome that it returns, instead of being a variable.

    `keeps_proofs` saves a second grounding, where the bodies of certain atoms are sure to be read.
    """
    with collector_paused():
        return finish(_grounded(question, limits, decide, keeps_proofs), question)


def _grounded(
    question: Question, limits: Limits, decide: Decide | None, keeps_proofs: bool
) -> Store:
    plan = question.goals.plan(frozenset(name for name, _ in question.shapes))
    stored = {own: question.goals.program.stored[table] for own, table in plan.stored.items()}
    store = Store(plan, stored, limits, keeps_proofs)
    store.atoms.prove_all = partial(_with_proofs, question, limits)
    grounder = _Grounder(store, decide)
    try:
        add_inputs(store, question)
        grounder.run()
    except (OverflowError, WrongKindError) as error:
        code, message = arithmetic_problem(error)
        raise mistake(code, store.meter.rule.span, message) from None
    except FunctionError as error:
        span = store.meter.rule.span
        raise mistake("failed-function", span, f"{span.place}: {error}") from error.__cause__
    finally:
        grounder.release()
    return store


def _with_proofs(question: Question, limits: Limits) -> Recorded:
    atoms = ground(question, limits, keeps_proofs=True).atoms
    assert isinstance(atoms, Recorded)
    return atoms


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
    def __init__(self, store: Store, decide: Decide | None) -> None:
        self.store, self.plan, self.meter, self.decide = store, store.plan, store.meter, decide
        self.by_rows = ByRows(store, self._complete, decide)
        self.runners: dict[Step, Runner] = {}
        self.unsuited = set[Step]()  # those that arrays have given up
        self.rent = 0  # what arrays have cost, in steps, on joins that were too small for them
        self.levels: dict[Stratum, Levels] = {}
        self.offers: dict[Stratum, Offers] = {}

    @cached_property
    def uncertain(self) -> frozenset[Predicate]:
        return self.plan.uncertain(frozenset(self.store.open_inputs), self.decide is None)

    @cached_property
    def by_arrays(self) -> ByArrays:
        return ByArrays(self.store, self._complete_columns, self.uncertain)

    def release(self) -> None:
        """Break the reference cycles, so that the indexes are freed without the collector."""
        vars(self.by_rows).clear()
        self.store.sources.clear()
        for relation in self.store.tables.values():
            relation.drop_indexes()
        vars(self).clear()

    def run(self) -> None:
        for predicate in self.plan.whole:
            if source := self.store.sources.get(predicate):
                source.fetch((), ())
        for stratum in self.plan.strata:
            deltas, first_new = Deltas(), self.store.atoms.count
            if stratum.outline:
                self.levels[stratum] = Levels(self.store, stratum.outline)
            if stratum.improving:
                self.offers[stratum] = Offers(self.store, stratum, self._is_certain(stratum))
            for step in stratum.first_steps:
                self.meter.rule = step.written
                if step.fact is not None:
                    self._add(step, Found([(step.fact, ())]), deltas)
                else:
                    self._add(step, self._find(step, None, range(0), 0, deltas), deltas)
            if stratum.triggered:
                self._saturate(stratum, deltas, first_new)

    def _is_certain(self, stratum: Stratum) -> bool:
        return stratum.predicates[0] not in self.uncertain

    def _saturate(self, stratum: Stratum, deltas: Deltas, first_new: int) -> None:
        self._run_rounds(stratum, deltas, first_new)
        for level in self.levels[stratum].newly_asked() if stratum.outline else ():
            deltas, first_new = {}, self.store.atoms.count
            for ready, rows in level.items():
                deltas[ready] = len(self.store.relation(ready))
                self.store.add_facts(ready, rows)
            self._run_rounds(stratum, deltas, first_new)

    def _run_rounds(self, stratum: Stratum, deltas: Deltas, first_new: int) -> None:
        """Run the steps that the new rows trigger, until there are no more."""
        tables, meter, offers = self.store.tables, self.meter, self.offers.get(stratum)
        while True:
            if offers:
                self._admit(offers, deltas)
            if not deltas:
                return
            news = [(each, range(start, len(tables[each]))) for each, start in deltas.items()]
            deltas, first_next, results = {}, self.store.atoms.count, {}
            for predicate, delta in news:
                for step in stratum.triggered.get(predicate, ()):
                    if step not in results and (not step.guard or tables.get(step.guard)):
                        meter.rule = step.written
                        results[step] = self._find(step, predicate, delta, first_new, deltas)
            for step, found in results.items():
                self._add(step, found, deltas)
            first_new = first_next

    def _admit(self, offers: Offers, deltas: Deltas) -> None:
        if any(predicate.role is Role.DEMAND for predicate in deltas):
            offers.restart()
        while offers.unranked or offers.waiting:
            for step, found in offers.admitted().items():
                self._add_found(step, found, deltas)
                offers.note_added(step, found)
            if deltas:
                return

    def _find(
        self, step: Step, trigger: Predicate | None, delta: range, first_new: int, deltas: Deltas
    ) -> Found | list[Chunk]:
        """Return a step's instances, but for those that arrays have already added to `deltas`."""
        meter = self.meter
        if step.suits_arrays and step not in self.unsuited:
            if len(delta) * _STEPS_PER_ROW <= TRIAL_STEPS and not self._is_in_columns(step):
                meter.start_join(TRIAL_STEPS)
                try:
                    return self._on_tuples(step, trigger, delta, first_new)
                except TrialEndedError:
                    pass
            meter.start_join(None)
            try:
                return self._on_arrays(step, delta, first_new, deltas)
            except UnsuitedError:
                self.unsuited.add(step)
        meter.start_join(None)
        return self._on_tuples(step, trigger, delta, first_new)

    def _is_in_columns(self, step: Step) -> bool:
        """Tell whether listing the rows as tuples would cost more than small joins have so far."""
        if not self.store.has_arrays:
            return False
        relations = map(self.store.relation, step.touched)
        unlisted = sum(len(relation) - len(relation.entries) for relation in relations)
        if unlisted <= self.rent + TRIAL_STEPS // 10:
            self.rent -= min(unlisted, self.rent)
            return False
        self.rent += TRIAL_STEPS // 4
        return True

    def _on_tuples(
        self, step: Step, trigger: Predicate | None, delta: range, first_new: int
    ) -> Found:
        store, found = self.store, Found()
        for predicate in step.touched if store.has_arrays else ():
            store.relation(predicate).listed()
        if (runner := self.runners.get(step)) is None:
            runner = self.runners[step] = self.by_rows.runner(step.join())
        new = store.tables[trigger].entries[delta.start : delta.stop] if trigger else ()
        runner(found, new, first_new)
        self.meter.start_join(None)
        if len(found) > TRIAL_STEPS:
            self.meter.sift(found)
        self.meter.instances += len(found)
        return found

    def _on_arrays(self, step: Step, delta: range, first_new: int, deltas: Deltas) -> list[Chunk]:
        """Certain atoms are added at once. To see them a round early does no harm."""
        head, join = step.rule.head.predicate, step.join(self.store.size)
        is_certain, relation = self._is_certain(step.stratum), self.store.relation(head)
        are_new, found, waiting = join.is_distinct and not relation, list[Chunk](), 0
        for chunk in self.by_arrays.run(join, is_certain, delta, first_new):
            if is_certain:
                start = len(relation)
                self.store.add_certain(head, chunk, step.written, are_new)
                if len(relation) > start:
                    deltas.setdefault(head, start)
            else:
                found.append(chunk)
                self.meter.refuel(waiting := waiting + chunk.size)
        self.meter.instances += waiting
        return found

    def _add(self, step: Step, found: Found | list[Chunk], deltas: Deltas) -> None:
        if not found:
            return
        head = step.rule.head.predicate
        if not isinstance(found[0], Chunk):
            self.meter.instances -= len(found) if step.fact is None else 0
            if step.stratum.improving and head.role is not Role.DEMAND:
                self.offers[step.stratum].take(step, found)
            else:
                self._add_found(step, found, deltas)
            return
        start = len(relation := self.store.relation(head))
        for chunk in found:
            assert isinstance(chunk, Chunk)
            self.meter.instances -= chunk.size
            if head.role is Role.DEMAND:
                self.store.add_certain(head, chunk, step.written, are_new=False)
            else:
                self.store.add_uncertain(head, chunk, step.written)
        if len(relation) > start:
            deltas.setdefault(head, start)

    def _add_found(self, step: Step, found: Found, deltas: Deltas) -> None:
        store, head = self.store, step.rule.head.predicate
        start = len(relation := store.relation(head))
        is_unproved = store.atoms.first_unproved is not None and self._is_certain(step.stratum)
        if is_unproved or head.role is Role.DEMAND:
            new = store.add_facts(head, [row for row, _ in found])
            self.meter.record(step.written, len(found), len(found) - len(new))
        else:
            store.add_found(
                head, store.unseen(head, found) if step.repeats else found, step.written
            )
        if len(relation) > start:
            deltas.setdefault(head, start)

    def _complete(self, request: Request, key: Row) -> None:
        """Ground a predicate of a lower stratum for the values of one call."""
        self.meter.spend(20)
        with self._demanding(*request) as demand:
            self.store.add_facts(demand, [key])

    def _complete_columns(
        self, predicate: Predicate, mode: Mode, keys: Sequence[Column], size: int
    ) -> None:
        if source := self.store.sources.get(predicate):
            source.fetch_columns(mode, keys, size)
            return
        with self._demanding(predicate, mode) as demand:
            self.store.add_columns(demand, keys, size)

    @contextmanager
    def _demanding(self, predicate: Predicate, mode: Mode) -> Iterator[Predicate]:
        """Run a lower stratum on the rows that the block adds to its demand."""
        meter, demand = self.meter, demand_predicate(predicate, mode)
        start, first_new = len(relation := self.store.relation(demand)), self.store.atoms.count
        yield demand
        if len(relation) > start:
            asking = meter.rule, meter.fuel, meter.is_trial
            self._saturate(self.plan.stratum_of[predicate], {demand: start}, first_new)
            meter.rule, meter.fuel, meter.is_trial = asking
