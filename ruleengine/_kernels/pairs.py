"""The kernel for fuzzy circuits, whose nodes are pairs of a score and one minus it."""

import math

import numpy as np

from .._circuit.circuit import FIRST_LEAF, ZERO, Circuit
from .._ground.arrays import Floats, Ints
from .jit import Flags, kernel
from .placed import Addresses, opened
from .scalar import (
    GRADIENTS,
    SAFE_RESULT,
    VALUES,
    KernelArrays,
    leaf_flows,
    log_leaves,
    log_weights_of,
    same_roots,
    softmax,
    sum_leaves,
    through_softmax,
    to_logits,
)


@kernel
def _log_sum(one: float, other: float) -> float:
    low, high = min(one, other), max(one, other)
    return high + math.log1p(math.exp(low - high)) if low > -math.inf else high


@kernel
def _evaluate_pair(circuit: Circuit, node: int, first: int, values: Floats, totals: Floats) -> None:
    edge_starts, left, right = circuit.edge_starts, circuit.left, circuit.right
    for own in (node, node + 1):
        total = -math.inf
        for edge in range(edge_starts[own], edge_starts[own + 1]):
            total = _log_sum(total, values[left[edge]] + values[right[edge]])
        totals[own] = total
    scale = max(_log_sum(totals[node], totals[node + 1]), -1.7e308)
    values[first + node], values[first + node + 1] = totals[node] - scale, totals[node + 1] - scale


@kernel
def _mark_needed(circuit: Circuit, roots: Ints, needed: Flags) -> None:
    """Mark the first slot of each pair of nodes under the roots."""
    edge_starts, left, right = circuit.edge_starts, circuit.left, circuit.right
    first = FIRST_LEAF + len(circuit.leaf_variable)
    needed[:] = False
    for root in roots:
        needed[root] = True
    for node in range(((len(edge_starts) - 1) & ~1) - 2, -1, -2):
        if needed[first + node] or needed[first + node + 1]:
            needed[first + node] = True
            for edge in range(np.uint32(edge_starts[node]), np.uint32(edge_starts[node + 2])):
                needed[np.uint32(left[edge])] = needed[np.uint32(right[edge])] = True


@kernel
def in_pairs(circuit: Circuit, batch: KernelArrays, want: int) -> None:
    """Evaluate only the pairs under each sample's roots."""
    size = FIRST_LEAF + len(circuit.leaf_variable) + len(circuit.edge_starts)
    needed, scratch = np.empty(size, np.bool_), np.empty((3, size))
    for sample in range(len(batch.roots)):
        if not same_roots(batch.roots, sample, sample - 1):
            _mark_needed(circuit, batch.roots[sample], needed)
        if not _in_linear_space(circuit, batch, want, sample, needed, scratch):
            _in_log_space(circuit, batch, want, sample, needed, scratch)
        batch.pending[sample] = False


@kernel
def _in_linear_space(
    circuit: Circuit, batch: KernelArrays, want: int, sample: int, needed: Flags, scratch: Floats
) -> bool:
    """Return False if that would lose precision."""
    edge_starts, left, right = circuit.edge_starts, circuit.left, circuit.right
    first, nodes = FIRST_LEAF + len(circuit.leaf_variable), (len(edge_starts) - 1) & ~1
    values, adjoints, scales = scratch[0], scratch[1], scratch[2]
    probabilities, weights = np.empty(batch.logits.shape[1]), np.empty(batch.logits.shape[1])
    softmax(circuit.column_starts, batch.logits[sample], probabilities, False)
    for column in range(len(weights)):
        is_allowed = len(batch.allowed) == 0 or batch.allowed[sample, column]
        weights[column] = probabilities[column] * is_allowed
    sum_leaves(circuit.leaf_starts, circuit.leaf_columns, weights, values)
    for node in range(0, nodes, 2):
        if needed[first + node]:
            score = rest = 0.0
            for edge in range(np.uint32(edge_starts[node]), np.uint32(edge_starts[node + 1])):
                score += values[np.uint32(left[edge])] * values[np.uint32(right[edge])]
            for edge in range(np.uint32(edge_starts[node + 1]), np.uint32(edge_starts[node + 2])):
                rest += values[np.uint32(left[edge])] * values[np.uint32(right[edge])]
            if not score + rest > SAFE_RESULT:
                return False
            scales[node] = scale = 1.0 / (score + rest)
            values[first + node], values[first + node + 1] = score * scale, rest * scale
    adjoints[:] = 0.0
    for place, root in enumerate(batch.roots[sample]):
        if root != ZERO and not values[root] > SAFE_RESULT:
            return False
        batch.log_values[sample, place] = math.log(values[root])
        adjoints[root] += batch.seeds[sample, place] / values[root]
    if want == VALUES:
        return True
    for node in range(nodes - 2, -1, -2):
        slot = first + node
        # Through the scaling, what one of the pair gains the other loses.
        gain = adjoints[slot] - adjoints[slot + 1]
        for side in range(2 if gain else 0):
            adjoint = scales[node] * (-gain * values[slot] if side else gain * values[slot + 1])
            own = node + side
            for edge in range(np.uint32(edge_starts[own]), np.uint32(edge_starts[own + 1])):
                one, other = np.uint32(left[edge]), np.uint32(right[edge])
                adjoints[one] += adjoint * values[other]
                adjoints[other] += adjoint * values[one]
    flows = batch.derivatives[sample]
    leaf_flows(circuit.leaf_starts, circuit.leaf_columns, weights, adjoints, flows)
    if want == GRADIENTS:
        through_softmax(circuit.column_starts, probabilities, flows)
    return True


