"""Makes a table with a few rows more or fewer, without walking the rows that stay."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from .._values import Missing, Row, Value, show_atom
from .columns import Column, Heading
from .files import TableError
from .reading import read
from .store import Facts


def changed(facts: Facts, name: str, arity: int, add: object = (), remove: object = ()) -> Facts:
    """Return new facts. The cells of `add` and `remove` are read as the table's own were."""
    new = facts.copy()
    headings = [replace(c.heading, type=c.type, habit=c.habit) for c in facts.columns]
    headings = headings or [Heading(position=position) for position in range(arity)]
    unwanted = read(remove, name, f"<removed {name}>", headings)
    for row in zip(*unwanted.values, strict=True):
        new.remove(_row_like(new, name, row, unwanted.columns))
    added = read(add, name, f"<added {name}>", headings, facts.added + 1)
    count = len(added.lines)
    next_lines = range(facts.last_line + 1, facts.last_line + count + 1)
    numbers = range(facts.added + 1, facts.added + count + 1)
    places = [f"<added {name}>:{number}" for number in numbers]
    values = [
        next_lines if column.is_line else _placed(own, places)
        for column, own in zip(added.columns, added.values, strict=True)
    ]
    new.add(list(zip(*values, strict=True)), places)
    new.added, new.last_line = facts.added + count, facts.last_line + count
    new.columns = tuple(map(_widened, facts.columns, added.columns))
    return new


def _placed(values: Iterable[Value], places: list[str]) -> list[Value]:
    """A missing value is told from all others by its place."""
    pairs = zip(values, places, strict=True)
    return [replace(v, place=place) if isinstance(v, Missing) else v for v, place in pairs]


def _row_like(facts: Facts, name: str, row: Row, columns: Sequence[Column]) -> Row:
    """Return the first row with these values. Its line may have been left out."""
    gaps = [position for position, value in enumerate(row) if isinstance(value, Missing)]
    stated = [position for position, column in enumerate(columns) if not column.is_line]
    known = tuple(position for position in stated if position not in gaps)
    for found in facts.matching(known, tuple(row[position] for position in known)):
        if all(isinstance(found[position], Missing) for position in gaps):
            return found
    atom = show_atom(name, [row[position] for position in stated])
    raise TableError(f"cannot remove {atom[:200]}, since {facts.name} has no such row")


def _widened(column: Column, added: Column) -> Column:
    if added.kinds <= column.kinds:
        return column
    kinds, stray = column.kinds | added.kinds, column.stray or added.stray
    resembles = "number" if stray and "number" in kinds else column.resembles
    return replace(column, kinds=kinds, stray=stray, resembles=resembles)
