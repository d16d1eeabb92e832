"""Reads the cells of a column as values, and notes each row whose cell does not fit."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

from ... import Error
from ..._plugin.files import Table, columns, header_key
from ..._plugin.programs import value_in
from ..._plugin.values import from_python, kind_of, to_python
from .sheet import Sheet

_SPELT = re.compile(r"\[.*\]|\w+\(.*\)|-?\d+/\d+|'.*'")
_YES_AND_NO = [{"yes", "no"}, {"y", "n"}]
_LARGEST = 10**300


def typed_cells(
    sheet: Sheet, heading: columns.Heading, cells: Sequence[str], lines: Iterable[int]
) -> dict[str, Any]:
    """Return the value of each cell, or None where it is missing. A bad cell is left out."""
    lines = list(lines)
    first_lines = dict(zip(reversed(cells), reversed(lines), strict=True))
    first_lines = {cell: first_lines[cell] for cell in dict.fromkeys(cells)}
    try:
        return _typed(sheet.table, heading, first_lines)
    except Error:  # the column's reader stops at its first bad cell, and we report every row
        found, causes = _apart(sheet.table, heading, first_lines)
    for cell, line in zip(cells, lines, strict=True):
        if cell in causes:
            sheet.add_problem(line, causes[cell])
    return found


def _typed(table: Table, heading: columns.Heading, lines: dict[str, int]) -> dict[str, Any]:
    _, values = columns.typed_column(table, heading, list(lines), list(lines.values()))
    return dict(zip(lines, map(to_python, values), strict=True))


def _apart(
    table: Table, heading: columns.Heading, lines: dict[str, int]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the values of the cells that fit, and what is wrong with each of the others."""
    found: dict[str, Any] = {}
    causes: dict[str, str] = {}
    for cell, line in lines.items():
        try:
            found |= _typed(table, heading, {cell: line})
        except Error as error:
            causes[cell] = str(error).removeprefix(str(table.error(line, "")))
    # A cell that has two readings alone, such as 1,234, may be settled by the others.
    misfits = {cell: cause for cell, cause in causes.items() if cause.startswith("expected")}
    try:
        return _typed(table, heading, {c: n for c, n in lines.items() if c not in misfits}), misfits
    except Error:
        if causes == misfits:  # the cells only disagree with each other
            raise
    return found, causes


def class_numbers(sheet: Sheet, place: int, classes: Sequence[Any] | None) -> dict[str, int | None]:
    """Return each cell's place among an input's classes, or None where it is missing."""
    known = classes or (False, True)
    numbers = {value: number for number, value in enumerate(known)}
    found = ValueReader(sheet, place, known, is_closed=True).read()
    return {cell: numbers.get(value) for cell, value in found.items()}


class ValueReader:
    """Reads a column of classes or of answers as the values that the rules know.

    `known` are the values that the rules give the column. If `is_closed`, there are no others.
    """

    def __init__(self, sheet: Sheet, place: int, known: Sequence[Any], is_closed: bool) -> None:
        self.sheet, self.place, self.is_closed = sheet, place, is_closed
        # As the table's reader gives each value, and as the rules were found to.
        self.known = {from_python(value): value for value in known}

    def read(self) -> dict[str, Any]:
        """Map each cell to its value, or to None if it is missing. A bad cell is left out."""
        cells = {line: row[self.place] for line, row in self.sheet.rows.items()}
        found = self._named(dict.fromkeys(cells.values()))
        rest = {line: cell for line, cell in cells.items() if cell not in found}
        heading = columns.Heading(self.sheet.table.header[self.place], self._type())
        words = self._yes_and_no()
        for cell, value in typed_cells(self.sheet, heading, list(rest.values()), rest).items():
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
            elif columns.is_missing_mark(cell):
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


def floats(sheet: Sheet, place: int, heading: columns.Heading) -> dict[str, float]:
    """Read a column of numbers, or of dates as their days. A missing cell is NaN."""
    found = {}
    for cell, value in typed_cells(sheet, heading, sheet.cells([place]), sheet.rows).items():
        if value is None:
            found[cell] = math.nan
        elif isinstance(value, date):
            moment = value if isinstance(value, datetime) else datetime.combine(value, time())
            found[cell] = (moment - datetime.min) / timedelta(days=1)
        elif abs(value) < _LARGEST:
            found[cell] = float(value)
        else:
            for line in (line for line, row in sheet.rows.items() if row[place] == cell):
                sheet.add_problem(line, f"`{cell[:60]}` in {heading.label} is too large")
    return found
