"""States a question's facts, and makes variables and atoms of its inputs."""

import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from .._analysis.modes import Mode
from .._core.program import SIZE, Input
from .._values import Row, sort_key
from .atoms import UNNAMED
from .codes import Column
from .keys import Keys, spread
from .meter import too_large
from .question import Goals, Question, values_predicate
from .relation import Relation
from .store import Store

_MOST_ATOMS, _MOST_MADE = 1_000, 64  # of the inputs that are kept for other questions
Leaves = dict[int, tuple[int, int]]


def add_inputs(store: Store, question: Question) -> None:
    program, stated, reached = question.goals.program, dict(question.facts), store.plan.predicates
    if question.values:
        store.add_facts(values_predicate(len(question.values)), [question.values])
    for name, rows in stated.items():
        predicate = program.facts.get(name) or program.inputs[name].predicate
        store.add_facts(predicate, sorted(rows, key=sort_key))
        store.relation(predicate).is_whole = True
    for name, keys in question.keys:
        if (listing := program.inputs[name].key_predicate) in reached:
            store.add_facts(listing, [(name, *key) for key in keys])
    runs = list[tuple[int, int]]()  # of variables: their width and their number
    for name, shape in question.shapes:
        declared, first = program.inputs[name], sum(count for _, count in runs)
        is_padded = question.is_padded and None in declared.axes
        fixed = (a for a, members in enumerate(declared.axes) if members or not is_padded)
        store.add_facts(SIZE, [(name, axis, shape[axis]) for axis in fixed])
        if name in stated:
            continue
        runs.append((declared.width + question.is_padded, math.prod(shape)))
        store.open_inputs.add(declared.predicate)
        if declared.predicate in store.plan.large_inputs:
            store.sources[declared.predicate] = LargeInput(store, declared, first)
            continue
        atoms = math.prod(shape) * (1 if declared.classes is None else declared.width)
        if atoms + store.atoms.count > store.meter.most_atoms:
            cause = f"`{name}` has the shape {list(shape)}"
            raise too_large(declared.span, store.meter.limits, "atoms", "atoms", cause)
        _add_variables(store, question, declared, shape, (store.atoms.take(atoms), first))
        if is_padded and SIZE in reached:
            _add_padded_sizes(store, declared, shape, first)
    if runs:
        store.input_widths = _widths(tuple(runs))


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
    store: Store, question: Question, declared: Input, shape: tuple[int, ...], at: tuple[int, int]
) -> None:
    """`at` has the numbers of the first atom and of the first variable."""
    made, key = question.goals.derived(_Made), (declared.name, shape, at)
    relation, leaves = made.get(key) or _variables(
        declared, question.index_rows(declared.name), *at
    )
    if not declared.key_types and len(leaves) <= _MOST_ATOMS and len(made) < _MOST_MADE:
        made[key] = relation, leaves
    store.tables[declared.predicate] = relation.sharing()
    store.leaves.update(leaves)


def _variables(
    declared: Input, indices: Iterable[Row], first_atom: int, first_variable: int
) -> tuple[Relation, Leaves]:
    """Make an atom for each class of each index's variable, all at once."""
    classes = declared.classes
    rows = indices = list(indices)
    if classes is not None:
        endings = list(zip(classes))
        rows = [index + ending for index in indices for ending in endings]
    relation, atoms = Relation(declared.arity), range(first_atom, first_atom + len(rows))
    relation.extend(list(zip(rows, atoms, strict=True)))
    variables = range(first_variable, first_variable + len(indices))
    leaves = product(variables, range(1, 2) if classes is None else range(len(classes)))
    return relation, dict(zip(atoms, leaves, strict=True))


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
        self.numbers = [{value: n for n, value in enumerate(axis)} for axis in self.members]

    def fetch(self, mode: Mode, key: Row) -> None:
        ranges: list[Sequence[int]] = [range(size) for size in self.shape]
        for position, value in zip(mode, key, strict=True):
            number = self.numbers[position].get(value)
            ranges[position] = [] if number is None else [number]
        self.store.meter.spend(4 * math.prod(map(len, ranges)))
        self.relation.listed()
        for numbers in product(*ranges):
            row, flat = tuple(map(tuple.__getitem__, self.members, numbers)), 0
            if row not in self.relation.atom_of:
                for number, size in zip(numbers, self.shape, strict=True):
                    flat = flat * size + number
                self.relation.atom_of[row] = atom = self.store.atoms.take(1)
                self.relation.extend([(row, atom)])
                variable, value = self._leaves(flat)
                self.store.leaves[atom] = variable, value
        self.store.meter.refuel(0)

    def fetch_columns(self, mode: Mode, keys: Sequence[Column], size: int) -> None:
        codes, store = self.store.codes, self.store
        members, columns = list(map(codes.encode, self.members)), self.relation.arrayed(codes)
        for numbers in self._matching(members, mode, keys, size):
            rows = [own.take(each) for own, each in zip(members, numbers, strict=True)]
            _, new = columns.keys.insert(rows, len(rows[0]))
            first = store.atoms.take(len(new))
            self.relation.name_last(np.arange(first, first + len(new)))
            flat = np.ravel_multi_index([each.take(new) for each in numbers], self.shape)
            variables, values = np.broadcast_arrays(*self._leaves(flat))
            leaves = zip(variables.tolist(), values.tolist(), strict=True)
            store.leaves.update(enumerate(leaves, first))
            store.meter.refuel(0)

    def _matching(
        self, members: list[Column], mode: Mode, keys: Sequence[Column], size: int
    ) -> Iterator[list[Column]]:
        """Yield, in chunks, the members' numbers on each axis for the atoms with these keys."""
        known, is_member = {}, np.ones(size, bool)
        for position, column in zip(mode, keys, strict=True):
            (axis := Keys(1)).append([members[position]], self.shape[position])
            known[position] = axis.find([column], size)
            is_member &= known[position] >= 0
        free = [position for position in range(len(self.shape)) if position not in known]
        rest = [self.shape[position] for position in free]
        for places, flat in spread(np.zeros(size, np.int64), is_member * math.prod(rest)):
            numbers = dict(zip(free, np.unravel_index(flat, rest) if free else (), strict=True))
            numbers |= {position: own.take(places) for position, own in known.items()}
            yield [numbers[position] for position in range(len(self.shape))]

    def _leaves(self, flat: Any) -> tuple[Any, Any]:
        """Return the variable and the class at a place in the tensor, or at many."""
        if self.declared.classes is None:
            return self.first_variable + flat, 1
        return self.first_variable + flat // self.declared.width, flat % self.declared.width
