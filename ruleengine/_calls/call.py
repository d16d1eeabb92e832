"""The checked arguments of one call, and the question that each of its samples asks."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._core.program import TESTS, Program
from .._ground.question import Question
from .._values import Row
from .batch import Array, Groups, check_classes, cropped, not_a_number
from .intervals import Intervals
from .keyed import Keys
from .numbers import GivenNumbers


class Call(NamedTuple):
    """A batch of samples.

    Attributes:
        arrays: The padded logits or classes `[size, ...]` of each input that has variables.
        questions: By sample, or one for all. Equal ones are the same object.
        observed: Known classes by input, laid out as the arrays are.
        numbers: The `given` numbers, if there are any.
        scorers: The inputs whose keys the rules chose.
        intervals: The thresholds of the real numbers, if there are any.
    """

    size: int
    arrays: Mapping[str, Array]
    questions: Sequence[Question]
    observed: Mapping[str, Array] = {}
    numbers: GivenNumbers | None = None
    scorers: tuple[str, ...] = ()
    intervals: Intervals | None = None

    @property
    def program(self) -> Program:
        return self.questions[0].goals.program

    def groups(self) -> Groups:
        """Return each question with the numbers of its samples."""
        if len(self.questions) == 1:
            return [(self.questions[0], np.arange(self.size))]
        rows: dict[int, list[int]] = {}
        for row, question in enumerate(self.questions):
            rows.setdefault(id(question), []).append(row)
        return [(self.questions[own[0]], np.array(own)) for own in rows.values()]

    def question_of(self, sample: int) -> Question:
        return self.questions[sample % len(self.questions)]

    def keys(self, name: str) -> list[Keys]:
        """Return each sample's keys of an input."""
        return [dict(self.question_of(sample).keys)[name] for sample in range(self.size)]

    def spelling(self, sample: int) -> Callable[[Row], Row]:
        """Return what puts a sample's numbers in place of the terms that stand for them."""
        if self.numbers is None:
            return tuple
        own = self.numbers.of(self.question_of(sample), np.array([sample]))
        if self.intervals:
            return self.intervals.spelling(
                self.question_of(sample), sample, lambda x: own.spelt(x, 0)
            )
        return lambda row: tuple(own.spelt(value, 0) for value in row)

    def check_values(self, what: str = "") -> None:
        """Refuse NaN logits and classes out of range, but not in the padding. It needs NumPy's."""
        inputs = self.program.inputs
        for question, rows in self.groups():
            for name, shape in question.variable_shapes:
                if name not in self.arrays or name == TESTS:
                    continue
                own = cropped(self.arrays[name], rows, shape)
                if own.dtype.kind != "f":
                    check_classes(f"{what}`{name}`", inputs[name], own, may_be_unknown=False)
                elif np.isnan(own).any():
                    raise not_a_number(name)

    def best_classes(self) -> dict[str, Array]:
        """Return each input's most probable classes, `[size, *indices]`. It needs NumPy's."""
        found = {}
        for name, array in self.arrays.items():
            declared = self.program.inputs[name]
            if declared.kind != "given":
                array = array > 0 if declared.classes is None else array.argmax(-1)
            found[name] = array.astype(np.int64)
        return found
