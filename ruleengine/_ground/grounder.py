"""Grounds a plan stratum by stratum, semi-naively, and picks the way in which each join runs."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import count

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
from .keys import Places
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
DEEP_ROUNDS = 30  # after which a recursion is followed ahead
_NO_ROWS, _NO_ATOM = range(0), 2**31 - 1


def ground(
    question: Question, limits: Limits, decide: Decide | None = None, keeps_proofs: bool = False
) -> GroundProgram:
    """With `decide`, each choice takes the outcome that it returns, instead of being a variable.

    `keeps_proofs` saves a second grounding, where the bodies of certain atoms are sure to be read.
    """
    plan = question.goals.plan(frozenset(name for name, _ in question.shapes))
    store = Store(plan, question.goals.program, limits, keeps_proofs)
    store.atoms.prove_all = partial(_with_proofs, question, limits)
    with collector_paused():
        fill(store, partial(add_inputs, store, question), decide)
        return finish(store, question)


def fill(store: Store, state_inputs: Callable[[], None], decide: Decide | None) -> None:
    """Derive all that the store's plan is for."""
    grounder = _Grounder(store, decide)
    try:
        state_inputs()
        grounder.run()
    except (OverflowError, WrongKindError) as error:
        code, message = arithmetic_problem(error)
        raise mistake(code, store.meter.rule.span, message) from None
    except FunctionError as error:
        span = store.meter.rule.span
        raise mistake("failed-function", span, f"{span.place}: {error}") from error.__cause__
    finally:
        grounder.release()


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


def _demand_for(predicate: Predicate, mode: Mode) -> Predicate:
    """In a batch the mode ends with the sample's column, which the demand has too."""
    return demand_predicate(predicate, mode[:-1] if predicate.arity in mode else mode)


