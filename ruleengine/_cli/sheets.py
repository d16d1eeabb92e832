"""Lays the rows of several queries out as one table."""

from collections.abc import Iterator, Sequence

from .._queries.rows import QueryRows
from .._tables import writing


def csv_text(found: Sequence[QueryRows], quantity: str) -> str:
    return writing.csv_text(_rows(found, quantity))


def _rows(found: Sequence[QueryRows], quantity: str) -> Iterator[Sequence[object]]:
    """The first column tells several queries apart."""
    variables = list(dict.fromkeys(name for rows in found for name in rows.variables))
    has_several = len(found) > 1
    yield ["query", *variables, quantity] if has_several else [*variables, quantity]
    for rows in found:
        count, columns = len(rows.numbers), dict(zip(rows.variables, rows.columns, strict=True))
        own = [columns.get(name) or [None] * count for name in variables]
        yield from zip(*[[rows.asked] * count] * has_several, *own, rows.numbers, strict=True)
