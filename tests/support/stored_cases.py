"""The calls whose results `stored/0.3` records. Add to them, and change nothing."""

import math
import operator
from dataclasses import dataclass, field
from functools import partial

import torch

import ruleengine
from ruleengine.neural import Keyed, Reasoner
from ruleengine.neural import networks as nets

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


STORY = "[Ann] towers over [Bo]. [Bo] looks up to [Cy]."
STORY_RULES = "neural says(any, any) -> {up, down}. neural tall(any)."
SUMS = """neural d(int) -> 0..2. reasoned s(int) -> 0..9. output o/1.
s(0, D) :- d(0, D). s(I + 1, S + D) :- s(I, S), d(I + 1, D). o(S) :- size(d, N), s(N - 1, S)."""


def networks():
    """Return one of each public network that needs no download, as a user's model holds them."""
    stories, sums = ruleengine.loads(STORY_RULES), ruleengine.loads(SUMS)
    made = {
        "names": nets.NameReader(stories, window=2),
        "names, encoded": nets.NameReader(stories, encoder="bilstm"),
        "pairs": nets.PairReader(nets.Encoding("bilstm"), [1, 0], 2),
        "columns": nets.ColumnReader(3, 2),
        "symbols": nets.SymbolEncoder(8, 0.1),
        "perception": nets.PerceptionDecoder(sums, 4),
        "reasoning": nets.ReasoningDecoder(sums),
        "reasoner": Reasoner(sums),
    }
    made["names, encoded"].prepare([STORY])
    return torch.nn.ModuleDict(made)


@torch.no_grad()
def network_results(model):
    model.eval()
    keyed = [own for name in ("names", "names, encoded") for own in model[name]([STORY]).values()]
    decoder = model["reasoning"](model["reasoner"], model["perception"]({"d": logits(1, 2, 4)}))
    tensors = [
        *(each.logits for each in keyed),
        model["pairs"]([nets.read_marked(STORY, ["Ann", "Cy"], hide_names=True)]).logits.exp(),
        model["columns"](logits(2, 3)),
        model["symbols"]([(60 * logits(1, 8, 8) + 128).byte()])[..., :8],
        *(decoder[name] for name in ("d", "s")),
    ]
    return torch.cat([each.flatten() for each in tensors]).tolist()
