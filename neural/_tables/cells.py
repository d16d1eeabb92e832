"""Turns cells into what a network reads. Files are opened as they are needed."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from ... import Error
from ..networks._picture_files import (
    DEEP_COLOUR,
    INTEGERS,
    depth_of,
    open_picture,
    require_contrast,
)
from .sheet import FEATURES, PICTURE, TEXT, kind_of

_LEAST_SIDE, _MAX_SIDE, _SURVEYED = 8, 64, 200
_KEPT_BYTES = 32 << 20
_FULL_RANGE = {INTEGERS: 65_535, DEEP_COLOUR: 255}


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
        size = 4 * int(np.prod(feed.shape)) + 500
        self.read = lru_cache(_KEPT_BYTES // size)(self._read)

    def batch(self, cells: Sequence[str], device: torch.device) -> Any:
        """Return pictures `[n, channels, side, side]` from 0 to 1, features or texts."""
        if self.feed.kind == TEXT:
            return list(cells)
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
        return self._picture(_path(self.folder, cell))

    def _picture(self, path: Path) -> Any:
        (channels, height, width), picture = self.feed.shape, open_picture(path)
        depth, (low, high) = depth_of(path), (0.0, 255.0)
        if depth and self.feed.levels is not None:
            low, high = _range_for(path, np.asarray(picture), depth, self.feed.levels)
        elif depth == INTEGERS:
            picture = Image.fromarray((np.asarray(picture, np.int64) >> 8).astype(np.uint8))
        if picture.mode != "F" or self.feed.levels is None:
            picture = picture.convert("L" if channels == 1 else "RGB")
        pixels = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR), np.float32)
        pixels = ((np.atleast_3d(pixels).transpose(2, 0, 1) - low) / (high - low or 1)).clip(0, 1)
        return np.broadcast_to(pixels, self.feed.shape)

    def digest(self, cell: str) -> bytes:
        """Return a hash of the file that a cell names. A text names none."""
        if self.feed.kind == TEXT:
            return b""
        return hashlib.sha256(_path(self.folder, cell).read_bytes()).digest()


def _range_for(
    path: Path, values: Any, depth: str, levels: dict[str, tuple[float, float]]
) -> tuple[float, float]:
    """Refuse a picture whose scale the run's own pictures do not settle."""
    least, most = float(values.min()), float(values.max())
    found = f"{path} has {depth}, from {least:g} to {most:g}"
    if depth in levels:
        low, high = levels[depth]
        if least < low - (high - low) or most > high + (high - low):
            raise Error(f"{found}, but the run was trained on values from {low:g} to {high:g}")
        return low, high
    full = _FULL_RANGE.get(depth, 0)
    if least < 0 or not full / 4 < most <= full:
        raise Error(f"{found}, and the run was trained on no such picture; save it with 8 bits")
    return 0, full


def surveyed(kind: str, cells: Sequence[str], folder: Path, is_whole: bool) -> Feed:
    if kind == TEXT:
        return Feed(kind, (), is_whole, {})
    levels = _levels(dict.fromkeys(cells), folder) if kind == PICTURE else {}
    return Feed(kind, _shape(kind, cells, folder), is_whole, levels)


def _levels(cells: Iterable[str], folder: Path) -> dict[str, tuple[float, float]]:
    """All pictures of a kind share one scale, since their brightness may tell their class."""
    levels: dict[str, tuple[float, float]] = {}
    first_paths: dict[str, Path] = {}
    for path in (_path(folder, cell) for cell in cells):
        with suppress(Error):  # it is reported later, with its line
            if depth := depth_of(path):
                values = np.asarray(open_picture(path))
                ends = [*levels.get(depth, ()), float(values.min()), float(values.max())]
                levels[depth] = min(ends), max(ends)
                first_paths.setdefault(depth, path)
    for depth, (low, high) in levels.items():
        require_contrast(depth, low, high, first_paths[depth])
    return levels


def _shape(kind: str, cells: Iterable[str], folder: Path) -> tuple[int, ...]:
    """Choose the shape from the first files. Those that cannot be read are reported later."""
    shapes = []
    for cell in islice(cells, _SURVEYED):
        try:
            if kind == FEATURES:
                shapes.append(_array(_path(folder, cell)).shape)
                continue
            picture = open_picture(_path(folder, cell))
        except Error:
            continue
        pixels = np.asarray(picture.resize((16, 16)).convert("RGB"), int)
        tint = 0 if depth_of(_path(folder, cell)) else 8
        shapes.append((3 if np.ptp(pixels, axis=2).max() > tint else 1, max(picture.size)))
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
