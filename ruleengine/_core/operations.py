"""What the built-in functions and comparisons do with values other than numbers.

Each gives a value; None, which drops the instance; or the missing value that it met.
"""

import math
import operator
import unicodedata
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from fractions import Fraction
from typing import Any, NamedTuple

from .._diagnostics import Error
from .._limits import MAX_DIGITS, MAX_NAME_LENGTH
from .._values import (
    FUNCTIONS,
    Missing,
    NameTooLongError,
    Number,
    Unread,
    Value,
    WrongKindError,
    boolean,
    exact,
    kind_of,
    moment,
    plain_date,
    show,
    show_decimal,
)

_MICROSECOND = timedelta(microseconds=1)
_PER_DAY = timedelta(days=1) // _MICROSECOND
ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "=<": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=:=": operator.eq,
    "=\\=": operator.ne,
}
# Lowering's own functions, which give back what `is` can bind and what can bound a range.
QUANTITY, NUMBER = "is", ".."
# The grounder's own: `+`, but with no result where that would be an error.
SHIFT = "#+"


# How a name begins that stands in for a sample's own. No text holds this code point.
STAND_IN = "\ufdd0"


class SpellingError(Error):
    """The rules ordered a stand-in, or read its text, so they need the name itself."""


class BuiltIn(NamedTuple):
    code: Callable[..., Value]
    takes: tuple[str, ...]  # the kinds that each argument may have
    gives: tuple[str, ...]


def _round(number: Number, digits: Number = 0) -> Number:
    """A half goes away from zero, as in a spreadsheet."""
    if not isinstance(digits, int) or abs(digits) > MAX_DIGITS:
        raise WrongKindError(f"`round` needs a whole number of digits, not {show(digits)}")
    scale = Fraction(10) ** digits
    size = math.floor(abs(number * scale) + Fraction(1, 2)) / scale
    return exact(size if number >= 0 else -size)


def _floor(value: Number | date) -> int | date:
    """Of a date with a time, its day."""
    return moment(value).date() if isinstance(value, date) else math.floor(value)


def _concat(*parts: Value) -> str:
    text = "".join(part if isinstance(part, str) else show_decimal(part) for part in parts)
    if len(text) > MAX_NAME_LENGTH:
        raise NameTooLongError
    return unicodedata.normalize("NFC", text)


_NUMBERS, _DATES, _NAMES = ("number",), ("date",), ("name", "boolean")
_BOOLEANS = ("boolean",)
NAMED_FUNCTIONS = {
    ("round", 1): BuiltIn(_round, _NUMBERS, _NUMBERS),
    ("round", 2): BuiltIn(_round, _NUMBERS, _NUMBERS),
    ("floor", 1): BuiltIn(_floor, (*_NUMBERS, *_DATES), (*_NUMBERS, *_DATES)),
    ("year", 1): BuiltIn(operator.attrgetter("year"), _DATES, _NUMBERS),
    ("month", 1): BuiltIn(operator.attrgetter("month"), _DATES, _NUMBERS),
    ("day", 1): BuiltIn(operator.attrgetter("day"), _DATES, _NUMBERS),
    ("lower", 1): BuiltIn(str.lower, _NAMES, ("name",)),
    ("concat", 2): BuiltIn(_concat, (*_NAMES, *_NUMBERS, *_DATES), ("name",)),
}
TESTS = {
    ("contains", 2): BuiltIn(lambda text, part: boolean(part in text), _NAMES, _BOOLEANS),
    ("starts_with", 2): BuiltIn(
        lambda text, part: boolean(text.startswith(part)), _NAMES, _BOOLEANS
    ),
}
BUILT_INS = NAMED_FUNCTIONS | TESTS


