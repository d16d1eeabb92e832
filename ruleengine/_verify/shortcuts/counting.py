"""Counts the maps that keep every answer, where there are too many to list one by one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, pairwise, product

import numpy as np

from ..._circuit.circuit import FIRST_LEAF, ONE, ZERO, Circuit
from ..._circuit.exact import compile_smooth
from ..._diagnostics import Error
from ..._ground.program import FALSE, TRUE
from .clock import is_past_a_limit, suppress_limits
from .derived import DerivedProgram
from .maps import Space, Table
from .samples import Samples
from .search import MapScope, MapSearch, Runs, fixing

_FEW, _MOST_LISTED = 64, 20_000
# By entry: values that each stand for so many, which no answer tells apart.
Weights = Mapping[int, Mapping[int, int]]


def count(search: MapSearch) -> int | None:
    """Return None if the limits do not allow an exact count."""
    space, unseen = search.space, search.unseen()
    in_order = None
    with suppress_limits():
        runs = {group[0]: _equal_places(search, group) for group in space.traders}
        scope = MapScope(fixing(space, unseen) | _places_in_order(space, runs), kept_in_order=runs)
        in_order = _count_within(search, scope)
    if in_order is None:
        return None
    orders = math.prod(math.factorial(len(run)) for own in runs.values() for run in own)
    free = math.prod(space.widths[entry] for entry in unseen)
    return in_order * orders * free


def _count_within(search: MapSearch, scope: MapScope) -> int | None:
    if len(few := search.solutions(scope, _FEW)) < _FEW:
        return len(few)
    weights = {e: own for e, own in _class_weights(search).items() if e not in scope.options}
    options = {entry: list(own) for entry, own in weights.items()}
    scope = replace(scope, options={**scope.options, **options})
    if len(listed := search.solutions(scope, _MOST_LISTED)) < _MOST_LISTED:
        rows = (row.tolist() for row in listed)
        return sum(math.prod(own[row[e]] for e, own in weights.items()) for row in rows)
    if not all(own.is_listed for own in search.samples):
        return None
    return _by_compiling(search, scope, weights)


def _places_in_order(space: Space, runs: Runs) -> dict[int, Sequence[int]]:
    """Where each run of places is filled in order, an input cannot be far from its rank."""
    return {
        entry: [
            place
            for run in runs[group[0]]
            for n, place in enumerate(run)
            if n <= rank <= n + len(group) - len(run)
        ]
        for group in space.traders
        for rank, entry in enumerate(space.place_entries(group))
    }


def _class_weights(search: MapSearch) -> Weights:
    """Classes are as good as each other if every node of every circuit treats them alike."""
    space = search.space
    marks: dict[str, list[tuple[object, ...]]] = {
        name: [()] * declared.width for name, declared in space.inputs.items()
    }
    for own in search.samples:
        roots = own.ground.with_evidence([TRUE, *own.ground.answers.values()])
        try:
            children = _children(compile_smooth(*roots, search.clock.limits(0.25)))
        except Error as error:
            if not is_past_a_limit(error):
                raise
            return {}
        starts = np.cumsum([0, *own.ground.widths]).tolist()
        for name, run in own.question.variables().items():
            for value in range(len(marks.get(name, ()))):
                columns = (start + value for start in starts[run])
                marks[name][value] += tuple(children[column] for column in columns)
    weights: dict[int, dict[int, int]] = {}
    for name, entries in space.classes.items():
        places = next((group for group in space.traders if name in group), [name])
        alike: dict[object, list[int]] = {}
        for value in range(len(entries)):
            alike.setdefault(tuple(marks[n][value] for n in places), []).append(value)
        sizes = {values[0]: len(values) for values in alike.values()}
        weights |= dict.fromkeys(entries, sizes)
    return weights


def _children(circuit: Circuit) -> list[frozenset[tuple[int, int]]]:
    """For each column, the pairs of a node and the child that the column leads to."""
    leaves = [
        circuit.leaf_columns[low:high].tolist() for low, high in pairwise(circuit.leaf_starts)
    ]
    nodes = np.arange(circuit.node_count).repeat(np.diff(circuit.edge_starts)).tolist()
    pairs: list[list[tuple[int, int]]] = [[] for _ in range(circuit.column_starts[-1])]
    for node, leaf, child in zip(nodes, circuit.left.tolist(), circuit.right.tolist(), strict=True):
        for column in leaves[leaf - FIRST_LEAF] if child != ZERO else ():
            pairs[column].append((node, child))
    return list(map(frozenset, pairs))


def _equal_places(search: MapSearch, group: list[str]) -> list[list[int]]:
    """Split a group into runs whose members can be swapped in any world, not just the samples'.

    Every order of a run is then as good, so only one needs counting.
    """
    space, entries = search.space, search.space.place_entries(group)
    if any(group in space.unequal_traders(own.question) for own in search.samples):
        return [[place] for place in range(len(group))]
    every = [Samples(own.question, own.clock, grounded=own.ground) for own in search.samples]
    everywhere, runs = MapSearch(space, every, search.clock), list[list[int]]()
    for place, entry in enumerate(entries):
        for run in runs:
            swap = {entry: run[0], entries[run[0]]: place}
            if search.is_shortcut(swap) and everywhere.is_shortcut(swap):
                run.append(place)
                break
        else:
            runs.append([place])
    return runs


def _by_compiling(search: MapSearch, scope: MapScope, weights: Weights) -> int:
    """The maps are the worlds of a derived program, whose evidence is each sample's answers."""
    space = search.space
    options = [list(scope.values(space, entry)) for entry in range(len(space.widths))]
    derived = DerivedProgram(list(map(len, options)), search.clock)
    chosen = [
        {value: derived.leaf(entry, n) for n, value in enumerate(values)}
        for entry, values in enumerate(options)
    ]
    conditions = []
    for group in space.traders:
        clashes = np.argwhere(scope.clashes(group)).tolist()
        for (one, other), (a, b) in product(combinations(space.place_entries(group), 2), clashes):
            both = chosen[one].get(a, FALSE), chosen[other].get(b, FALSE)
            conditions.append(~derived.all_of(both))
    for own in search.samples:
        unequal = [e for g in space.unequal_traders(own.question) for e in space.place_entries(g)]
        applies = derived.all_of(chosen[e].get(int(space.identity[e]), FALSE) for e in unequal)
        truths = own.runner.run(own.worlds.T)
        for lane, world in enumerate(own.worlds):
            found = derived.copy(own, partial(_misread, space, derived, chosen, own, world))
            expected = (truths.must(goal) >> lane & 1 for goal in own.runner.goals)
            kept = (x if holds else ~x for x, holds in zip(found, expected, strict=True))
            conditions.append(derived.any_of([[~applies], kept]))
    circuit = compile_smooth(derived.draft, [derived.all_of(conditions)], search.clock.limits())
    columns = [weights.get(e, {}).get(value, 1) for e, own in enumerate(options) for value in own]
    return _weighted_count(circuit, columns)


