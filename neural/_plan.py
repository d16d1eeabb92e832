"""What the checks of one call found, kept for every call with the same signature."""

import functools
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import Error
from .._calls import batch as arrays
from .._calls.cache import InferenceCache
from .._calls.parts import Part
from .._calls.structure import Questions, prepared
from .._inference.protocol import Ability
from .._inference.table import require
from ._backends.host import is_transformed
from ._backends.numba import NumbaBackend, while_numba_loads
from ._backends.protocol import Backend
from ._backends.torch.backend import TorchBackend
from ._batch import Batch
from ._inputs import check_type, checked_observations
from ._layout import Layout
from ._structure import Structured
from ._weights import Weights

BACKENDS: dict[str, type[Backend]] = {"numba": NumbaBackend, "torch": TorchBackend}
_is_autocast_enabled = torch._C._is_any_autocast_enabled
_LISTS = (list, tuple)


def signature(inputs: Mapping[str, Any], lengths: object) -> tuple[object, ...]:
    """Return all that a plan depends on: the inputs' names, shapes and types, and the options."""
    parts: list[object] = [is_transformed(), _is_autocast_enabled()]
    for name, value in inputs.items():
        if isinstance(value, Tensor):
            parts += name, value.shape, value.dtype, value.device
        else:
            parts += name, len(value) if isinstance(value, _LISTS) else None
    if lengths is not None:
        parts.append(tuple(lengths) if isinstance(lengths, dict) else None)
    return tuple(parts)


class Plan:
    def __init__(
        self,
        cache: InferenceCache,
        inputs: Mapping[str, Any],
        weights: Weights,
        backend: str,
        anchor: Tensor,
    ) -> None:
        self.cache, self.goals, program = cache, cache.goals, cache.program
        self._has_tables = self._has_facts = False
        tensors = self._checked(inputs, weights)
        self.dtype, like = _types(cache, tensors, anchor)
        self.layout = Layout(program, tensors, like, self.size)
        self.backend = BACKENDS.get(backend) or (NumbaBackend if like.is_cpu else TorchBackend)
        if is_transformed():
            self.backend = TorchBackend
        self._xp = np if self.backend is NumbaBackend and like.is_cpu else torch
        # Even a weight that no choice uses gets a gradient, as DistributedDataParallel expects.
        self._has_choices = bool(program.disjunctions) or not tensors
        self._by_lengths: dict[object, Part] = {}  # by a sample's lengths, as they were stated
        self._fixed: Sequence[Part] = ()  # of a call with neither lengths nor facts

    def _checked(self, inputs: Mapping[str, Any], weights: Weights) -> Mapping[str, Tensor]:
        """Find the batch's size, and return its tensors in their declared order."""
        program = self.cache.program
        weights.refuse_as_inputs(inputs)
        self.size, self._has_tables = arrays.batch_size(inputs), bool(weights.learned)
        inputs = self.with_tables(inputs, weights)
        arrays.check_names(self.goals, inputs)
        tensors = {name: inputs[name] for name in program.inputs if name in inputs}
        for name, tensor in tensors.items():
            check_type(program.inputs[name], tensor)
        arrays.split(self.goals, inputs, None)
        self._has_facts = len(tensors) < len(inputs)
        return tensors

    def questions(self, inputs: Any, lengths: Any) -> Questions:
        return arrays.split(self.goals, inputs, lengths)[1]

    def with_tables(self, inputs: Mapping[str, Any], weights: Weights) -> Mapping[str, Any]:
        return {**inputs, **weights.tables_for(self.size)} if self._has_tables else inputs

    def batch(
        self, inputs: Mapping[str, Any], lengths: Any, observed: object, weights: Weights
    ) -> Batch:
        if self._has_tables:
            inputs = {**inputs, **weights.tables_for(self.size)}
        known = None
        if observed is not None and (known := self.observations(inputs, observed)):
            require(self.cache.kind, Ability.EVIDENCE, "`observed`")
        parts, layout = self._fixed or self._parts(inputs, lengths), self.layout
        choices = weights.choice_logits(parts, layout) if self._has_choices else None
        matrix = layout.matrix(inputs, choices, self._xp)
        batch = Batch.of(self.cache, layout, parts, self.backend, matrix, inputs, self.dtype)
        if known:
            batch = batch.observing(known)
        return batch if batch.circuits else batch.drawn()

    def observations(self, inputs: Mapping[str, Any], observed: object) -> dict[str, Tensor]:
        return checked_observations(self.cache.program, inputs, observed)

    def _parts(self, inputs: Mapping[str, Any], lengths: Any) -> Sequence[Part]:
        """Return each sample's part, or just one if they all have the same."""
        keys = None if self._has_facts or lengths is None else _keys(lengths, self.size)
        if keys is not None and None not in (known := list(map(self._by_lengths.get, keys))):
            return _without_repeats(known)  # type: ignore[arg-type]
        parts = self._prepared(self.questions(inputs, lengths))
        self._by_lengths.update(zip(keys or (), parts, strict=False))
        if lengths is None and not self._has_facts:
            self._fixed = parts[:1]
        return _without_repeats(parts)

    def _prepared(self, questions: Questions) -> list[Part]:
        cache, by_row = self.cache, {}
        if len(questions) > 1:
            cache.expect(question for question, _ in questions)
        if self.backend is NumbaBackend and not cache.prepared:
            while_numba_loads(lambda: prepared(cache, questions[0][0]))
        for question, rows in questions:
            (inference, renaming), width = prepared(cache, question), self.layout.width
            choices = width + np.arange(len(inference.compiled.choice_logits), dtype=np.int32)
            columns = self.layout.columns_of(question, renaming.places)
            part = Part(inference, np.concatenate([columns, choices]), renaming)
            by_row.update(dict.fromkeys(rows or range(max(self.size, 1)), part))
        return [by_row[row] for row in range(len(by_row))]


class StructuredPlan(Plan):
    """Its inputs are `Structured`, so they have been checked, and they bring their questions."""

    def _checked(self, inputs: Mapping[str, Any], weights: Weights) -> Mapping[str, Tensor]:
        assert isinstance(inputs, Structured)
        self.size, self._has_facts = inputs.structure.size, True
        return inputs

    def questions(self, inputs: Structured, lengths: Any) -> Questions:
        return inputs.structure.questions


def _without_repeats(parts: list[Part]) -> list[Part]:
    return parts[:1] if parts.count(parts[0]) == len(parts) else parts


def _keys(lengths: Any, size: int) -> Sequence[object] | None:
    """Return each sample's lengths as one value, or None if they are not plainly whole numbers."""
    if not (isinstance(lengths, dict) and lengths and size):
        return None
    columns = []
    for stated in lengths.values():
        own = stated.tolist() if hasattr(stated, "tolist") else stated
        if not isinstance(own, _LISTS) or len(own) != size:
            return None
        kinds = set(map(type, own))
        if kinds.issubset(_LISTS):
            own, kinds = list(map(tuple, own)), set(map(type, chain.from_iterable(own)))
        if kinds != {int}:
            return None
        columns.append(own)
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def _types(
    cache: InferenceCache, tensors: Mapping[str, Tensor], anchor: Tensor
) -> tuple[torch.dtype, Tensor]:
    """Return the results' type, and a tensor with the type and the device to compute in."""
    kinds = {name: cache.program.inputs[name].kind for name in tensors}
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
