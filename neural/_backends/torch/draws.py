"""Draws worlds by walking down a smooth circuit from each sample's root."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Generator, Tensor

from ...._calls.batch import UNKNOWN
from ...._circuit.circuit import FIRST_LEAF, Circuit
from ...._inference.protocol import SemiringCircuit
from ..host import kept_on
from .operations import OPERATIONS
from .passes import PassStep, Route
from .schedule import level_by_level

_STEP_COST = 512


class Walk:
    def __init__(self, evaluation: SemiringCircuit, device: torch.device) -> None:
        circuit, self._operations = evaluation.circuit, OPERATIONS[evaluation.semiring]
        steps, rows = level_by_level(circuit, 1, _STEP_COST)
        self._steps = [PassStep.of(step, device) for step in steps]
        self._rows = kept_on(rows, device)
        self._roots = kept_on(np.append(evaluation.slots, evaluation.slots[-1]), device)
        self._starts = circuit.column_starts.tolist()
        bounds = pairwise(circuit.level_starts.tolist())
        self._levels = [_level(circuit, low, high, device) for low, high in bounds]

    def __call__(
        self, weights: Tensor, numbers: Tensor, count: int, generator: Generator | None
    ) -> Tensor:
        """Return `[count, samples, variables]` for log weights `[columns, samples]`."""
        device, roots = weights.device, self._roots[numbers]

        def pick(scores: Tensor) -> Tensor:
            noise = torch.empty(scores.shape, device=generator.device if generator else device)
            noise = noise.exponential_(generator=generator).clamp(min=1e-30)
            return (scores - noise.log().to(device)).argmax(-1)

        route = Route(self._steps, self._rows[:, None].expand(-1, len(roots)))
        values, _ = route.upward(weights, self._operations, keep=False)
        samples, slots = torch.arange(len(roots), device=device), roots.expand(count, -1)
        worlds = slots.new_zeros((*slots.shape, len(self._starts) - 1))
        for variable, first, table, classes in reversed(self._levels):
            options = table[:, (slots - first).clamp(0, table.shape[1] - 1)]
            edge = pick(values[options[:2], samples[:, None]].sum(0))
            _, slots, leaf = options.gather(-1, edge[None, ..., None].expand(3, -1, -1, 1))[..., 0]
            own = weights[self._starts[variable] : self._starts[variable + 1]].T
            worlds[..., variable] = pick(torch.where(classes[leaf] == 1, own, -math.inf))
        return worlds.masked_fill(values[roots, samples].isneginf()[:, None], UNKNOWN)


def _level(
    circuit: Circuit, low: int, high: int, device: torch.device
) -> tuple[int, int, Tensor, Tensor]:
    """Return its variable and first slot, each node's edges, and each leaf's classes."""
    starts = circuit.edge_starts[low : high + 1]
    edges = starts[:-1, None] + np.arange(np.diff(starts).max())
    real, edges = edges < starts[1:, None], edges.clip(max=starts[-1] - 1)
    variable = int(circuit.leaf_variable[circuit.left[starts[0]] - FIRST_LEAF])
    leaves, which = np.unique(circuit.left[edges], return_inverse=True)
    first, stop = circuit.column_starts[variable : variable + 2]
    classes = np.zeros((len(leaves), stop - first), np.int32)
    for row, leaf in enumerate(leaves - FIRST_LEAF):
        members = slice(*circuit.leaf_starts[leaf : leaf + 2])
        classes[row, circuit.leaf_columns[members] - first] = 1
    table = np.stack([circuit.left[edges] * real, circuit.right[edges], which.reshape(edges.shape)])
    return variable, circuit.first_node + low, kept_on(table, device), kept_on(classes, device)
