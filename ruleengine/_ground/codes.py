"""Gives each value one machine integer, so that columns of any values join as integers.

A whole number is its own code. A decimal of up to six places is its millionths, moved up by
DECIMAL. Any other value is numbered from INTERNED on, in the order in which it is met.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from fractions import Fraction
from itertools import count, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._tables.vectors import Coded, Scaled, Vector
from .._values import Missing, Value, moment, sort_key

Column = NDArray[np.int64]
Mask = NDArray[np.bool_]
LIMIT = 1 << 59  # of a whole number's size, and of a decimal's millionths
SCALE, DECIMAL, INTERNED = 10**6, 1 << 61, 1 << 62
PRESENT, OPTIONAL, REQUIRED = range(3)  # whether a value is missing, and how


class Codes:
    def __init__(self) -> None:
        self._interned = defaultdict[Any, int](count(INTERNED).__next__)
        self._values: list[Any] = []
        self._gaps = np.zeros(0, np.int8)
        self._moments = np.zeros(0, np.int64)
        self.has_gaps = False

    def code(self, value: Any) -> int:
        kind = type(value)
        if kind is int and -LIMIT < value < LIMIT:
            return int(value)
        if kind is Fraction and not SCALE % value.denominator:
            millionths: int = value.numerator * (SCALE // value.denominator)
            if -LIMIT < millionths < LIMIT:
                return DECIMAL + millionths
        if kind is Missing:
            self.has_gaps = True
        return self._interned[value]

    def encode(self, values: Sequence[Any]) -> Column:
        kinds, size = set(map(type, values)), len(values)
        if kinds == {int} and min(values) > -LIMIT and max(values) < LIMIT:
            return np.array(values, np.int64)
        are_interned = kinds.isdisjoint([int, Fraction, Missing])
        coder = self._interned.__getitem__ if are_interned else self.code
        return np.fromiter(map(coder, values), np.int64, size)

    def of_vector(self, vector: Vector) -> Column:
        if isinstance(vector, Scaled):
            return self.of_ratios(
                vector.numerators.astype(np.int64, copy=False), vector.denominator
            )
        return self.encode(vector.values)[vector.codes]

    def of_ratios(self, tops: Column, bottoms: Column | int) -> Column:
        """The denominators are positive."""
        if isinstance(bottoms, int) and bottoms == 1 and largest(tops) < LIMIT:
            return tops
        codes = tops // bottoms
        rest = tops - codes * bottoms
        if isinstance(bottoms, int) and not SCALE % bottoms:
            parts, is_decimal = rest * (SCALE // bottoms), rest != 0
        else:
            common = np.gcd(rest, bottoms)
            reduced = bottoms // common
            parts, is_decimal = rest // common * (SCALE // reduced), SCALE % reduced == 0
            is_decimal &= rest != 0
        sizes = np.abs(codes)
        is_decimal &= sizes < LIMIT // SCALE - 1
        others = np.flatnonzero(~(is_decimal | ((rest == 0) & (sizes < LIMIT))))
        codes = np.where(is_decimal, codes * SCALE + parts + DECIMAL, codes)
        if len(others):
            above, under = tops[others], np.broadcast_to(bottoms, tops.shape)[others]
            common = np.gcd(above, under)
            pairs = list(zip((above // common).tolist(), (under // common).tolist(), strict=True))
            coded = {x: self.code(Fraction(*x) if x[1] > 1 else x[0]) for x in dict.fromkeys(pairs)}
            codes[others] = list(map(coded.__getitem__, pairs))
        return codes

    def decode(self, codes: Column) -> list[Any]:
        if not len(codes) or codes.max() < LIMIT:
            return list(codes.tolist())
        if codes.min() >= INTERNED:
            return list(map(self._listed().__getitem__, (codes - INTERNED).tolist()))
        distinct, places = np.unique(codes, return_inverse=True)
        return list(map(self._mixed(distinct).__getitem__, places.tolist()))

    def ranked(self, codes: Column) -> Coded:
        """Return a column with its distinct values in the order of `sort_key`."""
        distinct, places = np.unique(codes, return_inverse=True)
        values = self._mixed(distinct)
        if not len(codes) or distinct[-1] < LIMIT:
            return Coded(places, values)
        keys: list[Any] = values if set(map(type, values)) == {str} else list(map(sort_key, values))
        order = sorted(range(len(values)), key=keys.__getitem__)
        return Coded(np.argsort(order)[places], list(map(values.__getitem__, order)))

    def gaps(self, codes: Column) -> NDArray[np.int8]:
        """Return PRESENT, OPTIONAL or REQUIRED for each."""
        values = self._listed()
        if len(self._gaps) <= len(values):
            new = [_gap(value) for value in values[max(len(self._gaps) - 1, 0) :]]
            self._gaps = np.concatenate([self._gaps[:-1], np.array([*new, PRESENT], np.int8)])
        return self._gaps.take(np.maximum(codes, INTERNED - 1) - INTERNED)

    def moments(self, codes: Column) -> Column | None:
        """Return the `microseconds` of each, if all are dates."""
        values = self._listed()
        if codes.min() < INTERNED or not isinstance(values[codes[0] - INTERNED], date):
            return None
        if new := values[len(self._moments) :]:
            more = [microseconds(value) if isinstance(value, date) else -1 for value in new]
            self._moments = np.concatenate([self._moments, more])
        moments = self._moments.take(codes - INTERNED)
        return moments if moments.min() >= 0 else None

    def _listed(self) -> list[Any]:
        if lag := len(self._interned) - len(self._values):
            self._values += list(islice(reversed(self._interned), lag))[::-1]
        return self._values

    def _mixed(self, rising: Column) -> list[Value]:
        wholes, decimals, others = np.split(rising, rising.searchsorted([LIMIT, INTERNED]))
        fractions = (Fraction(millionths, SCALE) for millionths in (decimals - DECIMAL).tolist())
        interned = map(self._listed().__getitem__, (others - INTERNED).tolist())
        return [*wholes.tolist(), *fractions, *interned]


def largest(numbers: Column | int) -> int:
    """Return the greatest absolute value."""
    if isinstance(numbers, int):
        return abs(numbers)
    return max(int(numbers.max()), -int(numbers.min())) if len(numbers) else 0


def microseconds(day: date) -> int:
    """Count from the start of the calendar."""
    return (moment(day) - datetime.min) // datetime.resolution


def _gap(value: object) -> int:
    if type(value) is not Missing:
        return PRESENT
    return OPTIONAL if value.is_optional else REQUIRED
