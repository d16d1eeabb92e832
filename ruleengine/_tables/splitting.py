"""Splits a regular CSV text into columns, in array operations.

It is regular if each line is one row of the full width, and quotes only enclose whole cells.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Texts = NDArray[np.bytes_]
_CHUNK_BYTES = 1 << 18
_LONGEST_CELL = 100  # all cells of a column take the room of its longest
_NEWLINE, _QUOTE = b'\n"'


def split_columns(
    data: bytes, start: int, separator: str, has_quotes: bool, width: int, places: Sequence[int]
) -> list[Texts] | None:
    """Return some columns' stripped cells from `start` on, or None if the text is not regular."""
    tail = data[-_CHUNK_BYTES:]  # where a spreadsheet leaves rows of empty cells
    last_cell = len(data) - len(tail) + len(tail.rstrip(b" \r\n" + separator.encode()))
    end = data.find(b"\n", last_cell) + 1 or len(data)
    chunks = []
    while start < end:
        stop = data.find(b"\n", start + _CHUNK_BYTES, end) + 1 or end
        text = data[start:stop]
        text = (text.replace(b"\r\n", b"\n") if b"\r" in text else text).removesuffix(b"\n")
        if b"\r" in text or b"\0" in text:
            return None
        chunk = _split(text, ord(separator), has_quotes and b'"' in text, width, places)
        if chunk is None:
            return None
        chunks.append(chunk)
        start = stop
    return list(map(np.concatenate, zip(*chunks, strict=True))) or None


def _split(
    text: bytes, separator: int, has_quotes: bool, width: int, places: Sequence[int]
) -> list[Texts] | None:
    chars = np.frombuffer(text + b"\n" + bytes(_LONGEST_CELL), np.uint8)
    is_newline, is_separator = chars == _NEWLINE, chars == separator
    if has_quotes:
        is_separator &= ~np.logical_xor.accumulate(chars == _QUOTE)
    ends = np.flatnonzero(is_separator | is_newline)
    rows = np.count_nonzero(is_newline)
    if len(ends) != rows * width or not is_newline[ends[width - 1 :: width]].all():
        return None
    starts = np.append(0, ends[:-1] + 1)
    if has_quotes:
        is_quoted = (chars[starts] == _QUOTE) & (chars[ends - 1] == _QUOTE) & (ends - starts > 1)
        if 2 * np.count_nonzero(is_quoted) != text.count(b'"'):
            return None
        starts, ends = starts + is_quoted, ends - is_quoted
    columns = []
    for place in places:
        lengths = ends[place::width] - starts[place::width]
        if (longest := int(lengths.max(initial=1))) > _LONGEST_CELL:
            return None
        cells = sliding_window_view(chars, longest)[starts[place::width]]
        cells *= np.arange(longest, dtype=np.uint8) < lengths.astype(np.uint8)[:, None]
        column = cells.view(f"S{longest}")[:, 0]
        columns.append(np.strings.strip(column) if b" " in text else column)
    return columns
