"""Estimates how many rows a lookup will match, from a relation's size and a sample of its rows."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._analysis.modes import Mode

_SAMPLED_ROWS = 64
_STRIDE = 2_654_435_761  # a prime, which spreads the sample over the rows


class Extent(NamedTuple):
    """A relation's rows, and how many values each column seems to have, as powers of 4.

    They are rounded so that a few plans serve all sizes.
    """

    rows: int
    values: tuple[int, ...]
    may_have_gaps: bool = False

    def matches(self, known: Mode) -> float:
        if len(known) == len(self.values):
            return 0
        return 4.0 ** max(self.rows - sum(self.values[position] for position in known), 0)


def magnitude(count: int) -> int:
    return count.bit_length() // 2


def sampled_rows(count: int) -> list[int]:
    return [n * _STRIDE % count for n in range(min(count, _SAMPLED_ROWS))]


def extent_of(count: int, sample: Iterable[Sequence[object]]) -> Extent:
    """`sample` has, for each column, its cells at `sampled_rows`."""
    values = []
    for cells in sample:
        # Among so many values, this many pairs of the cells would be equal.
        pairs, equal = len(cells) ** 2 - len(cells), sum(map(cells.count, cells)) - len(cells)
        values.append(magnitude(min(count, pairs // equal) if equal else count))
    return Extent(magnitude(count), tuple(values))
