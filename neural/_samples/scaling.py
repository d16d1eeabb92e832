"""Turns numbers, dates and categories into features, by what the training rows showed."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

_REACH = 3.0  # a scaled number approaches this and never passes it, so no outlier rules a row
_MOST_CATEGORIES, _LEAST_ROWS = 1_000, 2
_CYCLES = (365.2425, 7.0, 1.0)  # in days


def with_cycles(days: Any) -> list[Any]:
    """Return a column of dates, and where each stands in its year, its week and its day."""
    angles = [2 * math.pi * (days % length) / length for length in _CYCLES]
    return [days, *(wave(angle).round(9) for angle in angles for wave in (np.sin, np.cos))]


class Scaling:
    """A missing number becomes its column's median. A rare or new category sets no feature.

    Attributes:
        centres: Each column's median.
        factors: One over its spread, or 0 if it never varied.
        gaps: The columns in which a number was missing. A feature tells when it is.
        categories: For each column of those, the ones that have a feature.
    """

    def __init__(
        self,
        centres: Sequence[float] = (),
        factors: Sequence[float] = (),
        gaps: Sequence[int] = (),
        categories: Sequence[Sequence[str]] = (),
    ) -> None:
        self.centres, self.factors = np.array(centres), np.array(factors)
        self.gaps, self.categories = list(gaps), list(map(list, categories))
        self.width = len(centres) + len(gaps)
        self._places = []
        for names in categories:
            self._places.append({name: place for place, name in enumerate(names, self.width)})
            self.width += len(names)

    @classmethod
    def fitted(cls, numbers: Any, categories: Sequence[Sequence[str]]) -> "Scaling":
        centres, factors = [], []
        for column in numbers.T:
            known = column[~np.isnan(column)]
            least, low, median, high, most = np.quantile(
                known if len(known) else [0.0], [0, 0.25, 0.5, 0.75, 1]
            ).tolist()
            spread = high - low or (most - least) / 2
            centres.append(median)
            factors.append(1 / spread if spread > 1e-300 else 0.0)
        gaps = np.flatnonzero(np.isnan(numbers).any(0)).tolist()
        common = (
            Counter(own).most_common(_MOST_CATEGORIES) for own in zip(*categories, strict=True)
        )
        kept = [sorted(name for name, count in own if count >= _LEAST_ROWS) for own in common]
        return cls(centres, factors, gaps, kept)

    def plain(self) -> dict[str, Any]:
        numbers = {"centres": self.centres.tolist(), "factors": self.factors.tolist()}
        return numbers | {"gaps": self.gaps, "categories": self.categories}

    def applied(self, numbers: Any, categories: Sequence[Sequence[str]]) -> Any:
        """Return `[rows, width]`."""
        features, count = np.zeros((len(numbers), self.width), np.float32), len(self.centres)
        with np.errstate(over="ignore"):
            scaled = np.nan_to_num((numbers - self.centres) * self.factors).clip(-1e6, 1e6)
        features[:, :count] = scaled / np.hypot(1, scaled / _REACH)
        features[:, count : count + len(self.gaps)] = np.isnan(numbers[:, self.gaps])
        for row, names in enumerate(categories if self._places else ()):
            pairs = zip(self._places, names, strict=True)
            features[row, [places[name] for places, name in pairs if name in places]] = 1
        return features
