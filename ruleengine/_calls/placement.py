"""Gives each class of each index of a call's arrays a column, and each sample its `Part`."""

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from .._ground.arrays import Ints
from .call import Call
from .footprint import question_bytes
from .narrowing import can_narrow
from .parts import Part
from .preparing import Preparer

_LISTS = (list, tuple)
_LARGE = 10_000
_PART_BYTES, _COLUMN_BYTES = 1_500, 8


class Placement:
    """It serves all calls whose arrays have the same shapes.

    Attributes:
        shapes: Of each input's indices, with their padding.
        columns: The run of columns that each input has. The choices' follow from `width` on.
        large_tables: The number of columns of `learned` inputs, or 0 if they are few.
    """

    def __init__(self, preparer: Preparer, call: Call) -> None:
        self._preparer, self._cache, self._size = preparer, preparer.cache, call.size
        self._inputs = inputs = preparer.program.inputs
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.columns: dict[str, slice] = {}
        self.width = 0
        for name, array in call.arrays.items():
            self.shapes[name] = shape = tuple(array.shape[1 : 1 + len(inputs[name].axes)])
            start, self.width = self.width, self.width + math.prod(shape) * inputs[name].width
            self.columns[name] = slice(start, self.width)
        tables = [own for name, own in self.columns.items() if inputs[name].kind == "learned"]
        in_tables = sum(own.stop - own.start for own in tables)
        self.large_tables = in_tables if in_tables >= _LARGE else 0
        # All that a sample's columns depend on. The padding of the last input is not among it.
        steps = [(name, self.columns[name].start, shape[1:]) for name, shape in self.shapes.items()]
        self._geometry = repr((steps, bool(preparer.program.disjunctions) and self.width))

    def parts(self, call: Call) -> Sequence[Part]:
        """Return each sample's part, or just one if they all have the same."""
        questions = {id(question): question for question in call.questions}
        found = {mark: self._cache.get((self._geometry, q)) for mark, q in questions.items()}
        new = [questions[mark] for mark, part in found.items() if part is None]
        for question, (inference, renaming) in zip(new, self._preparer.serving(new), strict=True):
            pieces = [self._columns_of(*each, renaming.places) for each in question.variable_shapes]
            pieces.append(range(self.width, self.width + len(inference.compiled.choice_logits)))
            found[id(question)] = part = Part(inference, pieces, renaming)
            listed = part.width - (self.large_tables if can_narrow(inference) else 0)
            size = question_bytes(question) + _PART_BYTES + _COLUMN_BYTES * listed
            self._cache.put((self._geometry, question), part, size, inference.question)
        return [found[id(question)] for question in call.questions]

    def _columns_of(
        self, name: str, shape: tuple[int, ...], places: Mapping[str, list[int]]
    ) -> range | Ints:
        """Return an input's columns that are no padding, with its keys at these places."""
        start, width = self.columns[name].start, self._inputs[name].width
        if name not in places and shape[1:] == self.shapes[name][1:]:
            return range(start, start + math.prod(shape) * width)
        every = np.arange(start, self.columns[name].stop, dtype=np.int32)
        own = every.reshape(*self.shapes[name], width)[tuple(map(slice, shape))]
        return (own[places[name]] if name in places else own).ravel()

    # Where samples differ only in their lengths, those lead to the parts with no further checks.

    def known_parts(self, lengths: Any) -> Sequence[Part] | None:
        """Return None unless calls with all these lengths have been remembered."""
        if lengths is None:
            part = self._cache.get(self)
            return part and [part]
        if (marks := _marks(lengths, self._size)) is None:
            return None
        names, get = tuple(lengths), self._cache.get
        parts = {mark: get((self, names, mark)) for mark in set(marks)}
        if None in parts.values():
            return None
        distinct = list(parts.values())
        return distinct if len(distinct) == 1 else list(map(parts.__getitem__, marks))

    def remember(self, lengths: Any, parts: Sequence[Part]) -> None:
        if lengths is None:
            self._cache.put(self, parts[0], 0, parts[0].question)
        elif marks := _marks(lengths, self._size):
            for mark, part in dict(zip(marks, parts, strict=False)).items():
                self._cache.put((self, tuple(lengths), mark), part, 0, part.question)


def _marks(lengths: Any, size: int) -> Sequence[Hashable] | None:
    """Return each sample's lengths as one value, or None if they are not plainly whole numbers."""
    if not (isinstance(lengths, dict) and size):
        return None
    columns = []
    for stated in lengths.values():
        own = stated.tolist() if hasattr(stated, "tolist") else stated
        if not isinstance(own, _LISTS) or len(own) != size:
            return None
        kinds = set(map(type, own))
        if kinds.issubset(_LISTS):
            own, kinds = list(map(tuple, own)), set(map(type, chain.from_iterable(own)))
        if kinds != {int}:
            return None
        columns.append(own)
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True)) or [()]
