"""The answers of one batch, and their probabilities."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import Error
from .._engine.plugin import Answer, Numbers, labels, sole_answers
from ._batch import Batch, Group
from ._eager import eager
from ._posterior import Posterior


class Answers:
    """What a `Reasoner` returns. Nothing is evaluated until it is asked for.

    A label `y` is a list of Python values (`int`, `Fraction`, `str`, tuple, `bool`; a float means
    the answer within 1e-6; `None` is unlabelled) or a tensor: the values when the answers are
    numbers, indices into the output's type when they are names.
    """

    __module__ = "ruleengine.neural"

    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    @eager
    def log_prob(self, y: Any, *, only: bool = False) -> Tensor:
        """Return log P(y | evidence), `[batch]`. With `only`, y must be the sole answer."""
        batch = self._batch.sized_for(y)
        if y is None:
            raise Error("expected `y` as a list or a tensor of labels, got None")
        parts = [
            _conditional(group, numbers[:, None], only).squeeze(1)
            for group, numbers in zip(batch.groups, batch.numbers(y), strict=True)
        ]
        return batch.joined(parts)

    @property
    @eager
    def log_evidence(self) -> Tensor:
        """log P(the evidence, `observed`, and no `never` broken), `[batch]`."""
        return self._batch.log_values(self._batch.numbers(None))

    @property
    def values(self) -> list[Answer]:
        """Every possible answer: the output type's members, or else those derivable, sorted."""
        return self._values

    @cached_property
    @eager
    def _values(self) -> list[Answer]:
        return labels.all_answers([group.inference for group in self._batch.groups])

    @property
    @eager
    def log_probs(self) -> Tensor:
        """The log probability of each of `values`, `[batch, len(values)]`."""
        parts, groups = [], self._batch.groups
        for group in groups:
            own: Sequence[int] = range(1, len(self.values) + 1)
            if len(groups) > 1:
                own = labels.root_numbers(group.inference, self.values)
            parts.append(_conditional(group, _for_each_sample(group, own)))
        return self._batch.joined(parts)

    @eager
    @torch.no_grad()
    def predict(self) -> list[Answer | None]:
        """Return each sample's most probable answer (the first on a tie), or None."""
        predictions: list[Answer | None] = [None] * self._batch.size
        for group in self._batch.groups:
            answers = group.inference.answers
            if not answers:
                continue
            scores = group.log_values(_for_each_sample(group, range(1, len(answers) + 1)))
            top = scores.amax(1, keepdim=True)
            # Equal probabilities summed in another order may differ in their last bits.
            rounding = 4 * torch.finfo(scores.dtype).eps * (1 + top.abs())
            first = (scores >= top - rounding).byte().argmax(1)
            first = first.masked_fill(top[:, 0].isneginf(), -1)
            for row, place in zip(group.own(range(self._batch.size)), first.tolist(), strict=True):
                predictions[row] = answers[place] if place >= 0 else None
        return predictions

    @eager
    def given(self, y: Any = None) -> Posterior:
        """Return the worlds that derive `y` and meet the evidence; without `y`, just the latter."""
        batch = self._batch.sized_for(y)
        return Posterior(batch, batch.numbers(y))


def _for_each_sample(group: Group, numbers: Sequence[int]) -> Numbers:
    return np.tile(np.array(numbers, np.int32), (len(group.backend.logits), 1))


def _conditional(group: Group, numbers: Numbers, only: bool = False) -> Tensor:
    inference, _, backend = group
    if only:
        group.posterior("`only=True`")
        joint = backend.log_values(inference.derived(sole_answers), numbers)
    else:
        joint = inference.log_values(backend, numbers)
    if backend.allowed is None and not inference.question.goals.evidence:
        return joint
    evidence = group.log_values(_for_each_sample(group, [0]))
    return (joint - evidence).masked_fill(joint.isneginf(), -math.inf)
