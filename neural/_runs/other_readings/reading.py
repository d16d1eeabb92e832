"""Gathers the worlds that a trained network reads in its training examples."""

import random
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...._plugin.programs import Input
from ...._plugin.questions import Question
from ...._plugin.shortcuts import ReadRows, worlds_of
from ...._plugin.values import UNKNOWN, Floats, arrays
from ..._training.learners import Learner
from ..._training.task import Example
from ..._training.trainer import Run

_MOST_ROWS, _MOST_CLASSES_KEPT = 10_000, 100
_LEAST_LOG = -100.0  # so that a class that is ruled out has a mean
_BATCHES_AT_ONCE = 2


class Read(NamedTuple):
    """A row's number is its place in `examples`, and in `ys`, the labels that the rules got."""

    examples: list[Example]
    ys: list[Any]
    rows: list[ReadRows]
    logits: dict[str, Floats]  # `[rows, classes]` by input: the mean over each row's indices


def read_training_rows(run: Run, learner: Learner, seconds: float) -> Read | None:
    """Read as many as the time allows. Return None if the learner does not tell what it reads."""
    deadline, step = time.monotonic() + seconds, _BATCHES_AT_ONCE * run.task.batch_size
    examples, ys = _in_order(run.train), list[Any]()
    by_question: dict[Question, list[ReadRows]] = {}
    logits: dict[str, list[Floats]] = {}
    learner.eval()
    for low in range(0, len(examples), step):
        batch = examples[low : low + step]
        if not (inputs := learner.read(run.on_device(batch)).inputs):
            return None
        inputs, labels = learner.labelled(dict(inputs), [example.y for example in batch])
        read, means = _read_batch(learner, inputs, first=low)
        for rows in read:
            by_question.setdefault(rows.question, []).append(rows)
        for name, own in means.items():
            logits.setdefault(name, []).append(own)
        ys += labels
        if time.monotonic() > deadline:
            break
    joined = {name: np.concatenate(own) for name, own in logits.items()}
    return Read(examples[: len(ys)], ys, list(map(_joined, by_question.values())), joined)


def _in_order(train: Sequence[Example]) -> list[Example]:
    """Shuffle, but put first those that may have concept labels, so that all of these count."""
    examples = [
        example if example.name else replace(example, name=f"training example {number}")
        for number, example in enumerate(train)
    ]
    random.Random(0).shuffle(examples)
    examples.sort(key=lambda example: not any(map(len, example.symbols.values())))
    return examples[:_MOST_ROWS]


def _read_batch(
    learner: Learner, inputs: dict[str, Any], first: int
) -> tuple[list[ReadRows], dict[str, Floats]]:
    reasoner = learner.reasoner
    lengths, observed = inputs.pop("lengths", None), inputs.pop("observed", None)
    plan, inputs = reasoner._plan((), inputs, lengths)
    tensors = plan.with_tables(inputs, reasoner._weights)
    known = plan.observations(tensors, observed)
    classes, labels, logs = {}, {}, {}
    for name, laid_out in plan.layout.runs.items():
        kind, values = laid_out.declared.kind, tensors[name].detach().cpu()
        if kind != "given":
            values = _log_probabilities(laid_out.declared, values)
        if kind == "neural":
            logs[name] = values.numpy()
        classes[name] = (values.long() if kind == "given" else values.argmax(-1)).numpy()
        unknown = np.full(classes[name].shape, UNKNOWN)
        labels[name] = known[name].numpy(force=True) if name in known else unknown
    read, means = [], {n: np.zeros((plan.size, own.shape[-1])) for n, own in logs.items()}
    for question, stated in plan.questions(tensors, lengths):
        rows = np.arange(plan.size) if stated is None else np.array(stated)
        sureness = np.zeros(len(rows))
        for name, shape in question.variable_shapes:
            if name in logs and all(shape):
                own = arrays.cropped(logs[name], rows, shape)
                own = own.reshape(len(rows), -1, own.shape[-1])
                sureness = np.minimum(sureness, own.max(2).min(1))
                means[name][rows] = own.mean(1) - own.mean((1, 2))[:, None]
        worlds, own_labels = worlds_of(question, classes, rows), worlds_of(question, labels, rows)
        read.append(ReadRows(question, first + rows, worlds, own_labels, sureness))
    return read, {name: own[:, :_MOST_CLASSES_KEPT] for name, own in means.items()}


def _log_probabilities(declared: Input, logits: Tensor) -> Tensor:
    logits = logits.double().nan_to_num()
    if declared.classes is None:
        logits = torch.stack([torch.zeros_like(logits), logits], -1)
    return logits.log_softmax(-1).clamp(min=_LEAST_LOG)


def _joined(parts: list[ReadRows]) -> ReadRows:
    columns = zip(*(part[1:] for part in parts), strict=True)
    return ReadRows(parts[0].question, *map(np.concatenate, columns))
