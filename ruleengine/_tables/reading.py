"""Reads the facts of one declaration, from a file, a data frame or rows that Python gives."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .._values import Missing, Value, kind_of
from .columns import Column, Heading, typed_column
from .files import TableError
from .frames import is_frame
from .python_rows import listed_rows, python_columns
from .store import FEW_ROWS, Facts
from .stray_rows import may_have_totals, refuse_heading_row, refuse_note, refuse_totals
from .tables import Table, header_key
from .vectors import vector_of


class Read(NamedTuple):
    """The rows of a source, column by column."""

    name: str
    lines: Sequence[int]
    columns: list[Column]
    values: list[Sequence[Value]]


def facts_from(source: object, name: str, headings: Sequence[Heading]) -> Facts:
    if isinstance(source, Facts):
        return source
    found = read(source, name, f"<facts {name}>", headings)
    facts = Facts(found.name, columns=tuple(found.columns))
    if len(found.lines) > FEW_ROWS:
        facts.add_vectors(list(map(vector_of, found.values)), found.lines)
    else:
        facts.add(list(zip(*found.values, strict=True)), found.lines)
    facts.last_line = found.lines[-1] if found.lines else 0
    return facts


def read(source: Any, name: str, place: str, headings: Sequence[Heading], first: int = 1) -> Read:
    """`place` names a source that is no file in messages, and `first` numbers its first tuple."""
    if isinstance(source, str | os.PathLike) or is_frame(source):
        return _from_table(Table(source, place), headings)
    if not isinstance(source, Iterable):
        wanted = "a path, an iterable of tuples or a data frame"
        raise TableError(f"expected the facts `{name}` as {wanted}, got {type(source).__name__}")
    rows = listed_rows(source, name)
    if rows and all(len(row) == 1 and isinstance(row[0], Mapping) for row in rows):
        headers = dict.fromkeys(header for [record] in rows for header in record)
        frame = {header: [record.get(header) for [record] in rows] for header in headers}
        return _from_table(Table(frame, place), headings)
    given = [heading for heading in headings if not _asks_for_line(heading)]
    if not (rows and len(rows[0]) == len(given)):
        given = list(headings)
    lines = range(first, first + len(rows))
    found = {
        heading: (_described(heading, values, place, lines), values)
        for heading, values in zip(
            given, python_columns(rows, name, place, given, first), strict=True
        )
    }
    return _with_lines(place, lines, headings, found)


def _asks_for_line(heading: Heading) -> bool:
    return header_key(heading.header) == "line"


def _from_table(table: Table, headings: Sequence[Heading]) -> Read:
    given = [heading for heading in headings if not _asks_for_line(heading)]
    if given and not given[0].header:
        table.without_header(len(given))
        places = {heading: place for place, heading in enumerate(given)}
    else:
        table.with_header(
            lambda keys: [h.header for h in given if header_key(h.header) not in keys]
        )
        named = {heading: table.column(heading.header) for heading in headings}
        places = {heading: place for heading, place in named.items() if place is not None}
    lines, (first_column, *columns) = table.columns([0, *places.values()])
    if may_have_totals(first_column):
        refuse_totals(table, [name for heading in headings for name in heading.listed])
    if lines:
        others = (cells[-1] for place, cells in zip(places.values(), columns, strict=True) if place)
        refuse_note(table, lines[-1], [first_column[-1], *others])
    found = {
        heading: typed_column(table, heading, cells, lines)
        for heading, cells in zip(places, columns, strict=True)
    }
    if lines:
        pairs = zip(found.values(), columns, strict=True)
        refuse_heading_row(
            table, lines[0], [(own, cells, values) for (own, values), cells in pairs]
        )
    return _with_lines(table.name, lines, headings, found)


def _with_lines(
    name: str,
    lines: Sequence[int],
    headings: Sequence[Heading],
    found: Mapping[Heading, tuple[Column, Sequence[Value]]],
) -> Read:
    """Fill the one column that the source does not have, if any, with the lines."""
    line_column = Column(Heading(), "number", frozenset(["number"]), is_line=True)
    pairs = [found.get(h) or (replace(line_column, heading=h), lines) for h in headings]
    return Read(name, lines, [column for column, _ in pairs], [values for _, values in pairs])


def _described(heading: Heading, values: list[Value], place: str, lines: range) -> Column:
    of_each_type = dict(zip(map(type, values), values, strict=True))
    of_each_type.pop(Missing, None)
    kinds = frozenset(map(kind_of, of_each_type.values()))
    stray = None
    if "name" in kinds and heading.type is None:
        first = next(n for n, value in enumerate(values) if type(value) is str)
        stray = str(values[first]), f"{place}:{lines[first]}"
    return Column(
        heading, heading.type, kinds, stray, "number" if stray and "number" in kinds else None
    )
