"""Sorts rows as `sort_key` does, without its cost where Python's own order is the same."""

from collections.abc import Collection
from itertools import chain

from .._values import Row, sort_key


def in_order(rows: Collection[Row]) -> list[Row]:
    if len(rows) < 2:
        return list(rows)
    if {int, str}.issuperset(map(type, chain.from_iterable(rows))):
        try:
            return sorted(rows)
        except TypeError:  # a name beside a number
            pass
    return sorted(rows, key=sort_key)
