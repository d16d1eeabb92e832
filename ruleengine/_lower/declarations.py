"""Reads types, inputs and the output, and records which predicates exist."""

import math
from dataclasses import replace

from .._core.functions import Function
from .._core.program import Derived, Index, Input, Output, Predicate, Program, Role, Supplied
from .._diagnostics import RulesError, diagnose, did_you_mean, mistake
from .._graphs import components
from .._limits import MAX_LEARNED_WEIGHTS
from .._source import Span
from .._syntax import tree
from .._tables.headings import Heading
from .._values import Row
from .names import NameResolver, duplicate
from .tables import check_keys, table_of
from .written_types import WrittenTypes

DIRECTIVES = {("query", 1), ("evidence", 1), ("evidence", 2)}


def declare(names: NameResolver, supplied: Supplied) -> None:
    """Fill in everything of the program but its rules."""
    program = names.program
    declarations = []
    for statement in program.parsed.statements:
        if isinstance(statement, tree.Declaration):
            declarations.append(statement)
        elif isinstance(statement, tree.Unreadable):
            names.doubt(statement.span)
    declarations = _without_filled(declarations)
    _declare_types(names, _unique(names, declarations, "type", "relations"))
    inputs = _unique(names, declarations, "neural", "given", "reasoned", "learned", "facts")
    types = WrittenTypes(names, {n: d for n, d in inputs.items() if d.keyword == "facts"})
    for name, declaration in inputs.items():
        with names.gathering():
            if declaration.keyword == "facts":
                _declare_facts(names, declaration, types.headings(name), supplied.facts.get(name))
            else:
                _declare_input(names, declaration)
        if name not in program.definitions:
            names.doubtful.add(name.lower())
    check_keys(names, inputs, supplied.facts)
    for name, declaration in _unique(names, declarations, "function").items():
        if not declaration.arity:
            message = "a function takes one argument or more; for a constant, state a fact"
            names.errors.append(diagnose("wrong-arity", declaration.span, message))
        program.functions[name] = Function(
            name, declaration.arity or 1, supplied.functions.get(name)
        )
    for statement in program.parsed.statements:
        define_heads(statement, program.definitions, names)
    for declaration in declarations:
        if declaration.keyword == "derived":
            with names.gathering():
                _declare_derived(names, declaration, types.derived(declaration))
    _declare_output(names, [d for d in declarations if d.keyword == "output"])


def define_heads(
    statement: tree.Statement, definitions: dict[str, dict[int, Span]], names: NameResolver
) -> None:
    heads = []
    if isinstance(statement, tree.FactRun):
        firsts = {(name, len(row)): span for name, row, span in reversed(statement.items)}
        for (name, arity), span in firsts.items():
            place = span._replace(end=span.start + len(name))
            definitions.setdefault(name, {}).setdefault(arity, place)
    if isinstance(statement, tree.Clause):
        heads = [statement.head]
    elif isinstance(statement, tree.Equivalence):
        heads = [statement.left, statement.right]
    while heads:
        head = heads.pop()
        if isinstance(head, tree.Operation) and head.operator in (",", ";", "::"):
            heads += head.args[1:] if head.operator == "::" else head.args
        elif not isinstance(head, tree.Compound):
            names.doubt(head.span)
        elif (head.name, len(head.args)) not in DIRECTIVES:
            definitions.setdefault(head.name, {}).setdefault(len(head.args), head.name_span)


def _unique(
    names: NameResolver, declarations: list[tree.Declaration], *keywords: str
) -> dict[str, tree.Declaration]:
    found: dict[str, tree.Declaration] = {}
    for declaration in declarations:
        name = declaration.name
        if declaration.keyword in keywords:
            first = found.setdefault(name.name, declaration)
            if first is not declaration:
                names.errors.append(duplicate(name.name, name.span, first.name.span))
                names.doubt(declaration.span)
    return found


def _declare_types(names: NameResolver, declared: dict[str, tree.Declaration]) -> None:
    program = names.program

    def mentioned(name: str) -> list[str]:
        domain = declared[name].domain
        parts = tree.operands(domain, "|") if domain else []
        return [p.name for p in parts if isinstance(p, tree.Compound) and p.name in declared]

    for name, *cycle in components(declared, mentioned):
        declaration = declared[name]
        span = declaration.name.span
        with names.gathering():
            assert declaration.domain is not None
            if name == "int":
                raise mistake(
                    "duplicate-declaration", span, "`int` is built in; choose another name"
                )
            if cycle or name in mentioned(name):
                raise mistake("wrong-type", span, f"the type `{name}` is defined by itself")
            members = names.domain(declaration.domain)
            if declaration.keyword == "relations":
                _declare_relations(program, declaration, members)
            program.types[name] = members
        if name not in program.types:
            names.doubt(declaration.span)
            names.doubtful.update(cycle)


def _declare_relations(program: Program, declaration: tree.Declaration, members: Row) -> None:
    name = declaration.name
    written = tree.walk(tree.terms_of(declaration))
    places = {term.name: term.span for term in written if isinstance(term, tree.Compound)}
    for member in members:
        if not isinstance(member, str):
            message = f"the members of `{name.name}` are predicates, so {member} cannot be one"
            raise mistake("wrong-type", declaration.span, message)
        program.definitions.setdefault(member, {}).setdefault(2, places.get(member, name.span))
    program.relations[name.name] = declaration.span
    program.definitions.setdefault(name.name, {})[3] = name.span


