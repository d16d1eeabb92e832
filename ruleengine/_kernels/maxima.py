"""The kernel that finds each sample's most probable world in a smooth circuit."""

import math

import numpy as np

from .._circuit.circuit import FIRST_LEAF, ONE, ZERO, Circuit
from .._ground.arrays import Floats, Ints
from .jit import Flags, kernel
from .scalar import cone, cone_scratch, shifted


@kernel
def best_columns(circuit: Circuit, logits: Floats, allowed: Flags, numbers: Ints) -> Ints:
    """Return the column that each level takes, `[samples, levels]`; -1 where there is no world.

    Every world has one class of each variable, so the softmax's totals change no order.
    """
    roots = circuit.roots
    chosen = np.full((len(numbers), len(circuit.level_starts) - 1), -1, np.int32)
    seen, order = cone_scratch(circuit)
    values, weights = np.empty(len(seen)), np.empty(logits.shape[1])
    values[ZERO], values[ONE] = -math.inf, 0.0
    count, previous = 0, -1
    for sample in np.argsort(numbers):  # so that samples with one root share its list of nodes
        number = np.int64(numbers[sample])
        if number < 0:
            continue
        if number != previous:
            count = cone(circuit, roots[number : number + 1], seen, order)
            previous = int(number)
        _shift(circuit.column_starts, logits, allowed, sample, weights)
        _maximise(circuit, order[:count], weights, values)
        if values[roots[number]] > -math.inf:
            _follow(circuit, roots[number], values, weights, chosen[sample])
    return chosen


@kernel
def _maximise(circuit: Circuit, order: Ints, weights: Floats, values: Floats) -> None:
    _, _, leaf_starts, leaf_columns, _, edge_starts, left, right, _, _, _ = circuit
    first = FIRST_LEAF + len(leaf_starts) - 1
    for leaf in range(len(leaf_starts) - 1):
        top = -math.inf
        for member in range(np.uint32(leaf_starts[leaf]), np.uint32(leaf_starts[leaf + 1])):
            top = max(top, weights[np.uint32(leaf_columns[member])])
        values[FIRST_LEAF + leaf] = top
    for slot in order[::-1]:
        node, top = np.uint32(slot - first), -math.inf
        for edge in range(np.uint32(edge_starts[node]), np.uint32(edge_starts[node + 1])):
            top = max(top, values[np.uint32(left[edge])] + values[np.uint32(right[edge])])
        values[np.uint32(slot)] = top


@kernel
def _follow(circuit: Circuit, root: int, values: Floats, weights: Floats, chosen: Ints) -> None:
    """Go down by the first best edge of each node, and the first best class of its leaf."""
    _, _, leaf_starts, leaf_columns, _, edge_starts, left, right, _, _, _ = circuit
    first, slot = FIRST_LEAF + len(leaf_starts) - 1, np.int64(root)
    for level in range(len(chosen)):
        edge = np.int64(edge_starts[slot - first])
        while values[left[edge]] + values[right[edge]] < values[slot]:
            edge += 1
        member = np.int64(leaf_starts[left[edge] - FIRST_LEAF])
        while weights[leaf_columns[member]] < values[left[edge]]:
            member += 1
        chosen[level], slot = leaf_columns[member], np.int64(right[edge])


@kernel
def _shift(column_starts: Ints, logits: Floats, allowed: Flags, sample: int, out: Floats) -> None:
    for variable in range(len(column_starts) - 1):
        low, high = np.uint32(column_starts[variable]), np.uint32(column_starts[variable + 1])
        top = -math.inf
        for column in range(low, high):
            top = max(top, logits[sample, column])
        for column in range(low, high):
            is_allowed = len(allowed) == 0 or allowed[sample, column]
            out[column] = shifted(float(logits[sample, column]), top) if is_allowed else -math.inf
