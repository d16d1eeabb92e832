"""Finds the thresholds that comparisons set for real numbers, and the classes between them.

A number with k thresholds has k + 1 classes. Class 0 lies below them all, and class c runs from
threshold c up to the next higher one. The thresholds' order may differ by sample, so whether a
comparison holds in a class is then a hidden condition, and all orders share a circuit.
"""

from collections.abc import Collection, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.hidden import ALWAYS
from .._core.operations import ORDERINGS
from .._rewrite import comparisons as named
from .._rewrite.comparisons import MARK
from .._values import Term
from .batch import Rows
from .numbers import GivenNumbers

Place = tuple[str, int]  # a real input, and a number's place in its own shape
_TIMES, _NUMBER, _CONDITION = MARK + "*", MARK + named.NUMBER, "condition#"
_IS_ABOVE = {">": True, ">=": True, "<": False, "=<": False}


class NotLinearError(Exception):
    """A test has several real numbers, or is not linear in its one."""

    def __init__(self, test: Term) -> None:
        self.test = test


class _Line(NamedTuple):
    """`slope * number + offset`. Each is a constant, or a term for `given` numbers."""

    slope: Any
    offset: Any


class _LinearTest(NamedTuple):
    """It compares its line with 0."""

    term: Term
    place: Place
    operator: str
    line: _Line
    cut: int  # the class that begins at its threshold, or 0 if it has none


def reals_in(value: object, reals: Collection[str]) -> set[Place]:
    if not (type(value) is Term and value.name.startswith(MARK)):
        return set()
    if value.name == _NUMBER:
        return {value.arguments} if value.arguments[0] in reals else set()
    return set[Place]().union(*(reals_in(each, reals) for each in value.arguments))


class Thresholds:
    """What some tests, which all have real numbers, make of them in any sample.

    Attributes:
        cuts: Each number's thresholds, as constants or as terms for `given` numbers.
        spans: Each test with a number, a class in which it may hold, and the condition for that.
        conditions: Those that differ by sample.
    """

    def __init__(self, tests: Sequence[Term], reals: Collection[str]) -> None:
        self._reals = reals
        self.cuts: dict[Place, list[Any]] = {}
        self._tests = list(map(self._read, tests))
        self.spans: list[tuple[Term, Place, int, Any]] = []
        self.conditions: dict[Term, tuple[_LinearTest, int]] = {}
        for number, test in enumerate(self._tests):
            for own in range(1 + len(self.cuts[test.place])):
                if (holds := self._settled(test, own)) is None:
                    condition = Term(_CONDITION, (number, own if test.cut else 0))
                    self.conditions.setdefault(condition, (test, own))
                    self.spans.append((test.term, test.place, own, condition))
                elif holds:
                    self.spans.append((test.term, test.place, own, ALWAYS))

    def width(self, name: str) -> int:
        """Return the most classes that a number of this input has."""
        return 1 + max([1, *(len(own) for (real, _), own in self.cuts.items() if real == name)])

    def _read(self, term: Term) -> _LinearTest:
        place, *others = sorted(reals_in(term, self._reals))
        lines = [self._line(operand) for operand in term.arguments]
        if others or lines[0] is None or lines[-1] is None:
            raise NotLinearError(term)
        line = lines[0] if len(lines) == 1 else _sum(lines[0], _scaled(lines[-1], -1))
        operator, cuts = term.name.removeprefix(MARK), self.cuts.setdefault(place, [])
        if operator not in _IS_ABOVE or line.slope == 0:
            return _LinearTest(term, place, operator, line, 0)
        if (threshold := _times(_inverse(_times(-1, line.slope)), line.offset)) not in cuts:
            cuts.append(threshold)
        return _LinearTest(term, place, operator, line, 1 + cuts.index(threshold))

    def _line(self, value: Any) -> _Line | None:
        if not reals_in(value, self._reals):
            return _Line(0, value)
        if value.name == _NUMBER:
            return _Line(1, 0)
        match value.name.removeprefix(MARK), *map(self._line, value.arguments):
            case "+", _Line() as line:
                return line
            case "-", _Line() as line:
                return _scaled(line, -1)
            case "+", _Line() as left, _Line() as right:
                return _sum(left, right)
            case "-", _Line() as left, _Line() as right:
                return _sum(left, _scaled(right, -1))
            case ("*", _Line(0, factor), _Line() as line) | (
                "*",
                _Line() as line,
                _Line(0, factor),
            ):
                return _scaled(line, factor)
            case "/", _Line() as line, _Line(0, divisor):
                return _scaled(line, _inverse(divisor))
        return None

    def _settled(self, test: _LinearTest, own: int) -> bool | None:
        """Return whether a test holds in a class, or None if that differs by sample."""
        slope, offset = test.line
        if not test.cut:
            if _is_constant(slope) and _is_constant(offset):
                return bool(_without_threshold(test.operator, float(slope), float(offset)))
            return None
        if not _is_constant(slope):
            return None
        is_above, cuts = _IS_ABOVE[test.operator] == (slope > 0), self.cuts[test.place]
        if own == test.cut:
            return bool(is_above)
        if own == 0 and is_above:
            return False
        start, threshold = cuts[own - 1] if own else -np.inf, cuts[test.cut - 1]
        if _is_constant(threshold) and not isinstance(start, Term):
            return bool((float(start) >= float(threshold)) == is_above)
        return None

    def values(self, given: GivenNumbers, samples: Rows) -> dict[Place, list[Any]]:
        """Return each threshold in these samples. It is NaN where it cannot be computed."""
        known = {cut: given.floats(cut, samples) for own in self.cuts.values() for cut in own}
        return {place: [known[cut] for cut in own] for place, own in self.cuts.items()}

    def outcomes(
        self, given: GivenNumbers, samples: Rows, values: dict[Place, list[Any]]
    ) -> Iterator[NDArray[np.bool_]]:
        """Yield whether each of the conditions holds in each sample."""
        lines: dict[_Line, list[Any]] = {}
        for test, own in self.conditions.values():
            if test.line not in lines:
                lines[test.line] = [given.floats(part, samples) for part in test.line]
            slope, offset = lines[test.line]
            holds = _without_threshold(test.operator, slope, offset)
            if test.cut:
                threshold = values[test.place][test.cut - 1]
                start = values[test.place][own - 1] if own else -np.inf
                is_within = (start >= threshold) == (_IS_ABOVE[test.operator] == (slope > 0))
                holds = np.where(slope == 0, holds, is_within & ~np.isnan(threshold))
            yield holds


