"""The classes that a network reads, and the `pretrained` baseline, which is told them."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ... import Error
from ..._plugin.programs import Input
from ..._plugin.values import UNKNOWN, Keyed
from .._methods.terms import Terms
from .task import Example

# The `pretrained` baseline sees the symbols of this many examples.
LABELLED_EXAMPLES = 50


def _by_class(declared: Input, stated: Any) -> Tensor | None:
    """Return an input's padded logits, with an axis of classes. A scorer has none to show."""
    logits = stated.logits if isinstance(stated, Keyed) else stated
    if isinstance(logits, list | tuple) and all(isinstance(own, Tensor) for own in logits):
        logits = pad_sequence(list(logits), batch_first=True)
    if not isinstance(logits, Tensor):
        return None
    return logits if declared.classes else torch.stack([torch.zeros_like(logits), logits], -1)


def best_classes(declared: Mapping[str, Input], inputs: Mapping[str, Any]) -> dict[str, Tensor]:
    """Return the most probable classes of those declared inputs that have logits."""
    logits = {name: _by_class(each, inputs.get(name)) for name, each in declared.items()}
    return {name: own.argmax(-1) for name, own in logits.items() if own is not None}


def supervised(
    declared: Mapping[str, Input], inputs: Mapping[str, Any], examples: Sequence[Example]
) -> Terms:
    """Return each example's cross-entropy on its `symbols`."""
    if not examples[0].symbols:
        raise Error("`--method pretrained` needs examples with `symbols`")
    parts = []
    for name in examples[0].symbols:
        logits = _by_class(declared[name], inputs[name])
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
