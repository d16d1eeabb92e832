"""Gathers the worlds that a trained network reads, and looks for other readings that fit."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch

from .. import Error, Limits
from .._calls.batch import UNKNOWN, cropped
from .._calls.labels import TOLERANCE, read_labels
from .._core.program import Input
from .._ground.arrays import Floats
from .._ground.question import Question
from .._limits import or_default
from .._values import Answer, to_python
from .._verify.shortcuts.readings import Assessment, ReadRows, assess
from .._verify.shortcuts.support import worlds_of
from ._reasoner import Reasoner
from ._tensors import on_host

_MOST_CLASSES_KEPT = 100
_LEAST_LOG = -100.0  # so that a class that is ruled out has a mean


class ShortcutCheck:
    """Tells whether another reading than a trained network's would fit the labels as well."""

    __module__ = "ruleengine.neural"

    def __init__(self, reasoner: Reasoner) -> None:
        self._reasoner = reasoner
        self._labels: list[Any] = []
        self._read: dict[Question, list[ReadRows]] = {}
        self._means: dict[str, list[Floats]] = {}

    @torch.no_grad()
    def add(
        self,
        labels: Sequence[Any] | Mapping[str, Any],
        /,
        *,
        lengths: Mapping[str, Any] | None = None,
        observed: Mapping[str, Any] | None = None,
        **inputs: Any,
    ) -> None:
        """Take a batch's labels and the reasoner's arguments. Rows are numbered as they come."""
        call = on_host(self._reasoner._call((), inputs, lengths, observed))
        declared, classes = call.program.inputs, call.best_classes()
        labels = read_labels(call.questions[0].goals, labels, call.size)
        true_classes = {name: np.full_like(own, UNKNOWN) for name, own in classes.items()}
        true_classes |= call.observed
        logs = {
            name: _log_probabilities(declared[name], own)
            for name, own in call.arrays.items()
            if declared[name].kind == "neural"
        }
        means = {name: np.zeros((call.size, own.shape[-1])) for name, own in logs.items()}
        for question, rows in call.groups():
            sureness = np.zeros(len(rows))
            for name, shape in question.variable_shapes:
                if name in logs and all(shape):
                    own = cropped(logs[name], rows, shape)
                    own = own.reshape(len(rows), -1, own.shape[-1])
                    sureness = np.minimum(sureness, own.max(2).min(1))
                    means[name][rows] = own.mean(1) - own.mean((1, 2))[:, None]
            worlds = worlds_of(question, classes, rows), worlds_of(question, true_classes, rows)
            read = ReadRows(question, len(self._labels) + rows, *worlds, sureness)
            self._read.setdefault(question, []).append(read)
        for name, own in means.items():
            self._means.setdefault(name, []).append(own[:, :_MOST_CLASSES_KEPT])
        self._labels += labels

    @property
    def mean_logits(self) -> dict[str, Floats]:
        """By input, each row's mean over its indices, `[rows, classes]`, up to 100 classes."""
        return {name: np.concatenate(own) for name, own in self._means.items()}

    def assess(
        self,
        shared_networks: Sequence[Sequence[str]] = (),
        shared_sources: Sequence[Sequence[str]] | None = None,
        limits: Limits | None = None,
    ) -> Assessment:
        """Search for other readings.

        Args:
            shared_networks: Groups of inputs that one network reads, which are misread alike.
            shared_sources: Groups of inputs that are read from the same cells, which may trade
                places. By default any may.
        """
        if not self._labels:
            raise Error("expected some rows to assess; call `add` first")
        read = list(map(_joined, self._read.values()))
        return assess(read, self._fits, shared_networks, shared_sources, or_default(limits))

    def _fits(self, row: int, answers: list[Answer]) -> bool:
        """A row without an answer may have concept labels, so it counts if it gives any."""
        label, goals = self._labels[row], self._reasoner._preparer.goals
        if label is None or not goals.is_joint:
            return _is_among(label, answers)
        pairs = zip(label, goals.by_output(dict.fromkeys(answers)).values(), strict=True)
        return all(_is_among(own, list(derived)) for own, derived in pairs if own is not None)


def _is_among(label: Any, answers: list[Answer]) -> bool:
    label, derived = to_python(label), list(map(to_python, answers))
    if isinstance(label, set | frozenset):
        return set(map(to_python, label)) == set(derived)
    if isinstance(label, float):
        return any(isinstance(a, Real) and abs(label - float(a)) <= TOLERANCE for a in derived)
    return any(label is None or label == answer for answer in derived)


def _log_probabilities(declared: Input, array: Floats) -> Floats:
    logits = torch.from_numpy(array).double().nan_to_num()
    if declared.classes is None:
        logits = torch.stack([torch.zeros_like(logits), logits], -1)
    return logits.log_softmax(-1).clamp(min=_LEAST_LOG).numpy()


def _joined(parts: list[ReadRows]) -> ReadRows:
    columns = zip(*(part[1:] for part in parts), strict=True)
    return ReadRows(parts[0].question, *map(np.concatenate, columns))
