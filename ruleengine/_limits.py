"""Budgets for grounding and compiling, the clock for them, and the limits of the language."""

import threading
import time
from dataclasses import dataclass, fields

from ._diagnostics import Error

MAX_FILE_BYTES = 10_000_000
MAX_NESTING = 100
MAX_DIGITS = 1_000
MAX_TYPE_MEMBERS = 100_000
MAX_LEARNED_WEIGHTS = 100_000_000
MAX_TERM_VALUES = 5_000
MAX_NAME_LENGTH = 1_000_000
MAX_TABLE_ROWS = 10_000_000
MAX_TABLE_BYTES = 2_000_000_000
MAX_ALTERNATIVES = 4_096
MAX_OPEN_CONDITIONS = 500


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Where grounding and compiling stop with a `too-large` error, and how much of them is kept.

    Attributes:
        atoms: Ground atoms, for one combination of input sizes.
        rules: Ground rule instances.
        nodes: SDD nodes built while compiling, and nodes of the circuit.
        seconds: Processor time for grounding, and again for compiling.
        cache_bytes: About how much memory a `Reasoner` keeps compiled questions in. Past it, those
            that were used longest ago are forgotten.
    """

    __module__ = "ruleengine"

    atoms: int = 1_000_000
    rules: int = 5_000_000
    nodes: int = 10_000_000
    seconds: float = 60.0
    cache_bytes: int = 1_000_000_000

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            if not isinstance(value, int | float) or not value > 0:
                raise Error(f"expected a positive number for Limits.{limit.name}, got {value!r}")


def or_default(limits: object) -> Limits:
    if not isinstance(limits, Limits | None):
        raise Error(f"expected `limits` as a ruleengine.Limits, got {limits!r}")
    return limits or Limits()


class _Delegated(threading.local):
    seconds = 0.0


_delegated = _Delegated()


def work_seconds() -> float:
    """Return the processor time of this thread, and of the work that was done for it elsewhere.

    Time limits are on this clock, so that they do not depend on what else the machine does.
    """
    return time.thread_time() + _delegated.seconds


def count_delegated(seconds: float) -> None:
    """Count the processor time of a child process or a thread that this thread waited for."""
    _delegated.seconds += seconds
