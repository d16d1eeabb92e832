"""Finds the header and the rows of a table, as people and spreadsheets save it."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from .._diagnostics import did_you_mean
from .._values import show
from .cells import RawColumn
from .delimited import text_grids
from .files import TableError
from .frames import FrameGrid, frame_grid, is_frame
from .grid import Cells, Columns, Grid
from .headings import header_key
from .named_rows import as_frame
from .parquet import PARQUET_ENDINGS, ParquetGrid
from .workbooks import WORKBOOK_ENDINGS, sheet_grids

_MANY_CELLS = 50_000


class Table:
    """A path, a data frame, or rows that have names. Call `with_header` or `without_header` first.

    Iterating gives each filled row below the header: its first line, and its stripped cells.

    Attributes:
        faults: If it is patient: by line, why each row of another width was left out.
    """

    grid: Grid

    def __init__(self, source: object, name: str = "") -> None:
        self.path = Path(source) if isinstance(source, str | os.PathLike) else None
        self._name = str(self.path or name or "<data frame>")
        self._frame = source if self.path or is_frame(source) else as_frame(source, self._name)
        self.header: Cells = []
        self.faults: dict[int, str] = {}
        self.last_skipped, self.width, self.pads, self.is_patient = 0, 0, False, False

    @property
    def name(self) -> str:
        return self.grid.name

    @property
    def separator(self) -> str | None:
        return self.grid.separator

    @property
    def decimal_mark(self) -> str:
        """The one that the table uses, or else the one that goes with its separator."""
        marks = self.grid.decimal_marks or {"," if self.separator == ";" else "."}
        return "," if marks == {","} else "."

    def error(self, line: int, cause: object) -> TableError:
        return self.grid.error(line, cause)

    def _grids(self, width: int | None) -> list[Grid]:
        """`width` is that of a table with no header."""
        if self.path is None:
            return [frame_grid(self._frame, self._name, width)]
        file, _, sheet = self.path.name.rpartition("#")
        if file.lower().endswith(WORKBOOK_ENDINGS):
            return sheet_grids(self.path.with_name(file), sheet)
        if self.path.suffix.lower() in WORKBOOK_ENDINGS:
            return sheet_grids(self.path, None)
        if self.path.suffix.lower() in PARQUET_ENDINGS:
            return [ParquetGrid(self.path, width)]
        return text_grids(self.path, width)

    def with_header(
        self,
        missing: Callable[[Cells], Sequence[str]],
        pads: bool = False,
        hints: Mapping[str, str] = {},
        is_patient: bool = False,
    ) -> "Table":
        """Find the header: the first row of which `missing` names no column.

        With `pads`, a row may leave out its last cells. `hints` has advice for some absent columns.
        """
        grids, rows = self._grids(None), []
        for place, grid in enumerate(grids):
            for line, cells in grid.sample():
                lacking = len(missing(list(map(header_key, cells))))
                rows.append((lacking, line, -len(cells), place, cells))
                if not lacking or isinstance(grid, ParquetGrid):
                    break
        if not rows:
            next(grids[-1].filled_rows(), None)  # raises, if the first row cannot be read
            wanted = "".join(f"; expected the column `{name}`" for name in missing([])[:1])
            raise grids[0].error(1, f"no header{wanted}")
        lacking, self.last_skipped, _, place, cells = min(rows)
        self.grid = grids[place]
        if lacking:
            name = missing(keys := list(map(header_key, cells)))[0]
            pairs = zip(keys, cells, strict=True)
            spellings = [key if show(key) == key else show(cell) for key, cell in pairs]
            advice = did_you_mean(
                name, spellings, f"the header seems to be {', '.join(cells)[:80]!r}"
            )
            hint = f" ({hints[name]})" if name in hints else ""
            raise self.error(self.last_skipped, f"no column `{name}`{advice}{hint}")
        _refuse_several_sheets([grids[place] for lacking, _, _, place, _ in rows if not lacking])
        self.header, self.width, self.pads, self.is_patient = cells, len(cells), pads, is_patient
        return self

    def without_header(self, width: int) -> "Table":
        def fitting(grid: Grid) -> tuple[int, int]:
            rows = [cells for _, cells in grid.sample()]
            exactly = sum(len(cells) >= width and not any(cells[width:]) for cells in rows)
            split = sum(len(cells) > 1 for cells in rows)
            # For one column, splitting nothing would fit best, and would hide a second column.
            return (split, exactly) if width == 1 else (exactly, split)

        grids = self._grids(width)
        self.grid, self.width = grids[0], width
        if isinstance(self.grid, FrameGrid):
            return self
        _refuse_several_sheets([grid for grid in grids if width == 1 or fitting(grid)[0]])
        self.grid = max(grids, key=fitting)
        rows = list(self.grid.sample())
        alone = [(line, cells) for line, cells in rows if not any(cells[1:])]
        if width > 1 and rows and alone == rows[:1]:
            raise self.error(
                rows[0][0], "only the first cell is filled; if it is a title, remove it"
            )
        return self

    def column(self, name: str) -> int | None:
        places = [n for n, cell in enumerate(self.header) if header_key(cell) == header_key(name)]
        if len(places) > 1:
            raise self.error(self.last_skipped, f"two columns are called `{name}`; rename one")
        return places[0] if places else None

    def __iter__(self) -> Iterator[tuple[int, Cells]]:
        for lines, rows in self.grid.blocks():
            yield from self._fitted(lines, rows)

    def raw_columns(self, places: Sequence[int]) -> Columns:
        """Return the line of each row, and these columns."""
        if whole := self.grid.whole_columns(places, self.last_skipped, self.width):
            return whole
        lines, columns = self.columns(places)
        return lines, list(map(RawColumn.of, columns))

    def columns(self, places: Sequence[int]) -> tuple[list[int], list[Cells]]:
        """Return the line of each row, and the text of these columns."""
        all_lines: list[int] = []
        found: dict[int, Cells] = {place: [] for place in places}
        known: dict[int, dict[str, str]] = {place: {} for place in places}
        for block in self.grid.blocks():
            lines, columns = self._transposed(*block)
            all_lines += lines
            for place, column in found.items() if lines else ():
                cells = list(map(str.strip, columns[place]))
                # Equal cells share one string, unless the column seems to have few of them.
                is_varied = len(known[place]) > max(_MANY_CELLS, len(column) // 2)
                column += cells if is_varied else map(known[place].setdefault, cells, cells)
        return all_lines, [found[place] for place in places]

    def as_written(self) -> dict[int, Cells]:
        """Return the header and each row by its line, with the spaces around its cells."""
        found = dict(self) | ({self.last_skipped: self.header} if self.header else {})
        for lines, rows in self.grid.blocks_as_written():
            for line, row in zip(lines, rows, strict=True):
                cells = [*row, *[""] * self.width][: self.width]
                if list(map(str.strip, cells)) == found.get(line) or line in self.faults:
                    found[line] = cells
        return found

    def _transposed(
        self, lines: Sequence[int], rows: Sequence[Sequence[str]]
    ) -> tuple[Sequence[int], list[tuple[str, ...]]]:
        """Return a block's lines and columns. Most blocks need no look at each row."""
        if lines[0] > self.last_skipped and set(map(len, rows)) == {self.width}:
            columns = list(zip(*rows, strict=True))
            first = list(map(str.strip, columns[0]))
            if all(first) and not (self.header and self.header[0] in first):
                return lines, columns
        fitted = dict(self._fitted(lines, rows))
        return list(fitted), list(zip(*fitted.values(), strict=True))

    def _fitted(
        self, lines: Sequence[int], rows: Sequence[Sequence[str]]
    ) -> Iterator[tuple[int, Cells]]:
        width = self.width
        named = max((n + 1 for n, cell in enumerate(self.header) if cell), default=width)
        for line, row in zip(lines, rows, strict=True):
            if line <= self.last_skipped or not any(cells := list(map(str.strip, row))):
                continue
            if len(cells) != width:
                if any(cells[width:]) or (len(cells) < width and not self.pads):
                    columns = "1 column" if width == 1 else f"{width} columns"
                    advice = "; if it is a title or a note, remove it" if len(cells) == 1 else ""
                    self.faults[line] = f"expected {columns}, got {len(cells)}{advice}"
                    if self.is_patient:
                        continue
                    raise self.error(line, self.faults[line])
                cells = [*cells, *[""] * width][:width]
            is_beside_the_table = not any(cells[:named])  # as a note in the margin of a sheet is
            if not is_beside_the_table and (cells != self.header or not self._header_is_no_row):
                yield line, cells

    @cached_property
    def _header_is_no_row(self) -> bool:
        """Files that were joined repeat their header. Among names alone it may as well be a row."""
        rows = [
            cells
            for line, cells in self.grid.sample()
            if line > self.last_skipped and cells != self.header and len(cells) == self.width
        ]
        return any(
            any(column) and all(re.match(r"\W{0,3}\d|$", cell) for cell in column)
            for column in zip(*rows, strict=True)
        )


def _refuse_several_sheets(grids: list[Grid]) -> None:
    names = list(dict.fromkeys(grid.name for grid in grids))
    if len(names) > 1:
        raise TableError(f"the table may be on several sheets; name one: {names[0]} or {names[1]}")
