"""Refuses rows that cannot be told apart, and references to keys that no row has."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._diagnostics import did_you_mean
from .._source import Span
from .._values import Missing, Row, Value, show, show_atom, show_decimal
from .files import TableError
from .headings import Heading
from .store import Facts
from .vectors import FEW_ROWS, Coded, Scaled, Vector, repeated_rows

Headings = Mapping[str, Sequence[Heading]]  # by table


class Summed(NamedTuple):
    """A `sum` or an `avg` of the rows of a table that have the `fixed` value at each position."""

    table: str
    function: str
    span: Span
    fixed: tuple[tuple[int, Value], ...] = ()


def refuse_merged_rows(summed: Summed, facts: Facts, headings: Sequence[Heading]) -> None:
    """Equal rows are one fact, so a sum over them would come out too small."""
    for row, again in facts.repeats.items():
        if all(row[position] == value for position, value in summed.fixed):
            headers = ", ".join(show(each.header) if each.header else "_" for each in headings)
            raise TableError(
                f"`{summed.function}` would take {show_atom(summed.table, row)[:100]} once, but it "
                f"is at {facts.place(row)} and again at {facts.spelt(again)}; tell the rows apart "
                f"by the column `line`, as in `facts {show(summed.table)}(line, {headers})`"
            )


def refuse_repeated_keys(
    facts: Facts, headings: Sequence[Heading], rows: Collection[Row] | None = None
) -> None:
    """If only some `rows` are new, the others are not looked at."""
    positions = tuple(heading.position for heading in headings if heading.is_key)
    if not positions:
        return
    for row, again in facts.repeats.items():
        raise _repeated(headings, row, facts.place(row), facts.spelt(again))
    if rows is None or len(rows) > FEW_ROWS:
        rows = _with_doubtful_keys(facts, positions) if facts.block else facts.rows
    for row in rows:
        key = tuple(row[position] for position in positions)
        for position in (n for n in positions if isinstance(row[n], Missing)):
            cause = f"{headings[position].label} is a key, so it cannot be empty"
            raise TableError(f"{facts.place(row)}: {cause}")
        if len(alike := facts.matching(positions, key)) > 1:
            first, second, *_ = alike
            raise _repeated(headings, row, facts.place(first), facts.place(second))


def _with_doubtful_keys(facts: Facts, positions: Sequence[int]) -> list[Row]:
    keys = [facts.vectors[position] for position in positions]
    found = [repeated_rows(keys)[0][:1]]
    for key in (key for key in keys if isinstance(key, Coded)):
        gaps = [code for code, value in enumerate(key.values) if type(value) is Missing]
        found.append(np.flatnonzero(np.isin(key.codes, gaps))[:1])
    return _rows_at(facts, np.concatenate(found).tolist())


def _rows_at(facts: Facts, numbers: Iterable[int]) -> list[Row]:
    return [tuple(vector.at(number) for vector in facts.vectors) for number in sorted(numbers)]


def _repeated(headings: Sequence[Heading], row: Row, first: str, again: str) -> TableError:
    keys = [heading for heading in headings if heading.is_key]
    spelt = ", ".join(f"{h.header} {show_decimal(row[h.position])[:60]}".strip() for h in keys)
    return TableError(f"{again}: the key `{spelt}` is already at {first}; no two rows may share it")


def key_of(headings: Sequence[Heading]) -> Heading:
    """Return the one key of a table that others refer to."""
    return next(heading for heading in headings if heading.is_key)


def refuse_dangling(
    facts: Facts,
    heading: Heading,
    target: Facts,
    headings: Headings,
    rows: Collection[Row] | None = None,
) -> None:
    """Each filled cell of a column must be a key of `target`. Only some `rows` may be new."""
    own, key = heading.position, key_of(headings[heading.references]).position
    if rows is None or len(rows) > FEW_ROWS:
        rows = facts.rows if not facts.block else _with_unknown(facts, own, target, key)
    for row in rows:
        if not isinstance(row[own], Missing) and not target.matching((key,), (row[own],)):
            near = target.vectors[key].tolist()[:10_000] if target.count else []
            advice = did_you_mean(str(row[own]), [each for each in near if isinstance(each, str)])
            cell = f"`{show_decimal(row[own])[:60]}` in {heading.label}"
            raise TableError(
                f"{facts.place(row)}: {cell} is no key of `{heading.references}`{advice}"
            )


def _with_unknown(facts: Facts, own: int, target: Facts, key: int) -> list[Row]:
    """Return the first row that refers to no key, if there is one."""
    cells: Vector = facts.vectors[own]
    keys = target.vectors[key] if target.count else Coded(np.empty(0, int), [])
    if (
        isinstance(cells, Scaled)
        and isinstance(keys, Scaled)
        and cells.denominator == keys.denominator
    ):
        is_known = np.isin(cells.numerators, keys.numerators)
    else:
        coded, known = cells.coded() if isinstance(cells, Scaled) else cells, set(keys.tolist())
        is_known = np.array([v in known or type(v) is Missing for v in coded.values], bool)[
            coded.codes
        ]
    return _rows_at(facts, np.flatnonzero(~is_known)[:1].tolist())


def refuse_broken_references(
    referrers: Iterable[str], tables: Mapping[str, Facts], headings: Headings, new: Collection[str]
) -> None:
    """Check each reference of some of the `tables` that leads from or to one of the `new` ones."""
    for name in referrers:
        for heading in headings[name]:
            if heading.references in tables and (name in new or heading.references in new):
                refuse_dangling(tables[name], heading, tables[heading.references], headings)
