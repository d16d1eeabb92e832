"""Formulas about unknowns, and the logical ones among them.

Each function here folds what is already known, and equal formulas are one object. So rules that
need no solver never reach one, and two versions of a program share all that they have in common.
"""

import math
from collections.abc import Hashable, Iterable
from enum import StrEnum
from fractions import Fraction
from typing import Any
from weakref import WeakValueDictionary

# A longer conjunction or disjunction stays whole inside another, or a chain would be quadratic.
_MOST_FLATTENED = 32

Limit = int | Fraction | float  # a float is an infinity


class Sort(StrEnum):
    BOOLEAN = "Bool"
    WHOLE = "Int"
    REAL = "Real"
    NAME = "Name"


class Formula:
    """An operator of SMT-LIB on formulas and constants. A number lies from `low` to `high`."""

    __slots__ = ("__weakref__", "args", "high", "low", "operator", "sort")

    def __init__(
        self,
        operator: str,
        args: tuple[Any, ...],
        sort: Sort,
        low: Limit = -math.inf,
        high: Limit = math.inf,
    ) -> None:
        self.operator, self.args, self.sort, self.low, self.high = operator, args, sort, low, high


class Unknown(Formula):
    """Two unknowns of one `family` are never equal. `hint` begins the names that it may get."""

    __slots__ = ("family", "hint")

    def __init__(
        self,
        sort: Sort,
        low: Limit = -math.inf,
        high: Limit = math.inf,
        family: Hashable = None,
        hint: str = "",
    ) -> None:
        super().__init__("unknown", (), sort, low, high)
        self.family, self.hint = family, hint


Truth = bool | Formula
_made: WeakValueDictionary[Hashable, Formula] = WeakValueDictionary()


def formula(
    operator: str,
    args: tuple[Any, ...],
    sort: Sort = Sort.BOOLEAN,
    low: Limit = -math.inf,
    high: Limit = math.inf,
    is_symmetric: bool = False,
) -> Formula:
    key = operator, frozenset(args) if is_symmetric else args
    found = _made.get(key)
    if found is None:
        found = _made[key] = Formula(operator, args, sort, low, high)
    return found


def negated(truth: Truth) -> Truth:
    if isinstance(truth, bool):
        return not truth
    inside: Formula = truth.args[0] if truth.operator == "not" else formula("not", (truth,))
    return inside


def all_of(truths: Iterable[Truth]) -> Truth:
    return _joined("and", truths, False)


def any_of(truths: Iterable[Truth]) -> Truth:
    return _joined("or", truths, True)


def both(one: Truth, other: Truth) -> Truth:
    if one is True or other is True:
        return other if one is True else one
    return _joined("and", (one, other), False)


def implies(condition: Truth, consequence: Truth) -> Truth:
    return any_of((negated(condition), consequence))


def differ(one: Truth, other: Truth) -> Truth:
    return any_of((both(one, negated(other)), both(other, negated(one))))


def _joined(operator: str, truths: Iterable[Truth], deciding: bool) -> Truth:
    parts: dict[Formula, None] = {}
    for truth in truths:
        if isinstance(truth, bool):
            if truth is deciding:
                return deciding
        elif truth.operator == operator and len(truth.args) <= _MOST_FLATTENED:
            parts.update(dict.fromkeys(truth.args))
        else:
            parts[truth] = None
    if len(parts) < 2:
        return next(iter(parts), not deciding)
    fixed: dict[Formula, object] = {}
    for part in parts:
        if part.operator == "not":
            if part.args[0] in parts:
                return deciding
        elif part.operator == "=" and operator == "and":
            unknown, value = part.args
            if not isinstance(value, Formula) and fixed.setdefault(unknown, value) != value:
                return False
    return formula(operator, tuple(parts), is_symmetric=True)


def at_least_two(truths: Iterable[Truth]) -> Truth:
    """Halves are merged in a tree, so the formula grows only linearly."""
    layer: list[tuple[Truth, Truth]] = [(truth, False) for truth in truths]
    while len(layer) > 1:
        merged = [
            (any_of((one, other)), any_of((both(one, other), one_twice, other_twice)))
            for (one, one_twice), (other, other_twice) in zip(layer[::2], layer[1::2], strict=False)
        ]
        layer = merged + layer[2 * len(merged) :]
    return layer[0][1] if layer else False


def identical(one: Any, other: Any) -> Truth:
    """Compare two numbers, or two names."""
    if not isinstance(one, Formula):
        one, other = other, one
    if not isinstance(one, Formula) or one is other:
        return bool(one == other)
    if isinstance(other, Formula):
        if one.high < other.low or other.high < one.low or _are_kept_apart(one, other):
            return False
    elif isinstance(other, str):
        other = str(other)
    elif not one.low <= other <= one.high or (one.sort is Sort.WHOLE and other.denominator != 1):
        return False
    return formula("=", (one, other), is_symmetric=True)


def _are_kept_apart(one: Formula, other: Formula) -> bool:
    if not (isinstance(one, Unknown) and isinstance(other, Unknown)):
        return False
    return one.family is not None and one.family == other.family


def parts_of(roots: Iterable[object]) -> list[Formula]:
    """Return each formula under the roots once, after those that it is made of."""
    done: dict[Formula, None] = {}
    pending = [(root, False) for root in roots if isinstance(root, Formula)]
    while pending:
        part, is_ready = pending.pop()
        if is_ready:
            done[part] = None
        elif part not in done:
            pending.append((part, True))
            pending += [(a, False) for a in part.args if isinstance(a, Formula) and a not in done]
    return list(done)
