"""Gives a column one type, declared or taken from all its cells, and its cells their values."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, filterfalse, islice

from .._diagnostics import did_you_mean
from .._values import FALSE_VALUE, TRUE_VALUE, Missing, Row, Unread, Value, kind_of, show, show_some
from .dates import date_habit, read_dates, readings
from .grid import Grid
from .numbers import MisfitError, NumberReader, number_habit, read_numbers
from .tables import Table, header_key

TYPES = ("name", "number", "date", "boolean")
ColumnType = str | Row  # one of those, or the members of a type of the program's own
_MISSING_MARKS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null"})
_MISSING_MARKS |= {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}  # as in a workbook
_PLAIN_BOOLEANS = {"true": TRUE_VALUE, "false": FALSE_VALUE}
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), TRUE_VALUE)
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), FALSE_VALUE)
_SURVEYED_CELLS = 100
_WHOLE_FLOAT = re.compile(r"-?(?:0|[1-9][0-9]*)\.0")
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    "sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_WEEKDAY = "(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
_TIME = re.compile(
    rf"\d\d?(?::\d\d){{1,2}}(?:\.\d+)?|\d\d?(?::\d\d){{0,2}} ?[ap]\.?m\.?|{_WEEKDAY}|"
    rf"(?:\d{{1,4}}[-/ ])?(?:{_MONTH})\.?(?:[-/ ,']{{1,2}}\d{{1,4}})?|"
    r"(?:[qhw]?\d\d?[-/ ]\d{4}|[qh]\d[-/ ']\d\d)|\d{4}[-/]w?\d\d?",
    re.IGNORECASE,
)
_TIME_IN_ORDER = re.compile(r"\d\d(?::\d\d){1,2}(?:\.\d+)?|\d{4}[-/][Ww]?\d\d")


@dataclass(frozen=True)
class Heading:
    """A column as it is declared. One with no header is known by its position.

    Attributes:
        listed: The names that its type lists, which are data even if they look like a total's.
        habit: For rows that are added to a table: that of the table's column.
        is_key: No two rows agree on all such columns.
        references: The table whose keys its cells are. Its type is the one that the key declares.
        is_whole: Its type is "number", and each cell is a whole one.
    """

    header: str = ""
    type: ColumnType | None = None
    is_optional: bool = False
    position: int = 0
    listed: Row = ()
    habit: str = ""
    is_key: bool = False
    references: str = ""
    is_whole: bool = False

    @property
    def label(self) -> str:
        return f"the column `{self.header}`" if self.header else f"column {self.position + 1}"

    def declared_as(self, type_name: str) -> str:
        return f"`{show(self.header) if self.header else '_'}: {type_name}`"

    def missing(self, place: str) -> Missing:
        return Missing(place, self.header or str(self.position + 1), self.is_optional)


@dataclass(frozen=True)
class Column:
    """What a column came to hold.

    Attributes:
        type: None if no cell is filled, or if Python gave the values.
        kinds: Those of its values, as `kind_of` names them.
        stray: In a column with names: the first cell that kept it from another type, and its place.
        resembles: "number", "date" or "boolean", if most of its names could be read as that, or
            "time" if they are times, such as `9:30` and `Mar 2024`, whose spelling misorders them.
        is_line: It holds each row's line.
        habit: Its decimal mark, or whether its dates begin with the day, if its cells show that.
    """

    heading: Heading
    type: ColumnType | None
    kinds: frozenset[str]
    stray: tuple[str, str] | None = None
    resembles: str | None = None
    is_line: bool = False
    habit: str = ""


def is_missing_mark(cell: str) -> bool:
    return len(cell) < 8 and cell.lower() in _MISSING_MARKS


def typed_column(
    table: Table | Grid, heading: Heading, cells: Sequence[str], lines: Sequence[int]
) -> tuple[Column, list[Value]]:
    """Raises `TableError` at a cell that does not fit, or that can be read in two ways."""
    grid = table.grid if isinstance(table, Table) else table
    distinct = dict.fromkeys(cells)
    try:
        column_type, values = _typed(heading, distinct, grid)
    except MisfitError as misfit:
        cause = misfit.doubt or _expected(heading, misfit.cell)
        raise grid.error(lines[cells.index(misfit.cell)], cause) from None
    stray = resembles = None
    if column_type == "name" and heading.type is None:
        resembles = _resembled_type(values)
        cell = _first_stray(values, resembles)
        stray = cell, f"{grid.name}:{lines[cells.index(cell)]}"
    if resembles in ("number", "date"):
        values = {cell: Unread(name) for cell, name in values.items()}
    has_one_kind = isinstance(column_type, str) and values
    kinds = frozenset([str(column_type)] if has_one_kind else map(kind_of, values.values()))
    column = Column(heading, column_type, kinds, stray, resembles, habit=_habit(kinds, values))
    if len(values) == len(distinct):
        return column, list(map(values.__getitem__, cells))
    return column, [
        values[cell] if cell in values else heading.missing(f"{grid.name}:{line}")
        for cell, line in zip(cells, lines, strict=True)
    ]


def _habit(kinds: frozenset[str], values: Mapping[str, Value]) -> str:
    if kinds == {"number"}:
        return number_habit(values)
    return date_habit(values) if kinds == {"date"} else ""


def _typed(
    heading: Heading, cells: Iterable[str], grid: Grid
) -> tuple[ColumnType | None, Mapping[str, Value]]:
    """Return the column's type, and the value of each cell that is not missing."""
    declared = heading.type
    if isinstance(declared, tuple):
        return declared, _members(declared, cells, grid)
    if declared == "name":
        return declared, _identifiers(cells) or _names(cells)
    if not declared and not grid.native and _are_surely_names(cells, grid):
        return "name", _names(cells)
    filled = list(_filled(cells))
    if declared:
        return declared, _read(declared, filled, grid, is_declared=True, habit=heading.habit)
    if not filled:
        return None, {}
    if found := plain_type(filled, grid):
        return found
    if grid.native and any(kind_of(grid.native.get(cell, 0)) == "term" for cell in filled):
        reader = NumberReader(is_declared=False)
        numbers = {cell: n for cell in filled if (n := reader.read(cell)) is not None}
        return None, {cell: grid.native.get(cell, numbers.get(cell, cell)) for cell in filled}
    return "name", _names(cells)