def _without_threshold(operator: str, slope: Any, offset: Any) -> Any:
    """An ordering comes here where its slope is 0. A real number equals nothing else."""
    is_defined = ~np.isnan(slope + offset)
    if operator in _IS_ABOVE:
        return ORDERINGS[operator](offset, 0)
    is_equal = np.logical_and(slope == 0, offset == 0)
    if operator in (named.EQUAL, "=:="):
        return is_equal
    if operator == named.UNEQUAL:
        return ~is_equal
    if operator == "=\\=":
        return is_defined & ~is_equal
    return is_defined & (operator != named.MISSING)


def _is_constant(value: object) -> bool:
    return isinstance(value, int | Fraction)


def _sum(left: _Line, right: _Line) -> _Line:
    return _Line(_plus(left.slope, right.slope), _plus(left.offset, right.offset))


def _scaled(line: _Line, factor: Any) -> _Line:
    return _Line(_times(factor, line.slope), _times(factor, line.offset))


def _plus(left: Any, right: Any) -> Any:
    if _is_constant(left) and _is_constant(right):
        return left + right
    return left if right == 0 else right if left == 0 else Term(MARK + "+", (left, right))


def _times(left: Any, right: Any) -> Any:
    """Constants are gathered in front, so that `V > L` and `L >= V` find the same threshold."""
    if _is_constant(right):
        if _is_constant(left):
            return left * right
        left, right = right, left
    is_product = type(right) is Term and right.name == _TIMES
    if _is_constant(left) and is_product and _is_constant(right.arguments[0]):
        return _times(left * right.arguments[0], right.arguments[1])
    return 0 if left == 0 else right if left == 1 else Term(_TIMES, (left, right))


def _inverse(value: Any) -> Any:
    return 1 / Fraction(value) if _is_constant(value) and value else Term(MARK + "/", (1, value))
