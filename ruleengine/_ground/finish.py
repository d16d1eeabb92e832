"""Ends grounding: finds the literals that a question is about, and freezes the program."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product

from .._core.program import Predicate, Query
from .._values import Answer, as_answer, show_atom, sort_key
from .ordering import in_order
from .program import FALSE, TRUE, UNNAMED, Draft, GroundProgram
from .question import Question
from .store import Store

_FEW_ANSWERS = 200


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
    answers: dict[Answer, int] = {}
    if (output := goals.output) and output.predicate.arity:
        table = dict(store.relation(output.predicate).listed())
        rows = product(*output.types) if output.types else in_order(table)
        answers = {as_answer(row): table.get(row, FALSE) for row in rows}
    elif output:
        answers = {False: ~draft.find(output.predicate), True: draft.find(output.predicate)}
    asked: Mapping[str, int]
    matched: Container[str]
    if _has_many_certain_answers(store, goals.queries):
        asked = matched = CertainAnswers(draft, goals.queries)
    else:
        asked, matched = _asked(draft, goals.queries)
    unbroken = tuple(~draft.find(item.broken) for item in goals.evidence)
    evidence = _all_of(store, unbroken)
    # A set's question keeps the choices of every answer, so that it takes the same logits.
    needed = [*answers.values(), *unbroken]
    if question.exactly is not None:
        answers = {True: _exactly(draft, answers, question.exactly)}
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
