"""Spells atoms and conditions for people: 12.5, where a rule's answer prints as 25/2."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction

from .._values import Value, show_atom, show_decimal

_QUOTED = r"""(?P<quoted>'(?:[^'\\]|\\.)*'|"[^"]*")"""
_QUOTED_OR_GAP = re.compile(rf"{_QUOTED}|(?:\s|%[^\n]*|/\*.*?\*/)+", re.DOTALL)
_QUOTED_OR_WORD = re.compile(rf"{_QUOTED}|\w+", re.DOTALL)
_QUOTED_OR_FRACTION = re.compile(rf"{_QUOTED}|\d+/\d+", re.DOTALL)


@dataclass(frozen=True)
class Unmeasured:
    """Stands in a proof's row for a real number, or for what is computed from one."""

    text: str

    def __str__(self) -> str:
        return self.text


class Interval(Unmeasured):
    """The whole row of a real number's hidden class, such as `speed > 50`."""


def atom_in_decimals(name: str, args: Iterable[object]) -> str:
    inside, spelt = ",".join(map(show_decimal, args)), show_atom(name, ())
    return f"{spelt}({inside})" if inside else spelt


def in_decimals(atom: str) -> str:
    """Respell what `show_atom` gave."""
    return _QUOTED_OR_FRACTION.sub(lambda m: m["quoted"] or show_decimal(Fraction(m[0])), atom)


def as_written(text: str) -> str:
    """Put a span's text on one line."""
    return _QUOTED_OR_GAP.sub(lambda found: found["quoted"] or " ", text)


def filled_in(
    text: str, values: Mapping[str, Value], spell: Callable[[Value], str] = show_decimal
) -> str:
    """As `as_written`, with each of these variables replaced by its value."""
    return _QUOTED_OR_WORD.sub(
        lambda word: spell(values[word[0]]) if word[0] in values else word[0], as_written(text)
    )
