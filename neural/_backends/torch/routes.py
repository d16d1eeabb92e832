"""Chooses the steps that a batch takes through its circuits, and keeps them on the device."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...._calls.parts import Circuits, Mixture
from ...._circuit.circuit import ZERO
from ...._ground.arrays import Ints, ints
from ...._inference.protocol import Numbers, SemiringCircuit
from ...._kernels import cones, evaluator, placed
from ..host import CPU, indices_on, kept_on, upload
from .folding import folded
from .graph import Cycle, Graph
from .passes import PassStep, Route
from .schedule import level_by_level

# Costs, in units of one term for one sample. They were measured on a CPU.
_STEP = 12_288
_TERM_IN_A_CONE = 3
_EDGE_IN_A_CONE = 6  # with its share of the padding
_FEW_ROOTS = 4
# An H100 takes as long to start an operation, but does this many terms in the time of one.
_TERMS_ON_A_DEVICE = 256


def _terms_at_once(device: torch.device) -> int:
    return 1 if device == CPU else _TERMS_ON_A_DEVICE


class Shared:
    """The steps that all samples take side by side, for some of a circuit's roots."""

    def __init__(
        self,
        evaluation: SemiringCircuit,
        device: torch.device,
        step_cost: int,
        numbers: range | tuple[int, ...],
    ) -> None:
        self._circuit, self._device = evaluation.circuit, device
        if self._circuit.smooth:
            self._steps, rows = folded(self._circuit, ints(numbers), step_cost)
        else:
            self._steps, rows = level_by_level(
                self._circuit, evaluation.semiring.together, step_cost
            )
            rows = rows[self._circuit.roots]
        # By root number. The negative numbers stand for labels that have no root.
        self._rows = ints(np.append(rows, [ZERO, ZERO]))

    def cost(self, samples: int) -> int:
        return self._terms * samples // _terms_at_once(self._device) + len(self._steps) * _STEP

    @cached_property
    def _terms(self) -> int:
        return sum(step[0].size for step in self._steps)

    @cached_property
    def _on_device(self) -> tuple[list[PassStep], Tensor]:
        steps = [PassStep.of(step, self._device) for step in self._steps]
        return steps, kept_on(self._rows, self._device)

    def route(self, numbers: Numbers) -> Route:
        steps, rows = self._on_device
        numbers = numbers[None] if numbers.ndim == 1 else numbers.T
        if isinstance(numbers, Tensor):
            return Route(steps, rows[indices_on(numbers, self._device)])
        return Route(steps, upload(self._rows[numbers], self._device))

    @cached_property
    def graph(self) -> Graph | Cycle:
        """It gives a row for each root number."""
        if self._circuit.cyclic:
            return Cycle(self._steps, self._rows, self._device)
        return Graph(self._steps, self._rows, int(self._circuit.column_starts[-1]), self._device)


def shared(evaluation: SemiringCircuit, numbers: Numbers, device: torch.device) -> Shared:
    """The steps suit a range of batch sizes, and leave out the roots that are seldom asked for."""
    count, terms = len(evaluation.circuit.roots), _STEP * _terms_at_once(device)
    step_cost = min(_STEP, terms >> (len(numbers).bit_length() & ~1))
    wanted: range | tuple[int, ...] = range(count)
    if evaluation.is_smooth and not isinstance(numbers, Tensor):
        if count <= _FEW_ROOTS:
            wanted = tuple(sorted(n for n in set(numbers.ravel().tolist()) if n >= 0))
        elif (labelled := np.count_nonzero(numbers)) == numbers.size:
            wanted = range(1, count)
        elif not labelled:
            wanted = range(1)
    return evaluation.derived(Shared, device, step_cost, wanted)


def route_for(circuits: Circuits, numbers: Numbers, logits: Tensor) -> Route | None:
    """Return None if only the samples of each circuit can go together."""
    has_cones = circuits.is_smooth and numbers.ndim == 1 and not isinstance(numbers, Tensor)
    if isinstance(circuits, Mixture):
        if not has_cones:
            return None
        own = [(evaluation.circuit, len(rows)) for evaluation, _, rows in circuits.members]
        depth = max(len(circuit.level_starts) for circuit, _ in own) - 1
        limit = sum(
            len(circuit.left) * samples // _terms_at_once(logits.device)
            + 2 * _STEP * len(circuit.level_starts).bit_length()
            for circuit, samples in own
        )
        return _in_cones(circuits.evaluator, numbers, logits, depth, 2 * limit)
    if circuits.circuit.cyclic:
        return None
    steps, depth = shared(circuits, numbers, logits.device), len(circuits.circuit.level_starts) - 1
    cost = steps.cost(len(numbers))
    if has_cones and cost > 2 * (depth + 1) * _STEP:
        assert isinstance(circuits.evaluator, evaluator.SmoothEvaluator)
        if route := _in_cones(circuits.evaluator, numbers, logits, depth, cost):
            return route
    return steps.route(numbers)


def _in_cones(
    circuits: evaluator.SmoothEvaluator, numbers: Ints, logits: Tensor, depth: int, limit: int
) -> Route | None:
    """Give each sample just the nodes under its root, unless that costs more than the limit."""
    edges, limit = placed.edges_under_all(circuits.addresses, numbers), limit - depth * _STEP
    if edges * _EDGE_IN_A_CONE > limit:
        return None
    nodes, ranges, shapes = cones.measure(circuits.addresses, numbers, edges, depth)
    levels = [(terms, results) for terms, results in shapes.tolist() if results]
    sizes = [terms * results for terms, results in levels for _ in range(2)]
    if sum(sizes) // 2 * _TERM_IN_A_CONE > limit:
        return None
    indices = cones.lay_out(circuits.addresses, numbers, nodes, ranges, shapes, logits.shape[1])
    *rows, roots = upload(indices, logits.device).split_with_sizes([*sizes, len(numbers)])
    return Route(
        [PassStep(rows[2 * n : 2 * n + 2], *shape) for n, shape in enumerate(levels)], roots
    )
