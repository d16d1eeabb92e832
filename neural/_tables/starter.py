"""`ruleengine init`: a small working project to change."""

import argparse
import random
import shlex
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from ... import Error
from ..._engine.plugin import replacing, write_text

_RULES = """\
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


def init_command(arguments: list[str]) -> int:
    """write a small working example: rules, a table and its pictures"""
    parser = argparse.ArgumentParser("ruleengine init", description=init_command.__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    folder = parser.parse_args(arguments).folder
    rules, table = folder / "sum.rules", folder / "table.csv"
    if taken := [path for path in (rules, table, folder / "pictures") if path.exists()]:
        raise Error(f"{taken[0]} already exists; choose another folder")
    try:
        _write_pictures_and_table(folder, table)
        write_text(rules, _RULES)
    except (Error, KeyboardInterrupt):  # a part would stand in the way of the next try
        shutil.rmtree(folder / "pictures", ignore_errors=True)
        if table.is_file():
            table.unlink()
        raise
    print(f"Wrote {rules}, {table} and its pictures. Train with:")
    print(f"  {shlex.join(['ruleengine', 'train', str(rules), '--data', str(table)])}")
    return 0


def _write_pictures_and_table(folder: Path, table: Path) -> None:
    from sklearn.datasets import load_digits

    digits, dice = load_digits(), random.Random(0)
    for number, pixels in enumerate(digits.images):
        with replacing(folder / f"pictures/{number}.png", durable=False) as file:
            Image.fromarray((255 - pixels * 255 / 16).astype(np.uint8)).save(file, "PNG")
    lines = [",".join([*(f"digit_{n}" for n in range(_LONGEST)), "answer", "split"])]
    for split, count in _ROWS.items():
        # The three parts share no picture.
        own = [
            n
            for n in range(len(digits.target))
            if {0: "valid", 1: "test"}.get(n % 10, "train") == split
        ]
        for _ in range(count):
            picks = dice.sample(own, dice.randint(1, _LONGEST))
            cells = [f"pictures/{number}.png" for number in picks] + [""] * (_LONGEST - len(picks))
            lines.append(",".join([*cells, str(digits.target[picks].sum()), split]))
    write_text(table, "\n".join(lines) + "\n")
