"""Turns cells into what a network reads. Files are opened as they are needed."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from ... import Error
from .pictures import Pictures
from .sheet import FEATURES, PICTURE, TEXT, kind_of

_SURVEYED = 200
_KEPT_BYTES = 32 << 20


class Feed(NamedTuple):
    """How one input's cells are read."""

    kind: str
    shape: tuple[int, ...]  # of one picture or array
    is_whole: bool  # one cell stands for all the indices
    # For each kind of picture with more than 8 bits: the values that become 0 and 1.
    # Runs from before version 3 have None, and cut such pictures to 8 bits.
    levels: dict[str, tuple[float, float]] | None


class Cells:
    """Paths begin at `folder`. Only a fixed amount of what was read is kept."""

    def __init__(self, feed: Feed, folder: Path) -> None:
        self.feed, self.folder = feed, folder
        self.pictures = Pictures(feed.shape, feed.levels)
        size = 4 * int(np.prod(feed.shape)) + 500
        self.read = lru_cache(_KEPT_BYTES // size)(self._read)

    def batch(self, cells: Sequence[str], device: torch.device, network: nn.Module) -> Any:
        """Return pictures `[n, channels, side, side]` from 0 to 1, features or texts."""
        if self.feed.kind == TEXT:
            return list(cells)
        if self.feed.kind == PICTURE:
            paths = [_path(self.folder, cell) for cell in cells]
            return self.pictures.batch(paths, device, network)
        return torch.from_numpy(np.stack(list(map(self.read, cells)))).to(device)

    def _read(self, cell: str) -> Any:
        kind, shape = self.feed.kind, self.feed.shape
        if kind == TEXT:
            return cell
        if kind_of(cell) != kind:
            wanted = "a picture" if kind == PICTURE else "a .npy file"
            raise Error(f"expected the path of {wanted}, as in the other rows, got `{cell[:60]}`")
        if kind == FEATURES:
            if (array := _array(_path(self.folder, cell))).shape != shape:
                raise Error(f"{cell}: expected the shape {list(shape)}, got {list(array.shape)}")
            return array
        return self.pictures.check(_path(self.folder, cell))

    def digest(self, cell: str) -> bytes:
        """Return a hash of the file that a cell names. A text names none."""
        if self.feed.kind == TEXT:
            return b""
        return hashlib.sha256(_path(self.folder, cell).read_bytes()).digest()


def surveyed(kind: str, cells: Sequence[str], folder: Path, is_whole: bool) -> Feed:
    if kind == TEXT:
        return Feed(kind, (), is_whole, {})
    if kind == PICTURE:
        pictures = Pictures.surveyed([_path(folder, cell) for cell in cells])
        return Feed(kind, pictures.shape, is_whole, pictures.levels)
    return Feed(kind, _shape(cells, folder), is_whole, {})


def _shape(cells: Iterable[str], folder: Path) -> tuple[int, ...]:
    """Choose the shape from the first files. Those that cannot be read are reported later."""
    shapes = []
    for cell in islice(cells, _SURVEYED):
        try:
            shapes.append(_array(_path(folder, cell)).shape)
        except Error:
            continue
    return max(shapes, key=shapes.count, default=())


def _path(folder: Path, cell: str) -> Path:
    return folder / cell.replace("\\", "/")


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
