"""Tells from its cells what a column holds."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import filterfalse
from statistics import fmean

from ... import Error
from ..._plugin.files import columns
from .sheet import Sheet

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
    filled = list(filterfalse(columns.is_missing_mark, sheet.cells(places)))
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
        if fmean(_fits(sheet, kind, cell) for cell in some) >= least:
            return kind
    units = [found[1] for found in map(_WITH_A_UNIT.fullmatch, some) if found]
    if not is_repeated and len(units) >= _MOSTLY * len(some) and len(set(units)) <= _MOST_UNITS:
        return NUMBER  # such as `61 kg`, which is then refused, and not read as words
    words = fmean(len(cell.split()) for cell in some)
    return TEXT if words > _MOST_WORDS or (words > 1.5 and not is_repeated) else CATEGORY


def habit_of(sheet: Sheet, places: Sequence[int], kind: str) -> str:
    """Return a column's decimal mark or its order of day and month, for reading later tables."""
    distinct = _spread(list(dict.fromkeys(sheet.cells(places))))
    with suppress(Error):
        heading = columns.Heading(type=kind)
        return columns.typed_column(sheet.table, heading, distinct, [0] * len(distinct))[0].habit
    return ""


def _spread(cells: list[str]) -> list[str]:
    return cells[:: 1 + len(cells) // _SURVEYED]


def _fits(sheet: Sheet, kind: str, cell: str) -> bool:
    try:
        columns.typed_column(sheet.table, columns.Heading(type=kind), [cell], [0])
    except Error as error:  # a cell that has two readings is still of that kind
        return not str(error).startswith(str(sheet.table.error(0, "expected")))
    return True
