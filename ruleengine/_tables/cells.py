"""Cells before their column has a type: text that is yet to be read, or a value that was typed."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._values import Boolean, UnfitDateError, Value, from_python, is_missing, show_decimal
from .vectors import Coded, Integers, first_rows, interned

Cell = Value  # an empty one is ""
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class UnfitDate(str):
    """The text of a typed date that no value can hold."""

    cause: str


def cell_of(item: Any) -> Cell:
    """What is no value, such as a pandas `Period`, is taken as its text."""
    if type(item) is str:
        return item
    if is_missing(item):
        return ""
    try:
        value = from_python(item)
    except UnfitDateError as error:
        unfit = UnfitDate(item)
        unfit.cause = str(error)
        return unfit
    except (ValueError, OverflowError):
        return str(item)
    return str(value) if isinstance(value, Boolean) else value


def as_text(cell: Cell, native: dict[str, Value]) -> str:
    """Spell a cell. `native` is given each value that its text might not give back."""
    if isinstance(cell, str):
        return str(cell)
    text = show_decimal(cell)
    if not isinstance(cell, int) and not hasattr(cell, "isoformat"):
        native[text] = cell
    return text


def items_of(array: NDArray[Any]) -> Iterable[Any]:
    """As Python's, a narrow float would show more digits, and a date might be a count."""
    if array.dtype.kind == "M":
        coarse = array.astype("datetime64[us]")
        items = coarse.tolist()
        is_whole = (coarse.astype(array.dtype) == array).all() and array.ndim == 1
        return items if is_whole and int not in map(type, items) else array
    is_narrow = array.dtype.kind == "f" and array.itemsize != 8
    return array if is_narrow or array.dtype.kind == "m" else array.tolist()


def strip(cell: Cell) -> Cell:
    return cell.strip() if type(cell) is str else cell


def _first_texts(texts: NDArray[np.bytes_]) -> Integers:
    """As `first_rows`. Sorting a hash of each text is much quicker than sorting the texts."""
    words = texts.astype(f"S{-(-texts.itemsize // 8) * 8}").view(np.uint64).reshape(len(texts), -1)
    hashes = words[:, 0]
    for word in words.T[1:]:
        hashes = (hashes ^ (hashes >> 31)) * _ODD_MULTIPLIER + word
    firsts = first_rows(hashes)
    return firsts if (words[firsts] == words).all() else first_rows(texts)


class RawColumn:
    """One column of a source. `array` holds UTF-8 bytes, machine numbers, or Python's objects.

    It has an entry for each row, except those where `is_null`.
    """

    def __init__(self, array: NDArray[Any], is_null: NDArray[np.bool_] | None = None) -> None:
        self.array, self.is_null = array, is_null

    @classmethod
    def of(cls, items: Iterable[Any]) -> "RawColumn":
        return cls(np.fromiter(items, object))

    def __len__(self) -> int:
        return len(self.array if self.is_null is None else self.is_null)

    @cached_property
    def cells(self) -> Coded:
        """Each distinct item becomes a cell once. No text but the empty one is there twice."""
        array, kind = self.array, self.array.dtype.kind
        distinct: list[Any]
        if kind == "O" or not len(array):
            is_text = {str}.issuperset(map(type, array))
            codes, distinct = interned(array if is_text else map(cell_of, array))
        else:
            firsts = _first_texts(array) if kind == "S" else first_rows(array)
            is_first = firsts == np.arange(len(array))
            codes = (np.cumsum(is_first, dtype=np.int32) - 1)[firsts]
            convert = bytes.decode if kind == "S" else cell_of
            distinct = list(map(convert, items_of(array[is_first])))
        stripped = list(map(strip if kind != "S" else str.strip, distinct))
        if stripped != distinct:
            merged, distinct = interned(stripped)
            codes = merged[codes]
        if self.is_null is None:
            return Coded(codes, distinct)
        with_nulls = np.full(len(self), len(distinct))
        with_nulls[~self.is_null] = codes
        return Coded(with_nulls, [*distinct, ""])

    def text_at(self, row: int) -> str:
        if self.array.dtype.kind == "S":
            return str(self.array[row].decode().strip())
        if self.array.dtype.kind in "iuf" and self.is_null is None:
            return as_text(cell_of(self.array[row]), {})
        return as_text(self.cells.at(row), {})

    def words(self) -> str:
        """Return the distinct cells, one on each line, unless none of them can be a word."""
        kind = self.array.dtype.kind
        if kind in "biufmM" or (kind == "S" and self.array.view(np.uint8).max() <= ord("9")):
            return ""
        return "\n".join(map(str, self.cells.values))

    def is_empty(self) -> NDArray[np.bool_]:
        array = self.array

        if array.dtype.kind in "iuf":
            is_empty = np.isnan(array)
        elif array.dtype.kind == "S":
            is_empty = array == b""
        else:
            cells = self.cells
            empty = [n for n, cell in enumerate(cells.values) if type(cell) is str and not cell]
            return np.isin(cells.codes, empty)
        if self.is_null is None:
            return np.asarray(is_empty)
        with_nulls: NDArray[np.bool_] = self.is_null.copy()
        with_nulls[~self.is_null] = is_empty
        return with_nulls

    def take(self, is_kept: NDArray[np.bool_]) -> "RawColumn":
        if is_kept.all():
            return self
        if self.is_null is None:
            return RawColumn(self.array[is_kept])
        return RawColumn(self.array[is_kept[~self.is_null]], self.is_null[is_kept])
