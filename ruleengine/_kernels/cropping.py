"""The kernel that cuts the circuit of a shorter input out of a padded one."""

import numpy as np

from .._circuit.circuit import FIRST_LEAF, ONE, ZERO, Circuit
from .._ground.arrays import Ints
from .jit import kernel


@kernel
def cropped(padded: Circuit, numbers: Ints, column_starts: Ints) -> Circuit:
    """The last class of each variable of `padded` means that it is absent.

    `numbers` gives each variable's number in the result, or -1 to fix it as absent.
    """
    old_starts, leaf_variable, leaf_starts, leaf_columns, level_starts, edge_starts = padded[:6]
    left, right, first = padded.left, padded.right, FIRST_LEAF + len(leaf_variable)
    new = np.zeros(first + len(edge_starts) - 1, np.int32)  # by slot: what takes its place
    new[ONE], variables, columns = ONE, np.empty_like(leaf_variable), np.empty_like(leaf_columns)
    starts, leaves = np.zeros_like(leaf_starts), 0
    for leaf, variable in enumerate(leaf_variable):
        absent, end = old_starts[variable + 1] - 1, starts[leaves]
        for column in leaf_columns[leaf_starts[leaf] : leaf_starts[leaf + 1]]:
            if numbers[variable] < 0 and column == absent:
                new[FIRST_LEAF + leaf] = ONE
            elif numbers[variable] >= 0 and column != absent:
                columns[end] = column - old_starts[variable] + column_starts[numbers[variable]]
                end += 1
        if end > starts[leaves]:
            new[FIRST_LEAF + leaf], variables[leaves] = FIRST_LEAF + leaves, numbers[variable]
            starts[leaves + 1], leaves = end, leaves + 1

    is_reached = np.zeros(len(new), np.bool_)
    for root in padded.roots:
        is_reached[root] = True
    for node in range(len(edge_starts) - 2, -1, -1):
        for edge in range(edge_starts[node], edge_starts[node + 1] * is_reached[first + node]):
            is_reached[right[edge]] |= new[left[edge]] != ZERO

    levels, ends = np.zeros_like(level_starts), np.zeros_like(edge_starts)
    lefts, rights, depth, nodes = np.empty_like(left), np.empty_like(right), 0, 0
    for level in range(len(level_starts) - 1):
        for node in range(level_starts[level], level_starts[level + 1]):
            end = ends[nodes]
            for edge in range(edge_starts[node], edge_starts[node + 1] * is_reached[first + node]):
                if new[left[edge]] == ONE:
                    new[first + node] = new[right[edge]]
                elif new[left[edge]] != ZERO and new[right[edge]] != ZERO:
                    lefts[end], rights[end], end = new[left[edge]], new[right[edge]], end + 1
            if end > ends[nodes]:
                new[first + node], ends[nodes + 1] = FIRST_LEAF + leaves + nodes, end
                nodes += 1
        if nodes > levels[depth]:
            levels[depth + 1], depth = nodes, depth + 1
    roots = np.empty_like(padded.roots)
    for place, root in enumerate(padded.roots):
        roots[place] = new[root]
    return Circuit(
        column_starts,
        variables[:leaves].copy(),
        starts[: leaves + 1].copy(),
        columns[: starts[leaves]].copy(),
        levels[: depth + 1].copy(),
        ends[: nodes + 1].copy(),
        lefts[: ends[nodes]].copy(),
        rights[: ends[nodes]].copy(),
        roots,
        padded.smooth,
        padded.cyclic,
    )
