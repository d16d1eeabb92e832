"""Finds the columns that feed each input, and the column of labels."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import count
from typing import Any, NamedTuple

from ... import DeclaredInput, Error
from ..._tables.headings import header_key
from ..._tables.tables import Table

# How alike a column's name must be to that of an absent one, to be taken for a misspelling of it.
_LIKE_A_TRAINED_COLUMN, _LIKE_THE_NEXT_COLUMN = 0.65, 0.8
CONCEPT_ENDING = "_label"


class Series(NamedTuple):
    """The column `NAME` or, for an input with an index, `NAME_0`, `NAME_1` and so on."""

    name: str
    axes: tuple[tuple[Any, ...] | None, ...] = ()
    is_given: bool = False


def series_of(declared: DeclaredInput) -> list[Series]:
    """Return what an input reads: the columns after `from`, or else those of its own name."""
    is_given = declared.kind == "given"
    # A story holds all its keys, and each of several columns is one index of a `given` input.
    has_no_numbers = declared.is_keyed or (is_given and len(declared.sources) > 1)
    axes = () if has_no_numbers else declared.axes
    return [Series(name, axes, is_given) for name in declared.sources or [declared.name]]


def missing_columns(
    wanted: Iterable[Series], label_names: Sequence[str], keys: Sequence[str]
) -> list[str]:
    """Name the columns that a row would lack as the header."""
    missing = []
    for name, axes, _ in wanted:
        spellings = [f"{name}_0", f"{name}_1", name] if axes else [name]
        if not any(header_key(spelling) in keys for spelling in spellings):
            missing.append(spellings[0])
    if label_names and not any(header_key(name) in keys for name in label_names):
        missing.append(label_names[0])
    return missing


class ColumnPlaces:
    """Places in a table's header. `trained` is the header that the run was trained with, if any."""

    def __init__(self, table: Table, wanted: Sequence[Series], trained: Sequence[str]) -> None:
        self.table, self.trained = table, trained
        self.keys = list(map(header_key, table.header))
        self._names = {header_key(series.name) for series in wanted}
        self._numbered = {series: self._numbered_columns(series) for series in wanted}
        self.places = {series: self._places(series) for series in wanted}

    def labels(self, names: Mapping[str, Sequence[str]]) -> dict[str, int]:
        """Return the column of each output that has one, under one of its names."""
        found = {}
        for output, own in names.items():
            if named := {place for place in map(self.table.column, own) if place is not None}:
                found[output] = self._label(own, named)
        return found

    def _label(self, names: Sequence[str], named: set[int]) -> int:
        fed = {place for places in self.places.values() for place in places}
        found = sorted(named - fed)
        if not found:
            header = self.table.header[min(named)]
            advice = "name the column of answers with --label"
            raise self.error(f"no column `{names[0]}`, and an input reads `{header}`; {advice}")
        if len(found) > 1:
            first, second = (self.table.header[place] for place in found)
            advice = "rename one, or choose with --label"
            raise self.error(f"both `{first}` and `{second}` would be the label; {advice}")
        return found[0]

    def is_whole(self, series: Series) -> bool:
        """Whether one cell stands for all the indices, as a picture does for its labels."""
        is_alone = self.keys[self.places[series][0]] == header_key(series.name)
        return is_alone and None not in series.axes and not series.is_given

    def _numbered_columns(self, series: Series) -> dict[int, int]:
        """Return the place of `NAME_0`, `NAME_1` and so on, by their numbers."""
        found: dict[int, int] = {}
        name = series.name
        for place, key in enumerate(self.keys if series.axes else ()):
            match = re.fullmatch(rf"{re.escape(header_key(name))}_([0-9]{{1,9}})", key)
            if match and key not in self._names and found.setdefault(int(match[1]), place) != place:
                raise self.error(f"two columns are called `{name}_{int(match[1])}`; rename one")
        return found

    def _places(self, series: Series) -> list[int]:
        name, numbered = series.name, self._numbered[series]
        alone, is_sequence = self.table.column(name), None in series.axes
        if alone is not None and 0 not in numbered and not is_sequence:
            numbered = {}
        if len(series.axes) > 1 and (numbered or is_sequence or series.is_given):
            raise Error(f"`{name}` has several indices, which columns cannot feed; write a `Task`")
        if not numbered:
            if alone is None:
                raise self.error(f"no column `{name}`")
            if is_sequence:
                self._refuse_misspelling(f"{name}_1", 0)
            return [alone]
        is_from_0 = 0 in numbered or alone is not None or header_key(f"{name}_0") in self.trained
        first = 0 if is_from_0 else 1
        absent = next(number for number in count(first) if number not in numbered)
        self._refuse_misspelling(f"{name}_{absent}", first)
        if not is_from_0:
            self._refuse_misspelling(f"{name}_0", first)
        if not is_from_0 and len(numbered) == 1 and not self.trained:
            raise self.error(f"no column `{name}_0`")
        if absent < max(numbered):
            raise self.error(f"no column `{name}_{absent}`")
        return [numbered[number] for number in range(first, absent)]

    def _refuse_misspelling(self, absent: str, first: int) -> None:
        """Without its column, each sample would silently be shorter."""
        wanted = header_key(absent)
        fed = {place for numbered in self._numbered.values() for place in numbered.values()}
        known = {*self.trained, *self._names}
        for place, key in enumerate(self.keys):
            if place in fed or key in known or key.endswith(CONCEPT_ENDING):
                continue
            likeness = SequenceMatcher(None, key, wanted).ratio()
            if wanted in self.trained:
                is_misspelt = likeness >= _LIKE_A_TRAINED_COLUMN
            else:
                stem = key.rstrip("0123456789")
                is_next = key[len(stem) :] == wanted.rpartition("_")[2]
                is_another_series = f"{stem}{first}" in self.keys
                is_misspelt = (
                    likeness >= _LIKE_THE_NEXT_COLUMN and is_next and not is_another_series
                )
            if is_misspelt:
                cause = f"no input reads the column `{self.table.header[place]}`"
                raise self.error(f"{cause}; did you mean `{absent}`? If not, rename it")

    def error(self, cause: str) -> Error:
        return self.table.error(self.table.last_skipped, cause)
