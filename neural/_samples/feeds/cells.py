"""Inputs whose network reads one cell at a time: a text, a picture or an array."""

import hashlib
import math
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import nn

from .... import DeclaredInput, Error
from ...._tables.words import is_missing_mark
from ...networks._cells import FeatureReader, PretrainedReader, WordBag
from ...networks._hub import reads_pictures
from ...networks._pretrained_pictures import PretrainedPictureReader
from ...networks._vision import PictureReader
from ..columns import series_of
from ..pictures import KEPT_BYTES, Levels, Pictures
from ..sheet import Sheet
from ..survey import ARRAY, PICTURE, TEXT, file_kind
from .base import Cells, NetworkFeed

_SURVEYED, _FITTED = 200, 1_000
_LONGEST_QUOTE = 400


def quoted(text: str) -> str:
    text = " ".join(text.split())
    return f'"{text}"' if len(text) <= _LONGEST_QUOTE else f'"{text[:_LONGEST_QUOTE]}…"'


@dataclass(eq=False)
class CellFeed(NetworkFeed):
    """`cell_shape` is that of a picture or an array, as its network gets it."""

    cell_shape: tuple[int, ...] = ()

    @classmethod
    def surveyed(cls, declared: DeclaredInput, sheet: Sheet) -> Self:
        [series] = series_of(declared)
        places = sheet.columns.places[series]
        cells = [row[place] for row in sheet.rows.values() for place in places]
        paths = [File(cell, sheet.folder).path for cell in cells if file_kind(cell) == cls.kind]
        return cls(declared, sheet.columns.is_whole(series), **cls._fields_for(paths))

    @classmethod
    def _fields_for(cls, paths: Sequence[Path]) -> dict[str, Any]:
        return {}

    @property
    def sharing(self) -> Hashable:
        if not self.declared.classes:
            return self.name
        # As text, since Python takes the classes 0 and 1 for false and true.
        return self.kind, self.cell_shape, repr(self.declared.classes), *self.shape

    def read(self, sheet: Sheet) -> dict[int, Cells]:
        [places] = self._places(sheet)
        return self._by_line(sheet, places, [self.reading(sheet, places)] * len(places))

    @abstractmethod
    def reading(self, sheet: Sheet, places: Sequence[int]) -> dict[str, Any]:
        """Map each cell of these columns to what is kept of it, or to None if it is empty."""


class TextFeed(CellFeed):
    kind = TEXT

    def reading(self, sheet: Sheet, places: Sequence[int]) -> dict[str, Any]:
        return {cell: cell or None for cell in sheet.cells(places)}  # `NA` is a text too

    def default_network(self, outputs: int, encoder: str | None) -> nn.Module:
        if encoder and not reads_pictures(encoder):
            return PretrainedReader(encoder, outputs)
        return WordBag(outputs)

    def batch(self, cells: Cells, device: torch.device, network: nn.Module) -> Any:
        return list(cells)

    def quote(self, cells: Cells, position: int) -> str:
        return quoted(self._cell_at(cells, position))


@dataclass(frozen=True)
class File:
    """A cell that names a file. The cell alone is part of a run's fingerprint."""

    cell: str
    folder: Path = field(compare=False)

    def __str__(self) -> str:
        return self.cell

    @cached_property
    def path(self) -> Path:
        return self.folder / self.cell.replace("\\", "/")

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.path.read_bytes()).digest()


