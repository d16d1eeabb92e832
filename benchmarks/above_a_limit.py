"""Learns quantities only from "is it above this row's limit?", and fills tables in the README here.

Usage: above_a_limit.py [mnist.npz]. Without the file it learns a generated quantity, and with it
the value of a digit. A tenth of the training rows decide when to stop, by their answers alone.
"""

import copy
import math
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pages
import torch
from timing import Table
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, MixtureSameFamily, Normal

import ruleengine
from ruleengine.neural import Reasoner

RULES = Path(__file__).with_name("rules") / "above.rules"
BATCH, CUTS, BUMPS = 128, 3, 24
NOISE, WITHIN_90 = 5.0, 1.6449


class NormalHead(nn.Linear):
    """It starts out around the limits, which are all that is known of the quantity's scale."""

    def __init__(self, features: int, limits: Tensor) -> None:
        super().__init__(features, 2)
        self.centre, self.unit = limits.mean(), limits.std()

    def forward(self, features: Tensor) -> Distribution:  # type: ignore[override]
        mean, spread = super().forward(features).unbind(1)
        return Normal(self.centre + self.unit * mean, self.unit * (0.01 + spread.exp()))


class MixtureHead(nn.Linear):
    """It weighs some normal distributions, which start evenly spread over the limits."""

    def __init__(self, features: int, limits: Tensor) -> None:
        super().__init__(features, BUMPS)
        self.means = nn.Parameter(torch.linspace(limits.min(), limits.max(), BUMPS))
        self.log_spreads = nn.Parameter(self.means.detach().diff()[0].log().repeat(BUMPS) - 0.7)

    def forward(self, features: Tensor) -> Distribution:  # type: ignore[override]
        weights = Categorical(logits=super().forward(features))
        bumps = Normal(self.means.expand(len(features), -1), self.log_spreads.exp())
        return MixtureSameFamily(weights, bumps)


def train(network: nn.Module, rows: Tensor, limits: Tensor, above: Tensor, patience: int) -> float:
    """Cut the learning rate when the held rows stop gaining. Keep the best, and return its loss."""
    reasoner, held = Reasoner(ruleengine.load(RULES)), len(rows) // 10
    optimiser = torch.optim.AdamW(network.parameters(), 3e-3, weight_decay=0.05)

    def loss(some: Tensor) -> Tensor:
        answers = reasoner(value=network(rows[some]), limit=limits[some])
        return -answers.log_prob(above[some]).mean()

    best, weights, stalls = math.inf, network.state_dict(), 0
    while stalls < CUTS * patience:
        network.train()
        for some in (held + torch.randperm(len(rows) - held)).split(BATCH):
            optimiser.zero_grad()
            torch.autograd.backward(loss(some))
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
        network.eval()
        with torch.no_grad():
            now = loss(torch.arange(held)).item()
        if now < best:
            best, weights = now, copy.deepcopy(network.state_dict())
        elif (stalls := stalls + 1) % patience == 0:
            optimiser.param_groups[0]["lr"] /= 4
    network.load_state_dict(weights)
    return best


def curved_rows(count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the features, the true mean and the quantity."""
    features = 4 * torch.rand(count, 2) - 2
    mean = 50 + 10 * torch.sin(2 * features[:, 0]) + 3 * features[:, 1] ** 2
    return features, mean, mean + NOISE * torch.randn(count)


def curved_mean() -> Table:
    table = [["seed", "RMSE over the noise", "RMSE over the mean's spread", "90% intervals cover"]]
    for seed in range(3):
        torch.manual_seed(seed)
        (features, _, values), limits = curved_rows(20_000), 30 + 50 * torch.rand(20_000)
        layers = nn.Linear(2, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU()
        network = nn.Sequential(*layers, NormalHead(64, limits))
        train(network, features, limits, values > limits, patience=6)
        features, mean, values = curved_rows(20_000)
        found = network(features)
        error = (found.mean - mean).square().mean().sqrt()
        covered = ((values - found.mean).abs() < WITHIN_90 * found.stddev).float().mean()
        figures = f"{error / NOISE:.3f}", f"{error / mean.std():.3f}", f"{covered:.1%}"
        table.append([str(seed), *figures])
    return table


def digit_values(path: str) -> Table:
    """Each picture has one limit for the whole run, so it gives a single bit."""
    with np.load(path) as arrays:
        mnist = {name: torch.from_numpy(own) for name, own in arrays.items()}
    pictures, unseen = (mnist[name][:, None] / 255 for name in ("x_train", "x_test"))
    heads: dict[str, Callable[[int, Tensor], nn.Module]] = {
        "a normal distribution": NormalHead,
        f"a mixture of {BUMPS}": MixtureHead,
    }
    table = [["the network gives", "loss on the held rows", "its mean rounds to the digit"]]
    for name, head in heads.items():
        torch.manual_seed(0)
        limits = 10 * torch.rand(len(pictures)) - 0.5
        network = nn.Sequential(
            *(nn.Conv2d(1, 16, 5, 2), nn.BatchNorm2d(16), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, 2), nn.BatchNorm2d(32), nn.ReLU()),
            *(nn.Flatten(), nn.Dropout(0.2), nn.Linear(800, 128), nn.ReLU(), head(128, limits)),
        )
        loss = train(network, pictures, limits, mnist["y_train"] > limits, patience=3)
        with torch.no_grad():
            is_right = network(unseen).mean.round() == mnist["y_test"]
        table.append([name, f"{loss:.4f}", f"{is_right.float().mean():.1%}"])
    return table


if __name__ == "__main__":
    torch.set_num_threads(1)
    figures = digit_values(sys.argv[1]) if sys.argv[1:] else curved_mean()
    print(pages.markdown(figures))
    pages.fill("digit_values" if sys.argv[1:] else "curved_mean", figures)
