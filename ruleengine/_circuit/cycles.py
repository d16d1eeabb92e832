"""Unrolls a fuzzy circuit's cycles for one sample, leaving out the rule instances that lead back.

Back is towards an atom whose best proof is likelier, so no answer loses its own best proof.
Written for both Python and Numba.
"""

import heapq
import math
from typing import NamedTuple

from .._ground.arrays import Feedback, Floats, Ints, RuleTable
from .circuit import FIRST_LEAF, ONE, ZERO, Sketch
from .scores import Edges
from .sketching import atoms_under, finished, no_nodes


class Template(NamedTuple):
    """A circuit, numbered as a `Sketch`, in which each atom on a cycle is read from a leaf."""

    leaf_count: int
    edge_starts: Ints
    left: Ints
    right: Ints
    roots: Ints
    # By atom on a cycle: that leaf, the slot that its rules give, and the range of their nodes.
    cells: Ints
    tops: Ints
    lows: Ints
    highs: Ints


class Cycles(NamedTuple):
    """A ground program, with its needed atoms in groups that are single or cyclic."""

    rules: RuleTable
    leaders: Ints
    literals: Ints  # by root
    column_starts: Ints
    order: Ints  # group by group
    group_starts: Ints
    feedback: Feedback
    cycle: Ints  # by atom: the number of its group if that is cyclic, else -1
    is_copied: Ints  # by group: whether each atom that is used from outside gets its own copy


def exits_under(
    rules: RuleTable, leaders: Ints, cycle: Ints, roots: Ints | list[int]
) -> list[bool]:
    """Tell for each atom whether it is on a cycle, and the roots need it outside that cycle."""
    rule_starts, literal_starts, literals, _, _ = rules
    is_needed, is_exit = [False] * len(cycle), [False] * len(cycle)
    for atom in atoms_under(rules, leaders, roots)[0]:
        is_needed[atom] = True
    for root in roots:
        is_exit[max(root, ~root)] = cycle[max(root, ~root)] >= 0
    for atom in range(len(cycle)):
        if is_needed[leaders[atom]]:
            end = literal_starts[rule_starts[atom + 1]]
            for place in range(literal_starts[rule_starts[atom]], end):
                premise = max(literals[place], ~literals[place])
                is_exit[premise] |= cycle[premise] >= 0 and cycle[premise] != cycle[atom]
    return is_exit


def unrolled(cycles: Cycles, template: Template, log_weights: Floats, numbers: Ints) -> Sketch:
    """Return the nodes of some roots. The leaves are the template's."""
    leaf_count, starts, left, right, roots, cells, tops, lows, highs = template
    rules, cycle, literals = cycles.rules, cycles.cycle, [cycles.literals[n] for n in numbers]
    is_exit = exits_under(rules, cycles.leaders, cycle, literals)
    ranks = _ranks(cycles, log_weights) if True in is_exit else [0]
    # The latest copy of each slot. An atom on a cycle is false until it has one.
    copies = list(range(FIRST_LEAF + len(starts) - 1)) + list(range(-leaf_count, 0))
    for atom in cycles.order:
        if cycle[atom] >= 0:
            _set(copies, cells[atom], ZERO)
    nodes, done, is_seen = no_nodes(), 0, [False] * len(cycle)
    edges = nodes.edges
    for group in range(len(cycles.is_copied)):
        members = cycles.order[cycles.group_starts[group] : cycles.group_starts[group + 1]]
        if cycle[members[0]] < 0:
            continue
        exits = [atom for atom in members if is_exit[atom]]
        if exits:
            # This is for the nodes that do not depend on the cycle, which its atoms may share.
            _copy(starts, left, right, done, highs[members[-1]], copies, edges)
            done = highs[members[-1]]
        results = [(ZERO, ZERO)][:0]
        for goal in exits if cycles.is_copied[group] else exits[:1]:
            first = [goal] if cycles.is_copied[group] else list(members)
            towards = _backwards(rules, cycle, ranks, first, is_seen)
            for atom in towards[::-1]:
                _copy(starts, left, right, lows[atom], highs[atom], copies, edges)
                _set(copies, cells[atom], copies[tops[atom]])
            for atom in first:
                results.append((cells[atom], copies[cells[atom]]))
            for atom in towards:
                _set(copies, cells[atom], ZERO)
                is_seen[atom] = False
        for cell, slot in results:
            _set(copies, cell, slot)
    last = ONE
    for number in numbers:
        last = max(last, roots[number] | 1)
    _copy(starts, left, right, done, last + 1 - FIRST_LEAF, copies, edges)
    return finished(nodes, [copies[roots[number]] for number in numbers], 2)


