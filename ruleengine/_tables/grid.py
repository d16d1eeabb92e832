"""What every format gives the reader of tables: rows of text with their lines, or whole columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from .._values import Value
from .cells import RawColumn
from .files import TableError

Cells = list[str]
Rows = tuple[Sequence[int], Sequence[Sequence[str]]]  # some lines, and the row that begins on each
Columns = tuple[Sequence[int], list[RawColumn]]  # each row's line, and some columns
BLOCK_ROWS = 256  # few enough to stay in the processor's cache
_SAMPLE_ROWS = 50
_SURVEYED_ROWS = 1000
_HAS_DECIMALS = re.compile(r"\W{0,2}(?:[0-9]+([.,])(?:[0-9]{1,2}|[0-9]{4,})|0([.,])[0-9]{3}) ?\W?")


@dataclass
class Grid:
    """One way to see a source as rows: a sheet, a data frame, or a text split at one separator.

    `native` has the value of each cell that was no text, where its text could be misread.
    """

    name: str
    rows: Sequence[Sequence[str]] = ()
    native: dict[str, Value] = field(default_factory=dict)
    separator: str | None = None

    def blocks(self) -> Iterator[Rows]:
        for start in range(0, len(self.rows), BLOCK_ROWS):
            rows = self.rows[start : start + BLOCK_ROWS]
            yield range(start + 1, start + len(rows) + 1), rows

    def blocks_as_written(self) -> Iterator[Rows]:
        return self.blocks()

    def whole_columns(self, places: Sequence[int], skipped: int, width: int) -> Columns | None:
        """Return these columns below line `skipped`, unless the rows need a look one by one."""
        return None

    def restrict_to(self, places: Sequence[int]) -> None:
        """Let the other columns stay unread, if the format allows that."""

    def filled_rows(self) -> Iterator[tuple[int, Cells]]:
        for lines, rows in self.blocks():
            for line, row in zip(lines, rows, strict=True):
                if any(cells := list(map(str.strip, row))):
                    yield line, cells

    def sample(self, size: int = _SAMPLE_ROWS) -> Iterator[tuple[int, Cells]]:
        """Yield the first filled rows, as far as they can be read."""
        try:
            yield from islice(self.filled_rows(), size)
        except TableError as error:
            # Reading the whole table reports a bad row, if this is the grid that is chosen.
            if error.code != "bad-table":
                raise

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The marks that plainly stand before decimals in the first rows, in any column."""
        cells = (cell for _, cells in self.sample(_SURVEYED_ROWS) for cell in cells)
        return {found[1] or found[2] for found in map(_HAS_DECIMALS.fullmatch, cells) if found}

    def error(self, line: int, cause: object) -> TableError:
        return TableError(f"{self.name}:{line}: {cause}")
