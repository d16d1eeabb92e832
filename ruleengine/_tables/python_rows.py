"""Turns rows that Python gives, one by one, into rows of values."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from .._diagnostics import Error
from .._limits import MAX_TABLE_ROWS
from .._values import HOW_TO_WEIGH, Row, Value, exact, from_python, is_missing
from .columns import Heading, typed_column
from .files import TableError, refuse_many_rows
from .frames import as_text
from .grid import Grid


def sample_facts(sample: Any, name: str, headings: Sequence[Heading]) -> frozenset[Row]:
    """Return the facts of one sample, given as a list, a set, an array or a tensor."""
    if not isinstance(sample, list | tuple | set | frozenset) and not getattr(sample, "ndim", 0):
        expected = f"expected a list of {len(headings)}-tuples for each sample"
        raise Error(f"`{name}`: {expected}, got {sample!r:.80}")
    columns = python_columns(listed_rows(sample, name), name, f"<facts {name}>", headings)
    return frozenset(zip(*columns, strict=True)) if headings else frozenset([()][: len(sample)])


def listed_rows(rows: Any, name: str) -> list[Sequence[Any]]:
    """A value alone may stand for a row of one."""
    if getattr(rows, "ndim", 0) and not getattr(rows, "requires_grad", False):
        # As Python's, a float32 would show digits that nobody wrote, and a date might be a count.
        if not str(getattr(rows, "dtype", "")).endswith(("float32", "]")):
            rows = rows.tolist()
        elif hasattr(rows, "detach"):
            rows = rows.cpu().numpy()
    listed = [
        row if isinstance(row, list | tuple) or getattr(row, "ndim", 0) > 0 else [row]
        for row in islice(rows, MAX_TABLE_ROWS + 1)
    ]
    refuse_many_rows(f"`{name}`", len(listed))
    return listed


def python_columns(
    rows: list[Sequence[Any]], name: str, place: str, headings: Sequence[Heading], first: int = 1
) -> list[list[Value]]:
    """A column with no declared type keeps the types that Python gave its values."""
    lines, arity = range(first, first + len(rows)), len(headings)
    for number, row in enumerate(rows, 1):
        if len(row) == 2 and _has_weight(row, arity):
            raise TableError(f"`{name}`: {row!r:.80} is a fact with a weight; {HOW_TO_WEIGH}")
        if len(row) != arity:
            raise _no_fact(name, number, row, arity)
    columns = []
    for position, heading in enumerate(headings):
        items = [row[position] for row in rows]
        if heading.type is not None:
            grid = Grid(place)
            cells = list(map(str.strip, as_text(items, grid.native)))
            columns.append(typed_column(grid, heading, cells, lines)[1])
            continue
        values: list[Value] = []
        try:
            values.extend(_values(items, heading, place, lines))
        except (ValueError, OverflowError, RuntimeError):
            raise _no_fact(name, len(values) + 1, rows[len(values)], arity) from None
        columns.append(values)
    return columns


def _values(items: list[Any], heading: Heading, place: str, lines: range) -> Iterable[Value]:
    for item, line in zip(items, lines, strict=True):
        if type(item) is str and item.isascii():
            yield item
        elif type(item) is int:
            yield exact(item)
        else:
            yield heading.missing(f"{place}:{line}") if is_missing(item) else from_python(item)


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
