"""Runs the rules on each sample's most probable classes, with no circuit."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._core.program import AnnotatedDisjunction
from .._ground.program import Choice
from .._ground.world import run_world
from .._limits import Limits
from .._values import to_python
from .batch import UNKNOWN, cropped
from .call import Call


def decoded_answers(
    call: Call, learnt_logs: Mapping[int, Sequence[float]], limits: Limits
) -> list[Any]:
    """Return each sample's answers. Each probabilistic clause takes its most probable outcome.

    `learnt_logs` has the outcomes of the learnable clauses, by their place in the program.
    """
    classes, disjunctions = call.best_classes(), call.program.disjunctions
    for name, known in call.observed.items():
        classes[name] = np.where(known == UNKNOWN, classes[name], known)
    choose = partial(_most_probable, {disjunctions[n]: logs for n, logs in learnt_logs.items()})
    found = []
    for row in range(call.size):
        question = call.question_of(row)
        shapes = question.variable_shapes
        world = {name: cropped(classes[name], row, own).ravel().tolist() for name, own in shapes}
        answers, is_met = run_world(question, world, choose, limits)
        found.append(list(map(to_python, answers)) if is_met else [])
    if not (goals := call.questions[0].goals).is_joint:
        return found
    parted = (goals.by_output(dict.fromkeys(own)) for own in found)
    return [{name: list(answers) for name, answers in own.items()} for own in parted]


def _most_probable(learnt: Mapping[AnnotatedDisjunction, Sequence[float]], choice: Choice) -> int:
    chances = learnt.get(choice.disjunction, choice.probabilities)
    return max(range(len(chances)), key=lambda outcome: float(chances[outcome]))
