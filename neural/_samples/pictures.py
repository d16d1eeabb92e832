"""Opens a table's pictures as they are needed, in the form that their network takes."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from ... import Error
from ..._cache import Cache
from ..networks._picture_files import (
    DEEP_COLOUR,
    INTEGERS,
    PictureFile,
    depth_of,
    open_picture,
    require_contrast,
)
from ..networks._pretrained_pictures import PretrainedPictureReader

# For each kind of picture with more than 8 bits: the values that become 0 and 1.
Levels = dict[str, tuple[float, float]]

_LEAST_SIDE, _DEFAULT_SIDE, _MAX_SIDE, _SURVEYED = 8, 64, 4096, 200
KEPT_BYTES = 64 << 20
_FULL_RANGE = {INTEGERS: 65_535, DEEP_COLOUR: 255}


class Pictures:
    """Only a fixed amount of what was read is kept, and a file that has changed is read again.

    Attributes:
        shape: The channels, height and width, for a network that asks for no size.
        levels: Those of the training table's pictures.
    """

    def __init__(self, shape: Sequence[int], levels: Levels) -> None:
        self.shape, self.levels = tuple(shape), levels
        self._kept = Cache(KEPT_BYTES)

    @classmethod
    def surveyed(cls, paths: Sequence[Path]) -> "Pictures":
        """Choose the shape and the levels. Files that cannot be read are reported later."""
        return cls(_shape(paths), _levels(dict.fromkeys(paths)))

    def check(self, path: Path) -> None:
        self._pixels(path, self.shape)

    def thumbnail(self, path: Path) -> Image.Image:
        picture = self._file(path).opened()
        picture.thumbnail((256, 256))
        return picture

    def batch(self, paths: Sequence[Path], device: torch.device | str, network: nn.Module) -> Any:
        """Return `[n, channels, height, width]` from 0 to 1 or, for a frozen model, the files."""
        if isinstance(network, PretrainedPictureReader):
            return list(map(self._file, paths))
        shape = (self.shape[0], *(_size_asked_by(network) or self.shape[1:]))
        return torch.from_numpy(np.stack([self._pixels(path, shape) for path in paths])).to(device)

    def _file(self, path: Path) -> PictureFile:
        file: PictureFile | None = self._kept.get(key := PictureFile.at(path))
        if file is None:
            depth = depth_of(path)
            levels = _range_for(path, depth, self.levels) if depth else None
            self._kept.put(key, file := key._replace(levels=levels), 0)
        return file

    def _pixels(self, path: Path, shape: tuple[int, ...]) -> Any:
        if (pixels := self._kept.get(key := (self._file(path), shape))) is None:
            self._kept.put(key, pixels := self._new_pixels(*key), pixels.nbytes)
        return pixels

    def _new_pixels(self, file: PictureFile, shape: tuple[int, ...]) -> Any:
        (channels, height, width), picture = shape, open_picture(file.path)
        low, high = file.levels or (0.0, 255.0)
        if picture.mode != "F":
            picture = picture.convert("L" if channels == 1 else "RGB")
        pixels = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR), np.float32)
        pixels = ((np.atleast_3d(pixels).transpose(2, 0, 1) - low) / (high - low or 1)).clip(0, 1)
        return np.broadcast_to(pixels, shape)


def _size_asked_by(network: nn.Module) -> tuple[int, ...] | None:
    asked = getattr(network, "picture_size", None)
    if asked is None:
        return None
    sides = tuple(asked) if isinstance(asked, list | tuple) else (asked, asked)
    if len(sides) != 2 or not all(type(side) is int and 0 < side <= _MAX_SIDE for side in sides):
        expected = f"a number of pixels from 1 to {_MAX_SIDE:,}, or (height, width)"
        raise Error(f"expected the network's `picture_size` to be {expected}, got {asked!r:.60}")
    return sides


def _range_for(path: Path, depth: str, levels: Levels) -> tuple[float, float]:
    """Refuse a picture whose scale the run's own pictures do not settle."""
    values = np.asarray(open_picture(path))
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


def _levels(paths: Iterable[Path]) -> Levels:
    """All pictures of a kind share one scale, since their brightness may tell their class."""
    levels: Levels = {}
    first_paths: dict[str, Path] = {}
    for path in paths:
        with suppress(Error):
            if depth := depth_of(path):
                values = np.asarray(open_picture(path))
                ends = [*levels.get(depth, ()), float(values.min()), float(values.max())]
                levels[depth] = min(ends), max(ends)
                first_paths.setdefault(depth, path)
    for depth, (low, high) in levels.items():
        require_contrast(depth, low, high, first_paths[depth])
    return levels


def _shape(paths: Iterable[Path]) -> tuple[int, ...]:
    shapes = [(1, _LEAST_SIDE)]
    for path in islice(paths, _SURVEYED):
        with suppress(Error):
            picture = open_picture(path)
            pixels = np.asarray(picture.resize((16, 16)).convert("RGB"), int)
            tint = 0 if depth_of(path) else 8
            shapes.append((3 if np.ptp(pixels, axis=2).max() > tint else 1, max(picture.size)))
    channels, side = np.max(shapes, 0).tolist()
    return channels, min(side, _DEFAULT_SIDE), min(side, _DEFAULT_SIDE)
