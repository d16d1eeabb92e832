"""Runs the rules on each sample's most probable classes, with no circuit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine.plugin import UNKNOWN, Answer, Choice, arrays, ints, run_world, to_python
from ._backends.host import read
from ._plan import Plan
from ._weights import Weights


def decoded(
    plan: Plan, inputs: Mapping[str, Any], lengths: Any, observed: object, weights: Weights
) -> list[list[Answer]]:
    program, layout, limits = plan.cache.program, plan.layout, plan.cache.settings.limits
    inputs = plan.with_tables(inputs, weights)
    known = {name: read(each) for name, each in plan.observations(inputs, observed).items()}
    for name, stated in known.items():
        what = f"`observed` of `{name}`"
        arrays.check_classes(what, program.inputs[name], stated, may_be_unknown=True)
    size, questions = plan.size, plan.questions(inputs, lengths)
    logits = layout.matrix(inputs, None, np).array if layout.runs else np.empty((size, 0))
    is_own = np.zeros(logits.shape, np.bool_)
    for question, rows in questions:
        is_own[np.ix_(ints(range(size) if rows is None else rows), layout.columns_of(question))] = (
            True
        )
    layout.refuse_mistakes(np.where(is_own, logits, 0.0), inputs)
    classes = {}
    for name, run in layout.runs.items():
        best = logits[:, run.columns].reshape(size, *run.shape, run.declared.width).argmax(-1)
        classes[name] = (
            np.where(known[name] == UNKNOWN, best, known[name]) if name in known else best
        )
    learnt = {program.disjunctions[n]: logs for n, logs in weights.log_probabilities().items()}

    def most_probable(choice: Choice) -> int:
        chances = learnt.get(choice.disjunction, choice.probabilities)
        return max(range(len(chances)), key=lambda outcome: float(chances[outcome]))

    found: list[list[Answer]] = [[] for _ in range(size)]
    for question, rows in questions:
        shapes = question.variable_shapes
        own = {name: arrays.cropped(classes[name], None, shape) for name, shape in shapes}
        for row in range(size) if rows is None else rows:
            world = {name: each[row].ravel().tolist() for name, each in own.items()}
            answers, is_met = run_world(question, world, most_probable, limits)
            found[row] = list(map(to_python, answers)) if is_met else []
    return found
