"""A table of samples as text: its rows, the columns that the rules read, and its problems."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ... import DeclaredInput, Error
from ..._tables.headings import Heading
from ..._tables.stray_rows import total_rows
from ..._tables.tables import Table
from ..._tables.texts import habit_of, read_cells
from ..._values import kind_of, to_python
from .columns import ColumnPlaces, missing_columns, series_of

MOST_SHOWN = 20
Lined = Sequence[tuple[int, str]]  # cells, each with its line


@dataclass(frozen=True, slots=True)
class SampleRow:
    """One row, as its feeds read it.

    Attributes:
        cells: By input: an entry for each of its filled cells.
        known: By input: the class of each index where a concept label gives it, or UNKNOWN. Only a
            row to train on has any.
        is_sole: The loss takes its label as that answer and no other.
        measured: By real input: the value of each index where a concept label gives it, or NaN.
    """

    line: int = field(compare=False)
    cells: dict[str, list[Any]]
    known: Mapping[str, Sequence[int]] | None = None
    is_sole: bool = field(default=False, compare=False)
    measured: Mapping[str, Sequence[float]] | None = field(default=None, compare=False)


class Sheet:
    """Problems are gathered, so that one run reports every bad row.

    `trained` is the header that a run was trained with. With the run's `habits`, each cell is read
    alone, so that no row changes another. Without them, this table settles them. `label_names` are
    those that each output's column may have.

    Attributes:
        label_places: The column of each output that has one.
        rows: The stripped cells, by line.
        folder: Where the paths in the cells begin.
        habits: The decimal mark, or the order of day and month, by the role of some cells.
        problems: Why a row cannot be read, by line.
        stories: The text with its names in brackets, by input and line.
        questions: The names that are mentioned, by input and line.
        remarks: Why a row that can be read may still be misread, by line.
    """

    def __init__(
        self,
        source: object,
        inputs: Iterable[DeclaredInput],
        label_names: Mapping[str, Sequence[str]],
        trained: Sequence[str] = (),
        habits: Mapping[str, str] | None = None,
    ) -> None:
        wanted = [series for declared in inputs for series in series_of(declared)]
        missing = partial(missing_columns, wanted, [n for own in label_names.values() for n in own])
        hints = {"answer": "--label names another column of answers"} if label_names else {}
        if len(label_names) > 1:
            hints = dict.fromkeys(label_names, f"the labels go under {', '.join(label_names)}")
        self.table = table = Table(source).with_header(missing, True, hints, is_patient=True)
        self.folder = table.path.parent if table.path else Path()
        self.columns = ColumnPlaces(table, wanted, trained)
        self.label_places = self.columns.labels(label_names)
        self.habits, self._is_fixed = dict(habits or {}), habits is not None
        # Files that were joined repeat their header.
        header = table.header if table.width > 1 else None
        rows = {line: row for line, row in table if row != header}
        faults = table.faults | total_rows(table)
        if not (rows or faults):
            raise Error(f"{table.name} has no rows below its header")
        self.rows = {line: row for line, row in rows.items() if line not in faults}
        self.problems = {line: [cause] for line, cause in faults.items()}
        self.remarks: dict[int, list[str]] = {}
        self.stories: dict[tuple[str, int], str] = {}
        self.questions: dict[tuple[str, int], list[str]] = {}

    def cells(self, places: Iterable[int]) -> list[str]:
        """Return the cells of these columns, one column after another."""
        return [row[place] for place in places for row in self.rows.values()]

    def good_rows(self) -> dict[int, list[str]]:
        """Return those in which no problem has been found so far."""
        return {line: row for line, row in self.rows.items() if line not in self.problems}

    def lined(self, place: int) -> Lined:
        return [(line, row[place]) for line, row in self.rows.items()]

    def settle(self, role: str, column_type: Any, cells: Iterable[str]) -> None:
        """Take a role's habit from these cells, unless it is known."""
        kinds = set(map(kind_of, column_type)) if isinstance(column_type, tuple) else {column_type}
        for kind in ("number", "date"):
            if kind in kinds and not self._is_fixed and role not in self.habits:
                self.habits[role] = habit_of(self.table, kind, list(dict.fromkeys(cells)))

    def values(self, role: str, heading: Heading, cells: Lined) -> dict[str, Any]:
        """Return the value of each cell, or None where it is missing. A bad cell is left out."""
        distinct = list(dict.fromkeys(cell for _, cell in cells))
        self.settle(role, heading.type, distinct)
        heading = replace(heading, habit=self.habits.get(role, ""), is_fixed=self._is_fixed)
        values, causes = read_cells(self.table, heading, distinct)
        self.add_problems(cells, causes)
        return {cell: to_python(values.get(cell)) for cell in distinct if cell not in causes}

    def add_problem(self, line: int, cause: object) -> None:
        if str(cause) not in (causes := self.problems.setdefault(line, [])):
            causes.append(str(cause))

    def add_problems(self, cells: Lined, causes: Mapping[str, str]) -> None:
        for line, cell in cells if causes else ():
            if cell in causes:
                self.add_problem(line, causes[cell])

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
