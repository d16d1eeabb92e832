"""Finds the keys that the rules ask of a scorer, and the comparisons that they make of numbers.

It grounds the question with a rule for each such input, which gives an atom to any key on demand.
"""

from collections import Counter
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from .._core import program as core
from .._diagnostics import Error, diagnose
from .._ground.grounder import ground
from .._ground.program import GroundProgram
from .._ground.question import Goals, Question
from .._limits import Limits
from .._rewrite.comparisons import MARK, NUMBER
from .._values import Row, Term, sort_key
from .footprint import question_bytes
from .keyed import Keys
from .preparing import Preparer

_KEY_BYTES = 200


class Asked(NamedTuple):
    keys: dict[str, Keys]
    # Two rows differ only in terms for numbers, so they are one row where those are equal.
    may_coincide: bool


def asked_of(
    preparer: Preparer, question: Question, names: tuple[str, ...], limits: Limits | None = None
) -> Asked:
    """`names` are the inputs whose keys the question lacks."""
    cache = preparer.cache

    def kept(question: Question, found: Asked) -> Asked:
        size = question_bytes(question) + _KEY_BYTES * sum(map(len, found.keys.values()))
        cache.put((names, question), found, size)
        return found

    def find(shared: Question) -> Asked:
        known: Asked | None = cache.get((names, shared))
        if known is None:
            open_question = shared._replace(goals=_open_goals(preparer.goals, names))
            known = kept(shared, _find(open_question, names, limits or preparer.settings.limits))
        return known

    found: Asked | None = cache.get((names, question))
    if found is None:
        found, renaming = preparer.sharing.answer(question, find)
        own = {n: tuple(sorted(renaming.own(keys), key=sort_key)) for n, keys in found.keys.items()}
        found = kept(question, found._replace(keys=own))
    return found


def _goals_by_open_inputs(goals: Goals) -> dict[tuple[str, ...], Goals]:
    return {}


def _open_goals(goals: Goals, names: tuple[str, ...]) -> Goals:
    known = goals.derived(_goals_by_open_inputs)
    if names not in known:
        known[names] = _left_open(goals, names)
    return known[names]


def _find(question: Question, names: tuple[str, ...], limits: Limits) -> Asked:
    for name in names:
        question = question.with_keys(name, ())
    grounded, keys = ground(question, limits), {}
    groups = grounded.needed([*grounded.answers.values(), grounded.evidence])
    needed = {atom for group in groups for atom in group}
    for name in names:
        declared = question.goals.program.inputs[name]
        table, count = grounded.tables.get(declared.predicate, {}), len(declared.key_types)
        # A comparison that no answer needs may still decide whether a missing number is met.
        asked = {row[:count] for row, atom in table.items() if atom in needed or name == core.TESTS}
        keys[name] = tuple(sorted(asked, key=sort_key))
    return Asked(keys, core.TESTS in names and _may_coincide(question.goals, grounded))


def _may_coincide(goals: Goals, grounded: GroundProgram) -> bool:
    for predicate, positions in goals.compared.carriers.items():
        rest = [position for position in range(predicate.arity) if position not in positions]
        rows: Counter[Row] = Counter(
            tuple(row[position] for position in rest) for row in grounded.tables.get(predicate, ())
        )
        if max(rows.values(), default=0) > 1:
            return True
    return False


def _left_open(goals: Goals, names: tuple[str, ...]) -> Goals:
    program, reached = goals.program, goals.plan().predicates
    for rule in (rule for rule in program.rules if rule.head.predicate in reached):
        for atom, _ in core.atoms_of(rule.body):
            is_listing = (
                atom.predicate.role is core.Role.BUILT_IN and atom.predicate.name == core.KEY
            )
            if is_listing and (name := atom.args[0]) in names:
                cause = f"{atom.span.place}: {atom.span.quote} lists keys, but a scorer has none"
                raise Error(f"{cause}; pass `{name}=Keyed(keys, logits)`")
    rules = [rule for name in names for rule in _open_rules(program.inputs[name])]
    return replace(goals, extra_rules=(*goals.extra_rules, *rules))


def _open_rules(declared: core.Input) -> list[core.Rule]:
    """Return a rule for each class. Its caller must give it the `any` and `int` indices."""
    name, span = declared.name, declared.span
    key = tuple(core.Var(f"K{position}") for position in range(len(declared.key_types)))
    message = (
        f"a scorer for `{name}` needs a value at each of its indices, so bind them first or pass "
        "`Keyed(keys, logits)`"
    )
    body: list[core.Literal] = []
    if_open = {}
    for variable, index in zip(key, declared.key_types, strict=True):
        if isinstance(index, tuple):
            body.append(core.Member(variable, (index,)))
        else:
            if_open[variable.name] = diagnose("unbound-variable", span, message)
    endings: list[Row] = [()] if declared.classes is None else list(zip(declared.classes))
    if declared.is_real:  # it is only compared, so any term will do for its value
        endings = [(Term(MARK + NUMBER, (name, 0)),)]
    weights = (Fraction(1, len(endings) + 1),) * len(endings)
    choice = core.AnnotatedDisjunction(
        span, (name,) * len(endings), weights, (False,) * len(endings)
    )
    return [
        core.Rule(
            core.Atom(declared.predicate, (*key, *ending), span),
            (*body, core.Outcome(choice, outcome, key)),
            span,
            if_open=if_open,
        )
        for outcome, ending in enumerate(endings)
    ]
