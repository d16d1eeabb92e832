"""The short way for a call like an earlier one: one look-up, and one kernel.

It serves the commonest training step, in which one tensor of logits goes through one exact circuit.
It declines whatever is unusual or wrong, and the general way then answers or explains.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._engine.plugin import Floats, Inference, labels
from ._backends.host import is_transformed
from ._backends.numba import NumbaBackend, one_root_each
from ._batch import Batch, Group

_least = np.minimum.reduce


class Repeat:
    """What one call's checks found, for later calls with the same name, shape and type."""

    def __init__(self, inference: Inference, name: str) -> None:
        self.inference, self.name, goals = inference, name, inference.question.goals
        self.has_evidence, self.numbers = bool(goals.evidence), inference.root_numbers.__getitem__
        has_numbers = all(isinstance(answer, int) for answer in inference.answers)
        self.takes_tensors = has_numbers and not any(labels.name_types(goals))

    @classmethod
    def of(cls, batch: Batch) -> "Repeat | None":
        (inference, _, backend), *others = batch.groups
        if others or len(batch.inputs) != 1 or not batch.goals.output or not batch.size:
            return None
        [(name, tensor)] = batch.inputs.items()
        is_all = tensor.numel() == backend.logits.numel() and tensor.dtype == backend.logits.dtype
        is_exact = isinstance(backend, NumbaBackend) and inference.compiled.circuit.smooth
        has_classes = batch.goals.program.inputs[name].classes is not None
        is_alone = not inference.compiled.choice_disjunctions
        return cls(inference, name) if is_all and is_exact and has_classes and is_alone else None

    def columns(self, logits: Tensor) -> Floats | None:
        if not logits.is_cpu or is_transformed():
            return None
        columns = np.ascontiguousarray(logits.numpy(force=True)).reshape(len(logits), -1)
        return None if math.isnan(_least(columns, None)) else columns

    def batch(self, logits: Tensor) -> Batch:
        inference, size = self.inference, len(logits)
        groups = [
            Group(inference, None, NumbaBackend(inference.column_starts, logits.reshape(size, -1)))
        ]
        return Batch(inference.question.goals, size, groups, {self.name: logits}, logits.dtype)

    def log_values(self, logits: Tensor, columns: Floats, y: Any) -> Tensor | None:
        if type(y) is Tensor and self.takes_tensors and y.dtype == torch.long and y.is_cpu:
            y = y.tolist()
        if type(y) is not list or len(y) != len(columns):
            return None
        if not (logits.requires_grad and torch.is_grad_enabled()):
            return None
        try:
            numbers = np.array([*map(self.numbers, y)])
        except (KeyError, TypeError):
            return None
        return one_root_each(self.inference.evaluation, logits, columns, numbers)
