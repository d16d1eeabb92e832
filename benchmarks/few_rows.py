"""Writes 300 sums of two MNIST digits as tables: `few_rows.py mnist.npz FOLDER`.

The 200 test rows are made of MNIST's test pictures, and no picture is used twice.
"""

import contextlib
import csv
import sys
from pathlib import Path

import numpy as np
from PIL import Image

ROWS = {"train": 300, "test": 200}
RULES = "neural digit(0..1) -> 0..9.\noutput sum/1.\n\nsum(A + B) :- digit(0, A), digit(1, B).\n"


def write_tables(mnist: Path) -> None:
    """`labelled.csv` also gives the class of ten training pictures: the first of each digit."""
    Path("pictures").mkdir(exist_ok=True)
    Path("sum.rules").write_text(RULES)
    rows, unlabelled = [], set(range(10))
    for split, count in ROWS.items():
        with np.load(mnist) as arrays:
            images, digits = arrays[f"x_{split}"], arrays[f"y_{split}"]
        for pair in np.random.default_rng(0).choice(len(images), (count, 2), replace=False):
            paths = [f"pictures/{split}-{number}.png" for number in pair]
            for path, number in zip(paths, pair, strict=True):
                Image.fromarray(images[number]).save(path)
            first, second = digits[pair].tolist()
            label = first if first in unlabelled and split == "train" else ""
            unlabelled.discard(first)
            rows.append([*paths, first + second, split, label])
    header = ["digit_0", "digit_1", "answer", "split", "digit_0_label"]
    for name, width in [("sums.csv", 4), ("labelled.csv", 5)]:
        with Path(name).open("w", newline="") as file:
            csv.writer(file).writerows(row[:width] for row in [header, *rows])


if __name__ == "__main__":
    mnist, folder = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(folder):
        write_tables(mnist)
