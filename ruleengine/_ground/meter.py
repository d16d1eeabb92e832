"""Counts grounding's work against the limits, and names the rule that passes one."""

import math
import sys
import time
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain

from .._core.program import Rule
from .._diagnostics import Overrun, RulesError
from .._limits import Limits, work_seconds
from .._source import Span
from .._values import Number, Row, Value
from .atoms import GroundBody, Recorded

_STEPS_BETWEEN_CHECKS = 100_000
_LEAST_SIFTED = 500_000
# Names and lists that are longer count against the memory that the limit on atoms stands for.
LONG_VALUE, _BYTES_PER_ATOM, _LEAST_BYTES = 200, 500, 50_000_000


class TrialEndedError(Exception):
    """A join that was tried on tuples has turned out to be large."""


class Meter:
    """The limits are for what rules add, so each row of a table raises them by two: one for its
    own atom, and one for an atom derived from it."""

    def __init__(self, limits: Limits, atoms: Recorded, table_rows: int = 0) -> None:
        self.limits, self.atoms = limits, atoms
        self.most_atoms = limits.atoms + 2 * table_rows
        self.most_instances = limits.rules + 2 * table_rows
        self.sift_at = _LEAST_SIFTED
        self.deadline = work_seconds() + limits.seconds
        # The time of day is far quicker to read, and passes no slower.
        self.next_check = time.monotonic() + limits.seconds
        self.instances = self.value_bytes = 0
        self.made = Counter[Rule]()
        self.rule: Rule
        # The steps that a join may take before it calls `sift`. A trial ends there.
        self.fuel, self.is_trial = _STEPS_BETWEEN_CHECKS, False

    def start_join(self, trial_steps: int | None) -> None:
        self.is_trial = trial_steps is not None
        self.fuel = _STEPS_BETWEEN_CHECKS if trial_steps is None else trial_steps

    def spend(self, steps: int) -> None:
        """Count, towards the end of a trial, the work that a join has others do."""
        if self.is_trial:
            self.fuel -= steps
            if self.fuel < 0:
                raise TrialEndedError

    def record(self, rule: Rule, instances: int, needless: int = 0) -> None:
        """An instance is `needless` if its head was certain already. It takes no room."""
        self.instances += instances - needless
        self.made[rule] = self.made.get(rule, 0) + instances
        self.refuel(0)

    def sift(self, found: list[tuple[Row, GroundBody]]) -> int:
        """As `refuel`, for a running join. Its needless instances are dropped when they pile up."""
        if self.is_trial:
            raise TrialEndedError
        if len(found) >= self.sift_at or self.instances + len(found) > self.most_instances:
            settled, kept = set[Row](), []
            for instance in found:
                if instance[0] not in settled:
                    kept.append(instance)
                    if self.atoms.certain.issuperset(instance[1]):
                        settled.add(instance[0])
            found[:] = kept
            self.sift_at = max(_LEAST_SIFTED, 4 * len(kept))
        return self.refuel(len(found))

    def refuel(self, pending: int) -> int:
        """Raise if a limit is passed; else return how many steps may run before the next check."""
        if self.atoms.count > self.most_atoms:
            raise self._passed("atoms", "atoms", pending)
        if self.instances + pending > self.most_instances:
            raise self._passed("rules", "rule instances", pending)
        if time.monotonic() > self.next_check:
            if (left := self.deadline - work_seconds()) < 0:
                raise self._passed("seconds", "seconds", pending)
            self.next_check = time.monotonic() + left
        return _STEPS_BETWEEN_CHECKS

    def count_value(self, value: Value) -> None:
        """Count a long name or list that a rule has built."""
        self.value_bytes += sys.getsizeof(value)
        most = max(_BYTES_PER_ATOM * self.limits.atoms, _LEAST_BYTES)
        if self.value_bytes > most:
            cause = (
                f"grounding passed the limit of {most // 10**6:,.0f} MB of long names and lists, "
                f"which goes with that of {self.limits.atoms:,} atoms, at {self.rule.span.quote}"
            )
            advice = "build fewer or shorter ones"
            raise Overrun(self.rule.span, "grounding", "atoms", cause, advice).error()

    def _passed(self, limit: str, unit: str, pending: int) -> RulesError:
        self.made[self.rule] += pending
        rule = self.made.most_common(1)[0][0]
        if limit == "seconds" and self.instances < _STEPS_BETWEEN_CHECKS:
            rule = self.rule  # few instances were made, so the running rule used the time
        grown = f"{rule.span.quote} made {self.made[rule]:,} instances"
        return too_large(rule.span, self.limits, limit, unit, grown)

    @staticmethod
    def between(low: Number, high: Number) -> range:
        return range(math.ceil(low), math.floor(high) + 1)

    def members(self, parts: Sequence[Collection[Value]]) -> Collection[Value]:
        for part in parts:
            if isinstance(part, range) and part.stop - part.start > self.most_instances:
                self.refuel(part.stop - part.start)
        return parts[0] if len(parts) == 1 else dict.fromkeys(chain.from_iterable(parts))


def too_large(span: Span, limits: Limits, limit: str, unit: str, cause: str) -> RulesError:
    cause = f"grounding passed the limit of {getattr(limits, limit):,} {unit}: {cause}"
    advice = "bound its variables (such as `X < 100`), use smaller inputs"
    return Overrun(span, "grounding", limit, cause, advice).error()
