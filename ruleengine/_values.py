"""The values that rules compute with: exact numbers and names."""

import re
from collections.abc import Callable, Iterable
from fractions import Fraction

from ._limits import MAX_DIGITS

Number = int | Fraction
Value = int | Fraction | str
Row = tuple[Value, ...]
Answer = Value | Row | bool

_TOO_BIG = 10**MAX_DIGITS
_TOO_BIG_BITS = _TOO_BIG.bit_length()
_WORD = re.compile(r"[^\W\d][\w\u0300-\u167f\u1681-\u1dff\u3099\u309a]*")
ESCAPES = {"\\": "\\\\", "'": "\\'", "\n": "\\n", "\t": "\\t", "\r": "\\r"}


class InexactPowerError(ValueError):
    """An exponent that is not a whole number."""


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


def _divide(left: Number, right: Number) -> Number:
    return Fraction(left, right)


def _power(base: Number, exponent: Number) -> Number:
    if not isinstance(exponent, int):
        raise InexactPowerError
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


def arithmetic_problem(error: OverflowError | InexactPowerError) -> tuple[str, str]:
    """Return the code and message for arithmetic that cannot be done."""
    if isinstance(error, OverflowError):
        return "too-large", f"a number here passes the limit of {MAX_DIGITS:,} digits"
    return "wrong-type", "`**` needs a whole exponent, since arithmetic is exact"


def is_variable(word: str) -> bool:
    return word[0] == "_" or word[0].isupper()


def show(value: object) -> str:
    """Spell a value as a rule file would."""
    if not isinstance(value, str) or (_WORD.fullmatch(value) and not is_variable(value)):
        return str(value)
    return "'" + "".join(ESCAPES.get(c, c) for c in value) + "'"


def show_atom(name: str, args: Iterable[object]) -> str:
    inside = ",".join(map(show, args))
    return f"{show(name)}({inside})" if inside else show(name)


def show_some(values: Iterable[object], most: int = 8) -> str:
    texts = [show(value) for value in values]
    rest = f", ... ({len(texts):,} in all)" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def as_answer(row: Row) -> Answer:
    return row[0] if len(row) == 1 else row


def sort_key(value: object) -> tuple[object, ...]:
    """Order numbers before names, and tuples by their members."""
    if isinstance(value, tuple):
        return 3, tuple(map(sort_key, value))
    if value is None:
        return 0, 0
    if isinstance(value, int | Fraction):
        # Comparing fractions is slow, so a whole number settles nearly every pair first.
        return 1, (value.numerator << 32) // value.denominator, value
    return 2, value
