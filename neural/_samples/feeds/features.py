"""Inputs whose network reads several columns: numbers, dates, categories, texts and pictures."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from .... import DeclaredInput, Error
from ...._tables.headings import Heading
from ...._tables.words import is_missing_mark
from ...networks._columns import PART_WIDTH, ColumnReader
from ..columns import Series, series_of
from ..options import TableOptions
from ..scaling import Scaling, category_in, with_cycles
from ..sheet import Sheet
from ..survey import CATEGORY, DATE, NUMBER, are_truths, column_kind
from ..tails import Labelling
from ..values import TRUTHS, floats
from .base import Cells, NetworkFeed
from .cells import CELL_FEEDS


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


@dataclass(eq=False)
class FeatureFeed(NetworkFeed):
    """A column of texts or files is read by a feed of its own, which is one of its `parts`.

    Attributes:
        columns: The `kind` of each, with the state of any such feed. One of numbers that
            `is_flag` had just 0 and 1, so it also takes false and true.
        scaling: The fields of its `Scaling`.
    """

    kind = "columns"

    columns: Sequence[Mapping[str, Any]] = ()
    scaling: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.kinds: list[str] = [column["kind"] for column in self.columns]
        self.parts = {
            n: CELL_FEEDS[kind].restored(_reading_only(self.declared, self.series[n]), column)
            for n, (kind, column) in enumerate(zip(self.kinds, self.columns, strict=True))
            if kind in CELL_FEEDS
        }
        self._scaling = Scaling(**self.scaling)

    @classmethod
    def surveyed(cls, declared: DeclaredInput, sheet: Sheet) -> Self:
        all_series, columns = series_of(declared), []
        for series in all_series:
            places = sheet.columns.places[series]
            if (kind := column_kind(sheet, places)) in CELL_FEEDS:
                part = CELL_FEEDS[kind].surveyed(_reading_only(declared, series), sheet)
                columns.append(part.state())
            else:
                is_flag = kind == NUMBER and are_truths(sheet.cells(places))
                columns.append({"kind": kind, "is_flag": is_flag})
        if len({sheet.columns.is_whole(series) for series in all_series}) > 1:
            raise sheet.columns.error(f"only some columns of `{declared.name}` have numbers")
        return cls(declared, sheet.columns.is_whole(all_series[0]), columns)

    def read(self, sheet: Sheet) -> dict[int, Cells]:
        places = self._places(sheet)
        if len(set(map(len, places))) > 1:
            expected = f"expected as many columns for each of {', '.join(self.declared.sources)}"
            raise sheet.columns.error(expected)
        for number, own in enumerate(places):
            sheet.settle(self._role(number), self.kinds[number], sheet.cells(own))
        by_index = [self._features(sheet, own) for own in zip(*places, strict=True)]
        found = {}
        for line in sheet.good_rows():
            cells = found[line] = [features[line] for features in by_index]
            # Empty cells at the end make a shorter sample. Any others are filled in.
            while len(cells) > 1 and None in self.declared.axes and _is_empty(cells[-1]):
                cells.pop()
        return found

    def _features(self, sheet: Sheet, places: Sequence[int]) -> dict[int, Features]:
        """Read one column of each series."""
        numbers, categories, parts = list[Any](), list[Any](), list[Any]()
        for number, (kind, place) in enumerate(zip(self.kinds, places, strict=True)):
            cells, reading = sheet.cells([place]), self._reading(sheet, number, place)
            if kind in (NUMBER, DATE):
                values = np.array([reading.get(cell, math.nan) for cell in cells], float)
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
        }

    def _reading(self, sheet: Sheet, number: int, place: int) -> dict[str, Any]:
        if number in self.parts:
            return self.parts[number].reading(sheet, [place])
        kind, cells = self.kinds[number], sheet.lined(place)
        if kind == CATEGORY:
            return self._categories(sheet, number, place)
        truths = {}
        if self.columns[number]["is_flag"]:
            truths = {c: float(TRUTHS[c.lower()]) for _, c in cells if c.lower() in TRUTHS}
            cells = [(line, cell) for line, cell in cells if cell not in truths]
        heading = Heading(sheet.table.header[place], kind)
        return truths | floats(sheet, self._role(number), heading, cells)

    def _categories(self, sheet: Sheet, number: int, place: int) -> dict[str, str]:
        """Once it is fitted, it remarks on each row whose category has no feature."""
        found = {cell: category_in(cell) for cell in set(sheet.cells([place]))}
        if self.scaling:
            finder = self._scaling.finders[self.kinds[:number].count(CATEGORY)]
            new = {cell for cell, name in found.items() if name and finder.place_of(name) is None}
            for line, cell in sheet.lined(place):
                if cell in new:
                    category = f"`{cell[:60]}` in the column `{sheet.table.header[place]}`"
                    remark = f"{category} is a new category, which the network has not learnt"
                    sheet.remarks.setdefault(line, []).append(remark)
        return found

    def fit(self, training: Sequence[Cells], labelling: Labelling) -> None:
        by_cell = labelling.repeated(list(map(len, training)))
        tables = _tables([cell for cells in training for cell in cells])
        self._scaling = Scaling.fitted(*tables, by_cell)
        self.scaling = asdict(self._scaling)

    def plain_values(self, cells: Cells) -> Sequence[float | str]:
        return [*np.frombuffer(cells[0].numbers).tolist(), *cells[0].categories]

    def network(
        self, outputs: int, options: TableOptions, users: Sequence[DeclaredInput]
    ) -> nn.Module:
        if options.make_network and self.parts:
            cause = f"`{self.name}` has texts or files among its columns, which --network cannot"
            raise Error(f"{cause} read together with others; write a `Task`")
        return super().network(outputs, options, users)

    def default_network(self, outputs: int, encoder: str | None) -> nn.Module:
        readers = [part.default_network(PART_WIDTH, encoder) for part in self.parts.values()]
        return ColumnReader(self._scaling.width, outputs, readers)

    def prepare(
        self, network: nn.Module, training: Sequence[Cells], others: Sequence[Cells]
    ) -> None:
        for position, part in enumerate(self.parts.values()):
            assert isinstance(network, ColumnReader)
            own = (list(_part_of(batch, position)) for batch in (training, others))
            part.prepare(network.readers[position], *own)

    def batch(self, cells: Cells, device: torch.device, network: nn.Module) -> Any:
        features = torch.from_numpy(self._scaling.applied(*_tables(cells))).to(device)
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


def _reading_only(declared: DeclaredInput, series: Series) -> DeclaredInput:
    return replace(declared, sources=(series.name,))


def _is_empty(cell: Features) -> bool:
    return all(map(is_missing_mark, cell.written))


def _tables(cells: Sequence[Features]) -> tuple[Any, list[tuple[str, ...]]]:
    numbers = np.frombuffer(b"".join(cell.numbers for cell in cells))
    shape = len(cells), len(numbers) // len(cells)
    return numbers.reshape(shape), [cell.categories for cell in cells]


def _part_of(batch: Sequence[Cells], position: int) -> Iterator[Cells]:
    """Yield the filled cells of one column of texts or files, for each row."""
    for cells in batch:
        yield [cell.parts[position] for cell in cells if cell.parts[position] is not None]
