"""One unknown value of an input: its formula, how to read it back, and what it had best be."""

from collections.abc import Callable, Hashable, Sequence
from datetime import date
from itertools import count, starmap
from typing import Any, NamedTuple

from ..._values import Row, Value
from . import dates
from .arithmetic import at_most, has_no_fraction, times, within
from .formulas import Sort, Truth, Unknown, identical, negated
from .members import Members
from .prover import Assignment
from .values import Either, Symbolic, cases_of, one_of

_LIKELY_YEARS = (1900, 2100), (2020, 2030), (2025, 2025)
_PLAIN_SIZES = 10**6, 10**4, 100


class Cell(NamedTuple):
    """`wishes` make an example easier to read. The first matters most."""

    value: Symbolic
    read: Callable[[Assignment], Any]
    constraints: tuple[Truth, ...] = ()
    wishes: tuple[Truth, ...] = ()


def value_of(unknown: Unknown, assignment: Assignment) -> Symbolic:
    """An unknown that the solver never saw may be anything in its range."""
    if unknown not in assignment:
        names = (f"{unknown.hint}{number}" for number in count(1))
        unused = next(name for name in names if name not in assignment.values())
        usual = {Sort.BOOLEAN: False, Sort.NAME: unused}
        assignment[unknown] = usual.get(unknown.sort, max(unknown.low, min(0, unknown.high)))
    return assignment[unknown]


def _of_unknown(unknown: Unknown, wishes: tuple[Truth, ...] = ()) -> Cell:
    return Cell(unknown, lambda assignment: value_of(unknown, assignment), (), wishes)


def known_cell(value: Value) -> Cell:
    return Cell(value, lambda assignment: value)


def name_cell(hint: str, family: Hashable = None) -> Cell:
    name = Unknown(Sort.NAME, family=family, hint=hint)
    return _of_unknown(name)


def number_cell(is_whole: bool, family: Hashable = None, best: int = 1) -> Cell:
    number = Unknown(Sort.WHOLE if is_whole else Sort.REAL, family=family)
    wishes = [has_no_fraction(times(scale, number)) for scale in (1000, 10, 1)]
    wishes += [at_most(0, number), *(within(-size, number, size) for size in _PLAIN_SIZES)]
    return _of_unknown(number, (*wishes, identical(number, best)))


def whole_cell(low: int, high: float) -> Cell:
    if low == high:
        return known_cell(low)
    number = Unknown(Sort.WHOLE, low, high)
    return _of_unknown(number, (identical(number, low),))


def date_cell(has_parts: bool, has_time: bool) -> Cell:
    if has_parts and not has_time:
        ranges = (date.min.year, date.max.year), (1, 12), (1, 31)
        year, month, day = parts = tuple(Unknown(Sort.WHOLE, *ends) for ends in ranges)
        return Cell(
            dates.from_parts((year, month, day)),
            lambda assignment: date(*(value_of(part, assignment) for part in parts)),
            (dates.is_in_calendar((year, month, day)),),
            tuple(within(first, year, last) for first, last in _LIKELY_YEARS),
        )
    last_day = date.max.toordinal()
    days = Unknown(Sort.REAL, 1, last_day + 1) if has_time else Unknown(Sort.WHOLE, 1, last_day)
    wishes = [has_no_fraction(times(parts, days)) for parts in (86_400, 24, 1)]
    wishes += [
        within(date(first, 1, 1).toordinal(), days, date(last, 12, 31).toordinal())
        for first, last in _LIKELY_YEARS
    ]
    return Cell(
        dates.Date(days),
        lambda assignment: dates.date_at(value_of(days, assignment)),
        (negated(identical(days, last_day + 1)),) if has_time else (),
        tuple(wishes),
    )


def member_cell(members: Row) -> Cell:
    """A run of whole numbers is one unknown, however long it is."""
    listed = Members(members)
    options = [*starmap(whole_cell, listed.runs), *map(known_cell, listed.others)]
    return any_cell(options)[0]


def any_cell(options: Sequence[Cell], merges: bool = True) -> tuple[Cell, list[Truth]]:
    """Return a cell that is one of the options, and for each the condition that it is taken."""
    if len(options) == 1:
        return options[0], [True]
    taken = Unknown(Sort.WHOLE, 0, len(options) - 1)
    conditions = [identical(taken, number) for number in range(len(options))]
    cases = list(zip(conditions, (option.value for option in options), strict=True))
    is_flat = all(len(cases_of(value)) == 1 for _, value in cases)
    cell = Cell(
        Either(cases) if is_flat and not merges else one_of(cases),
        lambda assignment: options[value_of(taken, assignment)].read(assignment),
        tuple(each for option in options for each in option.constraints),
        (conditions[0], *(wish for option in options for wish in option.wishes)),
    )
    return cell, conditions
