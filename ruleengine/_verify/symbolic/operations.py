"""What the built-in functions and comparisons give on values that depend on the input.

Known values go to the engine's own code. So do values of the wrong kind, by way of a sample.
"""

import math
from collections.abc import Callable, Iterable
from datetime import date
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple

from ..._core import operations as engine
from ..._core.functions import Function, FunctionError
from ..._limits import MAX_DIGITS
from ..._values import FALSE_VALUE, TRUE_VALUE, Missing, WrongKindError, boolean
from . import arithmetic, dates
from .arithmetic import Numeric, at_most, chosen, minus, plus, times
from .dates import Date
from .formulas import Formula, Sort, Truth, all_of, any_of, both, formula, identical, negated
from .values import Case, Either, Symbolic, cases_of, is_known, kind, one_of

_MOST_COMBINATIONS = 10_000
_LARGEST_EXPONENT = 8
_DIVISIONS = ("/", "//", "mod")
_SAMPLES = {"number": 1, "name": "a", "date": date(2000, 1, 1), "term": ()}
_TEXT_TESTS = {"contains": "str.contains", "starts_with": "str.prefixof"}
_DATE_PARTS = ("year", "month", "day")


class UnsupportedError(Exception):
    """No formula stands for this. The message names the construct."""


class Computed(NamedTuple):
    """The instance goes on where this `holds`. Where it `fails`, the engine may raise an error."""

    value: Symbolic = None
    holds: Truth = True
    fails: Truth = False


DROPPED, FAILED = Computed(holds=False), Computed(holds=False, fails=True)


def in_each_case(operation: Callable[..., Computed], args: Iterable[Symbolic]) -> Computed:
    listed = list(args)
    if not any(isinstance(arg, Either) for arg in listed):
        return operation(*listed)
    choices = list(map(cases_of, listed))
    if math.prod(map(len, choices)) > _MOST_COMBINATIONS:
        raise UnsupportedError(f"a function of over {_MOST_COMBINATIONS:,} listed values")
    cases, failures = list[Case](), []
    for combination in product(*choices):
        conditions, values = zip(*combination, strict=True)
        if (condition := all_of(conditions)) is not False:
            result = operation(*values)
            failures.append(both(condition, result.fails))
            if result.holds is not False:
                cases.append((both(condition, result.holds), result.value))
    value = one_of(cases) if cases else None
    return Computed(value, any_of(condition for condition, _ in cases), any_of(failures))


def _listed(value: Symbolic, construct: str) -> Symbolic:
    """Return a value as a choice among known ones."""
    cases: list[Case] = []
    for condition, plain in cases_of(value):
        if is_known(plain):
            cases.append((condition, plain))
        elif kind(plain) == "number" and (steps := arithmetic.steps(plain, _MOST_COMBINATIONS)):
            cases += [(both(condition, inner), number) for inner, number in steps]
        else:
            raise UnsupportedError(construct)
    return Either(cases)


def _by_the_engine(code: Callable[..., Any], *args: Symbolic) -> Computed:
    try:
        result = code(*(arg if is_known(arg) else _SAMPLES[kind(arg)] for arg in args))
    except (WrongKindError, ArithmeticError):
        return FAILED
    if isinstance(result, Missing):
        return DROPPED if result.is_optional else FAILED
    return DROPPED if result is None or result is False else Computed(result)


def called(function: Function, args: list[Symbolic]) -> Computed:
    construct = f"the Python function `{function.name}`"
    if function.code is None:
        raise UnsupportedError(f"{construct}, which --functions would supply")

    def call(*known: Symbolic) -> Computed:
        try:
            result = function[known]
        except FunctionError:
            return FAILED
        return DROPPED if result is None else Computed(result)

    return in_each_case(call, [_listed(arg, construct) for arg in args])


def applied(function: str, args: list[Symbolic]) -> Computed:
    if function in ("**", "round") and len(args) == 2:
        args = [args[0], _listed(args[1], f"`{function}` with an unknown second argument")]
    return in_each_case(partial(_applied, function), args)


def _applied(function: str, *args: Symbolic) -> Computed:
    kinds, known = tuple(map(kind, args)), partial(engine.apply, function)
    if function == "missing":
        return Computed(boolean(kinds == ("missing",)))
    if function in _DIVISIONS and kinds == ("number", "number") and args[1] == 0:
        return FAILED
    if all(map(is_known, args)):
        return _by_the_engine(known, *args)
    if function in ("min", "max") and kinds[0] == kinds[1] in ("number", "date", "name"):
        return Computed(extreme(function, *args))
    if function in _TEXT_TESTS and kinds == ("name", "name"):
        holds = formula(_TEXT_TESTS[function], args if function == "contains" else args[::-1])
        return Computed(Either([(holds, TRUE_VALUE), (negated(holds), FALSE_VALUE)]))
    if (
        not _always_takes(function, kinds)
        and (trial := _by_the_engine(known, *args)).holds is False
    ):
        return trial
    if function in ("lower", "concat"):
        return _of_text(function, args)
    return _of_dates(function, args) if "date" in kinds else _of_numbers(function, args)


def _always_takes(function: str, kinds: tuple[str, ...]) -> bool:
    """Whether these kinds are right, so that a sample could fail only by its size."""
    if function in ("+", "-") and kinds in (("date", "number"), ("number", "date")):
        return function == "+" or kinds[0] == "date"
    return set(kinds) == {"number"} and function not in (*_DATE_PARTS, "lower", *_TEXT_TESTS)


