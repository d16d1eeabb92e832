"""`facts` that differ by row: values parted by commas, and facts by semicolons."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from .... import Error
from ...._plugin.files import columns
from ...._plugin.programs import Input
from ..columns import series_of
from ..sheet import Sheet
from ..values import typed_cells
from .base import Cells, Feed, Stored

_VALUE = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|\[([^\[\],]*)\]|([^,;]*))\s*([,;]|$)""")
_ROUND_BRACKETS = re.compile(r"(^|;)\s*\(([^;]*?),?\s*\)\s*(?=;|$)")
Written = dict[int, list[list[str]]]  # each row's facts, by line


class FactsFeed(Feed):
    """`stored` has each argument's type and habit, so that later tables are read alike."""

    kind = "facts"

    def __init__(
        self, declared: Input, stored: Stored, headings: Sequence[columns.Heading]
    ) -> None:
        super().__init__(declared, stored)
        self.headings = [
            replace(heading, header=self.name, type=heading.type or found, habit=habit)
            for heading, (found, habit) in zip(headings, stored[1], strict=True)
        ]

    @classmethod
    def surveyed(
        cls, declared: Input, sheet: Sheet, headings: Sequence[columns.Heading]
    ) -> "FactsFeed":
        written = _written(declared, sheet, len(headings))
        types = tuple(_type(sheet, written, position) for position in range(len(headings)))
        return cls(declared, (cls.kind, types), headings)

    def read(self, sheet: Sheet) -> dict[int, Cells]:
        written = _written(self.declared, sheet, len(self.headings))
        readings = [
            typed_cells(sheet, heading, *_argument(written, position))
            for position, heading in enumerate(self.headings)
        ]
        found = {}
        for line, facts in written.items():
            with suppress(KeyError):  # a bad value, whose problem has been noted
                found[line] = [tuple(map(dict.__getitem__, readings, fact)) for fact in facts]
        return found

    def argument(self, batch: Sequence[Cells], device: torch.device) -> Any:
        return list(batch)

    def show(self, cells: Cells, position: int | None = None) -> Any:
        return "; ".join(", ".join("" if v is None else str(v) for v in fact) for fact in cells)

    def length(self, cells: Cells) -> int | None:
        return None

    def size(self, cells: Cells) -> int:
        return 0

    def identity(self, cells: Cells) -> frozenset[Any]:
        return frozenset(cells)


def _written(declared: Input, sheet: Sheet, arity: int) -> Written:
    [place], found = sheet.columns.places[series_of(declared)[0]], {}
    for line, row in sheet.rows.items():
        with sheet.checking(line):
            found[line] = _facts_in(row[place], declared.name, arity)
    return found


def _facts_in(cell: str, name: str, arity: int) -> list[list[str]]:
    """A value may stand in quotes or square brackets, and a fact in round ones."""
    facts: list[list[str]] = [[]]
    for *forms, ending in _VALUE.findall(_ROUND_BRACKETS.sub(r"\1\2", cell)):
        facts[-1].append(" ".join("".join(forms).split()))
        if not ending:
            break
        if ending == ";":
            facts.append([])
    facts = [fact for fact in facts if fact != [""]]
    if arity > 1 and columns.is_missing_mark(cell):
        return []
    if wrong := [fact for fact in facts if len(fact) != arity]:
        values = "1 value" if arity == 1 else f"{arity} values"
        expected = f"expected {values} in each fact of `{name}`, got `{', '.join(wrong[0])[:60]}`"
        raise Error(f"{expected}; part the values by commas, and the facts by semicolons")
    return facts


def _argument(written: Written, position: int) -> tuple[list[str], list[int]]:
    """Return one argument of every fact, and the lines."""
    cells = [fact[position] for facts in written.values() for fact in facts]
    return cells, [line for line, facts in written.items() for _ in facts]


def _type(sheet: Sheet, written: Written, position: int) -> tuple[Any, str]:
    cells, lines = _argument(written, position)
    # What a story has in brackets is a name, even [1].
    if cells and any(f"[{cells[0]}]" in text for text in sheet.rows[lines[0]]):
        return "name", ""
    with suppress(Error):  # it is reported later, with its line
        column, _ = columns.typed_column(sheet.table, columns.Heading(), cells, lines)
        # Numbers with a slip among them must not all become names.
        is_slip = column.resembles in ("number", "date") and not any(map(_is_code, cells))
        return column.resembles if is_slip else column.type, column.habit
    return None, ""


def _is_code(cell: str) -> bool:
    return len(cell) > 1 and cell.isdigit() and cell[0] == "0"
