"""Reads cells of text as values of one type, declared or taken from all of them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from .._diagnostics import did_you_mean
from .._values import Value, kind_of, show_some
from .dates import date_habit, read_dates
from .grid import Grid
from .headings import TYPES, ColumnType, Heading, header_key
from .numbers import MisfitError, number_habit, read_numbers
from .resemblance import SURVEYED_CELLS
from .tables import Table
from .words import as_name, filled, is_missing_mark, read_booleans

Values = list[Value | None]  # one for each cell; None if it is missing


def grid_of(table: Table | Grid) -> Grid:
    return table.grid if isinstance(table, Table) else table


def shown_habit(kinds: Iterable[object], cells: Sequence[str], values: Values) -> str:
    pairs = ((cell, value) for cell, value in zip(cells, values, strict=True) if value is not None)
    if kinds == {"number"}:
        return number_habit(pairs)
    return date_habit(pairs) if kinds == {"date"} else ""


def read_texts(
    heading: Heading, cells: Sequence[str], grid: Grid
) -> tuple[ColumnType | None, Values]:
    """Return the type of some distinct cells, and their values, or raise `MisfitError`."""
    declared = heading.type
    if isinstance(declared, tuple):
        return declared, list(map(_members(heading, cells, grid).get, cells))
    if declared and declared != "name":
        return declared, list(map(_read(declared, list(filled(cells)), grid, heading).get, cells))
    native = (grid.native[cell] for cell in cells if cell in grid.native) if grid.native else ()
    if not declared and "term" in map(kind_of, native):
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


def cause_of(heading: Heading, misfit: MisfitError) -> str:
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
    grid, distinct = grid_of(table), list(dict.fromkeys(cells))
    if heading.habit or heading.is_fixed:
        grid = Grid(grid.name, native=grid.native, separator=grid.separator)
        heading = replace(heading, is_fixed=True)

    def together(some: list[str]) -> dict[str, Value]:
        pairs = zip(some, read_texts(heading, some, grid)[1], strict=True)
        return {cell: value for cell, value in pairs if value is not None}

    if heading.habit or not heading.is_fixed:  # otherwise one cell could settle another
        with suppress(MisfitError):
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
    return values, {cell: cause_of(heading, misfit) for cell, misfit in misfits.items()}


def habit_of(table: Table | Grid, column_type: str, cells: Iterable[str]) -> str:
    """Return the decimal mark or the order of day and month that the cells show, if any."""
    values, _ = read_cells(table, Heading(type=column_type), cells)
    return shown_habit({column_type}, list(values), list(values.values()))


def fits(cell: str, column_type: str) -> bool:
    """A cell that has two readings fits."""
    try:
        read_texts(Heading(type=column_type), [cell], Grid(""))
    except MisfitError as misfit:
        return bool(misfit.doubt)
    return True
