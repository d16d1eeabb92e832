"""`given` inputs, whose cells are classes or numbers."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch

from ...._plugin.files import columns
from ...._plugin.programs import Input
from ...._plugin.values import show
from ..columns import series_of
from ..sheet import Sheet
from ..survey import NUMBER, habit_of
from ..values import class_numbers, floats
from .base import Cells, Feed, Stored


def _places_of(declared: Input, sheet: Sheet) -> list[int]:
    return [place for series in series_of(declared) for place in sheet.columns.places[series]]


class GivenFeed(Feed):
    def _places(self, sheet: Sheet) -> list[int]:
        places = _places_of(self.declared, sheet)
        self._require_a_column_for_each_index(sheet, len(places))
        return places

    def _padded(self, batch: Sequence[Cells], dtype: type) -> Any:
        longest = max(1, *map(len, batch))
        padded: Any = np.array([cells + [0] * (longest - len(cells)) for cells in batch], dtype)
        return padded if self.declared.axes else padded[:, 0]

    def show(self, cells: Cells, position: int | None = None) -> Any:
        return ", ".join(map(self._spelt, cells if position is None else [cells[position]]))

    def _spelt(self, cell: Any) -> str:
        return "" if math.isnan(cell) else f"{cell:.15g}"


class ClassFeed(GivenFeed):
    """It keeps the place of each cell among the classes."""

    kind = "given class"

    def read(self, sheet: Sheet) -> dict[int, Cells]:
        places = self._places(sheet)
        readings = [class_numbers(sheet, place, self.declared.classes) for place in places]
        return self._by_line(sheet, places, readings)

    def argument(self, batch: Sequence[Cells], device: torch.device) -> Any:
        return torch.from_numpy(self._padded(batch, np.int64)).to(device)

    def _spelt(self, cell: Any) -> str:
        return show((self.declared.classes or ("false", "true"))[cell])


class NumberFeed(GivenFeed):
    """An empty cell is a missing number, unless it ends an input of any length."""

    kind = "given number"

    @classmethod
    def survey(cls, declared: Input, sheet: Sheet) -> Stored:
        return cls.kind, habit_of(sheet, _places_of(declared, sheet), NUMBER)

    def read(self, sheet: Sheet) -> dict[int, Cells]:
        places, header = self._places(sheet), sheet.table.header
        headings = [columns.Heading(header[p], NUMBER, habit=self.stored[1]) for p in places]
        readings = [floats(sheet, *pair) for pair in zip(places, headings, strict=True)]
        return self._by_line(sheet, places, readings)

    def _filled(self, sheet: Sheet, places: Sequence[int], cells: Cells) -> Cells:
        while None in self.declared.axes and cells and math.isnan(cells[-1]):
            cells.pop()
        return cells

    def argument(self, batch: Sequence[Cells], device: torch.device) -> Any:
        return self._padded(batch, np.float64)  # the rules read numbers on the host

    def identity(self, cells: Cells) -> Hashable:
        return tuple(map(str, cells))
