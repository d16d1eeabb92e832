"""Recognises the keys and facts of samples that have been read before, as in each later epoch."""

import io
import pickle
from collections.abc import Callable, Hashable
from datetime import date, datetime
from fractions import Fraction
from typing import Any, TypeVar

from .._cache import Cache
from .._values import Term

Read = TypeVar("Read")
# What has been read takes about this many times the bytes of its pickle.
_BYTES_FOR_A_BYTE = 12


class _PlainPickler(pickle.Pickler):
    """Its bytes tell 1 from 1.0 and from True, which `==` does not. They are never loaded."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Term:
            return Term, (value.name, value.arguments)
        if type(value) in (type, Fraction, date, datetime):
            return NotImplemented
        raise pickle.PicklingError


def read_once(
    cache: Cache, subject: Hashable, samples: Any, read: Callable[[], list[Read]]
) -> list[Read]:
    """Return what `read` gives for each of the samples, without calling it if all are known."""
    marks = _marks(samples) if type(samples) in (list, tuple) else None
    if not marks:
        return read()
    found: list[Any] = [cache.get((subject, mark)) for mark in marks]
    if None in found:
        found = read()
        for mark, own in zip(marks, found, strict=True):
            cache.put((subject, mark), own, _BYTES_FOR_A_BYTE * len(mark))
    return found


def _marks(samples: Any) -> list[bytes] | None:
    """Return None if they hold anything but plain values."""
    marks, written = [], io.BytesIO()
    pickler = _PlainPickler(written)
    pickler.fast = True  # so that equal values give equal bytes
    try:
        for sample in samples:
            written.seek(0)
            pickler.dump(sample)
            written.truncate()
            marks.append(written.getvalue())
    except (pickle.PicklingError, ValueError, RecursionError):
        return None
    return marks
