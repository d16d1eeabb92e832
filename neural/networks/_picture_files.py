"""Reads picture files."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageFile, ImageOps

from ... import Error

# The kinds of picture with more than 8 bits. Of the last, Pillow reads only the upper 8.
INTEGERS, FLOATS, DEEP_COLOUR = "16 or 32 bits", "floating-point values", "16 bits for each colour"
_LEAST_COLOUR_LEVELS = 15
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF")


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        # Given a path, Pillow maps an uncompressed TIFF to memory, and scrambles a turned one.
        with path.open("rb") as stream, Image.open(stream, formats=_FORMATS) as file:
            yield file
    except FileNotFoundError:
        raise Error(f"{path}: no such file") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise Error(f"{path} is damaged, or is not a PNG or JPEG picture") from None


def depth_of(path: Path) -> str | None:
    """Return a picture's kind if it has more than 8 bits. Only its header is read."""
    with _opened(path) as file:
        if file.mode.startswith(("I", "F")):
            return FLOATS if file.mode == "F" else INTEGERS
        return DEEP_COLOUR if any(re.search(";16[BLN]", str(t[3])) for t in file.tile) else None


def require_contrast(depth: str, low: float, high: float, what: object) -> None:
    if depth == DEEP_COLOUR and high - low < _LEAST_COLOUR_LEVELS:
        cause = f"of {depth}, only the upper 8 are read, and here those hardly vary"
        raise Error(f"{what}: {cause}; save such pictures in grey, or with 8 bits")


def open_grey(path: Path) -> Image.Image:
    """Return a picture in 8 bits. One that has more is scaled by its own range."""
    picture = open_picture(path)
    if (depth := depth_of(path)) is None:
        return picture.convert("L")
    values = np.asarray(picture.convert("F"))
    require_contrast(depth, float(values.min()), float(values.max()), path)
    return in_8_bits(values)


def in_8_bits(values: Any, levels: tuple[float, float] | None = None) -> Image.Image:
    """`levels` are the values of black and white; by default, the least and the greatest."""
    low, high = levels or (float(values.min()), float(values.max()))
    shares = ((values - low) / (high - low or 1)).clip(0, 1)
    return Image.fromarray((255 * shares).round().astype(np.uint8))


def open_picture(path: Path) -> Image.Image:
    """Return a picture upright: in grey, in RGB or, if it is grey with over 8 bits, in floats.

    A transparent one gets a contrasting ground.
    """
    with _opened(path) as file:
        picture = ImageOps.exif_transpose(file)
    if picture.mode.startswith(("I", "F")):
        values = np.asarray(picture).astype(np.float32)
        if not np.isfinite(values).all():
            raise Error(f"{path} holds NaN or infinity")
        return Image.fromarray(values)
    if not picture.has_transparency_data:
        return picture if picture.mode == "L" else picture.convert("RGB")
    picture = picture.convert("RGBA")
    grey, alpha = picture.convert("LA").split()
    is_light = np.average(np.asarray(grey), weights=np.asarray(alpha) + 1e-9) > 127
    ground = Image.new("RGB", picture.size, "black" if is_light else "white")
    return Image.composite(picture.convert("RGB"), ground, alpha)


def stamp_of(path: Path) -> tuple[int, ...]:
    """Return what changes when a file is written again."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise Error(f"{path}: no such file") from None
    except (OSError, ValueError) as error:
        raise Error(f"cannot read {str(path)[:200]}: {getattr(error, 'strerror', error)}") from None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class PictureFile(NamedTuple):
    """One version of a picture's file."""

    path: Path
    stamp: tuple[int, ...]
    levels: tuple[float, float] | None = None  # the values of black and white, with over 8 bits

    @classmethod
    def at(cls, path: Path) -> "PictureFile":
        return cls(path, stamp_of(path))

    def digest(self) -> bytes:
        return hashlib.sha256(self.path.read_bytes() + repr(self.levels).encode()).digest()

    def opened(self) -> Image.Image:
        """Return it in 8 bits. Without `levels`, one that has more is scaled by its own range."""
        picture = open_picture(self.path)
        if self.levels is None and picture.mode != "F":
            return picture
        return in_8_bits(np.asarray(picture, np.float32), self.levels)
