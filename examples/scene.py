"""Learns colours, shapes and "left of" from the answers to questions, each of which is new."""

import random
from typing import Any

import torch
from common import rules, share, train
from torch import Tensor, nn

from ruleengine.neural import Answers, Exact, Reasoner

KB = rules("scene.rules")
COLOURS, SHAPES = KB.classes("colour_of"), KB.classes("shape_of")


def questions(count: int, dice: random.Random) -> dict[str, list[Any]]:
    """Each has one to three tests of colour or shape, with "left of" between any two."""
    steps, asks = [], []
    for _ in range(count):
        tests: list[tuple[str, Any]] = []
        for _ in range(dice.randint(1, 3)):
            tests += [("side", "left")] * bool(tests)
            kind = dice.choice(["colour", "shape"])
            tests.append((kind, dice.choice(COLOURS if kind == "colour" else SHAPES)))
        steps.append([(n + 1, n, *test) for n, test in enumerate(tests)])
        asks.append([(dice.choice(["count", "exists"]), len(tests))])
    return {"step": steps, "ask": asks}


def main(steps: int = 60, objects: int = 5) -> dict[str, float]:
    reasoner, dice = Reasoner(KB, inference="fuzzy"), random.Random(int(torch.randint(10**9, ())))
    looks = torch.randn(len(COLOURS) + len(SHAPES), 32)
    kinds, sides = nn.Linear(32, len(looks)), nn.Linear(1, 1)

    def by_input(classes: Tensor, left_of: Tensor) -> dict[str, Tensor]:
        colour_of, shape_of = classes.split([len(COLOURS), len(SHAPES)], -1)
        return {"colour_of": colour_of, "shape_of": shape_of, "left_of": left_of}

    def batch(count: int) -> tuple[Answers, list[Any]]:
        """The network sees a noisy mix of each object's colour and shape, and their distances."""
        drawn = [
            torch.eye(len(c))[torch.randint(len(c), (count, objects))] for c in (COLOURS, SHAPES)
        ]
        true, x, asked = torch.cat(drawn, -1), torch.rand(count, objects), questions(count, dice)
        gaps = x[:, None, :] - x[:, :, None]
        y = [answer for (answer,) in reasoner.decode(**by_input(true, gaps), **asked)]
        seen = true @ looks + 0.3 * torch.randn(count, objects, 32)
        return reasoner(**by_input(kinds(seen), sides(100 * gaps[..., None])[..., 0]), **asked), y

    nn.init.zeros_(sides.weight)
    train([*kinds.parameters(), *sides.parameters()], lambda: Exact()(*batch(32)), steps)
    answers, y = batch(200)
    return {"answers right": share(torch.tensor([*map(lambda a, b: a == b, answers.predict(), y)]))}


if __name__ == "__main__":
    print(main(steps=200, objects=10))