def _declare_input(names: NameResolver, declaration: tree.Declaration) -> None:
    name, kind = declaration.name, declaration.keyword
    indices = tuple(_index_type(names, axis) for axis in declaration.axes)
    domain = declaration.domain
    takes_numbers = kind in ("given", "neural")
    is_number = takes_numbers and domain is not None and _is_built_in(names, domain, "number")
    classes = None if domain is None or is_number else names.domain(domain)
    if declaration.is_optional and not (is_number and kind == "given"):
        message = "only a number can be missing, as in `given income -> number?.`; remove the `?`"
        if is_number:
            message = "a network always gives its number, so it cannot be missing; remove the `?`"
        raise mistake("wrong-type", declaration.span, message)
    unsized = [n for n, index in enumerate(indices) if not isinstance(index, tuple)]
    if kind == "learned" and unsized:
        message = "a `learned` table has a fixed size, so give each index a type or a range"
        raise mistake("wrong-type", declaration.axes[unsized[0]].span, message)
    if kind == "learned" and declaration.sources:
        message = "a `learned` table is the same for all samples, so it reads no column"
        raise mistake("wrong-type", declaration.span, message)
    key_types = indices if Index.ANY in indices else ()
    axes = (None,) if key_types else tuple(i for i in indices if not isinstance(i, Index))
    if kind == "learned":
        weights = math.prod(len(axis or ()) for axis in axes) * len(classes or [True])
        if weights > MAX_LEARNED_WEIGHTS:
            message = f"this passes the limit of {MAX_LEARNED_WEIGHTS:,} weights in a table"
            raise mistake("too-large", declaration.span, message)
    declared = Input(
        name.name,
        kind,
        axes,
        classes,
        declaration.span,
        key_types,
        is_number,
        declaration.is_optional,
        declaration.sources,
    )
    _define(names, name, declared.arity)
    names.program.inputs[name.name] = declared


def _index_type(names: NameResolver, axis: tree.Term) -> Row | Index | None:
    if axis.span.text == "int":
        return None
    return Index.ANY if _is_built_in(names, axis, "any") else names.domain(axis)


def _is_built_in(names: NameResolver, written: tree.Term, word: str) -> bool:
    """A program's own type of that name keeps its meaning."""
    return written.span.text == word and word not in names.program.types


def _declare_facts(
    names: NameResolver,
    declaration: tree.Declaration,
    headings: tuple[Heading, ...],
    source: object,
) -> None:
    program, name = names.program, declaration.name
    program.headings[name.name] = headings
    predicate = Predicate(name.name, len(headings))
    if declaration.table is None and source is None:
        _define(names, name, predicate.arity)
        program.facts[name.name] = predicate
        return
    if predicate.arity == 3 and name.name in program.relations:
        # Its rows state the members' atoms, as a head does.
        predicate = predicate._replace(role=Role.STATED)
        headings = (*headings[:2], replace(headings[2], type=program.types[name.name]))
    facts = table_of(declaration, headings, source)
    program.tables[name.name] = program.stored[predicate] = facts
    program.definitions.setdefault(name.name, {}).setdefault(predicate.arity, name.span)


def _declare_derived(names: NameResolver, declaration: tree.Declaration, derived: Derived) -> None:
    program, name, predicate = names.program, declaration.name, derived.predicate
    if predicate in program.derived:
        raise RulesError([duplicate(name.name, name.span, program.derived[predicate].span)])
    arities = program.definitions.get(name.name, {})
    if arities and (name.name in program.inputs or name.name in program.headings):
        raise RulesError([duplicate(name.name, name.span, next(iter(arities.values())))])
    if not arities and not names.is_doubtful(name.name):
        advice = did_you_mean(name.name, program.definitions, "give it a rule")
        message = f"`{name.name}` is declared, but no rule derives it{advice}"
        names.errors.append(diagnose("undefined-predicate", name.span, message))
    program.derived[predicate] = derived
    program.definitions.setdefault(name.name, {})[predicate.arity] = name.span


def _define(names: NameResolver, name: tree.Compound, arity: int) -> None:
    arities = names.program.definitions.get(name.name, {})
    if arity in arities:
        raise RulesError([duplicate(name.name, name.span, arities[arity])])
    names.program.definitions[name.name] = arities | {arity: name.span}


def _without_filled(declarations: list[tree.Declaration]) -> list[tree.Declaration]:
    """A table may fill the `facts` that another file declares and leaves open."""
    tables = {(d.name.name, d.arity or len(d.axes)): d for d in declarations if d.table is not None}

    def is_filled(declaration: tree.Declaration) -> bool:
        table = tables.get((declaration.name.name, declaration.arity or len(declaration.axes)))
        is_open = declaration.keyword == "facts" and declaration.table is None
        return is_open and table is not None and table.span.source is not declaration.span.source

    return [declaration for declaration in declarations if not is_filled(declaration)]


def _declare_output(names: NameResolver, declarations: list[tree.Declaration]) -> None:
    """Take the main file's outputs, or else those of the only imported file that has some."""
    own = [d for d in declarations if d.span.source is names.program.parsed.main]
    candidates, outputs = own or declarations, []
    first: dict[str, tree.Declaration] = {}
    for declaration in candidates:
        name = declaration.name.name
        if declaration.span.source is not candidates[0].span.source:
            names.errors.append(duplicate("output", declaration.span, candidates[0].span))
        elif first.setdefault(name, declaration) is not declaration:
            names.errors.append(duplicate(f"output {name}", declaration.span, first[name].span))
        else:
            with names.gathering():
                outputs.append(names.output(declaration))
    if outputs:
        names.program.output = Output.of_several(outputs) if outputs[1:] else outputs[0]
