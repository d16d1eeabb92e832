"""Spells values as a table would have them: 12.5, where a rule's answer prints as 25/2."""

from collections.abc import Iterable
from fractions import Fraction

from .._values import Term, show, show_atom


def show_in_decimals(value: object) -> str:
    """A fraction with no finite decimal, such as 1/3, stays as it is."""
    if isinstance(value, tuple):
        return f"[{','.join(map(show_in_decimals, value))}]"
    if isinstance(value, Term):
        return atom_in_decimals(value.name, value.arguments)
    if not isinstance(value, Fraction):
        return show(value)
    places = value.denominator.bit_length()
    if 10**places % value.denominator:
        return show(value)
    whole, rest = divmod(int(abs(value) * 10**places), 10**places)
    return f"{'-' if value < 0 else ''}{whole}.{rest:0{places}}".rstrip("0").rstrip(".")


def atom_in_decimals(name: str, args: Iterable[object]) -> str:
    inside, spelt = ",".join(map(show_in_decimals, args)), show_atom(name, ())
    return f"{spelt}({inside})" if inside else spelt
