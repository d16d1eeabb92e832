"""The values that rules compute with: how they are built, compared, printed and stored.

A value is an exact number, a name, a date, a list (a tuple), a compound term or a missing cell.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any, TypeAlias

from ._diagnostics import Error
from ._limits import MAX_DIGITS, MAX_NAME_LENGTH, MAX_NESTING, MAX_TERM_VALUES


@dataclass(frozen=True)
class Term:
    """A compound term, such as `pair(a, 1)`. In Python a list is a tuple.

    Attributes:
        name: Such as `"pair"`.
        arguments: One or more values.
    """

    __module__ = "ruleengine"

    name: str
    arguments: tuple[Any, ...]
    _hash = None

    def __post_init__(self) -> None:
        if type(self.arguments) is list:  # type: ignore[comparison-overlap]
            object.__setattr__(self, "arguments", tuple(self.arguments))
        if not (isinstance(self.name, str) and type(self.arguments) is tuple and self.arguments):
            raise Error(f'expected a term such as Term("pair", ("a", 1)), got {self!r}')

    def __str__(self) -> str:
        return show(self)

    def __hash__(self) -> int:
        """It is kept, since an index would otherwise walk the whole term at every lookup."""
        if self._hash is None:
            object.__setattr__(self, "_hash", hash((self.name, self.arguments)))
        return self._hash  # type: ignore[return-value]

    def __getstate__(self) -> dict[str, Any]:
        """A name has another hash in another process."""
        return {"name": self.name, "arguments": self.arguments}


class Boolean(str):
    """`true` or `false`: equal to the name, and a bool in Python."""


class Unread(str):
    """A name that may be meant as a number or a date, so that computing with it is an error.

    It is a caller's text, or from an untyped column of cells such as `$1,200`.
    """

    __slots__ = ()


TRUE_VALUE, FALSE_VALUE = Boolean("true"), Boolean("false")


@dataclass(frozen=True, slots=True)
class Missing:
    """An empty cell, equal to no other. If `is_optional`, computing with it is no error."""

    place: str
    column: str
    is_optional: bool = False


Number = int | Fraction
Value: TypeAlias = int | Fraction | str | date | tuple[Any, ...] | Term | Missing
Row = tuple[Value, ...]
Answer: TypeAlias = Value | bool

_KINDS = {int: "number", Fraction: "number", str: "name", Boolean: "boolean", Missing: "missing"}
_KINDS |= {date: "date", datetime: "date", Unread: "name"}
_FLAT = frozenset(_KINDS)
_TOO_BIG = 10**MAX_DIGITS
_TOO_BIG_BITS = _TOO_BIG.bit_length()
_NANOSECONDS_A_DAY = 24 * 60 * 60 * 10**9
_WORD = re.compile(r"[^\W\d][\w\u0300-\u167f\u1681-\u1dff\u3099\u309a]*")
ESCAPES = {"\\": "\\\\", "'": "\\'", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
TOO_FINE = "is finer than a microsecond; round the times to microseconds"
HOW_TO_WEIGH = (
    "pass weights as the logits of a `neural` input, with `Keyed(keys, logits)` for one such as "
    "`neural edge(any, any).`, or, if they are fixed numbers, as one more column, with a rule such "
    "as `P::edge(X, Y) :- row(X, Y, P).`"
)


class WrongKindError(ValueError):
    """A function or a comparison was given a value that it cannot take."""


class UnfitDateError(ValueError):
    """A date that Python's cannot hold. The message goes on from the date."""


class NameTooLongError(OverflowError):
    """A computed name past the limit on its length."""


class TermTooLargeError(OverflowError):
    """A list or a compound term past the limits on its size."""


def kind_of(value: object) -> str:
    """Return "number", "name", "boolean", "date", "missing", or for a list too, "term"."""
    return _KINDS.get(type(value), "term")


def boolean(holds: object) -> Boolean:
    return TRUE_VALUE if holds else FALSE_VALUE


