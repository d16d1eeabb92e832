"""Tells what a column of names looks like, for the errors of rules that take it as another type."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice

from .dates import readings
from .numbers import NumberReader
from .words import BOOLEANS, PLAIN_BOOLEANS, filled

SURVEYED_CELLS = 100
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    "sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_WEEKDAY = "(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
_TIME = re.compile(
    rf"\d\d?(?::\d\d){{1,2}}(?:\.\d+)?|\d\d?(?::\d\d){{0,2}} ?[ap]\.?m\.?|{_WEEKDAY}|"
    rf"(?:\d{{1,4}}[-/ ])?(?:{_MONTH})\.?(?:[-/ ,']{{1,2}}\d{{1,4}})?|"
    r"(?:[qhw]?\d\d?[-/ ]\d{4}|[qh]\d[-/ ']\d\d)|\d{4}[-/]w?\d\d?",
    re.IGNORECASE,
)
_TIME_IN_ORDER = re.compile(r"\d\d(?::\d\d){1,2}(?:\.\d+)?|\d{4}[-/][Ww]?\d\d")


def resembled_type(cells: Iterable[str]) -> str | None:
    first = list(islice(filled(cells), SURVEYED_CELLS))
    reader = NumberReader(is_declared=True)
    if 2 * sum(reader.read(cell) is not None for cell in first) >= len(first):
        return "number"
    if 2 * sum(any(readings(cell, is_declared=True)) for cell in first) >= len(first):
        return "date"
    # A column of `true`, `false` and `unknown` already matches those names.
    if 2 * sum(c.lower() in BOOLEANS and c not in PLAIN_BOOLEANS for c in first) >= len(first):
        return "boolean"
    times = list(filter(_TIME.fullmatch, first))
    if 2 * len(times) > len(first) and not all(map(_TIME_IN_ORDER.fullmatch, times)):
        return "time"
    return None


def first_stray(cells: Sequence[str], resembles: str | None) -> str:
    reader, rest = NumberReader(is_declared=False), filled(cells)
    if resembles == "date":
        strays = (cell for cell in rest if not any(readings(cell, is_declared=False)))
    elif resembles == "boolean":
        strays = (cell for cell in rest if cell.lower() not in PLAIN_BOOLEANS)
    else:
        strays = (cell for cell in rest if reader.read(cell) is None)
    return next(chain(strays, filled(cells)))
