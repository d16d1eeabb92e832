"""`given` inputs, whose cells are classes or numbers."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .... import Error
from ...._tables.headings import Heading
from ..._training.concepts import classes_of, spelt
from ..sheet import Sheet
from ..survey import NUMBER
from ..values import class_numbers, floats
from .base import Cells, Feed


class GivenFeed(Feed):
    def _places(self, sheet: Sheet) -> list[int]:
        places = [place for series in self.series for place in sheet.columns.places[series]]
        self._require_a_column_for_each_index(sheet, len(places))
        return places

    def plain_values(self, cells: Cells) -> Sequence[float | str]:
        return cells

    def _padded(self, batch: Sequence[Cells], dtype: type) -> Any:
        longest = max(1, *map(len, batch))
        padded: Any = np.array([cells + [0] * (longest - len(cells)) for cells in batch], dtype)
        return padded if self.declared.axes else padded[:, 0]

    def show(self, cells: Cells, position: int | None = None) -> Any:
        return ", ".join(map(self._spelt, cells if position is None else [cells[position]]))

    def _spelt(self, cell: Any) -> str:
        return "" if math.isnan(cell) else str(cell).removesuffix(".0")


class ClassFeed(GivenFeed):
    """It keeps the place of each cell among the classes."""

    kind = "given class"

    def read(self, sheet: Sheet) -> dict[int, Cells]:
        places = self._places(sheet)
        readings = [class_numbers(sheet, place, self.declared) for place in places]
        return self._by_line(sheet, places, readings)

    def argument(self, batch: Sequence[Cells], like: Tensor) -> Any:
        return torch.from_numpy(self._padded(batch, np.int64)).to(like.device)

    def _spelt(self, cell: Any) -> str:
        return spelt(classes_of(self.declared)[cell])


class NumberFeed(GivenFeed):
    """An empty cell is a missing number, unless it ends an input of any length."""

    kind = "given number"

    def read(self, sheet: Sheet) -> dict[int, Cells]:
        places, role, header = self._places(sheet), self._role(), sheet.table.header
        sheet.settle(role, NUMBER, sheet.cells(places))
        readings = [floats(sheet, role, Heading(header[p], NUMBER), sheet.lined(p)) for p in places]
        return self._by_line(sheet, places, readings)

    def _filled(self, sheet: Sheet, places: Sequence[int], cells: Cells) -> Cells:
        while None in self.declared.axes and cells and math.isnan(cells[-1]):
            cells.pop()
        for cell in cells:
            if isinstance(cell, int) and int(np.longdouble(str(cell))) != cell:
                raise Error(f"{cell} in `{self.name}` has more digits than a `given` number holds")
        return cells

    def argument(self, batch: Sequence[Cells], like: Tensor) -> Any:
        """The rules read numbers on the host, each as the shortest decimal at its precision."""
        if not any(isinstance(cell, int) for cells in batch for cell in cells):
            return self._padded(batch, np.float64)
        return self._padded([list(map(str, cells)) for cells in batch], str).astype(np.longdouble)

    def identity(self, cells: Cells) -> Hashable:
        return tuple(map(str, cells))