def moment(day: date) -> datetime:
    return day if isinstance(day, datetime) else datetime(day.year, day.month, day.day)


def plain_date(day: date) -> date:
    """Return a date in its simplest type, in which midnight has no time and none has a zone."""
    when = moment(day)
    if when.tzinfo:
        when = when.astimezone(UTC)
    clock = when.hour, when.minute, when.second, when.microsecond
    if any(clock):
        return datetime(when.year, when.month, when.day, *clock)
    return date(when.year, when.month, when.day)


def exact(number: Number) -> Number:
    """Return a number in its simplest type, or raise OverflowError past the size limit."""
    if type(number) is int:
        if -_TOO_BIG < number < _TOO_BIG:
            return number
    elif number.denominator == 1:
        return exact(number.numerator)
    elif number.denominator < _TOO_BIG and abs(number.numerator) < _TOO_BIG:
        return number
    raise OverflowError


def bounded(parts: Row) -> Row:
    """Return a new list, or a new term's arguments, unless they pass the limits."""
    if _FLAT.issuperset(map(type, parts)) and len(parts) <= MAX_TERM_VALUES:
        return parts
    level, count = parts, 0
    for _ in range(MAX_NESTING):
        if (count := count + len(level)) > MAX_TERM_VALUES:
            break
        inner = (v.arguments if type(v) is Term else v for v in level if type(v) not in _FLAT)
        if not (level := tuple(part for each in inner for part in each)):  # type: ignore[union-attr]
            return parts
    raise TermTooLargeError


def splits(items: Row) -> list[tuple[Row, Row]]:
    """Return each two lists that make this one."""
    return [(items[:cut], items[cut:]) for cut in range(len(items) + 1)]


def is_missing(item: Any) -> bool:
    """Whether this is None, or what NumPy or pandas has in its place."""
    if item is None or type(item).__name__ in ("NAType", "NaTType"):
        return True
    is_scalar = isinstance(item, float | Decimal) or getattr(item, "ndim", None) == 0
    return is_scalar and bool(item != item)


def to_python(value: Any) -> Any:
    if type(value) is Boolean:
        return value == "true"
    if type(value) is Unread:
        return str(value)
    if type(value) is tuple:
        return tuple(map(to_python, value))
    if type(value) is Term:
        return Term(value.name, to_python(value.arguments))
    return None if type(value) is Missing else value


def _is_small_and_plain(term: Term) -> bool:
    """Whether a term is a value as it stands, and too small to pass any limit."""
    parts = list(term.arguments)
    for part in parts:
        if type(part) is Term and len(parts) < MAX_NESTING:
            parts += part.arguments
        elif not (
            part.isascii() if type(part) is str else type(part) is int and abs(part) < _TOO_BIG
        ):
            return False
    return len(parts) < MAX_NESTING


