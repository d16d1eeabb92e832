"""`facts` that differ by row: values parted by commas and semicolons, or a question's names."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from torch import Tensor

from .... import DeclaredInput, Error
from ...._tables.columns import typed_column
from ...._tables.headings import Heading
from ...._tables.words import is_missing_mark
from ..sheet import Lined, Sheet
from .base import Cells, Feed

_VALUE = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|\[([^\[\],]*)\]|([^,;]*))\s*([,;]|$)""")
_ROUND_BRACKETS = re.compile(r"(^|;)\s*\(([^;]*?),?\s*\)\s*(?=;|$)")
Written = dict[int, list[list[str]]]  # each row's facts, by line


@dataclass(eq=False)
class FactsFeed(Feed):
    """`types` are those that the training table showed, for the arguments that declare none."""

    kind = "facts"

    types: Sequence[Any] = ()

    @classmethod
    def surveyed(cls, declared: DeclaredInput, sheet: Sheet) -> Self:
        arity = len(declared.column_types)
        if declared.sources:
            return cls(declared, ["name"] * arity)
        written = cls(declared)._written(sheet)
        return cls(declared, [_type(sheet, _argument(written, n)) for n in range(arity)])

    def place_in(self, sheet: Sheet) -> int:
        return sheet.columns.places[self.series[0]][0]

    def read(self, sheet: Sheet) -> dict[int, Cells]:
        written, readings = self._written(sheet), []
        for position, declared in enumerate(self.declared.column_types):
            heading = Heading(self.name, declared or self.types[position])
            cells = _argument(written, position)
            readings.append(sheet.values(self._role(position), heading, cells))
        return {
            line: [tuple(map(dict.__getitem__, readings, fact)) for fact in written[line]]
            for line in sheet.good_rows()
        }

    def argument(self, batch: Sequence[Cells], like: Tensor) -> Any:
        return list(batch)

    def show(self, cells: Cells, position: int | None = None) -> Any:
        return "; ".join(", ".join("" if v is None else str(v) for v in fact) for fact in cells)

    def length(self, cells: Cells) -> int | None:
        return None

    def size(self, cells: Cells) -> int:
        return 0

    def identity(self, cells: Cells) -> frozenset[Any]:
        return frozenset(cells)

    def _written(self, sheet: Sheet) -> Written:
        place, found = self.place_in(sheet), {}
        for line, row in sheet.rows.items():
            with sheet.checking(line):
                if self.declared.sources:
                    found[line] = [self._one_fact(sheet.questions[self.name, line])]
                else:
                    found[line] = facts_in(row[place], self.declared)
        return found

    def _one_fact(self, names: list[str]) -> list[str]:
        arity = len(self.declared.column_types)
        # A question may come back to a name: `Is Ann taller than Bo, or is Bo the taller?`
        for fact in (names, list(dict.fromkeys(names))):
            if len(fact) == arity:
                return fact
        wanted = "1 name" if arity == 1 else f"{arity} names"
        found = ", ".join(names)[:100] or "none"
        advice = "put the names that are meant in [brackets]"
        raise Error(f"expected {wanted} in `{self.series[0].name}`, found {found}; {advice}")


def facts_in(cell: str, declared: DeclaredInput) -> list[list[str]]:
    """A value may stand in quotes or square brackets, and a fact in round ones."""
    name, arity = declared.name, len(declared.column_types)
    facts: list[list[str]] = [[]]
    for *forms, ending in _VALUE.findall(_ROUND_BRACKETS.sub(r"\1\2", cell)):
        facts[-1].append(" ".join("".join(forms).split()))
        if not ending:
            break
        if ending == ";":
            facts.append([])
    facts = [fact for fact in facts if fact != [""]]
    if arity > 1 and is_missing_mark(cell):
        return []
    if wrong := [fact for fact in facts if len(fact) != arity]:
        values = "1 value" if arity == 1 else f"{arity} values"
        expected = f"expected {values} in each fact of `{name}`, got `{', '.join(wrong[0])[:60]}`"
        raise Error(f"{expected}; part the values by commas, and the facts by semicolons")
    return facts


def _argument(written: Written, position: int) -> Lined:
    """Return one argument of every fact."""
    return [(line, fact[position]) for line, facts in written.items() for fact in facts]


def _type(sheet: Sheet, argument: Lined) -> Any:
    lines, cells = [line for line, _ in argument], [cell for _, cell in argument]
    # What a story has in brackets is a name, even [1].
    if cells and any(f"[{cells[0]}]" in text for text in sheet.rows[lines[0]]):
        return "name"
    with suppress(Error):  # it is reported later, with its line
        column, _ = typed_column(sheet.table, Heading(), cells, lines)
        # Numbers with a slip among them must not all become names.
        is_slip = column.resembles in ("number", "date") and not any(map(_is_code, cells))
        return column.resembles if is_slip else column.type
    return None


def _is_code(cell: str) -> bool:
    return len(cell) > 1 and cell.isdigit() and cell[0] == "0"
