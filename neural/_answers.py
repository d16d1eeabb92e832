"""The answers of one batch, and their probabilities."""

import contextlib
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import Error
from .._calls.labels import count_labels
from .._calls.parts import Part
from .._ground.arrays import Ints, ints
from .._inference.exact import sole_answers
from .._inference.protocol import UNDERIVABLE, Gives, Numbers
from .._values import Answer, sort_key, to_python
from ._backends.host import like, read
from ._batch import Batch
from ._eager import eager
from ._posterior import Posterior

_FEWEST_DRAWS = 20  # that an estimate given the evidence may rest on


class Answers:
    """What a `Reasoner` returns. Nothing is evaluated until it is asked for.

    A label `y` is a list of Python values (`int`, `Fraction`, `str`, tuple, `bool`, `date`; a float
    means the answer within 1e-6; `None` is unlabelled) or a tensor: the values when the answers
    are numbers, indices into the output's type when they are names. A set in the list means
    exactly these answers and no others.

    With several outputs, `answers[name]` is the `Answers` of one. `y` is then a dict of such
    labels by name, or a list with a dict for each sample. They hold together, and an output that
    is left out is unknown.
    """

    __module__ = "ruleengine.neural"
    __iter__ = None  # or Python would index it by 0, 1 and so on

    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    @eager
    def __getitem__(self, name: str) -> "Answers":
        """Return the answers of one output."""
        return Answers(self._batch.about(name))

    def _of_one_output(self, what: str) -> Batch:
        if (goals := self._batch.goals).is_joint:
            example = f'answers["{next(iter(goals.views))}"].{what}'
            raise Error(f"there are several outputs, so ask for one, as in `{example}`")
        return self._batch

    @eager
    def log_prob(self, y: Any, *, only: bool = False) -> Tensor:
        """Return log P(y | evidence), `[batch]`. With `only`, y must be the sole answer.

        Without an exact circuit, give sets as labels in place of `only`.
        """
        if y is None:
            raise Error("expected `y` as a list or a tensor of labels, got None")
        if only and self._batch.goals.is_joint:
            batch = self._batch.sized_for(y, only)
            return _given_evidence(batch, batch.log_values(batch.numbers(y)))
        batch, numbers = self._batch.labelled(y)
        return _given_evidence(batch, _alone(batch, numbers) if only else batch.log_values(numbers))

    @property
    def is_exact(self) -> Tensor:
        """Whether each sample's values are exact probabilities, `[batch]`."""
        batch = self._batch
        verdicts = np.resize([part.exact is not None for part in batch.parts], batch.size)
        return batch.backend.on_device(verdicts).bool()

    @property
    def thresholds(self) -> dict[str, Tensor]:
        """What each real input is compared with, `[batch, ..., n]`; inf where there are fewer."""
        intervals = self._batch.call.intervals
        edges = intervals.edges.items() if intervals else ()
        return {name: torch.from_numpy(np.sort(own, 0)).movedim(0, -1) for name, own in edges}

    @eager
    @torch.no_grad()
    def standard_error(self, y: Any) -> Tensor:
        """Return the standard error of P(y | evidence), `[batch]`: 0 where it is exact."""
        batch, parts = self._batch.sized_for(y), []
        for group, numbers in batch.by_group(batch.numbers(y)):
            inference, _, backend = group.given_observed()[0]
            errors = inference.standard_errors(backend, backend.on_host(numbers)[:, None])
            parts.append(like(errors[:, 0], backend.logits))
        return batch.joined(parts)

    @property
    @eager
    def log_evidence(self) -> Tensor:
        """log P(the evidence, `observed`, and no `never` broken), `[batch]`."""
        batch = self._batch
        return batch.finished(batch.log_values(batch.numbers(None)))

    @property
    def values(self) -> list[Answer]:
        """Every possible answer: the output type's members, or else those derivable, sorted."""
        return self._python_values

    @cached_property
    def _python_values(self) -> list[Answer]:
        return list(map(to_python, self._values))

    @cached_property
    @eager
    def _values(self) -> list[Answer]:
        parts = list(dict.fromkeys(self._of_one_output("values").parts))
        if len(parts) == 1 or self._batch.goals.declared_answers is not None:
            return list(parts[0].answers)
        return sorted({answer for part in parts for answer in part.answers}, key=sort_key)

    @property
    @eager
    def log_probs(self) -> Tensor:
        """The log probability of each of `values`, `[batch, len(values)]`."""
        batch, values = self._of_one_output("log_probs"), self._values

        def numbers_in(part: Part) -> Ints:
            if len(batch.parts) == 1:
                return _own_answers(part)
            return ints([part.root_numbers.get(value, UNDERIVABLE) for value in values])

        return _given_evidence(batch, batch.log_values(_by_sample(batch, numbers_in)))

    @eager
    @torch.no_grad()
    def predict(self) -> Any:
        """Return each sample's most probable answer (the first on a tie), or None.

        With several outputs, return such a list for each, by name.
        """
        batch = self._batch
        if batch.goals.is_joint:
            return {name: self[name].predict() for name in batch.goals.views}
        batch.refuse_mistakes()
        _require_enough_draws(batch)
        scores = read(batch.log_values(_by_sample(batch, _own_answers)))
        if not scores.size:
            return [None] * batch.size
        top = scores.max(1, keepdims=True)
        # Equal probabilities summed in another order may differ in their last bits.
        rounding = 4 * np.finfo(scores.dtype).eps * (1 + np.abs(top))
        places = np.where(top[:, 0] > -math.inf, (scores >= top - rounding).argmax(1), -1)
        parts = batch.parts if len(batch.parts) > 1 else [batch.parts[0]] * batch.size
        return [
            part.python_answers[place] if place >= 0 else None
            for part, place in zip(parts, places.tolist(), strict=True)
        ]

    @eager
    @torch.no_grad()
    def may_derive(self, y: Any) -> list[bool]:
        """Return False for each sample in which no world has its label. This is quick.

        Without an exact circuit, only the labels that no rule reaches are known to be impossible.
        """
        if not all(each.is_grounded for each in self._batch.inferences):
            return [True] * (count_labels(y) or 0)
        batch, numbers = self._batch.labelled(y)
        if batch.circuits:
            return list(Posterior(batch, numbers).feasible.tolist())
        # No rule reaches "false", which is the first answer of a true/false output.
        unreached = (0, 1) if batch.goals.is_yes_or_no else (0,)
        return [
            number != UNDERIVABLE
            and (number in unreached or batch.part_of(row).inference.is_reached(number))
            for row, number in enumerate(numbers.tolist())
        ]

    def require_grounded(self) -> None:
        """Raise `too-large` if `sample` or `auto` did without the ground program of some sample.

        The losses that search for worlds need it.
        """
        for inference in self._batch.inferences:
            if overrun := getattr(inference, "overrun", None):
                raise overrun.error()

    @eager
    def given(self, y: Any = None) -> Posterior:
        """Return the worlds that derive `y` and meet the evidence; without `y`, just the latter."""
        return Posterior(*self._batch.whole.labelled(y))


