"""Runs the rules on one world for each sample, with no circuit."""

from collections.abc import Mapping, Sequence
from functools import partial

from .._core.program import AnnotatedDisjunction
from .._ground.arrays import Ints
from .._ground.program import Choice
from .._ground.world import run_world
from .._limits import Limits
from .._values import Answer, to_python
from .batch import cropped
from .structure import Questions


def decoded_answers(
    questions: Questions,
    size: int,
    classes: Mapping[str, Ints],
    learnt_logs: Mapping[int, Sequence[float]],
    limits: Limits,
) -> list[list[Answer]]:
    """Return each sample's answers. Each probabilistic clause takes its most probable outcome.

    `learnt_logs` has the outcomes of the learnable clauses, by their place in the program.
    """
    found: list[list[Answer]] = [[] for _ in range(size)]
    for question, rows in questions:
        disjunctions = question.goals.program.disjunctions
        learnt = {disjunctions[place]: logs for place, logs in learnt_logs.items()}
        choose = partial(_most_probable, learnt)
        shapes = question.variable_shapes
        own = {name: cropped(classes[name], None, shape) for name, shape in shapes}
        for row in range(size) if rows is None else rows:
            world = {name: each[row].ravel().tolist() for name, each in own.items()}
            answers, is_met = run_world(question, world, choose, limits)
            found[row] = list(map(to_python, answers)) if is_met else []
    return found


def _most_probable(learnt: Mapping[AnnotatedDisjunction, Sequence[float]], choice: Choice) -> int:
    chances = learnt.get(choice.disjunction, choice.probabilities)
    return max(range(len(chances)), key=lambda outcome: float(chances[outcome]))
