"""Kernels that take one sample at a time, and visit only the nodes under its roots."""

import math
from typing import NamedTuple

import numpy as np

from .._circuit.circuit import FIRST_LEAF, ONE, ZERO, Circuit
from .._ground.arrays import Floats, Ints
from .jit import Flags, kernel

VALUES, GRADIENTS, MARGINALS = 0, 1, 2
MAX_SWEEPS = 2_000
# Above this, whatever underflowed on the way is far below rounding error.
SAFE_RESULT = 1e-200
_DIVERGED = 1e100  # a log value that only a sum without end reaches


class KernelArrays(NamedTuple):
    """What a kernel reads and writes. Every array has a row for each sample."""

    logits: Floats  # by column
    allowed: Flags  # by column; no rows when everything is allowed
    roots: Ints
    seeds: Floats  # the weight of each root's log value in the derivatives
    log_values: Floats  # by root
    derivatives: Floats  # by column: GRADIENTS of the logits, or MARGINALS
    pending: Flags  # not yet evaluated; a kernel that would lose precision leaves it set


@kernel
def shifted(logit: float, top: float) -> float:
    """Subtract the largest logit, so that infinite ones share the weight and none gives NaN."""
    return 0.0 if logit == top and top > -math.inf else logit - max(top, -1.7e308)


@kernel
def softmax(column_starts: Ints, logits: Floats, out: Floats, in_logs: bool) -> None:
    for variable in range(len(column_starts) - 1):
        low, high = np.uint32(column_starts[variable]), np.uint32(column_starts[variable + 1])
        top, total = -math.inf, 0.0
        for column in range(low, high):
            top = max(top, logits[column])
        for column in range(low, high):
            gap = shifted(logits[column], top)
            out[column] = math.exp(gap) if gap > -math.inf else 0.0
            total += out[column]
        scale = math.log(max(total, 1.0)) if in_logs else 1.0 / max(total, 1.0)
        for column in range(low, high):
            out[column] = shifted(logits[column], top) - scale if in_logs else out[column] * scale


@kernel
def through_softmax(column_starts: Ints, probabilities: Floats, flows: Floats) -> None:
    """Turn derivatives by the log weights into derivatives by the logits."""
    for variable in range(len(column_starts) - 1):
        low, high = np.uint32(column_starts[variable]), np.uint32(column_starts[variable + 1])
        total = 0.0
        for column in range(low, high):
            total += flows[column]
        for column in range(low, high):
            flows[column] -= total * probabilities[column]


@kernel
def cone(circuit: Circuit, roots: Ints, seen: Flags, order: Ints) -> int:
    """List the nodes under the roots, parents first, and return their count.

    `seen` is by slot: set for all below the first node, and left as it was found.
    """
    first, count, done = FIRST_LEAF + len(circuit.leaf_variable), 0, 0
    edge_starts, left, right = circuit.edge_starts, circuit.left, circuit.right
    for root in roots:
        order[count] = root
        count += not seen[root]
        seen[root] = True
    while done < count:
        node = np.uint32(order[done] - first)
        done += 1
        for edge in range(np.uint32(edge_starts[node]), np.uint32(edge_starts[node + 1])):
            child = np.uint32(right[edge])
            order[np.uint32(count)] = child
            count += not seen[child]
            seen[child] = True
            if not circuit.smooth:
                order[count] = left[edge]
                count += not seen[left[edge]]
                seen[left[edge]] = True
    if not circuit.smooth:
        done = 0
        for slot in range(len(seen) - 1, first - 1, -1):
            order[done] = slot
            done += seen[slot]
    for place in range(count):
        seen[order[place]] = False
    return count


@kernel
def cone_scratch(circuit: Circuit) -> tuple[Flags, Ints]:
    first, nodes = FIRST_LEAF + len(circuit.leaf_variable), len(circuit.edge_starts) - 1
    seen = np.zeros(first + nodes, np.bool_)
    seen[:first] = True
    return seen, np.empty(nodes + 1, np.int32)


@kernel
def same_roots(roots: Ints, sample: int, previous: int) -> bool:
    same = previous >= 0
    for place in range(roots.shape[1]):
        same = same and roots[sample, place] == roots[previous, place]
    return same


@kernel
def sum_leaves(leaf_starts: Ints, leaf_columns: Ints, weights: Floats, values: Floats) -> None:
    values[ZERO], values[ONE] = 0.0, 1.0
    for leaf in range(len(leaf_starts) - 1):
        total = 0.0
        for member in range(np.uint32(leaf_starts[leaf]), np.uint32(leaf_starts[leaf + 1])):
            total += weights[np.uint32(leaf_columns[member])]
        values[FIRST_LEAF + leaf] = total


