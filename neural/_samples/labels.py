"""Reads a table's answers, and the labels that it gives for some concepts."""

import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import chain, product
from typing import Any

from ... import DeclaredOutput
from ..._calls.batch import UNKNOWN
from ..._lower.checker import value_in
from ..._tables.headings import Heading, header_key
from ..._tables.words import is_missing_mark
from .._training.joint import ByOutput
from .columns import CONCEPT_ENDING
from .feeds.base import Feed, NetworkFeed
from .sheet import SampleRow, Sheet
from .survey import NUMBER
from .values import ValueReader, class_numbers, floats

Known = dict[str, list[Any]]  # by input: each index's class or UNKNOWN, or its value or NaN
_SET = re.compile(r"\{(.*)\}")
_MEMBER = re.compile(r"(?:'[^']*'|\[[^]]*\]|\([^)]*\)|[^,;])+")


def has_sets(sheet: Sheet, place: int) -> bool:
    return any(map(_SET.fullmatch, sheet.cells([place])))


def answers_in(
    sheet: Sheet, role: str, output: DeclaredOutput, derived: Sequence[Any], as_sets: bool
) -> dict[int, Any]:
    """Return each row's label by line, or None if it has none or a bad one.

    `derived` are some answers that the rules derive. They tell how the column is to be read.
    """
    place = sheet.label_places[output.name]
    written = {line: _members(cell) if as_sets else [cell] for line, cell in sheet.lined(place)}
    cells = [(line, cell) for line, own in written.items() for cell in own]
    if output.arity > 1:
        values = {cell: _list_of_values(sheet, cell, line, output.arity) for line, cell in cells}
    else:
        values = ValueReader(sheet, place, derived, output.answers is not None).read(role, cells)
    # A decimal may be rounded, and a float stands for the answer nearest to it.
    for cell, value in values.items():
        if isinstance(value, Fraction) and "/" not in cell:
            values[cell] = float(value)
    found = {line: list(map(values.get, own)) for line, own in written.items()}
    return {
        line: None if None in own else frozenset(own) if as_sets else own[0]
        for line, own in found.items()
    }


def as_sole(label: Any) -> Any:
    """Return the label that has this answer and no other."""
    if isinstance(label, ByOutput):
        return ByOutput({name: as_sole(own) for name, own in label.items()})
    return frozenset([label])


def _members(cell: str) -> list[str]:
    """A cell without braces is a set of one."""
    if not (braced := _SET.fullmatch(cell)):
        return [cell]
    return [member.strip() for member in _MEMBER.findall(braced[1].strip())]


def _list_of_values(sheet: Sheet, cell: str, line: int, arity: int) -> Any:
    if is_missing_mark(cell):
        return None
    parts = value_in(cell if cell[0] == "[" else f"[{cell.strip('()')}]")
    if isinstance(parts, tuple) and len(parts) == arity:
        return parts
    sheet.add_problem(line, f"expected the answer as a list of {arity} values, got `{cell}`")
    return None


def concept_labels(
    sheet: Sheet, feeds: Mapping[str, Feed], samples: Sequence[SampleRow]
) -> dict[int, Known]:
    """Return the concept labels of each row that has some, by line. Some are measured values."""
    found: dict[int, Known] = {}
    for feed in (feed for feed in feeds.values() if isinstance(feed, NetworkFeed)):
        is_real = feed.declared.is_number
        for position, place in _concept_columns(sheet, feed).items():
            numbers: Mapping[str, Any] = (
                _measured(sheet, place) if is_real else class_numbers(sheet, place, feed.declared)
            )
            for sample in samples:
                if (number := numbers.get(sheet.rows[sample.line][place])) is None:
                    continue
                count = _index_count(feed, sample)
                if position < count:
                    own = found.setdefault(sample.line, {})
                    own.setdefault(feed.name, [math.nan if is_real else UNKNOWN] * count)
                    own[feed.name][position] = number
                else:
                    cause = "is filled, but the cell that it describes is empty"
                    sheet.add_problem(sample.line, f"`{sheet.table.header[place]}` {cause}")
    return found


def _measured(sheet: Sheet, place: int) -> dict[str, float]:
    heading, role = Heading(sheet.table.header[place], NUMBER), sheet.columns.keys[place]
    sheet.settle(role, NUMBER, sheet.cells([place]))
    read = floats(sheet, role, heading, sheet.lined(place))
    return {cell: float(value) for cell, value in read.items() if not math.isnan(value)}


def _index_count(feed: NetworkFeed, sample: SampleRow) -> int:
    if feed.is_whole:
        return math.prod(len(axis or ()) for axis in feed.declared.axes)
    return len(sample.cells[feed.name])


def label_columns(sheet: Sheet, feed: NetworkFeed) -> list[str]:
    """Return the name of the column that would label each index. A story's keys have none."""
    name, columns = header_key(feed.name), sheet.columns
    if feed.declared.is_keyed:
        indices = []
    elif feed.is_whole:
        members = product(*(axis or () for axis in feed.declared.axes))
        indices = ["".join(f"_{header_key(member)}" for member in own) for own in members]
    else:  # they are numbered as the columns that the network reads
        stem = header_key(feed.series[0].name)
        indices = [columns.keys[p].removeprefix(stem) for p in columns.places[feed.series[0]]]
    return [f"{name}{index}{CONCEPT_ENDING}" for index in indices]


def _concept_columns(sheet: Sheet, feed: NetworkFeed) -> dict[int, int]:
    """Return the place of each column of labels, by the position of its index."""
    name, columns, wanted = header_key(feed.name), sheet.columns, label_columns(sheet, feed)
    taken = set(chain(sheet.label_places.values(), *columns.places.values()))
    for place, key in enumerate(columns.keys):
        is_meant = re.fullmatch(rf"{re.escape(name)}(_[0-9]+)*{CONCEPT_ENDING}", key)
        if is_meant and key not in wanted and place not in taken:
            advice = f"expected such as `{wanted[0]}`" if wanted else "a story's keys take none"
            header = sheet.table.header[place]
            raise columns.error(f"`{header}` labels no index of `{feed.name}`; {advice}")
    places = {position: sheet.table.column(key) for position, key in enumerate(wanted)}
    return {n: place for n, place in places.items() if place is not None and place not in taken}
