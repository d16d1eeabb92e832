"""Finds the most probable proofs of each atom for one sample."""

import heapq
import math
from collections.abc import Sequence
from itertools import count, product

import numpy as np

from .._circuit.circuit import set_bits
from .._ground.arrays import Floats
from .._ground.program import GroundBody, atom_of
from .protocol import Inference

# What a proof asks of the variables: for each, the classes that will do, as bits.
Demands = dict[int, int]


class ProofSearch:
    """Best-first search that keeps `k` proofs of each atom, none implied by a better one."""

    def __init__(self, inference: Inference) -> None:
        self.ground = ground = inference.ground
        self.starts = inference.column_starts.tolist()
        self.axioms: dict[int, Demands] = {}
        self.users: dict[int, list[tuple[int, GroundBody]]] = {}
        goals = [literal for literal in inference.literals.tolist() if literal >= 0]
        for atom in (atom for group in ground.needed(goals) for atom in group):
            if atom in ground.certain or atom in ground.leaves:
                self.axioms[atom] = self._demands_of(atom)
                continue
            for body in ground.bodies[atom]:
                for literal in dict.fromkeys(body):
                    self.users.setdefault(literal, []).append((atom, body))
                    if literal < 0:
                        self.axioms[literal] = self._demands_of(literal)

    def _demands_of(self, literal: int) -> Demands:
        """Compiling over proofs has already refused negations that are not of one variable."""
        ground, atom, negated = self.ground, atom_of(literal), literal < 0
        while atom not in ground.leaves and atom not in ground.certain:
            [inner] = [part for part in ground.bodies[atom][0] if part not in ground.certain]
            atom, negated = atom_of(inner), negated != (inner < 0)
        if atom in ground.certain:
            return {0: 0} if negated else {}
        variable, value = ground.leaves[atom]
        everything = (1 << ground.widths[variable]) - 1
        return {variable: everything ^ (1 << value) if negated else 1 << value}

    def __call__(self, log_weights: Floats, k: int) -> dict[int, list[Demands]]:
        costs: dict[tuple[int, int], float] = {}

        def cost_of(demand: tuple[int, int]) -> float:
            if demand not in costs:
                variable, classes = demand
                own = [self.starts[variable] + c for c in set_bits(classes)]
                costs[demand] = -float(np.logaddexp.reduce(log_weights[own]))
            return costs[demand]

        ticket = count()
        agenda = [
            (sum(map(cost_of, demands.items())), next(ticket), literal, demands)
            for literal, demands in self.axioms.items()
        ]
        heapq.heapify(agenda)
        kept: dict[int, list[Demands]] = {}
        while agenda and agenda[0][0] < math.inf:
            _, _, literal, demands = heapq.heappop(agenda)
            proofs = kept.setdefault(literal, [])
            if len(proofs) >= k or any(_implies(demands, better) for better in proofs):
                continue
            proofs.append(demands)
            for head, body in self.users.get(literal, ()):
                if len(kept.get(head, ())) >= k:
                    continue
                options = [[demands] if part == literal else kept.get(part, []) for part in body]
                for merged in filter(None, map(_merge, product(*options))):
                    entry = sum(map(cost_of, merged[0].items())), next(ticket), head, merged[0]
                    heapq.heappush(agenda, entry)
        return kept

    def best_world(self, log_weights: Floats, literal: int) -> list[int] | None:
        """Return a world with only the classes that the best proof needs; the rest are -1."""
        world = [-1] * len(self.ground.widths)
        for demands in self(log_weights, 1).get(literal, []):
            for variable, classes in demands.items():
                weights = log_weights[self.starts[variable] :]
                world[variable] = max(set_bits(classes), key=weights.__getitem__)
            return world
        return None


def _implies(demands: Demands, weaker: Demands) -> bool:
    return all(v in demands and not demands[v] & ~classes for v, classes in weaker.items())


def _merge(parts: Sequence[Demands]) -> tuple[Demands] | None:
    merged = dict(parts[0])
    for part in parts[1:]:
        for variable, classes in part.items():
            merged[variable] = merged.get(variable, -1) & classes
            if not merged[variable]:
                return None
    return (merged,)
