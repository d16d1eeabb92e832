"""The `numba` back end: the tuned CPU kernels."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..._engine.plugin import Evaluation, Numbers, scalar, worlds
from .host import doubles, like, refuse_forward_mode, through
from .protocol import Backend, Draws, flags, uniform
from .torch import TorchBackend


def while_numba_loads(prepare: Callable[[], object]) -> None:
    """Numba takes up to a second to load its first kernel, and compiling is mostly a wait."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(scalar.shifted, 0.0, 0.0)
        prepare()


class NumbaBackend(Backend):
    __slots__ = ()

    def log_values(self, evaluation: Evaluation, numbers: Numbers) -> Tensor:
        threads = torch.get_num_threads()
        kernel = partial(evaluation.evaluator, allowed=flags(self.allowed), threads=threads)
        return through(self.logits, kernel, evaluation.slots[self.on_host(numbers)])

    def marginals(self, evaluation: Evaluation, numbers: Numbers) -> Tensor:
        if self.logits.requires_grad and torch.is_grad_enabled():
            # A gradient through marginals is a second derivative, which the kernels lack.
            return TorchBackend(self.column_starts, self.logits, self.allowed).marginals(
                evaluation, numbers
            )
        refuse_forward_mode(self.logits)
        roots, threads = evaluation.slots[self.on_host(numbers)][:, None], torch.get_num_threads()
        logits, allowed = doubles(self.logits), flags(self.allowed)
        _, flows = evaluation.evaluator(logits, roots, scalar.MARGINALS, allowed, threads=threads)
        return like(flows, self.logits)

    def worlds(self, evaluation: Evaluation, numbers: Numbers, draws: Draws | None) -> Tensor:
        logits, roots = doubles(self.logits), evaluation.slots[self.on_host(numbers)]
        shape = draws[0] if draws else 0, len(roots), len(self.column_starts) - 1, 2
        dice = uniform(shape, draws[1]) if draws else np.empty(shape)
        return self.on_device(
            worlds.walk_down(evaluation.circuit, logits, flags(self.allowed), roots, dice)
        )
