"""The maps that may be shortcuts, each as a row of numbers."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, permutations

import numpy as np
from numpy.typing import NDArray

from ..._core.program import Input
from ..._ground.question import Question
from ..._values import to_python
from .results import Shortcut

# An entry of a map that is not chosen yet, or a variable that may have any class.
OPEN = -1
Table = NDArray[np.signedinteger]
Groups = Sequence[Sequence[str]]


class Space:
    """A map has an entry for each class of each input, which holds the class that it is read as.

    An input that can trade has one more, its place, which holds the place that it is read in.

    Args:
        shared: Groups of inputs that are misread alike, and so have the same entries.
        traders: Groups of inputs that may trade places.
    """

    def __init__(self, inputs: Sequence[Input], traders: Groups, shared: Groups = ()) -> None:
        self.inputs = {each.name: each for each in inputs}
        self.traders = [list(group) for group in traders if len(group) > 1]
        self.classes: dict[str, range] = {}  # the entries for each input's classes
        self.places: dict[str, int] = {}  # the entry for each trader's place
        self.widths: list[int] = []  # the number of values of each entry
        identity: list[int] = []
        for each in inputs:
            if each.name not in self.classes:
                own = range(len(identity), len(identity) + each.width)
                group = next((group for group in shared if each.name in group), [each.name])
                alike = (i.name for i in inputs if i.name in group and i.classes == each.classes)
                self.classes |= dict.fromkeys(alike, own)
                identity += range(each.width)
                self.widths += [each.width] * each.width
        for group in self.traders:
            self.places |= {name: len(identity) + place for place, name in enumerate(group)}
            identity += range(len(group))
            self.widths += [len(group)] * len(group)
        self.identity: Table = np.array(identity, np.int32)

    @property
    def class_runs(self) -> list[range]:
        return list(dict.fromkeys(self.classes.values()))

    def place_entries(self, group: Iterable[str]) -> list[int]:
        return [self.places[name] for name in group]

    def unequal_traders(self, question: Question) -> list[list[str]]:
        """Return the groups whose members differ in size here, so that they cannot trade."""
        return [group for group in self.traders if not have_equal_sizes(question, group)]

    def misread(self, maps: Table, question: Question, worlds: Table) -> Table:
        """Return what each map makes of each world, as `[variables, maps, worlds]`."""
        read = np.repeat(worlds.T[:, None], len(maps), 1)
        runs, maps = question.variables(), maps.astype(worlds.dtype)
        for name in self.inputs.keys() & runs.keys():
            entries = self.classes[name].start + worlds.T[runs[name]].astype(np.intp)
            read[runs[name]] = maps[:, entries].swapaxes(0, 1)
        for group in self.traders:
            if have_equal_sizes(question, group):
                sources = [read[runs[name]].copy() for name in group]
                for name in group:
                    read[runs[name]] = OPEN
                for name, source in zip(group, sources, strict=True):
                    chosen = maps[:, self.places[name]]
                    for place in set(chosen.tolist()) - {OPEN}:
                        rows = chosen == place
                        read[runs[group[place]], rows] = source[:, rows]
        return read

    def columns(self, question: Question) -> list[int]:
        """Return the variables that a map can change."""
        runs = (run for name, run in question.variables().items() if name in self.inputs)
        return [variable for run in runs for variable in range(run.start, run.stop)]

    def entries_of(self, question: Question, worlds: Table) -> NDArray[np.intp]:
        """Return the entry that decides each of those in each world, as `[worlds, columns]`."""
        firsts = [
            self.classes[name].start
            for name, run in question.variables().items()
            if name in self.inputs
            for _ in range(run.start, run.stop)
        ]
        return np.array(firsts, np.intp) + worlds[:, self.columns(question)]

    def swaps(self) -> Iterator[dict[int, int]]:
        """Yield, as their changed entries, the maps that exchange two classes or two inputs."""
        for entries in [*self.class_runs, *map(self.place_entries, self.traders)]:
            for one, other in combinations(range(len(entries)), 2):
                yield {entries[one]: other, entries[other]: one}

    def merges(self) -> Iterator[dict[int, int]]:
        """Yield those that read one class as another."""
        for entries in self.class_runs:
            for one, other in permutations(range(len(entries)), 2):
                yield {entries[one]: other}

    def with_changes(self, changes: Sequence[dict[int, int]]) -> Table:
        maps = np.tile(self.identity, (len(changes), 1))
        for row, changed in zip(maps, changes, strict=True):
            row[list(changed)] = list(changed.values())
        return maps

    def complexity(self, row: Table) -> tuple[object, ...]:
        """Maps that merge nothing come first, and then those that change little."""
        merges = any(len(set(row[run].tolist())) < len(run) for run in self.class_runs)
        return merges, int((row != self.identity).sum()), row.tolist()

    def shortcut(self, row: Table) -> Shortcut:
        classes, places = {}, dict[str, str]()
        for name, declared in self.inputs.items():
            values = to_python(declared.classes or (False, True))
            pairs = enumerate(row[self.classes[name]].tolist())
            if moved := {values[old]: values[new] for old, new in pairs if old != new}:
                classes[name] = moved
        for group in self.traders:
            pairs_of_names = zip(group, row[self.place_entries(group)].tolist(), strict=True)
            places |= {name: group[n] for name, n in pairs_of_names if group[n] != name}
        return Shortcut(classes, places)


def have_equal_sizes(question: Question, names: Sequence[str]) -> bool:
    shapes, keys = dict(question.variable_shapes), dict(question.keys)
    return names[0] in shapes and len({(shapes.get(n), keys.get(n)) for n in names}) == 1


def alike(inputs: Iterable[Input], questions: Sequence[Question] = ()) -> list[list[str]]:
    """Group the inputs that have the same classes and indices, and in each question one size."""
    groups: dict[object, list[str]] = {}
    for each in inputs:
        sizes = tuple(
            (dict(q.shapes).get(each.name), dict(q.keys).get(each.name)) for q in questions
        )
        groups.setdefault((each.classes, each.indices, sizes), []).append(each.name)
    return list(groups.values())
