"""States a question's facts, and makes variables and atoms of its inputs."""

import math
from array import array
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import numpy as np

from .._analysis.modes import Mode
from .._core.program import SIZE, Input, Predicate
from .._values import Row
from .atoms import UNNAMED
from .codes import Column
from .keys import Keys, Places, distinct, spread
from .meter import too_large
from .ordering import in_order
from .question import Goals, Question, values_predicate
from .relation import Relation
from .relational import SAMPLES
from .sizes import Extent, magnitude
from .store import Store

_MOST_ATOMS, _MOST_MADE = 1_000, 64  # of the inputs that are kept for other questions
Leaves = dict[int, tuple[int, int]]


def add_samples(store: Store, questions: Sequence[Question]) -> None:
    """State the inputs of a batch, with each sample's number at the end of its rows."""
    store.add_facts(SAMPLES, zip(range(len(questions))))
    for sample, question in enumerate(questions):
        add_inputs(store, question, (sample,), sample * store.variable_stride)
    store.sample_widths = list(map(widths_of, questions))


def add_inputs(store: Store, question: Question, ending: Row = (), first: int = 0) -> None:
    """`ending` goes at the end of every row, and `first` is the number of the first variable."""
    program, stated, reached = question.goals.program, dict(question.facts), store.plan.predicates

    def state(predicate: Predicate, rows: Iterable[Row]) -> None:
        store.add_facts(predicate, (row + ending for row in rows) if ending else rows)

    if question.values:
        state(values_predicate(len(question.values)), [question.values])
    for name, rows in stated.items():
        predicate = program.facts.get(name) or program.inputs[name].predicate
        state(predicate, in_order(rows))
        store.relation(predicate).is_whole = True
    for name, keys in question.keys:
        if (listing := program.inputs[name].key_predicate) in reached:
            state(listing, [(name, *key) for key in keys])
    for name, shape in question.shapes:
        declared = program.inputs[name]
        is_padded = question.is_padded and None in declared.axes
        fixed = (a for a, members in enumerate(declared.axes) if members or not is_padded)
        state(SIZE, [(name, axis, shape[axis]) for axis in fixed])
        if name in stated:
            continue
        store.open_inputs.add(declared.predicate)
        if declared.predicate not in store.plan.large_inputs:
            _add_variables(store, question, declared, shape, ending, first)
        elif declared.predicate not in store.sources:
            store.sources[declared.predicate] = LargeInput(store, declared, first)
        if is_padded and SIZE in reached:
            _add_padded_sizes(store, declared, shape, first)
        first += math.prod(shape)
    store.input_widths = widths_of(question)


def widths_of(question: Question) -> Sequence[int]:
    inputs, extra = question.goals.program.inputs, question.is_padded
    shapes = question.variable_shapes
    return _widths(tuple((inputs[name].width + extra, math.prod(shape)) for name, shape in shapes))


@lru_cache(maxsize=16)
def _widths(runs: tuple[tuple[int, int], ...]) -> Sequence[int]:
    """Questions of one shape share these, of which there may be millions."""
    widths = array("i")
    for width, count in runs:
        widths += array("i", [width]) * count
    return widths


class _Made(dict[object, tuple[Relation, Leaves]]):
    """The atoms of small inputs, which the questions of one shape share with their indexes."""

    def __init__(self, goals: Goals) -> None:
        super().__init__()


def _add_variables(
    store: Store,
    question: Question,
    declared: Input,
    shape: tuple[int, ...],
    ending: Row,
    first: int,
) -> None:
    """Add an atom for each class of each index's variable, all at once."""
    classes, predicate, indices = declared.classes, declared.predicate, math.prod(shape)
    count = indices * (1 if classes is None else len(classes))
    if count + store.atoms.count > store.meter.most_atoms:
        cause = f"`{declared.name}` has the shape {list(shape)}"
        raise too_large(declared.span, store.meter.limits, "atoms", "atoms", cause)
    atoms, made = range(store.atoms.take(count), store.atoms.count), question.goals.derived(_Made)
    key = declared.name, shape, atoms.start, first
    if not ending and (known := made.get(key)):
        store.tables[predicate] = known[0].sharing()
        store.leaves.update(known[1])
        return
    endings = [ending] if classes is None else [(each, *ending) for each in classes]
    rows = [index + own for index in question.index_rows(declared.name) for own in endings]
    relation = store.relation(predicate)
    relation.extend(list(zip(rows, atoms, strict=True)))
    values = range(1, 2) if classes is None else range(len(classes))
    leaves = dict(zip(atoms, product(range(first, first + indices), values), strict=True))
    store.leaves.update(leaves)
    if not (ending or declared.key_types) and count <= _MOST_ATOMS and len(made) < _MOST_MADE:
        made[key] = relation.sharing(), leaves


