"""Kernels that draw, maximise and test whole worlds in a smooth circuit."""

import math

import numpy as np

from .._circuit.circuit import FIRST_LEAF, ONE, ZERO, Circuit
from .._ground.arrays import Floats, Ints
from .jit import Flags, kernel
from .maxima import best_columns
from .placed import Addresses, has_all_columns, opened, take_samples_like
from .scalar import cone, cone_scratch, log_leaves, log_nodes, log_weights_of
from .smooth import gathered

NO_CLASS = -100


@kernel
def walk_down(circuit: Circuit, logits: Floats, allowed: Flags, roots: Ints, dice: Floats) -> Ints:
    """Draw worlds `[draws, sample, variable]` under each sample's root.

    `dice` holds two uniform numbers for each of those.
    """
    column_starts, leaf_variable, leaf_starts, leaf_columns = circuit[:4]
    edge_starts, left, right = circuit[5:8]
    first = FIRST_LEAF + len(leaf_variable)
    worlds = np.full((len(dice), len(roots), len(column_starts) - 1), NO_CLASS, np.int32)
    seen, order = cone_scratch(circuit)
    values, best = np.empty(len(seen)), np.empty(len(seen), np.int32)
    for sample, root in enumerate(roots):
        log_weights = log_weights_of(column_starts, logits, allowed, sample)
        count = cone(circuit, roots[sample : sample + 1], seen, order)
        log_leaves(circuit, log_weights, False, values)
        log_nodes(circuit, order[:count], False, values, best)
        for draw in range(len(worlds) if values[root] > -math.inf else 0):
            slot = root
            while slot != ONE:
                edge = best[slot]
                variable = leaf_variable[left[edge] - FIRST_LEAF]
                remaining = dice[draw, sample, variable, 0]
                for option in range(edge_starts[slot - first], edge_starts[slot - first + 1]):
                    remaining -= math.exp(
                        values[left[option]] + values[right[option]] - values[slot]
                    )
                    if remaining < 0.0:
                        edge = option
                        break
                leaf = left[edge] - FIRST_LEAF
                members = leaf_columns[leaf_starts[leaf] : leaf_starts[leaf + 1]]
                chosen = members[0]
                for column in members:
                    chosen = column if log_weights[column] > log_weights[chosen] else chosen
                if len(members) > 1:
                    remaining = dice[draw, sample, variable, 1]
                    for column in members:
                        remaining -= math.exp(log_weights[column] - values[left[edge]])
                        if remaining < 0.0:
                            chosen = column
                            break
                worlds[draw, sample, variable] = chosen - column_starts[variable]
                slot = right[edge]
    return worlds


@kernel
def best_classes(
    addresses: Addresses, logits: Floats, allowed: Flags, numbers: Ints, column_starts: Ints
) -> Ints:
    """Return each sample's most probable world, by the variables that `column_starts` names."""
    worlds = np.full((len(numbers), len(column_starts) - 1), NO_CLASS, np.int32)
    variable_of = np.full(logits.shape[1], -1, np.int32)
    for variable in range(len(column_starts) - 1):
        variable_of[column_starts[variable] : column_starts[variable + 1]] = variable
    is_taken = np.zeros(len(numbers), np.bool_)
    for leader in range(len(numbers)):
        if is_taken[leader]:
            continue
        circuit, columns, _ = opened(addresses[leader])
        if has_all_columns(addresses[leader]):
            columns = np.arange(logits.shape[1]).astype(np.int32)
        rows = take_samples_like(addresses, leader, is_taken)
        own = gathered(logits, rows, columns), gathered(allowed, rows, columns)
        chosen = best_columns(circuit, own[0], own[1], numbers[rows])
        for place, sample in enumerate(rows):
            for column in chosen[place]:
                if column >= 0 and variable_of[columns[column]] >= 0:
                    owner = variable_of[columns[column]]
                    worlds[sample, owner] = columns[column] - column_starts[owner]
    return worlds


@kernel
def accepts(circuit: Circuit, root: int, world: Ints) -> bool:
    """Tell whether a world lies under a root."""
    first, slot = FIRST_LEAF + len(circuit.leaf_variable), np.int64(root)
    while slot >= first:
        node, slot = slot - first, np.int64(ZERO)
        for edge in range(circuit.edge_starts[node], circuit.edge_starts[node + 1]):
            leaf = circuit.left[edge] - FIRST_LEAF
            variable = circuit.leaf_variable[leaf]
            column = circuit.column_starts[variable] + world[variable]
            for member in range(circuit.leaf_starts[leaf], circuit.leaf_starts[leaf + 1]):
                if circuit.leaf_columns[member] == column:
                    slot = np.int64(circuit.right[edge])
            if slot != ZERO:
                break
    return bool(slot == ONE)


@kernel
def accepted(circuit: Circuit, roots: Ints, worlds: Ints) -> Flags:
    """Test worlds `[draws, sample, variable]` against each sample's root."""
    verdicts = np.empty((len(worlds), len(roots)), np.bool_)
    for draw in range(len(worlds)):
        for sample, root in enumerate(roots):
            verdicts[draw, sample] = accepts(circuit, root, worlds[draw, sample])
    return verdicts


@kernel
def _insert(scores: Floats, origins: Ints, score: float, edge: int, column: int, rank: int) -> bool:
    """Put a candidate in a list that is sorted from the best, if it is good enough."""
    place = len(scores) - 1
    if not score > scores[place]:
        return False
    while place and score > scores[place - 1]:
        scores[place] = scores[place - 1]
        for part in range(3):
            origins[place, part] = origins[place - 1, part]
        place -= 1
    scores[place], origins[place, 0], origins[place, 1], origins[place, 2] = (
        score,
        edge,
        column,
        rank,
    )
    return True


@kernel
def best_worlds(circuit: Circuit, log_weights: Floats, roots: Ints, count: int) -> Ints:
    """Return each root's most probable worlds `[count, sample, variable]`, the best first."""
    column_starts, leaf_variable, leaf_starts, leaf_columns = circuit[:4]
    edge_starts, left, right = circuit[5:8]
    first = FIRST_LEAF + len(leaf_variable)
    worlds = np.full((count, len(roots), len(column_starts) - 1), NO_CLASS, np.int32)
    seen, order = cone_scratch(circuit)
    # For each slot's best worlds: the score, and the edge, the class and the child's world.
    scores, origins = np.empty((len(seen), count)), np.empty((len(seen), count, 3), np.int32)
    scores[:FIRST_LEAF], scores[ONE, 0] = -math.inf, 0.0
    for sample, root in enumerate(roots):
        for slot in order[: cone(circuit, roots[sample : sample + 1], seen, order)][::-1]:
            scores[slot] = -math.inf
            for edge in range(edge_starts[slot - first], edge_starts[slot - first + 1]):
                leaf = left[edge] - FIRST_LEAF
                for column in leaf_columns[leaf_starts[leaf] : leaf_starts[leaf + 1]]:
                    for rank in range(count):
                        score = log_weights[sample, column] + scores[right[edge], rank]
                        if not _insert(scores[slot], origins[slot], score, edge, column, rank):
                            break
        for place in range(count):
            slot, rank = root, place
            while slot != ONE and scores[root, place] > -math.inf:
                edge, column, rank = origins[slot, rank]
                variable, slot = leaf_variable[left[edge] - FIRST_LEAF], right[edge]
                worlds[place, sample, variable] = column - column_starts[variable]
    return worlds
