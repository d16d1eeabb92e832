"""Turns a data frame into the text that a CSV file of the same data would hold."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from .._values import Term, Value, exact, from_python, is_missing, show
from .files import TableError, refuse_many_rows
from .grid import Cells, Grid

_MICROSECOND = timedelta(microseconds=1)
_SINGLE_PRECISION = ("float32", "float", "float[pyarrow]")  # in pandas, Polars and Arrow


def is_frame(source: object) -> bool:
    return isinstance(source, Mapping) or _is_lazy(source) or hasattr(source, "columns")


def _is_lazy(frame: object) -> bool:
    return hasattr(type(frame), "collect_schema") and hasattr(type(frame), "collect")


def frame_grid(frame: Any, name: str, with_header: bool) -> Grid:
    """Rows are numbered as the lines of that file would be."""
    grid, named = Grid(name), _named_columns(frame, with_header)
    for header, column in named:
        if isinstance(column, str) or not hasattr(column, "__len__"):
            raise TableError(f"{name}: expected `{header}` to be a column, got {column!r:.60}")
        if len(column) != len(named[0][1]):
            raise TableError(f"{name}: `{header}` and `{named[0][0]}` differ in length")
        refuse_many_rows(name, len(column))
    rows = zip(*(as_text(_items(column), grid.native) for _, column in named), strict=True)
    headers: Sequence[str] = [str(header) for header, _ in named]
    grid.rows = [headers, *rows] if with_header else list(rows)
    return grid


def _named_columns(frame: Any, with_index: bool) -> list[tuple[object, Any]]:
    """Two columns may have one name, so each library is asked for them in order."""
    if isinstance(frame, Mapping):
        return list(frame.items())
    if _is_lazy(frame):
        frame = frame.collect()
    if hasattr(type(frame), "column_names"):
        return list(zip(frame.column_names, frame.columns, strict=True))
    if hasattr(type(frame), "iloc"):
        levels = [n for n in frame.index.names if with_index and n and n not in frame.columns]
        return [*((level, frame.index.get_level_values(level)) for level in levels), *frame.items()]
    return [(header, frame[header]) for header in frame.columns]


def _items(column: Any) -> Iterable[Any]:
    items: Iterable[Any] = column.values() if isinstance(column, Mapping) else column
    if hasattr(column, "to_pylist"):
        items = column.to_pylist()
    elif hasattr(column, "to_list"):
        items = column.to_list()
    if str(getattr(column, "dtype", getattr(column, "type", ""))).lower() not in _SINGLE_PRECISION:
        return items
    import numpy as np

    return [None if is_missing(item) else np.float32(item) for item in items]


def as_text(items: Iterable[Any], native: dict[str, Value]) -> Cells:
    """Adds to `native` the values that their text does not give back for sure."""
    return [
        item if type(item) is str else str(item) if type(item) is int else _text(item, native)
        for item in items
    ]


def _text(item: Any, native: dict[str, Value]) -> str:
    if is_missing(item):
        return ""
    if getattr(getattr(item, "dtype", None), "kind", "") == "m":
        item = item.astype("timedelta64[us]").item()
    if isinstance(item, timedelta):  # a number of days, as the difference of two dates is
        item = exact(Fraction(item // _MICROSECOND, timedelta(days=1) // _MICROSECOND))
    is_numpy_float = getattr(getattr(item, "dtype", None), "kind", "") == "f" and not item.ndim
    if isinstance(item, float | Decimal) or is_numpy_float:
        return _decimal(item, native)
    try:
        value = from_python(item)
    except (ValueError, OverflowError):
        return str(item)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Fraction | tuple | Term):
        native[show(value)] = value
        return show(value)
    return str(value)


def _decimal(number: Any, native: dict[str, Value]) -> str:
    text = str(number).removesuffix(".0")
    if text[-4:-3] == "." and text[-3:].isdigit():
        native[text] = from_python(number)  # as text, 1.125 could also mean 1125
    return text
