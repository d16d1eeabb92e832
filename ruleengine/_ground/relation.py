"""The atoms of one predicate, as tuples for small joins and as columns for large ones."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from .._tables.vectors import Coded, Integers
from .._values import Row
from .codes import Codes
from .columns import Columns

Entries = list[tuple[Row, int]]


class Relation(Mapping[Row, int]):
    """Maps each row to its atom. Rows are only ever added, to either form.

    The other form then lags behind, until `listed` or `arrayed` asks for it.
    """

    __slots__ = ("arity", "atom_of", "columns", "entries", "indexes", "is_whole")

    def __init__(self, arity: int) -> None:
        self.arity = arity
        self.entries: Entries = []
        self.atom_of: dict[Row, int] = {}
        self.indexes: dict[tuple[int, ...], dict[Any, Entries]] = {}
        self.columns: Columns | None = None
        self.is_whole = False  # of a stored table or a large input: no row is left to fetch

    def __len__(self) -> int:
        if self.columns is None:
            return len(self.entries)
        return max(len(self.entries), self.columns.count)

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
        if self.columns is not None and self.columns.count > len(self.entries):
            new = self.columns.entries_from(len(self.entries))
            self.atom_of.update(new)
            self.extend(new)
        return self.entries

    def arrayed(self, codes: Codes) -> Columns:
        if self.columns is None:
            self.columns = Columns(self.arity, codes)
        if len(self.entries) > self.columns.count:
            self.columns.add_entries(self.entries[self.columns.count :])
        return self.columns

    def extend(self, new: Entries) -> None:
        """List rows that have been put in `atom_of`."""
        self.entries += new
        if self.indexes:
            for positions, index in self.indexes.items():
                _extend_index(index, positions, new)

    def index(self, positions: tuple[int, ...]) -> dict[Any, Entries]:
        """A key is the value at the one position, or else the tuple of those at all."""
        if positions not in self.indexes:
            self.indexes[positions] = {}
            _extend_index(self.indexes[positions], positions, self.entries)
        return self.indexes[positions]

    def sorted_columns(self) -> tuple[list[Coded], Integers]:
        """Return the rows in the order of `sort_key`, and their atoms. A column's values rise."""
        columns = self.arrayed(self.columns.codes if self.columns else Codes())
        ranked = [columns.codes.ranked(column) for column in columns.keys.columns]
        order = np.lexsort([each.codes for each in reversed(ranked)] or [columns.atoms])
        return [each.take(order) for each in ranked], columns.atoms[order]

    def drop_indexes(self) -> None:
        self.indexes = {}
        if self.columns is not None:
            self.columns.drop_indexes()


def _extend_index(
    index: dict[Any, Entries], positions: tuple[int, ...], entries: Iterable[tuple[Row, int]]
) -> None:
    key_of = itemgetter(*positions) if positions else itemgetter(slice(0))
    for entry in entries:
        index.setdefault(key_of(entry[0]), []).append(entry)
