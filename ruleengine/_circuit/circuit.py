"""The one kind of circuit: sums of products of two slots, held in arrays."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from itertools import accumulate, pairwise
from typing import NamedTuple, NewType

import numpy as np

from .._ground.arrays import Floats, Ints, ints
from .._ground.flat import ranges, starts_of

ZERO, ONE = 0, 1
FIRST_LEAF = 2


class Circuit(NamedTuple):
    """Slots are ZERO, ONE, the leaves and then the nodes, level by level from the bottom.

    A column is one class of one variable. A leaf sums some columns of one variable. A node sums
    `left * right` over its edges. In a `smooth` circuit each level decides one variable: `left`
    is a leaf of that variable, `right` a node of the level below, and all roots are on top.
    A `cyclic` circuit has a single level, whose value is its least fixed point.
    """

    column_starts: Ints  # by variable
    leaf_variable: Ints
    leaf_starts: Ints
    leaf_columns: Ints
    level_starts: Ints  # counted in nodes
    edge_starts: Ints  # by node
    left: Ints
    right: Ints
    roots: Ints
    smooth: bool
    cyclic: bool

    @property
    def first_node(self) -> int:
        return FIRST_LEAF + len(self.leaf_variable)

    @property
    def node_count(self) -> int:
        return len(self.edge_starts) - 1


# Deterministic: no world lies under two edges of a node, so its sums are probabilities.
DeterministicCircuit = NewType("DeterministicCircuit", Circuit)
# Smooth as well: every path decides every variable, so it also holds whole worlds.
SmoothCircuit = NewType("SmoothCircuit", DeterministicCircuit)


def _unchanged(logs: Floats) -> Floats:
    return logs


def _each_pair_to_one(logs: Floats) -> Floats:
    """Without this, rounding would grow with the depth."""
    totals: Floats = np.nan_to_num(np.logaddexp(logs[::2], logs[1::2]), neginf=0.0)
    return logs - totals.repeat(2)


class Semiring(Enum):
    """How a level's log values are found. Those of an edge's two sides are always added.

    These are the operations in NumPy. Each back end has a table of its own.
    """

    SUM = np.logaddexp, _unchanged, 1
    MAX = np.maximum, _unchanged, 1
    FUZZY = np.logaddexp, _each_pair_to_one, 2

    def __init__(self, add: np.ufunc, rescale: Callable[[Floats], Floats], together: int) -> None:
        self.add, self.rescale = add, rescale
        self.together = together  # how many neighbouring nodes `rescale` takes as one


class Sketch(NamedTuple):
    """A circuit as it is built: nodes in any order, numbered from 2; leaf n is written `~n`."""

    runs: Ints  # rows of a leaf, its variable and a range of its classes, leaf by leaf
    levels: Ints
    edge_counts: Ints
    left: Ints
    right: Ints
    roots: Ints


def assemble(sketch: Sketch, column_starts: Ints, smooth: bool, cyclic: bool = False) -> Circuit:
    leaves, variables, lows, highs = sketch.runs.T
    count, nodes = int(leaves[-1]) + 1 if len(leaves) else 0, len(sketch.levels)
    run_starts, columns = ranges(column_starts.take(variables) + lows, highs - lows)
    firsts = leaves.searchsorted(np.arange(count + 1, dtype=np.int32))
    levels = np.zeros(nodes, np.int32) if cyclic else sketch.levels
    sizes = np.bincount(levels)
    # NumPy sorts short integers in linear time.
    order = levels.astype(np.uint16 if len(sizes) < 2**16 else np.int32).argsort(kind="stable")
    # Leaves sit at the end, where their negative numbers index them.
    slots = np.arange(FIRST_LEAF + nodes + count, dtype=np.int32)
    slots[FIRST_LEAF:][order] = slots[FIRST_LEAF + count :].copy()
    slots[FIRST_LEAF + nodes :] = np.arange(FIRST_LEAF + count - 1, FIRST_LEAF - 1, -1)
    before = starts_of(sketch.edge_counts)
    edge_starts, edges = ranges(before.take(order), sketch.edge_counts.take(order))
    return Circuit(
        column_starts,
        variables.take(firsts[:-1]),
        run_starts.take(firsts),
        columns,
        starts_of(sizes[sizes > 0]),
        edge_starts,
        slots.take(sketch.left.take(edges)),
        slots.take(sketch.right.take(edges)),
        slots.take(sketch.roots),
        smooth,
        cyclic,
    )


def side_by_side(circuits: Sequence[Circuit]) -> Circuit:
    """Join circuits without cycles into one, with their variables and their roots in turn."""

    def joined(arrays: Iterable[Ints], offsets: Iterable[int]) -> Ints:
        return np.concatenate([a + offset for a, offset in zip(arrays, offsets, strict=False)])

    def starts(runs: Iterable[Ints]) -> Ints:
        return ints(np.cumsum(np.concatenate([[0], *(each[1:] - each[:-1] for each in runs)])))

    def before(counts: Iterable[int]) -> list[int]:
        return [0, *accumulate(map(int, counts))]

    depths = [np.arange(len(c.level_starts) - 1).repeat(np.diff(c.level_starts)) for c in circuits]
    order = np.argsort(levels := np.concatenate(depths), kind="stable")
    leaves, nodes = before(len(c.leaf_variable) for c in circuits), before(map(len, depths))
    node_slots = FIRST_LEAF + leaves[-1] + np.argsort(order)
    slots = [
        np.concatenate([[ZERO, ONE], FIRST_LEAF + np.arange(*own_leaves), node_slots[low:high]])
        for own_leaves, (low, high) in zip(pairwise(leaves), pairwise(nodes), strict=True)
    ]
    counts = np.diff(starts(c.edge_starts for c in circuits))
    edges = np.argsort(levels.repeat(counts), kind="stable")
    left, right, roots = (
        ints(
            np.concatenate([new[getattr(c, name)] for new, c in zip(slots, circuits, strict=True)])
        )
        for name in ("left", "right", "roots")
    )
    variables = before(len(c.column_starts) - 1 for c in circuits)
    return Circuit(
        starts(c.column_starts for c in circuits),
        joined((c.leaf_variable for c in circuits), variables),
        starts(c.leaf_starts for c in circuits),
        joined((c.leaf_columns for c in circuits), before(c.column_starts[-1] for c in circuits)),
        ints([0, *np.cumsum(np.bincount(levels))]),
        ints(np.concatenate([[0], np.cumsum(counts[order])])),
        left[edges],
        right[edges],
        roots,
        smooth=False,
        cyclic=False,
    )
