"""Grounds the questions of a batch together, with the sample's number as one more column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from .._core.program import Predicate
from .._diagnostics import Error
from .._limits import Limits
from .._values import Row
from .atoms import TRUE, UNNAMED, Instances, Recorded
from .finish import finish
from .flat import ranges, sorted_instances, starts_of
from .grounder import fill
from .inputs import add_samples, widths_of
from .keys import Places, distinct
from .leaves import leaf_arrays
from .program import GroundProgram
from .question import Goals, Question
from .store import Store

_FEWEST, _FIRST_MOST = 4, 16  # questions that go together
# To start a join on arrays takes as long as to find this many instances on tuples.
_INSTANCES_PER_JOIN = 200
_MOST_INSTANCES = 500_000


class _Pace:
    """How many questions are worth grounding at once, judged by the last that were."""

    def __init__(self, goals: Goals) -> None:
        self.fewest, self.most = _FEWEST, _FIRST_MOST

    def follow(self, store: Store, count: int) -> None:
        each = store.meter.made.total() // count + 1
        self.fewest = max(_FEWEST, _INSTANCES_PER_JOIN * store.array_joins // each)
        self.most = _MOST_INSTANCES // each


def ground_together(
    questions: Sequence[Question], limits: Limits
) -> Iterator[tuple[Question, GroundProgram]]:
    """Yield a program for each question that can share the work, with just what its answers need.

    Such a program serves to compile a circuit, and has no proofs. A question that is left out is to
    be grounded alone, which also reports its errors.
    """
    kinds: dict[object, list[Question]] = {}
    for question in questions:
        kinds.setdefault(_kind(question), []).append(question)
    for alike in (own for kind, own in kinds.items() if kind is not None):
        pace = alike[0].goals.derived(_Pace)
        while len(some := alike[: pace.most]) >= pace.fewest:
            alike = alike[len(some) :]
            try:
                store = _grounded(some, limits)
            except Error:
                pace.fewest *= 2  # the next may well fail too
                break
            pace.follow(store, len(some))
            yield from zip(some, _Splitter(store, some).programs(), strict=True)


def _kind(question: Question) -> object:
    """Return what questions must have in common, or None for one that is grounded alone."""
    goals, names = question.goals, tuple(name for name, _ in question.shapes)
    if goals.output is None or goals.queries or goals.extra_predicates or question.is_padded:
        return None
    if not (plan := goals.plan(frozenset(names)).for_batches):
        return None
    # The samples share the atoms of a large input, and so the numbers of its variables.
    runs = question.variables() if plan.large_inputs else {}
    firsts = [runs[n].start for n in runs if goals.program.inputs[n].predicate in plan.large_inputs]
    return id(goals), names, frozenset(name for name, _ in question.facts), *firsts


def _grounded(questions: list[Question], limits: Limits) -> Store:
    goals, names = questions[0].goals, frozenset(name for name, _ in questions[0].shapes)
    plan = goals.plan(names).for_batches
    assert plan is not None
    store = Store(plan, goals.program, limits, keeps_proofs=False)
    store.atoms.prove_all = _refuse_proofs
    fill(store, partial(add_samples, store, questions), None)
    return store


def _refuse_proofs() -> Recorded:
    raise Error("a batch keeps no proofs")


class _Splitter:
    """Splits what a batch has grounded into a program for each sample."""

    def __init__(self, store: Store, questions: list[Question]) -> None:
        self.store, self.questions, count = store, questions, store.atoms.count
        self.is_certain = store.atoms.certain.array()[:count].copy()
        *table, self.rules = sorted_instances(store.atoms, self.is_certain, with_rules=True)
        self.rule_starts, self.literal_starts, self.literals = table
        self.variable, self.value = np.full(count, -1), np.zeros(count, np.int32)
        for atoms, variables, values in leaf_arrays(store.leaf_table):
            self.variable[atoms], self.value[atoms] = variables % store.variable_stride, values
        is_open = store.plan.uncertain(frozenset(store.open_inputs), has_choices=False).__contains__
        self.made = {
            rule: n for rule, n in store.meter.made.items() if is_open(rule.head.predicate)
        }
        self.numbers = np.zeros(count, np.int32)  # in the sample at hand; TRUE if certain
        self.owners = np.full(count, -1, np.int32)  # of the derived atoms that some sample needs

    def programs(self) -> Iterator[GroundProgram]:
        goals = self._goal_rows()
        roots = [[atom for _, _, atom in own] for own in goals]
        samples = np.arange(len(roots)).repeat(list(map(len, roots)))
        self._claim(np.array([atom for own in roots for atom in own], np.int32), samples)
        partitions = self._partitions()
        heads = np.flatnonzero(self.owners >= 0)
        heads = heads[self.owners[heads].argsort(kind="stable")]
        head_starts = self.owners[heads].searchsorted(np.arange(len(roots) + 1))
        counts = self.rule_starts[heads + 1] - self.rule_starts[heads]
        rule_starts, rules = ranges(self.rule_starts[heads], counts)
        lengths = self.literal_starts[rules + 1] - self.literal_starts[rules]
        literal_starts, places = ranges(self.literal_starts[rules], lengths)
        all_heads, literals = heads.repeat(counts), self.literals.take(places)
        rule_ends = rule_starts[head_starts].tolist()
        literal_ends = literal_starts[rule_ends].tolist()
        for sample, question in enumerate(self.questions):
            own = slice(*rule_ends[sample : sample + 2])
            bodies = literals[slice(*literal_ends[sample : sample + 2])]
            instances = Instances(self.rules[rules[own]], all_heads[own], lengths[own], bodies)
            derived = heads[slice(*head_starts[sample : sample + 2])]
            yield self._program(question, derived, instances, goals[sample], partitions[sample])

    def _goal_rows(self) -> list[list[tuple[Predicate, Row, int]]]:
        found: list[list[tuple[Predicate, Row, int]]] = [[] for _ in self.questions]
        for predicate in dict.fromkeys(self.questions[0].goals.predicates):
            for row, atom in self.store.relation(predicate).listed():
                if predicate in self.store.plan.sampled:
                    found[row[-1]].append((predicate, row[:-1], atom))  # type: ignore[index]
                else:
                    for own in found:
                        own.append((predicate, row, atom))
        return found

    def _claim(self, atoms: Places, samples: Places) -> None:
        """Give these atoms, and all that they are derived from, to their samples."""
        while True:
            is_derived = self.rule_starts.take(atoms) < self.rule_starts.take(atoms + 1)
            fresh = np.flatnonzero(is_derived & (self.owners.take(atoms) < 0))
            if not len(fresh):
                return
            self.owners[atoms.take(fresh)] = samples.take(fresh)
            heads = distinct(atoms.take(fresh))
            firsts, ends = (self.literal_starts[self.rule_starts[heads + n]] for n in (0, 1))
            literals = self.literals.take(ranges(firsts, ends - firsts)[1])
            atoms = np.maximum(literals, ~literals)
            samples = self.owners.take(heads).repeat(ends - firsts)

    def _partitions(self) -> list[list[list[int]]]:
        """A sample that needs one running value of an aggregate gets all those of that step."""
        found: list[list[list[int]]] = [[] for _ in self.questions]
        partitions = self.store.draft.partitions
        if not partitions:
            return found
        sizes = np.array(list(map(len, partitions)))
        members = np.array([max(x, ~x) for atoms in partitions for x in atoms], np.int32)
        while True:
            owners = np.maximum.reduceat(self.owners[members], starts_of(sizes)[:-1])
            before, is_needed = self.owners[members], (owners >= 0).repeat(sizes)
            self._claim(members[is_needed], owners.repeat(sizes)[is_needed])
            if (before == self.owners[members]).all():
                break
        for atoms, owner in zip(partitions, owners.tolist(), strict=True):
            if owner >= 0:
                found[owner].append(atoms)
        return found

    def _program(
        self,
        question: Question,
        derived: Places,
        instances: Instances,
        goals: list[tuple[Predicate, Row, int]],
        partitions: list[list[int]],
    ) -> GroundProgram:
        batch, numbers, literals = self.store, self.numbers, instances.literals
        used = np.concatenate([np.maximum(literals, ~literals), [TRUE, *(g[2] for g in goals)]])
        leaves = distinct(used[self.variable.take(used) >= 0])
        kept = np.sort(np.concatenate([derived, leaves]))
        numbers[kept] = np.arange(1, len(kept) + 1)
        store = Store(batch.plan.alone, question.goals.program, batch.meter.limits, False)
        atoms = _SampleAtoms(store.tables, batch.atoms, kept)
        # A negative literal stays so, since this is an XOR with all ones.
        renumbered = numbers.take(used[: len(literals)]) ^ (literals >> 31)
        atoms.note(instances._replace(heads=numbers.take(instances.heads), literals=renumbered))
        store.leaf_table.blocks.append((numbers[leaves], self.variable[leaves], self.value[leaves]))
        own_atoms = iter(numbers.take(used[len(literals) + 1 :]).tolist())
        for predicate, rows in groupby(goals, itemgetter(0)):
            store.relation(predicate).extend([(row, next(own_atoms)) for _, row, _ in rows])
        for own in partitions:
            store.draft.partitions.append([int(numbers[x]) if x >= 0 else x for x in own])
        store.atoms, store.draft = atoms, replace(store.draft, atoms=atoms)
        store.input_widths = widths_of(question)
        return replace(finish(store, question), instances=self.made, tables=_SampleTables(atoms))


class _SampleAtoms(Recorded):
    """The atoms that a sample keeps of a batch's, after TRUE. They are named as in the batch."""

    def __init__(self, tables: Mapping[Predicate, Any], batch: Recorded, kept: Places) -> None:
        super().__init__(tables)
        self.batch, self.kept = batch, kept
        self.take(len(kept))

    @cached_property
    def _names(self) -> tuple[list[Predicate], list[Row]]:
        self._has_lists, kept = True, [TRUE, *self.kept.tolist()]
        predicates, rows = list(map(self.batch.predicates.__getitem__, kept)), self.batch.rows
        own = [rows[atom][: each.arity] for atom, each in zip(kept, predicates, strict=True)]
        added = [self.names.get(atom, (UNNAMED, ())) for atom in range(len(kept), self.count)]
        return [*predicates, *(each[0] for each in added)], [*own, *(each[1] for each in added)]


class _SampleTables(Mapping[Predicate, Mapping[Row, int]]):
    """The named atoms of a sample, sorted into tables when those are first read."""

    def __init__(self, atoms: _SampleAtoms) -> None:
        self.atoms = atoms

    @cached_property
    def _tables(self) -> dict[Predicate, dict[Row, int]]:
        tables: dict[Predicate, dict[Row, int]] = {}
        for atom, (predicate, row) in enumerate(zip(*self.atoms._names, strict=True)):
            tables.setdefault(predicate, {})[row] = atom
        return tables

    def __getitem__(self, predicate: Predicate) -> Mapping[Row, int]:
        return self._tables[predicate]

    def __iter__(self) -> Iterator[Predicate]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)
