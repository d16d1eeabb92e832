"""Expands an aggregate into atoms for its running value, one step for each element or variable."""

import operator
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import chain
from typing import Any

from .._rules.program import Rule
from .._values import Row, Value, exact
from .meter import Meter
from .program import FALSE, TRUE, Draft, GroundBody, atom_of

_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    "count": operator.add,
    "sum": operator.add,
    "min": min,
    "max": max,
}


def expand(
    ground: Draft, meter: Meter, function: str, found: list[tuple[Row, GroundBody]]
) -> list[tuple[Value, int]]:
    """Return each possible result with the literal that holds when it is the result."""
    fold, rule = _FOLDS[function], meter.rule
    if function != "count":
        found = [(row, body) for row, body in found if isinstance(row[0], int | Fraction)]
    # The elements that are there in every world make one first step.
    sure = {row: body for row, body in reversed(found) if ground.certain.issuperset(body)}
    first = 0 if function == "sum" else None
    start = len(sure) if function == "count" else _folded(fold, first, [row[0] for row in sure])
    premises = tuple(chain.from_iterable(reversed(sure.values())))
    states: dict[Value | None, int] = {start: ground.define([premises], rule) if premises else TRUE}
    for step in _steps(ground, rule, function, [each for each in found if each[0] not in sure]):
        ways: dict[Value | None, list[GroundBody]] = {}
        for total, reached in states.items():
            following = [_folded(fold, total, amounts) for _, amounts in step]
            if set(following) == {total} and step[-1][0] not in ground.certain:
                # With TRUE beside it, the state gets an atom of its own in this step's partition.
                ways.setdefault(total, []).append((reached, TRUE))
                continue
            for (present, _), result in zip(step, following, strict=True):
                ways.setdefault(result, []).append((reached, present))
        meter.record(rule, len(step) * len(states))
        states = {total: ground.define(bodies, rule) for total, bodies in ways.items()}
        if len(states) > 1:
            ground.partitions.append(list(states.values()))
    return [(total, literal) for total, literal in states.items() if total is not None]


def _folded(fold: Callable[[Any, Any], Any], total: Value | None, amounts: list[Value]) -> Any:
    for amount in amounts:
        total = amount if total is None else exact(fold(total, amount))
    return total


def _steps(
    ground: Draft, rule: Rule, function: str, found: list[tuple[Row, GroundBody]]
) -> Iterator[list[tuple[int, list[Value]]]]:
    """Yield literals of which exactly one holds, each with the amounts that it brings.

    Elements that are classes of one variable share a step. Any other has a step to itself.
    """
    elements: dict[Row, list[GroundBody]] = {}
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
        if not (isinstance(key, int) and len(step) == ground.widths[key]):
            step.append((ground.define([tuple(~present for present, _ in step)], rule), []))
        yield [(present, amounts) for present, amounts in step if present != FALSE]
