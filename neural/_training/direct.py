"""The `end-to-end` baseline, which uses no rules."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..._plugin.values import UNKNOWN, sort_key
from .._methods.terms import Terms
from .learners import Reading
from .task import Example, Task


class DirectLearner(nn.Module):
    """The same encoder picks among the answers seen in training."""

    certainty = "probability"

    def __init__(self, task: Task, examples: Sequence[Example]) -> None:
        super().__init__()
        self.answers = sorted({example.y for example in examples} - {None}, key=sort_key)
        self.numbers = {answer: number for number, answer in enumerate(self.answers)}
        self.network = task.end_to_end_network(len(self.answers))

    def forward(self, examples: Sequence[Example]) -> Terms:
        logits = self.network([example.x for example in examples])
        losses = self._losses(logits, examples)
        return losses, losses < torch.inf

    def _losses(self, logits: Tensor, examples: Sequence[Example]) -> Tensor:
        targets = torch.tensor(
            [self.numbers.get(example.y, UNKNOWN) for example in examples], device=logits.device
        )
        losses = nn.functional.cross_entropy(logits, targets, reduction="none")
        return losses.masked_fill(targets == UNKNOWN, torch.inf)

    def read(self, examples: Sequence[Example]) -> Reading:
        logits = self.network([example.x for example in examples])
        predictions = [self.answers[number] for number in logits.argmax(1).tolist()]
        return Reading(predictions, (-self._losses(logits, examples)).exp().tolist(), {})
