"""Formulas read from the left, where a second network scores each running value."""

import operator
import random
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ruleengine.neural import Exact, Example, Learner, Method
from ruleengine.neural.networks import SymbolEncoder

from ..files import beside
from ..formula.hwf import SIDE, SYMBOLS, Written, load_hwf, pools
from ..formula.task import FormulaTask, as_examples
from ..texts.task import perceptron

_VALUES = 100
_TRAINING_HOPS, _TEST_HOPS = range(2, 5), range(2, 11)
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class MultihopFormula(FormulaTask):
    rules = beside(__file__, "multihop.rules")
    epochs = 6
    curriculum = (5, 5, 5)
    lengths = range(3, 43, 2)

    def examples(self, data: Path | None) -> tuple[Sequence[Example], Sequence[Example]]:
        """Make as many formulas as the official lists have, each side from its own pictures."""
        pictures, train, test = load_hwf(data)
        dice = random.Random(0)

        def made(official: list[Written], hops: range) -> list[Example]:
            rows = pools(official)
            lengths = (hops[number % len(hops)] for number in range(len(official)))
            return as_examples(pictures, [_random_formula(dice, rows, k) for k in lengths])

        return made(train, _TRAINING_HOPS), made(test, _TEST_HOPS)

    def network(self) -> nn.Module:
        return SymbolsAndSteps(self.distortion)

    def make_learner(self, method: str, plr: float) -> Learner | None:
        return _LateRepairs(self, method, plr) if Method.named(method).repairs else None

    def inputs(self, network: nn.Module, xs: Sequence[Any]) -> dict[str, Any]:
        symbols, steps = network(xs)
        lengths = {"symbol": list(map(len, xs)), "step": [len(x) // 2 for x in xs]}
        return {"symbol": symbols, "step": steps, "lengths": lengths}


class _LateRepairs(Learner):
    """The shortest formulas have five symbols, too many for one-symbol repairs to start on."""

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        if not self.warming_up:
            return super().forward(examples)
        inputs = self.perceived(self.task.inputs(self.network, [each.x for each in examples]))
        return self.losses(Exact(), self.reasoner(**inputs), [each.y for each in examples])


def _random_formula(dice: random.Random, rows: list[list[int]], hops: int) -> Written:
    """Pick each operator evenly, then a digit that keeps the value whole and in range."""
    value = Fraction(dice.randint(1, 9))
    text = str(value)
    while len(text) < 2 * hops + 1:
        sign = dice.choice(list(_OPERATIONS))
        results = {digit: _OPERATIONS[sign](value, digit) for digit in range(1, 10)}
        if fitting := [d for d, r in results.items() if r.denominator == 1 and 0 <= r < _VALUES]:
            digit = dice.choice(fitting)
            text, value = f"{text}{sign}{digit}", results[digit]
    symbols = list(map(SYMBOLS.index, text))
    return Written([dice.choice(rows[symbol]) for symbol in symbols], symbols, value)


class SymbolsAndSteps(nn.Module):
    """WS-NeSyL's network for images: a CNN, an MLP for the symbols and one for the conclusions.

    The second is fed what was perceived: the operator, the digit, and its own last conclusion.
    """

    def __init__(self, distortion: float) -> None:
        super().__init__()
        self.encoder = SymbolEncoder(SIDE, distortion)
        self.perception = perceptron(SymbolEncoder.width, SymbolEncoder.width, len(SYMBOLS))
        self.reasoning = perceptron(_VALUES + 2 * len(SYMBOLS), 512, _VALUES)

    def forward(self, samples: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        symbols = self.perception(self.encoder(samples))
        perceived = symbols.detach().softmax(-1)
        value = nn.functional.pad(perceived[:, 0, :9], [1, _VALUES - 10])
        steps = []
        for operation in perceived[:, 1:].split(2, 1):
            steps.append(self.reasoning(torch.cat([value, operation.flatten(1)], 1)))
            value = steps[-1].detach().softmax(-1)
        return symbols, torch.stack(steps, 1)
