"""The kernel that takes LANES samples at once through a smooth circuit, in scaled linear space.

Only the nodes' values and the probabilities are kept for the whole circuit. The rest is needed for
a level or two at a time, and reuses a few rows so that deep circuits stay in the cache.
"""

import math
from typing import NamedTuple

import numpy as np

from .._circuit.circuit import FIRST_LEAF, ONE, ZERO, Circuit
from .._ground.arrays import Floats, Ints
from .jit import kernel
from .scalar import GRADIENTS, VALUES, KernelArrays, cone, cone_scratch
from .simd import (
    LANES,
    add,
    exponentiate,
    multiply,
    multiply_add,
    note_extremes,
    raise_to,
    scale_where_positive,
    subtract,
)

# While every weight and node is zero or above this, no product can underflow.
_SMALLEST = 1e-120
_RESCALE_BELOW = 1e-20
_LARGEST_FLOAT = 1.7e308


class _Visit(NamedTuple):
    """The part of a circuit under some roots. Levels are listed from the top down."""

    nodes: Ints
    node_ends: Ints  # level n is nodes[node_ends[n + 1] : node_ends[n]]
    leaves: Ints
    leaf_ends: Ints
    leaf_rows: Ints  # by slot: a leaf's place within its level


@kernel
def _aligned_rows(count: int) -> Floats:
    """Allocate rows of LANES that begin on a cache line."""
    block = np.empty(count * LANES + 8)
    skip = (-np.int64(block.ctypes.data) % 64) // 8
    return block[skip : skip + count * LANES].reshape(count, LANES)


@kernel
def _fill(rows: Floats, row: int | np.integer, value: float) -> None:
    for lane in range(LANES):
        rows[np.uint32(row), lane] = value


@kernel
def _load_probabilities(
    column_starts: Ints, batch: KernelArrays, start: int, used: int, out: Floats
) -> None:
    """Take the softmax of some samples. One with a tiny or an infinite weight is left pending."""
    top, total, least = np.empty(LANES), np.empty(LANES), np.ones(LANES)
    for variable in range(len(column_starts) - 1):
        low, high = np.uint32(column_starts[variable]), np.uint32(column_starts[variable + 1])
        top[:], total[:] = -_LARGEST_FLOAT, 0.0
        for column in range(low, high):
            for lane in range(LANES):
                out[column, lane] = batch.logits[np.uint32(start + min(lane, used - 1)), column]
            raise_to(top, 0, out, column, out, column)
        for column in range(low, high):
            exponentiate(out, column, total, 0, top, 0)
        for lane in range(LANES):
            least[lane] = least[lane] if top[lane] < math.inf else 0.0
            total[lane] = 1.0 / max(total[lane], 1.0)
        for column in range(low, high):
            multiply(out, column, out, column, total, 0)
            note_extremes(top, 0, least, 0, out, column)
    for lane in range(used):
        batch.pending[start + lane] = not least[lane] >= _SMALLEST


@kernel
def _visit(circuit: Circuit, roots: Ints) -> _Visit:
    first, levels = FIRST_LEAF + len(circuit.leaf_variable), len(circuit.level_starts) - 1
    edge_starts, left = circuit.edge_starts, circuit.left
    seen, nodes = cone_scratch(circuit)
    count = cone(circuit, roots, seen, nodes)
    node_ends, leaf_ends = np.zeros(levels + 1, np.int32), np.zeros(levels + 1, np.int32)
    leaves, rows = np.empty(first, np.int32), np.full(first, -1, np.int32)
    place, found = 0, 0
    for level in range(levels - 1, -1, -1):
        while place < count and nodes[place] - first >= circuit.level_starts[level]:
            node = np.uint32(nodes[place] - first)
            place += 1
            for edge in range(np.uint32(edge_starts[node]), np.uint32(edge_starts[node + 1])):
                slot = np.uint32(left[edge])
                if rows[slot] < 0:
                    rows[slot], leaves[found] = found - leaf_ends[level + 1], slot - FIRST_LEAF
                    found += 1
        node_ends[level], leaf_ends[level] = place, found
    return _Visit(nodes, node_ends, leaves, leaf_ends, rows)


@kernel
def _widest(bounds: Ints) -> int:
    """Return the length of the longest run between rising or falling bounds."""
    widest = 0
    for run in range(len(bounds) - 1):
        widest = max(widest, abs(bounds[run + 1] - bounds[run]))
    return widest


@kernel
def _ring_mask(level_starts: Ints) -> int:
    """Return a mask under which no two nodes of neighbouring levels fall together."""
    mask, needed = 0, 2 * _widest(level_starts)
    while mask < needed:
        mask = 2 * mask + 1
    return mask


@kernel
def _sum_leaves(starts: Ints, columns: Ints, leaves: Ints, weights: Floats, out: Floats) -> None:
    for row in range(len(leaves)):
        leaf = np.uint32(leaves[row])
        _fill(out, row, 0.0)
        for member in range(np.uint32(starts[leaf]), np.uint32(starts[leaf + 1])):
            add(out, row, weights, columns[member], out, row)


