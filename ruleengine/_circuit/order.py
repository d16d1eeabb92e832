"""Chooses the order of the variables, which decides the size of the SDD."""

from collections.abc import Sequence
from itertools import chain, groupby

import numpy as np

from .._ground.arrays import RuleArrays, rule_arrays
from .._ground.program import GroundProgram, atom_of

# With this few variables, comparing orders costs more than it saves.
_FEW_VARIABLES = 10


def variable_order(
    ground: GroundProgram, groups: list[list[int]], roots: Sequence[int]
) -> list[int]:
    """Return the variables that the groups use, from the bottom of the vtree to its root."""
    atoms = sorted(atom for atom in chain.from_iterable(groups) if atom not in ground.certain)
    used = sorted({ground.leaves[atom][0] for atom in atoms if atom in ground.leaves})
    depth, sole_variable = _depths(ground, atoms)
    sweep = _sweep(ground, depth, sole_variable, len(used))
    candidates = [list(dict.fromkeys([*sweep, *used]))]
    if len(used) > _FEW_VARIABLES:
        candidates += [_depth_first(ground, depth, roots), used]
        rules = rule_arrays(ground, groups)
        costs = [_frontier(ground, rules, atoms, order) for order in candidates]
        # The estimate is rough, so the first order stays unless another is much cheaper.
        if min(costs) < 0.7 * costs[0]:
            return candidates[costs.index(min(costs))]
    return candidates[0]


def _depths(ground: GroundProgram, atoms: list[int]) -> tuple[dict[int, int], dict[int, int]]:
    """Return each atom's height by its first proof, and the variable of those with just one."""
    depth: dict[int, int] = {}
    sole_variable: dict[int, int] = {}
    for atom in atoms:
        if atom in ground.leaves:
            sole_variable[atom] = ground.leaves[atom][0]
            continue
        first = [a for a in map(atom_of, ground.bodies[atom][0]) if a not in ground.certain]
        under = {sole_variable.get(child, -1) for child in first}
        if len(under) == 1 and -1 not in under:
            under = {sole_variable.get(a, -1) for a in ground.children(atom) - ground.certain}
        if len(under) == 1 and -1 not in under:
            sole_variable[atom] = under.pop()
        else:
            depth[atom] = 1 + max((depth.get(child, 0) for child in first), default=0)
    return depth, sole_variable


def _sweep(
    ground: GroundProgram, depth: dict[int, int], sole_variable: dict[int, int], count: int
) -> list[int]:
    """List the variables as the rules consume them, shallow rules first."""
    placed: dict[int, None] = {}
    for _, layer in groupby(sorted(depth, key=depth.__getitem__), depth.__getitem__):
        consumed = {
            tuple(sole_variable[a] for a in map(atom_of, body) if a in sole_variable)
            for atom in layer
            for body in ground.bodies[atom]
        }
        for variables in sorted(consumed, key=lambda variables: (sorted(variables), variables)):
            placed.update(dict.fromkeys(variables))
        if len(placed) == count:
            break
    return list(placed)


def _depth_first(ground: GroundProgram, depth: dict[int, int], roots: Sequence[int]) -> list[int]:
    """List the variables one proof after another, the deepest premise first."""
    placed: dict[int, None] = {}
    seen = set(ground.certain)
    pending = [atom_of(root) for root in reversed(roots)]
    while pending:
        atom = pending.pop()
        if atom in seen:
            continue
        seen.add(atom)
        if atom in ground.leaves:
            placed.setdefault(ground.leaves[atom][0])
        premises = dict.fromkeys(map(atom_of, chain.from_iterable(ground.bodies[atom])))
        pending += sorted(premises, key=lambda premise: -depth.get(premise, 0))[::-1]
    return list(placed)


def _frontier(
    ground: GroundProgram, rules: RuleArrays, atoms: list[int], order: list[int]
) -> float:
    """Estimate an order's cost from how many atoms are decided but still awaited at each cut."""
    position = {variable: place for place, variable in enumerate(order)}
    ready = [0] * len(ground.rows)
    for atom in atoms:
        if atom in ground.leaves:
            ready[atom] = position[ground.leaves[atom][0]]
        else:
            ready[atom] = max((ready[atom_of(lit)] for lit in ground.bodies[atom][0]), default=0)
    start = np.array(ready)
    premises = np.maximum(rules.literals, ~rules.literals)
    lengths = np.diff(rules.literal_starts)
    fires = np.maximum.reduceat(start[premises], rules.literal_starts[:-1])
    end = start.copy()
    np.maximum.at(end, premises, np.repeat(fires, lengths))
    changes = [np.bincount(times[atoms], minlength=len(order)) for times in (start, end)]
    return float(np.square(np.cumsum(changes[0] - changes[1]).astype(float)).mean() ** 0.5)
