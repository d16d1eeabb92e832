"""Unknown dates: a count of days, and the year, month and day where those are known apart."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from fractions import Fraction
from itertools import accumulate

from ..._values import Number, exact, moment, plain_date
from .arithmetic import (
    Numeric,
    at_most,
    below,
    chosen,
    first_of,
    floor,
    minus,
    plus,
    quotient,
    remainder,
    times,
    total,
)
from .formulas import Truth, any_of, both, identical, negated

Parts = tuple[Numeric, Numeric, Numeric]
MICROSECONDS_PER_DAY = 86_400_000_000
_LENGTHS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_DAYS_BEFORE = tuple(accumulate(_LENGTHS[:-1], initial=0))
_DAYS_IN_400_YEARS = 146_097
_LONGEST_SHIFT = 120


@dataclass(frozen=True)
class Date:
    """`days` is 1 on the first day of the year 1. Only a date without a time has `parts`."""

    days: Numeric
    parts: Parts | None = None
    shift: tuple[Parts, int] | None = None  # it is so many days after the date with these parts


def as_date(value: Date | date) -> Date:
    if isinstance(value, Date):
        return value
    if not isinstance(value, datetime):
        return Date(value.toordinal(), (value.year, value.month, value.day))
    since_midnight = (value - moment(value.date())) // timedelta(microseconds=1)
    return Date(exact(value.toordinal() + Fraction(since_midnight, MICROSECONDS_PER_DAY)))


def date_at(days: Number) -> date:
    return plain_date(
        datetime.min + timedelta(microseconds=round((days - 1) * MICROSECONDS_PER_DAY))
    )


def in_order(left: Date | date, right: Date | date) -> tuple[Numeric, Numeric]:
    """Return two numbers that compare as the dates do. The solver finds parts far easier."""
    one, other = as_date(left), as_date(right)
    if one.parts and other.parts:
        return _rank(one.parts), _rank(other.parts)
    return one.days, other.days


def _rank(parts: Parts) -> Numeric:
    year, month, day = parts
    return total((times(12 * 31, year), times(31, month), day))


def _is_leap(year: Numeric) -> Truth:
    by_4, by_100, by_400 = (identical(remainder(year, each), 0) for each in (4, 100, 400))
    return both(by_4, any_of((negated(by_100), by_400)))


def _by_month(month: Numeric, numbers: tuple[int, ...]) -> Numeric:
    return first_of([(identical(month, n), number) for n, number in enumerate(numbers, 1)])


def _month_length(year: Numeric, month: Numeric) -> Numeric:
    return plus(_by_month(month, _LENGTHS), chosen(both(identical(month, 2), _is_leap(year)), 1, 0))


def is_in_calendar(parts: Parts) -> Truth:
    year, month, day = parts
    return at_most(day, _month_length(year, month))


def later(start: Date, days: Numeric) -> Date:
    if start.parts and isinstance(days, int) and abs(days) <= _LONGEST_SHIFT:
        return Date(plus(start.days, days), shift=(start.parts, days))
    return Date(plus(start.days, days))


def _shifted(parts: Parts, days: int) -> Parts:
    """Move by less than a month at a time, which the solver follows far better than a division."""
    while days:
        year, month, day = parts
        step = max(-min(_LENGTHS), min(days, min(_LENGTHS)))
        sign, last, first = (1, 12, 1) if step > 0 else (-1, 1, 12)
        moved, ends_year = plus(day, step), identical(month, last)
        next_year = plus(year, chosen(ends_year, sign, 0))
        next_month = chosen(ends_year, first, plus(month, sign))
        length = _month_length(year, month) if step > 0 else _month_length(next_year, next_month)
        stays = at_most(moved, length) if step > 0 else at_most(1, moved)
        next_day = minus(moved, times(sign, length))
        parts = (
            chosen(stays, year, next_year),
            chosen(stays, month, next_month),
            chosen(stays, moved, next_day),
        )
        days -= step
    return parts


def from_parts(parts: Parts) -> Date:
    year, month, day = parts
    before = minus(year, 1)
    leap_days = minus(plus(quotient(before, 4), quotient(before, 400)), quotient(before, 100))
    extra = chosen(both(below(2, month), _is_leap(year)), 1, 0)
    days = total((times(365, before), leap_days, _by_month(month, _DAYS_BEFORE), extra, day))
    return Date(days, parts)


def calendar_parts(value: Date) -> Parts:
    """Years are counted from March here, which puts each leap day last."""
    if value.parts:
        return value.parts
    if value.shift:
        return _shifted(*value.shift)
    since_march = plus(floor(value.days), 305)
    era = quotient(since_march, _DAYS_IN_400_YEARS)
    in_era = remainder(since_march, _DAYS_IN_400_YEARS)
    leap_days = minus(
        plus(quotient(in_era, 1460), quotient(in_era, _DAYS_IN_400_YEARS - 1)),
        quotient(in_era, 36_524),
    )
    years = quotient(minus(in_era, leap_days), 365)
    in_year = minus(
        in_era, minus(plus(times(365, years), quotient(years, 4)), quotient(years, 100))
    )
    months = quotient(plus(times(5, in_year), 2), 153)
    day = plus(minus(in_year, quotient(plus(times(153, months), 2), 5)), 1)
    is_next_year = at_most(10, months)
    year = total((times(400, era), years, chosen(is_next_year, 1, 0)))
    return year, plus(months, chosen(is_next_year, -9, 3)), day
