"""Reads the facts of one declaration, from a file, a data frame or rows that Python gives."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._values import Value
from .columns import typed_vector
from .files import TableError
from .frames import is_frame, is_indexed_series
from .headings import Column, Heading
from .named_rows import Record, frame_of, is_listing, named_rows
from .python_rows import arranged, described, python_columns
from .store import Facts
from .stray_rows import refuse_heading_row, refuse_stray_rows
from .tables import Table
from .vectors import FEW_ROWS, Coded, Scaled, Vector, vector_of


class Read(NamedTuple):
    """The rows of a source, column by column. A column of lines has no entry in `found`."""

    name: str
    lines: Sequence[int]
    found: dict[int, tuple[Column, Vector | Sequence[Value]]]

    def column(self, heading: Heading) -> Column:
        if heading.position in self.found:
            return self.found[heading.position][0]
        return Column(heading, "number", frozenset(["number"]), is_line=True)

    def values(self, position: int) -> Sequence[Value]:
        own = self.found[position][1] if position in self.found else self.lines
        return own.tolist() if isinstance(own, Scaled | Coded) else own

    def vector(self, position: int) -> Vector:
        if position not in self.found:
            return Scaled(np.fromiter(self.lines, np.int64))
        own = self.found[position][1]
        return own if isinstance(own, Scaled | Coded) else vector_of(own)


def facts_from(source: object, name: str, headings: Sequence[Heading]) -> Facts:
    if isinstance(source, Facts):
        return source
    found, positions = read(source, name, f"<facts {name}>", headings), range(len(headings))
    facts = Facts(found.name, columns=tuple(map(found.column, headings)))
    if len(found.lines) > FEW_ROWS:
        facts.fill(list(map(found.vector, positions)), found.lines)
    else:
        facts.add(list(zip(*map(found.values, positions), strict=True)), found.lines)
    facts.last_line = found.lines[-1] if found.lines else 0
    return facts


def is_table(source: object) -> bool:
    """Whether it is a path or a data frame, which can be read again."""
    return type(source) is not list and (isinstance(source, str | os.PathLike) or is_frame(source))


def read(
    source: Any,
    name: str,
    place: str,
    headings: Sequence[Heading],
    first: int = 0,
    of_names: Collection[int] = (),
) -> Read:
    """`place` names a source that is no file in messages. `first` numbers rows that are added.

    The columns at `of_names` hold only names so far, so text such as "12" stays a name there.
    """
    if len(headings) > 1 and is_indexed_series(source):
        source = source.to_frame()
    if is_table(source):
        return _from_table(Table(source, place), _with_names(headings, of_names))
    if not is_listing(source):
        wanted = "a path, an iterable of tuples, a cursor or a data frame"
        raise TableError(f"expected the facts `{name}` as {wanted}, got {type(source).__name__}")
    names, rows = named_rows(source, name)
    has_types = first and all(heading.type for heading in headings)
    if names and rows and type(rows[0]) is Record and not has_types:
        return _from_table(Table(frame_of(names, rows), place), _with_names(headings, of_names))
    given, rows = arranged(names, rows, name, headings)
    first = first or 1
    columns = zip(given, python_columns(rows, name, place, given, first), strict=True)
    return Read(
        place,
        range(first, first + len(rows)),
        {h.position: (described(h, values, place, first), values) for h, values in columns},
    )


def _with_names(headings: Sequence[Heading], positions: Collection[int]) -> list[Heading]:
    return [replace(h, type="name") if h.position in positions else h for h in headings]


def _from_table(table: Table, headings: Sequence[Heading]) -> Read:
    given = [heading for heading in headings if not heading.asks_for_line]
    if given and not given[0].header:
        table.without_header(len(given))
        places = list(range(len(given)))
    else:
        table.with_header(lambda keys: [h.header for h in given if h.folded not in keys])
        named = [(heading, table.column(heading.header)) for heading in headings]
        given = [heading for heading, place in named if place is not None]
        places = [place for _, place in named if place is not None]
    table.grid.restrict_to(places)
    wanted = list(dict.fromkeys([0, *places]))
    lines, raws = table.raw_columns(wanted)
    if lines:
        kept = [name for heading in headings for name in heading.listed]
        refuse_stray_rows(table, lines, raws[0], raws[1:], kept)
    columns = []
    for heading, raw in zip(given, (raws[wanted.index(place)] for place in places), strict=True):
        column, vector = typed_vector(table.grid, heading, raw, lines)
        columns.append((column, raw, vector))
    if lines:
        refuse_heading_row(table, lines[0], columns)
    return Read(table.name, lines, {c.heading.position: (c, vector) for c, _, vector in columns})
