"""Turns rows that Python gives, one by one, into columns of values."""

from collections.abc import Iterable, Sequence
from typing import Any

from .._diagnostics import Error, did_you_mean
from .._values import (
    HOW_TO_WEIGH,
    Missing,
    Row,
    UnfitDateError,
    Value,
    from_python,
    is_missing,
    kind_of,
)
from .cells import cell_of, strip
from .columns import typed_column
from .files import TableError
from .grid import Grid
from .headings import Column, Heading, header_key
from .named_rows import Record, named_rows


def listed_rows(rows: Any, name: str) -> list[Sequence[Any]]:
    return named_rows(rows, name)[1]


def sample_rows(sample: Any, name: str, headings: Sequence[Heading]) -> list[Row]:
    """Return the facts of one sample, given as a list, a set, an array or a tensor."""
    if not isinstance(sample, list | tuple | set | frozenset) and not getattr(sample, "ndim", 0):
        expected = f"expected a list of {len(headings)}-tuples for each sample"
        raise Error(f"`{name}`: {expected}, got {sample!r:.80}")
    given, rows = arranged(*named_rows(sample, name), name, headings)
    columns = python_columns(rows, name, f"<facts {name}>", given)
    for heading in headings if len(given) < len(headings) else ():
        if heading.asks_for_line:
            columns.insert(heading.position, range(1, len(rows) + 1))
    return list(zip(*columns, strict=True) if headings else [()][: len(sample)])


def arranged(
    names: Sequence[str] | None, rows: list[Any], name: str, headings: Sequence[Heading]
) -> tuple[list[Heading], list[Any]]:
    """Return the columns that the rows have, and the rows in that order. `line` may be absent.

    Cells that have names are taken by them. Unless they are a dict's, other names do no harm as
    long as none is that of another column.
    """
    given = [heading for heading in headings if not heading.asks_for_line]
    if not rows:
        return list(headings), rows
    by_position = given if len(rows[0]) == len(given) else list(headings)
    if not names or not all(heading.header for heading in given):
        return by_position, rows
    keys = list(map(header_key, names))
    if lacking := [heading.header for heading in given if heading.folded not in keys]:
        places = ((keys.index(h.folded), n) for n, h in enumerate(by_position) if h.folded in keys)
        if type(rows[0]) is not Record and all(own == place for own, place in places):
            return by_position, rows
        advice = did_you_mean(lacking[0], keys, f"they have {', '.join(names)[:80]}")
        raise TableError(f"the rows of `{name}` have no column `{lacking[0]}`{advice}")
    present = [heading for heading in headings if heading.folded in keys]
    for heading in (heading for heading in present if keys.count(heading.folded) > 1):
        raise TableError(f"two columns of `{name}` are called `{heading.header}`; rename one")
    order = [keys.index(heading.folded) for heading in present]
    return present, [[row[place] for place in order] for row in rows]


def python_columns(
    rows: list[Sequence[Any]], name: str, place: str, headings: Sequence[Heading], first: int = 1
) -> list[Sequence[Value]]:
    """A column with no declared type keeps the types that Python gave its values."""
    lines, arity = range(first, first + len(rows)), len(headings)
    for number, row in enumerate(rows, 1):
        if len(row) == 2 and type(row[0]) not in (str, int) and _has_weight(row, arity):
            raise TableError(f"`{name}`: {row!r:.80} is a fact with a weight; {HOW_TO_WEIGH}")
        if len(row) != arity:
            raise _no_fact(name, number, row, arity)
    columns: list[Sequence[Value]] = []
    for position, heading in enumerate(headings):
        items = [row[position] for row in rows]
        if _are_values(items, heading):
            columns.append(items)
        elif heading.type is not None:
            cells = list(map(strip, map(cell_of, items)))
            columns.append(typed_column(Grid(place), heading, cells, lines)[1])
        else:
            columns.append(values := list[Value]())
            try:
                values.extend(_values(items, heading, place, lines))
            except UnfitDateError as error:
                cause = f"`{items[len(values)]}` in {heading.label} {error}"
                raise Grid(place).error(lines[len(values)], cause) from None
            except (ValueError, OverflowError, RuntimeError):
                raise _no_fact(name, len(values) + 1, rows[len(values)], arity) from None
    return columns


def _are_values(items: list[Any], heading: Heading) -> bool:
    """Whether the items are whole numbers or plain names that fit the column as they stand."""
    declared, types = heading.type, set(map(type, items))
    if types != {int} and not (types == {str} and all(map(str.isascii, items))):
        return False
    if isinstance(declared, tuple):
        return types == set(map(type, map(heading.members.get, items)))
    if types == {int}:
        return declared in (None, "number") and max(map(abs, items)) < 2**64
    return not declared or (declared == "name" and all(items) and items == [*map(str.strip, items)])


def _values(items: list[Any], heading: Heading, place: str, lines: range) -> Iterable[Value]:
    for item, line in zip(items, lines, strict=True):
        yield heading.missing(f"{place}:{line}") if is_missing(item) else from_python(item)


def described(heading: Heading, values: Sequence[Value], place: str, first: int) -> Column:
    of_each_type = dict(zip(map(type, values), values, strict=True))
    of_each_type.pop(Missing, None)
    kinds = frozenset(map(kind_of, of_each_type.values()))
    stray = None
    if "name" in kinds and heading.type is None:
        row = next(n for n, value in enumerate(values) if kind_of(value) == "name")
        stray = str(values[row]), f"{place}:{first + row}"
    return Column(
        heading, heading.type, kinds, stray, "number" if stray and "number" in kinds else None
    )


def _no_fact(name: str, number: int, row: object, arity: int) -> TableError:
    expected = f"expected {arity}-tuples of numbers, names, dates, lists or terms"
    return TableError(f"row {number} of `{name}`: {expected}, got {row!r:.80}")


def _has_weight(pair: Any, arity: int) -> bool:
    """Scallop pairs a weight with a fact, as in `(0.9, ("a", "b"))`."""
    weight, fact = pair[0], pair[1]
    if arity != 1 and not (isinstance(fact, tuple) and len(fact) == arity):
        return False
    weight = weight.tolist() if hasattr(weight, "tolist") else weight
    if weight is None or isinstance(weight, float):
        return weight is None or 0 <= weight <= 1
    return arity != 2 and isinstance(fact, tuple)
