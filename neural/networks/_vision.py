"""The networks that read pictures."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

FEATURES = 128


class Distortion(nn.Module):
    """While training, turns, stretches, shears and shifts each picture a little."""

    def __init__(self, strength: float, padding: str = "zeros") -> None:
        super().__init__()
        self.strength, self.padding = strength, padding

    def forward(self, pictures: Tensor) -> Tensor:
        if not self.training:
            return pictures
        noise = (torch.rand(len(pictures), 2, 3) * 2 - 1) * self.strength
        spread = torch.tensor([[1.0, 1.5, 0.8], [1.0, 1.0, 0.8]])
        moves = (torch.eye(2, 3) + noise * spread).to(pictures.device)
        grid = functional.affine_grid(moves, list(pictures.shape), False)
        return functional.grid_sample(pictures, grid, "bilinear", self.padding, align_corners=False)


def _block(
    channels: int, out: int, size: int = 3, stride: int = 1, pool: bool = False
) -> nn.Module:
    layers: list[nn.Module] = [nn.Conv2d(channels, out, size, stride, size // 2, bias=False)]
    layers += [nn.MaxPool2d(2, ceil_mode=True)] * pool
    return nn.Sequential(*layers, nn.BatchNorm2d(out), nn.ReLU(inplace=True))


class SymbolEncoder(nn.Module):
    """A CNN from each sample's grey pictures, as bytes `[n, side, side]`, to padded features.

    `side` is 8 or 28. In training, each picture is moved and bent by about the share `distortion`.
    """

    width = FEATURES

    def __init__(self, side: int, distortion: float) -> None:
        super().__init__()
        first = _block(1, 32, 5, stride=2) if side > 8 else _block(1, 32)
        self.distort = Distortion(distortion)
        self.convolutions = nn.Sequential(
            first, _block(32, 32, pool=True), _block(32, 64, pool=True)
        )
        self.convolutions.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        cells = 16 if side > 8 else 4
        self.dense = nn.Sequential(
            nn.Linear(64 * cells, FEATURES), nn.LayerNorm(FEATURES), nn.ReLU()
        )

    def forward(self, samples: Sequence[Tensor]) -> Tensor:
        pictures = self.distort(torch.cat(list(samples))[:, None] / 255)
        maps = self.convolutions(pictures.contiguous(memory_format=torch.channels_last))
        features = self.dense(maps.permute(0, 2, 3, 1).flatten(1))
        return pad_sequence(features.split(list(map(len, samples))), batch_first=True)


class PictureReader(nn.Sequential):
    """A CNN from pictures `[n, channels, side, side]` to logits."""

    def __init__(self, channels: int, side: int, outputs: int) -> None:
        halvings = [side > 12, side > 40, True, side > 8]
        blocks = [_block(channels, 24, 5, stride=2) if halvings[0] else _block(channels, 24)]
        blocks += [_block(24, 24, stride=2)] * halvings[1]
        blocks += [_block(24, 32, pool=True), _block(32, 64, pool=halvings[3])]
        cells = math.ceil(side / 2 ** sum(halvings)) ** 2
        dense = nn.Linear(64 * cells, FEATURES), nn.LayerNorm(FEATURES), nn.ReLU()
        super().__init__(*blocks, nn.Flatten(), *dense, nn.Linear(FEATURES, outputs))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.insert(0, Distortion(0.1, "border"))
