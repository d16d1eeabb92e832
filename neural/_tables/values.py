"""Reads a column of classes or of answers as the values that the rules know."""

import re
from collections.abc import Sequence
from typing import Any

from ... import Error
from ..._engine.plugin import Table, columns, from_python, header_key, kind_of, to_python, value_in

_SPELT = re.compile(r"\[.*\]|\w+\(.*\)|-?\d+/\d+|'.*'")
_YES_AND_NO = [{"yes", "no"}, {"y", "n"}]


class ValueReader:
    """Maps each cell to its value, or to None if it is missing. A bad cell is left out.

    `known` are the values that the rules give the column. If `is_closed`, there are no others.

    Attributes:
        errors: The message for each line that has a bad cell.
    """

    def __init__(self, table: Table, place: int, known: Sequence[Any], is_closed: bool) -> None:
        self.table, self.header, self.is_closed = table, table.header[place], is_closed
        # As the table's reader gives each value, and as the rules were found to.
        self.known = {from_python(value): value for value in known}
        self.errors: dict[int, str] = {}

    def read(self, cells: Sequence[str], lines: Sequence[int]) -> dict[str, Any]:
        first_lines = dict(reversed(list(zip(cells, lines, strict=True))))
        found = self._named(list(first_lines))
        rest = {cell: first_lines[cell] for cell in dict.fromkeys(cells) if cell not in found}
        try:
            found |= self._typed(rest)
        except Error as error:
            found |= self._each_alone(cells, lines, rest, error)
        return {
            cell: self.known[value] if value in self.known else to_python(value)
            for cell, value in found.items()
        }

    def _named(self, cells: Sequence[str]) -> dict[str, Any]:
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

    def _typed(self, lines: dict[str, int]) -> dict[str, Any]:
        heading = columns.Heading(self.header, self._type())
        cells = list(lines)
        _, values = columns.typed_column(self.table, heading, cells, list(lines.values()))
        if words := self._yes_and_no():
            values = [words.get(to_python(value), value) for value in values]
        return dict(zip(cells, values, strict=True))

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

    def _each_alone(
        self, cells: Sequence[str], lines: Sequence[int], rest: dict[str, int], first: Error
    ) -> dict[str, Any]:
        """The column's reader stops at its first bad cell, and we report every row."""
        found: dict[str, Any] = {}
        for cell, line in zip(cells, lines, strict=True):
            if cell in rest and cell not in found:
                try:
                    found |= self._typed({cell: line})
                except Error as error:
                    self.errors[line] = str(error)
        if not self.errors:  # the cells only disagree with each other
            raise first
        return found
