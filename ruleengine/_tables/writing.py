"""Writes rows as CSV that is safe to open in a spreadsheet."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator
from decimal import Context, Decimal
from fractions import Fraction
from types import SimpleNamespace

from .._values import Missing, show_decimal

_NUMBER = re.compile(r"[-+]?[0-9.,/]+(?:[eE][-+]?[0-9]+)?%?")


class Verbatim(str):
    """A cell that is copied from the user's table, where `-5` is a number and no name."""


def csv_text(
    rows: Iterable[Iterable[object]], separator: str = ",", decimal_mark: str = "."
) -> str:
    """A `Decimal` keeps its places, and a float has 12 digits."""
    cells = ([_cell(value, decimal_mark) for value in row] for row in rows)
    return "".join(f"{line}\n" for line in _lines(cells, separator))


def csv_cells(values: Iterable[object]) -> list[str]:
    """Spell each value as it stands in a row of several cells."""
    return [line[:-1] for line in _lines(((_cell(value, "."), "") for value in values), ",")]


def _lines(rows: Iterable[Iterable[str]], separator: str) -> Iterator[str]:
    # The writer quotes a carriage return only if its own lines end with one.
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), delimiter=separator).writerows(rows)
    return (line[:-2] for line in lines)


def _cell(value: object, decimal_mark: str) -> str:
    if value is None or isinstance(value, Missing):
        return ""
    if isinstance(value, str):
        return _as_text(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Fraction) and "/" in show_decimal(value):
        # One cell such as 1/3 would make its whole column text. A float holds no more digits.
        value = Context(prec=17).divide(value.numerator, value.denominator)
    if isinstance(value, float | Decimal):
        return format(value, ".12g" if isinstance(value, float) else "f").replace(".", decimal_mark)
    text = show_decimal(value)
    return text.replace(".", decimal_mark) if isinstance(value, Fraction) else text


def _as_text(text: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    if isinstance(text, Verbatim) and _NUMBER.fullmatch(text.strip()):
        return text
    start = unicodedata.normalize("NFKC", text.lstrip()[:1])
    is_risky = start in ("=", "+", "-", "@") or text.startswith(("\t", "\r"))
    return f"'{text}" if is_risky else text
