"""What a back end does with the logits of some samples."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Generator, Tensor

from ... import Error
from ..._calls.parts import Circuits
from ..._ground.arrays import Floats, Ints, ints
from ..._inference.protocol import LEAST_COMPLEMENT, HasColumns, Kernel, Numbers, SemiringCircuit
from ..._kernels import evaluator, scalar
from ..._kernels.jit import Flags
from .host import doubles, indices_on, is_readable, read
from .kernels import through
from .matrix import Matrix

# The root number of a label on a device that the host would have refused.
MISTAKEN = -2


@dataclass(slots=True)
class Backend(ABC):
    columns: (
        HasColumns  # its variables are those of the first columns; in a mixture, more may follow
    )
    matrix: Matrix
    allowed: Tensor | None = None  # the columns that `observed` leaves
    seed: int = 0  # the same for every call, so that a label and the evidence share their draws
    reads_logits: ClassVar[bool] = False  # the host waits for them

    @property
    def logits(self) -> Tensor:
        return self.matrix.linked

    def with_logits(self, logits: Tensor, allowed: Tensor | None) -> Self:
        return replace(self, matrix=Matrix.of(logits), allowed=allowed)

    def doubles(self) -> Floats:
        return self.matrix.array.astype(np.float64, copy=False)

    @abstractmethod
    def log_values(self, circuits: Circuits, numbers: Numbers, /) -> Tensor:
        """Return the log values of the roots `[samples]` or `[samples, n]`."""

    @abstractmethod
    def marginals(self, circuits: Circuits, numbers: Numbers) -> Tensor:
        """Return each column's probability under each sample's root of a smooth circuit."""

    @abstractmethod
    def mode(self, circuits: Circuits, numbers: Numbers) -> Tensor:
        """Return the most probable world under each such root, `[samples, variables]`."""

    @abstractmethod
    def draws(
        self, evaluation: SemiringCircuit, numbers: Numbers, count: int, generator: Generator | None
    ) -> Tensor:
        """Return worlds drawn under each such root, `[count, samples, variables]`."""

    def through(self, kernel: Kernel, roots: Ints) -> Tensor:
        return through(self.matrix, self.doubles(), kernel, roots)

    def log_weights(self) -> Floats:
        starts = self.columns.column_starts
        return scalar.all_log_weights(starts, self.doubles(), flags(self.allowed))

    def complement(self, log_values: Tensor, where: Numbers, spare: Callable[[], Tensor]) -> Tensor:
        where, has_rest = (
            torch.as_tensor(where, device=log_values.device),
            log_values < -LEAST_COMPLEMENT,
        )
        rest = (-torch.where(has_rest, log_values, -1.0).expm1()).log()
        if not is_readable(where) or (where & ~has_rest).any():
            rest = torch.where(has_rest, rest, spare())
        return torch.where(where, rest, log_values)

    @staticmethod
    def on_host(numbers: Numbers) -> Ints:
        if not isinstance(numbers, Tensor):
            return numbers  # type: ignore[no-any-return]
        found = ints(read(numbers))
        if (found == MISTAKEN).any():
            raise Error("expected `y` to hold indices into the output's type, and no NaN")
        return found

    def on_device(self, indices: Numbers) -> Tensor:
        return indices_on(indices, self.matrix.tensor.device)


def uniform(shape: tuple[int, ...], generator: Generator | None) -> Floats:
    device = generator.device if generator else "cpu"
    dtype = torch.float64 if torch.device(device).type in ("cpu", "cuda") else torch.float32
    return doubles(torch.rand(shape, dtype=dtype, generator=generator, device=device))


def flags(allowed: Tensor | None) -> Flags:
    return evaluator.ALL_ALLOWED if allowed is None else read(allowed)