@kernel
def _in_log_space(
    circuit: Circuit, batch: KernelArrays, want: int, sample: int, needed: Flags, scratch: Floats
) -> None:
    edge_starts, left, right = circuit.edge_starts, circuit.left, circuit.right
    first, nodes = FIRST_LEAF + len(circuit.leaf_variable), (len(edge_starts) - 1) & ~1
    values, flow, totals = scratch[0], scratch[1], scratch[2]
    log_weights = log_weights_of(circuit.column_starts, batch.logits, batch.allowed, sample)
    log_leaves(circuit, log_weights, False, values)
    for node in range(0, nodes, 2):
        if needed[first + node]:
            _evaluate_pair(circuit, node, first, values, totals)
    flow[:] = 0.0
    for place, root in enumerate(batch.roots[sample]):
        batch.log_values[sample, place] = values[root]
        flow[root] += batch.seeds[sample, place] * (values[root] > -math.inf)
    if want == VALUES:
        return
    for node in range(nodes - 2, -1, -2):
        slot = first + node
        if flow[slot] == 0.0 and flow[slot + 1] == 0.0:
            continue
        gain = flow[slot] * math.exp(values[slot + 1]) - flow[slot + 1] * math.exp(values[slot])
        for own, amount in ((node, gain), (node + 1, -gain)):
            for edge in range(edge_starts[own], edge_starts[own + 1] * (totals[own] > -math.inf)):
                share = math.exp(values[left[edge]] + values[right[edge]] - totals[own])
                flow[left[edge]] += amount * share
                flow[right[edge]] += amount * share
    to_logits(circuit, batch, want, sample, log_weights, values, flow)


@kernel
def each_in_pairs(
    addresses: Addresses, columns: Ints, starts: Addresses, batch: KernelArrays, want: int
) -> None:
    """Evaluate every sample in its own circuit, on its own run of `columns`.

    The batch's roots are numbers, and its derivatives must start at 0.
    """
    for sample in range(len(addresses)):
        circuit, own = opened(addresses[sample])[0], columns[starts[sample] : starts[sample + 1]]
        logits, derivatives = np.empty((1, len(own))), np.empty((1, len(own)))
        for place, column in enumerate(own):
            logits[0, place] = batch.logits[sample, column]
        roots = np.empty((1, batch.roots.shape[1]), np.int32)
        for place, number in enumerate(batch.roots[sample]):
            roots[0, place] = circuit.roots[number] if number >= 0 else ZERO
        seeds, values = batch.seeds[sample : sample + 1], batch.log_values[sample : sample + 1]
        pending = batch.pending[sample : sample + 1]
        in_pairs(
            circuit,
            KernelArrays(logits, batch.allowed, roots, seeds, values, derivatives, pending),
            want,
        )
        for place in range(len(own) if want != VALUES else 0):
            batch.derivatives[sample, own[place]] = derivatives[0, place]
