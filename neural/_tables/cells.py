"""Turns cells into what a network reads. Files are opened as they are needed."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from ... import Error
from .._data.pictures import open_picture
from .sheet import FEATURES, PICTURE, TEXT, kind_of

_LEAST_SIDE, _MAX_SIDE, _SURVEYED = 8, 64, 200
_KEPT_BYTES = 32 << 20


class Feed(NamedTuple):
    """How one input's cells are read."""

    kind: str
    shape: tuple[int, ...]  # of one picture or array
    is_whole: bool  # one cell stands for all the indices


class Cells:
    """Paths begin at `folder`. Only a fixed amount of what was read is kept."""

    def __init__(self, feed: Feed, folder: Path) -> None:
        self.feed, self.folder = feed, folder
        size = 4 * int(np.prod(feed.shape)) + 500
        self.read = lru_cache(_KEPT_BYTES // size)(self._read)

    def batch(self, cells: Sequence[str], device: torch.device) -> Any:
        """Return pictures `[n, channels, side, side]` from 0 to 1, features or texts."""
        if self.feed.kind == TEXT:
            return list(cells)
        return torch.from_numpy(np.stack(list(map(self.read, cells)))).to(device)

    def _read(self, cell: str) -> Any:
        kind, shape, _ = self.feed
        if kind == TEXT:
            return cell
        if kind_of(cell) != kind:
            wanted = "a picture" if kind == PICTURE else "a .npy file"
            raise Error(f"expected the path of {wanted}, as in the other rows, got `{cell[:60]}`")
        if kind == FEATURES:
            if (array := _array(_path(self.folder, cell))).shape != shape:
                raise Error(f"{cell}: expected the shape {list(shape)}, got {list(array.shape)}")
            return array
        picture = open_picture(_path(self.folder, cell)).convert("L" if shape[0] == 1 else "RGB")
        pixels = np.asarray(
            picture.resize((shape[2], shape[1]), Image.Resampling.BILINEAR), np.float32
        )
        return np.atleast_3d(pixels).transpose(2, 0, 1) / 255


def surveyed(kind: str, cells: Iterable[str], folder: Path) -> tuple[int, ...]:
    """Choose the shape from the first files. Those that cannot be read are reported later."""
    shapes = []
    for cell in islice(cells, _SURVEYED * (kind != TEXT)):
        try:
            if kind == FEATURES:
                shapes.append(_array(_path(folder, cell)).shape)
                continue
            picture = open_picture(_path(folder, cell))
        except Error:
            continue
        pixels = np.asarray(picture.resize((16, 16)).convert("RGB"), int)
        shapes.append((3 if np.ptp(pixels, axis=2).max() > 8 else 1, max(picture.size)))
    if kind != PICTURE:
        return max(shapes, key=shapes.count, default=())
    channels, side = np.max([(1, _LEAST_SIDE), *shapes], 0).tolist()
    return channels, min(side, _MAX_SIDE), min(side, _MAX_SIDE)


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