def _of_text(function: str, args: tuple[Symbolic, ...]) -> Computed:
    if all(kind(arg) == "name" for arg in args):
        return Computed(formula(function, args, Sort.NAME))
    listed = [_listed(arg, f"`{function}` of an unknown number or date") for arg in args]
    return in_each_case(partial(_applied, function), listed)


def _of_numbers(function: str, args: tuple[Numeric, ...]) -> Computed:
    match function, args:
        case ((engine.QUANTITY | engine.NUMBER | "+"), (number,)):
            return Computed(number)
        case "-", (number,):
            return Computed(times(-1, number))
        case "abs", (number,):
            return Computed(arithmetic.absolute(number))
        case "floor", (number,):
            return Computed(arithmetic.floor(number))
        case "round", (number, *rest):
            digits = rest[0] if rest else 0
            if not isinstance(digits, int) or abs(digits) >= MAX_DIGITS:
                return FAILED
            return Computed(arithmetic.rounded(number, digits))
        case "**", (base, exponent):
            return _power(base, exponent)
        case (("+" | "-" | "*"), (left, right)):
            return Computed({"+": plus, "-": minus, "*": times}[function](left, right))
        case (("/" | "//" | "mod"), (left, right)):
            ways = {"/": arithmetic.divided, "//": arithmetic.quotient, "mod": arithmetic.remainder}
            is_zero = identical(right, 0)
            return Computed(ways[function](left, right), negated(is_zero), is_zero)
    raise UnsupportedError(f"the function `{function}`")


def _power(base: Numeric, exponent: Numeric) -> Computed:
    if not isinstance(exponent, int):
        return FAILED
    if abs(exponent) > _LARGEST_EXPONENT:
        raise UnsupportedError(f"a power above {_LARGEST_EXPONENT}")
    one: Numeric = 1
    power = reduce(times, [base] * abs(exponent), one)
    return Computed(power) if exponent >= 0 else _of_numbers("/", (1, power))


def _of_dates(function: str, args: tuple[Symbolic, ...]) -> Computed:
    if function == "+" and kind(args[0]) == "number":
        args = args[::-1]
    first, last = dates.as_date(args[0]), args[-1]
    if function in _DATE_PARTS:
        return Computed(dates.calendar_parts(first)[_DATE_PARTS.index(function)])
    if function == engine.QUANTITY:
        return Computed(args[0])
    if function == "floor":
        return Computed(first if first.parts else Date(arithmetic.floor(first.days)))
    if function == "-" and kind(last) == "date":
        return Computed(minus(first.days, dates.as_date(last).days))
    if function not in ("+", "-"):
        raise UnsupportedError(f"the function `{function}`")
    days = _to_the_microsecond(last if function == "+" else times(-1, last))
    # Past the year 9999 the engine gives no answer, so nothing is claimed there.
    return Computed(dates.later(first, days))


def _to_the_microsecond(days: Numeric) -> Numeric:
    """A half goes to the even neighbour, as it does in Python."""
    scaled = times(dates.MICROSECONDS_PER_DAY, days)
    if arithmetic.is_whole(days) or arithmetic.is_whole(scaled):
        return days
    raised = arithmetic.divided(plus(times(2, scaled), 1), 2)
    nearest = arithmetic.floor(raised)
    surplus = chosen(identical(nearest, raised), arithmetic.remainder(nearest, 2), 0)
    exact = arithmetic.divided(minus(nearest, surplus), dates.MICROSECONDS_PER_DAY)
    return chosen(arithmetic.has_no_fraction(days), days, exact)


def is_at_most(left: Symbolic, right: Symbolic) -> Truth:
    """Order two numbers, two dates or two names."""
    if kind(left) == "date":
        return at_most(*dates.in_order(left, right))
    if kind(left) == "number":
        return at_most(left, right)
    if isinstance(left, Formula) or isinstance(right, Formula):
        return left is right or formula("str.<=", (left, right))
    return bool(left <= right)


def selected(condition: Truth, then: Symbolic, otherwise: Symbolic) -> Symbolic:
    """Choose between two numbers, two dates or two names."""
    if isinstance(condition, bool):
        return then if condition else otherwise
    if kind(then) == "number":
        return chosen(condition, then, otherwise)
    if kind(then) == "name":
        return formula("ite", (condition, then, otherwise), Sort.NAME)
    one, other = dates.as_date(then), dates.as_date(otherwise)
    days = chosen(condition, one.days, other.days)
    if not (one.parts and other.parts):
        return Date(days)
    year, month, day = map(partial(chosen, condition), one.parts, other.parts)
    return Date(days, (year, month, day))


def is_better(function: str, one: Symbolic, other: Symbolic) -> Truth:
    """Whether `min` or `max` takes the first of two values."""
    return is_at_most(one, other) if function == "min" else is_at_most(other, one)


def extreme(function: str, one: Symbolic, other: Symbolic) -> Symbolic:
    return selected(is_better(function, one, other), one, other)


def compared(symbol: str, is_strict: bool, left: Symbolic, right: Symbolic) -> Computed:
    return in_each_case(partial(_compared, symbol, is_strict), (left, right))


def _compared(symbol: str, is_strict: bool, left: Symbolic, right: Symbolic) -> Computed:
    own, tests_equality = kind(left), symbol in ("=:=", "=\\=")
    has_order = own in ("number", "date") or (own == "name" and not tests_equality)
    if own != kind(right) or not has_order:
        return _by_the_engine(partial(engine.compare, symbol, is_strict), left, right)
    if tests_equality:
        holds = identical(*dates.in_order(left, right)) if own == "date" else identical(left, right)
    else:
        holds = is_at_most(left, right) if symbol in ("=<", ">") else is_at_most(right, left)
    return Computed(holds=negated(holds) if symbol in ("<", ">", "=\\=") else holds)
