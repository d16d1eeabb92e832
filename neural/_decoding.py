"""Runs the rules on each sample's most probable classes, with no circuit."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from .. import Error
from .._calls import batch as arrays
from .._calls.batch import UNKNOWN
from .._calls.decoding import decoded_answers
from .._explain.labels import why_no_label
from .._ground.arrays import ints
from .._ground.question import Question
from .._values import Answer
from ._backends.host import read
from ._plan import Plan
from ._weights import Weights

_SECONDS_FOR_A_REASON = 5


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


def reasons_against(
    labels: Sequence[Any],
    plan: Plan,
    inputs: Mapping[str, Any],
    lengths: Any,
    observed: object,
    weights: Weights,
) -> list[str]:
    if len(labels) != plan.size:
        raise Error(f"expected {plan.size} labels, one for each sample, got {len(labels)}")
    inputs = plan.with_tables(inputs, weights)
    known = {name: read(each) for name, each in plan.observations(inputs, observed).items()}
    known |= {name: read(inputs[name]) for name, run in plan.layout.runs.items() if run.is_given}
    limits = replace(plan.cache.settings.limits, seconds=_SECONDS_FOR_A_REASON)
    reasons = [""] * plan.size
    for question, rows in plan.questions(inputs, lengths):
        for row in range(plan.size) if rows is None else rows:
            with suppress(Error):
                reasons[row] = why_no_label(_knowing(question, known, row), labels[row], limits)
    return reasons


def _knowing(question: Question, known: Mapping[str, Any], row: int) -> Question:
    """State as facts the inputs of which a sample knows every class."""
    for name, shape in question.variable_shapes:
        own = (
            arrays.cropped(known[name], row, shape).ravel().tolist() if name in known else [UNKNOWN]
        )
        if UNKNOWN not in own:
            classes = question.goals.program.inputs[name].classes
            pairs = zip(question.index_rows(name), own, strict=True)
            rows = [(*i, classes[k]) if classes else i for i, k in pairs if classes or k]
            question = question.with_facts(name, rows)
    return question