@kernel
def leaf_flows(
    leaf_starts: Ints, leaf_columns: Ints, weights: Floats, adjoints: Floats, flows: Floats
) -> None:
    """Turn the leaves' adjoints into derivatives by the log weights."""
    flows[:] = 0.0
    for leaf in range(len(leaf_starts) - 1):
        for member in range(np.uint32(leaf_starts[leaf]), np.uint32(leaf_starts[leaf + 1])):
            position = np.uint32(leaf_columns[member])
            flows[position] += adjoints[FIRST_LEAF + leaf] * weights[position]


@kernel
def in_linear_space(circuit: Circuit, batch: KernelArrays, want: int) -> None:
    column_starts, _, leaf_starts, leaf_columns, _, edge_starts, left, right, _, _, _ = circuit
    leaves, columns = len(leaf_starts) - 1, column_starts[-1]
    first = FIRST_LEAF + leaves
    seen, order = cone_scratch(circuit)
    values, adjoints = np.empty(len(seen)), np.empty(len(seen))
    probabilities, weights, flows = np.empty(columns), np.empty(columns), np.empty(columns)
    count, previous = 0, -1
    for sample in range(len(batch.roots)):
        roots = batch.roots[sample]
        if not same_roots(batch.roots, sample, previous):
            count, previous = cone(circuit, roots, seen, order), sample
        softmax(column_starts, batch.logits[sample], probabilities, False)
        for column in range(columns):
            allowed = len(batch.allowed) == 0 or batch.allowed[sample, column]
            weights[column] = probabilities[column] * allowed
        sum_leaves(leaf_starts, leaf_columns, weights, values)
        for place in range(count - 1, -1, -1):
            slot = np.uint32(order[place])
            node, total = np.uint32(slot - first), 0.0
            for edge in range(np.uint32(edge_starts[node]), np.uint32(edge_starts[node + 1])):
                total += values[np.uint32(left[edge])] * values[np.uint32(right[edge])]
            values[slot], adjoints[slot] = total, 0.0
        adjoints[:first] = 0.0
        precise = True
        for place, root in enumerate(roots):
            precise &= root == ZERO or SAFE_RESULT < values[root] < 1 / SAFE_RESULT
            batch.log_values[sample, place] = math.log(values[root])
            adjoints[root] += batch.seeds[sample, place] / values[root]
        batch.pending[sample] = not precise
        if want == VALUES or not precise:
            continue
        for place in range(count):
            slot = np.uint32(order[place])
            node, adjoint = np.uint32(slot - first), adjoints[slot]
            for edge in range(np.uint32(edge_starts[node]), np.uint32(edge_starts[node + 1])):
                one, other = np.uint32(left[edge]), np.uint32(right[edge])
                adjoints[one] += adjoint * values[other]
                adjoints[other] += adjoint * values[one]
        leaf_flows(leaf_starts, leaf_columns, weights, adjoints, flows)
        if want == GRADIENTS:
            through_softmax(column_starts, probabilities, flows)
        for column in range(columns):
            batch.derivatives[sample, column] = flows[column]


@kernel
def log_weights_of(column_starts: Ints, logits: Floats, allowed: Flags, sample: int) -> Floats:
    weights = np.empty(column_starts[-1])
    softmax(column_starts, logits[sample], weights, True)
    for column in range(len(weights) if len(allowed) else 0):
        if not allowed[sample, column]:
            weights[column] = -math.inf
    return weights


@kernel
def all_log_weights(column_starts: Ints, logits: Floats, allowed: Flags) -> Floats:
    weights = np.empty(logits.shape)
    for sample in range(len(logits)):
        for column, weight in enumerate(log_weights_of(column_starts, logits, allowed, sample)):
            weights[sample, column] = weight
    return weights


@kernel
def log_leaves(circuit: Circuit, log_weights: Floats, maximise: bool, values: Floats) -> None:
    values[ZERO], values[ONE] = -math.inf, 0.0
    for leaf in range(len(circuit.leaf_variable)):
        members = circuit.leaf_columns[circuit.leaf_starts[leaf] : circuit.leaf_starts[leaf + 1]]
        top, total = -math.inf, 0.0
        for column in members:
            top = max(top, log_weights[column])
        if len(members) > 1 and not maximise and top > -math.inf:
            for column in members:
                total += math.exp(log_weights[column] - top)
            top += math.log(total)
        values[FIRST_LEAF + leaf] = top


