"""Reads the tables that fill `facts` declarations, and holds all rows to their declarations."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from .._core.program import Program, Test
from .._diagnostics import mistake
from .._source import Check, Span
from .._syntax import tree
from .._tables import keys
from .._tables.files import TableError
from .._tables.headings import Heading
from .._tables.reading import facts_from, is_table
from .._tables.store import Facts
from .._values import show_decimal
from .names import NameResolver


@contextmanager
def reported_at(span: Span) -> Iterator[None]:
    try:
        yield
    except TableError as error:
        raise mistake(error.code, span, str(error)) from None


def table_of(declaration: tree.Declaration, headings: tuple[Heading, ...], source: object) -> Facts:
    """A supplied source takes the place of the file after `from`."""
    if source is None:
        file = declaration.span.source
        folder = Path(file.name).parent
        if file.path and folder.resolve() != file.path.parent:
            folder = file.path.parent
        source = folder / str(declaration.table).replace("\\", "/")
    if not headings:
        raise mistake("wrong-arity", declaration.span, "a table has one column or more")
    with reported_at(declaration.span):
        return facts_from(source, declaration.name.name, headings)


def check_keys(
    names: NameResolver, declarations: Mapping[str, tree.Declaration], sources: Mapping[str, object]
) -> None:
    """Tables that were made before have passed these checks."""
    program = names.program
    new = [name for name in program.tables if not isinstance(sources.get(name), Facts)]
    for name in new:
        with names.gathering(), reported_at(declarations[name].span):
            _read_as_keys(program, declarations[name], sources.get(name))
            keys.refuse_repeated_keys(program.tables[name], program.headings[name])
    for name in program.tables:
        with names.gathering(), reported_at(declarations[name].span):
            keys.refuse_broken_references([name], program.tables, program.headings, new)


def _read_as_keys(program: Program, declaration: tree.Declaration, source: object) -> None:
    """Beside the key `A7`, the key `12` is a name, and so it is in a column that refers to it."""
    name = declaration.name.name
    facts, headings = program.tables[name], []
    for column in facts.columns:
        heading = root = column.heading
        while root.references in program.tables and heading.type is None:
            key = keys.key_of(program.headings[root.references])
            target = program.tables[root.references].columns[key.position :][:1]
            if not key.references and target and target[0].type not in (None, column.type):
                heading = replace(heading, type=target[0].type)
            root = key
        headings.append(heading)
    is_other = headings != [column.heading for column in facts.columns]
    if is_other and (source is None or is_table(source)):
        program.tables[name] = again = table_of(declaration, tuple(headings), source)
        program.stored |= {each: again for each, own in program.stored.items() if own is facts}


def check_rows(names: NameResolver) -> None:
    """Check the rows that the rules sum up, and those that the tests state."""
    program = names.program
    for summed in program.sums:
        if summed.table in program.tables:
            with names.gathering(), reported_at(summed.span):
                facts = program.tables[summed.table]
                keys.refuse_merged_rows(summed, facts, program.headings[summed.table])
    for test in (
        each for each in program.tests if each.span.source.is_held_to(Check.DECLARED_TYPES)
    ):
        with names.gathering(), reported_at(test.span):
            _check_test(program, test)


def _check_test(program: Program, test: Test) -> None:
    """The rows of a table that the test leaves as it is may refer to rows that it hides."""
    stated = {name: Facts(name) for name in program.facts} | test.tables
    for atom in test.input_facts:
        if atom.predicate.name in program.facts:
            stated[atom.predicate.name].add([atom.args], [atom.span])  # type: ignore[list-item]
    for name, facts in stated.items():
        keys.refuse_repeated_keys(facts, program.headings[name])
        for heading in program.headings[name]:
            for row in facts.rows if heading.is_whole else ():
                if isinstance(cell := row[heading.position], Fraction):
                    found = f"in {heading.label}, got `{show_decimal(cell)}`"
                    raise TableError(f"{facts.place(row)}: expected a whole number {found}")
    keys.refuse_broken_references(stated, program.tables | stated, program.headings, stated)
    for summed in (summed for summed in program.sums if summed.table in stated):
        keys.refuse_merged_rows(summed, stated[summed.table], program.headings[summed.table])
