"""The processor time that one question may take."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..._limits import work_seconds

_STEPS_BETWEEN_CHECKS = 32
_stop = ContextVar("stop", default=threading.Event())  # noqa: B039  (this one is never set)


class UndecidedError(Exception):
    """A question could not be settled. The message gives the reason, as part of a sentence."""


@contextmanager
def stopped_by(event: threading.Event) -> Iterator[None]:
    """Let another thread use up every budget of this one, once its result is no longer wanted."""
    token = _stop.set(event)
    try:
        yield
    finally:
        _stop.reset(token)


class Budget:
    """It counts processor time, so that a busy machine changes no verdict."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._deadline = work_seconds() + seconds
        self._steps = 0

    @property
    def left(self) -> float:
        return 0.0 if _stop.get().is_set() else self._deadline - work_seconds()

    def step(self) -> None:
        """Check now and then, since reading the clock takes longer than a small step."""
        self._steps += 1
        if self._steps % _STEPS_BETWEEN_CHECKS == 0:
            self.check()

    def check(self) -> None:
        if self.left <= 0:
            raise UndecidedError(f"it passed the time limit of {self.seconds:g} s")
