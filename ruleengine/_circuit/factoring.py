"""Finds the brackets again in bodies that were multiplied out: ab + ac is a(b + c)."""

from collections.abc import Hashable, Iterator, Sequence
from typing import TypeVar

from .._graphs import components

Condition = TypeVar("Condition", bound=Hashable)


def unrelated_groups(bodies: Sequence[frozenset[Condition]]) -> list[list[frozenset[Condition]]]:
    """Split the bodies into groups that share no condition."""
    users: dict[Condition, list[int]] = {}
    for place, body in enumerate(bodies):
        for condition in body:
            users.setdefault(condition, []).append(place)
    neighbours: list[list[int]] = [[] for _ in bodies]
    for first, *others in users.values():
        neighbours[first] += others
        for other in others:
            neighbours[other].append(first)
    groups = components(range(len(bodies)), neighbours.__getitem__)
    return [[bodies[place] for place in sorted(group)] for group in groups]


def factors(bodies: list[frozenset[Condition]]) -> list[list[frozenset[Condition]]]:
    """Return lists of alternatives over separate conditions, whose product is these bodies."""
    found = []
    for part in list(_candidates(bodies)):
        inside = dict.fromkeys(body & part for body in bodies)
        outside = dict.fromkeys(body - part for body in bodies)
        if any(outside) and len(inside) * len(outside) == len(bodies):
            found.append(list(inside))
            bodies = list(outside)
    return [*found, bodies]


def _candidates(bodies: list[frozenset[Condition]]) -> Iterator[set[Condition]]:
    """Two conditions that share no body are in one factor."""
    beside: dict[Condition, set[Condition]] = {}
    for body in bodies:
        for condition in body:
            beside.setdefault(condition, set()).update(body)
    remaining = set(beside)
    while remaining:
        part = [remaining.pop()]
        for condition in part:
            part += remaining - beside[condition]
            remaining &= beside[condition]
        yield set(part)
