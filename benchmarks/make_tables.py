"""Writes three tables of 3,000 rows with their rules: `make_tables.py mnist.npz FOLDER`."""

import csv
import random
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

ROWS, LONGEST = 3000, 4
NUMBERS = "zero one two three four five six seven eight nine"
SENTENCES = ["{who} bought {n} {what}", "{n} {what} came for {who}", "we owe {who} {n} {what} now"]
GOALS = {"sum": "sum(D, I : digit(I, D))", "largest": "max(D : digit(_, D))"}

folder, dice = Path(sys.argv[2]), random.Random(0)
(folder / "pictures").mkdir(parents=True, exist_ok=True)


def pictures() -> Iterator[tuple[str, int]]:
    """No picture is used twice, so the test rows share none with the training rows."""
    with np.load(sys.argv[1]) as arrays:
        images, digits = arrays["x_train"], arrays["y_train"]
    for number in dice.sample(range(len(images)), len(images)):
        Image.fromarray(images[number]).save(folder / f"pictures/{number}.png")
        yield f"pictures/{number}.png", int(digits[number])


def sentences() -> Iterator[tuple[str, int]]:
    while True:
        who = dice.choice(["the baker", "our school", "a neighbour", "the club", "my aunt"])
        what, digit = dice.choice(["eggs", "chairs", "lamps", "maps", "kites"]), dice.randrange(10)
        yield dice.choice(SENTENCES).format(who=who, n=NUMBERS.split()[digit], what=what), digit


def write(name: str, cells: Iterator[tuple[str, int]], goal: str, fold: Callable[..., int]) -> None:
    rules = f"neural digit(int) -> 0..9.\noutput result/1.\n\nresult(R) :- R is {GOALS[goal]}.\n"
    (folder / f"{name}.rules").write_text(rules)
    with (folder / f"{name}.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow([*(f"digit_{n}" for n in range(LONGEST)), "answer"])
        for _ in range(ROWS):
            own, digits = zip(*(next(cells) for _ in range(dice.randint(1, LONGEST))), strict=True)
            table.writerow([*own, *[""] * (LONGEST - len(own)), fold(digits)])


write("sum", pictures(), "sum", sum)
write("largest", pictures(), "largest", max)
write("words", sentences(), "sum", sum)
