"""Computes expressions and comparisons exactly, on columns of codes.

Numbers are machine integers over a denominator. Where those would overflow, and for all other
values, the functions of `operations` run once for each distinct argument.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._core import program as core
from .._core.operations import ORDERINGS, QUANTITY, SHIFT, apply, compare, lack_spelling
from .._values import FALSE_VALUE, FUNCTIONS, TRUE_VALUE, Missing, WrongKindError, exact
from .codes import (
    DECIMAL,
    INTERNED,
    LIMIT,
    OPTIONAL,
    PRESENT,
    REQUIRED,
    SCALE,
    Codes,
    Column,
    Mask,
    largest,
)
from .keys import Keys
from .meter import LONG_VALUE, Meter
from .relational import UNEQUAL, Context, divisor_of

ROOM = 1 << 62
_PER_DAY = 24 * 3600 * 10**6  # microseconds


class UnsuitedError(Exception):
    """This join is to run on tuples, which also report whatever is wrong with a value."""


class Ratios(NamedTuple):
    """Exact numbers. The denominators are positive, and often one serves for all."""

    tops: Column
    bottoms: Column | int


def ratios_of(codes: Column) -> Ratios | None:
    """Return None unless all are whole numbers, or decimals that have a code of their own."""
    if not len(codes) or (top := codes.max()) < LIMIT:
        return Ratios(codes, 1)
    is_whole = codes < LIMIT
    if top >= INTERNED or largest(codes[is_whole]) >= LIMIT // SCALE:
        return None
    millionths = np.where(is_whole, codes * SCALE, codes - DECIMAL)
    # Smaller numerators leave more room for products and sums.
    common = math.gcd(SCALE, *millionths[:100].tolist())
    if ((tops := millionths // common) * common == millionths).all():
        return Ratios(tops, SCALE // common)
    common = math.gcd(SCALE, int(np.gcd.reduce(millionths)))
    return Ratios(millionths // common, SCALE // common)


class Calculator:
    """Works on one chunk of rows. `alive` tells which of them no expression has dropped."""

    def __init__(
        self, codes: Codes, meter: Meter, context: Context, columns: Mapping[Any, Column], size: int
    ) -> None:
        self.codes, self.meter, self.context = codes, meter, context
        self.columns, self.size = columns, size
        self.alive: Mask | None = None

    def keep(self, holds: Mask) -> None:
        self.alive = holds if self.alive is None else self.alive & holds

    def column(self, expression: core.Expression) -> Column:
        return self._encoded(self._evaluate(expression))

    def operand(self, test: core.Comparison, side: core.Expression) -> Column:
        """`is` takes only numbers and dates, even from a plain variable."""
        if test.operator == "is" and isinstance(side, core.Var):
            return self.column(core.Application(QUANTITY, (side,)))
        return self.column(side)

    def filter(self, test: core.Comparison) -> None:
        if test.operator in ORDERINGS:
            self._order(test)
            return
        right, left = self.operand(test, test.right), self.column(test.left)
        are_equal = left == right
        if self.codes.has_gaps:
            are_equal &= self.codes.gaps(left) == PRESENT
        self.keep(~are_equal if test.operator in UNEQUAL else are_equal)

    def present(self, column: Column) -> Column:
        """Drop the rows where an optional value is missing, and put a 1 in any that is dropped."""
        if not self.codes.has_gaps or not self.size or column.max() < INTERNED:
            return column
        gaps = self.codes.gaps(column)
        self.keep(gaps != OPTIONAL)
        assert self.alive is not None
        if (self.alive & (gaps == REQUIRED)).any():
            raise UnsuitedError
        return np.where(self.alive, column, 1)

    def _order(self, test: core.Comparison) -> None:
        sides = [self._evaluate(test.left), self._evaluate(test.right)]
        if numbers := self._as_numbers(sides):
            try:
                left, right, _ = _aligned(*numbers)
                self.keep(np.asarray(ORDERINGS[test.operator](left, right)))
                return
            except OverflowError:
                pass
        if ranks := self._as_moments(sides) or self._as_ranks(sides, test.operator):
            self.keep(np.asarray(ORDERINGS[test.operator](*ranks)))
            return
        is_strict = isinstance(test.left, str) or isinstance(test.right, str)
        self._mapped(partial(compare, test.operator, is_strict), sides)

    def _evaluate(self, expression: core.Expression) -> Column | Ratios:
        if isinstance(expression, core.Var):
            return self.columns[expression.name]
        if not isinstance(expression, core.Application):
            return np.full(self.size, self.codes.code(expression), np.int64)
        function, args = expression.function, list(map(self._evaluate, expression.args))
        if function == "missing":
            is_present = self.codes.gaps(self._encoded(args[0])) == PRESENT
            return np.where(is_present, self.codes.code(FALSE_VALUE), self.codes.code(TRUE_VALUE))
        operation = _OPERATIONS.get((function, len(args)))
        numbers = self._as_numbers(args) if operation else None
        if (divisor := divisor_of(expression)) is not None:
            self._drop_zeros(divisor, self._encoded(args[function != "**"]), function)
        if operation and numbers:
            try:
                return operation(*numbers)
            except OverflowError:
                pass
        if function == "-" and len(args) == 2 and (moments := self._as_moments(args)):
            between = moments[0] - moments[1]
            common = math.gcd(_PER_DAY, int(np.gcd.reduce(between)))
            return Ratios(between // common, _PER_DAY // common)
        return self._mapped(partial(_applied, function), args)

    def _drop_zeros(self, divisor: core.Expression, column: Column, function: str) -> None:
        is_zero = column == 0 if self.alive is None else (column == 0) & self.alive
        if is_zero.any():
            if function == "**" or self.context.is_from_data(divisor):
                raise UnsuitedError
            self.keep(~is_zero)

    def _as_numbers(self, args: Sequence[Column | Ratios]) -> list[Ratios] | None:
        found = [arg if isinstance(arg, Ratios) else ratios_of(self.present(arg)) for arg in args]
        numbers = [each for each in found if each is not None]
        return numbers if len(numbers) == len(args) else None

    def _as_moments(self, args: Sequence[Column | Ratios]) -> list[Column] | None:
        if not self.size or any(isinstance(arg, Ratios) for arg in args):
            return None
        found = [self.codes.moments(self._without_dropped(arg)) for arg in args]
        moments = [each for each in found if each is not None]
        return moments if len(moments) == len(args) else None

    def _as_ranks(self, sides: Sequence[Column | Ratios], operator: str) -> list[Column] | None:
        """Sorting the values is quicker than comparing each pair, if they are of one kind."""
        if not self.size:
            return None
        both, distinct = np.concatenate(list(map(self._without_dropped, sides))), Keys(1)
        numbers, _ = distinct.insert([both], len(both))
        values = self.codes.decode(distinct.columns[0])
        kinds = set(map(type, values))
        are_names = kinds == {str} and operator not in ("=:=", "=\\=")
        if not (are_names or kinds <= {int, Fraction}) or lack_spelling(values):
            return None
        ranks = np.argsort(sorted(range(len(values)), key=values.__getitem__))
        return np.split(ranks.take(numbers), 2)

    def _without_dropped(self, result: Column | Ratios) -> Column:
        """Put the value of a row that is alive in each that is not."""
        column = self._encoded(result)
        if self.alive is None:
            return column
        return np.where(self.alive, column, column[self.alive.argmax()])

    def _encoded(self, result: Column | Ratios) -> Column:
        return self.codes.of_ratios(*result) if isinstance(result, Ratios) else result

    def _mapped(self, function: Callable[..., Any], args: Sequence[Column | Ratios]) -> Column:
        places = np.arange(self.size) if self.alive is None else np.flatnonzero(self.alive)
        distinct, results = Keys(len(args)), []
        numbers, _ = distinct.insert([self._encoded(arg)[places] for arg in args], len(places))
        for values in zip(*map(self.codes.decode, distinct.columns), strict=True):
            try:
                result = function(*values)
            except (OverflowError, WrongKindError):
                raise UnsuitedError from None
            if type(result) is Missing and not result.is_optional:
                raise UnsuitedError
            if type(result) is str and len(result) > LONG_VALUE:
                self.meter.count_value(result)
            results.append(None if result is False or type(result) is Missing else result)
        holds, column = np.zeros(self.size, bool), np.ones(self.size, np.int64)
        holds[places] = np.array([result is not None for result in results], bool)[numbers]
        kept = [1 if result is None or result is True else result for result in results]
        column[places] = self.codes.encode(kept)[numbers]
        self.keep(holds)
        return column


def _applied(function: str, *values: Any) -> Any:
    """As `apply`, which is slow to find out that it has plain arithmetic to do."""
    if {int, Fraction}.issuperset(map(type, values)) and (function, len(values)) in FUNCTIONS:
        return exact(FUNCTIONS[function, len(values)](*values))
    return apply(function, *values)


def _times(one: Any, other: Any) -> Any:
    if isinstance(other, int) and other == 1:
        return one
    if max(largest(one), 1) * max(largest(other), 1) >= ROOM:
        raise OverflowError
    return one * other


def _aligned(one: Ratios, other: Ratios) -> tuple[Column, Column, Column | int]:
    """Return the numerators over a common denominator, and that denominator."""
    up, down = other.bottoms, one.bottoms
    if isinstance(up, int) and isinstance(down, int):
        up, down = Fraction(up, down).as_integer_ratio()
    return _times(one.tops, up), _times(other.tops, down), _times(one.bottoms, up)


def _on_aligned(combine: Callable[[Column, Column], Column], one: Ratios, other: Ratios) -> Ratios:
    left, right, bottoms = _aligned(one, other)
    if largest(tops := combine(left, right)) >= ROOM:
        raise OverflowError
    return Ratios(tops, bottoms)


def _nonzero(divisors: Column) -> Column:
    """The rows with a 0 have been dropped."""
    return divisors + (divisors == 0)  # type: ignore[no-any-return]


def _divided(one: Ratios, other: Ratios) -> Ratios:
    left, right, _ = _aligned(one, other)
    right = _nonzero(right)
    if len(right) and right.min() == right.max():
        return Ratios(left if right[0] > 0 else -left, abs(int(right[0])))
    return Ratios(left * np.sign(right), np.abs(right))


def _floor_divided(one: Ratios, other: Ratios) -> Ratios:
    left, right, _ = _aligned(one, other)
    return Ratios(left // _nonzero(right), 1)


def _rounded(number: Ratios, digits: Ratios | None = None) -> Ratios:
    """A half goes away from zero."""
    places = int(digits.tops[0]) if digits and len(digits.tops) else 0
    is_plain = digits is None or (np.all(digits.bottoms == 1) and (digits.tops == places).all())
    if not (is_plain and 0 <= places < 18):
        raise OverflowError
    doubled = _times(np.abs(number.tops), 2 * 10**places) + number.bottoms
    return Ratios(doubled // _times(number.bottoms, 2) * np.sign(number.tops), 10**places)


_OPERATIONS: dict[tuple[str, int], Callable[..., Ratios]] = {
    ("+", 2): partial(_on_aligned, np.add),
    (SHIFT, 2): partial(_on_aligned, np.add),
    ("-", 2): partial(_on_aligned, np.subtract),
    ("min", 2): partial(_on_aligned, np.minimum),
    ("max", 2): partial(_on_aligned, np.maximum),
    ("mod", 2): partial(_on_aligned, lambda left, right: left % _nonzero(right)),
    ("*", 2): lambda a, b: Ratios(_times(a.tops, b.tops), _times(a.bottoms, b.bottoms)),
    ("/", 2): _divided,
    ("//", 2): _floor_divided,
    ("-", 1): lambda number: Ratios(-number.tops, number.bottoms),
    ("+", 1): lambda number: number,
    (QUANTITY, 1): lambda number: number,
    ("abs", 1): lambda number: Ratios(np.abs(number.tops), number.bottoms),
    ("floor", 1): lambda number: Ratios(number.tops // number.bottoms, 1),
    ("round", 1): _rounded,
    ("round", 2): _rounded,
}
