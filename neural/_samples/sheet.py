"""A table of samples as text: its rows, the columns that the rules read, and its problems."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ... import Error
from ..._plugin.files import Table
from ..._plugin.programs import Input
from .columns import Columns, missing_columns, series_of

MOST_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Sample:
    """One row, as its feeds read it.

    Attributes:
        cells: By input: an entry for each of its filled cells.
        known: By input: the class of each index where a concept label gives it, or UNKNOWN. Only a
            row to train on has any.
    """

    line: int = field(compare=False)
    cells: dict[str, list[Any]]
    known: Mapping[str, Sequence[int]] | None = None


class _PatientTable(Table):
    """It notes a row with too many cells, and goes on."""

    def __init__(self, source: object) -> None:
        super().__init__(source)
        self.faults: dict[int, Error] = {}

    def _fitted(
        self, lines: Sequence[int], rows: Sequence[Sequence[str]]
    ) -> Iterator[tuple[int, list[str]]]:
        for line, row in zip(lines, rows, strict=True):
            try:
                yield from super()._fitted([line], [row])
            except Error as error:
                self.faults[line] = error
                yield line, [cell.strip() for cell in row[: self.width]]


class Sheet:
    """Problems are gathered, so that one run reports every bad row.

    Attributes:
        rows: The stripped cells, by line.
        folder: Where the paths in the cells begin.
        problems: The causes, by line.
    """

    def __init__(
        self,
        source: object,
        inputs: Iterable[Input],
        label_names: Sequence[str],
        trained: Sequence[str],
    ) -> None:
        wanted = [series for declared in inputs for series in series_of(declared)]
        missing = partial(missing_columns, wanted, label_names)
        table = _PatientTable(source)
        hints = {"answer": "--label names another column of answers"}
        self.table = table.with_header(missing, pads=True, hints=hints if label_names else {})
        self.folder = table.path.parent if table.path else Path()
        self.columns = Columns(table, wanted, trained)
        self.label_place = self.columns.label(label_names) if label_names else None
        # Files that were joined repeat their header.
        header = table.header if table.width > 1 else None
        self.rows = {line: row for line, row in table if row != header}
        if not self.rows:
            raise Error(f"{table.name} has no rows below its header")
        self.problems: dict[int, list[str]] = {}
        for line, fault in table.faults.items():
            self.add_problem(line, fault)
            del self.rows[line]

    def cells(self, places: Iterable[int]) -> list[str]:
        """Return the cells of these columns, one column after another."""
        return [row[place] for place in places for row in self.rows.values()]

    def add_problem(self, line: int, cause: object) -> None:
        causes = self.problems.setdefault(line, [])
        # The reader of columns names the line itself.
        if (text := str(cause).removeprefix(str(self.table.error(line, "")))) not in causes:
            causes.append(text)

    @contextmanager
    def checking(self, line: int) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self.add_problem(line, error)

    def raise_problems(self, unshown: int = 0, advice: str = "") -> None:
        """`unshown` counts further problems, which lie below those that are shown."""
        found = [(line, cause) for line in sorted(self.problems) for cause in self.problems[line]]
        if not (count := len(found) + unshown):
            return
        problems = f"{count:,} problems" if count > 1 else "1 problem"
        lines = [f"the table has {problems}{advice and f' ({advice})'}:"]
        lines += [str(self.table.error(line, cause)) for line, cause in found[:MOST_SHOWN]]
        if count > MOST_SHOWN:
            lines.append(f"and {count - MOST_SHOWN:,} more")
        raise Error("\n".join(lines))
