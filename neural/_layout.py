"""Lays a call's tensors out as one matrix, with a column for each class of each index."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .._engine.plugin import UNKNOWN, Columns, Input, Ints, Program, Question, arrays, ints
from ._backends.host import is_transformed, kept_on, read


class Run(NamedTuple):
    """The place of one input."""

    declared: Input
    shape: tuple[int, ...]  # of its indices, with any padding
    variables: slice
    columns: slice
    classes: Tensor  # 0, 1, ... on the device


class Layout(Columns):
    """A mistake in the values, such as a class out of range, becomes NaN in the matrix."""

    def __init__(self, program: Program, tensors: Mapping[str, Tensor], like: Tensor) -> None:
        self.dtype, self.device = like.dtype, like.device
        self.runs: dict[str, Run] = {}
        widths: list[int] = []
        self.width = 0
        for name, tensor in tensors.items():
            declared = program.inputs[name]
            shape = tuple(tensor.shape[1 : 1 + len(declared.axes)])
            count = math.prod(shape)
            variables = slice(len(widths), len(widths) + count)
            columns = slice(self.width, self.width + count * declared.width)
            classes = kept_on(np.arange(declared.width), self.device)
            self.runs[name] = Run(declared, shape, variables, columns, classes)
            widths += [declared.width] * count
            self.width = columns.stop
        self.column_starts = ints(np.cumsum([0, *widths]))
        self.scored = {n: run for n, run in self.runs.items() if run.declared.kind != "given"}
        self.is_shared = all(run.declared.kind == "learned" for run in self.runs.values())

    def matrix(self, tensors: Mapping[str, Tensor], choices: Tensor | None = None) -> Tensor:
        """Return a copy, since the caller may refill its tensors before it reads the answers."""
        pieces = [self._with_classes(run, tensors[name]) for name, run in self.runs.items()]
        if choices is not None:
            pieces.append(choices)
        if len(pieces) == 1 and choices is None and not is_transformed():
            return torch.view_copy(pieces[0], (len(pieces[0]), self.width))  # one operation
        return torch.cat([piece.flatten(1) for piece in pieces], 1)

    def _with_classes(self, run: Run, tensor: Tensor) -> Tensor:
        if run.declared.kind == "given":
            stated = tensor.to(self.device, torch.long).unsqueeze(-1)
            others = torch.where(_is_class(run, stated), -math.inf, math.nan).to(self.dtype)
            return torch.where(stated == run.classes, 0.0, others)
        if tensor.dtype != self.dtype or run.declared.kind == "learned":
            tensor = tensor.to(self.device, self.dtype)
        return pad(tensor.unsqueeze(-1), (1, 0)) if run.declared.classes is None else tensor

    def columns_of(self, question: Question) -> Ints:
        """Return the columns that are no padding for a question."""
        pieces = [ints([])]
        for name, shape in question.shapes:
            run = self.runs[name]
            every = np.arange(run.columns.start, run.columns.stop, dtype=np.int32)
            own = every.reshape(*run.shape, run.declared.width)[tuple(map(slice, shape))]
            pieces.append(own.ravel())
        return np.concatenate(pieces)

    def allowed(self, observed: Mapping[str, Tensor], logits: Tensor) -> Tensor:
        """Return the columns that some known classes leave."""
        pieces, done = [], 0
        for name, run in self.runs.items():
            if name in observed:
                stated = observed[name].to(self.device).unsqueeze(-1)
                pieces += _all_true(logits, run.columns.start - done)
                pieces.append(((stated == run.classes) | (stated == UNKNOWN)).flatten(1))
                done = run.columns.stop
        pieces += _all_true(logits, logits.shape[1] - done)
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces, 1)

    def are_classes(self, observed: Mapping[str, Tensor]) -> Tensor:
        """Tell for each sample whether all that is observed is in range, without reading it."""
        verdicts = []
        for name, tensor in observed.items():
            stated = tensor.to(self.device).unsqueeze(-1)
            is_sound = _is_class(self.runs[name], stated) | (stated == UNKNOWN)
            verdicts.append(is_sound.flatten(1).all(1))
        return torch.stack(verdicts).all(0)

    def refuse_mistakes(self, logits: Tensor, tensors: Mapping[str, Tensor]) -> None:
        """Raise for the first input with NaN in its columns. The padding must be cleared."""
        is_mistake = np.isnan(read(logits))
        for name, run in self.runs.items():
            own = is_mistake[:, run.columns]
            if not own.any():
                continue
            if run.declared.kind == "given":
                stated = read(tensors[name]).ravel()[own[:, :: run.declared.width].ravel()]
                arrays.check_classes(f"`{name}`", run.declared, stated, may_be_unknown=False)
            raise arrays.not_a_number(name)

    def by_class(self, matrix: Tensor) -> dict[str, Tensor]:
        """Return `[samples, columns]` in the shape of each scored input's logits."""
        found = {}
        for name, run in self.scored.items():
            own = matrix[:, run.columns].unflatten(1, (*run.shape, run.declared.width))
            found[name] = own[..., 1] if run.declared.classes is None else own
        return found

    def by_index(self, worlds: Tensor) -> dict[str, Tensor]:
        """Return `[samples, variables]` in the shape of each scored input's indices."""
        return {
            name: worlds[:, run.variables].reshape(len(worlds), *run.shape)
            for name, run in self.scored.items()
        }


def _is_class(run: Run, stated: Tensor) -> Tensor:
    return stated.clamp(0, run.declared.width - 1) == stated


def _all_true(logits: Tensor, columns: int) -> Sequence[Tensor]:
    shape = len(logits), columns
    return [torch.ones(shape, dtype=torch.bool, device=logits.device)] if columns else []
