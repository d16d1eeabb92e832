"""Reads handwritten symbols: the networks, and a user's own pictures in the form that they take."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ruleengine import Error
from ruleengine.neural.networks import SymbolEncoder, open_grey

_WORKING_SIDE = 96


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


def symbol_reader(side: int, distortion: float, classes: int) -> nn.Module:
    return nn.Sequential(SymbolEncoder(side, distortion), nn.Linear(SymbolEncoder.width, classes))


class DirectReader(nn.Module):
    """The `end-to-end` baseline: the same CNN, then an LSTM that names the answer."""

    def __init__(self, side: int, distortion: float, answers: int) -> None:
        super().__init__()
        self.encoder = SymbolEncoder(side, distortion)
        self.sequence = nn.LSTM(SymbolEncoder.width, 256, batch_first=True)
        self.answer = nn.Linear(256, answers)

    def forward(self, samples: Sequence[Tensor]) -> Tensor:
        states, _ = self.sequence(self.encoder(samples))
        logits: Tensor = self.answer(states[range(len(samples)), [len(x) - 1 for x in samples]])
        return logits
