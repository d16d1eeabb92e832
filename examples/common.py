"""What the examples share: handwritten digits, small networks and a training loop."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

import ruleengine


class Handwriting:
    """scikit-learn's digits or, given the path of `mnist.npz`, MNIST's."""

    def __init__(self, mnist: Path | None = None) -> None:
        if mnist:
            with np.load(mnist) as arrays:
                parts = [(arrays[f"x_{n}"] / 255, arrays[f"y_{n}"]) for n in ("train", "test")]
        else:
            data = load_digits()
            held_out = np.arange(len(data.target)) % 5 == 0
            parts = [(data.data[rows] / 16, data.target[rows]) for rows in (~held_out, held_out)]
        self.is_mnist = mnist is not None
        self.pictures = [torch.tensor(x[y.argsort()]).float().flatten(1) for x, y in parts]
        self.counts = [torch.tensor(np.bincount(y)) for _, y in parts]

    def __call__(self, digits: Tensor, held_out: bool = False) -> Tensor:
        """Return a random picture, as a row of pixels, of each digit."""
        counts = self.counts[held_out]
        back = (torch.rand(digits.shape) * counts[digits]).long()
        return self.pictures[held_out][counts.cumsum(0)[digits] - 1 - back]

    def network(self, outputs: int) -> nn.Module:
        """Return a network from pictures `[n, pixels]` to logits."""
        if not self.is_mnist:
            return small_network(outputs)
        return nn.Sequential(
            nn.Unflatten(1, (1, 28, 28)),
            *(nn.Conv2d(1, 16, 5, 2), nn.BatchNorm2d(16), nn.ReLU()),
            *(nn.Conv2d(16, 32, 5, 2), nn.BatchNorm2d(32), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, outputs)),
        )


handwritten = Handwriting()


def rules(name: str, **options: Any) -> ruleengine.KnowledgeBase:
    return ruleengine.load(Path(__file__).with_name(name), **options)


def small_network(outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, outputs))


def train(
    parameters: Iterable[Tensor], loss: Callable[[], Tensor], steps: int, anneal: bool = False
) -> None:
    optimiser = torch.optim.Adam(parameters, 0.01)
    schedule = anneal and torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
        if schedule:
            schedule.step()


def share(hits: Tensor) -> float:
    return hits.float().mean().item()