def _own_answers(part: Part) -> Ints:
    if part.is_renamed:
        return ints(list(part.root_numbers.values())[1:])
    return np.arange(1, len(part.root_numbers), dtype=np.int32)


def _by_sample(batch: Batch, numbers_in: Callable[[Part], Ints]) -> Ints:
    """Return root numbers `[batch, n]`. A sample that has fewer gets some that are underivable."""
    places = {part: place for place, part in enumerate(dict.fromkeys(batch.parts))}
    rows = [numbers_in(part) for part in places]
    table = np.full((len(rows), max(map(len, rows))), UNDERIVABLE, np.int32)
    for place, row in enumerate(rows):
        table[place, : len(row)] = row
    if len(rows) == 1:
        return table.repeat(batch.size, 0)
    return table[[places[part] for part in batch.parts]]


def _alone(batch: Batch, numbers: Numbers) -> Tensor:
    parts = []
    for group, own in batch.by_group(numbers):
        group.posterior("`only=True`")
        parts.append(group.backend.log_values(group.inference.derived(sole_answers), own))
    return batch.spoilt_by(numbers, batch.in_order(parts))


def _given_evidence(batch: Batch, joint: Tensor) -> Tensor:
    if batch.backend.allowed is not None or batch.preparer.goals.evidence:
        _require_enough_draws(batch)
        total = batch.log_values(batch.numbers(None))
        total = total if joint.dim() == 1 else total[:, None]
        joint = (joint - total).masked_fill(joint.isneginf(), -math.inf)
    return batch.finished(joint)


@torch.no_grad()
def _require_enough_draws(batch: Batch) -> None:
    if batch.circuits or not batch.goals.evidence:
        return
    for group, numbers in batch.by_group(batch.numbers(None)):
        if group.inference.gives is not Gives.ESTIMATE:
            continue
        draws, fixed = group.inference.settings.draws, group.given_observed()[0]
        kept = np.rint(draws * np.exp(read(fixed.log_values(numbers[:, None]))[:, 0]))
        is_short = kept < min(_FEWEST_DRAWS, draws / 2)
        if is_short.any():
            # Where no world meets the evidence, no draw is the exact result.
            with contextlib.suppress(Error):
                is_short &= read(group.feasible(numbers))
        if is_short.any():
            raise Error(
                f"only {kept[is_short].min():,.0f} of a sample's {draws:,} drawn worlds meet the "
                'evidence, which is too few for an estimate; use more `draws`, or inference="exact"'
            )
