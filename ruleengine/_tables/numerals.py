"""Reads a whole array of plain numbers at once, as machine integers."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .vectors import MOST_DIGITS, Integers, Scaled, repeated_rows

_NUMERAL = re.compile(rb"-?[0-9]+([.,][0-9]+)?")
_FLOAT_DIGITS = 15  # no two decimals of so many digits are the same float
_ZERO, _MINUS = b"0-"


class Numerals(NamedTuple):
    """`mark` is the decimal mark of a text that has one. `padded` are the rows such as `2.50`."""

    numbers: Scaled
    mark: str = ""
    padded: Integers = np.empty(0, np.intp)


def read_numerals(array: NDArray[Any]) -> Numerals | None:
    """Return None if any cell needs a look of its own, as `007`, `1.500` and `1e9` do."""
    if not len(array):
        return None
    if array.dtype.kind in "iu":
        fits = max(int(array.max()), -int(array.min())) < 10**MOST_DIGITS
        return Numerals(Scaled(array.astype(np.int64))) if fits else None
    if array.dtype == np.float64:
        return _of_floats(array)
    if array.dtype.kind == "O" and _are_short_texts(array):
        array = array.astype("S")
    is_text = array.dtype.kind == "S" and array.itemsize <= MOST_DIGITS + 2
    return _of_texts(array) if is_text and _NUMERAL.fullmatch(array[0]) else None


def _are_short_texts(items: NDArray[Any]) -> bool:
    if type(items[0]) is not str or not _NUMERAL.fullmatch(items[0].encode(errors="replace")):
        return False
    is_text = {str}.issuperset(map(type, items))
    return is_text and max(map(len, items)) <= MOST_DIGITS + 2 and all(map(str.isascii, items))


def _of_floats(floats: NDArray[np.float64]) -> Numerals | None:
    largest = float(np.abs(floats).max())
    for places in range(_FLOAT_DIGITS):
        if not largest * 10**places < 10**_FLOAT_DIGITS:
            break
        numerators = np.rint(floats * 10**places)
        if (numerators / 10**places == floats).all():
            return Numerals(Scaled(numerators.astype(np.int64), 10**places))
    return None


def _of_texts(texts: NDArray[np.bytes_]) -> Numerals | None:
    count = len(texts)
    chars = np.ascontiguousarray(texts).view(np.uint8).reshape(count, -1).T
    is_negative = chars[0] == _MINUS
    numerators, last = np.zeros(count, np.int64), np.zeros(count, np.uint8)
    whole, places, marks = (np.zeros(count, np.int8) for _ in range(3))
    starts_with_zero, found_marks = np.zeros(count, bool), set[int]()
    for position, column in enumerate(map(np.ascontiguousarray, chars)):
        digit = column - np.uint8(_ZERO)
        is_digit = digit < 10
        is_other = ~is_digit & (column != 0) & ~(is_negative & (position == 0))
        if is_other.any():
            others = column[is_other]
            found_marks |= {int(others.min()), int(others.max())}
            marks += is_other
        starts_with_zero |= (digit == 0) & (whole == 0)
        whole += is_digit & (marks == 0)
        places += is_digit & (marks > 0)
        numerators *= 1 + np.uint8(9) * is_digit
        numerators += digit * is_digit
        last = np.where(is_digit, digit, last)
    mark, most_places = bytes(found_marks).decode("latin-1"), int(places.max())
    is_odd = (whole == 0) | (starts_with_zero & (whole > 1)) | (marks != (places > 0))
    if mark not in ("", ".", ",") or is_odd.any() or whole.max() + most_places > MOST_DIGITS:
        return None
    if mark and not (marks & ((places != 3) | (whole > 3) | starts_with_zero)).any():
        return None  # each may as well part thousands
    np.negative(numerators, out=numerators, where=is_negative)
    if not mark:
        return Numerals(Scaled(numerators))
    numerators *= (10 ** np.arange(most_places + 1, dtype=np.int64))[most_places - places]
    numbers, ends_with_zero = Scaled(numerators, 10**most_places), (last == 0) & (marks > 0)
    if ends_with_zero.any() and places.min() < most_places and _has_twins(numbers, places):
        return None
    return Numerals(numbers, mark, np.flatnonzero(ends_with_zero & (places > 1)))


def _has_twins(numbers: Scaled, places: Integers) -> bool:
    """Whether one number is written in two ways, as `2.5` and `2.50` are."""
    later, firsts = repeated_rows([numbers])
    return bool((places[later] != places[firsts]).any())
