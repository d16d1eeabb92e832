"""Finds the brackets again in bodies that were multiplied out: ab + ac is a(b + c)."""

from collections.abc import Hashable, Iterator, Sequence
from typing import TypeVar

from .._core.program import Aggregate, Negation, Rule
from .._graphs import components
from .._ground.program import Draft, GroundBody, GroundProgram
from .._limits import MAX_NESTING
from .._source import Span

Condition = TypeVar("Condition", bound=Hashable)


def with_brackets(ground: GroundProgram) -> GroundProgram:
    """Return a program in which a condition that the alternatives of a `;` share counts once."""
    if not any(rule.has_alternatives and _may_be_open(ground, rule) for rule in ground.instances):
        return ground
    draft: Draft | None = None
    for atom, origins in enumerate(ground.origins):
        if len(origins) < 2 or not any(rule and rule.has_alternatives for rule in origins):
            continue
        draft, kept = draft or ground.draft(), list[GroundBody]()
        spread: dict[Span, list[frozenset[int]]] = {}  # by clause
        for body, rule in zip(ground.bodies[atom], origins, strict=True):
            if rule and rule.has_alternatives:
                doubtful = frozenset(x for x in body if x not in ground.certain)
                spread.setdefault(rule.span, []).append(doubtful)
            else:
                kept.append(body)
        draft.bodies[atom] = kept + [b for own in spread.values() for b in _factored(draft, own)]
    return draft or ground


def _may_be_open(ground: GroundProgram, rule: Rule) -> bool:
    """Whether some atom that the rule defines may be uncertain."""
    if any(isinstance(literal, Negation | Aggregate) for literal in rule.body):
        return True
    return not ground.certain.issuperset(ground.tables.get(rule.head.predicate, {}).values())


def _factored(draft: Draft, alternatives: list[frozenset[int]], depth: int = 0) -> list[GroundBody]:
    bodies: list[GroundBody] = []
    for group in unrelated_groups(list(dict.fromkeys(alternatives))):
        parts = factors(group) if len(group) > 1 and depth < MAX_NESTING else [group]
        if len(parts) == 1:
            bodies += [tuple(sorted(literals)) for literals in group]
        else:
            bodies.append(tuple(draft.define(_factored(draft, p, depth + 1)) for p in parts))
    return bodies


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
