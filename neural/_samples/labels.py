"""Reads a table's answers, and the labels that it gives for some concepts."""

import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import product
from typing import Any

import torch
from torch import Tensor

from ..._plugin.files import columns, header_key
from ..._plugin.programs import Output, value_in
from ..._plugin.values import UNKNOWN
from .columns import CONCEPT_ENDING
from .feeds.base import Feed, NetworkFeed
from .sheet import Sample, Sheet
from .values import ValueReader, class_numbers

Known = dict[str, list[int]]  # by input: the class of each index, or UNKNOWN


def answers_in(sheet: Sheet, output: Output, derived: Sequence[Any]) -> dict[int, Any]:
    """Return each row's answer by line, or None if it has none or a bad one.

    `derived` are some answers that the rules derive. They tell how the column is to be read.
    """
    place, arity = sheet.label_place, output.predicate.arity
    assert place is not None
    cells = {line: row[place] for line, row in sheet.rows.items()}
    if arity > 1:
        return {line: _list_of_values(sheet, cell, line, arity) for line, cell in cells.items()}
    is_closed = not arity or bool(output.types)
    values = ValueReader(sheet, place, derived if arity else (False, True), is_closed).read()
    # A decimal may be rounded, and a float stands for the answer nearest to it.
    for cell, value in values.items():
        if isinstance(value, Fraction) and "/" not in cell:
            values[cell] = float(value)
    return {line: values.get(cell) for line, cell in cells.items()}


def _list_of_values(sheet: Sheet, cell: str, line: int, arity: int) -> Any:
    if columns.is_missing_mark(cell):
        return None
    parts = value_in(cell if cell[0] == "[" else f"[{cell.strip('()')}]")
    if isinstance(parts, tuple) and len(parts) == arity:
        return parts
    sheet.add_problem(line, f"expected the answer as a list of {arity} values, got `{cell}`")
    return None


def concepts_in(
    sheet: Sheet, feeds: Mapping[str, Feed], samples: Sequence[Sample]
) -> dict[int, Known]:
    """Return the concept labels of each row that has some, by line."""
    found: dict[int, Known] = {}
    for feed in (feed for feed in feeds.values() if isinstance(feed, NetworkFeed)):
        for position, place in _concept_columns(sheet, feed).items():
            numbers = class_numbers(sheet, place, feed.declared.classes)
            for sample in samples:
                if (number := numbers.get(sheet.rows[sample.line][place])) is None:
                    continue
                count = _index_count(feed, sample)
                if position < count:
                    own = found.setdefault(sample.line, {})
                    own.setdefault(feed.name, [UNKNOWN] * count)[position] = number
                else:
                    cause = "is filled, but the cell that it describes is empty"
                    sheet.add_problem(sample.line, f"`{sheet.table.header[place]}` {cause}")
    return found


def _index_count(feed: NetworkFeed, sample: Sample) -> int:
    if feed.is_whole:
        return math.prod(len(axis or ()) for axis in feed.declared.axes)
    return len(sample.cells[feed.name])


def label_columns(sheet: Sheet, feed: NetworkFeed) -> list[str]:
    """Return the name of the column that would label each index. A story's keys have none."""
    name, columns = header_key(feed.name), sheet.columns
    if feed.declared.key_types:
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
    taken = {sheet.label_place, *(place for own in columns.places.values() for place in own)}
    for place, key in enumerate(columns.keys):
        is_meant = re.fullmatch(rf"{re.escape(name)}(_[0-9]+)*{CONCEPT_ENDING}", key)
        if is_meant and key not in wanted and place not in taken:
            advice = f"expected such as `{wanted[0]}`" if wanted else "a story's keys take none"
            header = sheet.table.header[place]
            raise columns.error(f"`{header}` labels no index of `{feed.name}`; {advice}")
    places = {position: sheet.table.column(key) for position, key in enumerate(wanted)}
    return {n: place for n, place in places.items() if place is not None and place not in taken}


def with_observed(
    arguments: dict[str, Any], feeds: Mapping[str, Feed], samples: Sequence[Sample]
) -> dict[str, Any]:
    """Add the samples' concept labels to the `Reasoner`'s arguments."""
    observed: dict[str, Tensor] = {}
    for name in dict.fromkeys(name for sample in samples for name in sample.known or ()):
        logits = arguments[name]
        shape = logits.shape[: 1 + len(feeds[name].declared.axes)]
        count = math.prod(shape[1:])
        rows = [list((sample.known or {}).get(name, ())) for sample in samples]
        padded = [own + [UNKNOWN] * (count - len(own)) for own in rows]
        observed[name] = torch.tensor(padded).reshape(shape).to(logits.device)
    return arguments | {"observed": observed} if observed else arguments
