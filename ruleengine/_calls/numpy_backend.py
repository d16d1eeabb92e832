"""The back end without PyTorch, for `KnowledgeBase.query` and `answers`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._circuit.walk import slot_values
from .._core.program import TESTS
from .._diagnostics import Error
from .._ground.arrays import Floats, Ints, ints
from .._inference.protocol import LEAST_COMPLEMENT, Evaluation, Kernel
from .._values import Answer, sort_key, to_python
from .batch import as_columns, check_classes, check_names, cropped, not_a_number, split
from .cache import InferenceCache
from .numbers import as_numbers
from .structure import Structure, prepared


class NumPyBackend(NamedTuple):
    logs: Floats  # the log probability of every column, `[samples, columns]`
    seed: int = 0

    def through(self, kernel: Kernel, roots: Ints) -> Floats:
        return kernel(self.logs, roots)[0]

    def log_weights(self) -> Floats:
        return self.logs

    def on_host(self, numbers: Ints) -> Ints:
        return numbers

    def log_values(self, evaluation: Evaluation, numbers: Ints) -> Floats:
        circuit, slots = evaluation.circuit, evaluation.slots[numbers]
        if not (circuit.smooth or circuit.cyclic):
            # Loading Numba would take longer than a query does.
            return slot_values(circuit, self.logs[0], evaluation.semiring)[slots]
        return evaluation.evaluator(self.logs, ints(numbers))[0]

    def complement(self, log_values: Floats, where: Ints, spare: Callable[[], Floats]) -> Floats:
        rest = np.log(-np.expm1(log_values.clip(max=-LEAST_COMPLEMENT)))
        return np.where(where, np.where(log_values < -LEAST_COMPLEMENT, rest, spare()), log_values)


def answer_probabilities(
    cache: InferenceCache, inputs: Mapping[str, Any], lengths: Mapping[str, Any] | None
) -> list[dict[Answer, float]]:
    check_names(cache.goals, inputs)
    declared = {name: i for name, i in cache.program.inputs.items() if name in inputs}
    if keyed := [name for name, each in declared.items() if each.key_types]:
        raise Error(f"`{keyed[0]}` has an `any` index, so pass it to a `Reasoner`")
    reals = {name: as_numbers(i, inputs[name]) for name, i in declared.items() if i.is_number}
    arrays = {
        name: _numbers(name, inputs[name], each.kind == "given")
        for name, each in declared.items()
        if name not in reals
    }
    size, questions = split(cache.goals, {**inputs, **arrays, **reals}, lengths)
    structure = Structure(cache, size, questions, reals, ())
    questions = structure.questions
    if structure.tests is not None:
        arrays[TESTS], declared[TESTS] = structure.tests, cache.program.inputs[TESTS]
    found: list[dict[Answer, float]] = [{} for _ in range(size)]
    cache.expect(question for question, _ in questions)
    for question, rows in questions:
        inference, renaming = prepared(cache, question)
        samples, parts = range(size) if rows is None else rows, []
        for name, shape in question.variable_shapes:
            own = cropped(arrays[name], rows, shape)
            if declared[name].kind == "given":
                check_classes(f"`{name}`", declared[name], own, may_be_unknown=False)
            elif np.isnan(own).any():
                raise not_a_number(name)
            parts.append(as_columns(np, declared[name], own, np.float64))
        parts.append(np.tile(inference.compiled.choice_logits, (len(samples), 1)))
        numbers = np.tile(np.arange(len(inference.answers) + 1), (len(samples), 1))
        # The circuit is smooth, so the kernels evaluate it, and they normalise the logits.
        logs = inference.log_values(NumPyBackend(np.ascontiguousarray(np.hstack(parts))), numbers)
        chances = np.exp(logs[:, 1:] - np.nan_to_num(logs[:, :1], neginf=0.0))
        answers = list(map(renaming.own, inference.answers))
        order = list(range(len(answers)))
        if answers != inference.answers:
            order.sort(key=lambda place: sort_key(answers[place]))
        spelt = [to_python(answers[place]) for place in order]
        for sample, row in zip(samples, chances[:, order].tolist(), strict=True):
            found[sample] = dict(zip(spelt, row, strict=True))
    return found


def _numbers(name: str, stated: Any, is_given: bool) -> Any:
    try:
        return np.asarray(stated).astype(np.int64 if is_given else np.float64, casting="same_kind")
    except (TypeError, ValueError, RuntimeError):
        what = "class indices" if is_given else "logits"
        raise Error(f"`{name}`: expected an array of {what}") from None
