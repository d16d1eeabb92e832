"""Reads a column of dates, whose cells together settle whether the day or the month comes first."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta

from .._values import TOO_FINE, plain_date
from .numbers import MisfitError

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_TIME = re.compile(
    r"(?:t|,? +(?:at )?)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:[.,]\d{1,9})?))?\s*(?P<half>[ap]m)?\s*"
    r"(?:z|utc|gmt|(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?$"
)
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)|(\d{4})(年)(\d\d?)月(\d\d?)日")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]{3,9})\.?"
_WITH_NAMES = [
    re.compile(rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?(?P<year>\d{{4}}|\d\d)"),
    re.compile(rf"{_MONTH}[-/ ]{_DAY}(?:, ?|[-/ ])(?P<year>\d{{4}})"),
    re.compile(rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}"),
]
_DAY_AND_MONTH = re.compile(r"(?<![\d/.-])\d\d?[-/.] ?\d\d?[-/.]")
_DAY_FIRST, _MONTH_FIRST = "day first", "month first"
# Spreadsheets and POSIX agree on the century of every other two-digit year.
_DOUBTFUL_YEARS = range(2030, 2069)
_FULL_YEAR = re.compile(r"(?<!\d)20[2-6]\d")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?", re.ASCII)
_FINER_THAN_MICROSECONDS = re.compile(r":\d\d[.,]\d{6}0*[1-9]")
_MIDNIGHT = datetime.min.time()
_LONGEST = 60
Parts = tuple[str, str, str]  # year, month, day


def read_dates(
    cells: Sequence[str], is_declared: bool, habit: str = "", is_fixed: bool = False
) -> dict[str, date]:
    """Return the date of each cell, or raise `MisfitError`.

    `habit` is a known order of day and month. Unless it `is_fixed`, the cells may show another.
    """
    if all(map(_ISO.fullmatch, cells)):
        with suppress(ValueError):
            times = zip(cells, map(datetime.fromisoformat, cells), strict=True)
            return {cell: each.date() if each.time() == _MIDNIGHT else each for cell, each in times}
    day_first, month_first = dict[str, date](), dict[str, date]()
    only_day_first = only_month_first = either_way = either_century = too_fine = ""
    for cell in cells:
        one, other = readings(cell, is_declared)
        if not (one or other):
            raise MisfitError(cell)
        if is_fixed and habit and not (other if habit == _MONTH_FIRST else one):
            raise MisfitError(cell, f"`{cell}` does not have its {habit}, as the other dates do")
        if _FINER_THAN_MICROSECONDS.search(cell):
            too_fine = too_fine or cell
        if _has_doubtful_century(cell, one or other):
            either_century = either_century or cell
        if one:
            day_first[cell] = one
        if other:
            month_first[cell] = other
        if not other:
            only_day_first = only_day_first or cell
        elif not one:
            only_month_first = only_month_first or cell
        elif one != other and not re.match(r"\d+\.", cell):  # with points, the day comes first
            either_way = either_way or cell
    if too_fine:
        raise MisfitError(too_fine, f"`{too_fine}` {TOO_FINE}, or declare the column as `name`")
    if either_century:
        year = (day_first.get(either_century) or month_first[either_century]).year
        doubt = f"`{either_century}` may be in {year - 100} or {year}"
        advice = "write the years with four digits, or declare the column as `name`"
        raise MisfitError(either_century, f"{doubt}; {advice}")
    if only_day_first and only_month_first:
        doubt = f"`{only_month_first}` has its month first, but `{only_day_first}` its day"
        raise MisfitError(only_month_first, f"{doubt}; write dates as 2024-03-15")
    if habit and not (only_day_first or only_month_first):
        return month_first if habit == _MONTH_FIRST else day_first
    if either_way and not (only_day_first or only_month_first):
        first, second = (str(order[either_way])[:10] for order in (day_first, month_first))
        advice = "write the dates in that form, or declare the column as `name`"
        raise MisfitError(either_way, f"`{either_way}` may mean {first} or {second}; {advice}")
    return month_first if only_month_first else day_first


def date_habit(values: Iterable[tuple[str, object]]) -> str:
    """Say whether a column that has been read puts the day or the month first, if it shows."""
    for cell, value in (pair for pair in values if _DAY_AND_MONTH.search(pair[0])):
        day_first, month_first = readings(cell, is_declared=True)
        if day_first != month_first:
            return _DAY_FIRST if value == day_first else _MONTH_FIRST
    return ""


def _has_doubtful_century(cell: str, day: date | None) -> bool:
    return day is not None and day.year in _DOUBTFUL_YEARS and not _FULL_YEAR.search(cell)


def readings(cell: str, is_declared: bool) -> tuple[date | None, date | None]:
    """Return the date that a cell is if the day comes before the month, and if it comes after."""
    if len(cell) > _LONGEST:
        return None, None
    text = _WEEKDAY.sub("", " ".join(cell.lower().split()))
    time = _TIME.search(text)
    orders = _parts(text[: time.start()] if time else text, is_declared)
    found = [_date(parts, time) for parts in orders] or [None]
    return found[0], found[-1]


def _parts(text: str, is_declared: bool) -> list[Parts]:
    if found := _YEAR_FIRST.fullmatch(text):
        year, _, month, day = filter(None, found.groups())
        return [(year, month, day)]
    if found := _YEAR_LAST.fullmatch(text):
        first, mark, second, year = found.groups()
        # 1.2.24 may be a version, and 10-11-12 a code.
        is_plain = len(year) == 4 or mark == "/" or (mark == "." and len(text) == 8)
        return [(year, second, first), (year, first, second)] if is_plain or is_declared else []
    for pattern in _WITH_NAMES:
        if (found := pattern.fullmatch(text)) and found["month"] in _MONTHS:
            return [(found["year"], _MONTHS[found["month"]], found["day"])]
    if is_declared and re.fullmatch(r"\d{8}(?:\.0)?", text):  # pandas adds .0 beside a gap
        return [(text[:4], text[4:6], text[6:8])]
    return []


def _date(parts: Parts, time: re.Match[str] | None) -> date | None:
    year, month, day = map(int, parts)
    if len(parts[0]) == 2:
        year += 2000 if year < 69 else 1900
    try:
        return plain_date(
            datetime(year, month, day) + (_since_midnight(time) if time else timedelta())
        )
    except (ValueError, OverflowError):
        return None


def _since_midnight(time: re.Match[str]) -> timedelta:
    """A time with a zone is given in UTC."""
    hour, seconds = int(time["hour"]), float((time["second"] or "0").replace(",", "."))
    if time["half"]:
        hour = hour % 12 + (12 if time["half"] == "pm" else 0)
    zone = timedelta(hours=int(time["hours"] or 0), minutes=int(time["minutes"] or 0))
    local = timedelta(hours=hour, minutes=int(time["minute"]), seconds=seconds)
    return local + zone if time["sign"] == "-" else local - zone
