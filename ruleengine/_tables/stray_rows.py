"""Refuses the rows of a table that are no data: totals, units, notes and stray headers."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import Any

from .._values import Missing, Number, Value, show
from .cells import RawColumn
from .headings import Column, Heading, header_key
from .numbers import MisfitError, NumberReader
from .tables import Table
from .texts import plain_type, read_cells
from .vectors import Vector
from .words import filled, is_missing_mark

_TOTALS = (
    "(?:grand |sub-? ?)?totals?|summe|gesamt(?:summe)?|insgesamt|totale|totaal|totalt|"
    "итого|всего|合計|合计|总计"
)
_MEANS = "average|mean|avg"
_TOTAL = re.compile(rf"(?:{_TOTALS}) *:?", re.IGNORECASE)
# These may also name a thing, so only the numbers can show that the row is one of totals.
_WORDS = f"{_TOTALS}|{_MEANS}|sum|somme|suma|summa"
_LABEL = re.compile(rf"(?:{_WORDS}|\w+ total|(?-i:Total [a-z ]+)) *:?", re.IGNORECASE)
_LINE_WITH_A_WORD = re.compile(rf"\n(?:{_WORDS})\b")
_UNIT = re.compile(
    r"[(\[].*[)\]]|in \w+|[^\w\s?-]+|[kcmµ]?(?:g|m|l|s|wh?|j|pa|v|hz)[23²³]?(?:/\w+)?|°\w|"
    r"lbs?|oz|ft|h|hrs?|min|sec|"
    r"(?:hour|day|week|month|year|unit|kilo|euro|dollar)s|pcs|usd|eur|gbp|chf|"
    r"[ymd]{2,4}[-/.][ymd]{2}[-/.][ymd]{2,4}",
    re.IGNORECASE,
)
_MOST_NOTE_ROWS = 5
_NOTE = re.compile(r"(?:sources?|notes?|quelle)\s*:|\*+ ?\w", re.IGNORECASE)


def refuse_stray_rows(
    table: Table,
    lines: Sequence[int],
    first_column: RawColumn,
    others: Sequence[RawColumn],
    kept: Collection[Value],
) -> None:
    """Refuse totals, unless their label is one that is `kept`, and a note below the table."""
    words = f"\n{first_column.words().lower()}"  # a quick test saves most tables a second reading
    last = first_column.text_at(len(lines) - 1)
    if not last or " total" in words or _LINE_WITH_A_WORD.search(words):
        for line, cause in total_rows(table, kept).items():
            raise table.error(line, cause)
    # A spreadsheet pads a note with empty cells, so it may pass for a row.
    for row in reversed(range(len(lines))[-_MOST_NOTE_ROWS:]) if others else ():
        if any(column.text_at(row) for column in others):
            return
        text = first_column.text_at(row)
        follows_only_gap = row > 1 and lines[row] > lines[row - 1] + 1 == lines[0] + row
        if _NOTE.match(text) or (follows_only_gap and " " in text):
            note = f"`{text[:60]}` seems to be a note below the table"
            raise table.error(lines[row], f"{note}; remove it, or move it up if it is data")


def total_rows(table: Table, kept: Collection[Value] = ()) -> dict[int, str]:
    """Return each row of totals by its line, with what to do about it.

    It is labelled `Total` and stands first or last, or has a like label and sums up rows above it.
    """
    lines, columns = table.columns(range(table.width))
    last, kept_keys = len(lines) - 1, set(map(header_key, kept))
    labels = {place: cell for place, cell in enumerate(columns[0]) if _LABEL.fullmatch(cell)}
    if last > 0 and not columns[0][last]:
        label = next(filter(None, (cells[last] for cells in columns)))
        if _LABEL.fullmatch(label) or (all(columns[0][:last]) and _is_number(label)):
            labels[last] = label
    labels = {place: label for place, label in labels.items() if header_key(label) not in kept_keys}
    totals = {
        place
        for place, label in labels.items()
        if last and _TOTAL.fullmatch(label)
        if place in (0, last) or re.search("(?i)grand|sub|:", label)
        if any(_is_number(cells[place]) or cells[place].startswith("=") for cells in columns)
    }
    for cells in columns:
        if any(_is_number(cells[place]) for place in labels.keys() - totals):
            values: Mapping[str, Any] = read_cells(table, Heading(type="number"), cells)[0]
            totals.update(_summing_rows([values.get(cell, 0) for cell in cells], labels))
    return {lines[place]: _about_total(labels[place], place) for place in sorted(totals)}


def _is_number(cell: str) -> bool:
    return NumberReader(is_declared=True).read(cell) is not None


def _summing_rows(numbers: Sequence[Number], labels: dict[int, str]) -> Iterator[int]:
    """A subtotal sums up the rows since the last label, and a total all that have none."""
    own = (0 if place in labels else number for place, number in enumerate(numbers))
    sums, start = list(accumulate(own, initial=0)), 0
    for place, label in labels.items():
        value = numbers[place]
        for first in {0, start} if value else ():
            count, expected = place - first, Fraction(sums[place] - sums[first])
            expected /= count if count and re.match(_MEANS, label.lower()) else 1
            # A total may be of the numbers before they were rounded.
            slack = 0 if expected.denominator == value.denominator == 1 else abs(expected) / 200
            if count > 1 and abs(value - expected) <= slack:
                yield place
        start = place + 1


def _about_total(label: str, place: int) -> str:
    advice = "remove it"
    if not _is_number(label):
        advice += f" or, if it is data, give its column the type `name | {{{show(label)}}}`"
    side = "above" if place else "below"
    return f"`{label[:60]}` seems to mark a row that sums up the rows {side} it; {advice}"


def refuse_heading_row(
    table: Table, line: int, columns: Sequence[tuple[Column, RawColumn, Vector]]
) -> None:
    """Refuse a first row that has only words where all the rows below have numbers or dates."""
    if any(c.type != "name" and not isinstance(own.at(0), Missing) for c, _, own in columns):
        return
    for column, raw, _ in columns:
        if not (column.stray and _heads_values(table, raw)):
            continue
        above = f"`{raw.text_at(0)[:60]}` stands above a column of other values"
        otherwise = f"or else declare the column as {column.heading.declared_as('name')}"
        if not table.header:
            advice = "if this row is a header, name the columns, as in `facts w(name, kilos)`"
            raise table.error(line, f"{above}; {advice}, {otherwise}")
        others = [own.text_at(0) for _, own, _ in columns if own is not raw]
        if _UNIT.fullmatch(raw.text_at(0)) or (others and not "".join(others).strip("-")):
            raise table.error(line, f"{above}; if this row holds units, remove it, {otherwise}")


def _heads_values(table: Table, raw: RawColumn) -> bool:
    first = raw.text_at(0)
    if is_missing_mark(first) or first[0].isdigit() or _is_number(first):
        return False
    below = list(filled(map(raw.text_at, range(1, min(len(raw), 1000)))))
    try:
        return len(below) > 1 and plain_type(below, table.grid) is not None
    except MisfitError:
        return True
