"""Runs the rules in one world, which takes no circuit and grounds only what holds there."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._core.hidden import DRAWN, DRAWS, classes_name
from .._limits import Limits
from .._values import Answer
from .grounder import Decide, ground
from .question import Question


def run_world(
    question: Question, classes: Mapping[str, Sequence[int]], decide: Decide, limits: Limits
) -> tuple[list[Answer], bool]:
    """Return the answers, and whether the evidence is met, when the inputs take these classes.

    The classes are in the order of the inputs' indices, row by row.
    """
    facts = dict(question.facts)
    for name, _ in question.variable_shapes:
        declared = question.goals.program.inputs[name]
        picks = zip(question.index_rows(name), classes[name], strict=True)
        names = declared.classes
        facts[name] = frozenset((*i, names[k]) if names else i for i, k in picks if names or k)
    if DRAWS in facts:
        [draws] = facts.pop(DRAWS)
        drawn: Any = draws[classes[classes_name(DRAWN, len(draws))][0]]
        facts |= {name: frozenset(rows) for name, rows in drawn}
    world = ground(question._replace(facts=tuple(facts.items())), limits, decide)
    answers = [answer for answer, literal in world.answers.items() if literal in world.certain]
    if question.goals.is_yes_or_no and question.exactly is None:
        answers = [True in answers]
    return answers, world.evidence in world.certain
