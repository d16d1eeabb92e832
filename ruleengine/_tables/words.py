"""Reads the cells that are words: marks of a missing value, booleans and names."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import filterfalse

from .._values import FALSE_VALUE, TRUE_VALUE, Value
from .numbers import MisfitError

_MISSING_MARKS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null"})
_MISSING_MARKS |= {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}  # as in a workbook
PLAIN_BOOLEANS = {"true": TRUE_VALUE, "false": FALSE_VALUE}
BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), TRUE_VALUE)
BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), FALSE_VALUE)


def is_missing_mark(cell: str) -> bool:
    return len(cell) < 8 and cell.lower() in _MISSING_MARKS


def filled(cells: Iterable[str]) -> Iterator[str]:
    return filterfalse(is_missing_mark, cells)


def read_booleans(cells: Iterable[str], is_declared: bool) -> dict[str, Value]:
    words, values = BOOLEANS if is_declared else PLAIN_BOOLEANS, dict[str, Value]()
    for cell in cells:
        if cell.lower() not in words:
            raise MisfitError(cell)
        values[cell] = words[cell.lower()]
    return values


def as_name(cell: str) -> str:
    """Return the spelling that a keyboard gives to text that looks like this."""
    if cell.isascii():
        return cell
    return unicodedata.normalize("NFC", cell).replace("\u00a0", " ").replace("\u202f", " ")