def _set(copies: list[int], cell: int, slot: int) -> None:
    copies[cell], copies[cell ^ 1] = slot, slot ^ 1


def _copy(
    starts: Ints, left: Ints, right: Ints, low: int, high: int, copies: list[int], edges: Edges
) -> None:
    """Many premises are still false here, so most pairs of nodes need no copy."""
    for node in range(low, high, 2):
        first, middle, end, slot = (
            starts[node],
            starts[node + 1],
            starts[node + 2],
            edges[-1][0] + 1,
        )
        one, other, is_possible = copies[left[first]], copies[right[first]], False
        for edge in range(first, middle):
            is_possible |= copies[left[edge]] != ZERO and copies[right[edge]] != ZERO
        is_product = end - first == 3 and left[end - 1] == left[first] ^ 1 and right[end - 1] == ONE
        if not is_possible:
            slot = ZERO
        elif is_product and middle - first == 1 and ONE in (one, other):
            slot = other if one == ONE else one
        else:
            for edge in range(first, end):
                edges.append((slot + int(edge >= middle), copies[left[edge]], copies[right[edge]]))
        copies[FIRST_LEAF + node], copies[FIRST_LEAF + node + 1] = slot, slot ^ 1


def _backwards(
    rules: RuleTable, cycle: Ints, ranks: list[int], first: list[int], is_seen: list[bool]
) -> list[int]:
    """List a cycle from some atoms backwards, the highest rank first. That keeps the ways round."""
    rule_starts, literal_starts, literals, _, _ = rules
    frontier, found = [(-ranks[atom], atom + 0) for atom in first], [0][:0]
    for atom in first:
        is_seen[atom] = True
    heapq.heapify(frontier)
    while frontier:
        atom = heapq.heappop(frontier)[1]
        found.append(atom)
        for place in range(
            literal_starts[rule_starts[atom]], literal_starts[rule_starts[atom + 1]]
        ):
            premise = literals[place]
            if premise >= 0 and cycle[premise] == cycle[atom] and not is_seen[premise]:
                is_seen[premise] = True
                heapq.heappush(frontier, (-ranks[premise], premise + 0))
    return found


def _ranks(cycles: Cycles, log_weights: Floats) -> list[int]:
    """Number the atoms so that each comes after the premises of its best proof (Knuth, 1977)."""
    rule_starts, literal_starts, literals, variables, values = cycles.rules
    (use_starts, users, heads), waiting = cycles.feedback, [0] * len(literal_starts)
    for rule in users:
        waiting[rule] += 1
    # A cost is minus the log probability of the best proof.
    costs, ranks, count = [math.inf] * len(values), [-1] * len(values), 0
    agenda = [(0.0, 0, 0)][:0]  # a cost, how many atoms had a rank by then, and an atom
    for group in range(len(cycles.is_copied)):
        for place in range(cycles.group_starts[group], cycles.group_starts[group + 1]):
            atom = cycles.order[place] + 0
            best, has_proof = 0.0 if values[atom] else math.inf, False
            if variables[atom] >= 0:
                best = -log_weights[cycles.column_starts[variables[atom]] + values[atom]]
            for rule in range(rule_starts[atom], rule_starts[atom + 1]):
                if not waiting[rule]:
                    best, has_proof = min(best, _cost(literal_starts, literals, rule, costs)), True
            costs[atom] = best
            if has_proof and cycles.cycle[atom] >= 0:
                heapq.heappush(agenda, (best, count, atom))
        while agenda:
            atom = heapq.heappop(agenda)[2]
            if ranks[atom] >= 0:
                continue
            ranks[atom], count = count, count + 1
            for use in range(use_starts[atom], use_starts[atom + 1]):
                rule, head = users[use], heads[use] + 0
                waiting[rule] -= 1
                if waiting[rule] or ranks[head] >= 0:
                    continue
                cost = _cost(literal_starts, literals, rule, costs)
                if cost < costs[head] or costs[head] == math.inf:
                    costs[head] = cost
                    heapq.heappush(agenda, (cost, count, head))
    return ranks


def _cost(literal_starts: Ints, literals: Ints, rule: int, costs: list[float]) -> float:
    total = 0.0
    for place in range(literal_starts[rule], literal_starts[rule + 1]):
        literal = literals[place]
        if literal >= 0:
            total += costs[literal]
        else:
            total -= math.log(-math.expm1(-costs[~literal])) if costs[~literal] > 0 else -math.inf
    return total
