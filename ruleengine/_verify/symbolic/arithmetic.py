"""Exact arithmetic on formulas, which stays linear wherever an operand has few values."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import product
from operator import add, mul

from ..._values import Number, exact
from .formulas import (
    Formula,
    Limit,
    Sort,
    Truth,
    Unknown,
    any_of,
    both,
    formula,
    identical,
    negated,
)

Numeric = Number | Formula
Steps = list[tuple[Truth, Number]]
_MOST_STEPS = 64
_STEPWISE = ("ite", "+", "scaled", "unknown")
_FAR = 10**18  # a bound past this is given up, so that it can be added to an infinity


def bounds(number: Numeric) -> tuple[Limit, Limit]:
    if isinstance(number, Formula):
        return number.low, number.high
    return _loosened(number, number)


def _loosened(low: Limit, high: Limit) -> tuple[Limit, Limit]:
    return (
        -math.inf if low < -_FAR else min(low, _FAR),
        math.inf if high > _FAR else max(high, -_FAR),
    )


def is_whole(number: Numeric) -> bool:
    return number.sort is Sort.WHOLE if isinstance(number, Formula) else number.denominator == 1


def _computed(
    operator: str, args: tuple[object, ...], whole: bool, low: Limit, high: Limit
) -> Formula:
    return formula(operator, args, Sort.WHOLE if whole else Sort.REAL, *_loosened(low, high))


def at_most(left: Numeric, right: Numeric) -> Truth:
    if not isinstance(left, Formula) and not isinstance(right, Formula):
        return left <= right
    (left_low, left_high), (right_low, right_high) = bounds(left), bounds(right)
    if left is right or left_high <= right_low:
        return True
    return False if left_low > right_high else formula("<=", (left, right))


def below(left: Numeric, right: Numeric) -> Truth:
    return negated(at_most(right, left))


def within(low: Numeric, number: Numeric, high: Numeric) -> Truth:
    return both(at_most(low, number), at_most(number, high))


def chosen(condition: Truth, then: Numeric, otherwise: Numeric) -> Numeric:
    if isinstance(condition, bool) or then == otherwise:
        return then if condition else otherwise
    lows, highs = zip(bounds(then), bounds(otherwise), strict=True)
    whole = is_whole(then) and is_whole(otherwise)
    return _computed("ite", (condition, then, otherwise), whole, min(lows), max(highs))


def first_of(cases: Sequence[tuple[Truth, Numeric]]) -> Numeric:
    """Return the number of the first case that holds, or else that of the last."""
    result = cases[-1][1]
    for condition, number in reversed(cases[:-1]):
        result = chosen(condition, number, result)
    return result


def total(numbers: Iterable[Numeric]) -> Numeric:
    listed = list(numbers)
    known = exact(sum(each for each in listed if not isinstance(each, Formula)))
    parts: list[Numeric] = [each for each in listed if isinstance(each, Formula)]
    if known or not parts:
        parts.append(known)
    if len(parts) == 1:
        return parts[0]
    lows, highs = zip(*map(bounds, parts), strict=True)
    return _computed("+", tuple(parts), all(map(is_whole, parts)), sum(lows), sum(highs))


def plus(left: Numeric, right: Numeric) -> Numeric:
    return total((left, right))


def minus(left: Numeric, right: Numeric) -> Numeric:
    return 0 if left is right else plus(left, times(-1, right))


def steps(number: Numeric, most: int = _MOST_STEPS) -> Steps | None:
    """Return each value that a number can take, with its condition, if there are few."""
    if not isinstance(number, Formula):
        return [(True, number)]
    parts = _numbers_in(number, _MOST_STEPS)
    has_only_branches = parts is not None and not any(isinstance(p, Unknown) for p in parts)
    if not has_only_branches and (listed := _each_in_range(number, most)):
        return listed
    known: dict[Numeric, Steps] = {}

    def of(part: Numeric) -> Steps:
        return known[part] if isinstance(part, Formula) else [(True, part)]

    for part in parts or ():
        if part.operator == "ite":
            test, then, otherwise = part.args
            branches = [(test, then), (negated(test), otherwise)]
            cases = [(both(own, c), value) for own, branch in branches for c, value in of(branch)]
        elif isinstance(part, Unknown):
            cases = _each_in_range(part, most) or []
        else:
            combine, (cases, *rest) = (
                (mul if part.operator == "scaled" else add),
                map(of, part.args),
            )
            for other in rest:
                if len(cases) * len(other) > most * _MOST_STEPS:
                    return None
                pairs = product(cases, other)
                cases = [(both(c, d), exact(combine(x, y))) for (c, x), (d, y) in pairs]
        known[part] = _by_value(cases)
        if not 0 < len(known[part]) <= most:
            return None
    return known.get(number)


def _each_in_range(number: Formula, most: int) -> Steps | None:
    if number.sort is not Sort.WHOLE or number.high - number.low >= most:
        return None
    values = range(math.ceil(number.low), math.floor(number.high) + 1)
    return [(identical(number, value), value) for value in values]


def _numbers_in(number: Formula, most: int) -> list[Formula] | None:
    """Return the few sums, multiples, branches and unknowns that make a number, parts first."""
    found: dict[Formula, None] = {}
    pending = [(number, False)]
    while pending:
        part, is_ready = pending.pop()
        if is_ready:
            found[part] = None
        elif len(found) + len(pending) > 2 * most or part.operator not in _STEPWISE:
            return None
        elif part not in found:
            inside = (a for a in part.args if isinstance(a, Formula) and a.sort is not Sort.BOOLEAN)
            pending += [(part, True), *((arg, False) for arg in inside)]
    return list(found)


def _by_value(cases: Steps) -> Steps:
    conditions: dict[Number, list[Truth]] = {}
    for condition, value in cases:
        if condition is not False:
            conditions.setdefault(value, []).append(condition)
    return [(any_of(own), value) for value, own in conditions.items()]


def times(left: Numeric, right: Numeric) -> Numeric:
    if isinstance(left, Formula):
        left, right = right, left
    if not isinstance(right, Formula):
        assert not isinstance(left, Formula)
        return exact(left * right)
    if left in (0, 1):
        return right if left else 0
    whole = is_whole(left) and is_whole(right)
    ends = [a * b if a and b else 0 for a in bounds(left) for b in bounds(right)]
    if not isinstance(left, Formula):
        return _computed("scaled", (left, right), whole, min(ends), max(ends))
    ways = [
        (cases, other) for one, other in [(left, right), (right, left)] if (cases := steps(one))
    ]
    if not ways:
        return _computed("*", (left, right), whole, min(ends), max(ends))
    cases, other = min(ways, key=lambda way: len(way[0]))
    return first_of([(condition, times(factor, other)) for condition, factor in cases])


def divided(left: Numeric, right: Numeric) -> Numeric:
    """Where the divisor is zero, the result is some number."""
    if not isinstance(right, Formula):
        return times(exact(1 / Fraction(right)), left) if right else 0
    if cases := steps(right):
        return first_of([(condition, divided(left, divisor)) for condition, divisor in cases])
    return formula("/", (left, right), Sort.REAL)


def floor(number: Numeric) -> Numeric:
    if not isinstance(number, Formula):
        return math.floor(number)
    if is_whole(number):
        return number
    low, high = (end if isinstance(end, float) else math.floor(end) for end in bounds(number))
    if number.operator == "scaled" and is_whole(number.args[1]):
        factor, whole = number.args
        args = times(factor.numerator, whole), factor.denominator
        return _computed("div", args, True, low, high)
    return _computed("to_int", (number,), True, low, high)


def quotient(left: Numeric, right: Numeric) -> Numeric:
    if isinstance(right, Formula) and (cases := steps(right)):
        return first_of([(condition, quotient(left, divisor)) for condition, divisor in cases])
    return floor(divided(left, right))


def remainder(left: Numeric, right: Numeric) -> Numeric:
    if isinstance(right, Formula) and (cases := steps(right)):
        return first_of([(condition, remainder(left, divisor)) for condition, divisor in cases])
    if isinstance(left, Formula) and is_whole(left) and isinstance(right, int) and right > 0:
        return 0 if right == 1 else _computed("mod", (left, right), True, 0, right - 1)
    return minus(left, times(right, quotient(left, right)))


def has_no_fraction(number: Numeric) -> Truth:
    return identical(floor(number), number)


def absolute(number: Numeric) -> Numeric:
    return chosen(at_most(0, number), number, times(-1, number))


def rounded(number: Numeric, digits: int) -> Numeric:
    """A half goes away from zero."""
    if digits >= 0 and is_whole(number):
        return number
    scale = exact(Fraction(10) ** digits)

    def upwards(positive: Numeric) -> Numeric:
        return divided(floor(plus(times(scale, positive), Fraction(1, 2))), scale)

    return chosen(at_most(0, number), upwards(number), times(-1, upwards(times(-1, number))))
