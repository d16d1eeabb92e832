"""Finds the maps that keep every sample's answers, by choosing their entries one at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from .clock import Clock
from .derived import counterexample
from .maps import OPEN, Space, Table
from .samples import Flags, Samples

# A step makes so many maps. The first steps are small, since most searches want just a few.
_FIRST_STEP, _LARGEST_STEP = 64, 4_096
_MOST_WORLDS_TO_ORDER_BY = 1_000
# Runs of places in each group of traders, by the group's first input.
Runs = Mapping[str, Sequence[Sequence[int]]]


@dataclass(frozen=True)
class MapScope:
    """The maps to look among.

    Attributes:
        options: The values of the entries that may not take them all.
        merges: Whether two classes may be read as one.
        kept_in_order: Runs of places that inputs fill in their order.
    """

    options: Mapping[int, Sequence[int]] = field(default_factory=dict)
    merges: bool = True
    kept_in_order: Runs = field(default_factory=dict)

    def values(self, space: Space, entry: int) -> Sequence[int]:
        return self.options.get(entry, range(space.widths[entry]))

    def clashes(self, traders: Sequence[str]) -> Flags:
        """`[a, b]` tells that no input may take place b after an earlier one took place a."""
        table = np.eye(len(traders), dtype=np.bool_)
        for run in self.kept_in_order.get(traders[0], ()):
            table[np.ix_(run, run)] = np.tri(len(run), dtype=np.bool_)
        return table


def fixing(space: Space, entries: Sequence[int]) -> dict[int, Sequence[int]]:
    """Return the options under which these entries are read right."""
    return {entry: [int(space.identity[entry])] for entry in entries}


class _NewWorldsError(Exception):
    """Worlds that did not steer the search have refuted a map, so it starts again with them."""


class MapSearch:
    """Only samples that have refuted a whole map are used to cut the search short, so the others
    cost little, and those that no map reaches are not even grounded."""

    def __init__(self, space: Space, samples: Sequence[Samples], clock: Clock) -> None:
        self.space, self.clock = space, clock
        self.samples = sorted(samples, key=lambda own: (not own.known.any(), own.stated.shape[1]))
        self._steering = self.samples[:1]
        self._proved = {space.identity.tobytes()}

    def unseen(self) -> list[int]:
        """Return the entries of the classes that no sample has."""
        seen: set[int] = set(self.space.places.values())
        for own in self.samples:
            for name, run in own.question.variables().items():
                if name in self.space.inputs:
                    classes = set(own.stated[:, run].ravel().tolist())
                    entries = self.space.classes[name]
                    seen.update(entries if OPEN in classes else [entries[k] for k in classes])
        return sorted(set(range(len(self.space.widths))) - seen)

    def examples(self, scope: MapScope, most: int) -> list[Table]:
        """Return up to so many maps besides the identity, and some if there are any."""
        changes = chain(self.space.swaps(), self.space.merges() if scope.merges else ())
        if found := list(islice(self.simple(scope, changes), most)):
            return found
        found = self.solutions(scope, most + 1)
        others = [row for row in found if (row != self.space.identity).any()]
        return sorted(others, key=self.space.complexity)[:most]

    def simple(self, scope: MapScope, changes: Iterator[dict[int, int]]) -> Iterator[Table]:
        """Yield the shortcuts among maps that are given by their changed entries."""
        changes = (
            changed
            for changed in changes
            if all(value in scope.values(self.space, entry) for entry, value in changed.items())
        )
        while some := list(islice(changes, 4 * _FIRST_STEP)):
            yield from self._confirmed(self._allowed(self.space.with_changes(some)))

    def is_shortcut(self, changed: dict[int, int]) -> bool:
        return bool(list(self.simple(MapScope(), iter([changed]))))

    def solutions(self, scope: MapScope, most: int) -> list[Table]:
        """Return up to so many maps of the scope that keep every answer."""
        while True:
            try:
                return list(islice(self._descend(scope), most))
            except _NewWorldsError:
                continue

    def _descend(self, scope: MapScope) -> Iterator[Table]:
        """Go depth first, with many partial maps at a time."""
        space, start = self.space, np.full_like(self.space.identity, OPEN)
        for entry, values in scope.options.items():
            if len(values) == 1:
                start[entry] = values[0]
        entries = [space.entries_of(own.question, own.worlds) for own in self._steering]
        order = _order(space, entries, start == OPEN)
        depths = np.full(len(start), -1)
        depths[order] = range(len(order))
        steering = list(zip(self._steering, (depths[own] for own in entries), strict=True))
        pending, step = [(0, start[None])], _FIRST_STEP
        while pending:
            self.clock.check()
            depth, maps = pending.pop()
            if depth == len(order):
                yield from self._whole(maps)
                continue
            values = scope.values(space, order[depth])
            if len(maps) > (taken := max(step // len(values), 1)):
                pending.append((depth, maps[taken:]))
            maps = self._extended(maps[:taken], order[depth], scope)
            for own, decided_at in steering:
                if len(maps) and len(rows := _most_decided(decided_at, depth)):
                    maps = maps[own.allow(space, maps, own.worlds[rows])]
            if len(maps):
                pending.append((depth + 1, maps))
            if not len(maps) or depth + 1 == len(order):
                step = min(2 * step, _LARGEST_STEP)

    def _extended(self, maps: Table, entry: int, scope: MapScope) -> Table:
        """Give the entry each of its values, the right one first."""
        space = self.space
        values = sorted(scope.values(space, entry), key=space.identity[entry].__ne__)
        longer = maps.repeat(len(values), 0)
        longer[:, entry] = np.tile(values, len(maps))
        own, clashes = longer[:, [entry]], np.zeros(len(longer), np.bool_)
        for group in space.traders:
            if entry in (entries := space.place_entries(group)):
                table, at = scope.clashes(group), entries.index(entry)
                earlier, later = longer[:, entries[:at]], longer[:, entries[at + 1 :]]
                clashes |= (table[earlier, own] & (earlier != OPEN)).any(1)
                clashes |= (table[own, later] & (later != OPEN)).any(1)
        for run in () if scope.merges else space.class_runs:
            if entry in run:
                clashes |= (longer[:, run] == own).sum(1) > 1
        return longer[~clashes]

    def _whole(self, maps: Table) -> Iterator[Table]:
        before = self._steering_worlds()
        allowed = self._allowed(maps)
        for low in range(len(allowed) + 1):
            if self._steering_worlds() != before:
                raise _NewWorldsError
            if low < len(allowed) and self._is_proved(allowed[low]):
                yield allowed[low]

    def _steering_worlds(self) -> tuple[int, int]:
        return len(self._steering), sum(len(own.worlds) for own in self._steering)

    def _allowed(self, maps: Table) -> Table:
        """Keep the whole maps that no listed world refutes."""
        is_kept = np.array([row.tobytes() in self._proved for row in maps], np.bool_)
        left = np.flatnonzero(~is_kept)
        for own in dict.fromkeys(chain(self._steering, self.samples)):
            if not len(left):
                break
            if not (is_allowed := own.allow(self.space, maps[left])).all():
                self._steer_by(own)
            left = left[is_allowed]
        is_kept[left] = True
        return maps[is_kept]

    def _confirmed(self, maps: Table) -> Iterator[Table]:
        return (row for row in maps if self._is_proved(row))

    def _is_proved(self, row: Table) -> bool:
        """Tell whether a map that the listed worlds allow also keeps the answers of the others."""
        if row.tobytes() in self._proved:
            return True
        for own in (own for own in self.samples if not own.is_listed):
            if not own.allow(self.space, row[None], own.worlds[:_FIRST_STEP])[0]:
                return False
            if (world := counterexample(self.space, own, row)) is not None:
                own.add_world(world)
                self._steer_by(own)
                return False
        self._proved.add(row.tobytes())
        return True

    def _steer_by(self, samples: Samples) -> None:
        if samples not in self._steering:
            self._steering.append(samples)


def _most_decided(decided_at: NDArray[np.intp], depth: int) -> NDArray[np.intp]:
    """Return the worlds that the entry at this depth bears on, those with least left open first."""
    rows = np.flatnonzero((decided_at == depth).any(1))
    return rows[np.argsort((decided_at[rows] > depth).sum(1), kind="stable")]


def _order(space: Space, entries: Sequence[NDArray[np.intp]], is_open: Flags) -> list[int]:
    """Order the open entries so that worlds are wholly read, and can refute, as soon as may be."""
    worlds: set[frozenset[int]] = set()
    for own in entries:
        stride = max(len(own) // _MOST_WORLDS_TO_ORDER_BY, 1)
        worlds.update(map(frozenset, own[::stride].tolist()))
    left, order = set(np.flatnonzero(is_open).tolist()), list[int]()
    while worlds := {rest for world in worlds if (rest := world & left)}:
        nearest = sorted(min(worlds, key=lambda world: (len(world), min(world))))
        order += nearest
        left.difference_update(nearest)
    order += sorted(left.difference(space.places.values()))
    # Until an input has its place, its classes say nothing.
    for name, place in space.places.items():
        if is_open[place]:
            own_entries = (n for n, entry in enumerate(order) if entry in space.classes[name])
            order.insert(next(own_entries, 0), place)
    return order
