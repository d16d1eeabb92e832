"""Reads a CSV or TSV file, plain or gzipped, as people and spreadsheets save it."""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from .._diagnostics import Error, did_you_mean
from .._limits import MAX_TABLE_ROWS

_SEPARATORS = "\t;,"  # where two fit, the first is taken, since it is the rarer in a cell
_SAMPLE_ROWS, _SAMPLE_CHARACTERS, _MAX_CHARACTERS = 50, 1 << 20, 1 << 31
Cells = list[str]


class TableError(Error):
    """`code` is that of the diagnostic."""

    def __init__(self, message: str, code: str = "bad-table") -> None:
        super().__init__(message)
        self.code = code


def read_text(path: Path) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            parts, lines = list[str](), 0
            while part := str(file.read(_SAMPLE_CHARACTERS)):
                parts.append(part)
                lines += part.count("\n")
                if lines > MAX_TABLE_ROWS + 1 or len(parts) * _SAMPLE_CHARACTERS > _MAX_CHARACTERS:
                    limit = f"{MAX_TABLE_ROWS:,} rows or {_MAX_CHARACTERS:,} characters"
                    raise TableError(f"{path} passes the limit of {limit}", "too-large")
            return "".join(parts)
    except UnicodeDecodeError:
        raise TableError(f"{path} is not UTF-8; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise TableError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None


def header_key(header: object) -> str:
    """Letter case, and spaces or hyphens for underscores, do not matter in a header."""
    words = re.split(r"[\s_-]+", unicodedata.normalize("NFC", str(header)).casefold().strip())
    return "_".join(words)


class Table:
    """Iterating gives each filled row below the header: its first line, and its stripped cells."""

    def __init__(self, path: Path) -> None:
        self.path, self.text = path, read_text(path)
        stated = re.match(r'\s*"?sep=(.)"?[,;\t]*\n', self.text, re.IGNORECASE)
        self.separators = stated[1] if stated else _SEPARATORS
        self.separator = self.separators[-1]
        self.last_skipped = self.text.count("\n", 0, stated.end()) if stated else 0
        self.header: Cells = []
        self.width, self.pads = 0, False

    def error(self, line: int, cause: object) -> TableError:
        return TableError(f"{self.path}:{line}: {cause}")

    def with_header(self, missing: Callable[[Cells], Sequence[str]], pads: bool = False) -> "Table":
        """Find the header: the first row of which `missing` names no column.

        With `pads`, a row may leave out its last cells.
        """
        rows = [
            (len(missing(list(map(header_key, cells)))), line, -len(cells), separator, cells)
            for separator in self.separators
            for line, cells in self._sample(separator)
        ]
        if not rows:
            self._sample(self.separator, strict=True)
            raise self.error(1, f"no header; expected the column `{missing([])[0]}`")
        lacking, self.last_skipped, _, self.separator, cells = min(rows)
        if lacking:
            name = missing(keys := list(map(header_key, cells)))[0]
            advice = did_you_mean(name, keys, f"the header seems to be {', '.join(cells)[:80]!r}")
            raise self.error(self.last_skipped, f"no column `{name}`{advice}")
        self.header, self.width, self.pads = cells, len(cells), pads
        return self

    def without_header(self, width: int) -> "Table":
        def fitting(separator: str) -> tuple[int, int]:
            rows = [cells for _, cells in self._sample(separator)]
            exactly = sum(len(cells) >= width and not any(cells[width:]) for cells in rows)
            return exactly, sum(len(cells) > 1 for cells in rows)

        self.separator, self.width = max(self.separators, key=fitting), width
        if width == 1:
            # Splitting nothing would fit best, and would hide a second column.
            self.separator = max(self.separators, key=lambda each: fitting(each)[1])
        return self

    def column(self, name: str) -> int | None:
        places = [n for n, cell in enumerate(self.header) if header_key(cell) == header_key(name)]
        if len(places) > 1:
            raise self.error(self.last_skipped, f"two columns are called `{name}`; rename one")
        return places[0] if places else None

    def __iter__(self) -> Iterator[tuple[int, Cells]]:
        width, header, is_first = self.width, self.header, True
        for line, cells in self._rows(self.text, self.separator):
            if len(cells) != width:
                if any(cells[width:]) or (len(cells) < width and not self.pads):
                    cause = f"expected {width} column{'s' * (width != 1)}, got {len(cells)}"
                    may_be_title = is_first and not header and len(cells) == 1
                    raise self.error(line, cause + "; if it is a title, remove it" * may_be_title)
                cells = [*cells, *[""] * width][:width]
            if is_first and not header and width > 1 and not any(cells[1:]):
                raise self.error(line, "only the first cell is filled; if it is a title, remove it")
            is_first = False
            if cells != header:
                yield line, cells

    def _sample(self, separator: str, strict: bool = False) -> list[tuple[int, Cells]]:
        rows = []
        with suppress(*() if strict else (TableError,)):
            for row in islice(self._rows(self.text[:_SAMPLE_CHARACTERS], separator), _SAMPLE_ROWS):
                rows.append(row)
        return rows

    def _rows(self, text: str, separator: str) -> Iterator[tuple[int, Cells]]:
        lines = io.StringIO(text)
        for _ in range(skipped := self.last_skipped):
            lines.readline()
        reader, done = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 0
        try:
            for cells in reader:
                if any(cells := list(map(str.strip, cells))):
                    yield skipped + done + 1, cells
                done = reader.line_num
        except csv.Error as error:
            advice = "; is a quote left open, or followed by more text?" * (
                "field" not in str(error)
            )
            raise self.error(skipped + done + 1, f"{error}{advice}") from None
