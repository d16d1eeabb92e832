"""Reads a circuit over proofs off a ground program. Written for both Python and Numba."""

from .._ground.arrays import Ints, RuleTable
from .circuit import ONE, ZERO, Sketch
from .sketching import UNSET, Nodes, atoms_under, finished, no_nodes


def proofs_sketch(
    rules: RuleTable, leaders: Ints, widths: Ints, roots: Ints
) -> tuple[Sketch, bool, int]:
    """Each atom leads itself. Also return whether there is a cycle, and a derived atom that is
    negated, or 0: no circuit over proofs can express that."""
    rule_starts, literal_starts, literals, variables, values = rules
    order, is_cyclic = atoms_under(rules, leaders, roots)
    # On a cycle an atom is used before it has a node. Its number stands in for that until the end.
    slots = [UNSET + atom for atom in range(len(leaders))]
    nodes, products, opposites = no_nodes(), {0: 0}, {ZERO: ONE, ONE: ZERO}
    edges, own, tested = nodes.edges, [(ONE, ONE)], [0][:0]
    for atom in order:
        variable, value = variables[atom], values[atom]
        if variable >= 0:
            slots[atom] = ~(nodes.runs[-1][0] + 1)
            nodes.runs.append((~slots[atom], variable, value, value + 1))
            tested.append(len(nodes.runs) - 1)
            continue
        own.clear()
        for rule in range(rule_starts[atom], rule_starts[atom + 1]):
            # Multiply from the right, sharing the products that bodies end with.
            first = product = ONE
            for place in range(literal_starts[rule + 1] - 1, literal_starts[rule] - 1, -1):
                literal = literals[place]
                slot = slots[max(literal, ~literal)]
                if literal < 0:
                    if slot > ONE:
                        return finished(no_nodes(), order[:0], 1), is_cyclic, ~literal
                    slot = _opposite(nodes, widths, tested, opposites, slot)
                if slot == ONE:
                    continue
                if product == ONE:
                    product = first
                else:
                    key = (first << 32) + product
                    if key not in products:
                        products[key] = edges[-1][0] + 1
                        edges.append((products[key], first, product))
                    product = products[key]
                first = slot
            own.append((first, product))
        if len(own) == 0:
            slots[atom] = ONE if value else ZERO
        elif len(own) == 1 and own[0][1] == ONE and own[0][0] < UNSET:
            slots[atom] = own[0][0]
        else:
            slots[atom] = node = edges[-1][0] + 1
            for first, product in own:
                edges.append((node, first, product))
    for edge in range(len(edges) if is_cyclic else 0):
        node, one, other = edges[edge]
        one = slots[one - UNSET] if one >= UNSET else one
        edges[edge] = node, one, slots[other - UNSET] if other >= UNSET else other
    tops = [slots[max(root, ~root)] for root in roots]
    for place, root in enumerate(roots):
        if root < 0 and tops[place] > ONE:
            return finished(no_nodes(), order[:0], 1), is_cyclic, ~root
        if root < 0:
            tops[place] = _opposite(nodes, widths, tested, opposites, tops[place])
    return finished(nodes, tops, 1), is_cyclic, 0


def _opposite(
    nodes: Nodes, widths: Ints, tested: list[int], opposites: dict[int, int], slot: int
) -> int:
    """Return the leaf for the other classes of a leaf's variable. `tested` has each leaf's run."""
    if slot not in opposites:
        _, variable, low, high = nodes.runs[tested[~slot]]
        if widths[variable] == 1:
            return ZERO
        leaf = len(tested)
        tested.append(len(nodes.runs))
        nodes.runs.append((leaf, variable, 0, low))
        nodes.runs.append((leaf, variable, high, widths[variable]))
        opposites[slot], opposites[~leaf] = ~leaf, slot
    return opposites[slot]
