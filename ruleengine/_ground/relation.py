"""The atoms of one predicate, as tuples for small joins and as columns for large ones."""

from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping
from functools import cache
from operator import itemgetter
from typing import Any

import numpy as np

from .._tables.vectors import Coded, Integers
from .._values import Row
from .codes import Codes
from .columns import ValueColumns

Entries = list[tuple[Row, int]]


class Relation(Mapping[Row, int]):
    """Maps each row to its atom. Rows are only ever added, to either form.

    The other form then lags behind, until `listed` or `arrayed` asks for it.
    """

    __slots__ = ("_atom_of", "arity", "columns", "count", "entries", "indexes", "is_whole")

    def __init__(self, arity: int) -> None:
        self.arity, self.count = arity, 0
        self.entries: Entries = []
        self._atom_of: dict[Row, int] | None = None
        self.indexes: dict[tuple[int, ...], dict[Any, Entries]] = {}
        self.columns: ValueColumns | None = None
        self.is_whole = False  # of a stored table or a large input: no row is left to fetch

    @property
    def atom_of(self) -> dict[Row, int]:
        """Of the listed rows. A table that is only read through an index never needs it."""
        if self._atom_of is None:
            self._atom_of = dict(self.entries)
        return self._atom_of

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Row]:
        self.listed()
        return iter(self.atom_of)

    def __getitem__(self, row: Row) -> int:
        self.listed()
        return self.atom_of[row]

    def get(self, row: Row, default: Any = None) -> Any:
        self.listed()
        return self.atom_of.get(row, default)

    def items(self) -> ItemsView[Row, int]:
        self.listed()
        return self.atom_of.items()

    def listed(self) -> Entries:
        while self.count > len(self.entries):
            assert self.columns is not None
            new = self.columns.entries_from(len(self.entries))
            if self._atom_of is not None:
                self._atom_of.update(new)
            self.count -= len(new)
            self.extend(new)
        return self.entries

    def arrayed(self, codes: Codes) -> ValueColumns:
        if self.columns is None:
            self.columns = ValueColumns(self.arity, codes)
        if len(self.entries) > self.columns.count:
            self.columns.add_entries(self.entries[self.columns.count :])
        return self.columns

    def extend(self, new: Entries) -> None:
        """List rows that have been put in `atom_of`."""
        self.entries += new
        self.count += len(new)
        if self.indexes:
            for positions, index in self.indexes.items():
                _extend_index(index, positions, new)

    def name_last(self, atoms: Integers) -> None:
        """Give atoms to the rows that the columns have just gained."""
        assert self.columns is not None
        self.columns.name_last(atoms)
        self.count += len(atoms)

    def index(self, positions: tuple[int, ...]) -> dict[Any, Entries]:
        """A key is the value at the one position, or else the tuple of those at all."""
        if positions not in self.indexes:
            index: dict[Any, Entries] = {}
            if self.entries:
                _extend_index(index, positions, self.entries)
            self.indexes[positions] = index
        return self.indexes[positions]

    def sorted_columns(self) -> tuple[list[Coded], Integers]:
        """Return the rows in the order of `sort_key`, and their atoms. A column's values rise."""
        columns = self.arrayed(self.columns.codes if self.columns else Codes())
        ranked = [columns.codes.ranked(column) for column in columns.keys.columns]
        order = np.lexsort([each.codes for each in reversed(ranked)] or [columns.atoms])
        return [each.take(order) for each in ranked], columns.atoms[order]

    def cells_at(self, rows: list[int]) -> list[list[Any]]:
        """Return each column's values in these rows, or else their codes."""
        if self.columns is not None and self.columns.count == self.count:
            return [column[rows].tolist() for column in self.columns.keys.columns]
        return [[self.entries[row][0][n] for row in rows] for n in range(self.arity)]

    def sharing(self) -> "Relation":
        """Return a relation with the same tuples and indexes. Neither may gain a row."""
        other = Relation(self.arity)
        other.count, other.entries = self.count, self.entries
        other._atom_of, other.indexes = self.atom_of, self.indexes
        return other

    def drop_indexes(self) -> None:
        self.indexes = {}
        if self.columns is not None:
            self.columns.drop_indexes()


@cache
def _key_getter(positions: tuple[int, ...]) -> Callable[[Row], Any]:
    return itemgetter(*positions) if positions else itemgetter(slice(0))


def _extend_index(
    index: dict[Any, Entries], positions: tuple[int, ...], entries: Iterable[tuple[Row, int]]
) -> None:
    key_of = _key_getter(positions)
    for entry in entries:
        if (own := index.get(key := key_of(entry[0]))) is None:
            index[key] = [entry]
        else:
            own.append(entry)
