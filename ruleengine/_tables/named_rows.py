"""Lists the rows that Python gives, and the names of their cells if they have any."""

import dataclasses
import io
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from .._limits import MAX_TABLE_ROWS
from .cells import items_of
from .files import TableError, refuse_many_rows

_PLAIN_ROWS = frozenset([tuple, list])


def is_listing(source: object) -> bool:
    """The lines of an open file are no rows."""
    is_iterable = np.iterable(source) and not isinstance(source, io.IOBase)
    return is_iterable or hasattr(source, "fetchmany")


def named_rows(source: Any, name: str) -> tuple[list[str] | None, list[Any]]:
    """Return the names that the cells have, and the rows.

    A value alone may stand for a row of one.
    """
    names = None
    if type(source) not in _PLAIN_ROWS:
        names, source = _opened(source)
    rows = list(islice(source, MAX_TABLE_ROWS + 1))
    refuse_many_rows(f"`{name}`", len(rows))
    if _PLAIN_ROWS.issuperset(map(type, rows)):
        return names, rows
    if all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(key for row in rows for key in row))
        return list(map(str, names)), [Record(map(row.get, names)) for row in rows]
    pairs = list(map(_named, rows))
    own_names = dict.fromkeys(own for own, _ in pairs)
    if len(own_names) > 1 and len(set(filter(None, own_names))) > 1:
        raise TableError(f"the rows of `{name}` have different fields; give all the same ones")
    first = next(filter(None, own_names), None)
    return names or (list(first) if first else None), [row for _, row in pairs]


class Record(tuple[Any, ...]):
    """The cells of a row that was a dict. As in a frame, their text is yet to be read."""


def _opened(source: Any) -> tuple[list[str] | None, Iterable[Any]]:
    if hasattr(source, "fetchmany"):
        names = [each[0] for each in getattr(source, "description", None) or ()]
        return names or None, source if isinstance(source, Iterable) else source.fetchall()
    if isinstance(source, np.ndarray):
        if names := list(source.dtype.names or ()):
            return names, zip(*(items_of(source[field]) for field in names), strict=True)
        return None, items_of(source)
    if hasattr(source, "is_floating_point") and not source.requires_grad:
        if str(source.dtype) == "torch.bfloat16":  # which NumPy lacks
            return None, source.cpu()
        return None, items_of(source.cpu().numpy())
    return None, source


def _named(row: Any) -> tuple[tuple[str, ...] | None, Sequence[Any]]:
    if hasattr(row, "_fields"):
        return tuple(row._fields), row
    if hasattr(row, "keys") and not isinstance(row, Mapping):  # of `sqlite3`, or a pandas Series
        return tuple(map(str, row.keys())), list(row)
    if dataclasses.is_dataclass(row) and type(row).__module__ != "ruleengine":
        fields = tuple(field.name for field in dataclasses.fields(row))
        return fields, [getattr(row, field) for field in fields]
    return None, row if isinstance(row, list | tuple) or getattr(row, "ndim", 0) > 0 else [row]


def as_frame(source: object, name: str) -> Mapping[str, Sequence[Any]]:
    names, rows = named_rows(source, name) if is_listing(source) else (None, [])
    if names is None:
        wanted = "a table's path, a data frame or rows that have names"
        raise TableError(f"expected {wanted}, got {type(source).__name__}")
    return frame_of(names, rows)


def frame_of(names: Sequence[str], rows: Sequence[Any]) -> Mapping[str, Sequence[Any]]:
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}
