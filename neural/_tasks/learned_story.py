"""Kinship from the story alone, with no composition rule given."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch

from ... import load, loads
from .._methods.terms import Terms
from .._reasoner import Reasoner
from .._training.task import Example, Task
from .reading import beside, values_of
from .story import StoryLearner

# The table's logits must move much further than a network's weights.
_TABLE_RATE, _NONE_AHEAD = 0.05, 2.0
# The loss for each rule in the table. It teaches "none" for the pairs that no answer needs.
_RULE_COST = 1e-3


class LearnedStoryLearner(StoryLearner):
    """Trains a table of compositions, and predicts with the rules that it then holds."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        opposite = values_of(task.knowledge_base(), "opposite(R, S)")
        kb = load(beside("kinship_learned.rules"), facts={"opposite": opposite})
        self.near = Reasoner(kb, inference="proofs")
        vars(self.near).update(_learning_rate=_TABLE_RATE)
        with torch.no_grad():
            next(self.near.parameters())[..., -1] += _NONE_AHEAD

    def forward(self, examples: Sequence[Example]) -> Terms:
        losses, counted = super().forward(examples)
        rules = 1 - next(self.near.parameters()).softmax(-1)[..., -1]
        return losses + _RULE_COST * rules.sum(), counted

    def learned_rules(self) -> str:
        lines = self.near.learned_rules().splitlines(keepends=True)
        return "".join(line for line in lines if ", none)" not in line)

    def train(self, mode: bool = True) -> Self:
        if not mode:
            text = Path(self.task.rules).read_text(encoding="utf-8")  # type: ignore[arg-type]
            table = "composes(none, none, none).\n" + self.learned_rules()
            text = text.replace('import "kinship/clutrr".', "")
            text = text.replace("./kinship_names.rules", beside("kinship_names.rules"))
            self.reasoner = Reasoner(loads(text + table), inference="best")
        return super().train(mode)
