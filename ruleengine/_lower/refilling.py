"""Gives checked rules other rows, and checks the rules again only for a new kind of table."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

from .._analysis.certainty import is_chosen
from .._core.program import Program, Role, Supplied
from .._diagnostics import RulesError
from .._tables import keys
from .._tables.reading import facts_from
from .._tables.store import Facts
from .cells import cell_errors
from .checker import check_program
from .gaps import bundled_sources
from .tables import reported_at

_KEPT_TEMPLATES = 32


class _EmptyProgram(NamedTuple):
    """A checked program with empty tables. `reads_cells` if `cell_errors` may find any."""

    program: Program
    reads_cells: bool


class Refiller:
    """All the knowledge bases that `with_facts` makes from one share this."""

    def __init__(self, program: Program) -> None:
        self.parsed, self.minds_gaps = program.parsed, bool(bundled_sources(program))
        self.functions = {name: each.code for name, each in program.functions.items() if each.code}
        self.templates = {self._shape(program.tables): _template(program, ())}

    def refilled(
        self, program: Program, changed: Mapping[str, Facts], sources: Mapping[str, object]
    ) -> tuple[Program, Program | None]:
        """Return the new program, and one like it without rows, whose plans it may use.

        `sources` fill the facts that differed for each sample.
        """
        if any(_needs_other_tables(program, name) for name in sources):
            return self._checked({**program.tables, **changed, **sources}), None
        new = {**changed, **{name: _filled(program, name, own) for name, own in sources.items()}}
        tables = program.tables | new
        for name in sources:
            with reported_at(program.definitions[name][len(program.headings[name])]):
                keys.refuse_broken_references(tables, tables, program.headings, [name])
        if _may_have_codes(tables, sources):
            return self._checked(tables), None
        if (template := self.templates.get(shape := self._shape(tables))) is None:
            if len(self.templates) >= _KEPT_TEMPLATES:
                self.templates.pop(next(iter(self.templates)), None)
            template = self.templates[shape] = _template(self._checked(tables), new)
        refilled = template.program.with_tables(tables)
        for summed in refilled.sums:
            if summed.table in new and new[summed.table].repeats:
                with reported_at(summed.span):
                    keys.refuse_merged_rows(
                        summed, new[summed.table], program.headings[summed.table]
                    )
        if template.reads_cells and (errors := list(cell_errors(refilled, refilled.rules))):
            raise RulesError(errors)
        return refilled, template.program

    def _checked(self, tables: Mapping[str, object]) -> Program:
        program, errors = check_program(self.parsed, Supplied(tables, self.functions))
        if errors:
            raise RulesError(errors)
        return program

    def _shape(self, tables: Mapping[str, Facts]) -> Hashable:
        """Return all that the checks of the rules know of the tables."""
        return frozenset(
            (
                name,
                tuple(column.shape for column in facts.columns) or facts,
                self.minds_gaps and facts.has_gaps,
            )
            for name, facts in tables.items()
        )


def _needs_other_tables(program: Program, name: str) -> bool:
    """Whether it takes more than its own declaration to read a table."""
    headings = program.headings[name]
    has_open_type = any(each.references and not each.type for each in headings)
    return has_open_type or name in program.relations or not headings


def _filled(program: Program, name: str, source: object) -> Facts:
    headings = program.headings[name]
    with reported_at(program.definitions[name][len(headings)]):
        keys.refuse_repeated_keys(facts := facts_from(source, name, headings), headings)
    return facts


def _may_have_codes(tables: Mapping[str, Facts], read: Collection[str]) -> bool:
    """Whether `code_errors` could find more than it did. Added numbers have no spelling."""
    return any(
        (name in read or column.type == "name") and (column.twins or column.lookalikes)
        for name, facts in tables.items()
        for column in facts.columns
    )


def _template(program: Program, new: Collection[str]) -> _EmptyProgram:
    """It forgets the cells of the `new` tables, so that no later error shows them."""
    plain = {id(c): replace(c, stray=None) for name in new for c in program.tables[name].columns}
    empty = {
        name: Facts(facts.name, columns=tuple(plain.get(id(c), c) for c in facts.columns))
        for name, facts in program.tables.items()
    }
    kinds = {
        predicate: [kind._replace(column=plain.get(id(kind.column), kind.column)) for kind in own]
        for predicate, own in program.kinds.items()
    }
    reads_cells = any(
        rule.head.predicate.role is Role.STATED or is_chosen(rule) for rule in program.rules
    )
    return _EmptyProgram(replace(program.with_tables(empty), kinds=kinds), reads_cells)
