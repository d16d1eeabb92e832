"""Reads a column as the classes or answers that the rules know, or as floats."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from ... import DeclaredInput
from ..._lower.checker import value_in
from ..._tables.headings import Heading, header_key
from ..._tables.words import BOOLEANS, is_missing_mark
from ..._values import from_python, kind_of, to_python
from .._training.concepts import classes_of
from .sheet import Lined, Sheet

TRUTHS: dict[str, bool] = {word: to_python(value) for word, value in BOOLEANS.items()}
_SPELT = re.compile(r"\[.*\]|\w+\(.*\)|-?\d+/\d+|'.*'")
_YES_AND_NO = [{"yes", "no"}, {"y", "n"}]
_LARGEST = 10**300


def class_numbers(sheet: Sheet, place: int, declared: DeclaredInput) -> dict[str, int | None]:
    """Return each cell's place among an input's classes, or None where it is missing."""
    classes = list(map(from_python, classes_of(declared)))
    numbers = {value: number for number, value in enumerate(classes)}
    reader = ValueReader(sheet, place, classes, is_closed=True)
    found = reader.read(f"class in column {sheet.columns.keys[place]}", sheet.lined(place))
    return {cell: numbers.get(value) for cell, value in found.items()}


class ValueReader:
    """`known` are the values that the rules give a column. If `is_closed`, there are no others."""

    def __init__(self, sheet: Sheet, place: int, known: Sequence[Any], is_closed: bool) -> None:
        self.sheet, self.header, self.is_closed = sheet, sheet.table.header[place], is_closed
        # As the table's reader gives each value, and as the rules were found to.
        self.known = {from_python(value): value for value in known}

    def read(self, role: str, cells: Lined) -> dict[str, Any]:
        """Map each cell to its value, or to None if it is missing. A bad cell is left out."""
        found = self._named(dict.fromkeys(cell for _, cell in cells))
        rest = [(line, cell) for line, cell in cells if cell not in found]
        words = self._yes_and_no()
        for cell, value in self.sheet.values(
            role, Heading(self.header, self._type()), rest
        ).items():
            found[cell] = None if value is None else from_python(words.get(value, value))
        return {
            cell: self.known[value] if value in self.known else to_python(value)
            for cell, value in found.items()
        }

    def _named(self, cells: Iterable[str]) -> dict[str, Any]:
        """Read the cells that are a known name, in any letter case, or are spelt as in rules."""
        names = [value for value in self.known if isinstance(value, str)]
        alike: dict[str, list[Any]] = {}
        for name in names:
            alike.setdefault(header_key(name), []).append(name)
        found: dict[str, Any] = {}
        for cell in filter(None, cells):
            matches = [cell] if cell in self.known else alike.get(header_key(cell), [])
            if len(matches) == 1:
                found[cell] = matches[0]
            elif is_missing_mark(cell):
                found[cell] = None
            elif _SPELT.fullmatch(cell) and (value := value_in(cell)) is not None:
                found |= {cell: value} if value in self.known or not self.is_closed else {}
        return found

    def _type(self) -> Any:
        kinds = set(map(kind_of, self.known))
        if kinds == {"boolean"} or self._yes_and_no():
            return "boolean"
        if self.is_closed:
            return tuple(self.known)
        return next((kind for kind in ("number", "date") if kind in kinds), None)

    def _yes_and_no(self) -> dict[bool, Any]:
        """The classes `{yes, no}` may be written in any way that true and false may."""
        if set(self.known) not in _YES_AND_NO:
            return {}
        return {str(name).startswith("y"): name for name in self.known}


def floats(sheet: Sheet, role: str, heading: Heading, cells: Lined) -> dict[str, float]:
    """Read numbers, or dates as their days. A missing cell is NaN.

    A whole number that no float spells stays an `int`.
    """
    found, too_large = dict[str, float](), {}
    for cell, value in sheet.values(role, heading, cells).items():
        if value is None:
            found[cell] = math.nan
        elif isinstance(value, date):
            moment = value if isinstance(value, datetime) else datetime.combine(value, time())
            found[cell] = (moment - datetime.min) / timedelta(days=1)
        elif abs(value) < _LARGEST:
            is_long = isinstance(value, int) and Decimal(repr(float(value))) != value
            found[cell] = value if is_long else float(value)
        else:
            too_large[cell] = f"`{cell[:60]}` in {heading.label} is too large"
    sheet.add_problems(cells, too_large)
    return found
