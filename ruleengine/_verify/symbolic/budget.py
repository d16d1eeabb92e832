"""The processor time that one question may take."""

from ..._limits import work_seconds


class UndecidedError(Exception):
    """A question could not be settled. The message gives the reason, as part of a sentence."""


class Budget:
    """It counts processor time, so that a busy machine changes no verdict."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._deadline = work_seconds() + seconds

    @property
    def left(self) -> float:
        return self._deadline - work_seconds()

    def check(self) -> None:
        if self.left <= 0:
            raise UndecidedError(f"it passed the time limit of {self.seconds:g} s")