def _add_padded_sizes(store: Store, declared: Input, shape: tuple[int, ...], first: int) -> None:
    """The size is n if index n - 1 is there on every `int` axis, and index n is not."""
    free = [axis for axis, members in enumerate(declared.axes) if members is None]
    stride, absent = sum(math.prod(shape[axis + 1 :]) for axis in free), []
    for index in range(shape[free[0]]):
        absent.append(store.atoms.take(1))
        store.leaves[absent[-1]] = (first + index * stride, declared.width)
    relation = store.relation(SIZE)
    store.open_inputs.add(SIZE)
    for size, axis in product(range(1, len(absent) + 1), free):
        body, row = (~absent[size - 1], *absent[size : size + 1]), (declared.name, axis, size)
        relation.atom_of[row] = store.atoms.add(UNNAMED, (), [body], None)
        relation.extend([(row, relation.atom_of[row])])


class LargeInput:
    """An input of a fixed shape, which gets atoms only where the rules look it up."""

    def __init__(self, store: Store, declared: Input, first_variable: int) -> None:
        self.store, self.declared, self.first_variable = store, declared, first_variable
        self.relation = store.relation(declared.predicate)
        self.members = [axis for axis in (*declared.axes, declared.classes) if axis is not None]
        self.shape = tuple(map(len, self.members))
        self.count = math.prod(self.shape)
        # By place in the tensor: the count of rows once that one was added, or 0.
        self.counts = np.zeros(self.count, np.int32)
        self.numbers = [{value: n for n, value in enumerate(axis)} for axis in self.members]

    def extent(self) -> Extent:
        return Extent(magnitude(self.count), tuple(map(magnitude, self.shape)))

    def fetch(self, mode: Mode, key: Row) -> None:
        ranges: list[Sequence[int]] = [range(size) for size in self.shape]
        for position, value in zip(mode, key, strict=True):
            number = self.numbers[position].get(value)
            ranges[position] = [] if number is None else [number]
        self.store.meter.spend(10 * math.prod(map(len, ranges)))
        self.relation.listed()
        for numbers in product(*ranges):
            row, flat = tuple(map(tuple.__getitem__, self.members, numbers)), 0
            if row not in self.relation.atom_of:
                for number, size in zip(numbers, self.shape, strict=True):
                    flat = flat * size + number
                self.relation.atom_of[row] = atom = self.store.atoms.take(1)
                self.relation.extend([(row, atom)])
                self.counts[flat], self.store.leaves[atom] = self.relation.count, self._leaves(flat)
        self.store.meter.refuel(0)

    def fetch_columns(self, mode: Mode, keys: Sequence[Column], size: int) -> Places | None:
        flat, is_member = np.zeros(size, np.int64), np.ones(size, bool)
        strides = [math.prod(self.shape[position + 1 :]) for position in range(len(self.shape))]
        for position, column in zip(mode, keys, strict=True):
            numbers = self._axes[position].find([column], size)
            is_member &= numbers >= 0
            flat += numbers * np.int64(strides[position])
        if len(mode) == len(self.shape):
            self._add(flat[is_member])
            return self.counts.take(flat, mode="clip") * is_member - 1
        free = [position for position in range(len(self.shape)) if position not in mode]
        firsts, rest = distinct(flat[is_member]), [self.shape[position] for position in free]
        for places, own in spread(0 * firsts, np.full(len(firsts), math.prod(rest))):
            numbers = np.array(np.unravel_index(own, rest)).T
            self._add(firsts.take(places) + numbers @ np.take(strides, free))
        return None

    @cached_property
    def _axes(self) -> list[Keys]:
        axes = [Keys(1) for _ in self.members]
        for axis, members in zip(axes, self.members, strict=True):
            axis.append([self.store.codes.encode(members)], len(members))
        return axes

    def _add(self, flat: Column) -> None:
        """Make atoms at those of these places in the tensor that have none."""
        store, new = self.store, distinct(flat[self.counts.take(flat) == 0])
        numbers = zip(self._axes, np.unravel_index(new, self.shape), strict=True)
        rows = [axis.columns[0].take(own) for axis, own in numbers]
        self.relation.arrayed(store.codes).keys.append(rows, len(new))
        self.counts[new] = self.relation.count + 1 + np.arange(len(new))
        self.relation.name_last(atoms := store.atoms.take(len(new)) + np.arange(len(new)))
        variables, values = np.broadcast_arrays(*self._leaves(new))
        store.leaf_table.blocks.append((atoms, variables, values))
        store.meter.refuel(0)

    def _leaves(self, flat: Any) -> tuple[Any, Any]:
        """Return the variable and the class at a place in the tensor, or at many."""
        if self.declared.classes is None:
            return self.first_variable + flat, 1
        return self.first_variable + flat // self.declared.width, flat % self.declared.width
