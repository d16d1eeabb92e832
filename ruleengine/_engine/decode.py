"""Runs the rules in one world, with no circuit."""

from collections.abc import Mapping, Sequence

from .._ground.grounder import Decide, ground, index_rows
from .._ground.question import Question
from .._limits import Limits
from .._values import Answer


def decode(
    question: Question, classes: Mapping[str, Sequence[int]], decide: Decide, limits: Limits
) -> list[Answer]:
    """Return the answers that hold when the inputs' indices, row by row, take `classes`."""
    facts = dict(question.facts)
    for name, shape in question.shapes:
        declared = question.goals.program.inputs[name]
        picks, names = (
            zip(index_rows(declared, shape), classes[name], strict=True),
            declared.classes,
        )
        facts[name] = frozenset((*i, names[k]) if names else i for i, k in picks if names or k)
    world = ground(question._replace(facts=tuple(facts.items())), limits, decide)
    return [answer for answer, literal in world.answers.items() if literal in world.certain]
