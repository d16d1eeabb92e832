"""The answers of one batch, and their probabilities."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import Error
from .._engine.plugin import Answer, Floats, Gives, Numbers, labels, sole_answers
from ._backends.host import like
from ._batch import Batch, Group
from ._eager import eager
from ._posterior import Posterior
from ._repeats import Repeat


class Answers:
    """What a `Reasoner` returns. Nothing is evaluated until it is asked for.

    A label `y` is a list of Python values (`int`, `Fraction`, `str`, tuple, `bool`; a float means
    the answer within 1e-6; `None` is unlabelled) or a tensor: the values when the answers are
    numbers, indices into the output's type when they are names.
    """

    __module__ = "ruleengine.neural"

    def __init__(self, call: Batch | tuple[Repeat, Tensor, Floats]) -> None:
        self._call = call

    @cached_property
    def _batch(self) -> Batch:
        return self._call if isinstance(self._call, Batch) else self._call[0].batch(self._call[1])

    def _repeated(self, y: Any, given_evidence: bool) -> Tensor | None:
        """Return the labels' log values by the short way, if that applies."""
        if type(self._call) is not tuple:
            return None
        repeat, logits, columns = self._call
        return (
            None
            if given_evidence and repeat.has_evidence
            else repeat.log_values(logits, columns, y)
        )

    @eager
    def log_prob(self, y: Any, *, only: bool = False) -> Tensor:
        """Return log P(y | evidence), `[batch]`. With `only`, y must be the sole answer."""
        if not only and (found := self._repeated(y, True)) is not None:
            return found
        batch = self._batch.sized_for(y)
        if y is None:
            raise Error("expected `y` as a list or a tensor of labels, got None")
        numbers = [own[:, None] for own in batch.numbers(y)]
        return batch.joined([part.squeeze(1) for part in _conditional(batch, numbers, only)])

    @property
    def is_exact(self) -> Tensor:
        """Whether each sample's values are exact probabilities, `[batch]`."""
        parts = [
            backend.logits.new_full(
                [len(backend.logits)], each.gives is Gives.EXACT, dtype=torch.bool
            )
            for each, _, backend in self._batch.groups
        ]
        return self._batch.joined(parts)

    @eager
    @torch.no_grad()
    def standard_error(self, y: Any) -> Tensor:
        """Return the standard error of P(y | evidence), `[batch]`: 0 where it is exact."""
        batch, parts = self._batch.sized_for(y), []
        for group, numbers in zip(batch.groups, batch.numbers(y), strict=True):
            inference, _, backend = group.given_observed()[0]
            errors = inference.standard_errors(backend, backend.on_host(numbers)[:, None])
            parts.append(like(errors[:, 0], backend.logits))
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
        numbers, groups = [], self._batch.groups
        for group in groups:
            own: Sequence[int] = range(1, len(self.values) + 1)
            if len(groups) > 1:
                own = labels.root_numbers(group.inference, self.values)
            numbers.append(_for_each_sample(group, own))
        return self._batch.joined(_conditional(self._batch, numbers))

    @eager
    @torch.no_grad()
    def predict(self) -> list[Answer | None]:
        """Return each sample's most probable answer (the first on a tie), or None."""
        predictions: list[Answer | None] = [None] * self._batch.size
        groups = self._batch.groups
        numbers = [_for_each_sample(g, range(1, len(g.inference.answers) + 1)) for g in groups]
        for group, scores in zip(groups, self._batch.values_by_group(numbers), strict=True):
            if not (answers := group.inference.answers):
                continue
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


def _conditional(batch: Batch, numbers: list[Numbers], only: bool = False) -> list[Tensor]:
    if only:
        joints = []
        for group, own in zip(batch.groups, numbers, strict=True):
            group.posterior("`only=True`")
            joints.append(group.backend.log_values(group.inference.derived(sole_answers), own))
    else:
        joints = batch.values_by_group(numbers)
    if batch.groups[0].backend.allowed is None and not batch.goals.evidence:
        return joints
    totals = batch.values_by_group([_for_each_sample(group, [0]) for group in batch.groups])
    return [
        (joint - total).masked_fill(joint.isneginf(), -math.inf)
        for joint, total in zip(joints, totals, strict=True)
    ]