def apply(function: str, *args: Any) -> Value | None:
    if function == "missing":
        return boolean(isinstance(args[0], Missing))
    if function == SHIFT:
        try:
            return apply("+", *args)
        except (OverflowError, WrongKindError):
            return None
    if missing := _first_missing(args):
        return missing
    kinds = tuple(map(kind_of, args))
    if built_in := BUILT_INS.get((function, len(args))):
        _require_spelling(args)
        if not set(kinds).issubset(built_in.takes):
            wanted = built_in.takes[0]
            advice = f"; if that is a table's cell, declare its column as `{wanted}`"
            if (function, len(args)) in NAMED_FUNCTIONS:
                advice += f", and {quoting_advice(function)}"
            raise _wrong_kind(function, args, f"needs a {wanted}", advice)
        return built_in.code(*args)
    if set(kinds) == {"number"}:
        return args[0] if function in (QUANTITY, NUMBER) else _arithmetic(function, args)
    if function in ("min", "max"):
        is_rising = compare("<", False, *args), compare(">=", False, *args)
        return args[is_rising[function == "min"] is True] if any(is_rising) else None
    if "name" in kinds or "term" in kinds:
        refuse_unread(args)
        return None
    match function, kinds:
        case "is", ("date",):
            return plain_date(args[0])
        case "-", ("date", "date"):
            return exact(Fraction((moment(args[0]) - moment(args[1])) // _MICROSECOND, _PER_DAY))
        case "+" | "-", ("date", "number"):
            return _later(args[0], args[1] if function == "+" else -args[1])
        case "+", ("number", "date"):
            return _later(args[1], args[0])
    raise _wrong_kind(function, args, "needs numbers")


def quoting_advice(function: str) -> str:
    return f"for a term of your own, quote its name: `'{function}'(...)`"


def compare(symbol: str, is_strict: bool, left: Any, right: Any) -> bool | Missing:
    """A name is neither below a number nor above it. With `is_strict`, asking is an error."""
    if missing := _first_missing((left, right)):
        return missing
    kinds = {kind_of(left), kind_of(right)}
    if kinds == {"date"}:
        return ORDERINGS[symbol](moment(left), moment(right))
    if kinds == {"number"} or (kinds.issubset(_NAMES) and symbol[:2] not in ("=:", "=\\")):
        if left != right:
            _require_spelling((left, right))
        return ORDERINGS[symbol](left, right)
    if is_strict or kinds.isdisjoint(["name", "term"]):
        raise _wrong_kind(symbol, (left, right), "compares two numbers, two dates or two names")
    refuse_unread((left, right))
    return False


def lack_spelling(values: Iterable[object]) -> bool:
    """Whether some value is a stand-in for a name, and so has no text and no order."""
    return any(type(value) is str and value.startswith(STAND_IN) for value in values)


def _require_spelling(values: Iterable[object]) -> None:
    if lack_spelling(values):
        raise SpellingError("a name cannot begin with U+FDD0, which is no character")


def refuse_unread(values: Iterable[object]) -> None:
    """Checking finds most of these uses, but not of a cell that came by way of a list or a term."""
    for value in values:
        if type(value) is Unread:
            raise WrongKindError(
                f"`{show(value[:60])}` is used as a number or a date, but it is text; pass it as "
                "one or, if it is a table's cell, declare its column's type, as in `amount: number`"
            )


def _first_missing(args: tuple[Any, ...]) -> Missing | None:
    """One that leaves the instance out comes first, since the others then do not matter."""
    missing = [arg for arg in args if type(arg) is Missing]
    return max(missing, key=lambda each: each.is_optional, default=None)


def _arithmetic(function: str, args: tuple[Any, ...]) -> Number | None:
    try:
        return exact(FUNCTIONS[function, len(args)](*args))
    except ZeroDivisionError:
        return None


def _later(start: date, days: Number) -> date:
    try:
        return plain_date(moment(start) + round(days * _PER_DAY) * _MICROSECOND)
    except OverflowError:
        raise WrongKindError(
            f"{show(days)} days from {show(start)} is outside the calendar"
        ) from None


def _wrong_kind(
    function: str, args: tuple[Any, ...], expected: str, advice: str = ""
) -> WrongKindError:
    found = " and ".join(f"the {kind_of(arg)} `{show(arg)[:60]}`" for arg in args)
    name = "between" if function == NUMBER else function
    return WrongKindError(f"`{name}` {expected}, but here it gets {found}{advice}")
