"""Looks for an input with no answer or with two, and for answers that no input gives."""

from functools import partial
from itertools import product
from typing import NamedTuple

from .._core import program as core
from .._core.sizes import describe
from .._values import Row, show_atom
from .examples import replayed, spelt, stated_atoms, stated_input
from .search import BoundedInputs, Search, Sought, Verdict
from .symbolic.budget import Budget, UndecidedError
from .symbolic.formulas import Unknown, all_of, any_of, both, negated
from .symbolic.members import Members
from .symbolic.prover import Assignment, each_can_hold
from .symbolic.relations import SymbolicRelation, two_differ
from .symbolic.values import Either, is_known

_MOST_SHOWN = 20


class Witness(NamedTuple):
    input: str  # as a message spells it
    answers: list[str]
    lines: list[str]  # of a test that fails on it


def _answers(output: core.Output, scope: BoundedInputs) -> SymbolicRelation:
    """A row outside the output's types is no answer."""
    relation = scope.evaluator.relation(output.predicate)
    if output.types is None:
        return relation
    types = list(map(Members, output.types))
    rows = (
        (row, both(condition, all_of(map(Members.includes, types, row))))
        for row, condition in relation.rows.items()
    )
    return SymbolicRelation(rows, relation.caveats)


def without_answer(search: Search, output: core.Output, budget: Budget) -> Verdict[Witness]:
    """Nobody expects an answer from an empty table, so each table that it needs has a row."""

    def sought(scope: BoundedInputs) -> Sought:
        answers = _answers(output, scope)
        has_rows = all_of(rows[0] for rows in scope.unknowns.presence.values())
        return Sought(both(negated(answers.has_a_row), has_rows), answers.caveats)

    return search.find(search.growing(), sought, partial(_confirmed, output, 0), budget)


def with_two_answers(search: Search, output: core.Output, budget: Budget) -> Verdict[Witness]:
    """Answers that repeat a table's cells are meant to be one for each row, so one row is tried."""

    def sought(scope: BoundedInputs) -> Sought:
        answers = _answers(output, scope)
        cases = [(own, row if row[1:] else row[0]) for row, own in answers.rows.items()]
        return Sought(two_differ(cases), answers.caveats)

    scopes = list(search.growing())
    scopes[0].begin(budget)
    values = [value for row in _answers(output, scopes[0]).rows for value in row]
    if scopes[0].unknowns.presence and any(map(_is_a_cell, values)):
        scopes = scopes[:1]
    return search.find(iter(scopes), sought, partial(_confirmed, output, 2), budget)


def out_of_reach(scope: BoundedInputs, output: core.Output, budget: Budget) -> list[Row]:
    """Return the members of the output's type that no input derives.

    If it has no type and no answer at all, that is one empty row. Raises `UndecidedError`.
    """
    scope.begin(budget)
    relation = scope.evaluator.relation(output.predicate)
    breaches = [scope.evaluator.relation(each.broken) for each in scope.evaluator.program.evidence]
    kept = [any_of((negated(each.has_a_row), each.caveats.is_doubtful)) for each in breaches]
    rows = list(product(*output.types)) if output.types else [()]
    goals = [relation.holds_of(row) if row else relation.has_a_row for row in rows]
    verdicts = list(each_can_hold(goals, all_of((scope.is_valid, *kept)), budget))
    if None in verdicts:
        raise UndecidedError("the solver gave up")
    if False in verdicts and relation.caveats.doubts:
        raise UndecidedError(f"the solver cannot follow {next(iter(relation.caveats.doubts))}")
    return [row for row, can_hold in zip(rows, verdicts, strict=True) if not can_hold]


def _is_a_cell(value: object) -> bool:
    return isinstance(value, Unknown | Either) or (type(value) is tuple and not is_known(value))


def _confirmed(
    output: core.Output, count: int, scope: BoundedInputs, assignment: Assignment, is_exact: bool
) -> Witness | None:
    """`count` is the number of answers that is looked for: none, or two."""
    program, unknowns = scope.evaluator.program, scope.unknowns
    lines, assumptions = (
        stated_input(program, unknowns, assignment),
        scope.assumptions(scope.evaluator),
    )
    run = replayed(program, lines, [], [output.predicate], assumptions, scope.replay_limits)
    rows = [row for row in run.rows(output.predicate) if _fits(output, row)]
    if count == 0:
        if rows or run.is_ruled_out:
            return None
        lines.append(f"expect {spelt(output.predicate.name, [None] * output.predicate.arity)}.")
    else:
        if len(rows := run.two_together(output.predicate, rows)) < 2:
            return None
        lines.append(f"expect \\+ ({', '.join(spelt(output.predicate.name, r) for r in rows)}).")
    atoms = stated_atoms(program, unknowns, assignment)
    listed = ", ".join(atoms[:_MOST_SHOWN]) + ", ..." * (len(atoms) > _MOST_SHOWN)
    shapes = {name: tuple(c.read(assignment) for c in own) for name, own in unknowns.sizes.items()}
    shown = f"{listed or 'an input that states nothing'}{describe(program, shapes)}"
    return Witness(shown, [show_atom(output.predicate.name, row) for row in rows], lines)


def _fits(output: core.Output, row: Row) -> bool:
    return all(value in members for value, members in zip(row, output.types or (), strict=False))
