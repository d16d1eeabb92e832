"""Takes a schedule's steps inside autograd, for `torch.func` and for derivatives of any order."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...._circuit.circuit import FIRST_LEAF
from ...._ground.arrays import Ints
from ...._kernels import scalar
from ..host import kept_on
from .operations import MAXIMUM, Operations


class UnsettledError(Exception):
    """Sweeps over a cycle did not settle. The host's kernels have a surer way."""


class Graph:
    """Each block of results hands every later step just the rows that it reads.

    Reading from one tensor of all the values would make the backward pass quadratic in the depth.
    """

    def __init__(
        self, steps: Sequence[Ints], wanted: Ints, columns: int, device: torch.device
    ) -> None:
        ends = np.cumsum([FIRST_LEAF + columns, *(step.shape[2] for step in steps)])
        starts = np.append(0, ends[:-1])
        asked: list[dict[int, Ints]] = [{} for _ in ends]  # by block, and then by reader
        self._indices = []
        for reader, rows in enumerate([*steps, wanted]):
            distinct, places = np.unique(rows, return_inverse=True)
            self._indices.append(kept_on(places.reshape(rows.shape), device))
            blocks, firsts = np.unique(ends.searchsorted(distinct, "right"), return_index=True)
            for block, own in zip(blocks, np.split(distinct, firsts[1:]), strict=True):
                asked[block][reader] = own - starts[block]
        self._handed = [
            (
                kept_on(np.concatenate([[], *own.values()]), device),
                [*map(len, own.values())],
                [*own],
            )
            for own in asked
        ]

    def __call__(self, weights: Tensor, operations: Operations) -> Tensor:
        """Return the wanted rows `[wanted, samples]`."""
        block = _with_constants(weights)
        received: list[list[Tensor]] = [[] for _ in self._indices]
        for place, (rows, counts, readers) in enumerate(self._handed):
            pieces = block.index_select(0, rows).split_with_sizes(counts)
            for reader, piece in zip(readers, pieces, strict=True):
                received[reader].append(piece)
            values, received[place] = torch.cat(received[place]), []
            if place < len(self._handed) - 1:
                block = _step(values, self._indices[place], operations)
        return values.index_select(0, self._indices[-1])


class Cycle:
    """Sweeps a cyclic circuit until it settles, which the host must read to know."""

    def __init__(self, steps: Sequence[Ints], wanted: Ints, device: torch.device) -> None:
        self._leaves = [kept_on(step, device) for step in steps if len(step) == 1]
        self._nodes = [kept_on(step, device) for step in steps if len(step) == 2]
        self._wanted = kept_on(wanted, device)

    def __call__(self, weights: Tensor, operations: Operations) -> Tensor:
        base = _with_constants(weights)
        base = torch.cat([base, *(_step(base, step, operations) for step in self._leaves)])
        picks = operations.edges is MAXIMUM
        count = sum(step.shape[2] for step in self._nodes)
        nodes = base.new_full((count, base.shape[1]), -math.inf)
        for _ in range(count + scalar.MAX_SWEEPS):
            values = torch.cat([base, nodes])
            following = torch.cat([_step(values, step, operations) for step in self._nodes])
            is_better = following > nodes + torch.finfo(base.dtype).eps
            if not (following < math.inf).all():
                break
            if not is_better.any():
                settled = nodes if picks else following
                return torch.cat([base, settled]).index_select(0, self._wanted)
            # Only a better value replaces one, so that the best edges form no cycle.
            nodes = following.where(is_better, nodes) if picks else following
        raise UnsettledError


def _with_constants(weights: Tensor) -> Tensor:
    one = weights.new_zeros(1, weights.shape[1])
    return torch.cat([one - math.inf, one, weights])


def _step(values: Tensor, rows: Tensor, operations: Operations) -> Tensor:
    terms = values.index_select(0, rows.flatten()).unflatten(0, rows.shape).sum(0)
    return operations.for_step(len(rows)).in_the_graph(terms)
