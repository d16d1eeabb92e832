"""Every input of a program as unknowns, up to a bound on its rows and sizes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import combinations, count, pairwise, product
from typing import NamedTuple

from ..._core import program as core
from ..._core.sizes import shape_at
from ..._core.trial_sizes import largest_size
from ..._tables.headings import Heading, header_key
from ..._values import FALSE_VALUE, TRUE_VALUE, Missing, Row
from . import cells
from .arithmetic import Numeric, at_most, below, total
from .budget import UndecidedError
from .cells import Cell
from .columns import Uses
from .cycles import RowCycles
from .formulas import (
    Sort,
    Truth,
    Unknown,
    all_of,
    both,
    formula,
    identical,
    implies,
    negated,
)
from .operations import UnsupportedError, selected
from .relations import SymbolicRelation
from .values import SymbolicRow, cases_of, kind, one_of, same_rows

_MOST_INDICES = 20_000


@dataclass(frozen=True)
class Bound:
    """The most rows of a table, or keys of an input, and the sizes that were asked for."""

    rows: int
    sizes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    keeps_tables: bool = False  # they have today's rows, and `rows` is for the other inputs


class Entry(NamedTuple):
    """One row of a table, or one index of an input."""

    is_there: Truth
    cells: list[Cell]
    is_true: Truth = True  # of an input with no classes
    places: tuple[int, ...] = ()  # along the axes of an input that has a size

    @property
    def values(self) -> SymbolicRow:
        return tuple(cell.value for cell in self.cells)


class Unknowns:
    """Each input is made when a rule first reads it. Several versions of a program may share them.

    Attributes:
        constraints: What is true of every input, such as that keys differ.
        presence: The conditions that the rows are there, by table, or by input that has keys.
        sizes: The length of each axis of an input.
    """

    def __init__(
        self, programs: Sequence[core.Program], rules: Sequence[core.Rule], bound: Bound
    ) -> None:
        """`rules` are those of the questions that will be asked."""
        self.programs, self.bound, self._rules = programs, bound, rules
        self._places = map(str, count())  # of the empty cells, which are all different
        self.constraints: list[Truth] = []
        self.cycles = RowCycles(self.constraints)
        self.presence: dict[str, list[Unknown]] = {}
        self.sizes: dict[str, list[Cell]] = {}
        self.has_whole_days = False
        self._entries: dict[tuple[core.Program, str], list[Entry]] = {}
        self._columns: dict[tuple[str, object], list[Cell]] = {}
        self._choices: dict[object, list[tuple[SymbolicRow, Numeric]]] = {}
        self._flags: list[Truth] = []
        self._wishes: list[Truth] = []

    @cached_property
    def _uses(self) -> Uses:
        return Uses(self.programs, self._rules)

    @property
    def largest(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(map(_largest, sizes)) for name, sizes in self.sizes.items()}

    @property
    def wishes(self) -> list[Truth]:
        """What makes an input small, and then what makes it easy to read."""
        places = range(self.bound.rows - 1, -1, -1)
        fewer = [negated(rows[place]) for place in places for rows in self.presence.values()]
        sizes = [cell.value for own in self.sizes.values() for cell in own]
        largest = max((size.high for size in sizes if isinstance(size, Unknown)), default=0)
        shorter = [at_most(size, n) for n in range(int(largest) - 1, 0, -1) for size in sizes]
        return [*fewer, *shorter, *map(negated, self._flags), *self._wishes]

    def predicates(self, program: core.Program) -> dict[core.Predicate, str]:
        """Return the predicates whose rows are unknown, each with its declared name."""
        found = {predicate: name for name, predicate in program.facts.items()}
        if not self.bound.keeps_tables:
            names = {facts: name for name, facts in program.tables.items()}
            found |= {p: names[facts] for p, facts in program.stored.items() if facts in names}
        for name, declared in program.inputs.items():
            found |= {declared.predicate: name} if declared.kind != "reasoned" else {}
        return found

    def relation(self, program: core.Program, name: str) -> SymbolicRelation:
        entries = self.entries(program, name)
        return SymbolicRelation(
            (entry.values, both(entry.is_there, entry.is_true)) for entry in entries
        )

    def keys(self, program: core.Program, name: str) -> SymbolicRelation:
        width, entries = len(program.inputs[name].key_types), self.entries(program, name)
        return SymbolicRelation(
            ((name, *entry.values[:width]), entry.is_there) for entry in entries
        )

    def lengths(self, program: core.Program, name: str) -> SymbolicRelation:
        if program.inputs[name].kind == "reasoned":
            return SymbolicRelation()
        return SymbolicRelation(
            ((name, axis, length), identical(cell.value, length))
            for axis, cell in enumerate(self._sizes_of(program, name))
            for length in range(1, _largest(cell) + 1)
        )

    def entries(self, program: core.Program, name: str) -> list[Entry]:
        if (program, name) not in self._entries:
            if name in program.headings:
                self._entries[program, name] = self._table(program, name)
                for heading in program.headings[name]:
                    if heading.references in self.presence:
                        self.entries(program, heading.references)
            elif (first := self._first_to_declare(name)) is not program:
                _require_alike(first.inputs[name], program.inputs[name])
                self._entries[program, name] = self.entries(first, name)
            elif program.inputs[name].key_types:
                self._entries[program, name] = self._keyed(program.inputs[name])
            else:
                self._entries[program, name] = list(self._indexed(program, program.inputs[name]))
        return self._entries[program, name]

    def is_read(self, name: str) -> bool:
        return any((program, name) in self._entries for program in self.programs)

    def _first_to_declare(self, name: str) -> core.Program:
        return next(program for program in self.programs if name in program.inputs)

    def _added(self, cell: Cell) -> Cell:
        self.constraints += cell.constraints
        self._wishes += cell.wishes
        return cell

    def _rows(self, name: str) -> list[Unknown]:
        if name not in self.presence:
            rows = self.presence[name] = [Unknown(Sort.BOOLEAN) for _ in range(self.bound.rows)]
            self.constraints += [implies(later, earlier) for earlier, later in pairwise(rows)]
        return self.presence[name]

    def _keep_apart(self, rows: list[Unknown], columns: Sequence[list[Cell]]) -> None:
        keys = [tuple(cell.value for cell in own) for own in zip(*columns, strict=True)]
        for (_, one), (is_there, other) in combinations(zip(rows, keys, strict=True), 2):
            self.constraints.append(implies(is_there, negated(same_rows(one, other))))
        for column in columns:
            values = tuple(cell.value for cell in column)
            if len(values) > 1 and isinstance(values[0], Unknown) and values[0].family:
                self.constraints.append(formula("distinct", values))

    def _table(self, program: core.Program, name: str) -> list[Entry]:
        rows, width = self._rows(name), len(program.headings[name])
        columns = [self._column(program, name, position) for position in range(width)]
        versions = [each for each in self.programs if name in each.headings]
        every_column = [(each, n) for each in versions for n in range(len(each.headings[name]))]
        keys = [(versions[0], position) for position in _identifying(versions[0], name)]
        self._keep_apart(rows, [self._column(each, name, n) for each, n in keys or every_column])
        return [Entry(is_there, own) for is_there, *own in zip(rows, *columns, strict=True)]

    def _column(self, program: core.Program, table: str, position: int) -> list[Cell]:
        """A column that an earlier version has too is as that version declares it."""
        first = next(each for each in self.programs if table in each.headings)
        own = program, position
        if program is not first:
            shared = _same_column(first.headings[table], program.headings[table][position])
            own = own if shared is None else (first, shared)
        if (table, own) not in self._columns:
            self._columns[table, own] = list(map(self._added, self._cells(table, *own)))
        is_optional = program.headings[table][position].is_optional
        if is_optional == own[0].headings[table][own[1]].is_optional:
            return self._columns[table, own]
        return [_with_missing_as(cell, is_optional) for cell in self._columns[table, own]]

    def _cells(self, table: str, program: core.Program, position: int) -> Iterator[Cell]:
        heading, predicate = program.headings[table][position], _predicate(program, table)
        is_only_key = _identifying(program, table) == (position,)
        may_be_empty = heading.is_optional or self._uses.is_tested_for_missing(predicate, position)
        for number, is_there in enumerate(self._rows(table)):
            if heading.references and heading.references in self.predicates(program).values():
                cell = self._reference(
                    program, heading, is_there, may_be_empty and not heading.is_key
                )
            else:
                cell = self._filled(program, table, position, number, is_only_key)
                if may_be_empty and not heading.is_key and not is_only_key:
                    cell = _or_missing(cell, heading.missing(next(self._places)))
            yield cell

    def _reference(
        self, program: core.Program, heading: Heading, is_there: Truth, may_be_empty: bool
    ) -> Cell:
        table = heading.references
        [key] = program.key_of(table)
        options = [Cell(cell.value, cell.read) for cell in self._column(program, table, key)]
        if may_be_empty:
            options.append(cells.known_cell(heading.missing(next(self._places))))
        cell, conditions = cells.any_cell(options, merges=False)
        for is_taken, target_is_there in zip(conditions, self._rows(table), strict=False):
            self.constraints.append(implies(both(is_there, is_taken), target_is_there))
        return cell

    def _filled(
        self, program: core.Program, table: str, position: int, number: int, is_only_key: bool
    ) -> Cell:
        heading, facts = program.headings[table][position], program.tables.get(table)
        column = facts.columns[position] if facts and facts.columns else None
        if heading.references and heading.references in program.tables:
            [key] = program.key_of(heading.references)
            return cells.member_cell(tuple(r[key] for r in program.tables[heading.references].rows))
        declared = heading.type or (column and column.type)
        if isinstance(declared, tuple):
            return cells.member_cell(declared)
        today = sorted(column.kinds - {"missing"}) if column else []
        kinds = [declared] if declared else today
        kinds = kinds or self._uses.kinds_of(_predicate(program, table), position)
        family = (table, position) if is_only_key and len(kinds) == 1 else None
        options = []
        for each in kinds:
            if each == "number":
                is_whole = heading.is_whole or bool(column and column.is_line)
                options.append(cells.number_cell(is_whole, family, number + 1 if family else 1))
            elif each == "date":
                today_has_times = facts and any(type(r[position]) is datetime for r in facts.rows)
                options.append(self._date(bool(today_has_times)))
            elif each == "boolean":
                options.append(cells.member_cell((FALSE_VALUE, TRUE_VALUE)))
            elif each == "name":
                hint = table if is_only_key else header_key(heading.header) or "name"
                options.append(cells.name_cell(hint, family))
            else:
                raise UndecidedError(f"{heading.label} of `{table}` may hold lists or terms")
        return cells.any_cell(options)[0]

    def _date(self, has_time: bool) -> Cell:
        has_time = has_time or self._uses.has_times
        self.has_whole_days |= not has_time
        return cells.date_cell(self._uses.reads_calendar, has_time)

    def _keyed(self, declared: core.Input) -> list[Entry]:
        rows, columns = self._rows(declared.name), []
        for position, index in enumerate(declared.key_types):
            columns.append([self._added(self._key(declared, position, index)) for _ in rows])
        self._keep_apart(rows, columns)
        return [
            self._entry(declared, own, is_there)
            for is_there, *own in zip(rows, *columns, strict=True)
        ]

    def _key(self, declared: core.Input, position: int, index: Row | core.Index | None) -> Cell:
        if index is None:
            return cells.whole_cell(0, math.inf)
        if isinstance(index, tuple):
            return cells.member_cell(index)
        makers = {
            "name": lambda: cells.name_cell("key"),
            "number": lambda: cells.number_cell(is_whole=False),
            "date": lambda: self._date(has_time=False),
        }
        kinds = self._uses.kinds_of(declared.predicate, position)
        if "term" in kinds:
            raise UndecidedError(f"the keys of `{declared.name}` may be lists or terms")
        return cells.any_cell([makers[each]() for each in kinds])[0]

    def _sizes_of(self, program: core.Program, name: str) -> list[Cell]:
        if name not in self.sizes:
            program = self._first_to_declare(name)
            declared, asked = program.inputs[name], self.bound.sizes.get(name)
            largest = max(largest_size(each, name) for each in self.programs if name in each.inputs)
            shape = shape_at(declared, asked or (largest,))
            self.sizes[name] = [
                cells.whole_cell(length if asked or members else 1, length)
                for members, length in zip(declared.axes, shape, strict=True)
            ]
        return self.sizes[name]

    def _indexed(self, program: core.Program, declared: core.Input) -> Iterator[Entry]:
        sizes = self._sizes_of(program, declared.name)
        if math.prod(map(_largest, sizes)) > _MOST_INDICES:
            raise UndecidedError(f"`{declared.name}` has over {_MOST_INDICES:,} indices")
        for places in product(*(range(_largest(size)) for size in sizes)):
            index = [
                cells.known_cell(place if members is None else members[place])
                for members, place in zip(declared.axes, places, strict=True)
            ]
            is_there = all_of(map(below, places, (size.value for size in sizes)))
            yield self._entry(declared, index, is_there)._replace(places=places)

    def _entry(self, declared: core.Input, index: list[Cell], is_there: Truth) -> Entry:
        if declared.classes is not None:
            return Entry(is_there, [*index, self._added(cells.member_cell(declared.classes))])
        if not declared.is_number:
            self._flags.append(is_true := Unknown(Sort.BOOLEAN))
            return Entry(is_there, index, is_true)
        cell = cells.number_cell(is_whole=False)
        if declared.is_optional or self._uses.is_tested_for_missing(declared.predicate, len(index)):
            place = next(self._places)
            cell = _or_missing(cell, Missing(place, declared.name, declared.is_optional))
        return Entry(is_there, [*index, self._added(cell)])

    def outcome(self, clause: object, binding: SymbolicRow, weights: SymbolicRow) -> Numeric:
        """Return the number of the head that a clause's instance chooses; past the last is none.

        Instances with equal values share their choice. A weight of None is some positive one.
        """
        earlier, key = self._choices.setdefault(clause, []), (*binding, *weights)
        for other, choice in earlier:
            if other == key:
                return choice
        if any(weight is not None and kind(weight) != "number" for weight in weights):
            raise UnsupportedError("a probability that may be no number")
        fresh = Unknown(Sort.WHOLE, 0, len(weights))
        stated = total(weight for weight in weights if weight is not None)
        for head, weight in enumerate(weights):
            has_chance = weight is None or below(0, weight)
            self.constraints.append(implies(identical(fresh, head), has_chance))
        self.constraints.append(implies(identical(fresh, len(weights)), below(stated, 1)))
        choice = fresh
        for other, its_choice in earlier:
            choice = selected(same_rows(key, other), its_choice, choice)
        earlier.append((key, choice))
        return choice


def _largest(size: Cell) -> int:
    return int(size.value.high if isinstance(size.value, Unknown) else size.value)


def _or_missing(cell: Cell, missing: Missing) -> Cell:
    return cells.any_cell([cell, cells.known_cell(missing)])[0]


def _with_missing_as(cell: Cell, is_optional: bool) -> Cell:
    """Whether an empty cell is an error is each version's own affair."""
    cases = (
        (condition, replace(value, is_optional=is_optional) if type(value) is Missing else value)
        for condition, value in cases_of(cell.value)
    )
    return cell._replace(value=one_of(cases))


def _predicate(program: core.Program, table: str) -> core.Predicate:
    facts = program.tables.get(table)
    stored = (predicate for predicate, own in program.stored.items() if own is facts)
    return program.facts.get(table) or next(stored)


def _identifying(program: core.Program, table: str) -> tuple[int, ...]:
    """Return the columns on which no two rows agree: the key, or else the rows' lines."""
    facts = program.tables.get(table)
    lines = [place for place, column in enumerate(facts.columns if facts else ()) if column.is_line]
    return program.key_of(table) or tuple(lines[:1])


def _same_column(headings: Sequence[Heading], wanted: Heading) -> int | None:
    if wanted.header and all(heading.header for heading in headings):
        named = [header_key(heading.header) for heading in headings]
        key = header_key(wanted.header)
        return named.index(key) if key in named else None
    return wanted.position if wanted.position < len(headings) else None


def _require_alike(old: core.Input, new: core.Input) -> None:
    def form(each: core.Input) -> object:
        return each.indices, set(each.classes or ()), each.is_number, each.is_optional

    if form(old) != form(new):
        raise UndecidedError(f"the two versions declare the input `{old.name}` differently")
