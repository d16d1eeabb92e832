"""Tells from its cells what a column holds."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import filterfalse
from statistics import fmean

from ..._tables.texts import fits
from ..._tables.words import is_missing_mark
from .sheet import Sheet
from .values import TRUTHS

# Stored runs hold these words. An array is a `.npy` file.
PICTURE, ARRAY, TEXT = "picture", "features", "text"
NUMBER, DATE, CATEGORY = "number", "date", "category"
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff")
_SURVEYED = 500  # distinct cells
# A column is of numbers or dates if so many of its distinct cells are. The others are then slips.
_MOSTLY = 0.8
# So few cells, each repeated so often, are categories unless all are numbers: 1, 2 and `3+`.
_FEW, _REPEATS = 12, 5
_MOST_WORDS = 3  # in a category, on average
_WITH_A_UNIT, _MOST_UNITS = re.compile(r"[-+]?[0-9][0-9.,]*\s+(\S+)"), 3
_CODE = re.compile(r"0[0-9]+")


def file_kind(cell: str) -> str | None:
    ending = cell.lower()
    return PICTURE if ending.endswith(_PICTURES) else ARRAY if ending.endswith(".npy") else None


def column_kind(sheet: Sheet, places: Sequence[int]) -> str:
    filled = list(filterfalse(is_missing_mark, sheet.cells(places)))
    distinct = list(dict.fromkeys(filled))
    if not distinct:
        return CATEGORY
    some = _spread(distinct)
    if kind := Counter(map(file_kind, _spread(filled))).most_common(1)[0][0]:
        return kind
    is_repeated = len(filled) >= _REPEATS * len(distinct)
    least = 1 if is_repeated and len(distinct) <= _FEW else _MOSTLY
    has_codes = any(map(_CODE.fullmatch, some))  # such as the postcode 02134
    for kind in (DATE,) if has_codes else (NUMBER, DATE):
        if fmean(fits(cell, kind) for cell in some) >= least:
            return kind
    units = [found[1] for found in map(_WITH_A_UNIT.fullmatch, some) if found]
    if not is_repeated and len(units) >= _MOSTLY * len(some) and len(set(units)) <= _MOST_UNITS:
        return NUMBER  # such as `61 kg`, which is then refused, and not read as words
    words = fmean(len(cell.split()) for cell in some)
    return TEXT if words > _MOST_WORDS or (words > 1.5 and not is_repeated) else CATEGORY


def are_truths(cells: Sequence[str]) -> bool:
    filled = set(filterfalse(is_missing_mark, cells))
    return bool(filled) and all(cell.lower() in TRUTHS for cell in filled)


def are_words(cells: Sequence[str]) -> bool:
    """Codes, and true and false, are no words to read, since other programs respell them."""
    filled = list(filter(None, cells))
    codes = [c for c in filled if any(map(str.isdigit, c)) and not any(map(str.isalpha, c))]
    return 2 * len(codes) <= len(filled) and not are_truths(filled)


def _spread(cells: list[str]) -> list[str]:
    return cells[:: 1 + len(cells) // _SURVEYED]
