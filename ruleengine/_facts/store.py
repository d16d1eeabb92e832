"""The rows of one predicate, stored and indexed once for all queries and samples."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import getitem, itemgetter
from pathlib import Path
from typing import Any

from .._limits import MAX_TABLE_ROWS
from .._source import Span
from .._values import HOW_TO_WEIGH, Row, from_json, from_python, to_json
from .cells import Column
from .tables import Table, TableError, header_key


class Facts:
    """Each row has its line in the table called `name`, or its place in a rule file."""

    def __init__(self, name: str, rows: dict[Row, int | Span] | None = None) -> None:
        self.name, self.rows = name, rows or {}
        self._indexes: dict[tuple[int, ...], dict[Any, list[Row]]] = {}

    def matching(self, positions: tuple[int, ...], key: Row) -> Iterable[Row]:
        """Return the rows with these values at these positions."""
        if not positions or not self.rows:
            return self.rows
        if len(positions) == len(next(iter(self.rows))):
            return [key] if key in self.rows else []
        if positions not in self._indexes:
            index: dict[Any, list[Row]] = {}
            for own, row in zip(map(itemgetter(*positions), self.rows), self.rows, strict=True):
                index.setdefault(own, []).append(row)
            self._indexes[positions] = index
        return self._indexes[positions].get(key if len(key) > 1 else key[0], ())

    def place(self, row: Row) -> str:
        where = self.rows[row]
        return where.place if isinstance(where, Span) else f"{self.name}:{where}"

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(ascii(list(self.rows)).encode()).hexdigest()

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "rows": to_json(list(self.rows)), "lines": [*self.rows.values()]}

    @classmethod
    def from_json(cls, plain: dict[str, Any]) -> "Facts":
        return cls(plain["name"], dict(zip(from_json(plain["rows"]), plain["lines"], strict=True)))


def facts_from(source: object, name: str, arity: int, headers: Sequence[str]) -> Facts:
    """Read a path, a data frame or an iterable of tuples. `headers` picks columns by name."""
    if isinstance(source, Facts):
        return source
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(source), arity, headers)
    rows: Any = source
    if hasattr(source, "columns"):
        rows = zip(*_frame_columns(source, name, headers), strict=True)
    elif not isinstance(source, Iterable):
        wanted = "a path, an iterable of tuples or a data frame"
        raise TableError(f"expected the facts `{name}` as {wanted}, got {type(source).__name__}")
    facts = Facts(f"<facts {name}>")
    for number, row in enumerate(rows, 1):
        if number > MAX_TABLE_ROWS:
            raise TableError(f"`{name}` passes the limit of {MAX_TABLE_ROWS:,} rows", "too-large")
        try:
            facts.rows.setdefault(row_from_python(row, arity), number)
        except (ValueError, OverflowError):
            expected = f"expected {arity} numbers, names, lists or terms"
            raise TableError(f"row {number} of `{name}`: {expected}, got {row!r:.80}") from None
    return facts


def row_from_python(row: Any, arity: int) -> Row:
    """A value alone may stand for a row of one. Raises ValueError or OverflowError."""
    is_row = isinstance(row, list | tuple) or getattr(row, "ndim", 0) > 0
    if is_row and _has_weight(row, arity):
        raise TableError(f"{row!r:.80} is a fact with a weight; {HOW_TO_WEIGH}")
    values = tuple(map(from_python, row if is_row else [row]))
    if len(values) != arity:
        raise ValueError
    return values


def _has_weight(row: Any, arity: int) -> bool:
    """Scallop pairs a weight with a fact, as in `(0.9, ("a", "b"))`."""
    if len(row) != 2:
        return False
    weight, fact = row[0], row[1]
    if not (isinstance(fact, tuple) and len(fact) == arity):
        return False
    weight = weight.tolist() if hasattr(weight, "tolist") else weight
    return arity != 2 or weight is None or (isinstance(weight, float) and 0 <= weight <= 1)


def _frame_columns(frame: Any, name: str, headers: Sequence[str]) -> list[Any]:
    columns = {header_key(column): column for column in frame.columns}
    for header in headers:
        if header_key(header) not in columns:
            listed = ", ".join(map(str, frame.columns))
            raise TableError(f"the data frame for `{name}` has no column `{header}`, only {listed}")
    return [frame[c] for c in [columns[header_key(h)] for h in headers] or frame.columns]


def _from_file(path: Path, arity: int, headers: Sequence[str]) -> Facts:
    table, columns = Table(path), [Column() for _ in range(arity)]
    places: list[Any] = list(range(arity))
    if headers:
        table.with_header(lambda found: [h for h in headers if header_key(h) not in found])
        places = list(map(table.column, headers))
    else:
        table.without_header(arity)
    facts, picked = Facts(str(path)), itemgetter(*places, 0)
    add = facts.rows.setdefault
    for line, cells in table:
        add(tuple(map(getitem, columns, picked(cells))), line)
    for column, place in zip(columns, places, strict=True):
        if doubt := column.ambiguity():
            raise table.error(next(n for n, cells in table if cells[place] == doubt[0]), doubt[1])
    return facts
