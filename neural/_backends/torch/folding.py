"""Schedules a smooth circuit in few steps, by multiplying its narrow levels in a tree.

A level is a sparse matrix from the nodes below it to its own. Matrix products associate, so a
sequence of 128 tags takes 7 rounds and not 128.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...._circuit.circuit import FIRST_LEAF, ONE, ZERO, Circuit
from ...._ground.arrays import Ints, ints
from .schedule import Schedule, ScheduleBuilder


class _SparseMatrix(NamedTuple):
    """Its entries, by rising parent. A parent and a child may have several, which add up."""

    parents: Ints  # slots
    children: Ints
    rows: Ints  # where each entry's value stands

    def below(self, upper: "_SparseMatrix") -> tuple[Ints, Ints]:
        """Return the first of these entries under each of the upper ones, and their counts."""
        firsts = self.parents.searchsorted(upper.children)
        return ints(firsts), ints(self.parents.searchsorted(upper.children, "right") - firsts)


def folded(circuit: Circuit, numbers: Ints, step_cost: int) -> Schedule:
    """Schedule what lies under the roots with these numbers."""
    builder, levels = (
        ScheduleBuilder(circuit, step_cost),
        _levels_under(circuit, circuit.roots[numbers]),
    )
    if not levels:
        return Schedule([], ints(np.where(circuit.roots == ONE, ONE, ZERO)))
    is_used = np.zeros(circuit.first_node, np.bool_)
    is_used[np.concatenate([level.rows for level in levels])] = True
    leaves = builder.leaves(is_used[FIRST_LEAF:])
    matrices = [level._replace(rows=leaves[level.rows]) for level in levels]
    if len(matrices) == 1:
        matrices.insert(0, _SparseMatrix(ints([ONE]), ints([ONE]), ints([ONE])))
    may_fold = True
    while len(matrices) > 1:
        lowers = _cheap_pairs(matrices, step_cost) if may_fold else [0]
        may_fold = len(lowers) > 1
        products = _products(builder, [(matrices[n], matrices[n + 1]) for n in lowers])
        for lower, product in sorted(zip(lowers, products, strict=True), key=lambda p: -p[0]):
            matrices[lower : lower + 2] = [product]
    rows = np.full(circuit.first_node + circuit.node_count, ZERO, np.int32)
    rows[matrices[0].parents] = matrices[0].rows
    return Schedule(builder.steps, rows[circuit.roots])


def _levels_under(circuit: Circuit, roots: Ints) -> list[_SparseMatrix]:
    """Return the levels from the bottom up, with leaves in place of rows."""
    nodes, levels = np.unique(roots[roots >= circuit.first_node]), []
    while len(nodes) and nodes[0] != ONE:
        starts = circuit.edge_starts[nodes - circuit.first_node]
        counts = circuit.edge_starts[nodes - circuit.first_node + 1] - starts
        edges = _ranges(starts, counts)
        levels.append(
            _SparseMatrix(nodes.repeat(counts), circuit.right[edges], circuit.left[edges])
        )
        nodes = np.unique(levels[-1].children)
    return levels[::-1]


def _ranges(starts: Ints, counts: Ints) -> Ints:
    return ints((starts - counts.cumsum() + counts).repeat(counts) + np.arange(counts.sum()))


def _cheap_pairs(matrices: list[_SparseMatrix], step_cost: int) -> list[int]:
    """Choose neighbours to multiply, each by the lower one's place.

    The lowest matrix is a vector, so its product is due anyway. Any other saves one step.
    """
    extra = {}
    for place in range(2, len(matrices) - 1):
        lower, upper = matrices[place : place + 2]
        extra[place] = int(lower.below(upper)[1].sum()) - (len(lower.rows) + len(upper.rows)) // 2
    chosen = {0}
    for place in sorted(extra, key=extra.__getitem__):
        if extra[place] <= step_cost and not chosen & {place - 1, place + 1}:
            chosen.add(place)
    return sorted(chosen)


def _products(
    builder: ScheduleBuilder, pairs: Sequence[tuple[_SparseMatrix, _SparseMatrix]]
) -> list[_SparseMatrix]:
    """Multiply each lower and upper matrix, all in the same steps."""
    keys, counts, factors = [], [], []
    for lower, upper in pairs:
        firsts, under = lower.below(upper)
        lows, ups = _ranges(firsts, under), np.arange(len(under)).repeat(under)
        both = upper.parents[ups].astype(np.int64) << 32 | lower.children[lows]
        order = both.argsort(kind="stable")
        own_keys, own_counts = np.unique(both, return_counts=True)
        keys.append(own_keys)
        counts.append(own_counts)
        factors.append(np.stack([upper.rows[ups[order]], lower.rows[lows[order]]]))
    rows = builder.add(ints(np.concatenate(counts)), np.hstack(factors))
    parts = np.split(rows, np.cumsum(list(map(len, keys)))[:-1])
    return [
        _SparseMatrix(ints(own >> 32), ints(own & 0xFFFFFFFF), part)
        for own, part in zip(keys, parts, strict=True)
    ]
