"""What a back end does for the samples that share one question."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor

from ..._engine.plugin import (
    LEAST_COMPLEMENT,
    Evaluation,
    Flags,
    Floats,
    Ints,
    Kernel,
    Numbers,
    evaluator,
    ints,
    scalar,
)
from .host import doubles, is_readable, through

Draws = tuple[int, Generator | None]  # how many, and the source of randomness


@dataclass(frozen=True, slots=True)
class Backend(ABC):
    column_starts: Ints
    logits: Tensor  # [samples, columns]
    allowed: Tensor | None = None  # the columns that `observed` leaves
    seed: int = 0  # the same for every call, so that a label and the evidence share their draws

    @abstractmethod
    def log_values(self, evaluation: Evaluation, numbers: Numbers) -> Tensor:
        """Return the log values of the roots `[samples, n]`."""

    @abstractmethod
    def marginals(self, evaluation: Evaluation, numbers: Numbers) -> Tensor:
        """Return each column's probability under each sample's root of a smooth circuit."""

    @abstractmethod
    def worlds(self, evaluation: Evaluation, numbers: Numbers, draws: Draws | None) -> Tensor:
        """Return worlds `[draws, samples, variables]`; with no `draws`, the most probable one."""

    def through(self, kernel: Kernel, roots: Ints) -> Tensor:
        return through(self.logits, kernel, roots)

    def log_weights(self) -> Floats:
        return scalar.all_log_weights(self.column_starts, doubles(self.logits), flags(self.allowed))

    def complement(self, log_values: Tensor, where: Numbers, spare: Callable[[], Tensor]) -> Tensor:
        where, has_rest = (
            torch.as_tensor(where).to(log_values.device),
            log_values < -LEAST_COMPLEMENT,
        )
        rest = (-torch.where(has_rest, log_values, -1.0).expm1()).log()
        if not is_readable(where) or (where & ~has_rest).any():
            rest = torch.where(has_rest, rest, spare())
        return torch.where(where, rest, log_values)

    @staticmethod
    def on_host(numbers: Numbers) -> Ints:
        return ints(doubles(numbers)) if isinstance(numbers, Tensor) else numbers

    def on_device(self, indices: Numbers) -> Tensor:
        return torch.as_tensor(indices, dtype=torch.long, device=self.logits.device)


def uniform(shape: tuple[int, ...], generator: Generator | None) -> Floats:
    device = generator.device if generator else "cpu"
    dtype = torch.float32 if torch.device(device).type == "mps" else torch.float64
    return doubles(torch.rand(shape, dtype=dtype, generator=generator, device=device))


def flags(allowed: Tensor | None) -> Flags:
    if allowed is None:
        return evaluator.ALL_ALLOWED
    return np.ascontiguousarray(allowed.numpy(force=True))
