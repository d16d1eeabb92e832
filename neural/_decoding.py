"""Runs the rules on each sample's most probable classes, with no circuit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._plugin.questions import decoded_answers
from .._plugin.values import UNKNOWN, Answer, arrays, ints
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
    return decoded_answers(questions, size, classes, weights.log_probabilities(), limits)
