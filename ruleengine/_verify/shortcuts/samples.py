"""The worlds of one question that a shortcut must leave with their answers."""

import math
import random
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..._core.program import Input
from ..._ground.grounder import ground
from ..._ground.program import FALSE, GroundProgram
from ..._ground.question import Question
from ..._values import Answer
from .clock import Clock
from .maps import OPEN, Space, Table, alike, have_equal_sizes
from .partial import PartialRunner, Truths, as_flags

Flags = NDArray[np.bool_]
# Open variables are filled in every way while that gives so few worlds, and otherwise at random.
_MOST_LISTED, _DRAWN = 20_000, 1_000
# A run has a lane for each world under each map. Fewer lanes than the least are no quicker.
_LEAST_LANES, _MOST_LANES, _MOST_BITS = 1 << 13, 1 << 19, 1 << 29


class Samples:
    """Samples with the same question.

    Args:
        stated: `[samples, variables]`, the class of each input's variable. A variable is OPEN, in
            all samples or in none, to stand for every class. So are all the choices. By default
            there is one sample, which stands for every world.
        known: Of the same shape: whether a label confirms that class, so that no map may change it.
    """

    def __init__(
        self,
        question: Question,
        clock: Clock,
        stated: Table | None = None,
        known: Flags | None = None,
        grounded: GroundProgram | None = None,
    ) -> None:
        self.question, self.clock, self._grounded = question, clock, grounded
        self.stated = np.full((1, len(question.input_widths)), OPEN) if stated is None else stated
        self.known = np.zeros(self.stated.shape, np.bool_) if known is None else known
        self.is_open = (self.stated == OPEN).any(0)

    @cached_property
    def ground(self) -> GroundProgram:
        return self._grounded or ground(self.question, self.clock.limits())

    @cached_property
    def runner(self) -> PartialRunner:
        return PartialRunner(self.ground)

    @cached_property
    def _open_variables(self) -> list[int]:
        choices = range(len(self.is_open), len(self.ground.widths))
        return [*np.flatnonzero(self.is_open).tolist(), *choices]

    @cached_property
    def _distinct(self) -> Table:
        return distinct(self.stated)

    @cached_property
    def is_listed(self) -> bool:
        """Whether `worlds` holds all that the samples stand for."""
        fillings = math.prod(self.ground.widths[variable] for variable in self._open_variables)
        return fillings == 1 or fillings * len(self._distinct) <= _MOST_LISTED

    @cached_property
    def worlds(self) -> Table:
        """`[worlds, variables]`, with nothing open and the evidence met."""
        widths = [self.ground.widths[variable] for variable in self._open_variables]
        if self.is_listed:
            count = math.prod(widths)
            rows = np.arange(len(self._distinct) * count)
            strides = (math.prod(widths[:n]) for n in range(len(widths)))
            fillings = [rows // stride % n for stride, n in zip(strides, widths, strict=True)]
            rows //= count
        else:
            rows, dice = np.arange(max(_DRAWN, len(self._distinct))), random.Random(0)
            fillings = [np.array(dice.choices(range(width), k=len(rows))) for width in widths]
        worlds = self._widened(self._distinct[rows % len(self._distinct)])
        for variable, classes in zip(self._open_variables, fillings, strict=True):
            worlds[:, variable] = classes
        if self.ground.evidence in self.ground.certain:
            return worlds
        return worlds[self._meet_evidence(worlds)]

    def add_world(self, world: list[int]) -> None:
        self.worlds = np.vstack([np.array([world], self.worlds.dtype), self.worlds])

    def _widened(self, stated: Table) -> Table:
        """Add the choices' columns, and take the smallest type that holds a class."""
        dtype = np.min_scalar_type(-max(self.ground.widths, default=1))
        worlds = np.full((len(stated), len(self.ground.widths)), OPEN, dtype)
        worlds[:, : stated.shape[1]] = stated
        return worlds

    def meet_evidence(self) -> Flags:
        """Tell which samples can meet the evidence."""
        return self._meet_evidence(self._widened(self.stated))

    def answers(self) -> list[list[Answer]]:
        """Return the answers that each sample can derive together with the evidence."""
        found: list[list[Answer]] = []
        for truths in self._runs(self._widened(self.stated)):
            own: list[list[Answer]] = [[] for _ in range(truths.world_count)]
            for answer, literal in self.ground.answers.items():
                if lanes := truths.may(literal) & truths.may(self.ground.evidence):
                    for lane in np.flatnonzero(as_flags(lanes, len(own))).tolist():
                        own[lane].append(answer)
            found += own
        return found

    def _meet_evidence(self, worlds: Table) -> Flags:
        evidence = self.ground.evidence
        runs = self._runs(worlds)
        return np.concatenate([as_flags(each.may(evidence), each.world_count) for each in runs])

    def _runs(self, worlds: Table) -> Iterator[Truths]:
        for low in range(0, len(worlds), self._most_lanes):
            self.clock.check()
            yield self.runner.run(worlds[low : low + self._most_lanes].T)

    @cached_property
    def _most_lanes(self) -> int:
        bits_a_lane = 2 * self.runner.atom_count + 16 * len(self.ground.widths)
        return min(max(_MOST_BITS // bits_a_lane, 64), _MOST_LANES)

    def allow(self, space: Space, maps: Table, worlds: Table | None = None) -> Flags:
        """Tell which maps may keep the answers of the worlds, which are by default all listed.

        For a map with nothing open that is exact. The first worlds are tried first.
        """
        worlds = self.worlds if worlds is None else worlds
        is_exempt = np.zeros(len(maps), np.bool_)
        for group in space.unequal_traders(self.question):
            entries = space.place_entries(group)
            is_exempt |= (maps[:, entries] != space.identity[entries]).any(1)
        left = np.flatnonzero(~is_exempt & self._keep_labels(space, maps))
        done, lanes = 0, _LEAST_LANES
        while len(left) and done < len(worlds):
            lanes = min(lanes, self._most_lanes)
            some = worlds[done : done + max(lanes // len(left) // 8, 1) * 8]
            step = max(lanes // len(some), 1)
            parts = (maps[left[low : low + step]] for low in range(0, len(left), step))
            left = left[np.concatenate([self._keep_answers(space, part, some) for part in parts])]
            done, lanes = done + len(some), 4 * lanes
        is_exempt[left] = True
        return is_exempt

    def _keep_labels(self, space: Space, maps: Table) -> Flags:
        rows = np.flatnonzero(self.known.any(1))
        if not len(rows):
            return np.ones(len(maps), np.bool_)
        labelled = distinct(np.hstack([self.stated[rows], self.known[rows]]))
        worlds, known = np.hsplit(labelled, 2)
        read = space.misread(maps, self.question, worlds)
        is_changed = (read != worlds.T[:, None]) & (read != OPEN) & (known.T[:, None] == 1)
        return np.asarray(~is_changed.any((0, 2)))

    def _keep_answers(self, space: Space, maps: Table, worlds: Table) -> Flags:
        self.clock.check()
        # The first lanes hold the worlds as they are, in whole bytes, to be compared with the rest.
        worlds = worlds[np.arange(-(-len(worlds) // 8) * 8) % len(worlds)]
        read = space.misread(np.vstack([space.identity, maps]), self.question, worlds)
        count, copies = len(worlds), len(maps) + 1
        truths = self.runner.run(read.reshape(len(read), copies * count))
        first, broken = (1 << count) - 1, truths.every ^ truths.may(self.ground.evidence)
        for literal in self.ground.answers.values():
            if not (may := truths.may(literal)):
                continue
            original = (may & first).to_bytes(count // 8, "little")
            expected = int.from_bytes(original * copies, "little")
            broken |= expected & ~may | truths.must(literal) & ~expected
        return np.asarray(~as_flags(broken, copies * count).reshape(copies, count)[1:].any(1))


def traders_at_some_size(inputs: Sequence[Input], samples: Sequence[Samples]) -> list[list[str]]:
    """Return the alike inputs that have equal sizes in some question with an answer."""

    def can_trade(group: list[str], own: Samples) -> bool:
        is_answered = own.question.goals.output is None or any(
            literal != FALSE
            for answer, literal in own.ground.answers.items()
            if answer is not False
        )
        return have_equal_sizes(own.question, group) and is_answered

    groups = (group for group in alike(inputs) if len(group) > 1)
    return [group for group in groups if any(can_trade(group, own) for own in samples)]


def distinct(rows: Table) -> Table:
    return rows[list({row.tobytes(): number for number, row in enumerate(rows)}.values())]
