"""Reads the table of samples: which columns feed which input, and each row's cells and label."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from operator import not_
from pathlib import Path
from typing import Any

from ... import Error
from ..._engine.plugin import Input, Program, Table, columns, value_in
from .columns import Columns, missing_columns
from .values import ValueReader

PICTURE, FEATURES, TEXT = "picture", "features", "text"
SPLITS = {"train": 0, "training": 0, "valid": 1, "validation": 1, "val": 1, "dev": 1, "test": 2}
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff")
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
    if unread := [each for each in program.inputs.values() if each.awaits_data or each.sources]:
        cause = "training on a table does not read `any` indices, `number` inputs or `from`"
        raise Error(f"{unread[0].span.place}: {cause}; call a `Reasoner` from Python")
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
        self._problems: set[tuple[int, str]] = set()
        self.columns = Columns(self.table, self.inputs, trained)
        # Files that were joined repeat their header.
        header = self.table.header if self.table.width > 1 else None
        self.rows = {line: row for line, row in self.table if row != header}
        if not self.rows:
            raise Error(f"{path} has no rows below its header")
        read = {name: self._input_cells(declared) for name, declared in self.inputs.items()}
        self.samples = [
            Sample(line, {name: cells[line] for name, cells in read.items()})
            for line in self.rows
            if all(line in cells for cells in read.values())
        ]

    def _input_cells(self, declared: Input) -> dict[int, list[Any]]:
        """Return one input's part of each sample, by line. A bad row has none."""
        name, places = declared.name, self.columns.places[declared.name]
        readings: list[dict[str, Any]]  # for each column; None stands for an empty cell
        if declared.kind == "given":
            classes = list(declared.classes or (False, True))
            indices = {value: index for index, value in enumerate(classes)}
            readings = [
                {cell: indices.get(v) for cell, v in self._values(place, classes, True).items()}
                for place in places
            ]
        else:
            # In a column of texts, `NA` is a text.
            is_empty = not_ if self.kind(name) == TEXT else columns.is_missing_mark
            cells = {row[place] for row in self.rows.values() for place in places}
            readings = [{cell: None if is_empty(cell) else cell for cell in cells}] * len(places)
        found = {}
        for line, row in self.rows.items():
            pairs = [(row[place], reading) for place, reading in zip(places, readings, strict=True)]
            if all(cell in reading for cell, reading in pairs):
                with self.checking(line):
                    found[line] = self._filled(declared, [reading[cell] for cell, reading in pairs])
        return found

    def _filled(self, declared: Input, cells: list[Any]) -> list[Any]:
        """Only the last cells of an input of any length may be empty."""
        filled = [cell for cell in cells if cell is not None]
        is_sequence = None in declared.axes
        if None in cells[: max(len(filled), 1) if is_sequence else None]:
            place = self.columns.places[declared.name][cells.index(None)]
            raise Error(f"`{self.table.header[place]}` is empty")
        if declared.axes and not is_sequence and not self.columns.is_whole(declared.name):
            size = len(declared.axes[0] or ())
            if len(filled) != size:
                raise Error(f"expected {size} cells for `{declared.name}`, got {len(filled)}")
        return filled

    def _values(self, place: int, known: Sequence[Any], is_closed: bool) -> dict[str, Any]:
        reader = ValueReader(self.table, place, known, is_closed)
        found = reader.read([row[place] for row in self.rows.values()], list(self.rows))
        self._problems.update(reader.errors.items())
        return found

    def labels(self, answers: Sequence[Any]) -> list[Any]:
        """Return each sample's answer, or None if it has none or a bad one.

        `answers` are some that the rules derive. They tell how the column is to be read.
        """
        place, arity = self.columns.label(self.label_names), self.output.predicate.arity
        cells = [self.rows[sample.line][place] for sample in self.samples]
        if arity > 1:
            lines = (sample.line for sample in self.samples)
            return list(map(self._list_of_values, cells, lines))
        is_closed = not arity or bool(self.output.types)
        values = self._values(place, answers if arity else (False, True), is_closed)
        # A decimal may be rounded, and a float stands for the answer nearest to it.
        for cell, value in values.items():
            if isinstance(value, Fraction) and "/" not in cell:
                values[cell] = float(value)
        return list(map(values.get, cells))

    def _list_of_values(self, cell: str, line: int) -> Any:
        if columns.is_missing_mark(cell):
            return None
        arity = self.output.predicate.arity
        parts = value_in(cell if cell[0] == "[" else f"[{cell.strip('()')}]")
        if isinstance(parts, tuple) and len(parts) == arity:
            return parts
        self.add_problem(line, f"expected the answer as a list of {arity} values, got `{cell}`")
        return None

    def splits(self) -> list[int | None]:
        """Return each sample's place among training, validation and test, if the table says."""
        place, found = self.table.column("split"), list[int | None]()
        for sample in self.samples:
            cell = "" if place is None else self.rows[sample.line][place]
            found.append(SPLITS.get(cell.lower()))
            if found[-1] is None and not columns.is_missing_mark(cell):
                cause = f"expected `split` to be train, valid or test, got `{cell}`"
                self.add_problem(sample.line, cause)
        return found

    def kind(self, name: str) -> str:
        """Return what most of an input's cells are."""
        cells = (row[place] for row in self.rows.values() for place in self.columns.places[name])
        kinds = Counter(kind_of(cell) for cell in cells if not columns.is_missing_mark(cell))
        return max(kinds, key=kinds.__getitem__, default=TEXT)

    def add_problem(self, line: int, cause: object) -> None:
        self._problems.add((line, str(self.table.error(line, cause))))

    @contextmanager
    def checking(self, line: int) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self.add_problem(line, error)

    def raise_problems(self) -> None:
        if not (count := len(self._problems)):
            return
        lines = [f"the table has {count:,} problems:" if count > 1 else "the table has 1 problem:"]
        lines += [message for _, message in sorted(self._problems)[:_MOST_SHOWN]]
        if count > _MOST_SHOWN:
            lines.append(f"and {count - _MOST_SHOWN:,} more")
        raise Error("\n".join(lines))
