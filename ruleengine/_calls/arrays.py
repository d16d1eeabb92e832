"""What reading a call needs of an array library, and how NumPy does it."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._core.program import Input
from .._diagnostics import Error
from .._ground.arrays import Floats
from .batch import Array, index_shape
from .numbers import as_numbers


class Distributions(Protocol):
    """What a network gives for a real input. `shape` is `[batch, *indices]`, with its padding."""

    shape: tuple[int, ...]

    def class_logits(self, edges: Floats) -> Array:
        """Return `[*shape, 1 + n]` for the thresholds `[n, *shape]`. See `thresholds.py`."""

    def middles(self) -> NDArray[Any]:
        """Return one typical value of each number."""

    def draws(self, count: int) -> Floats:
        """Return `[*shape, count]`."""

    def log_densities(self, draws: Floats, is_own: NDArray[np.bool_]) -> Array:
        """Return `[batch, count]`, summed over the numbers that are no padding."""

    def share_logits(self, log_densities: Array, classes: NDArray[np.int64], width: int) -> Array:
        """Return `[batch, width]`: each class's share of the draws, with the score's gradient."""


class Arrays:
    """This is for NumPy. PyTorch's tensors and the worlds of `shortcuts` have subclasses."""

    def values(self, declared: Input, stated: Any) -> Array:
        """Return what a caller gave for an input, or for one sample of a keyed input."""
        if declared.is_real:
            return self.distributions(declared, [stated])
        if declared.is_number:
            return self.numbers(declared, stated)
        if declared.kind == "given":
            return self.classes(f"`{declared.name}`", stated)
        return self.logits(declared, stated)

    def distributions(
        self, declared: Input, pieces: Sequence[Any], counts: list[int] | None = None
    ) -> Distributions:
        """Take one for the padded batch or, with each sample's count of keys, a run of them."""
        cause = f"`{declared.name}` is a real number from a network, which only a Reasoner takes"
        raise Error(f"{declared.span.place}: {cause}")

    def numbers(self, declared: Input, stated: Any) -> NDArray[Any]:
        return as_numbers(declared, stated)

    def classes(self, what: str, stated: Any) -> Array:
        return _cast(stated, np.int64, f"{what}: expected an array of class indices")

    def logits(self, declared: Input, stated: Any) -> Array:
        return _cast(stated, np.float64, f"`{declared.name}`: expected an array of logits")

    def stacked(self, stated: Any) -> Any:
        """One sample's values may be a list with an array for each key."""
        return stated

    def class_axis(self, declared: Input) -> tuple[int, ...]:
        """Return the end of an input's shape, after its indices."""
        return () if declared.classes is None or declared.kind == "given" else (declared.width,)

    def index_shape(self, declared: Input, shape: tuple[int, ...]) -> tuple[int, ...]:
        return index_shape(declared, shape, self.class_axis(declared))

    def of(self, array: NDArray[Any]) -> Array:
        return array

    def at_hand(self, array: Array) -> NDArray[Any] | None:
        """Return its values, unless the host would have to wait for them."""
        return np.asarray(array)

    def for_all(self, table: Array, size: int) -> Array:
        return np.broadcast_to(table, (size, *table.shape))

    def no_logits(self, shape: tuple[int, ...], others: Iterable[Array]) -> Array:
        """Return logits of a shape that holds none, which suit the call's other arrays."""
        return np.zeros(shape)

    def taken(self, pieces: Sequence[Array], places: NDArray[np.int64]) -> Array:
        """Join the pieces along their first axis, and index that."""
        return np.concatenate(pieces)[places]


NUMPY = Arrays()


def _cast(stated: Any, dtype: type, problem: str) -> NDArray[Any]:
    try:
        array = np.asarray(stated)
        return array.astype(dtype, casting="same_kind" if array.size else "unsafe", copy=False)
    except (TypeError, ValueError, RuntimeError):
        raise Error(problem) from None
