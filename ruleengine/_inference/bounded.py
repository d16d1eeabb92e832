"""`bounded`: as `proofs`, but a proof takes at most `k` hops through each cyclic recursion."""

import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, combinations, pairwise

from .._circuit.circuit import Circuit
from .._diagnostics import Overrun
from .._graphs import components
from .._ground.program import FALSE, TRUE, UNNAMED, GroundBody, GroundProgram
from .proofs import Proofs
from .protocol import Settings
from .scoring import proofs_circuit


class BoundedProofs(Proofs):
    @classmethod
    def variant(cls, settings: Settings) -> str:
        return f", k={settings.k}"

    def circuit_of(self, ground: GroundProgram, roots: Sequence[int]) -> Circuit:
        unrolling = _Unrolling(ground, self.settings)
        for atoms in _cyclic_recursions(ground, roots):
            unrolling.unroll(atoms)
        return proofs_circuit(unrolling.draft, roots)


def _cyclic_recursions(ground: GroundProgram, roots: Sequence[int]) -> Iterator[set[int]]:
    """Yield the uncertain atoms of each group of predicates in which some atom needs itself."""

    def node(atom: int) -> Hashable:
        return atom if ground.predicates[atom] == UNNAMED else ground.predicates[atom]

    groups = ground.needed([TRUE, *roots])
    atoms: dict[Hashable, list[int]] = {}
    for atom in chain.from_iterable(groups):
        if atom not in ground.certain:
            atoms.setdefault(node(atom), []).append(atom)
    on_cycles = {node(first) for first, *rest in groups if rest or first in ground.children(first)}

    def used_by(own: Hashable) -> set[Hashable]:
        children = chain.from_iterable(map(ground.children, atoms[own]))
        return atoms.keys() & set(map(node, children))

    for nodes in components(atoms, used_by):
        if not on_cycles.isdisjoint(nodes):
            yield {atom for own in nodes for atom in atoms[own] if atom not in ground.leaves}


class _Unrolling:
    """Gives each atom of a recursion one copy for each number of hops.

    A rule that starts the recursion takes one hop, and so does a rule that extends one of its atoms
    by something uncertain. Any other rule has the hops of its premises.
    """

    def __init__(self, ground: GroundProgram, settings: Settings) -> None:
        self.ground, self.draft, self.settings = ground, ground.draft(), settings
        self.instances = 0

    def unroll(self, atoms: set[int]) -> None:
        # Rules that take no hop may form cycles too, as symmetry does. Such atoms hold together.
        equals = components(sorted(atoms), lambda atom: self._restated_by(atom, atoms))
        bodies = [list(self._bodies(set(group), atoms)) for group in equals]
        for own in bodies:
            self._count(own)
        copies: dict[int, list[int]] = {atom: [FALSE] for atom in atoms}  # by the number of hops
        for hops in range(1, self.settings.k + 1):
            for group, own in zip(equals, bodies, strict=True):
                ways = [way for body in own for way in self._ways(*body, hops, copies)]
                copy = self.draft.define(ways)
                for atom in group:
                    copies[atom].append(copy)
        for atom, own_copies in copies.items():
            self.draft.bodies[atom] = [(copy,) for copy in own_copies if copy != FALSE]

    def _restated_by(self, atom: int, atoms: set[int]) -> Iterator[int]:
        for body in self.ground.bodies[atom]:
            inner, outer = self._parts(body, atoms)
            if len(inner) == 1 and not outer:
                yield inner[0]

    def _bodies(self, group: set[int], atoms: set[int]) -> Iterator[tuple[GroundBody, GroundBody]]:
        for body in chain.from_iterable(self.ground.bodies[atom] for atom in sorted(group)):
            inner, outer = self._parts(body, atoms)
            if outer or len(inner) > 1 or inner[0] not in group:
                yield inner, outer

    def _parts(self, body: GroundBody, atoms: set[int]) -> tuple[GroundBody, GroundBody]:
        """Return a body's atoms of the recursion, and its other uncertain literals."""
        outer = (x for x in body if x not in atoms and x not in self.ground.certain)
        return tuple(x for x in body if x in atoms), tuple(outer)

    @staticmethod
    def _ways(
        inner: GroundBody, outer: GroundBody, hops: int, copies: dict[int, list[int]]
    ) -> Iterator[GroundBody]:
        """Yield a body once for each way to share the hops among its premises."""
        left = hops - (len(inner) < 2 and bool(outer))
        if not inner and not left:
            yield outer
        if not (inner and left):
            return
        for cuts in combinations(range(1, left), len(inner) - 1):
            shares = pairwise((0, *cuts, left))
            premises = [copies[x][high - low] for x, (low, high) in zip(inner, shares, strict=True)]
            if FALSE not in premises:
                yield (*premises, *outer)

    def _count(self, bodies: list[tuple[GroundBody, GroundBody]]) -> None:
        """Refuse, before any is made, more copies of the rules than the limit allows."""
        k = self.settings.k
        self.instances += k + sum(math.comb(k, len(inner)) for inner, _ in bodies)
        if self.instances > (limit := self.settings.limits.rules):
            rule = max(self.ground.instances, key=self.ground.instances.__getitem__)
            cause = f"proofs of {k:,} hops pass the limit of {limit:,} rule instances"
            raise Overrun(rule.span, "compiling", "rules", cause, "use a smaller `k`").error()
