"""Reads the table of samples: which columns feed which input, and each row's cells and label."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from ... import Error
from ..._engine.plugin import (
    Column,
    Input,
    Program,
    Table,
    did_you_mean,
    header_key,
    show_some,
    value_in,
)
from .columns import Columns, missing_columns

PICTURE, FEATURES, TEXT = "picture", "features", "text"
SPLITS = {"train": 0, "training": 0, "valid": 1, "validation": 1, "val": 1, "dev": 1, "test": 2}
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_MOST_SHOWN = 20


@dataclass(frozen=True)
class Sample:
    """By input: the filled cells, or for a `given` input their class indices."""

    line: int = field(compare=False)
    cells: dict[str, list[Any]]

    @property
    def size(self) -> int:
        return sum(map(len, self.cells.values()))


def kind_of(cell: str) -> str:
    ending = cell.lower()
    return PICTURE if ending.endswith(_PICTURES) else FEATURES if ending.endswith(".npy") else TEXT


def fed_inputs(program: Program) -> dict[str, Input]:
    return {name: each for name, each in program.inputs.items() if each.kind in ("neural", "given")}


class Sheet:
    """Problems are gathered, so that one run reports every bad row."""

    def __init__(
        self, path: Path, program: Program, is_labelled: bool, trained: Sequence[str]
    ) -> None:
        if program.output is None:
            raise Error(f"{program.parsed.main.name} has no `output`, so it has no answer to learn")
        if program.facts:
            name = next(iter(program.facts))
            raise Error(
                f"a table cannot hold the facts `{name}`; give them with --facts {name}=FILE"
            )
        self.output, self.inputs = program.output, fed_inputs(program)
        self.label_names = ["answer", self.output.predicate.name] if is_labelled else []
        missing = partial(missing_columns, self.inputs, self.label_names)
        self.table = Table(path).with_header(missing, pads=True)
        self.problems: list[tuple[int, str]] = []
        self.columns = Columns(self.table, self.inputs, trained)
        self.rows, self.samples, self._values = [], list[Sample](), Column()
        for line, cells in self.table:
            with self.checking(line):
                own = {name: self._cells(name, cells) for name in self.inputs}
                self.samples.append(Sample(line, own))
                self.rows.append(cells)
        if not self.samples and not self.problems:
            raise Error(f"{path} has no rows below its header")

    def _cells(self, name: str, row: list[str]) -> list[Any]:
        declared, places = self.inputs[name], self.columns.places[name]
        cells = list(takewhile(bool, (row[place] for place in places)))
        least = (
            1
            if None in declared.axes or self.columns.is_whole(name)
            else len(next(iter(declared.axes), "x") or ())
        )
        if len(cells) < len(places) and (
            len(cells) < least or any(row[p] for p in places[len(cells) :])
        ):
            raise Error(f"`{self.table.header[places[len(cells)]]}` is empty")
        if None not in declared.axes and len(cells) != least:
            raise Error(f"expected {least} cells for `{name}`, got {len(cells)}")
        if declared.kind != "given":
            return cells
        classes = declared.classes or (False, True)
        return [classes.index(self._member(cell, classes, f"`{name}`")) for cell in cells]

    def _member(self, cell: str, members: Sequence[Any], what: str) -> Any:
        value: Any
        if isinstance(members[0], bool):
            value = _BOOLEANS.get(cell.lower())
        else:
            value = next((v for v in (cell, self._value(cell)) if v in members), None)
            alike = (
                [m for m in members if header_key(m) == header_key(cell)] if value is None else []
            )
            value = alike[0] if len(alike) == 1 else value
        if value is None:
            advice = did_you_mean(cell, [member for member in members if isinstance(member, str)])
            raise Error(f"expected {what} to be one of {show_some(members)}, got `{cell}`{advice}")
        return value

    def _value(self, cell: str) -> Any:
        is_spelt = re.fullmatch(r"\[.*\]|\w+\(.*\)|-?\d+/\d+|'.*'", cell)
        value = value_in(cell) if is_spelt else None
        return self._values[cell] if value is None else value

    def labels(self) -> list[Any]:
        """Return each sample's answer, or None if it has none or a bad one."""
        place = self.columns.label(self.label_names)
        found: list[Any] = [None] * len(self.samples)
        for number, (sample, row) in enumerate(zip(self.samples, self.rows, strict=True)):
            with self.checking(sample.line):
                found[number] = self._label(row[place]) if row[place] else None
        if doubt := self._values.ambiguity():
            pairs = zip(self.samples, self.rows, strict=True)
            self.problems.append((next(s.line for s, row in pairs if doubt[0] in row), doubt[1]))
        return found

    def _label(self, cell: str) -> Any:
        arity, types = self.output.predicate.arity, self.output.types
        if not arity:
            return self._member(cell, (False, True), "the answer")
        if arity > 1:
            parts = value_in(cell if cell[0] == "[" else f"[{cell.strip('()')}]")
            if not isinstance(parts, tuple) or len(parts) != arity:
                raise Error(f"expected the answer as a list of {arity} values, got `{cell}`")
            return parts
        value = self._member(cell, types[0], "the answer") if types else self._value(cell)
        # A decimal may be rounded, and a float stands for the answer nearest to it.
        return float(value) if isinstance(value, Fraction) and "/" not in cell else value

    def splits(self) -> list[int | None]:
        """Return each sample's place among training, validation and test, if the table says."""
        place, found = self.table.column("split"), list[int | None]()
        for sample, row in zip(self.samples, self.rows, strict=True):
            found.append(None if place is None else SPLITS.get(row[place].lower()))
            if place is not None and row[place] and found[-1] is None:
                cause = f"expected `split` to be train, valid or test, got `{row[place]}`"
                self.problems.append((sample.line, cause))
        return found

    def commonest_kind(self, name: str) -> str:
        kinds = Counter(kind_of(cell) for sample in self.samples for cell in sample.cells[name])
        return max(kinds, key=kinds.__getitem__, default=TEXT)

    @contextmanager
    def checking(self, line: int) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self.problems.append((line, str(error)))

    def raise_problems(self) -> None:
        if problems := sorted(set(self.problems)):
            lines = [str(self.table.error(*problem)) for problem in problems[:_MOST_SHOWN]]
            more = [f"and {len(problems) - _MOST_SHOWN:,} more"] * (len(problems) > _MOST_SHOWN)
            count = f"{len(problems):,} problem{'s' * (len(problems) > 1)}"
            raise Error("\n".join([f"the table has {count}:", *lines, *more]))
