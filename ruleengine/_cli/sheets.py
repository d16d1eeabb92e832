"""Lays the rows of several queries out as one table."""

from collections.abc import Iterator, Sequence

from .._calls.rows import Answers
from .._tables import writing


def csv_text(found: Sequence[Answers], quantity: str) -> str:
    return writing.csv_text(_rows(found, quantity))


def _rows(found: Sequence[Answers], quantity: str) -> Iterator[list[object]]:
    """The first column tells several queries apart."""
    variables = list(dict.fromkeys(name for answers in found for name in answers.variables))
    has_several = len(found) > 1
    yield ["query", *variables, quantity] if has_several else [*variables, quantity]
    for answers in found:
        first = [answers.asked] if has_several else []
        for row, number in answers.rows:
            cells = dict(zip(answers.variables, row, strict=True))
            yield [*first, *map(cells.get, variables), float(number)]
