"""The needed part of a ground program as flat arrays, and its truth in one world."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .flat import Ints as Ints
from .flat import flattened, starts_of
from .program import GroundProgram

Floats = NDArray[np.float64]
NO_RULE = -1
HOLDS_ITSELF = -2


class RuleTable(NamedTuple):
    """All the atoms. Those that are certain have no rules here."""

    rule_starts: Ints  # by atom; its rules are numbered in the order of its bodies
    literal_starts: Ints  # by rule
    literals: Ints
    variable: Ints  # by atom: the variable of a leaf, else -1
    value: Ints  # by atom: the class of a leaf; 1 for a certain atom; else 0


class RuleArrays(NamedTuple):
    """`order` lists the needed atoms group by group. The rest is a `RuleTable`."""

    order: Ints
    group_starts: Ints
    rule_starts: Ints
    literal_starts: Ints
    literals: Ints
    variable: Ints
    value: Ints


def ints(values: object) -> Ints:
    return np.asarray(values, dtype=np.int32)


def rule_table(ground: GroundProgram) -> RuleTable:
    return RuleTable(*flattened(ground))


def rule_arrays(ground: GroundProgram, groups: list[list[int]]) -> RuleArrays:
    order, sizes = ints(list(chain.from_iterable(groups))), ints(list(map(len, groups)))
    return RuleArrays(order, starts_of(sizes), *rule_table(ground))


def prior_log_weights(ground: GroundProgram) -> Floats:
    """Return the log probability of every column, with an input's classes equally likely."""
    logs = [-math.log(width) for width in ground.widths[: ground.input_count] for _ in range(width)]
    for choice in ground.choices:
        # By numerator and denominator, since a fraction may be smaller than any float.
        total = math.log(sum(choice.probabilities))
        logs += [
            math.log(p.numerator) - math.log(p.denominator) - total if p else -math.inf
            for p in choice.probabilities
        ]
    return np.array(logs)


def derive(rules: RuleArrays, world: Ints, reason: Ints) -> None:
    """Set `reason` to the first rule that derives each needed atom, NO_RULE or HOLDS_ITSELF.

    Written for both Python and Numba.
    """
    order, group_starts, rule_starts, literal_starts, literals, variable, value = rules
    for atom in order:
        holds = world[variable[atom]] == value[atom] if variable[atom] >= 0 else value[atom] == 1
        reason[atom] = HOLDS_ITSELF if holds else NO_RULE
    for group in range(len(group_starts) - 1):
        again = True
        while again:
            again = False
            for place in range(group_starts[group], group_starts[group + 1]):
                atom = order[place]
                rule = rule_starts[atom]
                while reason[atom] == NO_RULE and rule < rule_starts[atom + 1]:
                    for position in range(literal_starts[rule], literal_starts[rule + 1]):
                        literal = literals[position]
                        if (reason[max(literal, ~literal)] == NO_RULE) == (literal >= 0):
                            break
                    else:
                        reason[atom] = rule
                        again = group_starts[group + 1] - group_starts[group] > 1
                    rule += 1


class Feedback(NamedTuple):
    """For each atom on a cycle, the rules of that cycle that use it, and their heads."""

    starts: Ints  # by atom
    rules: Ints
    heads: Ints


def feedback_of(rules: RuleArrays) -> Feedback:
    atoms = len(rules.variable)
    group = np.full(atoms, -1)
    group[rules.order] = np.arange(len(rules.group_starts) - 1).repeat(np.diff(rules.group_starts))
    users = np.arange(len(rules.literal_starts) - 1).repeat(np.diff(rules.literal_starts))
    heads = np.arange(atoms).repeat(np.diff(rules.rule_starts))[users]
    is_inner = (group[rules.literals.clip(0)] == group[heads]) & (group[heads] >= 0)
    inner = np.flatnonzero((rules.literals >= 0) & is_inner)
    inner = inner[np.argsort(rules.literals[inner], kind="stable")]
    starts = np.searchsorted(rules.literals[inner], np.arange(atoms + 1))
    return Feedback(ints(starts), ints(users[inner]), ints(heads[inner]))
