"""What one grounding has found so far, and the ways in which joins add to it."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._analysis.modes import Mode
from .._core.program import Predicate, Program, Role, Rule
from .._limits import Limits
from .._tables.store import Facts
from .._values import Missing, Row
from .atoms import GroundBody, Instances, Recorded
from .codes import Codes, Column
from .keys import Keys, Places, chunks
from .leaves import LeafTable
from .meter import Meter
from .plan import Plan
from .program import Choice, Draft
from .relation import Entries, Relation
from .sizes import Extent, extent_of, magnitude, sampled_rows

Found = list[tuple[Row, GroundBody]]
# Fetching the rows of one key from a table takes as long as reading this many with all the rest.
_ROWS_PER_FETCH = 100
_FEW_ROWS = 256  # of a table that is never worth reading into columns for a join on tuples
_TINY_TABLE = 8
_MOST_FOLLOWED = 1000


class Chunk(NamedTuple):
    """Instances that a join found on arrays. `bodies` has a row for each, if they are wanted."""

    columns: list[Column]
    size: int
    bodies: Places | None


class _Sink(Found):
    """A list that stays empty, and hands on what is appended to it."""

    def __init__(self, take: Callable[[tuple[Row, GroundBody]], None]) -> None:
        self.append = take  # type: ignore[method-assign]


class RowSource(Protocol):
    """Holds a predicate's rows, of which only those that the rules ask for become atoms."""

    @property
    def count(self) -> int: ...

    def extent(self) -> Extent: ...

    def fetch(self, mode: Mode, key: Row) -> None: ...

    def fetch_columns(self, mode: Mode, keys: Sequence[Column], size: int) -> Places | None:
        """If the keys are whole rows, this may return the number of each, or -1."""


