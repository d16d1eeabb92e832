"""Refuses the rows of a table that are no data: totals, units, notes and stray headers."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from fractions import Fraction

from .._values import Missing, Value, show
from .columns import Column, Heading, is_missing_mark, plain_type, typed_column
from .files import TableError
from .grid import Cells
from .numbers import MisfitError, NumberReader
from .tables import Table, header_key

_TOTALS = (
    "(?:grand |sub-? ?)?totals?|summe|gesamt(?:summe)?|insgesamt|totale|totaal|totalt|"
    "итого|всего|合計|合计|总计"
)
_SUMS = f"{_TOTALS}|sum|somme|suma|summa"  # these are also the names of people and places
_TOTAL = re.compile(_TOTALS, re.IGNORECASE)
_MEANS = "average|mean|avg"
_LABEL = re.compile(rf"(?:{_SUMS}|{_MEANS})\s*:?", re.IGNORECASE)
# Also as in "Total due" and "North total". In a text of many cells, each is a line.
_LOOSE_LABEL = re.compile(rf"\n(?:{_SUMS}|{_MEANS}|all|overall)\b|total:?\n")
_UNIT = re.compile(
    r"[(\[].*[)\]]|in \w+|[^\w\s?-]+|[kcmµ]?(?:g|m|l|s|wh?|j|pa|v|hz)[23²³]?(?:/\w+)?|°\w|"
    r"lbs?|oz|ft|h|hrs?|min|sec|"
    r"(?:hour|day|week|month|year|unit|kilo|euro|dollar)s|pcs|usd|eur|gbp|chf|"
    r"[ymd]{2,4}[-/.][ymd]{2}[-/.][ymd]{2,4}",
    re.IGNORECASE,
)
_NOTE = re.compile(r"(?:sources?|notes?|quelle)\s*:|\*+ ?\w", re.IGNORECASE)


def refuse_note(table: Table, line: int, cells: Sequence[str]) -> None:
    """A spreadsheet pads a note below its table with empty cells, so it may pass for a row."""
    if len(cells) > 1 and _NOTE.match(cells[0]) and not any(cells[1:]):
        raise table.error(line, f"`{cells[0][:60]}` seems to be a note below the table; remove it")


def may_have_totals(first_column: Cells) -> bool:
    """A quick test, which saves most tables from being read again."""
    return first_column[-1:] == [""] or _has_label("\n".join(dict.fromkeys(first_column)))


def _has_label(text: str) -> bool:
    return bool(_LOOSE_LABEL.search(f"\n{text.lower()}\n"))


def refuse_totals(table: Table, kept: Collection[Value]) -> None:
    """Amid the others, such a row is data if its numbers are its own, since a firm may be Total."""
    lines, columns = table.columns(range(table.width))
    labels = [next(filter(None, row)) for row in zip(*columns, strict=True)]
    if len(lines) < 2:
        return
    kept_keys = set(map(header_key, kept))
    suspects = [
        place
        for place, label in enumerate(labels)
        if _has_label(label) and header_key(label) not in kept_keys
    ]
    lacks_label = len(lines) > 2 and not columns[0][-1] and all(columns[0][:-1])
    if lacks_label and NumberReader(is_declared=True).read(labels[-1]) is not None:
        suspects.append(len(lines) - 1)
    if not suspects:
        return
    totals = {
        place
        for place in suspects
        if _LABEL.fullmatch(labels[place]) and _is_set_apart(labels[place], place, columns)
    }
    for cells in columns:
        with suppress(TableError):
            _, values = typed_column(table, Heading(type="number"), cells, lines)
            totals |= _summing_rows(values, {place: labels[place] for place in suspects})
            if suspects[0] == 0 and _summing_rows(values[::-1], {len(lines) - 1: labels[0]}):
                totals.add(0)
    if totals:
        label = labels[place := min(totals)]
        advice = "remove it"
        if _has_label(label):
            advice += f" or, if it is data, give its column the type `name | {{{show(label)}}}`"
        cause = f"this row, `{label[:60]}`, sums up the rows {'above' if place else 'below'} it"
        raise table.error(lines[place], f"{cause}; {advice}")


def _is_set_apart(label: str, place: int, columns: list[Cells]) -> bool:
    is_last = place == len(columns[0]) - 1
    has_number = any(re.search(r"\d", cells[place]) for cells in columns)
    if re.search("(?i)grand|sub|:", label) and (place or has_number):
        return True
    if _TOTAL.fullmatch(label) and has_number and (is_last or not place):
        return True
    return is_last and any(
        cells[place].startswith("=") or (not cells[place] and all(cells[:place]))
        for cells in columns
    )


def _summing_rows(values: Sequence[Value], labels: dict[int, str]) -> set[int]:
    found, total, count = set(), Fraction(0), 0
    for place, value in enumerate(values):
        if not isinstance(value, int | Fraction):
            continue
        if (label := labels.get(place)) and count >= (1 if _LABEL.fullmatch(label) else 2):
            expected = total / count if re.match(_MEANS, label.lower()) else total
            # A total may be of the numbers before they were rounded.
            slack = 0 if expected.denominator == value.denominator == 1 else abs(expected) / 200
            if value and abs(value - expected) <= slack:
                found.add(place)
        total, count = total + value, count + 1
    return found


def refuse_heading_row(
    table: Table, line: int, columns: Sequence[tuple[Column, Cells, Sequence[Value]]]
) -> None:
    """Refuse a first row that has only words where all the rows below have numbers or dates."""
    if any(column.type != "name" and not isinstance(own[0], Missing) for column, _, own in columns):
        return
    for column, cells, _ in columns:
        if not (column.stray and _heads_values(table, cells)):
            continue
        above = f"`{cells[0][:60]}` stands above a column of other values"
        otherwise = f"or else declare the column as {column.heading.declared_as('name')}"
        if not table.header:
            advice = "if this row is a header, name the columns, as in `facts w(name, kilos)`"
            raise table.error(line, f"{above}; {advice}, {otherwise}")
        others = [own[0] for _, own, _ in columns if own is not cells]
        if _UNIT.fullmatch(cells[0]) or (others and not "".join(others).strip("-")):
            raise table.error(line, f"{above}; if this row holds units, remove it, {otherwise}")


def _heads_values(table: Table, cells: Cells) -> bool:
    first = cells[0]
    if not first or first[0].isdigit() or NumberReader(is_declared=True).read(first) is not None:
        return False
    below = [cell for cell in cells[1:1000] if not is_missing_mark(cell)]
    try:
        return (
            len(below) > 1
            and plain_type(below, table.grid) is not None
            and not is_missing_mark(first)
        )
    except MisfitError:
        return True