class FileFeed(CellFeed):
    """Every file is opened once with its table, and again whenever it is needed."""

    expected: ClassVar[str]

    @abstractmethod
    def _check(self, file: File) -> None: ...

    def reading(self, sheet: Sheet, places: Sequence[int]) -> dict[str, Any]:
        found: dict[str, File | None] = {}
        for line, row in sheet.rows.items():
            for cell in (row[place] for place in places if row[place] not in found):
                with sheet.checking(line):
                    found[cell] = self._file(cell, sheet.folder)
        return found

    def _file(self, cell: str, folder: Path) -> File | None:
        if is_missing_mark(cell):
            return None
        if file_kind(cell) != self.kind:
            expected = f"expected the path of {self.expected}, as in the other rows"
            raise Error(f"{expected}, got `{cell[:60]}`")
        self._check(file := File(cell, folder))
        return file

    def prepare(
        self, network: nn.Module, training: Sequence[Cells], others: Sequence[Cells]
    ) -> None:
        files = [file for cells in training[:_FITTED] for file in cells]
        if files and isinstance(network, FeatureReader | PretrainedPictureReader):
            network.fit(self.batch(files, torch.device("cpu"), network))

    def quote(self, cells: Cells, position: int) -> str:
        return str(self._cell_at(cells, position))

    def identity(self, cells: Cells) -> Hashable:
        return tuple(file.digest for file in cells)

    def digest(self, batch: Sequence[Cells]) -> bytes:
        files = {file.cell: file for cells in batch for file in cells}
        return b"".join(files[cell].digest for cell in sorted(files))


@dataclass(eq=False)
class PictureFeed(FileFeed):
    kind, expected = PICTURE, "a picture"

    levels: Levels = field(default_factory=dict)

    @classmethod
    def _fields_for(cls, paths: Sequence[Path]) -> dict[str, Any]:
        pictures = Pictures.surveyed(paths)
        return {"cell_shape": pictures.shape, "levels": pictures.levels}

    @cached_property
    def pictures(self) -> Pictures:
        return Pictures(self.cell_shape, self.levels)

    def _check(self, file: File) -> None:
        self.pictures.check(file.path)

    def default_network(self, outputs: int, encoder: str | None) -> nn.Module:
        if encoder and reads_pictures(encoder):
            return PretrainedPictureReader(encoder, outputs)
        channels, side, _ = self.pictures.shape
        return PictureReader(channels, side, outputs)

    def batch(self, cells: Cells, device: torch.device, network: nn.Module) -> Any:
        return self.pictures.batch([file.path for file in cells], device, network)

    def show_cell(self, cell: File) -> Any:
        return self.pictures.thumbnail(cell.path)


class ArrayFeed(FileFeed):
    kind, expected = ARRAY, "a .npy file"

    @classmethod
    def _fields_for(cls, paths: Sequence[Path]) -> dict[str, Any]:
        shapes = []
        for path in paths[:_SURVEYED]:
            with suppress(Error):  # it is reported later, with its line
                shapes.append(_array(path).shape)
        return {"cell_shape": max(shapes, key=shapes.count, default=())}

    @cached_property
    def _array(self) -> Any:
        return lru_cache(KEPT_BYTES // (4 * math.prod(self.cell_shape) + 500))(_array)

    def read(self, sheet: Sheet) -> dict[int, Cells]:
        self._array.cache_clear()  # a file may have changed since the last table
        return super().read(sheet)

    def _check(self, file: File) -> None:
        if (shape := self._array(file.path).shape) != self.cell_shape:
            raise Error(f"{file}: expected the shape {list(self.cell_shape)}, got {list(shape)}")

    def default_network(self, outputs: int, encoder: str | None) -> nn.Module:
        return FeatureReader(math.prod(self.cell_shape), outputs)

    def batch(self, cells: Cells, device: torch.device, network: nn.Module) -> Any:
        return torch.from_numpy(np.stack([self._array(file.path) for file in cells])).to(device)

    def column_kinds(self) -> dict[str, str]:
        return {self.series[0].name: "array"}


def _array(path: Path) -> Any:
    try:
        array = np.load(path, allow_pickle=False).astype(np.float32, casting="same_kind")
    except FileNotFoundError:
        raise Error(f"{path}: no such file") from None
    except (OSError, ValueError, TypeError, EOFError, AttributeError, MemoryError):
        raise Error(f"{path} is damaged, or is not a .npy file of numbers") from None
    if not array.size or not np.isfinite(array).all():
        raise Error(f"{path} is empty, or holds NaN or infinity")
    return array


CELL_FEEDS: dict[str, type[CellFeed]] = {
    TEXT: TextFeed,
    PICTURE: PictureFeed,
    ARRAY: ArrayFeed,
}
