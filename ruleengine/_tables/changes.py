"""Makes a table with a few rows more or fewer, without walking the rows that stay."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from .._values import Missing, Row, Value, show_atom
from .files import TableError
from .headings import Column, Heading
from .keys import Headings, key_of, refuse_dangling, refuse_repeated_keys
from .reading import Read, read
from .store import Facts
from .vectors import FEW_ROWS

_NONE = ()


class _TableChange(NamedTuple):
    facts: Facts
    added: list[Row]
    removed: list[Row]


def changed_tables(
    tables: Mapping[str, Facts],
    headings: Headings,
    add: Mapping[str, object],
    remove: Mapping[str, object],
) -> dict[str, Facts]:
    """Return those of the tables that gain or lose rows. Their keys and references still hold."""
    changes = {
        name: _changed(
            facts, name, len(headings[name]), add.get(name, _NONE), remove.get(name, _NONE)
        )
        for name, facts in tables.items()
        if name in add or name in remove
    }
    new = {name: change.facts for name, change in changes.items()}
    for name, change in changes.items():
        refuse_repeated_keys(change.facts, headings[name], change.added)
    for name in tables:
        for heading in headings[name]:
            if heading.references in tables:
                facts, target = (new.get(each, tables[each]) for each in (name, heading.references))
                rows = list(changes[name].added) if name in changes else []
                key = key_of(headings[heading.references]).position
                for gone in (
                    changes[heading.references].removed if heading.references in new else ()
                ):
                    rows += facts.matching((heading.position,), (gone[key],))
                refuse_dangling(facts, heading, target, headings, rows)
    return new


def _changed(facts: Facts, name: str, arity: int, add: object, remove: object) -> _TableChange:
    """The cells of `add` and `remove` are read as the table's own were."""
    new, positions, removed = facts.copy(), range(arity), []
    headings = [column.for_more_rows for column in facts.columns]
    headings = headings or [Heading(position=position) for position in positions]
    of_names = [n for n, own in enumerate(facts.columns) if not own.type and own.kinds == {"name"}]
    if remove is not _NONE:
        unwanted = read(remove, name, f"<removed {name}>", headings, 1, of_names)
        stated = list(unwanted.found)
        for row in zip(*map(unwanted.values, positions), strict=True):
            removed.append(_row_like(new, name, row, stated))
            new.remove(removed[-1])
    added = read(add, name, f"<added {name}>", headings, facts.added + 1, of_names)
    count = len(added.lines)
    added = added._replace(lines=range(facts.last_line + 1, facts.last_line + count + 1))
    places = [f"<added {name}>:{n}" for n in range(facts.added + 1, facts.added + count + 1)]
    rows = list(zip(*(_placed(added.values(n), places) for n in positions), strict=True))
    if count + len(new.extra) + len(new.gone) > FEW_ROWS + new.count // 100:
        new.pack(rows, places)
    else:
        new.add(rows, places)
    new.added, new.last_line = facts.added + count, facts.last_line + count
    new.columns = tuple(_widened(column, added) for column in facts.columns)
    return _TableChange(new, rows, removed)


def _placed(values: Iterable[Value], places: list[str]) -> list[Value]:
    """A missing value is told from all others by its place."""
    pairs = zip(values, places, strict=True)
    return [replace(v, place=place) if isinstance(v, Missing) else v for v, place in pairs]


def _row_like(facts: Facts, name: str, row: Row, stated: Sequence[int]) -> Row:
    """Return the first row with these values. Its line may have been left out."""
    gaps = [position for position, value in enumerate(row) if isinstance(value, Missing)]
    known = tuple(position for position in stated if position not in gaps)
    alike = facts.matching(known, tuple(row[n] for n in known)) if known else facts.copy().rows
    for found in alike:
        if all(isinstance(found[position], Missing) for position in gaps):
            return found
    atom = show_atom(name, [row[position] for position in stated])
    raise TableError(f"cannot remove {atom[:200]}, since {facts.name} has no such row")


def _widened(column: Column, more: Read) -> Column:
    added = more.column(column.for_more_rows)
    if added.kinds <= column.kinds:
        return column
    kinds, stray = column.kinds | added.kinds, column.stray or added.stray
    resembles = "number" if stray and "number" in kinds else column.resembles
    return replace(column, kinds=kinds, stray=stray, resembles=resembles)
