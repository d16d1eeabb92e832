"""Runs the kernels that suit a circuit, and shares a batch among threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np

from .._circuit.circuit import ZERO, Circuit, Semiring
from .._ground.arrays import Floats, Ints
from .jit import Flags
from .pairs import each_in_pairs, in_pairs
from .placed import Placed, edges_under_all
from .scalar import VALUES, KernelArrays, in_linear_space, in_log_space
from .series import by_newton
from .simd import LANES
from .smooth import EDGE_IN_LANES, evaluate

Made = TypeVar("Made")
ALL_ALLOWED: Flags = np.ones((0, 0), np.bool_)
_NO_SEEDS: Floats = np.ones((0, 0))
_WORTH_A_THREAD = 60_000  # in units of one edge for one sample


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """By process id, since threads do not survive a fork."""
    return ThreadPoolExecutor(thread_name_prefix="ruleengine")


def _shared(run: Callable[[slice], Made], size: int, cost: float, threads: int) -> list[Made]:
    """Run over ranges of the samples, on as many threads as pay."""
    parts = min(threads, size // LANES, int(cost / _WORTH_A_THREAD))
    if parts <= 1:
        return [run(slice(None))]
    step, pool = -(-size // (parts * LANES)) * LANES, _pool(os.getpid())
    others = [pool.submit(run, slice(low, low + step)) for low in range(step, size, step)]
    return [run(slice(step)), *(other.result() for other in others)]


class SmoothEvaluator:
    """For one smooth circuit that all samples share, or for a list with each sample's own."""

    def __init__(self, placed: Sequence[Placed]) -> None:
        self.placed = placed
        self.addresses = np.array([each.address for each in placed], np.int64)

    def __call__(
        self,
        logits: Floats,
        numbers: Ints,
        want: int = VALUES,
        *,
        seeds: Floats | None = None,
        allowed: Flags = ALL_ALLOWED,
        threads: int = 1,
    ) -> tuple[Floats, Floats]:
        """Return the log values of the roots, and the derivatives that `want` names."""
        values = np.empty(numbers.shape, logits.dtype)
        derivatives = np.empty(logits.shape if want else (0, 0), logits.dtype)
        seeds = _NO_SEEDS if seeds is None else seeds
        if not numbers.size:
            return values, np.zeros_like(derivatives)
        if threads == 1 or len(numbers) < 2 * LANES:
            is_precise = evaluate(
                self.addresses, logits, allowed, numbers, seeds, values, derivatives, want
            )
        else:

            def run(rows: slice) -> bool:
                addresses = self.addresses if len(self.addresses) == 1 else self.addresses[rows]
                given = logits[rows], allowed[rows], numbers[rows], seeds[rows]
                return evaluate(addresses, *given, values[rows], derivatives[rows], want)

            is_precise = all(_shared(run, len(numbers), self._cost(numbers) + logits.size, threads))
        if not is_precise:
            pending = np.isnan(values[:, 0])
            batch = KernelArrays(logits, allowed, numbers, seeds, values, derivatives, pending)
            self._mend_in_log_space(batch, want, threads)
        return values, derivatives

    def _cost(self, numbers: Ints) -> float:
        edges = max(len(each.circuit.left) for each in set(self.placed))
        in_lanes = edges * EDGE_IN_LANES * len(numbers) / LANES
        if in_lanes < _WORTH_A_THREAD or numbers.shape[1] > 1:
            return in_lanes
        return min(in_lanes, edges_under_all(self.addresses, numbers.ravel()))

    def _mend_in_log_space(self, batch: KernelArrays, want: int, threads: int) -> None:
        for placed in set(self.placed):
            [rows] = np.nonzero(batch.pending & (self.addresses == placed.address))
            cells = rows if placed.columns is None else np.ix_(rows, placed.columns)
            batch.log_values[rows], derivatives = ScalarEvaluator(placed.circuit, Semiring.SUM)(
                batch.logits[cells],
                batch.roots[rows],
                want,
                seeds=batch.seeds[rows] if len(batch.seeds) else None,
                allowed=batch.allowed[cells] if len(batch.allowed) else ALL_ALLOWED,
                threads=threads,
            )
            if want:
                batch.derivatives[cells] = derivatives