def from_python(item: Any, depth: int = 0) -> Value:
    """Raises ValueError or OverflowError if it is no value. A float is its shortest decimal."""
    if type(item) is Boolean or (type(item) is Term and _is_small_and_plain(item)):
        return item
    if isinstance(item, str):
        return unicodedata.normalize("NFC", str.__str__(item))  # an enum would print its name
    if isinstance(item, bool):
        return boolean(item)
    if type(item) is float and math.isfinite(item):
        return exact(Fraction(*Decimal(repr(item)).as_integer_ratio()))
    if isinstance(item, int | Fraction):
        return exact(item + 0)
    if isinstance(item, date) and not is_missing(item):
        if getattr(item, "nanosecond", 0):
            raise UnfitDateError(TOO_FINE)
        return plain_date(item)
    kind = getattr(getattr(item, "dtype", None), "kind", None)
    if kind == "M" and not item.ndim:
        return _numpy_date(item)
    if (kind == "m" and not item.ndim) or isinstance(item, timedelta):
        return _days(item)
    if isinstance(item, Enum):
        return from_python(item.value, depth)
    if isinstance(item, time) or type(item).__name__ == "UUID":
        return str(item)
    if getattr(item, "requires_grad", False):
        raise Error(f"a tensor that needs a gradient would lose it as a value; {HOW_TO_WEIGH}")
    if depth >= MAX_NESTING:
        raise TermTooLargeError
    if isinstance(item, list | tuple):
        return bounded(tuple(from_python(part, depth + 1) for part in item))
    if isinstance(item, Term):
        return Term(item.name, bounded(tuple(from_python(a, depth + 1) for a in item.arguments)))
    is_float = kind == "f" or (hasattr(item, "is_floating_point") and item.is_floating_point())
    if getattr(item, "ndim", 0) and (is_float or kind in ("M", "m")):
        return from_python(list(item), depth)
    if hasattr(item, "tolist") and not is_float:
        return from_python(item.tolist(), depth + 1)
    if not hasattr(item, "__float__") or not math.isfinite(item):
        raise ValueError
    # NumPy prints the shortest decimal at its own precision; a tensor does not print a number.
    return exact(Fraction(_shortest_decimal(item) if hasattr(item, "detach") else str(item)))


def _numpy_date(item: Any) -> date:
    year = item.astype("datetime64[Y]").item()
    if not isinstance(year, date):
        raise UnfitDateError("is not in the years 1 to 9999")
    if (coarse := item.astype("datetime64[us]")) != item:
        raise UnfitDateError(TOO_FINE)
    return plain_date(coarse.item())


def _days(duration: Any) -> Number:
    """A duration is a number of days, as the difference of two dates is."""
    if isinstance(duration, timedelta):
        nanoseconds = duration // timedelta(microseconds=1) * 1000
        nanoseconds += getattr(duration, "nanoseconds", 0)
    elif is_missing(duration):
        raise ValueError
    else:
        unit = duration.astype(bool).astype(duration.dtype).astype("m8[ns]")
        nanoseconds = int(duration.astype("int64")) * int(unit.astype("int64"))
    return exact(Fraction(nanoseconds, _NANOSECONDS_A_DAY))


def _shortest_decimal(tensor: Any) -> str:
    own = tensor.cpu()
    if own.element_size() == 8:
        return repr(own.item())
    if str(own.dtype) in ("torch.float32", "torch.float16"):
        return str(own.numpy()[()])
    decimals = (f"{own.item():.{digits}g}" for digits in range(1, 10))
    return next(text for text in decimals if own.new_tensor(float(text)).item() == own.item())


def _divide(left: Number, right: Number) -> Number:
    return Fraction(left, right)


def _power(base: Number, exponent: Number) -> Number:
    if not isinstance(exponent, int):
        raise WrongKindError("`**` needs a whole exponent, since arithmetic is exact")
    bits = max(abs(base.numerator), base.denominator).bit_length() - 1
    if bits * abs(exponent) > _TOO_BIG_BITS:
        raise OverflowError
    return Fraction(base) ** exponent


FUNCTIONS: dict[tuple[str, int], Callable[..., Number]] = {
    ("+", 2): lambda left, right: left + right,
    ("-", 2): lambda left, right: left - right,
    ("*", 2): lambda left, right: left * right,
    ("/", 2): _divide,
    ("//", 2): lambda left, right: left // right,
    ("mod", 2): lambda left, right: left % right,
    ("**", 2): _power,
    ("-", 1): lambda number: -number,
    ("+", 1): lambda number: number,
    ("abs", 1): abs,
    ("min", 2): min,
    ("max", 2): max,
}


def arithmetic_problem(error: OverflowError | WrongKindError) -> tuple[str, str]:
    """Return the code and message for arithmetic that cannot be done."""
    if isinstance(error, TermTooLargeError):
        limit = f"{MAX_TERM_VALUES:,} values, nested {MAX_NESTING} deep"
        return "too-large", f"a list or term here passes the limit of {limit}; bound its growth"
    if isinstance(error, NameTooLongError):
        return "too-large", f"a name here passes the limit of {MAX_NAME_LENGTH:,} characters"
    if isinstance(error, OverflowError):
        return "too-large", f"a number here passes the limit of {MAX_DIGITS:,} digits"
    return "wrong-type", str(error)


