"""The calls whose results `stored/0.3` records. Add to them, and change nothing."""

import math
import operator
from dataclasses import dataclass, field
from functools import partial

import torch

import ruleengine
from ruleengine.neural import Keyed, Reasoner

FUNCTIONS = {"twice": partial(operator.mul, 2)}
INFERENCES = ["exact", "auto", "sample", "fuzzy", "proofs", "best", "top-k"]


def logits(*shape):
    return 2 * torch.arange(float(math.prod(shape))).sin().view(shape)


@dataclass
class StoredCase:
    file: str
    inputs: dict
    options: dict = field(default_factory=dict)

    @property
    def functions(self):
        return FUNCTIONS if self.file == "shop.rules" else None

    def reasoner(self, **options):
        kb = ruleengine.load(self.file, functions=self.functions)
        return Reasoner(kb, **self.options, **options)

    def trained(self, **options):
        reasoner = self.reasoner(**options)
        for weights in reasoner.parameters():
            weights.data.copy_(logits(*weights.shape))
        return reasoner

    def results(self, reasoner):
        """Return the value of each answer that can hold, by sample and answer."""
        torch.manual_seed(0)
        answers = reasoner(**self.inputs)
        return {
            f"{sample}: {answer!r}": value
            for sample, values in enumerate(answers.log_probs.exp().tolist())
            for answer, value in zip(answers.values, values, strict=True)
            if value > 0
        }


DIGITS = {"digit": logits(2, 3, 3), "facing": [0, 1], "lengths": {"digit": [3, 2]}}
THINGS = [["mug", "tray", "desk"], ["glass", "bench"]]
PAIRS = [[("mug", "tray"), ("tray", "desk")], [("glass", "bench")]]
COUPONS = [[("007", 1), ("A-1", 0.5)], [("007", 2.5)]]
NUMBERS = {"income": torch.tensor([50.0, 70, 70]), "debt": torch.tensor([22, 35, math.nan])}
CASES = {
    **{each: StoredCase("weights.rules", DIGITS, {"inference": each}) for each in INFERENCES},
    "facts": StoredCase("shop.rules", {"picked": logits(2, 3), "coupon": COUPONS}),
    "keys": StoredCase(
        "scene.rules", {"kind": Keyed(THINGS, logits(2, 3, 2)), "on": Keyed(PAIRS, logits(2, 2))}
    ),
    "numbers": StoredCase("loan.rules", {"risk": logits(3, 2), **NUMBERS}),
    "cycle": StoredCase("cycle.rules", {"edge": logits(2, 4, 4)}),
    "cycle-fuzzy": StoredCase("cycle.rules", {"edge": logits(2, 4, 4)}, {"inference": "fuzzy"}),
    "floors": StoredCase("floors.rules", {"digit": logits(1, 2, 3)}),
    "problog": StoredCase("digits.pl", {"digit": logits(1, 2, 3)}, {"output": "total(0, 1, Z)"}),
}
