"""A relation as columns of codes, with the indexes by which it is joined."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._values import Row
from .codes import Codes, Column
from .keys import CHUNK, Keys, Places, chunks, spread, with_room

_MOST_WALKS = 10


class _SortedRun(NamedTuple):
    """An index of the rows from `start` up to `stop`. Key number -1 has no rows."""

    start: int
    stop: int
    keys: Keys
    firsts: Column  # by key, a place in `rows`
    counts: Column
    rows: Column


class ValueColumns:
    def __init__(self, arity: int, codes: Codes) -> None:
        self.keys, self.codes = Keys(arity), codes
        self._atoms = np.empty(0, np.int32)
        self._walks = 0
        self._indexes: dict[tuple[int, ...], list[_SortedRun]] = {}

    @property
    def count(self) -> int:
        return self.keys.count

    @property
    def atoms(self) -> Places:
        """Each row's atom. They rise."""
        return self._atoms[: self.keys.count]

    def name_last(self, atoms: Places) -> None:
        """Give atoms to the rows that `keys` has just gained."""
        first = self.keys.count - len(atoms)
        self._atoms = with_room(self._atoms, first, self.keys.count)
        self._atoms[first : self.keys.count] = atoms

    def add_entries(self, entries: Sequence[tuple[Row, int]]) -> None:
        rows, atoms = zip(*entries, strict=True)
        self.keys.append(list(map(self.codes.encode, zip(*rows, strict=True))), len(rows))
        self.name_last(np.array(atoms, np.int32))

    def entries_from(self, start: int) -> list[tuple[Row, int]]:
        """Return a chunk of the rows as tuples, each with its atom."""
        part = slice(start, start + CHUNK)
        values = [self.codes.decode(column[part]) for column in self.keys.columns]
        rows = zip(*values, strict=True) if values else [()]
        return list(zip(rows, self.atoms[part].tolist(), strict=True))

    def prefers_walk(self, positions: tuple[int, ...]) -> bool:
        """The first few times, one key is found quicker by reading all rows than by an index."""
        self._walks += 1
        return self._walks <= _MOST_WALKS and positions not in self._indexes

    def matches(
        self, positions: tuple[int, ...], keys: Sequence[Column], size: int, only_first: bool
    ) -> Iterator[tuple[Places, Places]]:
        """Yield, in chunks, the places of some keys and the rows that have them."""
        if len(positions) == len(self.keys.columns):
            numbers = self.keys.find(keys, size)
            places = np.flatnonzero(numbers >= 0)
            yield places, numbers.take(places).astype(np.intp)
            return
        for run in self._runs(positions):
            numbers = run.keys.find(keys, size)
            if only_first or run.keys.count == len(run.rows):
                places = np.flatnonzero(numbers >= 0)
                yield places, run.rows.take(run.firsts.take(numbers.take(places)))
                continue
            for places, found in spread(run.firsts.take(numbers), run.counts.take(numbers)):
                yield places, run.rows.take(found)

    def drop_indexes(self) -> None:
        self._indexes = {}
        self.keys.drop_slots()

    def _runs(self, positions: tuple[int, ...]) -> list[_SortedRun]:
        """New rows get a run of their own, which takes in the earlier ones that are not larger."""
        runs = self._indexes.get(positions, [])
        start = runs[-1].stop if runs else 0
        if start < self.count:
            while runs and len(runs[-1].rows) <= 4 * (self.count - start):
                start, runs = runs[-1].start, runs[:-1]
            runs = self._indexes[positions] = [*runs, self._run(positions, start)]
        return runs

    def _run(self, positions: tuple[int, ...], start: int) -> _SortedRun:
        keys, size = Keys(len(positions)), self.count - start
        columns = [self.keys.columns[position][start:] for position in positions]
        numbers = np.empty(size, np.int64)
        for part in chunks(size):
            numbers[part], _ = keys.insert([c[part] for c in columns], part.stop - part.start)
        counts = np.bincount(numbers, minlength=keys.count + 1)
        # Sorting plain integers is much quicker than `argsort`.
        numbers <<= 32
        numbers |= np.arange(start, self.count)
        numbers.sort()
        numbers &= 0xFFFFFFFF
        return _SortedRun(start, self.count, keys, np.cumsum(counts) - counts, counts, numbers)
