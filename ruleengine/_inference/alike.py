"""Compiles once for the ground programs whose answers rest on the same structure.

Two samples may differ in much that no answer depends on, such as the sentences of a story that
lie off the chain which is asked about. What is left is then equal up to the numbers of its atoms,
its variables and their classes.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from .._cache import Cache
from .._circuit.circuit import ONE, Circuit
from .._circuit.exact import compile_smooth
from .._ground.arrays import Ints, ints
from .._ground.program import GroundProgram, atom_of
from .._ground.question import Goals
from .._limits import Limits

_SHARE_OF_THE_CACHE, _CIRCUIT_BYTES = 8, 2_000
# The variables in the order of their first use, each with its classes in that order.
Uses = dict[int, dict[int, int]]


class Alike:
    """Each circuit has just the variables that its roots use, numbered by their first use."""

    def __init__(self, goals: Goals) -> None:
        self._circuits = Cache(0)

    def compiled(self, ground: GroundProgram, roots: Sequence[int], limits: Limits) -> Circuit:
        mark, uses = _structure(ground, roots)
        used, columns = list(uses), _columns_by_use(uses, ground.widths)
        if known := self._circuits.get(mark):
            circuit = _with_columns(known[0], known[1], columns)
        else:
            circuit = _compiled_over(ground, roots, used, limits)
            arrays = [each for each in (*circuit, columns) if isinstance(each, np.ndarray)]
            size = _CIRCUIT_BYTES + sum(each.nbytes for each in arrays)
            self._circuits.limit = limits.cache_bytes // _SHARE_OF_THE_CACHE
            self._circuits.put(mark, (circuit, columns), size)
        if not circuit.roots.any():
            return compile_smooth(ground, roots, limits)  # no world meets the evidence
        unused = sorted(set(range(len(ground.widths))).difference(used))
        circuit = _renumbered(circuit, ints(used), ground.widths)
        return _over_unused(circuit, ints(unused)) if unused else circuit


def _structure(ground: GroundProgram, roots: Sequence[int]) -> tuple[bytes, Uses]:
    """Return a digest of all that the roots depend on, and the variables that they use."""
    certain, leaves, looks = ground.certain, ground.leaves, _Looks(ground)
    numbers = {atom: n for n, atom in enumerate(dict.fromkeys(map(atom_of, roots)))}
    atoms, variables, uses = list(numbers), dict[int, int](), Uses()
    written = [len(roots), *(numbers[x] if x >= 0 else ~numbers[~x] for x in roots)]
    for atom in atoms:
        if atom in certain:
            written.append(-1)
        elif atom in leaves:
            variable, value = leaves[atom]
            own = variables.setdefault(variable, len(variables))
            classes = uses.setdefault(variable, {})
            written += -2, own, classes.setdefault(value, len(classes)), ground.widths[variable]
        else:
            bodies = [[x for x in body if x not in certain] for body in ground.bodies[atom]]
            if len(bodies) > 1:
                bodies.sort(key=lambda body: [looks[literal] for literal in body])
            written += len(bodies), *map(len, bodies)
            for literal in chain.from_iterable(bodies):
                child = literal if literal >= 0 else ~literal
                if (number := numbers.get(child)) is None:
                    number = numbers[child] = len(atoms)
                    atoms.append(child)
                written.append(number if literal >= 0 else ~number)
    return hashlib.sha256(ints(written).tobytes()).digest(), uses


class _Looks(dict[int, list[int]]):
    """The whole numbers in each derived literal, by which bodies are sorted. Any order is right.

    In this one it does not matter which class gave a number, as when a link is read backwards.
    """

    def __init__(self, ground: GroundProgram) -> None:
        self.ground = ground

    def __missing__(self, literal: int) -> list[int]:
        atom = atom_of(literal)
        row = () if atom in self.ground.leaves else self.ground.rows[atom]
        self[literal] = numbers = [value for value in row if type(value) is int]
        return numbers


def _columns_by_use(uses: Uses, widths: Sequence[int]) -> Ints:
    """Return the columns of a circuit over the used variables, each one's by their first use."""
    columns: list[int] = []
    for variable, classes in uses.items():
        start, rest = len(columns), (k for k in range(widths[variable]) if k not in classes)
        columns += [start + k for k in (*classes, *rest)]
    return ints(columns)


def _with_columns(circuit: Circuit, old: Ints, new: Ints) -> Circuit:
    """Put other classes of the same variables in the leaves, each leaf's in rising order."""
    if np.array_equal(old, new):
        return circuit
    columns = new[np.argsort(old)][circuit.leaf_columns]
    leaves = np.arange(len(circuit.leaf_variable)).repeat(np.diff(circuit.leaf_starts))
    return circuit._replace(leaf_columns=ints(columns[np.lexsort((columns, leaves))]))


def _compiled_over(
    ground: GroundProgram, roots: Sequence[int], used: list[int], limits: Limits
) -> Circuit:
    """The compiler gets the variables in their own order, which is a hint to it."""
    rising = {variable: number for number, variable in enumerate(sorted(used))}
    leaves = {atom: (rising[v], k) for atom, (v, k) in ground.leaves.items() if v in rising}
    widths = [ground.widths[variable] for variable in rising]
    choices = [ground.choices[v - ground.input_count] for v in rising if v >= ground.input_count]
    fewer = replace(ground, leaves=leaves, widths=widths, choices=choices)
    circuit = compile_smooth(fewer, roots, limits)
    return _renumbered(circuit, ints(np.argsort(used)), [ground.widths[v] for v in used])


def _renumbered(circuit: Circuit, numbers: Ints, widths: Sequence[int]) -> Circuit:
    """Give each variable a new number, among variables of these widths."""
    starts = ints(np.cumsum([0, *widths]))
    shifts = (starts[numbers] - circuit.column_starts[:-1])[circuit.leaf_variable]
    return circuit._replace(
        column_starts=starts,
        leaf_variable=numbers[circuit.leaf_variable],
        leaf_columns=circuit.leaf_columns + shifts.repeat(np.diff(circuit.leaf_starts)),
    )


def _over_unused(circuit: Circuit, unused: Ints) -> Circuit:
    """Put a level under the circuit for each variable that it lacks, which takes any class."""
    count, first, starts = len(unused), circuit.first_node, circuit.column_starts
    columns = [np.arange(starts[variable], starts[variable + 1]) for variable in unused.tolist()]
    new = np.arange(count, dtype=np.int32)
    slots = np.arange(first + circuit.node_count, dtype=np.int32)
    slots[first:] += 2 * count
    slots[ONE] = first + 2 * count - 1  # the top of the new levels
    ends = circuit.leaf_starts[-1] + np.cumsum(list(map(len, columns)))
    return circuit._replace(
        leaf_variable=_joined(circuit.leaf_variable, unused),
        leaf_starts=_joined(circuit.leaf_starts, ends),
        leaf_columns=_joined(circuit.leaf_columns, *columns),
        level_starts=_joined(new, count + circuit.level_starts),
        edge_starts=_joined(new, count + circuit.edge_starts),
        left=_joined(first + new, circuit.left),
        right=_joined(ints([ONE]), first + count + new[:-1], slots[circuit.right]),
        roots=_joined(slots[circuit.roots]),
    )


def _joined(*arrays: Ints) -> Ints:
    return ints(np.concatenate(arrays))
