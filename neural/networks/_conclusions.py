"""Finds which conclusions the rules can draw for each sample, and from which premises."""

from collections.abc import Collection, Container, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._calls.parts import Part
from ..._core.program import Input, Role
from ..._graphs import components
from ..._ground.arrays import Ints
from ..._inference.protocol import Inference
from ..._values import Row, to_python
from .._batch import Batch

NO_PREMISE = -1


class Conclusion(NamedTuple):
    """One index of a `reasoned` input."""

    name: str
    at: Row


class ConclusionOrder(NamedTuple):
    """A question's conclusions, each after those that it rests on, apart from any on a cycle.

    `premises` is `[conclusions, n]`. It numbers the inputs' variables, and then the conclusions.
    """

    conclusions: list[Conclusion]
    premises: Ints


def _derivation(inference: Inference, names: tuple[str, ...]) -> ConclusionOrder:
    """In this inference the named inputs have no tensor, so they are ordinary predicates."""
    owners = _conclusions_by_atom(inference, names)
    atoms: dict[Conclusion, list[int]] = {}
    for atom in sorted(owners):
        atoms.setdefault(owners[atom], []).append(atom)
    nearest = {each: list(_nearest(inference, owners, own)) for each, own in atoms.items()}
    groups = components(atoms, lambda each: [owners[x] for x in nearest[each] if x in owners])
    order = [each for group in groups for each in group]

    # A `learned` table or a choice is no part of the sample, so it tells the decoder nothing.
    inputs, leaves = inference.question.goals.program.inputs, inference.ground.leaves
    is_fed = np.zeros(len(inference.ground.widths), np.bool_)
    for name, run in inference.variables.items():
        is_fed[run] = inputs[name].kind != "learned"
    numbers = {atom: variable for atom, (variable, _) in leaves.items() if is_fed[variable]}
    rows = []
    for number, each in enumerate(order, inference.input_count):
        rows.append(list(dict.fromkeys(numbers[x] for x in nearest[each] if x in numbers)))
        numbers.update(dict.fromkeys(atoms[each], number))

    premises = np.full((len(rows), max([1, *map(len, rows)])), NO_PREMISE, np.int32)
    for step, row in enumerate(rows):
        premises[step, : len(row)] = row
    return ConclusionOrder(order, premises)


def _conclusions_by_atom(inference: Inference, names: tuple[str, ...]) -> dict[int, Conclusion]:
    found = {}
    for name in names:
        declared = inference.question.goals.program.inputs[name]
        table = inference.ground.tables.get(declared.predicate._replace(role=Role.PLAIN), {})
        for row, atom in table.items():
            if _is_index(declared, index := row[: len(declared.indices)]):
                found[atom] = Conclusion(name, index)
    return found


def _nearest(inference: Inference, concluded: Container[int], heads: list[int]) -> Iterator[int]:
    """Go down from some heads through the bodies, in their order, to inputs and conclusions."""
    ground, own = inference.ground, set(heads)
    seen, pending = set(heads), heads[::-1]
    while pending:
        atom = pending.pop()
        if atom in ground.leaves or (atom in concluded and atom not in own):
            yield atom
            continue
        used = (max(literal, ~literal) for body in ground.bodies[atom] for literal in body)
        unseen = [each for each in dict.fromkeys(used) if each not in seen]
        seen.update(unseen)
        pending += reversed(unseen)


def _is_index(declared: Input, index: Row) -> bool:
    for value, kind in zip(index, declared.indices, strict=True):
        if kind is None and not (type(value) is int and value >= 0):
            return False
        if isinstance(kind, tuple) and value not in kind:
            return False
    return True


class Conclusions:
    """The conclusions of a batch, laid out as the `Reasoner` takes them.

    Attributes:
        places: The step of each index by input, `[batch, *indices]`, or -1 where it has none.
        premises: `[batch, steps, n]`. It numbers the batch's variables, and then the steps.
        lengths: Each sample's sizes, for the inputs with an `int` index.
        keys: Each sample's keys, for the inputs with an `any` index.
    """

    def __init__(self, batch: Batch, names: Collection[str]) -> None:
        self._batch, inputs = batch, batch.goals.program.inputs
        self._rows: dict[Part, list[int]] = {}
        for sample in range(batch.size):
            self._rows.setdefault(batch.part_of(sample), []).append(sample)
        self._found = {p: p.inference.derived(_derivation, tuple(names)) for p in self._rows}
        self.lengths: dict[str, list[list[int]]] = {}
        self.keys: dict[str, list[list[Any]]] = {}
        self.places = {name: self._places(inputs[name]) for name in names}
        self.premises = self._premises()

    def _places(self, declared: Input) -> Ints:
        name, size = declared.name, self._batch.size
        steps = {
            part: {each.at: n for n, each in enumerate(found.conclusions) if each.name == name}
            for part, found in self._found.items()
        }
        positions = {part: _positions(declared, list(own)) for part, own in steps.items()}
        fixed = [len(axis) if axis else 0 for axis in declared.axes]
        shapes = np.tile(np.array(fixed, np.int64), (size, 1))
        for part, own in positions.items():
            shapes[self._rows[part]] = np.maximum(fixed, own.max(0, initial=-1) + 1)
        places = np.full((size, *np.maximum(fixed, shapes.max(0, initial=0)).astype(int)), -1)
        for part, own in positions.items():
            if len(own):
                places[(np.array(self._rows[part])[:, None], *own.T)] = list(steps[part].values())
        if declared.key_types:
            self.keys[name] = [self._keys(sample, steps) for sample in range(size)]
        elif None in declared.axes:
            self.lengths[name] = shapes.tolist()
        return places.astype(np.int32)

    def _keys(self, sample: int, steps: dict[Part, dict[Row, int]]) -> list[Any]:
        part, with_numbers = self._batch.part_of(sample), self._batch.call.spelling(sample)
        return [to_python(with_numbers(part.renaming.own(key))) for key in steps[part]]

    def _premises(self) -> Ints:
        starts, tables = (
            self._batch.layout.column_starts,
            [x.premises for x in self._found.values()],
        )
        shape = np.max([(1, 1), *(own.shape for own in tables)], 0)
        premises = np.full((self._batch.size, *shape), NO_PREMISE, np.int32)
        for (part, rows), own in zip(self._rows.items(), tables, strict=True):
            columns = part.columns[part.inference.column_starts[: part.inference.input_count]]
            steps = len(starts) - 1 + np.arange(len(own))
            numbers = np.concatenate([starts.searchsorted(columns), steps, [NO_PREMISE]])
            premises[rows, : len(own), : own.shape[1]] = numbers[own]
        return premises


def _positions(declared: Input, indices: list[Row]) -> Any:
    """Return the place of each index in the input's tensor, `[indices, axes]`."""
    if declared.key_types:
        return np.arange(len(indices))[:, None]
    found = [
        [
            axis.index(value) if axis else value
            for value, axis in zip(own, declared.axes, strict=True)
        ]
        for own in indices
    ]
    return np.array(found, np.int64).reshape(len(indices), len(declared.axes))
