"""What a network perceived: the most probable class at each index of each input."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, product
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._plugin.programs import Input, Program
from ..._plugin.values import Keyed, read_keys, show, to_python


class Concept(NamedTuple):
    input: str
    position: int  # among the sample's indices, counted row by row
    key: tuple[Any, ...]  # the index itself
    number: int  # of the class
    value: Any
    probability: float | None

    @property
    def subject(self) -> str:
        """The atom without its class, such as `kind(2)`."""
        return f"{self.input}({', '.join(map(spelt, self.key))})" if self.key else self.input


def spelt(value: Any) -> str:
    """Write a class or an answer as a table would hold it."""
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, str) else show(value)


def classes_of(declared: Input) -> Sequence[Any]:
    classes: Sequence[Any] = to_python(declared.classes or (False, True))
    return classes


def concepts_in(program: Program, arguments: Mapping[str, Any], count: int) -> list[list[Concept]]:
    """Return those of each of `count` samples, from a reasoner's arguments. A scorer has none."""
    found: list[list[Concept]] = [[] for _ in range(count)]
    for name, declared in program.inputs.items():
        if declared.kind != "neural" or name not in arguments:
            continue
        lengths = (arguments.get("lengths") or {}).get(name)
        classes, samples = classes_of(declared), _by_sample(declared, arguments[name], lengths)
        for own, (keys, logits) in zip(found, samples, strict=False):
            if declared.classes is None:
                logits = torch.stack([torch.zeros_like(logits), logits.clamp(max=1e4)], -1)
            chances, numbers = logits.reshape(len(keys), len(classes)).softmax(1).max(1)
            for position, read in enumerate(
                zip(keys, numbers.tolist(), chances.tolist(), strict=True)
            ):
                key, number, chance = read
                own.append(Concept(name, position, key, number, classes[number], chance))
    return found


def _by_sample(
    declared: Input, value: Any, lengths: Any
) -> Iterator[tuple[Sequence[tuple[Any, ...]], Tensor]]:
    """Yield each sample's indices, and its logits without the padding."""
    if isinstance(value, Keyed) and not callable(value.logits):
        for keys, logits in zip(read_keys(declared, value.keys), value.logits, strict=True):
            own = logits if isinstance(logits, Tensor) or not keys else torch.stack(list(logits))
            yield to_python(keys), _on_host(own[: len(keys)])
    elif hasattr(value, "shape"):
        batch = _on_host(value)
        for row, logits in enumerate(batch):
            stated = None if lengths is None else torch.as_tensor(lengths[row]).flatten().tolist()
            axes = _indices(declared, logits.shape, stated)
            yield list(product(*axes)), logits[tuple(slice(len(axis)) for axis in axes)]


def _indices(declared: Input, padded: Sequence[int], lengths: Any) -> list[Sequence[Any]]:
    """`lengths` has a size for each axis, for each `int` axis, or one for all of those."""
    sizes = list(padded[: len(declared.axes)])
    free = [number for number, axis in enumerate(declared.axes) if axis is None]
    if lengths and len(lengths) == len(sizes):
        sizes = lengths
    elif lengths:
        for number, size in zip(free, cycle(lengths)):
            sizes[number] = size
    pairs = zip(declared.axes, sizes, strict=True)
    return [range(size) if axis is None else to_python(axis) for axis, size in pairs]


def _on_host(logits: Any) -> Tensor:
    return torch.as_tensor(logits).detach().cpu().float()