class _Grounder:
    def __init__(self, store: Store, decide: Decide | None) -> None:
        self.store, self.plan, self.meter, self.decide = store, store.plan, store.meter, decide
        self.by_rows = ByRows(store, self._complete, decide)
        # A batch's joins are seldom small for long, and each change of way copies rows.
        self.trial_steps = TRIAL_STEPS // 16 if store.plan.sampled else TRIAL_STEPS
        self.runners: dict[Step, Runner] = {}
        self.unsuited = set[Step]()  # those that arrays have given up
        self.rent = 0  # what arrays have cost, in steps, on joins that were too small for them
        self.followed: dict[Step, int] = {}  # how many of its head's rows each has read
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
            if relation.count:
                relation.drop_indexes()
        vars(self).clear()

    def run(self) -> None:
        store = self.store
        for predicate in self.plan.whole:
            if source := store.sources.get(predicate):
                source.fetch((), ())
        for stratum in self.plan.strata:
            deltas, first_new = Deltas(), store.atoms.count
            if stratum.outline:
                self.levels[stratum] = Levels(store, stratum.outline)
            if stratum.improving:
                self.offers[stratum] = Offers(store, stratum, self._is_certain(stratum))
            for step in stratum.first_steps:
                if step.fact is not None:
                    self.meter.rule = step.written
                    self.meter.instances += 1
                    self._add(step, Found([(step.fact, ())]), deltas)
                elif found := self._find(step, _NO_ROWS, 0, deltas):
                    self._add(step, found, deltas)
            if stratum.triggered and (deltas or stratum.improving):
                self._saturate(stratum, deltas, first_new)

    def _is_certain(self, stratum: Stratum) -> bool:
        return stratum.predicates[0] not in self.uncertain

    def _saturate(self, stratum: Stratum, deltas: Deltas, first_new: int) -> None:
        self._run_rounds(stratum, deltas, first_new)
        for level in self.levels[stratum].newly_asked() if stratum.outline else ():
            deltas, first_new = {}, self.store.atoms.count
            for ready, rows in level.items():
                deltas[ready] = self.store.relation(ready).count
                self.store.add_facts(ready, rows)
            self._run_rounds(stratum, deltas, first_new)

    def _run_rounds(self, stratum: Stratum, deltas: Deltas, first_new: int) -> None:
        """Run the steps that the new rows trigger, until there are no more."""
        tables, offers = self.store.tables, self.offers.get(stratum)
        for rounds in count():
            if offers:
                self._admit(offers, deltas)
            if not deltas or (not offers and stratum.triggered.keys().isdisjoint(deltas)):
                return
            if len(deltas) == 1 and (alone := stratum.alone) and alone.trigger in deltas:
                first_new = self._run_alone(alone, deltas, first_new)
            is_deep = rounds >= DEEP_ROUNDS and not offers and self._is_certain(stratum)
            news = [(each, range(start, tables[each].count)) for each, start in deltas.items()]
            deltas, first_next, results = {}, self.store.atoms.count, {}
            for predicate, delta in news:
                for step in stratum.triggered.get(predicate, ()):
                    if is_deep and step.feeds_itself:
                        results[step] = self._follow(step, delta, deltas)
                    elif step not in results:
                        results[step] = self._find(step, delta, first_new, deltas)
            for step, found in results.items():
                if found:
                    self._add(step, found, deltas)
            first_new = first_next

    def _run_alone(self, step: Step, deltas: Deltas, first_new: int) -> int:
        """Run the small rounds of one uncertain rule, and return the next `first_new`."""
        store, meter, head = self.store, self.meter, step.rule.head.predicate
        if store.has_arrays or self._is_certain(step.stratum):
            return first_new
        relation, runner = store.tables[head], self._runner(step)
        new, trial = relation.entries[deltas.pop(head) :], self.trial_steps // step.weight
        with suppress(TrialEndedError):
            while 0 < len(new) * _STEPS_PER_ROW <= trial and not store.has_arrays:
                found: Found = []
                first_next, meter.rule = store.atoms.count, step.written
                meter.start_join(trial)
                runner(found, new, first_new)
                new, first_new = store.add_found(head, found, step.written), first_next
        if new:
            deltas[head] = relation.count - len(new)
        return first_new

    def _admit(self, offers: Offers, deltas: Deltas) -> None:
        if any(predicate.role is Role.DEMAND for predicate in deltas):
            offers.restart()
        while offers.has_more():
            for step, found in offers.admitted().items():
                self._add_found(step, found, deltas)
                offers.note_added(step, found)
            if deltas:
                return

    def _find(
        self, step: Step, delta: range, first_new: int, deltas: Deltas
    ) -> Found | list[Chunk]:
        """Return a step's instances, but for those that arrays have already added to `deltas`."""
        for guard in step.guards:
            if (relation := self.store.tables.get(guard)) is None or not relation.count:
                return []
        self.meter.rule = step.written
        if not step.suits_arrays or step in self.unsuited:
            return self._on_tuples(step, delta, first_new, None)
        if self._is_small(step, delta):
            try:
                return self._on_tuples(step, delta, first_new, self.trial_steps // step.weight)
            except TrialEndedError:
                # The written order may be at fault, so later runs on tuples go by the sizes too.
                self.runners[step] = self.by_rows.runner(step.join(self.store.extent))
        try:
            return self._on_arrays(step, delta, first_new, deltas)
        except UnsuitedError:
            self.unsuited.add(step)
        return self._on_tuples(step, delta, first_new, None)

    def _is_small(self, step: Step, delta: range) -> bool:
        """Rows that are only in columns are listed once small joins have cost as much as that."""
        if len(delta) * _STEPS_PER_ROW > self.trial_steps:
            return False
        if not self.store.has_arrays:
            return True
        relations = map(self.store.relation, step.touched)
        unlisted = sum(relation.count - len(relation.entries) for relation in relations)
        is_small = unlisted <= self.rent + TRIAL_STEPS // 10
        self.rent += -min(unlisted, self.rent) if is_small else TRIAL_STEPS // 2
        return is_small

    def _on_tuples(self, step: Step, delta: range, first_new: int, trial: int | None) -> Found:
        meter, trigger = self.meter, step.trigger
        found: Found = []
        runner = (not self.store.has_arrays and self.runners.get(step)) or self._runner(step)
        new = self.store.tables[trigger].entries[delta.start : delta.stop] if trigger else ()
        meter.start_join(trial)
        runner(found, new, first_new)
        if found:
            if len(found) > TRIAL_STEPS:
                meter.start_join(None)
                meter.sift(found)
            meter.instances += len(found)
        return found

    def _runner(self, step: Step) -> Runner:
        if self.store.has_arrays:
            for predicate in step.touched:
                self.store.relation(predicate).listed()
        if (runner := self.runners.get(step)) is None:
            runner = self.runners[step] = self.by_rows.runner(step.join())
        return runner

    def _follow(self, step: Step, delta: range, deltas: Deltas) -> Found | list[Chunk]:
        """Run a thin recursion of certain atoms many rounds ahead, within one join."""
        store, meter, head = self.store, self.meter, step.rule.head.predicate
        delta = range(max(delta.start, self.followed.get(step, 0)), delta.stop)
        relation, meter.rule = store.relation(head), step.written
        if not delta:
            return Found()
        if relation.count == delta.stop and self._is_small(step, delta):
            runner = self._runner(step)
            queue = relation.entries[delta.start :]
            meter.start_join(4 * TRIAL_STEPS if step.suits_arrays else None)
            try:
                with store.following(head, queue, step.written) as out:
                    runner(out, queue, _NO_ATOM)
                self.followed[step] = delta.start + len(queue)
                return Found()
            except TrialEndedError:
                pass
            finally:
                if relation.count > delta.stop:
                    deltas.setdefault(head, delta.stop)
        return self._find(step, delta, _NO_ATOM, deltas)

    def _on_arrays(self, step: Step, delta: range, first_new: int, deltas: Deltas) -> list[Chunk]:
        """Certain atoms are added at once. To see them a round early does no harm."""
        head, join = step.rule.head.predicate, step.join(self.store.extent)
        is_certain, relation = self._is_certain(step.stratum), self.store.relation(head)
        are_new, found, waiting = join.is_distinct and not relation.count, list[Chunk](), 0
        self.meter.start_join(None)
        self.store.array_joins += 1
        for chunk in self.by_arrays.run(join, is_certain, delta, first_new):
            if is_certain:
                start = relation.count
                if head in self.plan.probes:  # a query's rows only repeat atoms that count already
                    self.meter.most_atoms += chunk.size
                self.store.add_certain(head, chunk, step.written, are_new)
                if relation.count > start:
                    deltas.setdefault(head, start)
            else:
                found.append(chunk)
                self.meter.refuel(waiting := waiting + chunk.size)
        self.meter.instances += waiting
        return found

    def _add(self, step: Step, found: Found | list[Chunk], deltas: Deltas) -> None:
        if isinstance(found[0], Chunk):
            self._add_chunks(step, found, deltas)
            return
        self.meter.instances -= len(found)
        if step.stratum.improving and not step.is_demand:
            self.offers[step.stratum].take(step, found)
        else:
            self._add_found(step, found, deltas)

    def _add_chunks(self, step: Step, found: list[Chunk], deltas: Deltas) -> None:
        relation = self.store.relation(head := step.rule.head.predicate)
        start = relation.count
        for chunk in found:
            self.meter.instances -= chunk.size
            if step.is_demand:
                self.store.add_certain(head, chunk, step.written, are_new=False)
            else:
                self.store.add_uncertain(head, chunk, step.written)
        if relation.count > start:
            deltas.setdefault(head, start)

    def _add_found(self, step: Step, found: Found, deltas: Deltas) -> None:
        store, head = self.store, step.rule.head.predicate
        if step.is_demand or (store.atoms.first_unproved and self._is_certain(step.stratum)):
            new = store.add_facts(head, [row for row, _ in found])
            self.meter.record(step.written, len(found), len(found) - len(new))
        else:
            found = store.unseen(head, found) if step.repeats else found
            new = store.add_found(head, found, step.written)
        if new and head not in deltas:
            deltas[head] = store.tables[head].count - len(new)

    def _complete(self, request: Request, key: Row) -> None:
        """Ground a predicate of a lower stratum for the values of one call."""
        self.meter.spend(20)
        if self.store.add_facts(demand := _demand_for(*request), [key]):
            self._meet_demand(request.predicate, demand, 1)

    def _complete_columns(
        self, predicate: Predicate, mode: Mode, keys: Sequence[Column], size: int
    ) -> Places | None:
        demand = _demand_for(predicate, mode)
        if source := self.store.sources.get(predicate):
            return source.fetch_columns(mode, keys, size)
        if len(new := self.store.add_columns(demand, keys, size)):
            self._meet_demand(predicate, demand, len(new))
        return None

    def _meet_demand(self, predicate: Predicate, demand: Predicate, new: int) -> None:
        """Run a predicate's stratum on the rows that have just been added to its demand."""
        meter, deltas = self.meter, {demand: self.store.tables[demand].count - new}
        asking, before = (meter.rule, meter.fuel, meter.is_trial), self.store.atoms.count
        self._saturate(self.plan.stratum_of[predicate], deltas, before - new)
        meter.rule, meter.fuel, meter.is_trial = asking
        if meter.is_trial:
            meter.fuel -= 4 * (self.store.atoms.count - before)
