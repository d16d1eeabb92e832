"""Picks the cheapest kernel for a batch, and shares the batch among threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, partial
from typing import TypeVar

import numpy as np

from .._circuit.circuit import Circuit, Semiring
from .._ground.arrays import Floats, Ints
from .jit import Flags
from .lanes import in_lanes
from .one_root import packed, with_gradients
from .pairs import in_pairs
from .scalar import GRADIENTS, VALUES, Batch, edges_under, in_linear_space, in_log_space
from .series import by_newton
from .simd import LANES

Made = TypeVar("Made")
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


def _shared(run: Callable[[int, int], Made], size: int, cost: float, threads: int) -> list[Made]:
    """Run over ranges of the samples, on as many threads as pay."""
    parts = min(threads, size // LANES, int(cost / _WORTH_A_THREAD))
    if parts <= 1:
        return [run(0, size)]
    step, pool = -(-size // (parts * LANES)) * LANES, _pool(os.getpid())
    others = [pool.submit(run, low, min(low + step, size)) for low in range(step, size, step)]
    return [run(0, step), *(other.result() for other in others)]


class Evaluator:
    def __init__(self, circuit: Circuit, semiring: Semiring) -> None:
        self.circuit, self.maximise = circuit, semiring is Semiring.MAX
        self.is_fuzzy = semiring is Semiring.FUZZY
        self._is_deep, self._columns = (
            len(circuit.level_starts) > _DEEP,
            int(circuit.column_starts[-1]),
        )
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
        _shared(partial(self._run, batch, want, use_lanes), size, cost, threads)
        for sample in np.flatnonzero(batch.pending) if self.circuit.cyclic else ():
            by_newton(self.circuit, batch, want, int(sample))
        return batch.log_values, batch.derivatives

    def one_root_each(self, logits: Floats, roots: Ints, threads: int) -> tuple[Floats, Floats]:
        """Return the log values and the gradients of a smooth circuit, in the logits' precision."""
        size = len(roots)
        values, gradients = np.empty(size, logits.dtype), np.empty_like(logits)
        use_lanes, cost = self._cheaper_way(roots[:, None]) if size > 2 else (self._is_deep, 0)
        if threads == 1 or cost < 2 * _WORTH_A_THREAD:
            is_precise = with_gradients(self._packed, logits, roots, values, gradients, use_lanes)
        else:

            def run(low: int, high: int) -> bool:
                own = (array[low:high] for array in (logits, roots, values, gradients))
                return with_gradients(self._packed, *own, use_lanes)  # type: ignore[call-arg, arg-type]

            is_precise = all(_shared(run, size, cost, threads))
        if not is_precise:
            logs, gradients[:] = self(
                logits.astype(float), roots[:, None], GRADIENTS, threads=threads
            )
            values[:] = logs[:, 0]
        return values, gradients

    @cached_property
    def _packed(self) -> Ints:
        return packed(self.circuit)

    def _cheaper_way(self, roots: Ints) -> tuple[bool, float]:
        circuit, size = self.circuit, len(roots)
        each, together = size * len(circuit.left), len(circuit.left)
        if roots.shape[1] == 1 and size > 1 and together > 1_000 and circuit.smooth:
            each, distinct = edges_under(circuit, roots.ravel(), self._edges)
            together = min(together, distinct)
        if self._is_deep:
            each *= _EDGE_IN_LOGS
        cost_in_lanes = together * _EDGE_IN_LANES * -(-size // LANES)
        use_lanes = circuit.smooth and cost_in_lanes < each
        return use_lanes, (cost_in_lanes if use_lanes else each) + size * self._columns

    def _run(self, batch: Batch, want: int, use_lanes: bool, low: int, high: int) -> None:
        if use_lanes:
            in_lanes(self.circuit, batch, want, low, high)
        elif self.is_fuzzy:
            in_pairs(self.circuit, batch, want, low, high)
        elif not (self.maximise or self.circuit.cyclic):
            in_linear_space(self.circuit, batch, want, low, high)
        if np.count_nonzero(batch.pending[low:high]):
            in_log_space(self.circuit, batch, want, self.maximise, low, high)
