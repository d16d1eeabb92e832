"""Ends grounding: finds the literals that a question is about, and freezes the program."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

from .._core.program import Output, Predicate, Query, Role
from .._values import Answer, Row, as_answer, show_atom, sort_key
from .ordering import in_order
from .program import FALSE, TRUE, UNNAMED, Draft, GroundProgram
from .question import Question
from .store import Store

Literals = dict[Answer, int]  # the literal of each
_FEW_ANSWERS = 200
JOINT = Predicate("outputs", 0, Role.GOAL)  # its atoms join answers of several outputs


class CertainAnswers(Mapping[str, int]):
    """The asked atoms, where they are many and all certain. They are spelt when first read."""

    def __init__(self, draft: Draft, queries: Sequence[Query]) -> None:
        self.draft, self.queries = draft, queries

    @cached_property
    def _spelt(self) -> dict[str, int]:
        return _asked(self.draft, self.queries)[0]

    def __getitem__(self, atom: str) -> int:
        return self._spelt[atom]

    def __iter__(self) -> Iterator[str]:
        return iter(self._spelt)

    def __len__(self) -> int:
        return len(self._spelt)


def finish(store: Store, question: Question) -> GroundProgram:
    draft, goals = store.draft, question.goals
    by_output = [_answers_of(store, output) for output in goals.outputs]
    asked: Mapping[str, int]
    matched: Container[str]
    if _has_many_certain_answers(store, goals.queries):
        asked = matched = CertainAnswers(draft, goals.queries)
    else:
        asked, matched = _asked(draft, goals.queries)
    unbroken = tuple(~draft.find(item.broken) for item in goals.evidence)
    evidence = _all_of(store, unbroken)
    # Each question keeps the choices of every answer, so that all take the same logits.
    needed = [*(literal for own in by_output for literal in own.values()), *unbroken]
    answers = _answers_asked(draft, by_output, question)
    whole = GroundProgram(
        draft.atoms,
        store.leaf_table.simplest(),
        store.widths(),
        draft.choices,
        draft.tables,
        draft.instances,
        draft.partitions,
        draft.stored,
        answers,
        asked,
        matched,
        evidence,
    )
    if not whole.choices or goals.extra_predicates:
        return whole
    return _without_unneeded_choices(whole, [*needed, *asked.values()])


def _answers_of(store: Store, output: Output) -> Literals:
    if not output.predicate.arity:
        literal = store.draft.find(output.predicate)
        return {False: ~literal, True: literal}
    table = dict(store.relation(output.predicate).listed())
    rows = product(*output.types) if output.types else in_order(table)
    return {as_answer(row): table.get(row, FALSE) for row in rows}


def _answers_asked(draft: Draft, by_output: list[Literals], question: Question) -> Literals:
    goals, wanted = question.goals, question.exactly
    if goals.output is None:
        return {}
    if not goals.is_joint:
        answers = by_output[goals.outputs.index(goals.output)]
        return answers if wanted is None else {True: _exactly(draft, answers, wanted)}
    if wanted is not None:
        return {True: _joint_label(draft, by_output, wanted)}
    if goals.combines:
        return _combinations(draft, by_output)
    return {
        goals.answer_alone(place, answer): literal
        for place, own in enumerate(by_output)
        for answer, literal in own.items()
    }


def _combinations(draft: Draft, by_output: list[Literals]) -> Literals:
    """Each output has one of its answers, or None for any. Those with most answers come first."""
    options: list[list[tuple[Any, int]]] = [
        [*((answer, x) for answer, x in own.items() if ~x not in draft.certain), (None, TRUE)]
        for own in by_output
    ]
    found: Literals = {}
    for picks in list(product(*options))[:-1]:
        key, literals = zip(*picks, strict=True)
        found[key] = _together(draft, literals, JOINT, ())
    return found


def _joint_label(draft: Draft, by_output: list[Literals], wanted: frozenset[Any]) -> int:
    literals = []
    for place, answers in enumerate(by_output):
        own = frozenset(pair[1] for pair in wanted if pair[1:] and pair[0] == place)
        if (place,) in wanted:
            literals.append(_exactly(draft, answers, own))
        else:
            literals += [answers.get(answer, FALSE) for answer in own]
    return _together(draft, literals, JOINT, ())


def _has_many_certain_answers(store: Store, queries: Sequence[Query]) -> bool:
    """The row of a pattern is certain only if the atom that it matches is."""
    relations = [store.relation(query.rows) for query in queries]
    if sum(map(len, relations)) <= _FEW_ANSWERS or not all(query.pattern for query in queries):
        return False
    atoms = [relation.arrayed(store.codes).atoms for relation in relations]
    return all(store.atoms.certain.array().take(each).all() for each in atoms)


def _asked(draft: Draft, queries: Sequence[Query]) -> tuple[dict[str, int], frozenset[str]]:
    """Return each asked atom's literal, and the atoms that only a pattern matched."""
    asked, named = dict[str, int](), set[str]()
    for query in queries:
        for row in in_order(draft.tables.get(query.rows, ())):
            atom, literal = show_atom(query.predicate.name, row), draft.find(query.predicate, row)
            if asked.setdefault(atom, literal) != literal and asked[atom] not in draft.certain:
                # Rows that differ only in which cell is missing are spelt alike.
                asked[atom] = draft.define([(asked[atom],), (literal,)])
            named.update(() if query.pattern else [atom])
    return asked, frozenset(asked.keys() - named)


def _exactly(draft: Draft, answers: Literals, wanted: frozenset[Answer]) -> int:
    """Return an atom that holds where these answers are derived, and no others."""
    if not wanted <= answers.keys():
        return FALSE
    signed = (literal if answer in wanted else ~literal for answer, literal in answers.items())
    return _together(draft, signed, Predicate("exactly", 1), (tuple(sorted(wanted, key=sort_key)),))


def _together(draft: Draft, literals: Iterable[int], predicate: Predicate, row: Row) -> int:
    """Return an atom that holds where all the literals do. It has a name, for its proof."""
    body = tuple(literal for literal in literals if literal != TRUE)
    if any(~literal in draft.certain for literal in body):
        return FALSE
    atom = draft.add(predicate, row, [body], None)
    if draft.certain.issuperset(body):
        draft.certain.add(atom)
    return atom


def _all_of(store: Store, unbroken: tuple[int, ...]) -> int:
    """Pool the instances of the `never` statements, so that they can be conjoined in any order.

    One statement alone, such as Sudoku's rule for columns, may need a far larger SDD than all do.
    """
    draft, atoms, doubted = store.draft, store.atoms, [~x for x in unbroken if x < 0]
    pooled = dict.fromkeys(atom for atom in doubted if doubted[1:] and len(atoms.bodies[atom]) > 1)
    if len(pooled) < 2:
        return draft.define([unbroken])
    instances = [
        pair for x in pooled for pair in zip(atoms.bodies[x], atoms.origins[x], strict=True)
    ]
    broken = draft.add(UNNAMED, (), [], None)
    atoms.singles += [(broken, body, origin) for body, origin in instances]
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
