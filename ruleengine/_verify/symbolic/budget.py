"""The processor time that one question may take."""

from ..._limits import work_seconds

_STEPS_BETWEEN_CHECKS = 32


class UndecidedError(Exception):
    """A question could not be settled. The message gives the reason, as part of a sentence."""


class Budget:
    """It counts processor time, so that a busy machine changes no verdict."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._deadline = work_seconds() + seconds
        self._steps = 0

    @property
    def left(self) -> float:
        return self._deadline - work_seconds()

    def step(self) -> None:
        """Check now and then, since reading the clock takes longer than a small step."""
        self._steps += 1
        if self._steps % _STEPS_BETWEEN_CHECKS == 0:
            self.check()

    def check(self) -> None:
        if self.left <= 0:
            raise UndecidedError(f"it passed the time limit of {self.seconds:g} s")
