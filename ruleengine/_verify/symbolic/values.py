"""Values that depend on the input, and when two of them are equal.

Such a value is a formula for a number or a name, a `Date`, an `Either`, or a list or a term with
one of those inside. Any other is known, and is the engine's own.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from ..._values import Missing, Term, kind_of
from .arithmetic import first_of
from .dates import Date, in_order
from .formulas import Formula, Sort, Truth, all_of, any_of, both, identical, negated

Symbolic = Any
SymbolicRow = tuple[Symbolic, ...]
Case = tuple[Truth, Symbolic]


class Either:
    """One of several values, each under its condition. None of them is an `Either` itself."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self.cases = tuple(cases)
        self._hash = hash(self.cases)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Either) and self.cases == other.cases

    @cached_property
    def known(self) -> dict[Symbolic, Truth]:
        return {value: condition for condition, value in self.cases if is_known(value)}

    @cached_property
    def is_missing(self) -> Truth:
        return any_of(condition for condition, value in self.cases if isinstance(value, Missing))

    @cached_property
    def others(self) -> list[Case]:
        return [case for case in self.cases if not is_known(case[1])]


def is_known(value: Symbolic) -> bool:
    if type(value) is tuple:
        return all(map(is_known, value))
    if type(value) is Term:
        return is_known(value.arguments)
    return not isinstance(value, Formula | Date | Either)


def kind(value: Symbolic) -> str:
    """As `kind_of`. A Boolean is a name, which it equals, and an `Either` has no one kind."""
    if isinstance(value, Either):
        return "either"
    if isinstance(value, Formula):
        return "name" if value.sort is Sort.NAME else "number"
    if isinstance(value, str):
        return "name"
    if value is None:
        return "unbound"
    return "date" if isinstance(value, Date) else kind_of(value)


def cases_of(value: Symbolic) -> Sequence[Case]:
    return value.cases if isinstance(value, Either) else [(True, value)]


def one_of(cases: Iterable[Case]) -> Symbolic:
    """Return the value of the case that holds. Some case must, and no two that differ may."""
    conditions: dict[Symbolic, list[Truth]] = {}
    for condition, value in cases:
        for inner, plain in cases_of(value):
            conditions.setdefault(plain, []).append(both(condition, inner))
    merged = [(any_of(own), value) for value, own in conditions.items()]
    numbers = [case for case in merged if kind(case[1]) == "number"]
    if len(numbers) > 1:
        merged = [case for case in merged if kind(case[1]) != "number"]
        merged.append((any_of(condition for condition, _ in numbers), first_of(numbers)))
    return merged[0][1] if len(merged) == 1 else Either(merged)


def same(one: Symbolic, other: Symbolic) -> Truth:
    """Whether two values are one, as they are for a set. An empty cell is the same as itself."""
    if one is other:
        return True
    if isinstance(other, Either) and not isinstance(one, Either):
        one, other = other, one
    if isinstance(one, Either):
        return any_of(
            both(condition, _is_among(value, one)) for condition, value in cases_of(other)
        )
    own = kind(one)
    if own != kind(other):
        return False
    if own in ("number", "name"):
        return identical(one, other)
    if own == "date":
        return identical(*in_order(one, other))
    if type(one) is Term and type(other) is Term:
        return one.name == other.name and same_rows(one.arguments, other.arguments)
    if type(one) is tuple and type(other) is tuple:
        return same_rows(one, other)
    return bool(one == other)


def _is_among(value: Symbolic, either: Either) -> Truth:
    listed, cases = (
        (either.known.get(value, False), either.others)
        if is_known(value)
        else (False, either.cases)
    )
    return any_of([listed, *(both(condition, same(value, other)) for condition, other in cases)])


def same_rows(one: SymbolicRow, other: SymbolicRow) -> Truth:
    return len(one) == len(other) and all_of(map(same, one, other))


def equal(one: Symbolic, other: Symbolic) -> Truth:
    """Whether two values match in a rule. An empty cell matches nothing, not even itself."""
    if isinstance(one, Missing):
        return False
    holds = same(one, other)
    if isinstance(one, Either) and isinstance(other, Either | Missing):
        return both(holds, negated(one.is_missing))
    return holds
