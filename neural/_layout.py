"""Lays a call's tensors out as one matrix, with a column for each class of each index."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import Error
from .._calls import batch as arrays
from .._calls.batch import UNKNOWN
from .._calls.call import Call
from .._calls.placement import Placement
from .._core.program import Input, Program
from .._ground.arrays import Floats, ints
from .._inference.protocol import HasColumns
from ._backends.host import is_in_forward_mode, is_transformed, kept_on, read
from ._backends.matrix import Matrix

# The columns that a tensor fills, or None for all, and the shape of its gradient by sample.
Cut = tuple[slice | None, tuple[int, ...]]
_as_array: Any = methodcaller("numpy", force=True)


class InputRun:
    """The place of one input, after so many variables."""

    def __init__(
        self, declared: Input, tensor: Tensor, like: Tensor, variables: int, columns: slice
    ) -> None:
        self.declared, self.is_given = declared, declared.kind == "given"
        self.shape = tuple(tensor.shape[1 : 1 + len(declared.axes)])  # of its indices, padded
        count = math.prod(self.shape)
        self.variables = slice(variables, variables + count)
        self.columns = columns
        self.classes = kept_on(np.arange(declared.width), like.device)
        self.dtype = torch.long if self.is_given else like.dtype
        self.needs_moving = tensor.device != like.device
        self.cut: Cut = self.columns, tuple(tensor.shape)
        if declared.classes is None:
            self.cut = slice(columns.start + 1, columns.stop, 2), tuple(tensor.shape)
        self._flat = len(tensor), count * declared.width
        # The logits of a `given` class, of the other classes, and of all if it is out of range.
        self._given: dict[Any, tuple[Any, ...]] = {}
        if self.is_given:
            logs = np.array([0, -math.inf, math.nan], f"f{like.itemsize}")
            self._given[np] = np.arange(declared.width), *logs
            self._given[torch] = self.classes, *kept_on(logs, like.device, logs.dtype.type)

    def as_columns(self, xp: Any, array: Any) -> Any:
        """The array is NumPy's or PyTorch's, and `xp` is the module that it belongs to."""
        if self.is_given:
            (classes, sure, never, mistake), stated = self._given[xp], array[..., None]
            array = xp.where(stated == classes, sure, xp.where(self.has(stated), never, mistake))
        elif self.declared.classes is None:
            array = xp.stack([xp.zeros_like(array), array], -1)
        return array.reshape(self._flat)

    def has(self, classes: Any) -> Any:
        return (classes >= 0) & (classes < self.declared.width)


class Layout(HasColumns):
    """A mistake in the values, such as a class out of range, becomes NaN in the matrix."""

    def __init__(self, program: Program, placement: Placement, call: Call, like: Tensor) -> None:
        self.dtype, self.device = like.dtype, like.device
        self.size, self.width = call.size, placement.width
        self.runs: dict[str, InputRun] = {}
        widths, variables = [ints([0])], 0
        for name, columns in placement.columns.items():
            run = InputRun(program.inputs[name], call.arrays[name], like, variables, columns)
            widths.append(np.full(math.prod(run.shape), run.declared.width, np.int32))
            variables = run.variables.stop
            self.runs[name] = run
            if run.cut[0] == slice(0, self.width) and not program.disjunctions:
                run.cut = None, run.cut[1]
        self.column_starts = ints(np.concatenate(widths).cumsum())
        declared = ((name, run) for name, run in self.runs.items() if name in program.inputs)
        self.scored = {name: run for name, run in declared if not run.is_given}
        # Whether all samples are the same, so that one stands for any number of them.
        self.is_shared = not (program.facts or program.has_structured_inputs) and all(
            run.declared.kind == "learned" for run in self.runs.values()
        )

    def matrix(self, tensors: Mapping[str, Tensor], choices: Tensor | None, xp: Any) -> Matrix:
        """Return a copy, since the caller may refill its tensors before it reads the answers.

        `choices` has the columns that follow the inputs', for each sample or for all. `xp` is the
        module to make the matrix with: NumPy, which is faster on the host, or PyTorch.
        """
        take = _as_array if xp is np else torch.detach
        if is_in_graph := is_transformed() or is_in_forward_mode():
            xp, take = torch, lambda tensor: tensor
        pieces, sources, cuts = [], [], []
        for name, run in self.runs.items():
            tensor = tensors[name]
            if run.needs_moving or tensor.dtype is not run.dtype:
                tensor = tensor.to(self.device, run.dtype)
            pieces.append(run.as_columns(xp, take(tensor)))
            if tensor.requires_grad:
                sources.append(tensor)
                cuts.append(run.cut)
        if choices is not None:
            shape = self.size, choices.shape[-1]
            pieces.append(_for_all(take(choices), shape))
            if choices.requires_grad:
                sources.append(choices)
                cuts.append((slice(self.width, None), shape))
        values: Any
        if xp is not np:
            values = torch.cat(pieces, 1)
        elif len(pieces) == 1:
            values = pieces[0].copy()
        else:
            values = np.ascontiguousarray(np.concatenate(pieces, 1))
        if is_in_graph:
            return Matrix.of(values)
        return Matrix(values, sources if torch.is_grad_enabled() else [], partial(_spread, cuts))

    def allowed(self, observed: Mapping[str, Tensor], width: int) -> Tensor:
        """Return the columns that some known classes leave."""
        pieces: list[Tensor] = []
        done = 0
        for name, run in self.runs.items():
            if name in observed:
                stated = observed[name].to(self.device).unsqueeze(-1)
                pieces += self._all_true(run.columns.start - done)
                pieces.append(((stated == run.classes) | (stated == UNKNOWN)).flatten(1))
                done = run.columns.stop
        pieces += self._all_true(width - done)
        return torch.cat(pieces, 1)

    def _all_true(self, columns: int) -> Sequence[Tensor]:
        shape = self.size, columns
        return [torch.ones(shape, dtype=torch.bool, device=self.device)] if columns else []

    def are_classes(self, observed: Mapping[str, Tensor]) -> Tensor:
        """Tell for each sample whether all that is observed is in range, without reading it."""
        verdicts = []
        for name, tensor in observed.items():
            stated = tensor.to(self.device).unsqueeze(-1)
            verdicts.append((self.runs[name].has(stated) | (stated == UNKNOWN)).flatten(1).all(1))
        return torch.stack(verdicts).all(0)

    def refuse_mistakes(self, logits: Floats, tensors: Mapping[str, Tensor]) -> None:
        """Raise for the first input with NaN in its columns. The padding must be cleared."""
        is_mistake = np.isnan(logits)
        for name, run in self.runs.items():
            own = is_mistake[:, run.columns]
            if not own.any():
                continue
            if run.is_given:
                stated = read(tensors[name]).ravel()[own[:, :: run.declared.width].ravel()]
                arrays.check_classes(f"`{name}`", run.declared, stated, may_be_unknown=False)
            raise arrays.not_a_number(name)
        if is_mistake.any():
            raise Error("some of the Reasoner's own weights are NaN; training may have diverged")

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


def _for_all(row: Any, shape: tuple[int, int]) -> Any:
    if isinstance(row, Tensor):
        return row.expand(shape)
    return row if row.ndim == 2 else row[None].repeat(shape[0], 0)


def _spread(cuts: Sequence[Cut], gradient: Any) -> list[Any]:
    """Autograd itself adds up the samples' gradients for a source that they share."""
    return [
        (gradient if columns is None else gradient[:, columns]).reshape(shape)
        for columns, shape in cuts
    ]
