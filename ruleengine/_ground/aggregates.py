"""Expands an aggregate into atoms for its running value, one step for each element or variable."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

from .._core.operations import apply, refuse_unread
from .._core.program import Aggregate, Rule
from .._source import Span
from .._values import Missing, Number, Row, Value, WrongKindError, exact, kind_of, show
from .missing import missing_value
from .program import FALSE, TRUE, Draft, GroundBody, atom_of
from .store import Found, Store

Step = list[tuple[int, list[Value]]]
Caps = tuple[Number, Number]


def _add(total: Number, amount: Number) -> Number:
    return exact(total + amount)


def _add_and_count(state: tuple[Number, int], amount: Number) -> tuple[Number, int]:
    return _add(state[0], amount), state[1] + 1


def _pick(function: str, best: Value | None, other: Value) -> Value:
    """Names have no place among numbers, so they count only where there is nothing else."""
    if best is None:
        return other
    if type(best) is int and type(other) is int:
        return other if (other < best) == (function == "min") else best
    picked = apply(function, best, other)
    if picked is None:
        return other if isinstance(best, str) else best
    return picked


# How each takes one more element, and its state before the first.
_FOLDS: dict[str, tuple[Callable[[Any, Any], Any], Any]] = {
    "count": (_add, 0),
    "sum": (_add, 0),
    "avg": (_add_and_count, (0, 0)),
    "min": (partial(_pick, "min"), None),
    "max": (partial(_pick, "max"), None),
}


def present(aggregate: Aggregate, found: Found, span: Span | None) -> Found:
    """Return the elements that the aggregate takes, or raise at one that it must not pass over.

    With no `span` to report it at, a missing value is passed over.
    """
    width = None if aggregate.function == "count" else 1
    values = chain.from_iterable(map(itemgetter(slice(width)), map(itemgetter(0), found)))
    types = set(map(type, values))
    if Missing in types:
        kept = []
        for row, body in found:
            missing = [value for value in row[:width] if isinstance(value, Missing)]
            if not missing:
                kept.append((row, body))
            elif span and not any(value.is_optional for value in missing):
                raise missing_value(missing[0], span)
        found = kept
    if aggregate.function == "count" or types <= {int, Fraction, Missing}:
        return found
    if aggregate.function in ("min", "max"):
        return [(row, body) for row, body in found if kind_of(row[0]) != "term"]
    refuse_unread(row[0] for row, _ in found)
    for (value, *_), _ in found:
        if (kind := kind_of(value)) in ("date", "boolean"):
            cause = f"needs numbers, but here it gets the {kind} `{show(value)}`"
            raise WrongKindError(f"`{aggregate.function}` {cause}")
    return [(row, body) for row, body in found if kind_of(row[0]) == "number"]


def expand(store: Store, aggregate: Aggregate, found: Found) -> list[tuple[Value, int]]:
    """Return each possible result with the literal that holds when it is the result."""
    ground, meter, function = store.draft, store.meter, aggregate.function
    (fold, first), rule = _FOLDS[function], meter.rule
    # The elements that are there in every world make one first step.
    sure = {row: body for row, body in reversed(found) if ground.certain.issuperset(body)}
    start = len(sure) if function == "count" else _folded(fold, first, [row[0] for row in sure])
    premises = tuple(chain.from_iterable(reversed(sure.values())))
    states: dict[Value | None, int] = {start: ground.define([premises], rule) if premises else TRUE}
    if len(sure) == len(found) and function != "avg":
        return [] if start is None else [(start, states[start])]
    steps = list(_steps(store, rule, function, [each for each in found if each[0] not in sure]))
    for step, clamp in zip(steps, _clamps(steps, aggregate.caps), strict=True):
        ways = defaultdict[Value | None, list[GroundBody]](list)
        advance, presences = _advancing(fold, step), [present for present, _ in step]
        for total, reached in states.items():
            following, same = advance(total), clamp(total) if clamp else total
            following = list(map(clamp, following)) if clamp else following
            if following.count(same) == len(step) and presences[-1] not in ground.certain:
                # With TRUE beside it, the state gets an atom of its own in this step's partition.
                ways[following[0]].append((reached, TRUE))
                continue
            for present, result in zip(presences, following, strict=True):
                ways[result].append((reached, present))
        meter.record(rule, len(step) * len(states))
        states = {total: ground.define(bodies, rule) for total, bodies in ways.items()}
        if len(states) > 1:
            ground.partitions.append(list(states.values()))
    if function == "avg":
        return _averages(ground, rule, states)
    return [(total, literal) for total, literal in states.items() if total is not None]


def _advancing(fold: Callable[[Any, Any], Any], step: Step) -> Callable[[Any], list[Any]]:
    """Return what gives, for a running value, the next one in each outcome of a step."""
    if fold is not _add:
        return lambda total: [_folded(fold, total, amounts) for _, amounts in step]
    gains = [_folded(_add, 0, amounts) for _, amounts in step]
    return lambda total: [exact(total + gain) for gain in gains]


def _clamps(steps: list[Step], caps: Caps | None) -> Sequence[Callable[[Any], Any] | None]:
    """Return for each step what merges the totals that must end at or beyond a cap."""
    if caps is None:
        return [None] * len(steps)
    (low, high), clamps = caps, list[Callable[[Any], Any]]()
    for step in reversed(steps):
        clamps.append(partial(_clamp, low, high))
        gains = [_folded(_add, 0, amounts) for _, amounts in step]
        low, high = exact(low - max(gains)), exact(high - min(gains))
    return clamps[::-1]


def _clamp(low: Number, high: Number, total: Number) -> Number:
    return low if total < low else high if total > high else total


def _averages(ground: Draft, rule: Rule, states: dict[Any, int]) -> list[tuple[Value, int]]:
    """Different totals and counts may have one quotient."""
    ways: dict[Value, list[GroundBody]] = {}
    for (total, count), literal in states.items():
        if count:
            ways.setdefault(exact(Fraction(total, count)), []).append((literal,))
    return [(average, ground.define(bodies, rule)) for average, bodies in ways.items()]


def _folded(fold: Callable[[Any, Any], Any], total: Value | None, amounts: list[Value]) -> Any:
    for amount in amounts:
        total = fold(total, amount)
    return total


def _steps(
    store: Store, rule: Rule, function: str, found: list[tuple[Row, GroundBody]]
) -> Iterator[Step]:
    """Yield literals of which exactly one holds, each with the amounts that it brings.

    Elements that are classes of one variable share a step. Any other has a step to itself.
    """
    ground, elements = store.draft, dict[Row, list[GroundBody]]()
    for row, body in found:
        elements.setdefault(row, []).append(body)
    steps: dict[int | Row, dict[int, list[Row]]] = {}
    # Atoms are numbered index by index, so this order follows the variables.
    for row in sorted(elements, key=lambda row: max(map(atom_of, elements[row][0]), default=0)):
        uncertain = [x for body in elements[row] for x in body if x not in ground.certain]
        is_class = len(elements[row]) == len(uncertain) == 1 and uncertain[0] in ground.leaves
        key, value = ground.leaves[uncertain[0]] if is_class else (row, 0)
        steps.setdefault(key, {}).setdefault(value, []).append(row)
    for key, classes in steps.items():
        step = [
            (
                ground.define(elements[rows[0]], rule),
                [1 if function == "count" else r[0] for r in rows],
            )
            for rows in classes.values()
        ]
        if not (isinstance(key, int) and len(step) == store.width(key)):
            step.append((ground.define([tuple(~present for present, _ in step)], rule), []))
        yield [(present, amounts) for present, amounts in step if present != FALSE]
