"""Makes a sentence encoder a predicate over any words, and tunes it from yes-or-no answers.

Usage: python vocabulary.py. It downloads sentence-transformers/all-MiniLM-L6-v2 (90 MB), and needs
`transformers`. The test lists hold only things that training never saw.
"""

import random

import torch
from common import rules, share, train
from transformers import AutoModel, AutoTokenizer

from ruleengine.neural import Exact, Reasoner

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
THINGS = {
    "make a fruit salad": "apple, pear, banana, melon, grapes, peach, mango, cherries, plum",
    "mend the shed": "hammer, saw, nails, drill, screwdriver, planks, wrench, pliers, chisel",
    "dress for winter": "scarf, gloves, coat, boots, sweater, woolly hat, mittens, parka, socks",
    "pour the drinks": "juice, wine, lemonade, beer, cider, cola, tea, champagne, whisky",
    "start a band": "guitar, drums, piano, violin, flute, trumpet, saxophone, cello, banjo",
}
SEEN = 6  # of each errand's things; the rest are held out


class Serves(torch.nn.Module):
    """The scorer. Its logit is the likeness of two texts, in a space that it learns."""

    def __init__(self, model: str) -> None:
        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.encoder = AutoModel.from_pretrained(model).requires_grad_(False)
        width = self.encoder.config.hidden_size
        self.shift = torch.nn.Linear(width, width, bias=False)
        torch.nn.init.zeros_(self.shift.weight)
        self.bias = torch.nn.Parameter(torch.tensor(-3.0))
        self.vectors: dict[str, torch.Tensor] = {}

    def vector(self, text: str) -> torch.Tensor:
        if text not in self.vectors:
            tokens = self.encoder(**self.tokenizer(text, return_tensors="pt")).last_hidden_state
            self.vectors[text] = torch.nn.functional.normalize(tokens[0].mean(0), dim=0)
        return self.vectors[text]

    def forward(self, samples: list[int], keys: list[tuple[str, str]]) -> torch.Tensor:
        things = torch.stack([self.vector(thing) for thing, _ in keys])
        errands = torch.stack([self.vector(errand) for _, errand in keys])
        return 10 * (things * (errands + self.shift(errands))).sum(1) + self.bias


def shopping(count: int, part: slice) -> tuple[dict[str, list[list[str]]], list[bool]]:
    """Return some lists of three things with one or two errands each, and which will do."""
    uses = {thing: use for use, things in THINGS.items() for thing in things.split(", ")[part]}
    listed = [random.sample(list(uses), 3) for _ in range(count)]
    errands = [random.sample(list(THINGS), random.randint(1, 2)) for _ in range(count)]
    ready = [
        set(own) <= set(map(uses.get, things)) for things, own in zip(listed, errands, strict=True)
    ]
    return {"listed": listed, "errand": errands}, ready


def main(model: str = MODEL, steps: int = 150) -> dict[str, float]:
    random.seed(0)
    reasoner, serves = Reasoner(rules("vocabulary.rules")), Serves(model)
    held_out, truth = shopping(500, slice(SEEN, None))

    def accuracy() -> float:
        found = reasoner(serves=serves, **held_out).predict()
        return share(torch.tensor(found) == torch.tensor(truth))

    def loss() -> torch.Tensor:
        facts, ready = shopping(32, slice(SEEN))
        return Exact()(reasoner(serves=serves, **facts), ready)

    before = accuracy()
    train([serves.shift.weight, serves.bias], loss, steps)
    return {
        "before tuning": before,
        "after tuning": accuracy(),
        "always no": 1 - sum(truth) / len(truth),
    }


if __name__ == "__main__":
    print(main())
