"""The rows of one predicate, stored and indexed once for all queries and samples."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import fields
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from .._source import Span
from .._values import Missing, Row, from_json, to_json
from .headings import Column, Heading
from .vectors import Coded, Integers, Vector, repeated_rows, vector_of

# A line of the table, a place in a rule file, or the place of a row that was added later.
Where = int | Span | str


class Block:
    """Many distinct rows, column by column. The tables that `with_facts` makes share them."""

    def __init__(self, vectors: Sequence[Vector], places: Sequence[Where] | Integers) -> None:
        self.vectors, self.places, self.count = tuple(vectors), places, len(places)
        self._sorted: dict[int, tuple[Integers, Integers]] = {}

    @cached_property
    def has_gaps(self) -> bool:
        coded = (vector.values for vector in self.vectors if isinstance(vector, Coded))
        return any(Missing in map(type, values) for values in coded)

    def row(self, number: int) -> Row:
        return tuple(vector.at(number) for vector in self.vectors)

    def rows(self, numbers: Integers) -> list[Row]:
        if len(numbers) < 16:
            return list(map(self.row, numbers.tolist()))
        return list(zip(*(vector.take(numbers).tolist() for vector in self.vectors), strict=True))

    def where(self, number: int) -> Where:
        place = self.places[number]
        return int(place) if isinstance(place, np.integer) else place

    def find(self, positions: Sequence[int], key: Row) -> Integers:
        """Return the numbers of the rows with these values at these positions, in order."""
        codes: dict[int, int] = {}
        for position, value in zip(positions, key, strict=True):
            if (code := self.vectors[position].code_of(value)) is None:
                return np.empty(0, np.intp)
            codes[position] = code
        found = min(map(self._with_code, codes, codes.values()), key=len)
        for position, code in codes.items() if len(codes) > 1 else ():
            found = found.compress(self.vectors[position].codes[found] == code)
        return found

    def _with_code(self, position: int, code: int) -> Integers:
        if position not in self._sorted:
            codes = self.vectors[position].codes
            order: Integers = np.argsort(codes, kind="stable")
            self._sorted[position] = order, codes[order].astype(np.int64)
        order, ordered = self._sorted[position]
        return order[ordered.searchsorted(code) : ordered.searchsorted(code + 1)]


class Facts:
    """The rows of the table called `name`, or a long run of facts in a rule file.

    The rows are those of `block` whose numbers are not in `gone`, and then those of `extra`.

    Attributes:
        columns: What each holds. It may be unknown, as for the facts of a rule file.
        repeats: The rows that the table has more than once, each with its second place.
        added: How many rows were added after the table was read.
    """

    def __init__(
        self, name: str, rows: dict[Row, Where] | None = None, columns: tuple[Column, ...] = ()
    ) -> None:
        self.name, self.extra, self.columns = name, rows or {}, columns
        self.block: Block | None = None
        self.gone = set[int]()
        self.repeats: dict[Row, Where] = {}
        self.last_line = self.added = 0
        self._indexes: dict[tuple[int, ...], dict[Any, list[Row]]] = {}

    @property
    def count(self) -> int:
        return len(self.extra) + (self.block.count - len(self.gone) if self.block else 0)

    @cached_property
    def vectors(self) -> tuple[Vector, ...]:
        """The rows, column by column."""
        extra = list(zip(*self.extra, strict=True))
        if not self.block:
            return tuple(map(vector_of, extra))
        vectors = self.block.vectors
        if self.gone:
            vectors = tuple(vector.take(self._kept) for vector in vectors)
        if not extra:
            return vectors
        return tuple(vector.extended(own) for vector, own in zip(vectors, extra, strict=True))

    @cached_property
    def rows(self) -> dict[Row, Where]:
        """Each row's place. For a large table, this is much slower than `vectors`."""
        if not self.block:
            return self.extra
        return dict(zip(self.block.rows(self._kept), self._places(), strict=False)) | self.extra

    @property
    def has_gaps(self) -> bool:
        """Whether a cell is missing, or was in a row that has been removed."""
        in_extra = Missing in map(type, chain.from_iterable(self.extra))
        return in_extra or (self.block is not None and self.block.has_gaps)

    @cached_property
    def _kept(self) -> Integers:
        return np.delete(np.arange(self.block.count if self.block else 0), list(self.gone))

    def _places(self) -> list[Where]:
        kept = map(self.block.where, self._kept.tolist()) if self.block else ()
        return [*kept, *self.extra.values()]

    def _found(self, positions: Sequence[int], key: Row) -> Integers:
        assert self.block
        found = self.block.find(positions, key)
        return found[[n not in self.gone for n in found.tolist()]] if self.gone else found

    def matching(self, positions: tuple[int, ...], key: Row) -> Collection[Row]:
        """Return the rows with these values at these positions."""
        if not positions:
            return self.rows
        extra = self._matching_extra(positions, key) if self.extra else ()
        return [*self.block.rows(self._found(positions, key)), *extra] if self.block else extra

    def _matching_extra(self, positions: tuple[int, ...], key: Row) -> Collection[Row]:
        if positions not in self._indexes:
            if len(positions) == len(next(iter(self.extra))):
                return [key] if key in self.extra else []
            index: dict[Any, list[Row]] = {}
            for own, row in zip(map(itemgetter(*positions), self.extra), self.extra, strict=True):
                index.setdefault(own, []).append(row)
            self._indexes[positions] = index
        return self._indexes[positions].get(key if len(key) > 1 else key[0], ())

    def place(self, row: Row) -> str:
        if row in self.extra or not self.block:
            return self.spelt(self.extra[row])
        return self.spelt(self.block.where(self._found(range(len(row)), row)[0]))

    def spelt(self, where: Where) -> str:
        if isinstance(where, int):
            return f"{self.name}:{where}"
        return where.place if isinstance(where, Span) else where

    def copy(self) -> "Facts":
        """Only a copy that nothing has read yet may be changed."""
        other = Facts(self.name, self.extra.copy(), self.columns)
        other.block, other.gone, other.repeats = self.block, set(self.gone), dict(self.repeats)
        other.last_line, other.added = self.last_line, self.added
        return other

    def add(self, rows: Sequence[Row], places: Sequence[Where]) -> None:
        for row, place in zip(rows, places, strict=True):
            if row in self.extra or (self.block and len(self._found(range(len(row)), row))):
                self.repeats.setdefault(row, place)
            else:
                self.extra[row] = place
        self._indexes.clear()

    def pack(self, rows: Sequence[Row], places: Sequence[Where]) -> None:
        """Add rows, and make one block of them and all the others."""
        whole, more = self.copy(), list(zip(*rows, strict=True))  # a copy keeps no stale view
        vectors = list(whole.vectors if whole.count else map(vector_of, more))
        if whole.count and more:
            vectors = [vector.extended(own) for vector, own in zip(vectors, more, strict=True)]
        self.block, self.gone, self.extra, self._indexes = None, set(), {}, {}
        if vectors:
            self.fill(vectors, [*whole._places(), *places])

    def fill(self, vectors: Sequence[Vector], places: Sequence[Where]) -> None:
        """Give an empty table its rows."""
        self.block = block = Block(vectors, places)
        later, _ = repeated_rows(vectors)
        if len(later):
            for row, number in zip(block.rows(later), later.tolist(), strict=True):
                self.repeats.setdefault(row, places[number])
            kept = np.delete(np.arange(block.count), later)
            own = (
                kept + places.start
                if isinstance(places, range)
                else np.fromiter(places, object)[kept]
            )
            self.block = Block([vector.take(kept) for vector in vectors], own)

    def remove(self, row: Row) -> None:
        if self.extra.pop(row, None) is None:
            self.gone.add(int(self._found(range(len(row)), row)[0]))
        else:
            for positions, index in self._indexes.items():
                index[itemgetter(*positions)(row)].remove(row)
        self.repeats.pop(row, None)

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
            for heading, column_type, kinds, *rest in from_json(plain["columns"])
        )
        facts = cls(plain["name"], rows, columns)
        facts.repeats = dict(from_json(plain["repeats"]))
        facts.last_line, facts.added = plain["counts"]
        return facts


def _fields(column: Column) -> tuple[Any, ...]:
    heading = column.heading
    return (
        tuple(getattr(heading, field.name) for field in fields(heading)),
        column.type,
        sorted(column.kinds),
        column.stray,
        column.resembles,
        column.is_line,
        column.habit,
    )
