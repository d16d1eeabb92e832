"""Kinship from the story alone, with no composition rule given."""

from collections.abc import Sequence
from itertools import permutations
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from .... import load, loads
from ..._reasoner import Reasoner
from ..._training.task import Example, Task
from ..reading import beside, values_of
from .story import StoryLearner

# The table starts out favouring either premise as the conclusion. From an even start, no reading
# is better than another, and nothing is learnt.
_PREMISE_AHEAD, _NONE_AHEAD = 2.0, 2.0
# The loss for each rule in the table. It teaches "none" for the pairs that no answer needs.
_RULE_COST = 1e-3
_NAMING_STORIES, _WORST_LOSS = 96, 5.0


class LearnedStoryLearner(StoryLearner):
    """Trains a table of compositions, and predicts with the rules that it then holds."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        opposite = values_of(task.knowledge_base(), "opposite(R, S)")
        kb = load(beside(__file__, "kinship_learned.rules"), facts={"opposite": opposite})
        self.near = Reasoner(kb, inference="proofs", limits=task.limits)
        with torch.no_grad():
            is_same = torch.eye(*self.table.shape[1:])
            self.table.add_(_PREMISE_AHEAD * (is_same + is_same[:, None]))
            self.table[..., -1] += _NONE_AHEAD
        self.long_stories: list[Example] | None = None  # gathered just after the warm-up

    @property
    def table(self) -> Tensor:
        return next(self.near.parameters())

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        if self.warming_up:
            self.long_stories = []
        elif self.long_stories is not None:
            self.long_stories += [example for example in examples if len(example.x.names) > 3]
            if len(self.long_stories) >= _NAMING_STORIES:
                self._name_the_classes(self.long_stories)
                self.long_stories = None
        losses, counted = super().forward(examples)
        return losses + _RULE_COST * (1 - self.table.softmax(-1)[..., -1]).sum(), counted

    @torch.no_grad()
    def _name_the_classes(self, examples: Sequence[Example]) -> None:
        """Chains of two hops fit the reader's classes in any order. Longer chains use conclusions
        as premises, so they tell which order matches the answers' names."""
        last = self.network.decide[-1]
        weights = [self.table, *last.parameters()]
        before = [weight.clone() for weight in weights]

        def loss_with(order: Sequence[int]) -> float:
            padded = [*order, *range(len(order), len(self.table))]
            self.table.copy_(before[0][padded][:, padded])
            for weight, old in zip(weights[1:], before[1:], strict=True):
                weight.copy_(old[list(order)])
            return float(StoryLearner.forward(self, examples)[0].clamp(max=_WORST_LOSS).sum())

        converses = self.network.converses.tolist()
        orders = [
            order
            for order in permutations(range(len(converses)))
            if all(order[converses[n]] == converses[own] for n, own in enumerate(order))
        ]
        self.network.eval()
        loss_with(min(orders, key=loss_with))
        self.network.train()

    def learned_rules(self) -> str:
        lines = self.near.learned_rules().splitlines(keepends=True)
        return "".join(line for line in lines if ", none)" not in line)

    def train(self, mode: bool = True) -> Self:
        if not mode:
            text = Path(self.task.rules).read_text(encoding="utf-8")  # type: ignore[arg-type]
            table = "composes(none, none, none).\n" + self.learned_rules()
            text = text.replace('import "kinship/clutrr".', "")
            text = text.replace("./kinship_names.rules", beside(__file__, "kinship_names.rules"))
            self.reasoner = Reasoner(loads(text + table), inference="best", limits=self.task.limits)
        return super().train(mode)