def is_variable(word: str) -> bool:
    return word[0] == "_" or word[0].isupper()


def show(value: object) -> str:
    """Spell a value as a rule file would, so that it reads back."""
    if isinstance(value, tuple):
        return f"[{','.join(map(show, value))}]"
    if isinstance(value, Term):
        return show_atom(value.name, value.arguments)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Missing):
        return "<missing>"
    if not isinstance(value, str) or (_WORD.fullmatch(value) and not is_variable(value)):
        return str(value)
    return "'" + "".join(ESCAPES.get(c, c) for c in value) + "'"


def show_decimal(value: object) -> str:
    """As `show`, but 12.5 for 25/2. A fraction with no finite decimal, such as 1/3, stays one."""
    if isinstance(value, tuple):
        return f"[{','.join(map(show_decimal, value))}]"
    if isinstance(value, Term):
        return f"{show_atom(value.name, ())}({','.join(map(show_decimal, value.arguments))})"
    if not isinstance(value, Fraction):
        return show(value)
    places = value.denominator.bit_length()
    if 10**places % value.denominator:
        return show(value)
    whole, rest = divmod(int(abs(value) * 10**places), 10**places)
    return f"{'-' if value < 0 else ''}{whole}.{rest:0{places}}".rstrip("0").rstrip(".")


def show_atom(name: str, args: Iterable[object]) -> str:
    inside, spelt = ",".join(map(show, args)), "'not'" if name == "not" else show(name)
    return f"{spelt}({inside})" if inside else spelt


def show_some(values: Iterable[object], most: int = 8) -> str:
    texts = [show(value) for value in values]
    rest = f", ... ({len(texts):,} in all)" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def as_answer(row: Row) -> Answer:
    return row[0] if len(row) == 1 else row


def sort_key(value: object) -> tuple[object, ...]:
    """Order numbers, names, lists, terms, dates and missing values, in that order."""
    if isinstance(value, tuple):
        return 3, tuple(map(sort_key, value))
    if value is None:
        return 0, 0
    if isinstance(value, int | Fraction):
        # Comparing fractions is slow, so a whole number settles nearly every pair first.
        return 1, (value.numerator << 32) // value.denominator, value
    if isinstance(value, Term):
        return 4, value.name, sort_key(value.arguments)
    if isinstance(value, date):
        return 5, moment(value)
    if isinstance(value, Missing):
        return 6, value.place, value.column
    return 2, value


def to_json(value: Any) -> Any:
    """Return a value, or any collection of values, as plain data."""
    if isinstance(value, Fraction):
        return {"fraction": [value.numerator, value.denominator]}
    if isinstance(value, Term):
        return {"term": value.name, "arguments": to_json(value.arguments)}
    if isinstance(value, Unread):
        return str(value)
    if isinstance(value, Boolean):
        return {"boolean": value == "true"}
    if isinstance(value, date):
        return {"date": value.isoformat()}
    if isinstance(value, Missing):
        return {"missing": [value.place, value.column, value.is_optional]}
    if isinstance(value, tuple | list | frozenset):
        return [part if type(part) is str else to_json(part) for part in value]
    return value


def from_json(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return tuple(map(from_json, plain)) if isinstance(plain, list) else plain
    if "term" in plain:
        return Term(plain["term"], from_json(plain["arguments"]))
    if "boolean" in plain:
        return boolean(plain["boolean"])
    if "date" in plain:
        return plain_date(datetime.fromisoformat(plain["date"]))
    if "missing" in plain:
        return Missing(*plain["missing"])
    return Fraction(*plain["fraction"])
