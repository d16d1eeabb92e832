"""The losses of the baselines, which do not learn through the rules."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ... import Error
from ..._calls.batch import UNKNOWN
from .._methods.terms import Terms
from .concepts import Declared, logits_by_class
from .task import Example


def on_symbols(declared: Declared, inputs: Mapping[str, Any], examples: Sequence[Example]) -> Terms:
    """Return each example's cross-entropy on its `symbols`."""
    if not examples[0].symbols:
        raise Error("`--method pretrained` needs examples with `symbols`")
    parts = []
    for name in examples[0].symbols:
        logits = logits_by_class(declared[name], inputs[name])
        if logits is None:
            raise Error(f"`--method pretrained` needs the logits of `{name}`, not a scorer")
        logits = logits.reshape(len(examples), -1, logits.shape[-1])
        targets = torch.full(logits.shape[:2], UNKNOWN)
        for row, example in zip(targets, examples, strict=True):
            row[: len(example.symbols[name])] = torch.as_tensor(example.symbols[name])
        targets = targets.to(logits.device)
        parts.append(nn.functional.cross_entropy(logits.mT, targets, reduction="none").sum(1))
    losses = torch.stack(parts).sum(0)
    return losses, torch.ones_like(losses, dtype=torch.bool)


def on_answers(numbers: Mapping[Any, int], logits: Tensor, examples: Sequence[Example]) -> Terms:
    """Return each example's cross-entropy on its answer. It is infinite if that has no number."""
    targets = torch.tensor([numbers.get(e.y, UNKNOWN) for e in examples], device=logits.device)
    losses = nn.functional.cross_entropy(logits, targets, reduction="none")
    return losses.masked_fill(targets == UNKNOWN, torch.inf), targets != UNKNOWN
