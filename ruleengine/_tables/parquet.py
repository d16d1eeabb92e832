"""Reads those columns of a Parquet file that are asked for, as the frame that it was saved from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .cells import RawColumn
from .files import library, refuse_many_bytes, refuse_many_rows, unreadable
from .frames import FrameGrid, with_index

PARQUET_ENDINGS = (".parquet", ".pq")
_SHORT_CELL = 100  # bytes; the limit on rows already bounds what such cells take


class ParquetGrid(FrameGrid):
    def __init__(self, path: Path, width: int | None) -> None:
        self.path, self.unpacked, self.unread = path, 0, set[int]()
        self.parquet, self.arrow = library("pyarrow.parquet", path), library("pyarrow", path)
        with self._opened() as file:
            self.metadata, self.schema = file.metadata, file.schema_arrow
        refuse_many_rows(path, self.metadata.num_rows)
        levels = (self.schema.pandas_metadata or {}).get("index_columns", [])
        names = [name for name in self.schema.names if name not in levels]
        columns = [(name, partial(self._stored, name)) for name in names]
        named = with_index(list(map(self._level, levels)), list(columns), width)
        super().__init__(str(path), [name for name, _ in named], lambda n: named[n][1](), width)

    def restrict_to(self, places: Sequence[int]) -> None:
        self.unread = set(range(len(self.headers))) - set(places)

    def _read(self, place: int) -> RawColumn:
        if place in self.unread:
            return RawColumn(np.full(self.metadata.num_rows, b"?"))
        return super()._read(place)

    @contextmanager
    def _opened(self, **options: Any) -> Iterator[Any]:
        try:
            with self.path.open("rb") as file:
                yield self.parquet.ParquetFile(file, **options)
        except (OSError, self.arrow.ArrowException) as error:
            raise unreadable(self.path, error) from None

    def _level(self, level: str | dict[str, Any]) -> tuple[object, Any]:
        """Of a range, pandas stores only the ends."""
        if isinstance(level, str):
            is_named = not level.startswith("__index_level_")
            return level if is_named else None, partial(self._stored, level)
        return level[
            "name"
        ], lambda: level["start"] + level["step"] * np.arange(self.metadata.num_rows)

    def _stored(self, name: str) -> Any:
        with self._opened(read_dictionary=self._measured(name)) as file:
            column = file.read([name]).column(0)
        inner = column
        while hasattr(inner.type, "value_field"):  # a list
            inner = inner.combine_chunks().flatten() if inner is column else inner.flatten()
        if self.arrow.types.is_dictionary(inner.type):
            texts = self._texts(inner.combine_chunks() if inner is column else inner)
            return texts if inner is column else column
        own_type = (self.schema.field(name).metadata or {}).get(b"ARROW:extension:name", b"")
        if getattr(column.type, "extension_name", own_type.decode()).startswith("pandas."):
            frame = library("pandas", self.path).read_parquet(self.path, columns=[name])
            return frame[name] if name in frame else frame.index.get_level_values(name).to_series()
        return column

    def _measured(self, name: str) -> list[str]:
        """Count what a column unpacks to, and return its parts that can be read as dictionaries.

        A long text that many rows repeat can then be measured without being copied.
        """
        paths: dict[str, bool] = {}
        for group in map(self.metadata.row_group, range(self.metadata.num_row_groups)):
            for number, leaf in enumerate(self.metadata.schema):
                if leaf.path == name or (
                    leaf.path.startswith(f"{name}.") and leaf.name != leaf.path
                ):
                    chunk = group.column(number)
                    in_lists = 8 * (chunk.num_values - group.num_rows)
                    self._count(
                        chunk.total_uncompressed_size + in_lists + leaf.length * chunk.num_values
                    )
                    is_delta = any(each.startswith("DELTA") for each in chunk.encodings)
                    paths[leaf.path] = paths.get(leaf.path, True) and not is_delta
        return [path for path, is_possible in paths.items() if is_possible]

    def _texts(self, column: Any) -> RawColumn:
        values = column.dictionary.to_numpy(zero_copy_only=False)
        codes = column.indices.drop_null().to_numpy()
        if values.dtype.kind == "O":
            beyond = np.array([len(value) - _SHORT_CELL for value in values], np.int64)
            self._count(int(beyond.clip(0)[codes].sum()))
        is_null = column.is_null().to_numpy(zero_copy_only=False)
        return RawColumn(values[codes], is_null if column.null_count else None)

    def _count(self, unpacked: int) -> None:
        self.unpacked += unpacked
        refuse_many_bytes(self.path, self.unpacked, self.path.stat().st_size)
