"""The back end without PyTorch, for `KnowledgeBase.query` and `answers`."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._circuit.walk import slot_values
from .._core.program import Input
from .._ground.arrays import Floats, Ints, ints
from .._ground.question import Goals
from .._inference.protocol import LEAST_COMPLEMENT, Kernel, SemiringCircuit
from .._values import Answer, to_python
from .placement import Placement
from .preparing import Preparer
from .reading import read_call


class NumPyBackend(NamedTuple):
    logs: Floats  # the log probability of every column, `[samples, columns]`
    seed: int = 0

    def through(self, kernel: Kernel, roots: Ints) -> Floats:
        return kernel(self.logs, roots)[0]

    def log_weights(self) -> Floats:
        return self.logs

    def on_host(self, numbers: Ints) -> Ints:
        return numbers

    def log_values(self, evaluation: SemiringCircuit, numbers: Ints) -> Floats:
        circuit, slots = evaluation.circuit, evaluation.slots[numbers]
        if not (circuit.smooth or circuit.cyclic):
            # Loading Numba would take longer than a query does.
            return slot_values(circuit, self.logs[0], evaluation.semiring)[slots]
        return evaluation.evaluator(self.logs, ints(numbers))[0]

    def complement(self, log_values: Floats, where: Ints, spare: Callable[[], Floats]) -> Floats:
        rest = np.log(-np.expm1(log_values.clip(max=-LEAST_COMPLEMENT)))
        return np.where(where, np.where(log_values < -LEAST_COMPLEMENT, rest, spare()), log_values)


def answer_probabilities(
    preparer: Preparer, inputs: Mapping[str, Any], lengths: Mapping[str, Any] | None
) -> list[dict[Any, Any]]:
    call = read_call(preparer, inputs, lengths)
    call.check_values()
    declared, parts = preparer.program.inputs, Placement(preparer, call).parts(call)
    pieces = [_as_columns(declared[name], array) for name, array in call.arrays.items()]
    logits = np.hstack([np.empty((call.size, 0)), *pieces])
    found: list[dict[Answer, float]] = [{} for _ in range(call.size)]
    for _, rows in call.groups():
        part = parts[rows[0] if len(parts) > 1 else 0]
        choices = np.tile(part.inference.compiled.choice_logits, (len(rows), 1))
        own = np.hstack([logits[rows], choices]).take(part.columns, 1)
        numbers = np.tile(list(part.root_numbers.values()), (len(rows), 1))
        # The circuit is smooth, so the kernels evaluate it, and they normalise the logits.
        logs = part.inference.log_values(NumPyBackend(own), numbers)
        chances = np.exp(logs[:, 1:] - np.nan_to_num(logs[:, :1], neginf=0.0))
        answers = part.python_answers
        for sample, row in zip(rows, chances.tolist(), strict=True):
            found[sample] = dict(zip(answers, row, strict=True))
    return [_by_output(preparer.goals, own) for own in found] if preparer.goals.is_joint else found


def _by_output(goals: Goals, chances: dict[Answer, float]) -> dict[str, dict[Answer, float]]:
    """An output with a type lists all its members, as it does alone."""
    return {
        name: dict.fromkeys(map(to_python, goals.views[name].declared_answers or ()), 0.0) | own
        for name, own in goals.by_output(chances).items()
    }


def _as_columns(declared: Input, array: Any) -> Floats:
    """Return logits `[batch, columns]`, with a column for each class of each index."""
    if declared.kind == "given":
        array = np.where(array[..., None] == np.arange(declared.width), 0.0, -np.inf)
    elif declared.classes is None:
        array = np.stack([np.zeros_like(array), array], -1)
    return np.reshape(array, (len(array), math.prod(array.shape[1:])))
