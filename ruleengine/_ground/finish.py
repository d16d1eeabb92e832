"""Ends grounding: finds the literals that a question is about, and freezes the program."""

from dataclasses import replace
from itertools import product

from .._core.program import Predicate
from .._values import Answer, as_answer, show_atom, sort_key
from .program import FALSE, TRUE, UNNAMED, Draft, GroundProgram
from .question import Question


def finish(draft: Draft, question: Question) -> GroundProgram:
    goals = question.goals
    answers: dict[Answer, int] = {}
    if (output := goals.output) and output.predicate.arity:
        table = draft.tables.get(output.predicate, {})
        rows = product(*output.types) if output.types else sorted(table, key=sort_key)
        answers = {as_answer(row): table.get(row, FALSE) for row in rows}
    elif output:
        answers = {False: ~draft.find(output.predicate), True: draft.find(output.predicate)}
    asked, named = dict[str, int](), set[str]()
    for query in goals.queries:
        for row in sorted(draft.tables.get(query.rows, ()), key=sort_key):
            atom, literal = show_atom(query.predicate.name, row), draft.find(query.predicate, row)
            if asked.get(atom, literal) != literal:
                # Rows that differ only in which cell is missing are spelt alike.
                literal = draft.define([(asked[atom],), (literal,)])
            asked[atom] = literal
            named.update(() if query.pattern else [atom])
    unbroken = tuple(~draft.find(item.broken) for item in goals.evidence)
    evidence, matched = _all_of(draft, unbroken), frozenset(asked.keys() - named)
    # A set's question keeps the choices of every answer, so that it takes the same logits.
    needed = [*answers.values(), *asked.values(), *unbroken]
    if question.exactly is not None:
        answers = {True: _exactly(draft, answers, question.exactly)}
    whole = GroundProgram(**vars(draft))
    whole = replace(whole, answers=answers, asked=asked, matched=matched, evidence=evidence)
    if not whole.choices or goals.extra_predicates:
        return whole
    return _without_unneeded_choices(whole, needed)


def _exactly(draft: Draft, answers: dict[Answer, int], wanted: frozenset[Answer]) -> int:
    """Return an atom that holds where these answers are derived, and no others."""
    if not wanted <= answers.keys():
        return FALSE
    signed = (literal if answer in wanted else ~literal for answer, literal in answers.items())
    body = tuple(literal for literal in signed if literal != TRUE)
    if any(~literal in draft.certain for literal in body):
        return FALSE
    atom = draft.add(Predicate("exactly", 1), (tuple(sorted(wanted, key=sort_key)),), [body], None)
    if draft.certain.issuperset(body):
        draft.certain.add(atom)
    return atom


def _all_of(draft: Draft, unbroken: tuple[int, ...]) -> int:
    """Pool the instances of the `never` statements, so that they can be conjoined in any order.

    One statement alone, such as Sudoku's rule for columns, may need a far larger SDD than all do.
    """
    pooled = dict.fromkeys(~x for x in unbroken if x < 0 and len(draft.bodies[~x]) > 1)
    if len(pooled) < 2:
        return draft.define([unbroken])
    broken = draft.add(UNNAMED, (), [body for atom in pooled for body in draft.bodies[atom]], None)
    draft.origins[broken] = [origin for atom in pooled for origin in draft.origins[atom]]
    return draft.define([(*(x for x in unbroken if ~x not in pooled), ~broken)])


def _without_unneeded_choices(ground: GroundProgram, goals: list[int]) -> GroundProgram:
    first, leaves = ground.input_count, ground.leaves
    atoms = (atom for group in ground.needed(goals) for atom in group if atom in leaves)
    kept = sorted({leaves[atom][0] for atom in atoms} - set(range(first)))
    number = {old: new for new, old in enumerate([*range(first), *kept])}
    return replace(
        ground,
        leaves={atom: (number[v], k) for atom, (v, k) in leaves.items() if v in number},
        choices=[ground.choices[variable - first] for variable in kept],
        widths=[ground.widths[variable] for variable in number],
    )
