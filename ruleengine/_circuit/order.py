"""Proposes orders of the variables, on which the size of the SDD depends.

An order lists the variables from the bottom of the vtree to its root.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain, groupby

import numpy as np

from .._ground.arrays import RuleArrays, rule_arrays
from .._ground.program import GroundProgram, atom_of
from .layouts import Graph, by_elimination, by_frontier

# With this few variables, comparing orders costs more than it saves.
_FEW_VARIABLES = 10
# Past this many rule instances, laying out their graph takes longer than a compile should.
_MAX_GRAPH_RULES = 100_000
_WIDE_FRONTIER, _TOO_MUCH_WIDER = 50, 8


def variable_orders(
    ground: GroundProgram, groups: list[list[int]], roots: Sequence[int]
) -> Iterator[list[int]]:
    """Yield orders of the variables that the groups use, the most promising first.

    The first follows the way the rules consume the variables. Only if more are asked for, or the
    first looks hopeless, is the structure of the whole ground program laid out.
    """
    atoms = sorted(atom for atom in chain.from_iterable(groups) if atom not in ground.certain)
    used = sorted({ground.leaves[atom][0] for atom in atoms if atom in ground.leaves})
    depth, sole_variable = _depths(ground, atoms)
    first = list(dict.fromkeys([*_sweep(ground, depth, sole_variable, len(used)), *used]))
    if len(used) <= _FEW_VARIABLES:
        yield from (first, first[::-1])
        return
    rules = rule_arrays(ground, groups)
    cost = cache(partial(_frontier, ground, rules, atoms))
    depth_first = _depth_first(ground, depth, roots)
    # The estimate is rough, so the first order stays unless another is much cheaper.
    cheapest = min([depth_first, used], key=lambda order: cost(tuple(order)))
    first = cheapest if cost(tuple(cheapest)) < 0.7 * cost(tuple(first)) else first
    can_lay_out = len(rules.literal_starts) <= _MAX_GRAPH_RULES
    is_hopeless = can_lay_out and len(used) > cost(tuple(first)) > _WIDE_FRONTIER
    if not is_hopeless:
        yield first
    orders = [tuple(first), tuple(depth_first)]
    if can_lay_out:
        graph = _incidence(ground, atoms, sole_variable)
        layouts = by_elimination(graph), by_frontier(graph)
        orders[1:1] = (tuple(~node for node in nodes if node < 0) for nodes in layouts)
    if is_hopeless:
        # The estimate cannot tell which direction is better, so it judges both together.
        costs = {order: min(cost(order), cost(order[::-1])) for order in orders}
        orders = [each for each in orders if costs[each] <= _TOO_MUCH_WIDER * min(costs.values())]
    both = dict.fromkeys(each for order in orders for each in (order, order[::-1]))
    yield from (list(order) for order in both if is_hopeless or list(order) != first)


def _incidence(ground: GroundProgram, atoms: list[int], sole_variable: dict[int, int]) -> Graph:
    """Join each rule instance to its head and its premises. Variable n is the node `~n`.

    An atom that rests on one variable alone is that variable's node.
    """
    graph: Graph = {~variable: set() for variable in sole_variable.values()}
    instance = len(ground.rows)
    for head in (atom for atom in atoms if atom not in sole_variable):
        for body in ground.bodies[head]:
            ends = {head, *map(atom_of, body)} - ground.certain
            graph[instance] = {~sole_variable[a] if a in sole_variable else a for a in ends}
            for node in graph[instance]:
                graph.setdefault(node, set()).add(instance)
            instance += 1
    return graph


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
    ground: GroundProgram, rules: RuleArrays, atoms: list[int], order: Sequence[int]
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
