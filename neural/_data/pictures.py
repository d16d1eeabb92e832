"""Reads image files, and makes a user's own picture look like the training ones."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFile, ImageOps
from torch import Tensor
from torch.nn import functional

from ... import Error

_WORKING_SIDE = 96
# The kinds of picture with more than 8 bits. Of the last, Pillow reads only the upper 8.
INTEGERS, FLOATS, DEEP_COLOUR = "16 or 32 bits", "floating-point values", "16 bits for each colour"
_LEAST_COLOUR_LEVELS = 15


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        with Image.open(path, formats=("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF")) as file:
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
    low, high = float(values.min()), float(values.max())
    require_contrast(depth, low, high, path)
    return Image.fromarray(((values - low) * (255 / (high - low or 1))).round().astype(np.uint8))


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


def read_symbols(
    paths: Sequence[str], side: int, box: int, stroke: float, by_mass: bool = False
) -> Tensor:
    """Return bytes `[n, side, side]` of light strokes on black, each filling a central `box`.

    `stroke` is the pen's width as a share of the box. `by_mass` centres the ink, as MNIST does.
    """
    symbols = []
    for path in paths:
        ink = _with_stroke(_cropped_ink(Path(path)), stroke * _WORKING_SIDE)
        symbol = framed(ink[None], side, box)[0]
        if by_mass:
            places = torch.arange(side) - (side - 1) / 2
            shifts = [-round(float(symbol.sum(axis) @ places / symbol.sum())) for axis in (1, 0)]
            symbol = symbol.roll(shifts, (0, 1))
        symbols.append(symbol / symbol.max())
    return (torch.stack(symbols) * 255).byte()


def framed(pictures: Tensor, side: int, box: int) -> Tensor:
    small = functional.interpolate(pictures[:, None], (box, box), mode="bilinear", antialias=True)
    return functional.pad(small[:, 0], [(side - box) // 2] * 4)


def _cropped_ink(path: Path) -> Tensor:
    """Return a square around the ink, which is whatever differs from the border."""
    picture = open_grey(path)
    picture.thumbnail((1024, 1024))
    grey = torch.tensor(np.asarray(picture), dtype=torch.float32)
    ink = (grey - torch.cat([grey[0], grey[-1], grey[:, 0], grey[:, -1]]).median()).abs()
    if ink.max() < 20:
        raise Error(f"{path} is blank; expected one handwritten symbol")
    ink = ((ink / ink.max() - 0.3) / 0.5).clamp(0, 1)
    rows, columns = ink.nonzero().T
    ink = ink[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    tall, wide = (max(ink.shape) - size for size in ink.shape)
    square = functional.pad(ink, [wide // 2, wide - wide // 2, tall // 2, tall - tall // 2])
    scaled = framed(square[None], _WORKING_SIDE, _WORKING_SIDE)[0]
    return (2 * scaled / scaled.max()).clamp(max=1) if len(square) > 2 * _WORKING_SIDE else scaled


def _with_stroke(ink: Tensor, wanted: float) -> Tensor:
    """Thicken or thin the strokes. Their width is about twice their area over their outline."""
    padded = functional.pad(ink, [1] * 4)
    outline = torch.hypot(padded.diff(dim=0)[:, 1:], padded.diff(dim=1)[1:]).sum()
    width = float(2 * ink.sum() / outline)
    reach = round((wanted - width) / 2)
    if reach > 0:
        padded = functional.pad(ink, [2 * reach] * 4)
        return functional.max_pool2d(padded[None], 2 * reach + 1, 1)[0]
    # Strokes vary in width, so thinning stops well short of erasing the narrow ones.
    reach = min(-reach, int(width / 4))
    return -functional.max_pool2d(-functional.pad(ink, [reach] * 4)[None], 2 * reach + 1, 1)[0]
