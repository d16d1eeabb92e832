"""Turns numbers, dates and categories into features, by what the training rows showed."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from ..._tables.words import is_missing_mark
from .tails import Labelling, Ramp, ramps_in, tails_of
from .values import TRUTHS

_REACH = 3.0  # a scaled number approaches this and never passes it, so no outlier rules a row
_MOST_CATEGORIES, _LEAST_ROWS = 1_000, 2
_CYCLES = (365.2425, 7.0, 1.0)  # in days
_WHOLE_FLOAT = re.compile(r"(-?[0-9]+)\.0")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?(e[-+]?[0-9]{1,3})?")


def with_cycles(days: Any) -> list[Any]:
    """Return a column of dates, and where each stands in its year, its week and its day."""
    angles = [2 * math.pi * (days % length) / length for length in _CYCLES]
    return [days, *(wave(angle).round(9) for angle in angles for wave in (np.sin, np.cos))]


def category_in(cell: str) -> str:
    """Letter case does not matter, nor the `.0` that pandas adds in a column with a gap."""
    if is_missing_mark(cell):
        return ""
    whole = _WHOLE_FLOAT.fullmatch(cell)
    return whole[1] if whole else " ".join(unicodedata.normalize("NFKC", cell).casefold().split())


class Categories:
    """Those of a column that have a feature. Another spelling of just one of them counts as it."""

    def __init__(self, names: Sequence[str]) -> None:
        self._places = {name: place for place, name in enumerate(names)}
        truths = Counter(TRUTHS.get(name) for name in names if name)
        # One further category, such as `unknown`, is fine beside both of yes and no.
        self._is_yes_or_no = not truths[None] or (truths[None] == 1 and len(truths) == 3)
        self._by_meaning: dict[Hashable, int | None] = {}
        for name, place in self._places.items():
            meaning = self._meaning(name)
            self._by_meaning[meaning] = None if meaning in self._by_meaning else place

    def place_of(self, name: str) -> int | None:
        if name in self._places:
            return self._places[name]
        return self._by_meaning.get(self._meaning(name))

    def _meaning(self, name: str) -> Hashable:
        """Return what is left of a cell after pandas or a spreadsheet has read it."""
        if self._is_yes_or_no and name in TRUTHS:
            return TRUTHS[name]
        if name == "none":
            return ""
        return Decimal(name) if _NUMBER.fullmatch(name) else name


@dataclass(frozen=True)
class Scaling:
    """A missing number becomes its column's median. A rare or new category sets no feature.

    Attributes:
        centres: Each column's median.
        factors: One over its spread, or 0 if it never varied.
        gaps: The columns in which a number was missing. A feature tells when it is.
        categories: For each column of those, the ones that have a feature.
        ramps: Where the labels change in a long tail. A feature for each tells apart what the
            column's own flattens.
    """

    centres: Sequence[float] = ()
    factors: Sequence[float] = ()
    gaps: Sequence[int] = ()
    categories: Sequence[Sequence[str]] = ()
    ramps: Sequence[Ramp] = ()

    @classmethod
    def fitted(
        cls, numbers: Any, categories: Sequence[Sequence[str]], labelling: Labelling
    ) -> "Scaling":
        centres, factors, tails = [], [], []
        for column in numbers.T:
            known = column[~np.isnan(column)]
            least, low, median, high, most = np.quantile(
                known if len(known) else [0.0], [0, 0.25, 0.5, 0.75, 1]
            ).tolist()
            spread = high - low or (most - least) / 2
            centres.append(median)
            factors.append(1 / spread if spread > 1e-300 else 0.0)
            # Where most numbers are equal, such as 0, the others have no spread to be measured in.
            reach = _REACH if high > low else 0.0
            tails.append(tails_of(_scaled(known, median, factors[-1]), reach))
        scaled = _scaled(numbers, np.array(centres), np.array(factors))
        ramps = ramps_in(numbers, scaled, tails, labelling)
        gaps = np.flatnonzero(np.isnan(numbers).any(0)).tolist()
        common = (
            Counter(own).most_common(_MOST_CATEGORIES) for own in zip(*categories, strict=True)
        )
        kept = [sorted(name for name, count in own if count >= _LEAST_ROWS) for own in common]
        return cls(centres, factors, gaps, kept, ramps)

    @cached_property
    def finders(self) -> list[Categories]:
        return list(map(Categories, self.categories))

    @property
    def width(self) -> int:
        return sum(map(len, [self.centres, self.gaps, self.ramps, *self.categories]))

    def applied(self, numbers: Any, categories: Sequence[Sequence[str]]) -> Any:
        """Return `[rows, width]`."""
        scaled = _scaled(numbers, np.array(self.centres), np.array(self.factors))
        columns, starts, ends = np.array(self.ramps).reshape(-1, 3).T
        risen = ((scaled[:, columns.astype(int)] - starts) / (ends - starts)).clip(0, 1)
        firsts = list(accumulate(map(len, self.categories), initial=0))
        marks = np.zeros((len(numbers), firsts.pop()))
        for row, names in enumerate(categories if firsts else ()):
            for first, finder, name in zip(firsts, self.finders, names, strict=True):
                if (place := finder.place_of(name)) is not None:
                    marks[row, first + place] = 1
        flattened, is_missing = scaled / np.hypot(1, scaled / _REACH), np.isnan(numbers)
        parts = [flattened, is_missing[:, list(self.gaps)], marks, _REACH * risen]
        return np.hstack(parts, dtype=np.float32)


def _scaled(numbers: Any, centres: Any, factors: Any) -> Any:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.nan_to_num((numbers - centres) * factors).clip(-1e100, 1e100)
