"""Writes a ground program as clauses for the CP-SAT solver."""

import heapq
from collections.abc import Collection
from itertools import pairwise
from typing import Any

from .._ground.arrays import Floats
from .._ground.program import GroundBody, GroundProgram, atom_of

_MAX_CUT_LITERALS = 500_000


class Clauses:
    """Clauses over a Boolean for each column, in order, and for each derived atom.

    As in the solver's own format, a Boolean is a number and `~number` is its negation.
    """

    def __init__(self, model: Any, ground: GroundProgram, starts: list[int], goal: int) -> None:
        self.model, self.proto, self.ground = model, model.proto, ground
        for low, high in pairwise(starts):
            columns = [self._new() for _ in range(low, high)]
            self.proto.constraints.add().exactly_one.literals.extend(columns)
        self.booleans = {atom: starts[v] + value for atom, (v, value) in ground.leaves.items()}
        self.true = self._new(low=1)
        self.cycles: dict[int, list[int]] = {}
        self.ranks: dict[int, int] = {}
        self.pending: list[int] = []
        self.seen: set[int] = set()
        # Each rule instance that may have to prove its head: its Boolean, the head and the body.
        self.supports: list[tuple[int, int, GroundBody]] = []
        self.required: list[int] = []
        self.starts = starts
        self._require(goal)

    def _require(self, goal: int) -> None:
        ground, goals = self.ground, [goal, self.ground.evidence]
        for group in ground.needed(goals):
            self.cycles |= dict.fromkeys(group, group) if len(group) > 1 else {}
        # What must hold whatever else does gets plain clauses, which the solver handles best.
        while goals:
            self.required.append(literal := goals.pop())
            if not self._is_derived(atom := atom_of(literal)) or atom in self.cycles:
                self._clause([self._boolean(literal)])
            elif literal not in self.seen:
                self.seen.add(literal)
                self.booleans.setdefault(atom, self.true if literal >= 0 else ~self.true)
                self._clause([self._boolean(literal)])
                if literal >= 0 and len(ground.bodies[atom]) == 1:
                    goals += ground.bodies[atom][0]
                else:
                    self.pending.append(literal)
        while self.pending:
            self._define(self.pending.pop())

    def _define(self, literal: int) -> None:
        """Add clauses by which the literal's Boolean is true only if the literal holds."""
        atom, own = atom_of(literal), self._boolean(literal)
        bodies = [body for body in self.ground.bodies[atom] if atom not in body]
        if literal < 0:
            for body in bodies:
                self._clause([~own, *(self._boolean(~premise) for premise in body)])
            return
        supports = [self._new() for _ in bodies]
        self._clause([~own, *supports])
        for support, body in zip(supports, bodies, strict=True):
            self.supports.append((support, atom, body))
            for premise in body:
                self._clause([~support, self._boolean(premise)])
                if atom in self.cycles and self.cycles.get(premise) is self.cycles[atom]:
                    self._ranks_below(premise, atom, support)

    def _ranks_below(self, premise: int, head: int, support: int) -> None:
        """On a cycle a premise ranks below its head, so that no atom supports itself."""
        for atom in (premise, head):
            if atom not in self.ranks:
                self.ranks[atom] = self._new(high=len(self.cycles[atom]))
        constraint = self.proto.constraints.add()
        constraint.enforcement_literal.append(support)
        constraint.linear.vars.extend([self.ranks[head], self.ranks[premise]])
        constraint.linear.coeffs.extend([1, -1])
        constraint.linear.domain.extend([1, len(self.cycles[head])])

    def guide(self, proto: Any, costs: Floats) -> None:
        """Help the solver through cycles, with the cheapest proofs under one sample's costs."""
        cheapest = self._cheapest_proofs(costs)
        self._add_cuts(proto, cheapest)
        world = [int(costs[low:high].argmin()) for low, high in pairwise(self.starts)]
        proof, pending = set[int](), list(self.required)
        while pending:
            if (literal := pending.pop()) in self.ground.leaves:
                variable, world[variable] = self.ground.leaves[literal]
            elif literal in cheapest and cheapest[literal] not in proof:
                proof.add(cheapest[literal])
                pending += self.supports[cheapest[literal]][2]
        hints = {start + value: 1 for start, value in zip(self.starts, world, strict=False)}
        hints |= {support: int(n in proof) for n, (support, _, _) in enumerate(self.supports)}
        proto.solution_hint.vars.extend(list(hints))
        proto.solution_hint.values.extend(list(hints.values()))

    def _add_cuts(self, proto: Any, turn: Collection[int]) -> None:
        """Say that the dearer atoms of a cycle need support from the cheaper ones.

        The ranks imply this, but only in this form does it tell the solver what a path must cost.
        """
        lines: dict[int, list[int]] = {}
        for atom in filter(self.ranks.__contains__, turn):
            lines.setdefault(self.cycles[atom][0], []).append(atom)
        places = {atom: place for line in lines.values() for place, atom in enumerate(line)}
        crossing: dict[int, list[int]] = {atom: [] for atom in places}
        room = _MAX_CUT_LITERALS
        for support, head, body in self.supports:
            if head in places and all(x in turn for x in body if x in self.ranks):
                inner = [places[x] for x in body if self.cycles.get(x) is self.cycles[head]]
                cut = lines[self.cycles[head][0]][max(inner, default=-1) + 1 : places[head] + 1]
                if (room := room - len(cut)) < 0:
                    return
                for atom in cut:
                    crossing[atom].append(support)
        for line in lines.values():
            later: list[int] = []
            for atom in reversed(line):
                # A new Boolean: this atom, or one after it, is true.
                proto.variables.add().domain.extend([0, 1])
                any_true = len(proto.variables) - 1
                for cause in [self.booleans[atom], *later]:
                    proto.constraints.add().bool_or.literals.extend([~cause, any_true])
                proto.constraints.add().bool_or.literals.extend([~any_true, *crossing[atom]])
                later = [any_true]

    def _cheapest_proofs(self, costs: Floats) -> dict[int, int]:
        """Return each provable atom's best support, cheapest first, by Dijkstra's algorithm."""
        heads, leaves = {head for _, head, _ in self.supports}, self.ground.leaves
        users: dict[int, list[int]] = {}
        waiting, totals, agenda = [], [], []
        for number, (_, _, body) in enumerate(self.supports):
            waiting.append(len(premises := heads.intersection(body)))
            totals.append(sum(costs[self.booleans[x]] for x in body if x in leaves))
            agenda += [] if premises else [(totals[-1], number)]
            for premise in premises:
                users.setdefault(premise, []).append(number)
        heapq.heapify(agenda)
        done: dict[int, int] = {}
        while agenda:
            cost, best = heapq.heappop(agenda)
            if done.setdefault(atom := self.supports[best][1], best) == best:
                for number in users.get(atom, ()):
                    waiting[number], totals[number] = waiting[number] - 1, totals[number] + cost
                    if not waiting[number]:
                        heapq.heappush(agenda, (totals[number], number))
        return done

    def _is_derived(self, atom: int) -> bool:
        return atom not in self.ground.leaves and atom not in self.ground.certain

    def _boolean(self, literal: int) -> int:
        atom = atom_of(literal)
        if atom not in self.booleans:
            self.booleans[atom] = self._new() if self._is_derived(atom) else self.true
        if literal not in self.seen and self._is_derived(atom):
            self.seen.add(literal)
            self.pending.append(literal)
        return self.booleans[atom] if literal >= 0 else ~self.booleans[atom]

    def _new(self, low: int = 0, high: int = 1) -> int:
        self.proto.variables.add().domain.extend([low, high])
        return len(self.proto.variables) - 1

    def _clause(self, literals: list[int]) -> None:
        possible = [literal for literal in literals if literal != ~self.true]
        self.proto.constraints.add().bool_or.literals.extend(possible)
