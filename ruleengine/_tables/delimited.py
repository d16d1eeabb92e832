"""Splits a CSV or TSV file into cells."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, islice
from pathlib import Path

import numpy as np

from .._limits import MAX_TABLE_BYTES
from .cells import RawColumn
from .files import read_utf8
from .grid import BLOCK_ROWS, Cells, Columns, Grid, Rows
from .splitting import split_columns

_SAMPLE_BYTES, _SAMPLE_LINES = 1 << 16, 50
_RULER = re.compile(rb"^[ |:+-]*---[ |:+-]*(?=\r?$)", re.MULTILINE)  # as in Markdown, and from psql


def text_grids(path: Path, width: int | None) -> list[Grid]:
    """Return a grid for each possible separator. Where several fit, the first is the likeliest."""
    data = read_utf8(path)
    start = data[:_SAMPLE_BYTES].decode("utf-8-sig", "ignore")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TABLE_BYTES))
    if stated := re.match(r'\s*"?sep=(.)"?[,;\t]*(?=[\r\n])', start, re.IGNORECASE):
        return [_DelimitedText(path, data, stated[1], skipped=len(stated[0].splitlines()))]
    # A comma between digits or before a space is often part of a cell. Any other seldom is.
    has_parting_comma = re.search(r"(?<!\d),(?! )|,(?![\d ])", start)
    separators = "\t,;|" if has_parting_comma else "\t;|,"
    if width == 1 or "|" not in start:
        separators = separators.replace("|", "")
    return [
        _DelimitedText(
            path, _RULER.sub(b"", data) if separator == "|" and "---" in start else data, separator
        )
        for separator in separators
    ]


class _DelimitedText(Grid):
    separator: str

    def __init__(self, path: Path, data: bytes, separator: str, skipped: int = 0) -> None:
        super().__init__(str(path), separator=separator)
        self.data, self.skipped = data, skipped
        self.is_named_tsv = ".tsv" in path.name.lower()

    def _lines(self) -> Iterator[str]:
        text = io.TextIOWrapper(io.BytesIO(self.data), encoding="utf-8-sig")
        return islice(text, self.skipped, None)

    @cached_property
    def _has_plain_quotes(self) -> bool:
        """A spreadsheet quotes cells in a TSV file, but most programs write a quote as any letter.

        They did if every line with a quote is a whole row, and some are not so as quoted cells.
        """
        if self.separator != "\t" or b'"' not in self.data:
            return False
        first = islice(filter(str.strip, self._lines()), _SAMPLE_LINES)
        [(tabs, _)] = Counter(line.count("\t") for line in first).most_common(1) or [(0, 0)]
        if not tabs and not self.is_named_tsv:
            return False
        quoted = [line for line in self._lines() if '"' in line]
        if any(line.count("\t") != tabs for line in quoted):
            return False
        try:
            rows = csv.reader(quoted, delimiter="\t", skipinitialspace=True, strict=True)
            return list(map(len, rows)) != [tabs + 1] * len(quoted)
        except csv.Error:
            return True

    def whole_columns(self, places: Sequence[int], skipped: int, width: int) -> Columns | None:
        start = len(codecs.BOM_UTF8) if self.data.startswith(codecs.BOM_UTF8) else 0
        skipped = max(skipped, self.skipped)
        for _ in range(skipped):
            start = self.data.find(b"\n", start) + 1 or len(self.data)
        above = self.data[:start]
        if above.count(b"\r") != above.count(b"\r\n") or not self.separator.isascii():
            return None
        has_quotes = not self._has_plain_quotes
        columns = split_columns(self.data, start, self.separator, has_quotes, width, places)
        if not columns or np.logical_and.reduce([column == b"" for column in columns]).any():
            return None
        # Files that were joined repeat their header.
        header = dict(self.sample()).get(skipped)
        if header and (columns[0] == header[places[0]].encode()).any():
            return None
        return range(skipped + 1, skipped + 1 + len(columns[0])), list(map(RawColumn, columns))

    def blocks(self) -> Iterator[Rows]:
        return self._blocks(is_exact=False)

    def blocks_as_written(self) -> Iterator[Rows]:
        return self._blocks(is_exact=True)

    def _blocks(self, is_exact: bool) -> Iterator[Rows]:
        reader = csv.reader(
            self._lines(),
            delimiter=self.separator,
            skipinitialspace=not is_exact,
            strict=not is_exact,
            quoting=csv.QUOTE_NONE if self._has_plain_quotes else csv.QUOTE_MINIMAL,
        )
        while True:
            first, rows = self.skipped + reader.line_num + 1, list[Cells]()
            try:
                rows.extend(islice(reader, BLOCK_ROWS))
            except csv.Error as error:
                *lines, failed = _starts(first, rows)
                if rows:
                    yield lines, rows
                advice = "is a quote left open, or followed by more text?"
                raise self.error(failed, f"{error}; {advice}") from None
            if not rows:
                return
            lines_read = range(first, self.skipped + reader.line_num + 1)
            yield lines_read if len(lines_read) == len(rows) else _starts(first, rows)[:-1], rows


def _starts(first: int, rows: list[Cells]) -> list[int]:
    """Return the line on which each row begins, and the line after them."""
    return list(accumulate((1 + "".join(row).count("\n") for row in rows), initial=first))
