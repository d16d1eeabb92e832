"""Turns logits into log weights, with the samples on the last axis."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ...._inference.protocol import HasColumns
from ..host import kept_on


class Softmax:
    """Any columns past the variables' are log weights already."""

    def __init__(self, columns: HasColumns, device: torch.device) -> None:
        starts = columns.column_starts
        widths = np.diff(starts)
        variable = np.arange(len(widths)).repeat(widths)
        self.count, self.width = len(widths), int(starts[-1])
        self.variable = kept_on(variable, device)
        self.classes = kept_on(np.arange(self.width) - starts[variable], device)
        # Variables of one width go through one operation, so they must stand together.
        kinds, firsts, counts = np.unique(widths, return_index=True, return_counts=True)
        self._shapes = [(int(counts[n]), int(kinds[n])) for n in firsts.argsort()]
        order = firsts[kinds.searchsorted(widths)][variable].argsort(kind="stable")
        self._order = None
        if (np.diff(order) < 0).any():
            self._order = kept_on(order, device), kept_on(order.argsort(), device)

    def __call__(self, logits: Tensor) -> Tensor:
        """Return `[columns, samples]` for logits `[samples, columns]`."""
        return self._by_width(_log_softmax, logits.T)

    def backward(self, flows: Tensor, log_weights: Tensor) -> Tensor:
        """Turn derivatives by the log weights into derivatives by the logits."""
        return self._by_width(_log_softmax_backward, flows, log_weights).T

    def by_variable(self, rows: Tensor) -> Tensor:
        """Add up each variable's rows. They must be floats, since MPS cannot add int64 so."""
        return rows.new_zeros(self.count, rows.shape[1]).index_add_(0, self.variable, rows)

    def _by_width(self, function: Callable[..., Tensor], *matrices: Tensor) -> Tensor:
        """Apply a function of `[variables, classes, samples]`. The first matrix gives the rest."""
        columns, samples = matrices[0].shape
        if len(self._shapes) == 1 and columns == self.width:
            shape = *self._shapes[0], samples
            return function(*[each.view(shape) for each in matrices]).reshape(columns, samples)
        sizes = [count * width for count, width in self._shapes]
        rest = [columns - self.width]
        if self._order:
            runs = [
                each.index_select(0, self._order[0]).split_with_sizes(sizes) for each in matrices
            ]
        else:
            runs = [each.split_with_sizes(sizes + rest) for each in matrices]
        parts = [
            function(*[own[n].view(*shape, samples) for own in runs]).reshape(sizes[n], samples)
            for n, shape in enumerate(self._shapes)
        ]
        if self._order:
            return torch.cat(
                [torch.cat(parts).index_select(0, self._order[1]), matrices[0][self.width :]]
            )
        return torch.cat([*parts, runs[0][-1]])


def _log_softmax(logits: Tensor) -> Tensor:
    """Infinite logits share the weight. Where all are -inf, no class has any."""
    top = (logits.detach() if logits.requires_grad else logits).amax(1, keepdim=True)
    shifted = (logits - top).nan_to_num_(0.0, 0.0, -math.inf)
    return shifted.log_softmax(1).masked_fill(logits.isneginf(), -math.inf)


def _log_softmax_backward(flows: Tensor, log_weights: Tensor) -> Tensor:
    return torch._log_softmax_backward_data(flows, log_weights, 1, flows.dtype)


def observed(log_weights: Tensor, allowed: Tensor | None) -> Tensor:
    return log_weights if allowed is None else log_weights.where(allowed.T, -math.inf)
