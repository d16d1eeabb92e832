"""Gives a column one type, declared or taken from all its cells, and its cells their values."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, repeat
from typing import Any

import numpy as np

from .._diagnostics import did_you_mean
from .._values import Unread, Value, kind_of, show_some
from .cells import Cell, RawColumn, UnfitDate, as_text
from .dates import date_habit, read_dates
from .grid import Grid
from .headings import TYPES as TYPES
from .headings import Column as Column
from .headings import ColumnType, header_key
from .headings import Heading as Heading
from .numbers import MisfitError, number_habit, read_numbers
from .numerals import read_numerals
from .resemblance import SURVEYED_CELLS, first_stray, resembled_type
from .tables import Table
from .vectors import FEW_ROWS, Coded, Vector, interned
from .words import as_name, filled, read_booleans
from .words import is_missing_mark as is_missing_mark

Values = list[Value | None]  # one for each cell; None if it is missing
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
    grid, distinct = _grid_of(table), list(dict.fromkeys(cells))
    column, values = _described(grid, heading, distinct, lambda n: lines[cells.index(distinct[n])])
    found = map(dict(zip(distinct, values, strict=True)).__getitem__, cells)
    return column, [
        heading.missing(f"{grid.name}:{line}") if value is None else value
        for value, line in zip(found, lines, strict=True)
    ]


def _grid_of(table: Table | Grid) -> Grid:
    return table.grid if isinstance(table, Table) else table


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
        column_type, values = _typed(heading, texts, grid)
    except MisfitError as misfit:
        raise grid.error(line_of(texts.index(misfit.cell)), _cause(heading, misfit)) from None
    has_one_kind = isinstance(column_type, str) and any(each is not None for each in values)
    kinds = {column_type} if has_one_kind else {kind_of(v) for v in values if v is not None}
    column = Column(heading, column_type, frozenset(kinds), habit=_habit(kinds, texts, values))  # type: ignore[arg-type]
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


def _habit(kinds: Iterable[object], cells: Sequence[str], values: Values) -> str:
    pairs = ((cell, value) for cell, value in zip(cells, values, strict=True) if value is not None)
    if kinds == {"number"}:
        return number_habit(pairs)
    return date_habit(pairs) if kinds == {"date"} else ""


def _typed(heading: Heading, cells: Sequence[str], grid: Grid) -> tuple[ColumnType | None, Values]:
    declared = heading.type
    if isinstance(declared, tuple):
        return declared, list(map(_members(heading, cells, grid).get, cells))
    if declared and declared != "name":
        return declared, list(map(_read(declared, list(filled(cells)), grid, heading).get, cells))
    if (
        not declared
        and grid.native
        and "term" in map(kind_of, map(grid.native.get, cells, repeat(0)))
    ):
        return None, [_alone(cell, grid) for cell in cells]
    if not declared and not _are_surely_names(cells, grid):
        if not (own := list(filled(cells))):
            return None, [None] * len(cells)
        if found := plain_type(own, grid):
            return found[0], list(map(found[1].get, cells))
    if all(cells) and all(map(str.isascii, cells)):
        return "name", list(cells)
    return "name", [as_name(cell) or None for cell in cells]


def _alone(cell: str, grid: Grid) -> Value | None:
    """Read a cell of a column that has lists or terms too."""
    if cell in grid.native:
        return grid.native[cell]
    with suppress(MisfitError):
        return read_numbers([cell], grid, is_declared=False)[cell]
    return None if is_missing_mark(cell) else cell


def _are_surely_names(cells: Iterable[str], grid: Grid) -> bool:
    """The first cells of most columns of names show it."""
    try:
        return plain_type(list(islice(filled(cells), SURVEYED_CELLS)), grid) is None
    except MisfitError:
        return False


def plain_type(cells: Sequence[str], grid: Grid) -> tuple[str, Mapping[str, Value]] | None:
    """Return the type other than `name` that all the cells plainly have, and their values."""
    for name in TYPES[1:]:
        try:
            return name, _read(name, cells, grid)
        except MisfitError as misfit:
            if misfit.doubt:
                raise
    return None


def _read(
    name: str, cells: Sequence[str], grid: Grid, declared: Heading | None = None
) -> Mapping[str, Value]:
    habit, is_fixed = (declared.habit, declared.is_fixed) if declared else ("", False)
    if name == "boolean":
        return read_booleans(cells, bool(declared))
    if name == "date":
        return read_dates(cells, bool(declared), habit, is_fixed)
    numbers = read_numbers(cells, grid, bool(declared), habit, is_fixed)
    for cell, number in numbers.items() if declared and declared.is_whole else ():
        if not isinstance(number, int):
            raise MisfitError(cell)
    return numbers


def _members(heading: Heading, cells: Iterable[str], grid: Grid) -> dict[str, Value]:
    """Letter case, and spaces for underscores, do not matter unless two members differ by them."""
    known, values, others = heading.members, dict[str, Value](), []
    for cell in filter(None, cells):
        if (name := grid.native.get(cell, as_name(cell))) in known:
            values[cell] = known[name]
        elif len(alike := heading.members_by_key.get(header_key(cell), [])) == 1 and cell[0] != "-":
            values[cell] = alike[0]
        elif not is_missing_mark(cell):
            others.append(cell)
    kinds = [kind for kind in TYPES[1:] if others and kind in map(kind_of, known)]
    read = _read(kinds[0], others, grid, heading) if kinds else {}
    for cell in others:
        if cell not in read or read[cell] not in known:
            raise MisfitError(cell)
        values[cell] = known[read[cell]]
    return values


def _cause(heading: Heading, misfit: MisfitError) -> str:
    if misfit.doubt:
        return misfit.doubt
    found = f"in {heading.label}, got `{misfit.cell[:60]}`"
    if isinstance(heading.type, tuple):
        advice = did_you_mean(misfit.cell, [each for each in heading.type if isinstance(each, str)])
        return f"expected one of {show_some(heading.type)} {found}{advice}"
    wanted = {"date": "a date such as 2024-03-15", "boolean": "true or false"}
    number = "a whole number" if heading.is_whole else "a number"
    return f"expected {wanted.get(str(heading.type), number)} {found}"


def read_cells(
    table: Table | Grid, heading: Heading, cells: Iterable[str]
) -> tuple[dict[str, Value], dict[str, str]]:
    """Return the value of each cell that fits, and what is wrong with each that does not.

    A missing cell is in neither. If the heading has a habit, no cell changes how another is read.
    """
    grid, distinct = _grid_of(table), list(dict.fromkeys(cells))
    if heading.habit or heading.is_fixed:
        grid, heading = Grid(grid.name, native=grid.native), replace(heading, is_fixed=True)

    def together(some: list[str]) -> dict[str, Value]:
        pairs = zip(some, _typed(heading, some, grid)[1], strict=True)
        return {cell: value for cell, value in pairs if value is not None}

    settle_each_other = bool(heading.habit) or not heading.is_fixed
    with suppress(MisfitError):
        if settle_each_other:
            return together(distinct), {}
    values, misfits = dict[str, Value](), dict[str, MisfitError]()
    for cell in distinct:
        try:
            values |= together([cell])
        except MisfitError as misfit:
            misfits[cell] = misfit
    if not heading.is_fixed:
        # A cell that has two readings alone, such as 1,234, may be settled by the others.
        unfit = {cell: misfit for cell, misfit in misfits.items() if not misfit.doubt}
        try:
            values, misfits = together([cell for cell in distinct if cell not in unfit]), unfit
        except MisfitError as misfit:
            misfits[misfit.cell] = misfit
            values.pop(misfit.cell, None)
    return values, {cell: _cause(heading, misfit) for cell, misfit in misfits.items()}


def habit_of(table: Table | Grid, column_type: str, cells: Iterable[str]) -> str:
    """Return the decimal mark or the order of day and month that the cells show, if any."""
    values, _ = read_cells(table, Heading(type=column_type), cells)
    return _habit({column_type}, list(values), list(values.values()))


def fits(cell: str, column_type: str) -> bool:
    """A cell that has two readings fits."""
    try:
        _typed(Heading(type=column_type), [cell], Grid(""))
    except MisfitError as misfit:
        return bool(misfit.doubt)
    return True
