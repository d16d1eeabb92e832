"""Picks, in a recursion over `min` or `max`, the offered values that are worth following up."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date
from fractions import Fraction
from itertools import count
from typing import Any

from .._core.program import Predicate
from .._diagnostics import RulesError, mistake
from .._graphs import components
from .._values import Row, Value
from .atoms import GroundBody
from .codes import microseconds
from .plan import Step, Stratum
from .spelling import atom_in_decimals
from .store import Found, Store

Index = tuple[Predicate, Row]
Offer = tuple[Any, int, Step, Row, GroundBody]  # its rank, and a number that settles ties
_MOST_SHOWN, _MOST_SEARCHED, _UNIT = 6, 30, 10**24


class _Sweeps:
    """Hands offers out level by level, so that an index comes after those that make it offers.

    Which those are is learnt on the way. An offer to an earlier level waits for the next sweep.
    """

    def __init__(self) -> None:
        self.makers = defaultdict[Index, dict[Index, None]](dict)
        self.level: dict[Index, int] = {}
        self.reached = self.handed_out = 0
        self.is_stale = False
        self.offers: dict[int, list[Offer]] = {}  # of this sweep, by level
        self.ahead: list[int] = []  # a heap of those levels
        self.late: list[tuple[Index, Offer]] = []

    def link(self, index: Index, maker: Index) -> None:
        if maker not in (known := self.makers[index]):
            known[maker] = None
            self.is_stale = True

    def add(self, index: Index, offer: Offer) -> None:
        level = self.level.setdefault(index, self.reached + 1)
        if level < self.reached:
            self.late.append((index, offer))
        elif level in self.offers:
            self.offers[level].append(offer)
        else:
            self.offers[level] = [offer]
            heapq.heappush(self.ahead, level)

    def next_level(self) -> list[Offer]:
        if not self.ahead:
            self._begin_sweep()
        self.reached = heapq.heappop(self.ahead)
        offers = self.offers.pop(self.reached)
        self.handed_out += len(offers)
        return offers

    def _begin_sweep(self) -> None:
        # Sorting reads every link, so it waits until the sweeps have cost about as much.
        if self.is_stale and 4 * self.handed_out >= len(self.level):
            roots, self.level, self.is_stale, self.handed_out = list(self.level), {}, False, 0
            for group in components(roots, self.makers.__getitem__):
                below = [self.level.get(maker, 0) for own in group for maker in self.makers[own]]
                self.level.update(dict.fromkeys(group, max(below, default=0) + 1))
        late, self.late, self.reached = self.late, [], 0
        for index, offer in late:
            self.add(index, offer)


class Offers:
    """The best offers go first, as in Dijkstra's method. If that leads to many corrections, as
    negative costs and longest paths do, they go in sweeps. Uncertain ones go round by round.
    """

    def __init__(self, store: Store, stratum: Stratum, is_certain: bool) -> None:
        self.store, self.improving, self.is_certain = store, stratum.improving, is_certain
        self.rounds_per_index = len(stratum.predicates)
        self.waiting: list[Offer] = []  # a heap
        self.last_rank: Any = -math.inf  # the best of the last round
        self.sweeps: _Sweeps | None = None
        self.unranked: dict[Step, Found] = {}
        self.order = count()
        self.sure: dict[Index, Any] = {}  # the best rank that is on offer in every world
        self.best: dict[Index, Any] = {}  # the best that has been followed up
        self.corrections = Counter[Index]()
        self.corrected = self.rounds = self.most_indices = 0
        self.indices = Counter[Row]()  # by the values that the recursion passes along
        self.sources: dict[int, tuple[Predicate, Row, GroundBody]] = {}  # by atom

    def has_more(self) -> bool:
        sweeps = self.sweeps
        return bool(self.unranked or self.waiting or (sweeps and (sweeps.ahead or sweeps.late)))

    def take(self, step: Step, found: Found) -> None:
        predicate, is_certain = step.rule.head.predicate, self.store.atoms.certain.issuperset
        if predicate not in self.improving:
            self.unranked.setdefault(step, []).extend(found)
            return
        sign = 1 if self.improving[predicate].declared.best == "min" else -1
        for row, body in found:
            index, rank = (predicate, row[:-1]), _rank(row[-1])
            if self.sweeps:
                for maker in self._makers(body):
                    self.sweeps.link(index, maker)
            if rank is None:
                self.unranked.setdefault(step, []).append((row, body))
            elif (rank := sign * rank) < self.sure.get(index, math.inf):
                if self.is_certain or is_certain(body):
                    self.sure[index] = rank
                if self.sweeps:
                    self.sweeps.add(index, (rank, 0, step, row, body))
                else:
                    heapq.heappush(self.waiting, (rank, next(self.order), step, row, body))

    def restart(self) -> None:
        """A new demand may begin routes of its own."""
        self.rounds, self.last_rank = 0, -math.inf

    def admitted(self) -> dict[Step, Found]:
        """Return the instances to add in this round."""
        chosen, self.unranked, self.rounds = self.unranked, {}, self.rounds + 1
        # No world needs a longer route, since that would pass some index twice.
        is_late = self.rounds > (self.most_indices + 1) * self.rounds_per_index
        for rank, _, step, row, body in self._next_offers():
            index = step.rule.head.predicate, row[:-1]
            if rank > self.sure.get(index, math.inf):
                continue
            if rank < self.best.get(index, math.inf):
                self._note_best(index, rank, row, body)
            elif is_late and not self.is_certain:
                continue
            chosen.setdefault(step, []).append((row, body))
        return chosen

    def _next_offers(self) -> list[Offer]:
        if not self.is_certain:
            offers, self.waiting = sorted(self.waiting), []
            return offers
        waste = self.corrected / (len(self.best) + 100)
        if self.waiting and self.waiting[0][0] < self.last_rank and waste > 0.25:
            self.sweeps = _Sweeps()
            while self.waiting:
                _, _, step, row, _ = offer = self.waiting.pop()
                self.sweeps.add((step.rule.head.predicate, row[:-1]), offer)
        if self.sweeps:
            return self.sweeps.next_level() if self.has_more() else []
        # Many offers at a time save rounds, and few save corrections.
        wanted = min(int(len(self.waiting) / 4 * 0.5 ** (24 * waste)) + 4, len(self.waiting))
        offers = [heapq.heappop(self.waiting) for _ in range(wanted)]
        self.last_rank = offers[0][0] if offers else -math.inf
        return offers

    def _makers(self, body: GroundBody) -> Iterator[Index]:
        """Yield the indices whose values an offer rests on, also by way of other predicates."""
        atoms = list(body)
        for atom in filter(self.sources.__contains__, atoms):
            predicate, row, body = self.sources[atom]
            if predicate in self.improving:
                yield predicate, row[:-1]
            elif len(atoms) < _MOST_SEARCHED:
                atoms += body

    def note_added(self, step: Step, found: Found) -> None:
        predicate = step.rule.head.predicate
        atom_of = self.store.relation(predicate).atom_of
        for row, body in found:
            self.sources.setdefault(atom_of[row], (predicate, row, body))

    def _note_best(self, index: Index, rank: Any, row: Row, body: GroundBody) -> None:
        improving, is_new = self.improving[index[0]], index not in self.best
        self.best[index] = rank
        if is_new and not self.is_certain:
            self.indices[key := tuple(row[position] for position in improving.passed)] += 1
            self.most_indices = max(self.most_indices, self.indices[key])
        elif not is_new:
            self.corrected += 1
            self.corrections[index] = times = self.corrections[index] + 1
            # Unless it is clamped, a cycle that improves once will be met again.
            if improving.is_clamped or (times >= 8 and times.bit_count() == 1):
                route = list(self._route(body))
                turns = [n for n, (p, own) in enumerate(route) if (p, own[:-1]) == index]
                if turns:
                    raise self._endless([(index[0], row), *route[: turns[0] + 1]][::-1])

    def _route(self, body: GroundBody) -> Iterator[tuple[Predicate, Row]]:
        """Yield the atoms that an offer came by, the latest first."""
        while own := [atom for atom in body if atom in self.sources]:
            predicate, row, body = self.sources[max(own)]
            yield predicate, row

    def _endless(self, cycle: list[tuple[Predicate, Row]]) -> RulesError:
        named = ((self.improving[p].declared, row) for p, row in cycle if p in self.improving)
        atoms = [f"`{atom_in_decimals(own.predicate.name, row)}`" for own, row in named]
        if len(atoms) > _MOST_SHOWN:
            atoms[_MOST_SHOWN - 2 : -1] = ["..."]
        (declared, _, is_clamped), rule = self.improving[cycle[0][0]], self.store.meter.rule
        best = "least" if declared.best == "min" else "greatest"
        improves = "improves on its own result" if is_clamped else "improves it for ever"
        message = (
            f"`{declared.predicate.name}` has no {best} value, because a cycle {improves}: "
            f"{', then '.join(atoms)}; correct the "
            "numbers on that cycle, or count the steps in another argument and bound them"
        )
        return mistake("negative-cycle", rule.span, message, [(declared.span, "declared here")])


def _rank(value: Value) -> int | Fraction | None:
    """Other values than numbers and dates are all followed up."""
    if isinstance(value, date):
        return microseconds(value)
    if not isinstance(value, int | Fraction):
        return None
    # Whole numbers are far quicker to compare.
    parts, rest = divmod(_UNIT, value.denominator)
    return value * _UNIT if rest else value.numerator * parts
