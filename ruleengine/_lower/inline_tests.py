"""Lowers a `test` block: the inputs and rows that it states, its rules and what it expects."""

from dataclasses import replace
from fractions import Fraction

from .._core import program as core
from .._diagnostics import did_you_mean, mistake
from .._syntax import tree
from .._tables.store import Facts
from .._values import Missing, Row, Value
from .bodies import Bodies
from .clauses import Lowered, goal, lower
from .declarations import define_heads
from .expressions import constant
from .names import NameResolver


def lower_test(names: NameResolver, written: tree.TestBlock) -> core.Test:
    program, test = names.program, core.Test(written.name, written.span)
    own = Lowered(test.rules, evidence=test.evidence)
    for item in written.items:
        define_heads(item, names.local, names)
    for name in names.local.keys() & program.tables.keys():
        if len(program.headings[name]) in names.local[name]:
            _table(program, test, name)
    stated = {*program.facts, *(n for n, i in program.inputs.items() if i.kind != "reasoned")}
    stated |= _built_ins_about_inputs(program, written)
    for name in [*stated, *program.inputs, *test.tables]:
        names.local.pop(name, None)
    for item in written.items:
        with names.gathering():
            match item:
                case tree.ExpectStatement():
                    test.expectations.append(_lower_expectation(names, item, own))
                case tree.NoRows():
                    _leave_empty(names, test, item.table)
                case tree.Clause(head=tree.Compound() as fact, body=None) if fact.name in stated:
                    _state_input(names, test, fact)
                case tree.Clause(head=tree.Compound() as row, body=None) if row.name in test.tables:
                    names.predicate(row.name, len(row.args), row.name_span)
                    _state_row(names, test, row, item, own)
                case _:
                    lower(names, item, own)
    names.local.clear()
    return test


def _built_ins_about_inputs(program: core.Program, test: tree.TestBlock) -> set[str]:
    inputs = program.inputs.values()
    offered = {core.KEY} if any(each.key_types for each in inputs) else set()
    for term in tree.walk(tree.terms_of(test)):
        match term:
            case tree.Compound(name="size", args=(first, *_)) if first.span.text in program.inputs:
                offered.add(term.name)
    return offered - program.definitions.keys()


def _table(program: core.Program, test: core.Test, name: str) -> Facts:
    return test.tables.setdefault(name, Facts(name, columns=program.tables[name].columns))


def _leave_empty(names: NameResolver, test: core.Test, table: tree.Compound) -> None:
    program = names.program
    if table.name in program.tables:
        _table(program, test, table.name)
    elif table.name not in program.facts and not names.is_doubtful(table.name):
        advice = did_you_mean(table.name, program.headings)
        message = (
            f"`no` leaves a table empty, and `{table.name}` is not declared by `facts`{advice}"
        )
        raise mistake("undefined-predicate", table.span, message)


def _state_row(
    names: NameResolver, test: core.Test, row: tree.Compound, fact: tree.Clause, own: Lowered
) -> None:
    if len(row.args) != len(names.program.headings[row.name]):
        lower(names, fact, own)  # another predicate of that name
        return
    Bodies(names, fact.span).atom(row)
    test.tables[row.name].add([_values(names.program, row)], [fact.span])


def _state_input(names: NameResolver, test: core.Test, fact: tree.Compound) -> None:
    bodies = Bodies(names, fact.span)
    if fact.name == core.SIZE.name and bodies.is_built_in(fact) and len(fact.args) in (2, 3):
        name, axis, size = bodies.size(fact).args
        if not isinstance(axis, int) or not isinstance(size, int) or size < 0:
            raise mistake("wrong-type", fact.span, "an axis and a size are whole numbers from 0 up")
        test.sizes[str(name), axis] = size
        return
    is_key = fact.name == core.KEY and bodies.is_built_in(fact)
    atom = bodies.key(fact) if is_key else bodies.atom(fact)
    test.input_facts.append(replace(atom, args=_values(names.program, fact)))


def _values(program: core.Program, fact: tree.Compound) -> Row:
    """A `_` is an empty cell, or a `given` number that is missing."""
    headings, declared = program.headings.get(fact.name, ()), program.inputs.get(fact.name)
    values: list[Value] = []
    for position, arg in enumerate(fact.args):
        if arg.span.text != "_":
            values.append(constant(arg))
            continue
        source = arg.span.source
        place = ":".join(map(str, (source.name, *source.position(arg.span.start))))
        if position < len(headings):
            values.append(headings[position].missing(place))
        elif declared and declared.is_number and position == declared.arity - 1:
            values.append(Missing(place, declared.name, declared.is_optional))
        else:
            message = "only a table's cell or a `given` number can be missing; give this a value"
            raise mistake("wrong-type", arg.span, message)
    return tuple(values)


def _lower_expectation(
    names: NameResolver, item: tree.ExpectStatement, into: Lowered
) -> core.Expectation:
    claim, tolerance = item.claim, 1e-9
    probability: int | Fraction = 1
    if tree.is_operation(claim, "=") and isinstance(claim.args[0], tree.Compound):
        claim, stated = claim.args
        value = constant(stated)
        if not isinstance(value, int | Fraction) or not 0 <= value <= 1:
            message = f"a probability is a number from 0 to 1, not {stated.span.quote}"
            raise mistake("bad-probability", stated.span, message)
        probability = value
        if value not in (0, 1):
            tolerance = 1e-6
    elif tree.is_operation(claim, "\\+"):
        claim, probability = claim.args[0], 0
    return core.Expectation(
        goal(names, claim, item.span, into).predicate, probability, tolerance, item.span
    )
