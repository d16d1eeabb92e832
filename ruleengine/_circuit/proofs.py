"""Reads a circuit over proofs straight off the ground program, with no SDD."""

from array import array
from collections.abc import Sequence

from .._diagnostics import Error
from .._ground.grounder import collector_paused
from .._ground.program import GroundProgram, atom_of
from .circuit import FIRST_LEAF, ONE, ZERO, Circuit, Sketch, assemble


class NegationError(Error):
    """A derived atom is negated, which a circuit over proofs cannot express."""


def compile_proofs(ground: GroundProgram, roots: Sequence[int]) -> Circuit:
    with collector_paused():
        groups = ground.needed(roots)
        cyclic = any(len(group) > 1 or group[0] in ground.children(group[0]) for group in groups)
        builder = _Builder(ground)
        for group in groups:
            builder.add(group, cyclic)
        slots = [builder[root] for root in roots]
        edges = builder.edges
        sketch = Sketch(
            list(builder.leaves),
            [0] * len(edges)
            if cyclic
            else [builder.depth[FIRST_LEAF + n] for n in range(len(edges))],
            list(map(len, edges)),
            array("i", [left for node in edges for left, _ in node]),
            array("i", [right for node in edges for _, right in node]),
            slots,
        )
        return assemble(sketch, ground.widths, smooth=False, cyclic=cyclic)


class _Builder(dict[int, int]):
    """The slot of each literal, numbered as in a `Sketch`."""

    def __init__(self, ground: GroundProgram) -> None:
        self.ground = ground
        self.leaves: dict[tuple[int, int], int] = {}
        self.leaf_list: list[tuple[int, int]] = []
        self.edges: list[list[tuple[int, int]]] = []
        self.depth: dict[int, int] = {ZERO: 0, ONE: 0}
        self.products: dict[tuple[int, int], int] = {}

    def __missing__(self, literal: int) -> int:
        slot, ground = self[~literal], self.ground
        if slot in (ZERO, ONE):
            return ONE - slot
        if slot >= 0:
            atom = atom_of(literal)
            rule = ground.origins[atom][0]
            what = "a body" if ground.predicates[atom].name[0] == "#" else f"`{ground.label(atom)}`"
            place = f"{rule.span.place}: " if rule else ""
            raise NegationError(f"{place}{what} is derived, and negated or aggregated")
        variable, classes = self.leaf_list[~slot]
        self[literal] = self._leaf(variable, ~classes & ((1 << ground.widths[variable]) - 1))
        return self[literal]

    def _leaf(self, variable: int, classes: int) -> int:
        if not classes:
            return ZERO
        slot = self.leaves.setdefault((variable, classes), ~len(self.leaves))
        if slot not in self.depth:
            self.depth[slot] = 0
            self.leaf_list.append((variable, classes))
        return slot

    def _node(self, edges: list[tuple[int, int]]) -> int:
        self.edges.append(edges)
        slot, depth = len(self.edges) + 1, self.depth
        depth[slot] = 1 + max((max(depth[left], depth[right]) for left, right in edges), default=0)
        return slot

    def _edge(self, body: tuple[int, ...]) -> tuple[int, int]:
        """Multiply from the right, sharing the products that bodies end with."""
        first, *rest = [slot for literal in body if (slot := self[literal]) != ONE] or [ONE]
        product = rest.pop() if rest else ONE
        for slot in reversed(rest):
            pair = slot, product
            if pair not in self.products:
                self.products[pair] = self._node([pair])
            product = self.products[pair]
        return first, product

    def add(self, group: list[int], may_loop: bool) -> None:
        ground, atom = self.ground, group[0]
        if atom in ground.certain:
            self[atom] = ONE
        elif atom in ground.leaves:
            variable, value = ground.leaves[atom]
            self[atom] = self._leaf(variable, 1 << value)
        elif len(group) > 1 or (may_loop and atom in ground.children(atom)):
            self.update({atom: self._node([]) for atom in group})
            for atom in group:
                self.edges[self[atom] - FIRST_LEAF] = list(map(self._edge, ground.bodies[atom]))
        else:
            edges = list(map(self._edge, ground.bodies[atom]))
            is_alias = len(edges) == 1 and edges[0][1] == ONE
            self[atom] = edges[0][0] if is_alias else self._node(edges)
