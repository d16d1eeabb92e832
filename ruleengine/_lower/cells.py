"""Reports a cell that a rule passes straight to a place that cannot take it."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

from .._core import program as core
from .._diagnostics import Diagnostic, diagnose, did_you_mean
from .._source import Check
from .._tables.store import Facts
from .._values import Missing, Row, Value, show, show_decimal


class _SourceColumn(NamedTuple):
    """The column of a table from which a body takes a variable."""

    facts: Facts
    atom: core.Atom
    position: int

    def rows(self) -> Iterable[Row]:
        args = self.atom.args
        fixed = tuple(n for n, arg in enumerate(args) if not isinstance(arg, core.Var))
        key: Row = tuple(args[n] for n in fixed)  # type: ignore[misc]
        return self.facts.matching(fixed, key)


def cell_errors(program: core.Program, rules: list[core.Rule]) -> Iterator[Diagnostic]:
    if not program.stored:
        return
    for rule in rules:
        if rule.body and rule.span.source.is_held_to(Check.KINDS):
            yield from _unknown_relation(program, rule)
            yield from _bad_probability(program, rule)


def _cells(
    program: core.Program, body: core.Body, variable: core.Expression
) -> _SourceColumn | None:
    """Return None if the body says more about the variable, since that may leave cells out."""
    if not isinstance(variable, core.Var):
        return None
    match [each for each in body if variable.name in core.variables(core.expressions_of(each))]:
        case [core.Atom() as atom] if atom.predicate in program.stored:
            return _SourceColumn(program.stored[atom.predicate], atom, atom.args.index(variable))
    return None


def _unknown_relation(program: core.Program, rule: core.Rule) -> Iterator[Diagnostic]:
    """`kin(X, Y, R) :- row(X, Y, R).` would drop a row whose `R` is no member of `kin`."""
    head = rule.head
    if head.predicate.role is not core.Role.STATED:
        return
    if not (cells := _cells(program, rule.body, head.args[2])):
        return
    taken = set(_taken(program, cells))
    for row in cells.rows():
        if (value := row[cells.position]) in taken or isinstance(value, Missing):
            continue
        name, members = head.predicate.name, program.types[head.predicate.name]
        owners = [other for other in program.relations if value in program.types[other]]
        advice = did_you_mean(str(value), map(str, members), "mend the cell")
        if owners:
            advice = f"; it is one of `{owners[0]}`, so add the same rule for that"
        message = (
            f"{cells.facts.place(row)}: `{show(value)[:60]}` is no member of `{name}`{advice}"
            f"{' Or' if advice.endswith('?') else ', or'} leave such rows out with the condition "
            f"`{core.variables(head.args[2:])[0]} in {name}`"
        )
        yield diagnose("wrong-type", cells.atom.span, message)
        return


def _taken(program: core.Program, cells: _SourceColumn) -> Iterator[Value]:
    """Yield the values of a column that some rule has a use for."""
    for rule in program.rules:
        for atom in rule.body:
            if not isinstance(atom, core.Atom) or atom.predicate != cells.atom.predicate:
                continue
            arg = atom.args[cells.position]
            if isinstance(arg, str):
                yield arg
            elif rule.head.predicate.role is core.Role.STATED and rule.head.args[2] == arg:
                yield from program.types[rule.head.predicate.name]


def _bad_probability(program: core.Program, rule: core.Rule) -> Iterator[Diagnostic]:
    """Grounding would find it too, but no longer knows the row."""
    match rule.body:
        case (core.Atom() as atom, core.Outcome() as outcome):
            weight = outcome.disjunction.weights[outcome.outcome]
        case _:
            return
    has_join = len(core.variables(atom.args)) < sum(isinstance(a, core.Var) for a in atom.args)
    if has_join or not (cells := _cells(program, (atom,), weight)):
        return
    for row in cells.rows():
        value = row[cells.position]
        if isinstance(value, int | Fraction) and not 0 <= value.numerator <= value.denominator:
            cause = f"a probability is a number from 0 to 1, not {show_decimal(value)[:30]}"
            advice = "; divide a percentage by 100" if 1 < value <= 100 else ""
            message = f"{cells.facts.place(row)}: {cause}{advice}"
            yield diagnose("bad-probability", rule.span, message)
            return
