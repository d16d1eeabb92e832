"""The papers' perception decoder, for the `neural` inputs of any rules."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ... import Error, KnowledgeBase
from ..._calls import batch as arrays
from ..._calls.keyed import Keyed
from ..._core.program import Input, Program
from ..._diagnostics import did_you_mean, require_count
from ..._ground.arrays import Ints
from ..._ground.question import Goals
from .._adapter import joined_rows
from .._methods.decoder import World
from .._reasoner import require_knowledge_base
from .._tensors import by_sample
from ._decoding import AttentionalLSTM, Decoding, Memory, Steps, Symbols


class PerceptionDecoder(nn.Module):
    """An attentional LSTM that writes the `neural` inputs, and is fed what it has perceived.

    It goes through the inputs in their declared order, and through each one's indices row by row.

    Args:
        kb: What `ruleengine.load` returned.
        width: The number of features that your encoder gives for an index, and for a word.
        hidden: The size of the LSTM's state.
    """

    __module__ = "ruleengine.neural.networks"

    def __init__(self, kb: KnowledgeBase, width: int, *, hidden: int = 64) -> None:
        super().__init__()
        require_knowledge_base(kb)
        require_count("width", width)
        require_count("hidden", hidden)
        self._kb, self._width, declared = kb, width, kb._program.inputs.values()
        self._symbols = Symbols(each for each in declared if each.kind == "neural")
        if not self._symbols.inputs:
            raise Error(f"{kb._program.parsed.main.name} has no `neural` input to perceive")
        self.features = nn.Linear(width, hidden)
        # For each input, a vector for each combination of the indices that have a type.
        self.indices = nn.ParameterList(
            0.1 * torch.randn(*(len(axis) if axis else 1 for axis in each.axes), hidden)
            for each in self._symbols.inputs.values()
        )
        # These start at 0, so that the features count first.
        self.last_symbol = nn.Parameter(torch.zeros(self._symbols.count + 1, hidden))
        self.network = AttentionalLSTM(hidden, self._symbols.count, width)

    def forward(
        self, arguments: Mapping[str, Any], memory: Tensor | None = None, mask: Tensor | None = None
    ) -> Decoding:
        """Return a `Decoder` for a batch, which is also a mapping of the `Reasoner`'s arguments.

        Args:
            arguments: The `Reasoner`'s, but each `neural` input has features in place of logits:
                `[batch, *indices, width]`, or `Keyed(keys, features)` with a row for each key.
            memory: The encoder's states to attend to, `[batch, words, width]`. By default these are
                the features of all the sample's indices.
            mask: `[batch, words]`, False where the memory is padded.
        """
        if not isinstance(arguments, Mapping):
            raise Error(
                f"expected the Reasoner's arguments as a dict, got {type(arguments).__name__}"
            )
        inputs = self._symbols.inputs
        if absent := [name for name in inputs if name not in arguments]:
            advice = did_you_mean(absent[0], list(map(str, arguments)))
            raise Error(f"the arguments have no features for `{absent[0]}`{advice}")
        features = {name: self._features(each, arguments[name]) for name, each in inputs.items()}
        keys = {name: arguments[name].keys for name in inputs if inputs[name].key_types}
        places = _places(self._kb._program, features, arguments.get("lengths"), keys)
        steps = Steps(self._symbols, places, self.last_symbol.device)
        pairs = zip(features.items(), self.indices, strict=True)
        marks = {name: own.expand(*rows.shape[:-1], -1) for (name, rows), own in pairs}
        rows, marked = (steps.in_order(_by_variable(each)) for each in (features, marks))
        if memory is None:
            memory, mask = rows, steps.is_real
        remembered = self.network.remember(memory, mask, len(rows))
        others = {name: value for name, value in arguments.items() if name not in inputs}
        return _Perceiving(self, steps, remembered, others, keys, self.features(rows) + marked)

    def _features(self, declared: Input, stated: Any) -> Tensor:
        name = declared.name
        if bool(declared.key_types) != isinstance(stated, Keyed):
            expected = "`Keyed(keys, features)`" if declared.key_types else "a tensor of features"
            raise Error(f"`{name}`: expected {expected}, got {type(stated).__name__}")
        if isinstance(stated, Keyed):
            counts = list(map(len, stated.keys))
            stated = by_sample(joined_rows(name, stated.logits, counts), counts)
        sizes = [None, *(axis and len(axis) for axis in declared.axes), self._width]
        shape = list(stated.shape) if isinstance(stated, Tensor) else []
        if len(shape) != len(sizes) or any(n and n != m for n, m in zip(sizes, shape, strict=True)):
            wanted = ", ".join(["batch", *(str(size or "n") for size in sizes[1:])])
            got = shape if isinstance(stated, Tensor) else type(stated).__name__
            raise Error(f"`{name}`: expected features of shape [{wanted}], got {got}")
        features: Tensor = stated
        return features


def _by_variable(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: own.unsqueeze(1).flatten(1, -2) for name, own in tensors.items()}


def _places(
    program: Program, features: Mapping[str, Tensor], lengths: Any, keys: Mapping[str, Any]
) -> dict[str, Ints]:
    """Number each sample's variables in order, and leave out its padding."""
    shapes = {name: tuple(own.shape[1:-1]) for name, own in features.items()}
    if isinstance(lengths, Mapping):
        lengths = {name: own for name, own in lengths.items() if name in features}
    numbered = {name: [((),) * len(each) for each in own] for name, own in keys.items()}
    groups = arrays.split(
        Goals(program), arrays.common_size(features), shapes, lengths, {}, numbered
    )
    places = {name: np.full(own.shape[:-1], -1, np.int32) for name, own in features.items()}
    for question, rows in groups:
        done = 0
        for name, shape in question.shapes:
            numbers = done + np.arange(math.prod(shape)).reshape(shape)
            corner: Any = rows, *map(slice, shape)
            places[name][corner] = numbers
            done += numbers.size
    return places


class _Perceiving(Decoding):
    def __init__(
        self,
        module: PerceptionDecoder,
        steps: Steps,
        memory: Memory,
        arguments: Mapping[str, Any],
        keys: Mapping[str, Any],
        rows: Tensor,
    ) -> None:
        super().__init__(module.network, steps, memory, arguments, keys)
        self._last_symbol, self._rows = module.last_symbol, rows

    def _fed(self, worlds: World, written: Tensor, steps: slice) -> Tensor:
        last = nn.functional.pad(written, [1, -1], value=len(self._last_symbol) - 1)[..., steps]
        return self._rows[:, steps] + nn.functional.embedding(last, self._last_symbol)
