"""Inputs whose network reads several columns: numbers, dates, categories, texts and pictures."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from .... import Error
from ...._plugin.files import columns
from ...._plugin.programs import Input
from ...networks._columns import PART_WIDTH, ColumnReader
from ..columns import Series, series_of
from ..scaling import Scaling, with_cycles
from ..sheet import Sheet
from ..survey import CATEGORY, DATE, NUMBER, column_kind, habit_of
from ..values import floats
from .base import Cells, Maker, NetworkFeed, Stored
from .cells import CELL_FEEDS

_WHOLE_FLOAT = re.compile(r"(-?[0-9]+)\.0")


@dataclass(frozen=True, slots=True)
class Features:
    """One cell of each column.

    Attributes:
        numbers: Of the numbers and the dates, as doubles. NaN is missing.
        parts: The texts and the files. None is missing.
    """

    numbers: bytes
    categories: tuple[str, ...]
    parts: tuple[Any, ...]
    written: tuple[str, ...] = field(compare=False)


class FeatureFeed(NetworkFeed):
    """`stored` ends with an entry for each column, and then the scaling.

    A column of texts or files is read by a feed of its own, whose `stored` is that entry.
    """

    kind = "columns"

    def __init__(self, declared: Input, stored: Stored) -> None:
        super().__init__(declared, stored)
        self.kinds: list[str] = [entry[0] for entry in stored[3]]
        self.parts = {
            number: CELL_FEEDS[entry[0]](_reading_only(declared, self.series[number]), entry)
            for number, entry in enumerate(stored[3])
            if entry[0] in CELL_FEEDS
        }
        self.scaling = Scaling(**stored[4])

    @classmethod
    def survey(cls, declared: Input, sheet: Sheet) -> Stored:
        all_series, entries = series_of(declared), list[Stored]()
        for series in all_series:
            places = sheet.columns.places[series]
            if (kind := column_kind(sheet, places)) in CELL_FEEDS:
                entries.append(CELL_FEEDS[kind].survey(_reading_only(declared, series), sheet))
            else:
                entries.append((kind, "" if kind == CATEGORY else habit_of(sheet, places, kind)))
        if len({sheet.columns.is_whole(series) for series in all_series}) > 1:
            raise sheet.columns.error(f"only some columns of `{declared.name}` have numbers")
        return cls.kind, (), sheet.columns.is_whole(all_series[0]), tuple(entries), {}

    def read(self, sheet: Sheet) -> dict[int, Cells]:
        places = self._places(sheet)
        if len(set(map(len, places))) > 1:
            expected = f"expected as many columns for each of {', '.join(self.declared.sources)}"
            raise sheet.columns.error(expected)
        by_index = [self._features(sheet, own) for own in zip(*places, strict=True)]
        found = {}
        for line in sheet.rows:
            if all(line in features for features in by_index):
                cells = found[line] = [features[line] for features in by_index]
                # Empty cells at the end make a shorter sample. Any others are filled in.
                while len(cells) > 1 and None in self.declared.axes and _is_empty(cells[-1]):
                    cells.pop()
        return found

    def _features(self, sheet: Sheet, places: Sequence[int]) -> dict[int, Features]:
        """Read one column of each series."""
        numbers, categories, parts, bad = list[Any](), list[Any](), list[Any](), set[int]()
        for number, (kind, place) in enumerate(zip(self.kinds, places, strict=True)):
            cells, reading = sheet.cells([place]), self._reading(sheet, number, place)
            if not all(map(reading.__contains__, cells)):
                bad.update(line for line, row in sheet.rows.items() if row[place] not in reading)
            if kind in (NUMBER, DATE):
                values = np.array([reading.get(cell, math.nan) for cell in cells])
                numbers += with_cycles(values) if kind == DATE else [values]
            else:
                (categories if kind == CATEGORY else parts).append(list(map(reading.get, cells)))
        table = np.array(numbers).reshape(len(numbers), len(sheet.rows)).T
        return {
            line: Features(
                table[n].tobytes(),
                tuple(column[n] for column in categories),
                tuple(column[n] for column in parts),
                tuple(row[place] for place in places),
            )
            for n, (line, row) in enumerate(sheet.rows.items())
            if line not in bad
        }

    def _reading(self, sheet: Sheet, number: int, place: int) -> dict[str, Any]:
        if number in self.parts:
            return self.parts[number].reading(sheet, [place])
        kind, habit = self.stored[3][number]
        if kind == CATEGORY:
            return {cell: _category(cell) for cell in set(sheet.cells([place]))}
        return floats(sheet, place, columns.Heading(sheet.table.header[place], kind, habit=habit))

    def fit(self, training: Sequence[Cells]) -> None:
        self.scaling = Scaling.fitted(*_tables([cell for cells in training for cell in cells]))
        self.stored = (*self.stored[:4], self.scaling.plain())

    @property
    def sharing(self) -> Hashable:
        return self.name

    def network(self, outputs: int, make: Maker, users: Sequence[Input]) -> nn.Module:
        if make.own and self.parts:
            cause = f"`{self.name}` has texts or files among its columns, which --network cannot"
            raise Error(f"{cause} read together with others; write a `Task`")
        return super().network(outputs, make, users)

    def default_network(self, outputs: int, encoder: str | None) -> nn.Module:
        readers = [part.default_network(PART_WIDTH, encoder) for part in self.parts.values()]
        return ColumnReader(self.scaling.width, outputs, readers)

    def prepare(
        self, network: nn.Module, training: Sequence[Cells], others: Sequence[Cells]
    ) -> None:
        for position, part in enumerate(self.parts.values()):
            assert isinstance(network, ColumnReader)
            own = (list(_part_of(batch, position)) for batch in (training, others))
            part.prepare(network.readers[position], *own)

    def batch(self, cells: Cells, device: torch.device, network: nn.Module) -> Any:
        features = torch.from_numpy(self.scaling.applied(*_tables(cells))).to(device)
        if not self.parts:
            return features
        assert isinstance(network, ColumnReader)
        parts = []
        for position, part in enumerate(self.parts.values()):
            rows = [row for row, cell in enumerate(cells) if cell.parts[position] is not None]
            filled = [cells[row].parts[position] for row in rows]
            parts.append((rows, rows and part.batch(filled, device, network.readers[position])))
        return features, *parts

    def identity(self, cells: Cells) -> Hashable:
        parts = enumerate(self.parts.values())
        files = (part.identity(own) for n, part in parts for own in _part_of([cells], n))
        return *((cell.numbers, cell.categories) for cell in cells), *files

    def digest(self, batch: Sequence[Cells]) -> bytes:
        parts = enumerate(self.parts.values())
        return b"".join(part.digest(list(_part_of(batch, n))) for n, part in parts)

    def column_kinds(self) -> dict[str, str]:
        kinds = {series.name: kind for series, kind in zip(self.series, self.kinds, strict=True)}
        for part in self.parts.values():
            kinds |= part.column_kinds()
        return kinds

    def show_cell(self, cell: Features) -> Any:
        shown = list[Any](cell.written)
        for (number, part), own in zip(self.parts.items(), cell.parts, strict=True):
            shown[number] = "" if own is None else part.show_cell(own)
        return {series.name: each for series, each in zip(self.series, shown, strict=True)}


def _reading_only(declared: Input, series: Series) -> Input:
    return replace(declared, sources=(series.name,))


def _category(cell: str) -> str:
    """Letter case does not matter, nor the `.0` that pandas adds in a column with a gap."""
    if columns.is_missing_mark(cell):
        return ""
    whole = _WHOLE_FLOAT.fullmatch(cell)
    return whole[1] if whole else " ".join(unicodedata.normalize("NFKC", cell).casefold().split())


def _is_empty(cell: Features) -> bool:
    return all(map(columns.is_missing_mark, cell.written))


def _tables(cells: Sequence[Features]) -> tuple[Any, list[tuple[str, ...]]]:
    numbers = np.frombuffer(b"".join(cell.numbers for cell in cells))
    shape = len(cells), len(numbers) // len(cells)
    return numbers.reshape(shape), [cell.categories for cell in cells]


def _part_of(batch: Sequence[Cells], position: int) -> Iterator[Cells]:
    """Yield the filled cells of one column of texts or files, for each row."""
    for cells in batch:
        yield [cell.parts[position] for cell in cells if cell.parts[position] is not None]
