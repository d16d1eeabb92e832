"""The kernel that finds the most probable proofs in a circuit over proofs, for one sample.

A proof is a sorted run of demands: `2 * column` asks for a class, and `2 * column + 1` rules it
out. Its cost is minus the log probability that all its demands are met.
"""

import heapq
import math
from typing import Any, NamedTuple

import numpy as np

from .._circuit.circuit import FIRST_LEAF, ONE, Circuit
from .._ground.arrays import Floats, Ints, ints
from .jit import kernel


class SearchIndex(NamedTuple):
    """A circuit as the search reads it."""

    column_starts: Ints
    variable: Ints  # by column
    demand_starts: Ints  # by slot below the first node
    demands: Ints
    use_starts: Ints  # by slot: the edges that it is on
    partners: Ints  # the other slot of each such edge
    parents: Ints


def index_of(circuit: Circuit) -> SearchIndex:
    starts, slots = circuit.column_starts, circuit.first_node + circuit.node_count
    runs: list[list[int]] = [[], []]
    for leaf, variable in enumerate(circuit.leaf_variable):
        own = circuit.leaf_columns[circuit.leaf_starts[leaf] : circuit.leaf_starts[leaf + 1]]
        others = set(range(*starts[variable : variable + 2]) if len(own) > 1 else ()) - set(own)
        runs.append(
            [2 * own[0]] if len(own) == 1 else [2 * column + 1 for column in sorted(others)]
        )
    users = np.concatenate([circuit.left, circuit.right])
    parents = np.arange(circuit.first_node, slots).repeat(np.diff(circuit.edge_starts))
    order = np.argsort(users, kind="stable")
    return SearchIndex(
        starts,
        ints(np.arange(len(starts) - 1).repeat(np.diff(starts))),
        ints(np.cumsum([0, *map(len, runs)])),
        ints([demand for run in runs for demand in run]),
        ints(np.searchsorted(users[order], np.arange(slots + 1))),
        np.concatenate([circuit.right, circuit.left])[order],
        ints(np.tile(parents, 2)[order]),
    )


@kernel
def _merge(
    starts: Ints, variable: Ints, weights: Floats, one: Ints, other: Ints, out: Ints
) -> tuple[int, float]:
    """Write the demands of two proofs together. Return their number, and the cost or infinity."""
    i = j = length = 0
    cost = 0.0
    while i < len(one) or j < len(other):
        least = one[i] if j == len(other) or (i < len(one) and one[i] < other[j]) else other[j]
        low, high = starts[variable[least >> 1]], starts[variable[least >> 1] + 1]
        first, asked = length, -1
        end = 2 * high
        while (i < len(one) and one[i] < end) or (j < len(other) and other[j] < end):
            if j == len(other) or (i < len(one) and one[i] < other[j]):
                demand, i = one[i], i + 1
            else:
                demand = other[j]
                i, j = i + int(i < len(one) and one[i] == demand), j + 1
            if asked >= 0 and (demand == asked + 1 or demand & 1 == 0):
                return 0, math.inf
            asked = asked if demand & 1 else demand
            out[length] = demand
            length += 1
        if asked >= 0:
            out[first], length, cost = asked, first + 1, cost - weights[asked >> 1]
            continue
        total = -math.inf
        for column in range(low, high):
            if first < length and out[first] >> 1 == column:
                first += 1
            else:
                total = np.logaddexp(total, weights[column])
        cost -= total
    return length, cost


@kernel
def best_proofs(
    index: SearchIndex, weights: Floats, roots: Ints, count: int, width: int, budget: int
) -> tuple[list[list[Ints]], bool, int]:
    """Search best first, keeping `width` proofs of each slot, none implied by a better one.

    Returns up to `count` proofs of each root, whether they are sure to be the best, and the steps
    taken. It gives up when those pass the budget.
    """
    starts, variable, demand_starts, demands, use_starts, partners, parents = index
    slots, scratch = len(use_starts) - 1, np.empty(2 * len(variable) + 1, np.int32)
    # The first proofs are those of the leaves. A slot's kept proofs are linked, the latest first.
    proofs = [
        demands[demand_starts[s] : demand_starts[s + 1]] for s in range(len(demand_starts) - 1)
    ]
    earlier, latest = [-1] * len(proofs), np.full(slots, -1, np.int32)
    kept, cheapest = np.zeros(slots, np.int32), np.full(slots, math.inf)
    agenda: list[tuple[Any, ...]] = [(0.0, ONE, ONE, ONE)]
    for slot in range(FIRST_LEAF, len(proofs)):
        cost = _merge(starts, variable, weights, proofs[slot], proofs[ONE], scratch)[1]
        agenda.append((cost, slot, slot, ONE))
    heapq.heapify(agenda)
    is_wanted = np.zeros(slots, np.bool_)
    is_wanted[roots] = True
    missing, steps = is_wanted[ONE:].sum() * count, 0
    # No proof that was dropped for lack of room could have cost less than `dropped`.
    dropped, last = math.inf, 0.0
    while agenda and missing and agenda[0][0] < math.inf and steps <= budget:
        last, slot, one, other = heapq.heappop(agenda)
        length, _ = _merge(starts, variable, weights, proofs[one], proofs[other], scratch)
        proof, better = scratch[:length].copy(), latest[slot]
        while better >= 0:
            length, cost = _merge(starts, variable, weights, proof, proofs[better], scratch)
            if cost < math.inf and np.array_equal(scratch[:length], proof):
                break
            better, steps = earlier[better], steps + 1
        if better >= 0:
            continue
        if kept[slot] == width:
            dropped = min(dropped, last)
            continue
        proofs.append(proof)
        earlier.append(latest[slot])
        latest[slot], kept[slot] = len(proofs) - 1, kept[slot] + 1
        missing -= is_wanted[slot] and kept[slot] <= count
        for use in range(use_starts[slot], use_starts[slot + 1]):
            parent, partner = parents[use], latest[partners[use]]
            steps += 1
            if partner >= 0 and kept[parent] == width:
                dropped, partner = min(dropped, last), -1
            while partner >= 0:
                cost = _merge(starts, variable, weights, proof, proofs[partner], scratch)[1]
                if width == 1 and cost >= cheapest[parent]:
                    dropped = min(dropped, cost)
                elif cost < math.inf:
                    cheapest[parent] = cost
                    heapq.heappush(
                        agenda, (cost, np.int64(parent), len(proofs) - 1, np.int64(partner))
                    )
                partner, steps = earlier[partner], steps + 1
    found = []
    for root in roots:
        own, place = [proofs[ONE]][:0], latest[root]
        while place >= 0:
            own.append(proofs[place])
            place = earlier[place]
        found.append(own[::-1][:count])
    is_sure = steps <= budget and (dropped == math.inf if missing else last <= dropped)
    return found, is_sure, steps
