"""Lays a circuit out as a few steps, each a rectangle of terms, so that no step needs a scatter.

Values stand in rows: log 0, log 1, the columns' log weights, and then each step's results.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...._circuit.circuit import FIRST_LEAF, ONE, ZERO, Circuit
from ...._ground.arrays import Ints, ints


class Schedule(NamedTuple):
    # Each is `[factors, terms, results]` rows. A leaf's terms have one factor, and a node's two.
    steps: list[Ints]
    rows: Ints  # where each slot's value stands, or each root's if the levels were folded


class ScheduleBuilder:
    """`step_cost` is what one more step costs, as a number of terms."""

    def __init__(self, circuit: Circuit, step_cost: int) -> None:
        self.circuit, self.step_cost = circuit, step_cost
        self.steps: list[Ints] = []
        self._next_row = FIRST_LEAF + int(circuit.column_starts[-1])

    def add(self, counts: Ints, factors: Ints, together: int = 1) -> Ints:
        """Add sums, each of so many of the terms `[factors, terms]`, and return their rows."""
        rows, starts = np.empty(len(counts), np.int32), np.cumsum(counts) - counts
        sizes = counts.reshape(-1, together).max(1).repeat(together)
        for least, most in self._buckets(sizes):
            [own] = np.nonzero((sizes >= least) & (sizes <= most))
            places = np.arange(most)[:, None]
            terms = np.minimum(starts[own] + places, factors.shape[1] - 1)
            self.steps.append(np.where(places < counts[own], factors[:, terms], np.int32(ZERO)))
            rows[own] = self._next_row + np.arange(len(own))
            self._next_row += len(own)
        return rows

    def _buckets(self, sizes: Ints) -> list[tuple[int, int]]:
        """Give small sums a step of their own where padding them would cost more."""
        kinds, counts = np.unique(sizes, return_counts=True)
        buckets: list[tuple[int, int]] = []
        for size, up_to in zip(kinds[::-1].tolist(), counts.cumsum()[::-1].tolist(), strict=True):
            if buckets and (buckets[-1][1] - size) * up_to <= self.step_cost:
                buckets[-1] = size, buckets[-1][1]
            else:
                buckets.append((size, size))
        return buckets

    def leaves(self, is_used: np.ndarray | bool = True) -> Ints:
        """Return a row for each slot below the first node. A leaf of one class is its column."""
        starts, columns = self.circuit.leaf_starts, FIRST_LEAF + self.circuit.leaf_columns
        counts, rows = np.diff(starts), columns[starts[:-1]]
        is_sum = (counts > 1) & is_used
        rows[is_sum] = self.add(counts[is_sum], columns[is_sum.repeat(counts)][None])
        return ints(np.concatenate([[ZERO, ONE], rows]))


def level_by_level(circuit: Circuit, together: int, step_cost: int) -> Schedule:
    builder = ScheduleBuilder(circuit, step_cost)
    rows = [builder.leaves()]
    leaf_steps = len(builder.steps)
    for low, high in pairwise(circuit.level_starts.tolist()):
        starts = circuit.edge_starts[low : high + 1]
        slots = np.stack([side[starts[0] : starts[-1]] for side in (circuit.left, circuit.right)])
        rows.append(builder.add(np.diff(starts), slots, together))
    # In a cycle a level reads itself, so slots can become rows only now.
    by_slot, steps = np.concatenate(rows), builder.steps
    return Schedule([*steps[:leaf_steps], *(by_slot[own] for own in steps[leaf_steps:])], by_slot)