@kernel
def log_nodes(circuit: Circuit, order: Ints, maximise: bool, values: Floats, best: Ints) -> bool:
    """Evaluate nodes in log space, and note their best edges. False if a sum diverges."""
    first = FIRST_LEAF + len(circuit.leaf_variable)
    edge_starts, left, right = circuit.edge_starts, circuit.left, circuit.right
    for slot in order:
        values[slot] = -math.inf
    for _ in range(len(order) + 1 if maximise else MAX_SWEEPS):
        changed = False
        for slot in order[::-1]:
            low, high = edge_starts[slot - first], edge_starts[slot - first + 1]
            # Only a strictly better edge replaces the best, so the best edges form no cycle.
            top = values[slot] if maximise else -math.inf
            for edge in range(low, high):
                product = values[left[edge]] + values[right[edge]]
                if product > top:
                    top, best[slot] = product, edge
            if not maximise and high - low > 1 and top > -math.inf:
                total = 0.0
                for edge in range(low, high):
                    total += math.exp(values[left[edge]] + values[right[edge]] - top)
                top += math.log(total)
            if top > _DIVERGED and not maximise:
                return False
            changed |= top > values[slot] + 1e-13
            values[slot] = top
        if not (changed and circuit.cyclic):
            return True
    return maximise


@kernel
def in_log_space(circuit: Circuit, batch: KernelArrays, want: int, maximise: bool) -> None:
    """Evaluate the pending samples. One whose sum over a cycle diverges stays pending."""
    column_starts, _, leaf_starts, _, _, edge_starts, left, right, _, _, _ = circuit
    first = FIRST_LEAF + len(leaf_starts) - 1
    seen, order = cone_scratch(circuit)
    values, flow, best = np.empty(len(seen)), np.zeros(len(seen)), np.empty(len(seen), np.int32)
    count, previous = 0, -1
    for sample in range(len(batch.roots)):
        if not batch.pending[sample]:
            continue
        if not same_roots(batch.roots, sample, previous):
            count, previous = cone(circuit, batch.roots[sample], seen, order), sample
        log_weights = log_weights_of(column_starts, batch.logits, batch.allowed, sample)
        log_leaves(circuit, log_weights, False, values)
        if not log_nodes(circuit, order[:count], maximise, values, best):
            continue
        batch.pending[sample] = False
        largest_seed = 0.0
        for place, root in enumerate(batch.roots[sample]):
            batch.log_values[sample, place] = values[root]
            if want != VALUES and values[root] > -math.inf:
                flow[root] += batch.seeds[sample, place]
                largest_seed = max(largest_seed, abs(batch.seeds[sample, place]))
        if want == VALUES:
            continue
        for _ in range(max(count, 2 * MAX_SWEEPS) if circuit.cyclic else 1):
            moved = 0.0
            for slot in order[:count]:
                amount, flow[slot] = flow[slot], 0.0
                if amount == 0.0:
                    continue
                moved += abs(amount)
                start = best[slot] if maximise else edge_starts[slot - first]
                for edge in range(start, start + 1 if maximise else edge_starts[slot - first + 1]):
                    share = math.exp(values[left[edge]] + values[right[edge]] - values[slot])
                    flow[left[edge]] += amount * share
                    flow[right[edge]] += amount * share
            if moved <= 1e-15 * largest_seed:
                break
        for slot in order[:count]:
            flow[slot] = 0.0
        to_logits(circuit, batch, want, sample, log_weights, values, flow)


@kernel
def to_logits(
    circuit: Circuit,
    batch: KernelArrays,
    want: int,
    sample: int,
    log_weights: Floats,
    values: Floats,
    flow: Floats,
) -> None:
    """Pass the flow that reached the leaves on to a sample's derivatives, and clear it."""
    leaf_starts, flows = circuit.leaf_starts, batch.derivatives[sample]
    flows[:] = 0.0
    for leaf in range(len(leaf_starts) - 1):
        slot = FIRST_LEAF + leaf
        for member in range(leaf_starts[leaf], leaf_starts[leaf + 1] if flow[slot] else 0):
            column = circuit.leaf_columns[member]
            flows[column] += flow[slot] * math.exp(log_weights[column] - values[slot])
        flow[slot] = 0.0
    if want == GRADIENTS:
        probabilities = np.empty(len(flows))
        softmax(circuit.column_starts, batch.logits[sample], probabilities, False)
        through_softmax(circuit.column_starts, probabilities, flows)
