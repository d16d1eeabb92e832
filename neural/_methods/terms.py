"""What the losses share: reading a batch, and reducing over the samples that count."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ... import Error
from ..._diagnostics import require_one_of
from ..._ground.program import FALSE
from ..._inference.protocol import Gives, Numbers
from .._answers import Answers
from .._backends.host import is_readable
from .._batch import Batch
from .._group import Group

# Each sample's loss, and whether it counts.
Terms = tuple[Tensor, Tensor]
_REDUCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "mean": torch.mean,
    "sum": torch.sum,
    "none": lambda losses: losses,
}


def batch_of(answers: object, y: Any, has_worlds: bool = True) -> Batch:
    """Without `has_worlds`, the batch may give nothing but the values of its roots."""
    if not isinstance(answers, Answers):
        raise Error(f"expected what a Reasoner returned, got {type(answers).__name__}")
    return (answers._batch.whole if has_worlds else answers._batch).sized_for(y)


def check_reduction(reduction: object) -> None:
    require_one_of("reduction", reduction, _REDUCTIONS)


def reduced(
    terms: Terms,
    reduction: str,
    answers: Answers,
    y: Any,
    unfound: str | None = None,
    searched: bool = False,
) -> Tensor:
    """`unfound` is the warning for labels that were left out, but may well have a world."""
    losses, counted = terms
    if is_readable(counted):
        if counted.numpy().all() and len(counted):
            return _REDUCTIONS[reduction](losses)
        impossible = _impossible(batch_of(answers, y, searched), y, searched)
        if impossible.any():
            cause = "no world derives some labels, so they are left out"
            warnings.warn(f"{cause}; see answers.given(y).feasible", stacklevel=4)
        if unfound and not (counted | impossible).all():
            warnings.warn(unfound, stacklevel=4)
    losses = losses.masked_fill(~counted, 0.0)
    if reduction == "none":
        return losses
    return losses.sum() / counted.sum().clamp(min=1) if reduction == "mean" else losses.sum()


@torch.no_grad()
def _impossible(batch: Batch, y: Any, searched: bool) -> Tensor:
    """Tell which labels are known to have no world, without a search."""
    numbers = batch.numbers(y)
    if batch.circuits:
        return batch.finished(batch.log_values(numbers).isneginf())
    parts = batch.by_group(numbers)
    return batch.joined([_is_impossible(group, own, searched) for group, own in parts])


def _is_impossible(group: Group, numbers: Numbers, searched: bool) -> Tensor:
    inference, _, backend = group
    if not inference.is_grounded:
        return backend.on_device([False] * len(numbers)).bool()
    if inference.gives is Gives.EXACT or not (searched or inference.gives is Gives.ESTIMATE):
        return group.log_values(numbers[:, None]).squeeze(1).isneginf()
    return backend.on_device(inference.rule_worlds.literals[backend.on_host(numbers)]) == FALSE
