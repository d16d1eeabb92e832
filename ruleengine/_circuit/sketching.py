"""What the builders of `fuzzy` and `proofs` circuits share.

The builders are written for both Python and Numba, so they use only numbers, lists and tuples.
"""

from typing import NamedTuple

import numpy as np

from .._ground.arrays import Ints, RuleTable
from .circuit import FIRST_LEAF, ONE, ZERO, Sketch

UNSET = 1 << 30  # in place of a slot
_NEW, _OPEN, _DONE = 0, 1, 2


class Nodes(NamedTuple):
    """A growing circuit, with slots numbered as in a `Sketch`. Each list starts with a blank."""

    edges: list[tuple[int, int, int]]  # a node, and two slots
    runs: list[tuple[int, int, int, int]]  # a leaf, its variable, and a range of classes


def no_nodes() -> Nodes:
    return Nodes([(ONE, ZERO, ZERO)], [(-1, 0, 0, 0)])


def atoms_under(rules: RuleTable, leaders: Ints, roots: Ints | list[int]) -> tuple[list[int], bool]:
    """List the atoms that decide some literals, each after its premises, and tell if some cycle
    made that impossible.

    A run of atoms with one leader, its first, counts as that one atom.
    """
    rule_starts, literal_starts, literals, _, _ = rules
    state, order, is_cyclic = [_NEW] * len(leaders), [0][:0], False
    pending = [leaders[max(root, ~root)] for root in roots[::-1]]
    while pending:
        atom = pending[-1]
        if state[atom] != _NEW:
            pending.pop()
            if state[atom] == _OPEN:
                order.append(atom)
            state[atom] = _DONE
            continue
        state[atom], end = _OPEN, atom + 1
        while end < len(leaders) and leaders[end] == atom:
            end += 1
        for place in range(literal_starts[rule_starts[atom]], literal_starts[rule_starts[end]]):
            premise = leaders[max(literals[place], ~literals[place])]
            is_cyclic |= state[premise] == _OPEN
            if state[premise] == _NEW:
                pending.append(premise)
    return order, is_cyclic


def finished(nodes: Nodes, roots: list[int], together: int) -> Sketch:
    """Each run of `together` nodes shares a level. Edges that lead back count for nothing."""
    edges, count = nodes.edges, nodes.edges[-1][0] + 1 - FIRST_LEAF
    levels, counts = np.zeros(count, np.int32), np.zeros(count, np.int32)
    left, right = np.empty(len(edges) - 1, np.int32), np.empty(len(edges) - 1, np.int32)
    for edge in range(len(edges) - 1):
        slot, one, other = edges[edge + 1]
        node, left[edge], right[edge] = slot - FIRST_LEAF, one, other
        counts[node] += 1
        level = levels[node]
        if one >= FIRST_LEAF:
            level = max(level, levels[one - FIRST_LEAF] + 1)
        if other >= FIRST_LEAF:
            level = max(level, levels[other - FIRST_LEAF] + 1)
        levels[node] = levels[node ^ (together - 1)] = level
    runs = np.empty((len(nodes.runs) - 1, 4), np.int32)
    for number in range(len(runs)):
        for place, entry in enumerate(nodes.runs[number + 1]):
            runs[number, place] = entry
    return Sketch(runs, levels, counts, left, right, np.array(roots, np.int32))
