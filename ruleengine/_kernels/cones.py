"""Lists the nodes under each sample's root, as indices for the torch back end.

They index one vector: log 0, log 1, the columns' log weights with the samples running fastest, and
then the nodes, level by level. A node has a term for each class that one of its edges allows.
"""

import numpy as np
from numpy.typing import NDArray

from .._circuit.circuit import FIRST_LEAF, ONE, ZERO
from .._ground.arrays import Ints
from .jit import kernel
from .placed import Addresses, has_all_columns, opened, take_samples_like
from .scalar import cone, cone_scratch

Longs = NDArray[np.int64]


@kernel
def measure(
    addresses: Addresses, numbers: Ints, edges: int, depth: int
) -> tuple[Ints, Ints, Longs]:
    """Return all the nodes, each sample's range of them, and each level's terms and nodes.

    `edges` is the number under all the roots, and `depth` the most levels that a circuit has.
    """
    nodes, ranges = np.empty(edges, np.int32), np.zeros((len(numbers), 2), np.int32)
    shapes, is_taken = np.zeros((depth, 2), np.int64), np.zeros(len(numbers), np.bool_)
    end = 0
    for leader in range(len(numbers)):
        if is_taken[leader]:
            continue
        circuit = opened(addresses[leader])[0]
        _, _, leaf_starts, _, level_starts, edge_starts, left, _, roots, _, _ = circuit
        first, (seen, order) = FIRST_LEAF + len(leaf_starts) - 1, cone_scratch(circuit)
        for sample in take_samples_like(addresses, leader, is_taken):
            number, level = numbers[sample], len(level_starts) - 2
            count = cone(circuit, roots[number : number + 1], seen, order) if number >= 0 else 0
            ranges[sample, 0], ranges[sample, 1] = end, end + count
            for slot in order[:count]:
                node, terms = np.uint32(slot - first), 0
                level -= node < level_starts[level]
                for edge in range(np.uint32(edge_starts[node]), np.uint32(edge_starts[node + 1])):
                    leaf = np.uint32(left[edge] - FIRST_LEAF)
                    terms += leaf_starts[leaf + 1] - leaf_starts[leaf]
                shapes[level, 0] = max(shapes[level, 0], terms)
                shapes[level, 1] += 1
                nodes[end] = node
                end += 1
    return nodes, ranges, shapes


@kernel
def lay_out(
    addresses: Addresses, numbers: Ints, nodes: Ints, ranges: Ints, shapes: Longs, width: int
) -> Longs:
    """Return each level's weights and children, both `[terms, nodes]`, and then the roots."""
    size, depth = len(numbers), len(shapes)
    starts, bases = np.zeros(depth + 1, np.int64), np.empty(depth + 1, np.int64)
    bases[0] = FIRST_LEAF + width * size
    for level in range(depth):
        starts[level + 1] = starts[level] + 2 * shapes[level, 0] * shapes[level, 1]
        bases[level + 1] = bases[level] + shapes[level, 1]
    indices, filled = np.zeros(starts[depth] + size, np.int64), np.zeros(depth, np.int64)
    is_taken = np.zeros(size, np.bool_)
    for leader in range(size):
        if is_taken[leader]:
            continue
        circuit, columns, _ = opened(addresses[leader])
        _, _, leaf_starts, leaf_columns, level_starts, edge_starts, left, right, roots, _, _ = (
            circuit
        )
        first, is_whole = FIRST_LEAF + len(leaf_starts) - 1, has_all_columns(addresses[leader])
        places = np.empty(first + len(edge_starts) - 1, np.int64)  # by slot
        places[ZERO], places[ONE] = ZERO, ONE
        for sample in take_samples_like(addresses, leader, is_taken):
            level = 0
            for node in nodes[ranges[sample, 0] : ranges[sample, 1]][::-1]:
                level += node >= level_starts[level + 1]
                at, stride = starts[level] + filled[level], shapes[level, 1]
                to_child = shapes[level, 0] * stride
                places[first + node] = bases[level] + filled[level]
                filled[level] += 1
                for edge in range(np.uint32(edge_starts[node]), np.uint32(edge_starts[node + 1])):
                    leaf, child = np.uint32(left[edge] - FIRST_LEAF), places[np.uint32(right[edge])]
                    for member in range(
                        np.uint32(leaf_starts[leaf]), np.uint32(leaf_starts[leaf + 1])
                    ):
                        column = leaf_columns[member] if is_whole else columns[leaf_columns[member]]
                        indices[np.uint64(at)] = FIRST_LEAF + column * size + sample
                        indices[np.uint64(at + to_child)] = child
                        at += stride
            if numbers[sample] >= 0:
                indices[starts[depth] + sample] = places[roots[numbers[sample]]]
    return indices
