"""Turns logits into log weights, with the samples on the last axis."""

import math

import numpy as np
import torch
from torch import Tensor

from ...._engine.plugin import Columns
from ..host import kept_on
from .operations import exp_


class Softmax:
    """Any columns past the variables' are log weights already."""

    def __init__(self, columns: Columns, device: torch.device) -> None:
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
        rows, rest = logits.T.contiguous(), []
        if len(rows) > self.width or not self.count:
            rows, rest = rows[: self.width], [rows[self.width :]]
        if self._order:
            rows = rows.index_select(0, self._order[0])
        runs = [rows]
        if len(self._shapes) != 1:
            runs = list(rows.split_with_sizes([count * width for count, width in self._shapes]))
        parts = list(map(_log_softmax, runs, self._shapes))
        if self._order:
            parts = [torch.cat(parts).index_select(0, self._order[1])]
        return parts[0] if len(parts) == 1 and not rest else torch.cat(parts + rest)

    def backward(self, log_weights: Tensor, flows: Tensor) -> Tensor:
        """Turn derivatives by the log weights into derivatives by the logits, in place."""
        own = flows
        if len(flows) > self.width:
            own, log_weights = flows[: self.width], log_weights[: self.width]
        totals = self.by_variable(own).index_select(0, self.variable)
        own.sub_(totals.mul_(log_weights.exp()))
        return flows.T

    def by_variable(self, rows: Tensor) -> Tensor:
        return rows.new_zeros(self.count, rows.shape[1]).index_add_(0, self.variable, rows)


def _log_softmax(rows: Tensor, shape: tuple[int, int]) -> Tensor:
    """Infinite logits share the weight. Where all are -inf, no class has any."""
    logits = rows.view(*shape, rows.shape[1])
    top = logits.detach().amax(1, keepdim=True).clamp_min_(torch.finfo(logits.dtype).min)
    shifted = (logits - top).nan_to_num(0.0, 0.0, -math.inf)
    totals = exp_(shifted.clone()).sum(1, keepdim=True).clamp_min(1.0)
    return (shifted - totals.log()).view_as(rows)


def observed(log_weights: Tensor, allowed: Tensor | None) -> Tensor:
    return log_weights if allowed is None else log_weights.where(allowed.T, -math.inf)
