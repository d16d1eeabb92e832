"""The kernel for fuzzy circuits, whose nodes are pairs of a score and one minus it."""

import math

import numpy as np

from .._circuit.circuit import FIRST_LEAF, ZERO, Circuit
from .._ground.arrays import Floats, Ints
from .jit import kernel
from .placed import Addresses, opened
from .scalar import VALUES, Batch, log_leaves, log_weights_of, to_logits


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
def in_pairs(circuit: Circuit, batch: Batch, want: int) -> None:
    """Evaluate in log space, and only the pairs under each sample's roots."""
    edge_starts, left, right = circuit.edge_starts, circuit.left, circuit.right
    first, nodes = FIRST_LEAF + len(circuit.leaf_variable), (len(edge_starts) - 1) & ~1
    size = first + len(edge_starts)
    values, flow, totals = np.empty(size), np.empty(size), np.empty(nodes)
    needed = np.empty(size, np.bool_)
    for sample in range(len(batch.roots)):
        needed[:], flow[:] = False, 0.0
        for root in batch.roots[sample]:
            needed[root] = True
        for node in range(nodes - 2, -1, -2):
            needed[first + node] |= needed[first + node + 1]
            for edge in range(edge_starts[node], edge_starts[node + 2] * needed[first + node]):
                needed[left[edge]] = needed[right[edge]] = True
        log_weights = log_weights_of(circuit.column_starts, batch.logits, batch.allowed, sample)
        log_leaves(circuit, log_weights, False, values)
        for node in range(0, nodes, 2):
            if needed[first + node]:
                _evaluate_pair(circuit, node, first, values, totals)
        batch.pending[sample] = False
        for place, root in enumerate(batch.roots[sample]):
            batch.log_values[sample, place] = values[root]
            flow[root] += batch.seeds[sample, place] * (values[root] > -math.inf)
        if want == VALUES:
            continue
        for node in range(nodes - 2, -1, -2):
            slot = first + node
            if flow[slot] == 0.0 and flow[slot + 1] == 0.0:
                continue
            # Through the scaling, what one of the pair gains the other loses.
            gain = flow[slot] * math.exp(values[slot + 1]) - flow[slot + 1] * math.exp(values[slot])
            for own, amount in ((node, gain), (node + 1, -gain)):
                for edge in range(
                    edge_starts[own], edge_starts[own + 1] * (totals[own] > -math.inf)
                ):
                    share = math.exp(values[left[edge]] + values[right[edge]] - totals[own])
                    flow[left[edge]] += amount * share
                    flow[right[edge]] += amount * share
        to_logits(circuit, batch, want, sample, log_weights, values, flow)


@kernel
def each_in_pairs(
    addresses: Addresses, columns: Ints, starts: Addresses, batch: Batch, want: int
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
            circuit, Batch(logits, batch.allowed, roots, seeds, values, derivatives, pending), want
        )
        for place in range(len(own) if want != VALUES else 0):
            batch.derivatives[sample, own[place]] = derivatives[0, place]
