"""What the losses share: reading a batch, and the mean over the samples that count."""

import warnings
from typing import Any

from torch import Tensor

from ... import Error
from .._answers import Answers
from .._batch import Batch

# Each sample's loss, and whether it counts.
Terms = tuple[Tensor, Tensor]


def batch_of(answers: object, y: Any) -> Batch:
    if not isinstance(answers, Answers):
        raise Error(f"expected what a Reasoner returned, got {type(answers).__name__}")
    return answers._batch.sized_for(y)


def mean(terms: Terms, answers: Answers, y: Any) -> Tensor:
    losses, counted = terms
    # Reading `counted` on another device would make the host wait for it.
    if counted.is_cpu and not counted.all() and not answers.given(y).feasible.all():
        cause = "no world derives some labels, so they are left out"
        warnings.warn(f"{cause}; see answers.given(y).feasible", stacklevel=4)
    return losses.masked_fill(~counted, 0.0).sum() / counted.sum().clamp(min=1)