@kernel
def in_lanes(circuit: Circuit, batch: KernelArrays, want: int) -> None:
    column_starts, _, leaf_starts, leaf_columns, _, edge_starts, left, right, _, _, _ = circuit
    columns, levels = column_starts[-1], len(circuit.level_starts) - 1
    first = FIRST_LEAF + len(leaf_starts) - 1
    nodes, node_ends, leaves, leaf_ends, leaf_rows = _visit(circuit, batch.roots.ravel())
    widest = _widest(leaf_ends)
    # The leaves' own rows in `values` are never touched, so they take no memory.
    values, scales = _aligned_rows(first + len(edge_starts) - 1), _aligned_rows(levels)
    leaf_values, leaf_adjoints = _aligned_rows(widest), _aligned_rows(widest)
    node_mask = _ring_mask(circuit.level_starts)
    adjoints, flows = _aligned_rows(node_mask + 1), _aligned_rows(_widest(column_starts))
    probabilities = _aligned_rows(columns)
    weights = _aligned_rows(columns) if len(batch.allowed) else probabilities
    _fill(values, ZERO, 0.0)
    _fill(values, ONE, 1.0)
    top, least, log_scale = np.empty(LANES), np.empty(LANES), np.empty(LANES)
    for start in range(0, len(batch.roots), LANES):
        used = min(LANES, len(batch.roots) - start)
        _load_probabilities(column_starts, batch, start, used, probabilities)
        for column in range(columns if len(batch.allowed) else 0):
            for lane in range(LANES):
                allowed = lane < used and batch.allowed[start + lane, column]
                weights[column, lane] = probabilities[column, lane] * allowed

        log_scale[:] = 0.0
        for level in range(levels):
            own_nodes = nodes[node_ends[level + 1] : node_ends[level]]
            own_leaves = leaves[leaf_ends[level + 1] : leaf_ends[level]]
            _sum_leaves(leaf_starts, leaf_columns, own_leaves, weights, leaf_values)
            top[:], least[:] = 0.0, 1.0
            for signed in own_nodes:
                slot, node = np.uint32(signed), np.uint32(signed - first)
                _fill(values, slot, 0.0)
                for edge in range(np.uint32(edge_starts[node]), np.uint32(edge_starts[node + 1])):
                    row = leaf_rows[np.uint32(left[edge])]
                    multiply_add(values, slot, leaf_values, row, values, right[edge])
                note_extremes(top, 0, least, 0, values, slot)
            rescale = False
            for lane in range(LANES):
                small = 0.0 < top[lane] < _RESCALE_BELOW
                scales[level, lane] = 1.0 / top[lane] if small else 1.0
                log_scale[lane] += math.log(top[lane]) if small else 0.0
                rescale |= small
                if lane < used and least[lane] * scales[level, lane] < _SMALLEST:
                    batch.pending[start + lane] = True
            for slot in own_nodes[: len(own_nodes) if rescale else 0]:
                multiply(values, slot, values, slot, scales, level)

        for signed in nodes[: node_ends[max(levels - 1, 0)]]:
            _fill(adjoints, signed & node_mask, 0.0)
        for lane in range(used):
            for place, root in enumerate(batch.roots[start + lane]):
                value = values[root, lane]
                batch.log_values[start + lane, place] = math.log(value) + log_scale[lane]
                if want != VALUES and value > 0.0:
                    adjoints[root & node_mask, lane] += batch.seeds[start + lane, place] / value
        if want == VALUES:
            continue
        if node_ends[0] == 0:
            batch.derivatives[start : start + used] = 0.0
            continue

        for level in range(levels - 1, -1, -1):
            own_leaves = leaves[leaf_ends[level + 1] : leaf_ends[level]]
            _sum_leaves(leaf_starts, leaf_columns, own_leaves, weights, leaf_values)
            for row in range(len(own_leaves)):
                _fill(leaf_adjoints, row, 0.0)
            for signed in nodes[node_ends[level] : node_ends[max(level - 1, 0)]]:
                _fill(adjoints, signed & node_mask, 0.0)
            for signed in nodes[node_ends[level + 1] : node_ends[level]]:
                node, own = np.uint32(signed - first), signed & node_mask
                scale_where_positive(adjoints, own, scales, level, values, signed)
                for edge in range(np.uint32(edge_starts[node]), np.uint32(edge_starts[node + 1])):
                    row, child = leaf_rows[np.uint32(left[edge])], right[edge]
                    multiply_add(leaf_adjoints, row, adjoints, own, values, child)
                    if level:
                        multiply_add(adjoints, child & node_mask, adjoints, own, leaf_values, row)

            variable = circuit.leaf_variable[own_leaves[0]]
            base = np.uint32(column_starts[variable])
            classes = range(np.uint32(column_starts[variable + 1] - base))
            for k in classes:
                _fill(flows, k, 0.0)
            for row, leaf in enumerate(own_leaves):
                for member in range(np.uint32(leaf_starts[leaf]), np.uint32(leaf_starts[leaf + 1])):
                    column = leaf_columns[member]
                    multiply_add(flows, column - base, leaf_adjoints, row, weights, column)
            if want == GRADIENTS:
                top[:] = 0.0
                for k in classes:
                    subtract(top, 0, flows, k, top, 0)
                for k in classes:
                    multiply_add(flows, k, top, 0, probabilities, base + k)
            for lane in range(np.uint32(used)):
                for k in classes:
                    batch.derivatives[np.uint32(start + lane), base + k] = flows[k, lane]
