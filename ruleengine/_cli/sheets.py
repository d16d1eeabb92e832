"""Lays the rows of several queries out as one table."""

from collections.abc import Iterator, Sequence

from .._queries.certain import spread
from .._queries.rows import QueryRows
from .._tables.writing import csv_cells


def csv_text(found: Sequence[QueryRows], quantity: str) -> str:
    """The first column tells several queries apart."""
    variables = list(dict.fromkeys(name for rows in found for name in rows.variables))
    has_several = len(found) > 1
    lines = [",".join(csv_cells([*["query"] * has_several, *variables, quantity]))]
    for rows in found:
        first = [csv_cells([rows.asked]) * len(rows.numbers)] if has_several else []
        lines += map(",".join, zip(*first, *_cells(rows, variables), strict=True))
    return "\n".join(lines) + "\n"


def _cells(rows: QueryRows, variables: list[str]) -> Iterator[list[str]]:
    """Yield each column. A value is spelt once, however many rows have it."""
    columns = dict(zip(rows.variables, rows.columns, strict=True))
    for column in map(columns.get, variables):
        yield (
            [""] * len(rows.numbers) if column is None else spread(column, csv_cells(column.values))
        )
    numbers = set(rows.numbers)
    yield list(map(dict(zip(numbers, csv_cells(numbers), strict=True)).__getitem__, rows.numbers))
