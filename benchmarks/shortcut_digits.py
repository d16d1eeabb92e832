"""Trains on sums of MNIST digits, and fills the table in docs/shortcuts.md.

Usage: shortcut_digits.py mnist.npz FOLDER [SEED...]. Each seed trains on eight pairs of digits,
then again with the rows that `train` named labelled, and then on all pairs. Without a seed, the
table is made from the runs in `results/`.
"""

import contextlib
import csv
import json
import random
import sys
from collections.abc import Collection, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pages
from PIL import Image

from ruleengine._cli.main import main

EIGHT_PAIRS = [(0, 6), (2, 8), (4, 6), (4, 8), (1, 5), (3, 7), (1, 9), (3, 9)]
ALL_PAIRS = list(product(range(10), repeat=2))
ROWS = {"train": 3_000, "test": 500}
RULES = """neural digit(0..1) -> 0..9.
output sum/1.

sum(A + B) :- digit(0, A), digit(1, B).
"""
RESULTS = Path(__file__).resolve().with_name("results")
RUNS = {
    "eight": "eight pairs",
    "labelled": "eight pairs, with the named rows labelled",
    "all": "all pairs",
}


def write_table(
    path: Path, mnist: dict[str, Any], pairs: Sequence[tuple[int, int]], labelled: Collection[str]
) -> None:
    """No picture is used twice. The test rows come from MNIST's test set, with their digits."""
    dice, lines = random.Random(0), []
    for split, count in ROWS.items():
        pictures, digits = mnist[f"x_{split}"], mnist[f"y_{split}"]
        unused = [np.flatnonzero(digits == digit).tolist() for digit in range(10)]
        for pair in dice.choices(pairs, k=count):
            numbers = [unused[digit].pop() for digit in pair]
            files = [f"pictures/{split}-{number}.png" for number in numbers]
            for number, file in zip(numbers, files, strict=True):
                Image.fromarray(pictures[number]).save(file)
            is_known = split == "test" or f"line {len(lines) + 2}" in labelled
            known = pair if is_known else ("", "")
            lines.append([*files, sum(pair), split if split == "test" else "", *known])
    with path.open("w", newline="") as table:
        header = ["digit_0", "digit_1", "sum", "split", "digit_0_label", "digit_1_label"]
        csv.writer(table).writerows([header, *lines])


def train(name: str, seed: str, *table: Any) -> list[str]:
    """Return the rows that the run names."""
    data, out = Path(f"{name}-{seed}.csv"), Path(f"runs/{name}-{seed}")
    write_table(data, *table)
    if main(["train", "sum.rules", "--data", str(data), "--seed", seed, "--out", str(out)]):
        sys.exit(1)
    text = (out / "metrics.json").read_text()
    (RESULTS / f"shortcuts-{name}-{seed}.json").write_text(text)
    return list(json.loads(text)["shortcuts"]["rows_to_label"])


def results() -> list[list[str]]:
    table = [["trained on", "sums right", "digits read right", "risk reported", "rows named"]]
    for name, label in RUNS.items():
        runs = [json.loads(p.read_text()) for p in sorted(RESULTS.glob(f"shortcuts-{name}-*"))]
        columns = [
            [f"{100 * run['test_accuracy']:.1f}" for run in runs],
            [f"{100 * run['symbol_accuracy']:.1f}" for run in runs],
            ["yes" if run["shortcuts"]["risk"] else "no" for run in runs],
            [str(len(run["shortcuts"]["rows_to_label"])) for run in runs],
        ]
        table.append([label, *map(", ".join, columns)])
    return table


if __name__ == "__main__":
    with np.load(sys.argv[1]) as arrays:
        mnist, folder = dict(arrays), Path(sys.argv[2])
    (folder / "pictures").mkdir(parents=True, exist_ok=True)
    (folder / "sum.rules").write_text(RULES)
    with contextlib.chdir(folder):
        for seed in sys.argv[3:]:
            named = train("eight", seed, mnist, EIGHT_PAIRS, ())
            train("labelled", seed, mnist, EIGHT_PAIRS, named)
            train("all", seed, mnist, ALL_PAIRS, ())
    pages.fill("shortcut_digits", results())