def _sums(circuit: Circuit, batch: KernelArrays, want: int) -> None:
    # A smooth circuit comes here only once linear space has failed.
    if not (circuit.cyclic or circuit.smooth):
        in_linear_space(circuit, batch, want)
    if batch.pending.any():
        in_log_space(circuit, batch, want, False)
    for sample in np.flatnonzero(batch.pending):
        by_newton(circuit, batch, want, int(sample))


def _maxima(circuit: Circuit, batch: KernelArrays, want: int) -> None:
    in_log_space(circuit, batch, want, True)


_KERNELS = {Semiring.SUM: _sums, Semiring.MAX: _maxima, Semiring.FUZZY: in_pairs}


class ScalarEvaluator:
    """For any circuit, one sample at a time. It is called as `SmoothEvaluator` is."""

    def __init__(self, circuit: Circuit, semiring: Semiring) -> None:
        self.circuit, self._kernel = circuit, _KERNELS[semiring]
        self._slots = np.append(circuit.roots, np.int32(ZERO))

    def __call__(
        self,
        logits: Floats,
        numbers: Ints,
        want: int = VALUES,
        *,
        seeds: Floats | None = None,
        allowed: Flags = ALL_ALLOWED,
        threads: int = 1,
    ) -> tuple[Floats, Floats]:
        batch = _batch(logits, allowed, self._slots[numbers], seeds, want)

        def run(rows: slice) -> None:
            self._kernel(self.circuit, KernelArrays._make(array[rows] for array in batch), want)

        _shared(run, len(logits), len(logits) * len(self.circuit.left) + logits.size, threads)
        return batch.log_values, batch.derivatives


class UnrollingEvaluator:
    """For a kernel that makes each sample's circuit itself, from the numbers of its roots."""

    def __init__(self, kernel: Callable[[KernelArrays, int], None], edges: int) -> None:
        self._kernel, self._edges = kernel, edges

    def __call__(
        self,
        logits: Floats,
        numbers: Ints,
        want: int = VALUES,
        *,
        seeds: Floats | None = None,
        allowed: Flags = ALL_ALLOWED,
        threads: int = 1,
    ) -> tuple[Floats, Floats]:
        batch = _batch(logits, allowed, numbers, seeds, want)

        def run(rows: slice) -> None:
            self._kernel(KernelArrays._make(array[rows] for array in batch), want)

        _shared(run, len(logits), len(logits) * self._edges + logits.size, threads)
        return batch.log_values, batch.derivatives


def _batch(
    logits: Floats, allowed: Flags, roots: Ints, seeds: Floats | None, want: int
) -> KernelArrays:
    return KernelArrays(
        np.ascontiguousarray(logits, np.float64),
        allowed,
        np.ascontiguousarray(roots, np.int32),
        np.ones(roots.shape) if seeds is None else np.ascontiguousarray(seeds, np.float64),
        np.empty(roots.shape),
        np.zeros(logits.shape if want else (0, 0)),
        np.ones(len(logits), np.bool_),
    )


class PairsEvaluator:
    """For a list with each sample's own fuzzy circuit, and the columns that it reads."""

    def __init__(self, placed: Sequence[Placed], columns: Sequence[Ints]) -> None:
        self._placed = placed  # kept, so that the addresses stay valid
        self._addresses = np.array([each.address for each in placed], np.int64)
        self._columns = np.concatenate(columns, dtype=np.int32)
        self._starts = np.cumsum([0, *map(len, columns)], dtype=np.int64)

    def __call__(
        self,
        logits: Floats,
        numbers: Ints,
        want: int = VALUES,
        *,
        seeds: Floats | None = None,
        threads: int = 1,
    ) -> tuple[Floats, Floats]:
        batch = _batch(logits, ALL_ALLOWED, numbers, seeds, want)

        def run(rows: slice) -> None:
            own, starts = (
                KernelArrays._make(array[rows] for array in batch),
                self._starts[rows.start :],
            )
            each_in_pairs(self._addresses[rows], self._columns, starts, own, want)

        edges = sum(len(each.circuit.left) for each in self._placed)
        _shared(run, len(logits), edges + logits.size, threads)
        return batch.log_values, batch.derivatives
