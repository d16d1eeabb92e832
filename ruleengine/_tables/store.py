"""The rows of one predicate, stored and indexed once for all queries and samples."""

import hashlib
from collections.abc import Collection, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any

from .._source import Span
from .._values import Row, from_json, to_json
from .columns import Column, Heading

# A line of the table, a place in a rule file, or the place of a row that was added later.
Where = int | Span | str


class Facts:
    """The rows of the table called `name`, or a long run of facts in a rule file.

    Attributes:
        columns: What each holds. Facts from a rule file have none, nor do those of older releases.
        repeats: The rows that the table has more than once, each with its second place.
        added: How many rows were added after the table was read.
    """

    def __init__(
        self, name: str, rows: dict[Row, Where] | None = None, columns: tuple[Column, ...] = ()
    ) -> None:
        self.name, self.rows, self.columns = name, rows or {}, columns
        self.repeats: dict[Row, Where] = {}
        self.last_line = self.added = 0
        self._indexes: dict[tuple[int, ...], dict[Any, list[Row]]] = {}

    def matching(self, positions: tuple[int, ...], key: Row) -> Collection[Row]:
        """Return the rows with these values at these positions."""
        if not positions or not self.rows:
            return self.rows
        if positions not in self._indexes:
            if len(positions) == len(next(iter(self.rows))):
                return [key] if key in self.rows else []
            index: dict[Any, list[Row]] = {}
            for own, row in zip(map(itemgetter(*positions), self.rows), self.rows, strict=True):
                index.setdefault(own, []).append(row)
            self._indexes[positions] = index
        return self._indexes[positions].get(key if len(key) > 1 else key[0], ())

    def place(self, row: Row) -> str:
        return self.spelt(self.rows[row])

    def spelt(self, where: Where) -> str:
        if isinstance(where, int):
            return f"{self.name}:{where}"
        return where.place if isinstance(where, Span) else where

    def copy(self) -> "Facts":
        """The copy shares the lists in the indexes, which `add` and `remove` never change."""
        other = Facts(self.name, self.rows.copy(), self.columns)
        other.repeats, other.last_line, other.added = (
            self.repeats.copy(),
            self.last_line,
            self.added,
        )
        other._indexes = {positions: index.copy() for positions, index in self._indexes.items()}
        return other

    def add(self, rows: Sequence[Row], places: Sequence[Where]) -> None:
        if len(rows) > len(self.rows) // 100:
            self._indexes.clear()  # building them again is then quicker
        before, first_place = len(self.rows), self.rows.setdefault
        firsts = list(map(first_place, rows, places))
        if len(self.rows) == before + len(rows) and not self._indexes:
            return
        for row, first, place in zip(rows, firsts, places, strict=True):
            if first != place:
                self.repeats.setdefault(row, place)
                continue
            for positions, index in self._indexes.items():
                key = itemgetter(*positions)(row)
                index[key] = [*index.get(key, ()), row]

    def remove(self, row: Row) -> None:
        del self.rows[row]
        self.repeats.pop(row, None)
        for positions, index in self._indexes.items():
            key = itemgetter(*positions)(row)
            index[key] = [other for other in index[key] if other != row]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(ascii(list(self.rows)).encode()).hexdigest()

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "rows": to_json(list(self.rows)),
            "lines": [*self.rows.values()],
            "columns": to_json(list(map(_fields, self.columns))),
            "repeats": to_json(list(self.repeats.items())),
            "counts": [self.last_line, self.added],
        }

    @classmethod
    def from_json(cls, plain: dict[str, Any]) -> "Facts":
        rows = dict(zip(from_json(plain["rows"]), plain["lines"], strict=True))
        columns = tuple(
            Column(Heading(*heading), column_type, frozenset(kinds), *rest)
            for heading, column_type, kinds, *rest in from_json(plain.get("columns", []))
        )
        facts = cls(plain["name"], rows, columns)
        facts.repeats = dict(from_json(plain.get("repeats", [])))
        facts.last_line, facts.added = plain.get("counts", (0, 0))
        return facts


def _fields(column: Column) -> tuple[Any, ...]:
    heading = column.heading
    declared = heading.header, heading.type, heading.is_optional, heading.position, heading.listed
    return (
        declared,
        column.type,
        sorted(column.kinds),
        column.stray,
        column.resembles,
        column.is_line,
        column.habit,
    )
