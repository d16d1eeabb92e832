"""Expands an aggregate into atoms for its running value, one step for each element."""

import operator
from collections.abc import Callable
from typing import Any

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
    elements: dict[Row, list[GroundBody]] = {}
    for row, body in found:
        if function == "count" or not isinstance(row[0], str):
            elements.setdefault(row, []).append(body)
    fold, rule = _FOLDS[function], meter.rule
    states: dict[Value | None, int] = {0 if function in ("count", "sum") else None: TRUE}
    # Atoms are numbered index by index, so this order follows the variables.
    for row in sorted(elements, key=lambda row: max(map(atom_of, elements[row][0]), default=0)):
        present = ground.define(elements[row], rule)
        amount: Any = 1 if function == "count" else row[0]
        ways: dict[Value | None, list[GroundBody]] = {}
        for total, reached in states.items():
            following = amount if total is None else exact(fold(total, amount))
            if following == total:
                ways.setdefault(total, []).append((reached,))
                continue
            ways.setdefault(following, []).append((reached, present))
            ways.setdefault(total, []).append((reached, ~present))
        states = {total: ground.define(bodies, rule) for total, bodies in ways.items()}
        states = {total: literal for total, literal in states.items() if literal != FALSE}
        meter.record(rule, 2 * len(states))
    return [(total, literal) for total, literal in states.items() if total is not None]
