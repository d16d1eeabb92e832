"""Breaks a ground program's cycles for one sample, by dropping the rule instances that lead back.

Back is towards an atom whose best proof is likelier, so no answer loses its own best proof.
GrowingTable for both Python and Numba.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from .._ground.arrays import Feedback, Floats, Ints, RuleTable
from .._ground.program import FALSE
from .sketching import atoms_under


class Cycles(NamedTuple):
    """A ground program, with its needed atoms in groups that are single or cyclic."""

    rules: RuleTable
    leaders: Ints
    column_starts: Ints
    order: Ints  # group by group
    group_starts: Ints
    feedback: Feedback
    cycle: Ints  # by atom: the number of its group if that is cyclic, else -1
    is_copied: Ints  # by group: whether each atom that is used from outside gets its own copy


class GrowingTable(NamedTuple):
    """The first three arrays of a `RuleTable`, as they grow."""

    rule_starts: list[int]
    literal_starts: list[int]
    literals: list[int]


def exits_under(rules: RuleTable, leaders: Ints, cycle: Ints, roots: Ints) -> list[bool]:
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


def without_cycles(cycles: Cycles, log_weights: Floats, roots: Ints) -> RuleTable:
    """Atoms keep their numbers. One on a cycle becomes another name for a copy, at the end."""
    rules, cycle, order = cycles.rules, cycles.cycle, cycles.order
    is_exit = exits_under(rules, cycles.leaders, cycle, roots)
    ranks = _ranks(cycles, log_weights) if True in is_exit else [0]
    rule_starts, literal_starts, literals = [0], [0], [0][:0]
    written, copies = GrowingTable(rule_starts, literal_starts, literals), [-1] * len(cycle)
    for atom in range(len(cycle)):
        if cycle[atom] >= 0:
            literals.append(FALSE)
            literal_starts.append(len(literals))
            rule_starts.append(len(literal_starts) - 1)
        else:
            _write(rules, cycle, atom, copies, written)
    for group in range(len(cycles.is_copied)):
        members = order[cycles.group_starts[group] : cycles.group_starts[group + 1]]
        if cycle[members[0]] < 0:
            continue
        exits = [atom for atom in members if is_exit[atom]]
        for goal in exits if cycles.is_copied[group] else exits[:1]:
            first = [goal] if cycles.is_copied[group] else list(members)
            towards = _backwards(rules, cycle, ranks, first)
            for atom in towards[::-1]:
                if _write(rules, cycle, atom, copies, written):
                    copies[atom] = len(rule_starts) - 2
            for atom in first:
                literals[literal_starts[rule_starts[atom]]] = copies[atom]
            for atom in towards:
                copies[atom] = -1
    count = len(rule_starts) - 1
    variable, value = np.full(count, -1, np.int32), np.zeros(count, np.int32)
    for atom in range(len(cycle)):
        variable[atom], value[atom] = rules.variable[atom], rules.value[atom]
    starts = np.array(rule_starts, np.int32), np.array(literal_starts, np.int32)
    return RuleTable(starts[0], starts[1], np.array(literals, np.int32), variable, value)


def _write(
    rules: RuleTable, cycle: Ints, atom: int, copies: list[int], written: GrowingTable
) -> bool:
    """Add an atom with the bodies whose premises on its cycle have copies. Tell if it has any."""
    rule_starts, literal_starts, literals, _, _ = rules
    new_rule_starts, new_starts, new_literals = written
    for rule in range(rule_starts[atom], rule_starts[atom + 1]):
        for place in range(literal_starts[rule], literal_starts[rule + 1]):
            literal = literals[place]
            if literal >= 0 and cycle[literal] == cycle[atom] >= 0:
                literal = copies[literal]
                if literal < 0:
                    break
            new_literals.append(literal)
        else:
            new_starts.append(len(new_literals))
        while len(new_literals) > new_starts[-1]:
            new_literals.pop()
    new_rule_starts.append(len(new_starts) - 1)
    return new_rule_starts[-1] > new_rule_starts[-2]


def _backwards(rules: RuleTable, cycle: Ints, ranks: list[int], first: list[int]) -> list[int]:
    """List a cycle from some atoms backwards, the highest rank first. That keeps the ways round."""
    rule_starts, literal_starts, literals, _, _ = rules
    frontier, found = [(-ranks[atom], atom + 0) for atom in first], [0][:0]
    is_seen = np.zeros(len(cycle), np.bool_)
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
    rules, (use_starts, users, heads) = cycles.rules, cycles.feedback
    waiting = [0] * len(rules.literal_starts)
    for rule in users:
        waiting[rule] += 1
    # A cost is minus the log probability of the best proof.
    costs, ranks, count = [math.inf] * len(cycles.cycle), [-1] * len(cycles.cycle), 0
    agenda = [(0.0, 0, 0)][:0]  # a cost, how many atoms had a rank by then, and an atom
    for group in range(len(cycles.is_copied)):
        for place in range(cycles.group_starts[group], cycles.group_starts[group + 1]):
            atom = cycles.order[place] + 0
            variable, value = rules.variable[atom], rules.value[atom]
            best, has_proof = 0.0 if value else math.inf, cycles.cycle[atom] < 0
            if variable >= 0:
                best = -log_weights[cycles.column_starts[variable] + value]
            for rule in range(rules.rule_starts[atom], rules.rule_starts[atom + 1]):
                if not waiting[rule]:
                    best, has_proof = min(best, _cost(rules, rule, costs)), True
            costs[atom] = best
            if has_proof:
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
                cost = _cost(rules, rule, costs)
                if cost < costs[head] or costs[head] == math.inf:
                    costs[head] = cost
                    heapq.heappush(agenda, (cost, count, head))
    return ranks


def _cost(rules: RuleTable, rule: int, costs: list[float]) -> float:
    total = 0.0
    for place in range(rules.literal_starts[rule], rules.literal_starts[rule + 1]):
        literal = rules.literals[place]
        if literal >= 0:
            total += costs[literal]
        else:
            total -= math.log(-math.expm1(-costs[~literal])) if costs[~literal] > 0 else -math.inf
    return total
