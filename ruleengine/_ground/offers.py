"""Picks, in a recursion over `min` or `max`, the offered values that are worth following up."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime
from fractions import Fraction
from itertools import count
from typing import Any

from .._core.program import Predicate
from .._diagnostics import RulesError, mistake
from .._values import Row, Value, moment
from .atoms import GroundBody
from .plan import Step, Stratum
from .spelling import atom_in_decimals
from .store import Found, Store

Index = tuple[Predicate, Row]
_MOST_SHOWN, _UNIT = 6, 10**24


class Offers:
    """The best offers go first, as in Dijkstra's method. If that leads to many corrections, as
    negative costs do, or if the offers are uncertain, they go round by round.
    """

    def __init__(self, store: Store, stratum: Stratum, is_certain: bool) -> None:
        self.store, self.improving, self.is_certain = store, stratum.improving, is_certain
        self.rounds_per_index = len(stratum.predicates)
        self.waiting: list[tuple[Any, int, Step, Row, GroundBody]] = []  # a heap
        self.unranked: dict[Step, Found] = {}
        self.order = count()
        self.sure: dict[Index, Any] = {}  # the best rank that is on offer in every world
        self.best: dict[Index, Any] = {}  # the best that has been followed up
        self.corrections = Counter[Index]()
        self.corrected = self.rounds = self.most_indices = 0
        self.indices = Counter[Row]()  # by the values that the recursion passes along
        self.sources: dict[int, tuple[Predicate, Row, GroundBody]] = {}  # by atom

    def take(self, step: Step, found: Found) -> None:
        predicate, is_certain = step.rule.head.predicate, self.store.atoms.certain.issuperset
        if predicate not in self.improving:
            self.unranked.setdefault(step, []).extend(found)
            return
        sign = 1 if self.improving[predicate].declared.best == "min" else -1
        for row, body in found:
            index, rank = (predicate, row[:-1]), _rank(row[-1])
            if rank is None:
                self.unranked.setdefault(step, []).append((row, body))
            elif (rank := sign * rank) < self.sure.get(index, math.inf):
                if self.is_certain or is_certain(body):
                    self.sure[index] = rank
                heapq.heappush(self.waiting, (rank, next(self.order), step, row, body))

    def restart(self) -> None:
        """A new demand may begin routes of its own."""
        self.rounds = 0

    def admitted(self) -> dict[Step, Found]:
        """Return the instances to add in this round."""
        chosen, self.unranked, self.rounds = self.unranked, {}, self.rounds + 1
        is_greedy = self.is_certain and self.corrected <= len(self.best) + 100
        # No world needs a longer route, since that would pass some index twice.
        is_late = self.rounds > (self.most_indices + 1) * self.rounds_per_index
        wanted = len(self.waiting) // 4 + 1 if is_greedy else len(self.waiting)
        while self.waiting and wanted:
            rank, _, step, row, body = heapq.heappop(self.waiting)
            index = step.rule.head.predicate, row[:-1]
            if rank > self.sure.get(index, math.inf):
                continue
            if rank < self.best.get(index, math.inf):
                self._note_best(index, rank, row, body)
            elif is_late and not self.is_certain:
                continue
            chosen.setdefault(step, []).append((row, body))
            wanted -= 1
        return chosen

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
        return (moment(value) - datetime.min) // datetime.resolution
    if not isinstance(value, int | Fraction):
        return None
    # Whole numbers are far quicker to compare.
    parts, rest = divmod(_UNIT, value.denominator)
    return value * _UNIT if rest else value.numerator * parts
