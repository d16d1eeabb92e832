"""Takes the columns of a data frame as they are typed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from .cells import RawColumn, as_text
from .files import TableError, refuse_many_rows
from .grid import BLOCK_ROWS, Columns, Grid, Rows

Named = list[tuple[object, Any]]  # in order, since two columns may have one name


def is_frame(source: object) -> bool:
    is_lazy = hasattr(type(source), "collect_schema")  # which warns if it is asked for `columns`
    return is_lazy or isinstance(source, Mapping) or hasattr(source, "columns")


def is_indexed_series(source: Any) -> bool:
    """Whether it is a pandas Series of single values with a named index, as `groupby` gives."""
    is_series = hasattr(type(source), "iloc") and source.ndim == 1
    return is_series and any(source.index.names) and not isinstance(next(iter(source), 0), tuple)


class FrameGrid(Grid):
    """Its rows have the lines that they would have in a CSV file.

    `width` is that of a table that is read by position. Its headers are then no row.
    """

    def __init__(
        self, name: str, headers: Sequence[object], column: Callable[[int], Any], width: int | None
    ) -> None:
        super().__init__(name)
        self.headers, self.skipped = list(map(str, headers)), int(width is None)
        self._own_column, self.column = column, cache(self._read)

    def _read(self, place: int) -> RawColumn:
        try:
            return _raw(self._own_column(place))
        except (ValueError, OverflowError, NotImplementedError) as error:
            if isinstance(error, TableError):
                raise
            raise TableError(f"{self.name}: cannot read `{self.headers[place]}`: {error}") from None

    def blocks(self) -> Iterator[Rows]:
        if self.skipped:
            yield [1], [self.headers]
        columns = [self.column(place).cells for place in range(len(self.headers))]
        spelt = cache(partial(as_text, native=self.native))
        for start in range(0, len(columns[0]) if columns else 0, BLOCK_ROWS):
            rows = np.arange(start, min(start + BLOCK_ROWS, len(columns[0])))
            cells = (map(spelt, column.take(rows).tolist()) for column in columns)
            yield (rows + self.skipped + 1).tolist(), list(zip(*cells, strict=True))

    def whole_columns(self, places: Sequence[int], skipped: int, width: int) -> Columns | None:
        if skipped != self.skipped or width != len(self.headers):
            return None
        columns = list(map(self.column, places))
        lines = range(skipped + 1, skipped + 1 + len(columns[0]))
        is_blank = np.ones(len(lines), bool)
        for place in dict.fromkeys([*places, *range(width)]):
            is_blank &= self.column(place).is_empty()
            if not is_blank.any():
                return lines, columns
        return np.array(lines)[~is_blank].tolist(), [column.take(~is_blank) for column in columns]


def frame_grid(frame: Any, name: str, width: int | None) -> FrameGrid:
    index, columns = _named_columns(frame, name)
    named = with_index(index, columns, width)
    for header, column in named:
        if isinstance(column, str) or not hasattr(column, "__len__"):
            raise TableError(f"{name}: expected `{header}` to be a column, got {column!r:.60}")
        if len(column) != len(named[0][1]):
            raise TableError(f"{name}: `{header}` and `{named[0][0]}` differ in length")
        refuse_many_rows(name, len(column))
    return FrameGrid(name, [header for header, _ in named], lambda place: named[place][1], width)


def with_index(index: Named, columns: Named, width: int | None) -> Named:
    """The named levels of an index come first, unless the columns alone fill the table."""
    headers = [header for header, _ in columns]
    levels = [(name, level) for name, level in index if name and name not in headers]
    return columns if len(columns) == width else levels + columns


def _named_columns(frame: Any, name: str) -> tuple[Named, Named]:
    """Return the levels of a frame's index, and its columns."""
    if isinstance(frame, Mapping):
        return [], list(frame.items())
    if hasattr(type(frame), "column_names"):
        return [], list(zip(frame.column_names, frame.columns, strict=True))
    if hasattr(type(frame), "iloc"):
        levels = enumerate(frame.index.names)
        index = [
            (level, frame.index.get_level_values(n).to_series()) for n, level in levels if level
        ]
        return index, list(frame.items())
    import narwhals

    wrapped = narwhals.from_native(frame, pass_through=True)
    if wrapped is frame and not isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame):
        return [], [(header, frame[header]) for header in frame.columns]
    if isinstance(wrapped, narwhals.LazyFrame):
        wrapped = wrapped.collect()
    return [], [(series.name, series) for series in wrapped.iter_columns()]


def _raw(column: Any) -> RawColumn:
    if isinstance(column, RawColumn):
        return column
    if isinstance(column, list | tuple | Mapping):
        return RawColumn.of(column.values() if isinstance(column, Mapping) else column)
    if isinstance(column, np.ma.MaskedArray) and column.ndim == 1:
        return RawColumn(column.compressed(), np.ma.getmaskarray(column))
    if type(column) is np.ndarray and column.ndim == 1 and column.dtype.kind in "biufmMOU":
        return RawColumn(column)
    if hasattr(column, "to_pylist") and not hasattr(column, "chunks"):
        column = import_module("pyarrow").chunked_array([column])
    import narwhals

    series = narwhals.from_native(column, series_only=True, pass_through=True)
    if not isinstance(series, narwhals.Series):
        return RawColumn.of(column)
    is_null = series.is_null().to_numpy()
    filled = series.drop_nulls() if is_null.any() else series
    # NumPy has no type for these, and a library may put floats or bytes in their place.
    own_types = (
        narwhals.Decimal,
        narwhals.Int128,
        narwhals.UInt128,
        narwhals.Struct,
        narwhals.Unknown,
    )
    is_own = series.dtype in own_types
    array = np.fromiter(filled.to_list(), object) if is_own else filled.to_numpy()
    if array.ndim > 1:
        array = np.fromiter(array, object)
    return RawColumn(array, is_null if is_null.any() else None)