def _filled(cells: Iterable[str]) -> Iterator[str]:
    return filterfalse(is_missing_mark, cells)


def _are_surely_names(cells: Iterable[str], grid: Grid) -> bool:
    """The first cells of most columns of names show it."""
    try:
        return plain_type(list(islice(_filled(cells), _SURVEYED_CELLS)), grid) is None
    except MisfitError:
        return False


def plain_type(cells: Sequence[str], grid: Grid) -> tuple[str, Mapping[str, Value]] | None:
    """Return the type other than `name` that all the cells plainly have, and their values."""
    for name in ("number", "date", "boolean"):
        try:
            return name, _read(name, cells, grid, is_declared=False)
        except MisfitError as misfit:
            if misfit.doubt:
                raise
    return None


def _read(
    name: str, cells: Sequence[str], grid: Grid, is_declared: bool, habit: str = ""
) -> Mapping[str, Value]:
    if name == "number":
        return read_numbers(cells, grid, is_declared, habit)
    if name == "date":
        return read_dates(cells, is_declared, habit)
    words = _BOOLEANS if is_declared else _PLAIN_BOOLEANS
    for cell in cells:
        if cell.lower() not in words:
            raise MisfitError(cell)
    return {cell: words[cell.lower()] for cell in cells}


def _names(cells: Iterable[str]) -> dict[str, str]:
    return {cell: cell if cell.isascii() else _as_typed(cell) for cell in cells if cell}


def _identifiers(cells: Iterable[str]) -> dict[str, str] | None:
    """In a column with a gap, pandas writes 1001 as `1001.0`. A short `2.0` may be a version."""
    if not all(map(_WHOLE_FLOAT.fullmatch, filter(None, cells))):
        return None
    if all(0 < len(cell) <= len("99.0") for cell in cells):
        return None
    return {cell: cell.removesuffix(".0") for cell in cells if cell}


def _as_typed(cell: str) -> str:
    """Return the spelling that a keyboard gives to text that looks like this."""
    return unicodedata.normalize("NFC", cell).replace("\u00a0", " ").replace("\u202f", " ")


def _members(members: Row, cells: Iterable[str], grid: Grid) -> dict[str, Value]:
    """Letter case, and spaces for underscores, do not matter unless two members differ by them."""
    known = {member: member for member in members}
    alike: dict[str, list[Value]] = {}
    for member in members:
        alike.setdefault(
            header_key(member if isinstance(member, str) else show(member)), []
        ).append(member)
    kinds = [kind for kind in TYPES[1:] if kind in set(map(kind_of, members))]
    values: dict[str, Value] = {}
    others = []
    for cell, name in _names(cells).items():
        if name in known:
            values[cell] = known[name]
        elif len(alike.get(header_key(cell), ())) == 1 and cell[0] != "-":
            values[cell] = alike[header_key(cell)][0]
        elif not is_missing_mark(cell):
            others.append(cell)
    read = _read(kinds[0], others, grid, is_declared=True) if kinds else {}
    for cell in others:
        if cell not in read or read[cell] not in known:
            raise MisfitError(cell)
        values[cell] = known[read[cell]]
    return values


def _expected(heading: Heading, cell: str) -> str:
    found = f"in {heading.label}, got `{cell[:60]}`"
    if isinstance(heading.type, tuple):
        advice = did_you_mean(cell, [member for member in heading.type if isinstance(member, str)])
        return f"expected one of {show_some(heading.type)} {found}{advice}"
    wanted = {"date": "a date such as 2024-03-15", "boolean": "true or false"}
    return f"expected {wanted.get(str(heading.type), 'a number')} {found}"


def _resembled_type(cells: Iterable[str]) -> str | None:
    first = list(islice(_filled(cells), _SURVEYED_CELLS))
    reader = NumberReader(is_declared=True)
    if 2 * sum(reader.read(cell) is not None for cell in first) >= len(first):
        return "number"
    if 2 * sum(any(readings(cell, is_declared=True)) for cell in first) >= len(first):
        return "date"
    # A column of `true`, `false` and `unknown` already matches those names.
    if 2 * sum(c.lower() in _BOOLEANS and c not in _PLAIN_BOOLEANS for c in first) >= len(first):
        return "boolean"
    times = list(filter(_TIME.fullmatch, first))
    if 2 * len(times) > len(first) and not all(map(_TIME_IN_ORDER.fullmatch, times)):
        return "time"
    return None


def _first_stray(cells: Iterable[str], resembles: str | None) -> str:
    reader, filled = NumberReader(is_declared=False), _filled(cells)
    if resembles == "date":
        strays = (cell for cell in filled if not any(readings(cell, is_declared=False)))
    elif resembles == "boolean":
        strays = (cell for cell in filled if cell.lower() not in _PLAIN_BOOLEANS)
    else:
        strays = (cell for cell in filled if reader.read(cell) is None)
    return next(chain(strays, _filled(cells)))
