"""Predicts a shortest path in a grid with missing edges. Every prediction is a simple path.

Usage: shortest_paths.py FOLDER [SEED] [valid], with the grid data of Xu et al. (2018).
"""

import gzip
import sys
from pathlib import Path

import torch
from common import rules, share, train
from torch import Tensor, nn

from ruleengine.neural import Posterior, Reasoner


def lines(path: Path) -> list[str]:
    return gzip.decompress(path.read_bytes()).decode().splitlines()


def bits(numbers: str, count: int) -> list[int]:
    return [int(str(place) in numbers.split("-")) for place in range(count)]


def main(folder: Path, scored: str = "test", steps: int = 600) -> dict[str, float]:
    rows = [line.split(",") for line in lines(folder / "test.data.gz")]
    x = torch.tensor([bits(removed, 24) + bits(ends, 16) for removed, ends, *_ in rows]).float()
    y = torch.tensor([bits(first_path, 24) for _, _, first_path, *_ in rows])
    splits = [line.split() for line in lines(folder / "split.tsv.gz")]
    known, asked = ([int(n) for n, part in splits if part == own] for own in ("train", scored))
    reasoner = Reasoner(rules("shortest_paths.rules"))
    network = nn.Sequential(
        *(nn.Linear(40, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Dropout(0.3)),
        nn.Linear(256, 24),
    )

    def paths(picked: Tensor, **options: object) -> Posterior:
        ends = [[x[row, 24:].nonzero()[:, 0].tolist()] for row in picked]
        return reasoner(edge=network(x[picked]), ends=ends, **options).given()

    def loss() -> Tensor:
        picked = torch.tensor(known)[torch.randint(len(known), (32,))]
        return -paths(picked).log_prob(edge=y[picked]).mean()

    train(network.parameters(), loss, steps, anneal=True)
    network.eval()
    picked = torch.tensor(asked)
    predicted = paths(picked).mode()["edge"]
    informed = paths(picked, observed={"edge": torch.where(x[picked, :24] == 1, 0, -100)})
    return {
        "exact match": share((predicted == y[picked]).all(1)),
        "valid": share(paths(picked, observed={"edge": predicted}).feasible),
        "knowing the removed edges": share((informed.mode()["edge"] == y[picked]).all(1)),
    }


if __name__ == "__main__":
    torch.manual_seed(int([*sys.argv[2:], 0][0]))
    print(main(Path(sys.argv[1]), *sys.argv[3:]))