def _misread(
    space: Space,
    derived: DerivedProgram,
    chosen: Sequence[Mapping[int, int]],
    samples: Samples,
    world: Table,
    variable: int,
    value: int,
) -> int:
    """Return the literal that says that the map gives the world's variable this class."""
    runs = samples.question.variables()
    name = next((n for n, run in runs.items() if run.start <= variable < run.stop), None)
    if name not in space.inputs:
        return TRUE if world[variable] == value else FALSE
    offset = variable - runs[name].start

    def reads(source: str) -> int:
        entry: int = space.classes[source][world[runs[source].start + offset]]
        return chosen[entry].get(value, FALSE)

    group = next((group for group in space.traders if name in group), None)
    if group is None or group in space.unequal_traders(samples.question):
        return reads(name)
    place = group.index(name)
    return derived.any_of([chosen[space.places[n]].get(place, FALSE), reads(n)] for n in group)


def _weighted_count(circuit: Circuit, columns: Sequence[int]) -> int:
    """Sum a smooth circuit in Python's integers, which do not round."""
    values = [0] * FIRST_LEAF
    values[ONE] = 1
    for low, high in pairwise(circuit.leaf_starts.tolist()):
        values.append(sum(columns[column] for column in circuit.leaf_columns[low:high]))
    left, right = circuit.left.tolist(), circuit.right.tolist()
    for low, high in pairwise(circuit.edge_starts.tolist()):
        values.append(sum(values[left[edge]] * values[right[edge]] for edge in range(low, high)))
    return int(values[circuit.roots[0]])
