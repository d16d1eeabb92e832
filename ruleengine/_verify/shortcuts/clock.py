"""The time that an analysis has left."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ..._diagnostics import Error, RulesError
from ..._limits import Limits, work_seconds


class TooMuchWorkError(Error):
    """The search for shortcuts passed a limit."""


class Clock:
    """All steps share `limits.seconds`. The other limits hold for each step."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._deadline = limits, work_seconds() + limits.seconds

    def check(self) -> float:
        """Return the seconds that are left, or raise an error if there are none."""
        left = self._deadline - work_seconds()
        if left <= 0:
            raise TooMuchWorkError(
                f"the search for shortcuts passed the limit of {self._limits.seconds:g} seconds; "
                "use smaller inputs, or raise `Limits(seconds=...)`"
            )
        return left

    def limits(self, share: float = 1.0) -> Limits:
        """Return the limits of a step that may take this share of the time that is left."""
        return replace(self._limits, seconds=round(share * self.check(), 2) + 0.01)

    @contextmanager
    def share(self, share: float) -> Iterator[None]:
        """Let some steps take only this share of the time that is left."""
        deadline = self._deadline
        self._deadline -= (1 - share) * max(deadline - work_seconds(), 0)
        try:
            yield
        finally:
            self._deadline = deadline


def is_past_a_limit(error: Error) -> bool:
    from ..._circuit.exact import TooLargeError

    if isinstance(error, RulesError):
        return error._overrun is not None
    return isinstance(error, TooMuchWorkError | TooLargeError)


@contextmanager
def suppress_limits() -> Iterator[None]:
    """Leave the block without an error if it passes a limit."""
    try:
        yield
    except Error as error:
        if not is_past_a_limit(error):
            raise
