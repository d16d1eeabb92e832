"""Counts grounding's work against the limits, and names the rule that passes one."""

import math
import time
from collections.abc import Collection, Sequence
from itertools import chain

from .._diagnostics import Overrun, RulesError
from .._limits import Limits
from .._rules.program import Rule
from .._source import Span
from .._values import Number, Value
from .program import Draft

_STEPS_BETWEEN_CHECKS = 100_000


class Meter:
    def __init__(self, limits: Limits, ground: Draft) -> None:
        self.limits = limits
        self.atoms = ground.rows
        self.deadline = time.monotonic() + limits.seconds
        self.instances = 0
        self.made = ground.instances
        self.rule: Rule

    def record(self, rule: Rule, instances: int) -> None:
        self.instances += instances
        self.made[rule] += instances
        self.refuel(0)

    def refuel(self, pending: int) -> int:
        """Raise if a limit is passed; else return how many steps may run before the next check."""
        if len(self.atoms) > self.limits.atoms:
            raise self._passed("atoms", "atoms", pending)
        if self.instances + pending > self.limits.rules:
            raise self._passed("rules", "rule instances", pending)
        if time.monotonic() > self.deadline:
            raise self._passed("seconds", "seconds", pending)
        return _STEPS_BETWEEN_CHECKS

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
            if isinstance(part, range) and part.stop - part.start > self.limits.rules:
                self.refuel(part.stop - part.start)
        return parts[0] if len(parts) == 1 else dict.fromkeys(chain.from_iterable(parts))


def too_large(span: Span, limits: Limits, limit: str, unit: str, cause: str) -> RulesError:
    cause = f"grounding passed the limit of {getattr(limits, limit):,} {unit}: {cause}"
    advice = "bound its variables (such as `X < 100`), use smaller inputs"
    return Overrun(span, "grounding", limit, cause, advice).error()