class Store:
    def __init__(self, plan: Plan, program: Program, limits: Limits, keeps_proofs: bool) -> None:
        stored = {own: program.stored[table] for own, table in plan.stored.items()}
        self.plan, self.keeps_proofs = plan, keeps_proofs
        self.tables: dict[Predicate, Relation] = {}
        self.atoms = Recorded(self.tables)
        self.meter = Meter(limits, self.atoms, sum(facts.count for facts in stored.values()))
        self.leaf_table = leaves = LeafTable()
        self.leaves, made = leaves.listed, self.meter.made
        self.draft = Draft(self.atoms, leaves, tables=self.tables, instances=made, stored=stored)
        self.sources: dict[Predicate, RowSource] = {
            predicate: _StoredTable(self, predicate, facts) for predicate, facts in stored.items()
        }
        self.open_inputs = set[Predicate]()  # those whose atoms are left to chance
        self.input_widths: Sequence[int] = ()
        # In a batch, each sample's variables are numbered from its own multiple of the stride.
        self.sample_widths: list[Sequence[int]] = []
        self.variable_stride = 1 << 32
        self.has_arrays, self.array_joins = False, 0
        self._extents: dict[Predicate, Extent] = {}
        self._seen: dict[Predicate, set[tuple[Row, GroundBody]]] = {}

    @cached_property
    def codes(self) -> Codes:
        """From the first use of arrays on, certain atoms keep no bodies."""
        self.has_arrays = True
        if not self.keeps_proofs:
            self.atoms.first_unproved = self.atoms.count
        return Codes()

    def relation(self, predicate: Predicate) -> Relation:
        if (relation := self.tables.get(predicate)) is None:
            arity = predicate.arity + (predicate in self.plan.sampled)
            relation = self.tables[predicate] = Relation(arity)
        return relation

    def extent(self, predicate: Predicate) -> Extent:
        """In a batch this is of one sample, without the column for its number."""
        source, relation = self.sources.get(predicate), self.relation(predicate)
        samples = len(self.sample_widths) if predicate in self.plan.sampled else 1
        count = source.count if source else relation.count // samples
        known = self._extents.get(predicate)
        if known is None or known.rows != magnitude(count):
            if source:
                known = source.extent()
            else:
                known = extent_of(count, relation.cells_at(sampled_rows(relation.count)))
                known = known._replace(values=known.values[: predicate.arity])
            known = self._extents[predicate] = known._replace(may_have_gaps=self._has_gaps)
        return known

    @cached_property
    def _has_gaps(self) -> bool:
        """Whether a cell of a table, or of a sample's facts, is missing."""
        stated = (self.tables.get(each, ()) for each in self.plan.program.facts.values())
        cells = chain.from_iterable(chain.from_iterable(stated))
        return Missing in map(type, cells) or any(x.has_gaps for x in self.draft.stored.values())

    def add_choice(self, choice: Choice) -> int:
        """Return its variable."""
        self.draft.choices.append(choice)
        return len(self.input_widths) + len(self.draft.choices) - 1

    def width(self, variable: int) -> int:
        if self.sample_widths:
            sample, variable = divmod(variable, self.variable_stride)
            return self.sample_widths[sample][variable]
        if variable < len(self.input_widths):
            return self.input_widths[variable]
        return len(self.draft.choices[variable - len(self.input_widths)].probabilities)

    def widths(self) -> Sequence[int]:
        if not self.draft.choices:
            return self.input_widths
        chosen = [len(choice.probabilities) for choice in self.draft.choices]
        return array("i", self.input_widths) + array("i", chosen)

    def add_facts(self, predicate: Predicate, rows: Iterable[Row]) -> Entries:
        """Add certain atoms with no bodies, and return those that are new."""
        relation, new = self.relation(predicate), []
        if relation.columns is not None:
            relation.listed()
        atom_of, count = relation.atom_of.setdefault, self.atoms.count
        for row in rows:
            if atom_of(row, count) == count:
                new.append((row, count))
                count += 1
        if new:
            self.atoms.take(len(new), are_certain=True)
            relation.extend(new)
        return new

    def unseen(self, predicate: Predicate, found: Found) -> Found:
        """Return the instances that have not passed through here before."""
        seen = self._seen.setdefault(predicate, set())
        fresh = [instance for instance in dict.fromkeys(found) if instance not in seen]
        seen.update(fresh)
        return fresh

    def add_found(self, predicate: Predicate, found: Found, rule: Rule) -> Entries:
        relation, atoms, new = self.relation(predicate), self.atoms, []
        if relation.columns is not None:
            relation.listed()
        atom_of, count, needless = relation.atom_of.setdefault, atoms.count, 0
        is_certain, note = atoms.certain.bytes, atoms.singles.append
        if 2 * (count + len(found)) > len(is_certain):
            atoms.reserve(len(found))
        for row, body in found:
            atom = atom_of(row, count)
            if atom == count:
                new.append((row, atom))
                count += 1
            elif is_certain[atom]:
                needless += 1
                continue
            for literal in body:
                if not is_certain[literal]:
                    break
            else:
                is_certain[atom] = True
            note((atom, body, rule))
        atoms.count = count
        relation.extend(new)
        self.meter.record(rule, len(found), needless)
        return new

    @contextmanager
    def following(self, predicate: Predicate, queue: Entries, rule: Rule) -> Iterator[Any]:
        """Yield an `out` for a join that adds each certain atom at once, and some to the queue."""
        relation, atoms, new, room = self.relation(predicate), self.atoms, Entries(), _MOST_FOLLOWED
        atom_of, note = relation.atom_of.setdefault, atoms.singles.append
        is_noted = atoms.first_unproved is None and predicate.role is not Role.DEMAND

        def add(instance: tuple[Row, GroundBody]) -> None:
            atom = atoms.count
            if atom_of(instance[0], atom) == atom:
                atoms.count = atom + 1
                new.append(entry := (instance[0], atom))
                if len(queue) < room:
                    queue.append(entry)
                if is_noted:
                    note((atom, instance[1], rule))

        try:
            yield _Sink(add)
        finally:
            atoms.reserve(0)
            is_certain = atoms.certain.bytes
            for _, atom in new:
                is_certain[atom] = True
            relation.extend(new)
        self.meter.record(rule, len(new))

    def add_columns(
        self, predicate: Predicate, columns: Sequence[Column], size: int, are_new: bool = False
    ) -> Places:
        """As `add_facts`, but return the places of the new rows."""
        own = self.relation(predicate).arrayed(self.codes)
        if are_new:
            own.keys.append(columns, size)
        new = np.arange(size) if are_new else own.keys.insert(columns, size)[1]
        first = self.atoms.take(len(new), are_certain=True)
        self.tables[predicate].name_last(np.arange(first, first + len(new), dtype=np.int32))
        return new

    def add_certain(self, predicate: Predicate, chunk: Chunk, rule: Rule, are_new: bool) -> None:
        new = self.add_columns(predicate, chunk.columns, chunk.size, are_new)
        if chunk.bodies is not None and predicate.role is not Role.DEMAND:
            heads = np.arange(self.atoms.count - len(new), self.atoms.count)
            self.atoms.note(instances_of(rule, heads, chunk.bodies[new]))
        self.meter.record(rule, chunk.size, chunk.size - len(new))

    def add_uncertain(self, predicate: Predicate, chunk: Chunk, rule: Rule) -> None:
        """As `add_found`. An atom that becomes certain keeps just the body that makes it so."""
        own, bodies = self.relation(predicate).arrayed(self.codes), chunk.bodies
        assert bodies is not None
        numbers, new = own.keys.insert(chunk.columns, chunk.size)
        first = self.atoms.take(len(new))
        self.tables[predicate].name_last(np.arange(first, first + len(new), dtype=np.int32))
        heads, is_certain = own.atoms.take(numbers), self.atoms.certain.array()
        is_open = ~is_certain.take(heads)
        is_sure = is_open.copy()
        for premises in bodies.T:
            is_sure &= is_certain.take(premises)
        if len(sure := np.flatnonzero(is_sure)):
            settled, firsts = np.unique(heads.take(sure), return_index=True)
            is_certain[settled] = True
            is_open = ~is_certain.take(heads)
            is_open[sure.take(firsts)] = True
        del is_certain
        if not is_open.all():
            heads, bodies = heads[is_open], bodies[is_open]
        self.atoms.note(instances_of(rule, heads, bodies))
        self.meter.record(rule, chunk.size, chunk.size - len(heads))


