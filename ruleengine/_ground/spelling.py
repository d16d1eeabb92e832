"""Spells values as a table would have them: 12.5, where a rule's answer prints as 25/2."""

from collections.abc import Iterable

from .._values import Term, show_atom, show_decimal


def show_in_decimals(value: object) -> str:
    """A fraction with no finite decimal, such as 1/3, stays as it is."""
    if isinstance(value, tuple):
        return f"[{','.join(map(show_in_decimals, value))}]"
    if isinstance(value, Term):
        return atom_in_decimals(value.name, value.arguments)
    return show_decimal(value)


def atom_in_decimals(name: str, args: Iterable[object]) -> str:
    inside, spelt = ",".join(map(show_in_decimals, args)), show_atom(name, ())
    return f"{spelt}({inside})" if inside else spelt
