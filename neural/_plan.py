"""How a call's tensors become a `Batch`, kept for every call with the same signature."""

import functools
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import Error
from .._calls.call import Call
from .._calls.narrowing import can_narrow
from .._calls.parts import Part
from .._calls.placement import Placement
from .._calls.preparing import Preparer
from .._calls.reading import known_classes
from .._core.program import Program
from .._inference.protocol import Ability
from .._inference.table import require
from ._backends.host import is_transformed, recording
from ._backends.matrix import Matrix
from ._backends.numba import NumbaBackend, while_numba_loads
from ._backends.protocol import Backend
from ._backends.torch.backend import TorchBackend
from ._batch import Batch
from ._large_tables import NarrowLayout, gathered, narrow_rows
from ._layout import Layout
from ._tensors import Tensors
from ._weights import Weights

BACKENDS: dict[str, type[Backend]] = {"numba": NumbaBackend, "torch": TorchBackend}
_is_autocast_enabled = torch._C._is_any_autocast_enabled
_KIT, _question = Tensors(), attrgetter("question")
_PLAN_BYTES, _COLUMN_BYTES = 6_000, 24


def signature(inputs: Mapping[str, Any]) -> tuple[object, ...] | None:
    """Return all that a plan depends on, or None if some input is no tensor."""
    parts: list[object] = [is_transformed(), _is_autocast_enabled()]
    for name, value in inputs.items():
        if isinstance(value, Tensor):
            parts += name, value.shape, value.dtype, value.device
        elif value is not None:
            return None
    return tuple(parts)


class CallPlan:
    """It holds no inference, so that the engine's cache alone decides how long those are kept."""

    def __init__(self, preparer: Preparer, call: Call, backend: str, anchor: Tensor) -> None:
        self._preparer, self._size, program = preparer, call.size, preparer.program
        self._dtype, like = _types(program, call.arrays, anchor)
        self._placement = Placement(preparer, call)
        self._layout = Layout(program, self._placement, call, like)
        self._backend = BACKENDS.get(backend) or (NumbaBackend if like.is_cpu else TorchBackend)
        if is_transformed():
            self._backend = TorchBackend
        self._xp = np if self._backend is NumbaBackend and like.is_cpu else torch
        # Even a weight that no choice uses gets a gradient, as DistributedDataParallel expects.
        self._has_choices = bool(program.disjunctions) or not call.arrays
        self.bytes = _PLAN_BYTES + _COLUMN_BYTES * self._layout.width

    def batch(self, call: Call, weights: Weights, lengths: object, is_repeatable: bool) -> Batch:
        """`is_repeatable` says that the call had tensors alone, so that `repeated` may serve it."""
        with while_numba_loads(self._backend):
            parts = self._placement.parts(call)
        if is_repeatable:
            self._placement.remember(lengths, parts)
        return self._batch(call, parts, weights)

    def repeated(
        self, inputs: Mapping[str, Any], lengths: object, observed: object, weights: Weights
    ) -> Batch | None:
        """The signature has made all checks but that of the lengths. None if those are new."""
        if (parts := self._placement.known_parts(lengths)) is None:
            return None
        if len(inputs) != len(runs := self._layout.runs) or weights.learned:
            tables = {name: _KIT.for_all(own, self._size) for name, own in weights.tables.items()}
            inputs = {name: tables[name] if name in tables else inputs[name] for name in runs}
        call = Call(self._size, inputs, list(map(_question, parts)))
        if observed is not None:
            call = call._replace(observed=known_classes(_KIT, call, observed))
        return self._batch(call, parts, weights)

    def _batch(self, call: Call, parts: Sequence[Part], weights: Weights) -> Batch:
        choices = weights.choice_logits(parts, self._layout) if self._has_choices else None
        may_narrow = self._placement.large_tables and not (call.observed or is_transformed())
        if may_narrow and all(can_narrow(part.inference) for part in parts):
            return self._narrow_batch(call, parts, weights.tables, choices)
        return self._whole_batch(call, parts, choices)

    def _narrow_batch(
        self, call: Call, parts: Sequence[Part], tables: dict[str, Tensor], choices: Tensor | None
    ) -> Batch:
        # The caller may refill its tensors, or take a step, before it asks about worlds.
        kept = {name: own.clone() for name, own in {**call.arrays, **tables}.items()}

        @functools.cache
        @recording()
        def widened() -> Batch:
            expanded = {name: _KIT.for_all(kept[name], call.size) for name in tables}
            return self._whole_batch(call._replace(arrays=kept | expanded), parts, choices)

        narrow, read = narrow_rows(parts, call.size)
        matrix = Matrix.of(gathered(self._layout, read, kept, choices))
        layout = NarrowLayout(self._layout, lambda: widened().refuse_mistakes())
        batch = Batch.of(self._preparer, call, layout, narrow, self._backend, matrix, self._dtype)
        batch.widened = widened
        return batch

    def _whole_batch(self, call: Call, parts: Sequence[Part], choices: Tensor | None) -> Batch:
        layout = self._layout
        matrix = layout.matrix(call.arrays, choices, self._xp)
        batch = Batch.of(self._preparer, call, layout, parts, self._backend, matrix, self._dtype)
        if call.observed:
            require(self._preparer.kind, Ability.EVIDENCE, "`observed`")
            batch = batch.observing(call.observed)
        return batch if batch.circuits else batch.drawn()


def _types(
    program: Program, tensors: Mapping[str, Tensor], anchor: Tensor
) -> tuple[torch.dtype, Tensor]:
    """Return the results' type, and a tensor with the type and the device to compute in."""
    kinds = {name: program.inputs[name].kind for name in tensors}
    floats = {name: tensor for name, tensor in tensors.items() if kinds[name] != "given"}
    passed = {name: tensor for name, tensor in floats.items() if kinds[name] != "learned"}
    like = next(iter([*passed.values(), *floats.values(), anchor]))
    for name, tensor in passed.items():
        if tensor.device != like.device:
            expected = f"expected a tensor on {like.device}, as the others"
            raise Error(f"`{name}`: {expected}, got {tensor.device}")
    dtype = functools.reduce(torch.promote_types, (t.dtype for t in floats.values()), like.dtype)
    if dtype.itemsize < 4 and torch.amp.is_autocast_available(kind := like.device.type):
        dtype = torch.float32 if torch.is_autocast_enabled(kind) else dtype
    precise = torch.promote_types(dtype, torch.float32)
    return dtype, torch.empty((), dtype=precise, device=like.device)
