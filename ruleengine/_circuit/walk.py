"""Walks a circuit with NumPy alone, for commands that must start quickly."""

from itertools import pairwise

import numpy as np

from .._ground.arrays import Floats
from .circuit import FIRST_LEAF, ONE, Circuit, Semiring, SmoothCircuit

_MAX_SCOPE_WORDS = 20_000_000


def slot_values(
    circuit: Circuit,
    log_weights: Floats,
    semiring: Semiring = Semiring.SUM,
    leaves: np.ufunc = np.logaddexp,
) -> Floats:
    """Return the log value of every slot of a circuit without cycles."""
    first = circuit.first_node
    values = np.full(first + circuit.node_count, -np.inf)
    values[ONE] = 0.0
    if first > FIRST_LEAF:
        members = log_weights[circuit.leaf_columns]
        values[FIRST_LEAF:first] = leaves.reduceat(members, circuit.leaf_starts[:-1])
    for low, high in zip(circuit.level_starts[:-1], circuit.level_starts[1:], strict=True):
        starts = circuit.edge_starts[low : high + 1]
        edges = slice(starts[0], starts[-1])
        products = values[circuit.left[edges]] + values[circuit.right[edges]]
        sums = semiring.add.reduceat(products, starts[:-1] - starts[0])
        values[first + low : first + high] = semiring.rescale(sums)
    return values


def best_world(circuit: SmoothCircuit, log_weights: Floats, root: int) -> list[int] | None:
    """Return the most probable class of each variable under a root, or None if it is impossible."""
    values = slot_values(circuit, log_weights, Semiring.MAX, leaves=np.maximum)
    if values[root] == -np.inf:
        return None
    world = [0] * (len(circuit.column_starts) - 1)
    while root != ONE:
        node = root - circuit.first_node
        edges = slice(circuit.edge_starts[node], circuit.edge_starts[node + 1])
        left, right = circuit.left[edges], circuit.right[edges]
        best = np.argmax(values[left] + values[right])
        leaf, root = left[best] - FIRST_LEAF, right[best]
        columns = circuit.leaf_columns[circuit.leaf_starts[leaf] : circuit.leaf_starts[leaf + 1]]
        variable = circuit.leaf_variable[leaf]
        column = columns[np.argmax(log_weights[columns])]
        world[variable] = int(column - circuit.column_starts[variable])
    return world


def is_decomposable(circuit: Circuit) -> bool:
    """Tell whether the two sides of every edge are known to have no variable in common."""
    first, variables = circuit.first_node, circuit.leaf_variable.astype(np.uint64)
    shape = first + circuit.node_count, len(circuit.column_starts) // 64 + 1
    if circuit.cyclic or (shape[0] + len(circuit.left)) * shape[1] > _MAX_SCOPE_WORDS:
        return False
    scopes = np.zeros(shape, np.uint64)
    scopes[np.arange(FIRST_LEAF, first), variables // 64] = 1 << variables % 64
    for low, high in pairwise(circuit.level_starts):
        starts = circuit.edge_starts[low : high + 1]
        left, right = (
            scopes[side[starts[0] : starts[-1]]] for side in (circuit.left, circuit.right)
        )
        if (left & right).any():
            return False
        scopes[first + low : first + high] = np.bitwise_or.reduceat(
            left | right, starts[:-1] - starts[0]
        )
    return True
