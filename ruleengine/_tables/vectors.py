"""A column's values in an array: as scaled machine integers, or as codes of its distinct values."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import count
from math import lcm
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._values import Number, Value

Integers = NDArray[np.integer[Any]]
FEW_ROWS = 256  # up to so many are quicker as tuples than as arrays
MOST_DIGITS = 18  # that a machine integer always holds
_Item = TypeVar("_Item", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Scaled:
    """Numbers, each below 10**18 once it is multiplied by `denominator`, a power of 10."""

    numerators: Integers
    denominator: int = 1

    def __len__(self) -> int:
        return len(self.numerators)

    @property
    def codes(self) -> Integers:
        return self.numerators

    def code_of(self, value: Value) -> int | None:
        if not isinstance(value, int | Fraction):
            return None
        code, rest = divmod(value.numerator * self.denominator, value.denominator)
        return None if rest or abs(code) >= 10**MOST_DIGITS else code

    def at(self, row: int) -> Value:
        return self._number(int(self.numerators[row]))

    def take(self, rows: Integers) -> "Scaled":
        return Scaled(self.numerators[rows], self.denominator)

    def tolist(self) -> list[Value]:
        return list(self.numerators.tolist()) if self.denominator == 1 else self.coded().tolist()

    def coded(self) -> "Coded":
        distinct, codes = np.unique(self.numerators, return_inverse=True)
        return Coded(codes, list(map(self._number, distinct.tolist())))

    def extended(self, values: Sequence[Value]) -> "Vector":
        codes = list(map(self.code_of, values))
        if None in codes:
            return self.coded().extended(values).compact()
        return Scaled(np.append(self.numerators, np.array(codes, np.int64)), self.denominator)

    def _number(self, numerator: int) -> Number:
        whole, rest = divmod(numerator, self.denominator)
        return Fraction(numerator, self.denominator) if rest else whole


@dataclass(frozen=True, eq=False)
class Coded:
    """Each row's place in `values`, which are distinct. Some of them may be in no row."""

    codes: Integers
    values: Sequence[Value]

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def _code_by_value(self) -> dict[Value, int]:
        return dict(zip(self.values, count()))

    def code_of(self, value: Value) -> int | None:
        return self._code_by_value.get(value)

    def at(self, row: int) -> Value:
        return self.values[int(self.codes[row])]

    def take(self, rows: Integers) -> "Coded":
        return Coded(self.codes[rows], self.values)

    def tolist(self) -> list[Value]:
        return list(map(self.values.__getitem__, self.codes.tolist()))

    def extended(self, values: Sequence[Value]) -> "Coded":
        known, new = self._code_by_value, defaultdict[Value, int](count(len(self.values)).__next__)
        codes = np.array([known[v] if v in known else new[v] for v in values], np.int32)
        return Coded(np.append(self.codes, codes), [*self.values, *new] if new else self.values)

    def compact(self) -> "Vector":
        """Return machine integers, if the values are decimals that fit them."""
        numbers: Any = self.values
        if not {int, Fraction}.issuperset(map(type, numbers)):
            return self
        denominators = {number.denominator for number in numbers}
        if any(10**MOST_DIGITS % each for each in denominators):
            return self
        common = lcm(*denominators)
        scale = next(10**places for places in count() if not 10**places % common)
        numerators = [number.numerator * (scale // number.denominator) for number in numbers]
        if max(map(abs, numerators), default=0) >= 10**MOST_DIGITS:
            return self
        return Scaled(np.array(numerators, np.int64)[self.codes], scale)


Vector = Scaled | Coded


def interned(items: Iterable[_Item]) -> tuple[Integers, list[_Item]]:
    """Return each item's code, and the distinct items in the order in which they first appear."""
    known = defaultdict[_Item, int](count().__next__)
    return np.fromiter(map(known.__getitem__, items), np.int32), list(known)


def vector_of(values: Sequence[Any]) -> Vector:
    if set(map(type, values)) == {int} and max(map(abs, values)) < 10**MOST_DIGITS:
        return Scaled(np.array(values, np.int64))
    return Coded(*interned(values)).compact()


def repeated_rows(vectors: Sequence[Vector]) -> tuple[Integers, Integers]:
    """Return the rows that equal an earlier one, in order, and the first row that each equals."""
    keys = _row_keys(vectors)
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return keys[:0], keys[:0]
    firsts = first_rows(keys)
    later = np.flatnonzero(firsts != np.arange(len(keys)))
    return later, firsts[later]


def first_rows(keys: NDArray[Any]) -> Integers:
    """Return, for each of some keys, the place of the first that equals it."""
    order = np.argsort(keys)  # several times as fast as the stable sort of `np.unique`
    ordered = keys[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    firsts = np.empty_like(order)
    firsts[order] = np.minimum.reduceat(order, starts).repeat(np.diff(starts, append=len(keys)))
    return firsts


def _row_keys(vectors: Sequence[Vector]) -> Integers:
    """Return one integer for each row, which is the same for equal rows alone."""
    keys: Integers = np.zeros(len(vectors[0]), np.int64)
    for vector in vectors if len(keys) else ():
        codes = vector.codes - vector.codes.min()
        if (int(keys.max()) + 1) * (int(codes.max()) + 1) >= 2**63:
            keys, codes = (np.unique(each, return_inverse=True)[1] for each in (keys, codes))
        keys = keys * (int(codes.max()) + 1) + codes
    return keys