def instances_of(rule: Rule, heads: Places, bodies: Places) -> Instances:
    return Instances([rule], heads, np.full(len(heads), bodies.shape[1], np.int32), bodies.ravel())


class _StoredTable:
    """Fetches rows key by key, until it is cheaper to read them all."""

    def __init__(self, store: Store, predicate: Predicate, facts: Facts) -> None:
        self.store, self.predicate, self.facts, self.count = store, predicate, facts, facts.count
        self.fetches = 0

    def extent(self) -> Extent:
        rows = sampled_rows(self.count)
        cells = [vector.codes[rows].tolist() for vector in self.facts.vectors]
        return extent_of(self.count, cells or [()] * self.predicate.arity)

    def fetch(self, mode: Mode, key: Row) -> None:
        if self.count <= _TINY_TABLE and self.store.plan.uses_arrays:
            self.store.add_facts(self.predicate, self.facts.rows)
            self.store.relation(self.predicate).is_whole = True
            return
        self.fetches += 1
        is_large = self.store.plan.uses_arrays and self.count > _FEW_ROWS
        if is_large and (not mode or self._has_fetched_enough(0)):
            self.store.meter.spend(0 if mode else self.count)
            self._read_all()
            return
        rows = self.facts.matching(mode, key)
        self.store.meter.spend(2 * len(rows) + (10 if is_large else 0))
        self.store.add_facts(self.predicate, rows)

    def fetch_columns(self, mode: Mode, keys: Sequence[Column], size: int) -> None:
        if mode and not self._has_fetched_enough(1):
            (distinct := Keys(len(mode))).insert(keys, size)
            if not self._has_fetched_enough(distinct.count):
                self.fetches += distinct.count
                found = list[Row]()
                for key in zip(*map(self.store.codes.decode, distinct.columns), strict=True):
                    if len(found) > self.count // 20:
                        break
                    found += self.facts.matching(mode, key)
                else:
                    self.store.add_facts(self.predicate, found)
                    return
        self._read_all()

    def _has_fetched_enough(self, more: int) -> bool:
        return (self.fetches + more) * _ROWS_PER_FETCH > self.count + 2000 * (not more)

    def _read_all(self) -> None:
        store, relation = self.store, self.store.relation(self.predicate)
        columns, is_empty = list(map(store.codes.of_vector, self.facts.vectors)), not relation
        for part in [slice(0, self.count)] if is_empty else chunks(self.count):
            size = part.stop - part.start
            store.add_columns(self.predicate, [each[part] for each in columns], size, is_empty)
        relation.is_whole = True
