"""Gives many certain answers column by column, so that each distinct value is spelt once."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._core.program import Query
from .._ground.finish import CertainAnswers
from .._ground.program import GroundProgram
from .._ground.relation import Relation
from .._tables.vectors import Coded
from .._values import Value, show, show_atom


def has_many_certain(ground: GroundProgram) -> bool:
    return isinstance(ground.asked, CertainAnswers) and ground.evidence in ground.certain


def certain_atoms(ground: GroundProgram, queries: Sequence[Query]) -> dict[str, float]:
    """Return what `KnowledgeBase.query` does."""
    found: dict[str, float] = {}
    for query in queries:
        if columns := sorted_columns(ground, query):
            starts = [f"{show_atom(query.predicate.name, ())}(", *"," * (len(columns) - 1)]
            ends = [*[""] * (len(columns) - 1), ")"]
            cells = [
                spread(column, [f"{start}{show(value)}{end}" for value in column.values])
                for column, start, end in zip(columns, starts, ends, strict=True)
            ]
            own = dict.fromkeys(map("".join, zip(*cells, strict=True)), 1.0)
            found = found | own if found else own
    return found


def sorted_columns(ground: GroundProgram, query: Query) -> list[Coded]:
    """Return a column for each argument, or none if there are no rows."""
    table = ground.tables.get(query.rows)
    return table.sorted_columns()[0] if isinstance(table, Relation) and table else []


def distinct_rows(columns: list[Coded]) -> list[Coded]:
    """Sort the rows and leave out the repeats. Each column's values rise."""
    order = np.lexsort([column.codes for column in reversed(columns)])
    is_new = np.arange(len(order)) == 0
    for column in columns:
        is_new[1:] |= np.diff(column.codes.take(order)) != 0
    return [column.take(order[is_new]) for column in columns]


def spread(column: Coded, converted: Iterable[object]) -> list[Any]:
    """Return each row's cell, given one for each of the column's values."""
    cells: list[Any] = np.fromiter(converted, object).take(column.codes).tolist()
    return cells


def as_column(values: Sequence[Value]) -> Coded:
    return Coded(np.arange(len(values)), values)
