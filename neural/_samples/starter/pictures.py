"""The starter on pictures: sums of the handwritten digits that ship in scikit-learn."""

import random
from pathlib import Path

import numpy as np
from PIL import Image

from ...._files import replacing

FOLDER = "pictures"
RULES = """\
% Each row of table.csv has the pictures digit_0, digit_1, ... and their sum as the answer.
neural digit(int) -> 0..9.
output total/1.

total(S) :- S is sum(D, I : digit(I, D)).

test "three digits" {
    digit(0, 4). digit(1, 0). digit(2, 9).
    expect total(13).
}
"""
_ROWS = {"train": 1_200, "valid": 150, "test": 150}
_LONGEST = 3


def write_pictures(folder: Path) -> None:
    from sklearn.datasets import load_digits

    for number, pixels in enumerate(load_digits().images):
        with replacing(folder / f"{number}.png", durable=False) as file:
            Image.fromarray((255 - pixels * 255 / 16).astype(np.uint8)).save(file, "PNG")


def rows() -> list[list[object]]:
    from sklearn.datasets import load_digits

    digits, dice = load_digits().target, random.Random(0)
    table: list[list[object]] = [[*(f"digit_{n}" for n in range(_LONGEST)), "answer", "split"]]
    for split, count in _ROWS.items():
        # The three parts share no picture.
        own = [
            n for n in range(len(digits)) if {0: "valid", 1: "test"}.get(n % 10, "train") == split
        ]
        for _ in range(count):
            picks = dice.sample(own, dice.randint(1, _LONGEST))
            cells = [f"{FOLDER}/{number}.png" for number in picks] + [""] * (_LONGEST - len(picks))
            table.append([*cells, int(digits[picks].sum()), split])
    return table
