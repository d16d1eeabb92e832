"""The default networks for a table's texts and features."""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

from ._pretrained import Frozen

BUCKETS, _WIDTH, _HIDDEN = 1 << 15, 48, 128
_PIECE = 4  # letters


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+|\S", text))


@lru_cache(maxsize=20_000)
def _buckets(text: str) -> list[int]:
    words = [f"<{word}>" for word in _words(text.casefold())]
    pieces = [word[at : at + _PIECE] for word in words for at in range(len(word) - _PIECE + 1)]
    features = [*words, *map(" ".join, pairwise(words)), *pieces]
    return [zlib.crc32(feature.encode()) % BUCKETS for feature in features]


class WordBag(nn.Module):
    """Reads a short text by its words, their pairs and their pieces. It needs no download."""

    buckets = staticmethod(_buckets)

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.bag = nn.EmbeddingBag(BUCKETS, _WIDTH, mode="mean")
        self.bag.weight.data *= 0.01
        self.decide = nn.Sequential(nn.LayerNorm(_WIDTH, 1e-3), _perceptron(_WIDTH, outputs))

    def forward(self, texts: Sequence[str]) -> Tensor:
        own, device = list(map(self.buckets, texts)), self.bag.weight.device
        numbers = torch.tensor([bucket for each in own for bucket in each], device=device)
        starts = torch.tensor([0, *accumulate(map(len, own[:-1]))], device=device)
        logits: Tensor = self.decide(self.bag(numbers, starts))
        return logits


class PretrainedReader(nn.Module):
    """Reads a text by the mean of a frozen Hugging Face model's features."""

    def __init__(self, name: str, outputs: int) -> None:
        super().__init__()
        self.features = Frozen(name)
        self.norm = nn.LayerNorm(self.features.width)
        self.decide = _perceptron(self.features.width, outputs)

    def forward(self, texts: Sequence[str]) -> Tensor:
        means = torch.stack([own.mean(0) for own in self.features(list(map(_words, texts)))])
        logits: Tensor = self.decide(self.norm(means.to(self.norm.weight.device)))
        return logits


class FeatureReader(nn.Module):
    """A perceptron on standardised features."""

    mean: Tensor
    spread: Tensor

    def __init__(self, size: int, outputs: int) -> None:
        super().__init__()
        self.decide = _perceptron(size, outputs)
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))

    def fit(self, features: Tensor) -> None:
        self.spread, self.mean = torch.std_mean(
            features.reshape(len(features), -1), 0, correction=0
        )
        # A feature that hardly varies here must not explode when it does later.
        self.spread = self.spread.clamp(min=0.1 * float(self.spread.median()) or 1.0)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.decide(
            (features.reshape(len(features), -1) - self.mean) / self.spread
        )
        return logits


def _perceptron(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, outputs))
