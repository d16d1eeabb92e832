"""Breaks a ground program's cycles, by dropping the rule instances that lead back."""

import heapq
from collections.abc import Sequence

from .._core.program import Rule
from .program import UNNAMED, Draft, GroundBody, GroundProgram, atom_of

# Cycles are copied for each atom that is used from outside, while the copies stay this small.
_FREE_ATOMS, _COPIES = 20_000, 4


def without_cycles(ground: GroundProgram, goals: Sequence[int]) -> GroundProgram:
    """Return a program whose proofs are some of this one's. Every atom keeps its first proof."""
    groups = ground.needed(goals)
    cycles = [g for g in groups if len(g) > 1 or g[0] in ground.children(g[0])]
    if not cycles:
        return ground
    used = set(map(atom_of, goals))
    for group in groups:
        used |= set[int]().union(*map(ground.children, group)).difference(group)
    draft, spare = ground.draft(), _FREE_ATOMS
    for group in cycles:
        exits = [atom for atom in group if atom in used]
        spare += _COPIES * len(group)
        if len(exits) * len(group) <= spare:
            spare -= len(exits) * len(group)
            for atom in exits:
                _copy_towards(atom, ground, set(group), draft)
        else:
            members = set(group)
            for atom in group:
                kept = [
                    (body, origin)
                    for body, origin in zip(ground.bodies[atom], ground.origins[atom], strict=True)
                    if not any(x >= atom and x in members for x in body)
                ]
                _redefine(draft, atom, kept)
    return draft


def _copy_towards(goal: int, ground: GroundProgram, members: set[int], draft: Draft) -> None:
    """Give the goal a copy of its cycle in which every rule instance leads towards it.

    Atoms are taken from the goal backwards, the latest derived first. That keeps the ways round.
    """
    order, frontier, seen = [], [-goal], {goal}
    while frontier:
        order.append(atom := -heapq.heappop(frontier))
        for premise in (ground.children(atom) & members) - seen:
            seen.add(premise)
            heapq.heappush(frontier, -premise)
    copies: dict[int, int] = {}
    for atom in reversed(order):
        kept = [
            (tuple(copies.get(x, x) for x in body), origin)
            for body, origin in zip(ground.bodies[atom], ground.origins[atom], strict=True)
            if all(x in copies or x not in members for x in body)
        ]
        if atom == goal:
            _redefine(draft, goal, kept)
        elif kept:
            copies[atom] = draft.add(UNNAMED, (), [], None)
            _redefine(draft, copies[atom], kept)


def _redefine(draft: Draft, atom: int, instances: list[tuple[GroundBody, Rule | None]]) -> None:
    draft.bodies[atom] = [body for body, _ in instances]
    draft.origins[atom] = [origin for _, origin in instances]
