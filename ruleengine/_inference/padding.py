"""Compiles inputs of many lengths once, at a padded length, and cuts each length's circuit out."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._circuit.circuit import ZERO
from .._diagnostics import Error
from .._ground.arrays import ints
from .._ground.question import Question
from .._limits import Limits
from .exact import ExactInference
from .protocol import Compiled, Settings

# A few lengths are compiled one by one. The padded circuit may be far larger than theirs, so it
# gets a small budget.
_MANY_LENGTHS, _SHORT = 6, 16
_BUDGET = Limits(atoms=200_000, rules=1_000_000, nodes=2_000_000, seconds=10)


def length_of(question: Question) -> int | None:
    """Return the size that all `int` axes have, if the question differs from others by no more."""
    program = question.goals.program
    if question.facts or question.keys or question.exactly is not None:
        return None
    # At a padded length, the combinations of several outputs may be far too many.
    if program.disjunctions or program.functions or question.goals.combines:
        return None
    sizes = {
        size
        for name, shape in question.shapes
        for size, members in zip(shape, program.inputs[name].axes, strict=True)
        if members is None
    }
    return (sizes.pop() or None) if len(sizes) == 1 else None


class Padding:
    """Serves the questions with one set of inputs."""

    def __init__(self, settings: Settings) -> None:
        limits = {
            name: min(own, getattr(_BUDGET, name)) for name, own in vars(settings.limits).items()
        }
        self.settings = settings._replace(limits=replace(settings.limits, **limits))
        self.lengths: set[int] = set()
        self.padded: ExactInference | None = None
        self.reach, self.has_failed = 0, False

    def compiled(self, question: Question, length: int) -> Compiled | None:
        """Return None if this length is better compiled on its own."""
        self.lengths.add(length)
        if length > self.reach and len(self.lengths) >= _MANY_LENGTHS and not self.has_failed:
            longest = max(self.lengths)
            self._compile(
                question, longest if longest <= _SHORT else 1 << (longest - 1).bit_length()
            )
        return _cut(self.padded, question) if self.padded and length <= self.reach else None

    def _compile(self, question: Question, length: int) -> None:
        inputs = question.goals.program.inputs
        shapes = tuple(
            (name, tuple(length if axis is None else len(axis) for axis in inputs[name].axes))
            for name, _ in question.shapes
        )
        try:
            self.padded = ExactInference(
                Question(question.goals, shapes, is_padded=True), self.settings
            )
            self.reach = length
        except Error:  # also a mistake that shows only at a length which nobody asks for
            self.has_failed = True


def _cut(padded: ExactInference, question: Question) -> Compiled:
    from .._kernels.cropping import cropped  # here, so that queries start without Numba

    numbers, widths = np.full(padded.input_count, -1, np.int32), [0]
    for (name, shape), run in zip(question.shapes, question.variables().values(), strict=True):
        own = numbers[padded.variables[name]].reshape(padded.shapes[name])
        corner: Any = (*map(slice, shape), ...)
        own[corner] = np.arange(run.start, run.stop).reshape(shape)
        widths += [question.goals.program.inputs[name].width] * (run.stop - run.start)
    circuit, answers = (
        cropped(padded.circuit, numbers, ints(np.cumsum(widths))),
        padded.answers,
    )
    if question.goals.declared_answers is None:
        possible = np.flatnonzero(circuit.roots[1:] != ZERO)
        answers = [answers[number] for number in possible.tolist()]
        circuit = circuit._replace(roots=circuit.roots[np.append(0, possible + 1)])
    return Compiled(answers, circuit.column_starts, circuit, np.empty(0), [])
