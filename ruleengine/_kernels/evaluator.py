"""Picks the cheapest kernel for a batch, and shares the batch among threads."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from .._circuit.circuit import Circuit, Semiring
from .._ground.arrays import Floats, Ints
from .jit import Flags
from .lanes import in_lanes
from .pairs import in_pairs
from .scalar import VALUES, Batch, edges_under, in_linear_space, in_log_space
from .series import by_newton
from .simd import LANES

ALL_ALLOWED: Flags = np.ones((0, 0), np.bool_)
# Costs, in units of one edge for one sample alone.
_EDGE_IN_LANES = 2.5
_WORTH_A_THREAD = 60_000
# Unscaled products underflow at about this depth, and then need the slower log space.
_DEEP, _EDGE_IN_LOGS = 200, 6


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """By process id, since threads do not survive a fork."""
    return ThreadPoolExecutor(thread_name_prefix="ruleengine")


class Evaluator:
    def __init__(self, circuit: Circuit, semiring: Semiring) -> None:
        self.circuit, self.maximise = circuit, semiring is Semiring.MAX
        self.is_fuzzy = semiring is Semiring.FUZZY
        self._edges = np.full(circuit.first_node + circuit.node_count, -1, np.int32)

    def __call__(
        self,
        logits: Floats,
        roots: Ints,
        want: int = VALUES,
        allowed: Flags = ALL_ALLOWED,
        seeds: Floats | None = None,
        threads: int = 1,
    ) -> tuple[Floats, Floats]:
        """Return the log value of `roots[sample, :]`, and the derivatives that `want` names."""
        size = len(logits)
        batch = Batch(
            logits,
            allowed,
            roots,
            np.ones(roots.shape) if seeds is None else seeds,
            np.empty(roots.shape),
            np.empty(logits.shape if want else (0, 0)),
            np.ones(size, np.bool_),
        )
        use_lanes, cost = self._cheaper_way(roots)
        parts = min(threads, size // LANES, int(cost / _WORTH_A_THREAD))
        if parts <= 1:
            self._run(batch, want, use_lanes, 0, size)
        else:
            step = -(-size // (parts * LANES)) * LANES
            pool = _pool(os.getpid())
            others = [
                pool.submit(self._run, batch, want, use_lanes, low, min(low + step, size))
                for low in range(step, size, step)
            ]
            self._run(batch, want, use_lanes, 0, step)
            for other in others:
                other.result()
        for sample in np.flatnonzero(batch.pending) if self.circuit.cyclic else ():
            by_newton(self.circuit, batch, want, int(sample))
        return batch.log_values, batch.derivatives

    def _cheaper_way(self, roots: Ints) -> tuple[bool, float]:
        circuit, size = self.circuit, len(roots)
        each, together = size * len(circuit.left), len(circuit.left)
        if roots.shape[1] == 1 and size > 1 and together > 1_000 and circuit.smooth:
            each, distinct = edges_under(circuit, roots.ravel(), self._edges)
            together = min(together, distinct)
        if len(circuit.level_starts) > _DEEP:
            each *= _EDGE_IN_LOGS
        cost_in_lanes = together * _EDGE_IN_LANES * -(-size // LANES)
        use_lanes = circuit.smooth and cost_in_lanes < each
        return use_lanes, (cost_in_lanes if use_lanes else each) + size * int(
            circuit.column_starts[-1]
        )

    def _run(self, batch: Batch, want: int, use_lanes: bool, low: int, high: int) -> None:
        if use_lanes:
            in_lanes(self.circuit, batch, want, low, high)
        elif self.is_fuzzy:
            in_pairs(self.circuit, batch, want, low, high)
        elif not (self.maximise or self.circuit.cyclic):
            in_linear_space(self.circuit, batch, want, low, high)
        if np.count_nonzero(batch.pending[low:high]):
            in_log_space(self.circuit, batch, want, self.maximise, low, high)
