"""Turns a column of cells into values, and describes what it holds."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._values import Unread, Value, kind_of
from .cells import Cell, RawColumn, UnfitDate, as_text
from .grid import Grid
from .headings import Column, Heading
from .numbers import MisfitError
from .numerals import read_numerals
from .resemblance import first_stray, resembled_type
from .tables import Table
from .texts import Values, cause_of, grid_of, read_texts, shown_habit
from .vectors import FEW_ROWS, Coded, Vector, interned

_WHOLE_FLOAT = re.compile(r"-?(?:0|[1-9][0-9]*)\.0")
_PADDED = re.compile(r"[.,][0-9]*[1-9]0+$|[eE]")
_MOST_LOOKALIKES = 10_000


def typed_vector(
    grid: Grid, heading: Heading, raw: RawColumn, lines: Sequence[int]
) -> tuple[Column, Vector]:
    """Raises `TableError` at a cell that does not fit, or that can be read in two ways."""
    if len(raw) > FEW_ROWS and (numbers := _machine_numbers(grid, heading, raw, lines)):
        return numbers
    codes, cells = raw.cells.codes, raw.cells.values
    column, values = _described(grid, heading, cells, lambda n: lines[int(np.argmax(codes == n))])
    if column.type == "name" and values == cells:
        return column, Coded(codes, values)  # type: ignore[arg-type]
    merged, _ = interned([None, *(_ratios(values) if column.type == "number" else values)])
    found = list(dict(zip(merged.tolist(), [None, *values], strict=True)).values())
    return column, _with_gaps(grid, heading, Coded(merged[1:][codes] - 1, found[1:]), lines)  # type: ignore[arg-type]


def _ratios(numbers: Sequence[Any]) -> list[tuple[int, int] | None]:
    """These are much quicker to hash than fractions are."""
    return [None if number is None else number.as_integer_ratio() for number in numbers]


def _machine_numbers(
    grid: Grid, heading: Heading, raw: RawColumn, lines: Sequence[int]
) -> tuple[Column, Vector] | None:
    """Read a column of plain numbers without a look at each distinct cell."""
    if heading.type not in (None, "number") or heading.is_fixed:
        return None
    is_filled = ~raw.is_empty()
    array = raw.take(is_filled).array
    if not (found := read_numerals(array)):
        return None
    numbers, mark, padded = found
    if heading.is_whole and (numbers.numerators % numbers.denominator).any():
        return None
    if mark == "," and "." in grid.decimal_marks:
        return None
    lookalikes = None
    if heading.type is None and len(padded) <= _MOST_LOOKALIKES:
        lookalikes = _padded(array[padded].astype(str).tolist(), numbers.take(padded).tolist())
    habit = mark or ("." if numbers.denominator > 1 else "")
    column = Column(heading, "number", frozenset(["number"]), habit=habit, lookalikes=lookalikes)
    if len(numbers) == len(raw):
        return column, numbers
    coded, codes = numbers.coded(), np.full(len(raw), -1)
    codes[is_filled] = coded.codes
    return column, _with_gaps(grid, heading, Coded(codes, coded.values), lines)


def _with_gaps(grid: Grid, heading: Heading, coded: Coded, lines: Sequence[int]) -> Vector:
    """Give each row whose code is -1 a missing value of its own."""
    rows = np.flatnonzero(coded.codes < 0)
    coded.codes[rows] = len(coded.values) + np.arange(len(rows))
    gaps = [heading.missing(f"{grid.name}:{lines[row]}") for row in rows.tolist()]
    return Coded(coded.codes, [*coded.values, *gaps]).compact()


def typed_column(
    table: Table | Grid, heading: Heading, cells: Sequence[Cell], lines: Sequence[int]
) -> tuple[Column, list[Value]]:
    """As `typed_vector`, for a list of cells."""
    grid, distinct = grid_of(table), list(dict.fromkeys(cells))
    column, values = _described(grid, heading, distinct, lambda n: lines[cells.index(distinct[n])])
    found = map(dict(zip(distinct, values, strict=True)).__getitem__, cells)
    return column, [
        heading.missing(f"{grid.name}:{line}") if value is None else value
        for value, line in zip(found, lines, strict=True)
    ]


def _described(
    grid: Grid, heading: Heading, cells: Sequence[Cell], line_of: Callable[[int], int]
) -> tuple[Column, Values]:
    """`line_of` gives the first line of each of the distinct cells."""
    types = set(map(type, cells))
    if UnfitDate in types and heading.type != "name":
        place, unfit = next((n, c) for n, c in enumerate(cells) if isinstance(c, UnfitDate))
        raise grid.error(line_of(place), f"`{unfit}` in {heading.label} {unfit.cause}")
    if types != {str} and (as_typed := _as_typed(heading, cells)):
        return as_typed
    texts: Sequence[str] = cells if types == {str} else [as_text(c, grid.native) for c in cells]  # type: ignore[assignment]

    def written(cell: str) -> tuple[str, str]:
        return cell, f"{grid.name}:{line_of(texts.index(cell))}"

    try:
        column_type, values = read_texts(heading, texts, grid)
    except MisfitError as misfit:
        raise grid.error(line_of(texts.index(misfit.cell)), cause_of(heading, misfit)) from None
    has_one_kind = isinstance(column_type, str) and any(each is not None for each in values)
    kinds = {column_type} if has_one_kind else {kind_of(v) for v in values if v is not None}
    column = Column(heading, column_type, frozenset(kinds), habit=shown_habit(kinds, texts, values))  # type: ignore[arg-type]
    if heading.type == "name" and all(map(_WHOLE_FLOAT.fullmatch, filter(None, texts))):
        column = replace(column, lookalikes={cell[:-2]: cell for cell in filter(None, texts)})
    elif heading.type is None and column_type == "number":
        twins = _twins(texts, values)
        column = replace(column, lookalikes=_padded(texts, values))
        column = replace(column, twins=(written(twins[0]), written(twins[1])) if twins else None)
    elif heading.type is None and column_type == "name":
        resembles = resembled_type(texts)
        column = replace(column, resembles=resembles, stray=written(first_stray(texts, resembles)))
        if resembles in ("number", "date"):
            values = [name and Unread(name) for name in values]
    return column, values


def _as_typed(heading: Heading, cells: Sequence[Cell]) -> tuple[Column, Values] | None:
    """Numbers or dates stay what they are, unless there is text among them or another type."""
    values = [None if type(cell) is str and not cell else cell for cell in cells]
    kinds = frozenset(kind_of(value) for value in values if value is not None)
    if kinds not in ({"number"}, {"date"}) or heading.type not in (None, *kinds):
        return None
    if heading.is_whole and not all(isinstance(value, int | None) for value in values):
        return None
    return Column(heading, min(kinds), kinds, lookalikes=None if heading.type else {}), values


def _twins(cells: Sequence[str], values: Values) -> tuple[str, str] | None:
    """Return two cells that are one number, but have other digits."""
    first: dict[tuple[int, int], str] = {}
    for cell, value in zip(cells, _ratios(values), strict=True):
        other = cell if value is None else first.setdefault(value, cell)
        if other != cell and len({re.sub(r"\D", "", c).lstrip("0") for c in (cell, other)}) > 1:
            return other, cell
    return None


def _padded(cells: Sequence[str], values: Sequence[Value | None]) -> dict[Value, str]:
    pairs = zip(cells, values, strict=True)
    return {value: cell for cell, value in pairs if value is not None and _PADDED.search(cell)}
