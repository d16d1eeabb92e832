"""What a network perceived: the most probable class at each index of each input."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import cycle, product
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.nn.utils.rnn import pad_sequence

from ... import DeclaredInput
from ..._calls.keyed import Keyed
from ..._values import show, sort_key
from .joint import ByOutput

Declared = Mapping[str, DeclaredInput]
Key = tuple[Any, ...]


class Concept(NamedTuple):
    input: str
    position: int  # among the sample's indices, counted row by row
    key: Key  # the index itself
    number: int  # of the class
    value: Any
    probability: float | None
    spread: float | None = None  # of a real number, whose `value` is its mean

    @property
    def reading(self) -> str:
        return spelt(self.value) if self.spread is None else f"{self.value:.4g} ± {self.spread:.4g}"

    @property
    def subject(self) -> str:
        """The atom without its class, such as `kind(2)`."""
        return f"{self.input}({', '.join(map(spelt, self.key))})" if self.key else self.input


def spelt(value: Any) -> str:
    """Write a class or an answer as a table would hold it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(spelt, value)))}}}"
    if isinstance(value, ByOutput):
        return ", ".join(f"{name}={spelt(own)}" for name, own in value.items())
    return value if isinstance(value, str) else show(value)


def first_few(items: Sequence[object], separator: str = ", ", most: int = 12) -> str:
    rest = f"{separator}and {len(items) - most:,} more" if len(items) > most else ""
    return separator.join(map(str, items[:most])) + rest


def answer_order(answer: Any) -> tuple[object, ...]:
    """As `sort_key`, for labels too, which may be floats or sets."""
    if isinstance(answer, frozenset | ByOutput):
        return sort_key(spelt(answer))
    is_decimal = isinstance(answer, float) and math.isfinite(answer)
    return sort_key(Fraction(answer) if is_decimal else answer)


def classes_of(declared: DeclaredInput) -> Sequence[Any]:
    return declared.classes or (False, True)


def logits_by_class(declared: DeclaredInput, stated: Any) -> Tensor | None:
    """Return an input's padded logits, with an axis of classes. A scorer has none to show."""
    logits = stated.logits if isinstance(stated, Keyed) else stated
    if isinstance(logits, list | tuple) and all(isinstance(own, Tensor) for own in logits):
        logits = pad_sequence(list(logits), batch_first=True)
    return _with_classes(declared, logits) if isinstance(logits, Tensor) else None


def best_classes(declared: Declared, arguments: Mapping[str, Any]) -> dict[str, Tensor]:
    """Return the most probable classes of those declared inputs that have logits."""
    logits = {name: logits_by_class(each, arguments.get(name)) for name, each in declared.items()}
    return {name: own.argmax(-1) for name, own in logits.items() if own is not None}


def concepts_in(declared: Declared, arguments: Mapping[str, Any], row: int) -> list[Concept]:
    """Return those of one sample, from a reasoner's arguments. A scorer has none."""
    found = []
    for name, each in declared.items():
        stated, classes = arguments.get(name), classes_of(each)
        if each.kind != "neural" or stated is None or callable(getattr(stated, "logits", stated)):
            continue
        if isinstance(stated, Distribution):
            stated = torch.stack([stated.mean, stated.stddev], -1)
        elif each.is_number:
            continue
        if isinstance(stated, Keyed):
            keys, logits = _keyed(each, stated.keys[row], stated.logits[row])
        else:
            lengths = (arguments.get("lengths") or {}).get(name)
            keys, logits = _unpadded(each, stated[row], None if lengths is None else lengths[row])
        if each.is_number:
            moments = enumerate(zip(keys, logits.reshape(-1, 2).tolist(), strict=True))
            found += [Concept(name, n, key, 0, m, None, s) for n, (key, (m, s)) in moments]
            continue
        logits = _with_classes(each, logits.detach().cpu().float().clamp(max=1e4))
        chances, numbers = logits.reshape(len(keys), len(classes)).softmax(1).max(1)
        read = zip(keys, numbers.tolist(), chances.tolist(), strict=True)
        for position, (key, number, chance) in enumerate(read):
            found.append(Concept(name, position, key, number, classes[number], chance))
    return found


def _with_classes(declared: DeclaredInput, logits: Tensor) -> Tensor:
    return logits if declared.classes else torch.stack([torch.zeros_like(logits), logits], -1)


def _keyed(declared: DeclaredInput, keys: Any, logits: Any) -> tuple[list[Key], Tensor]:
    """A key of one index may be the bare value, and the logits may be a list, by key."""
    if not isinstance(logits, Tensor):
        logits = torch.stack(list(logits)) if len(logits) else torch.empty(0)
    keys, count = keys.tolist() if hasattr(keys, "tolist") else keys, len(declared.indices)
    whole = [tuple(k) if isinstance(k, list | tuple) and len(k) == count else (k,) for k in keys]
    return whole, logits[: len(whole)]


def _unpadded(declared: DeclaredInput, logits: Tensor, lengths: Any) -> tuple[list[Key], Tensor]:
    """`lengths` has a size for each axis, for each `int` axis, or one for all of those."""
    sizes = list(logits.shape[: len(declared.axes)])
    stated = [] if lengths is None else torch.as_tensor(lengths).flatten().tolist()
    if len(stated) == len(sizes):
        sizes = stated
    else:
        free = [number for number, axis in enumerate(declared.axes) if axis is None]
        for number, size in zip(free, cycle(stated)):
            sizes[number] = size
    axes = [axis or range(size) for axis, size in zip(declared.axes, sizes, strict=True)]
    return list(product(*axes)), logits[tuple(slice(len(axis)) for axis in axes)]
