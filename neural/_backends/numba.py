"""The `numba` back end: the tuned CPU kernels."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..._engine.plugin import Evaluation, Floats, Ints, Numbers, first_compile, scalar, worlds
from .host import doubles, like, refuse_forward_mode, through, with_known_gradients
from .protocol import Backend, Draws, flags, uniform
from .torch import TorchBackend


def while_numba_loads(prepare: Callable[[], object]) -> None:
    """Numba takes up to a second to load its first kernel, and compiling is mostly a wait."""
    with ThreadPoolExecutor(1) as pool:
        if not first_compile.is_running():
            pool.submit(scalar.shifted, 0.0, 0.0)
        prepare()


def one_root_each(evaluation: Evaluation, logits: Tensor, columns: Floats, numbers: Ints) -> Tensor:
    """Return `[samples]` log values of a smooth circuit. `columns` views the logits as a matrix."""
    refuse_forward_mode(logits)
    if first_compile.is_over or not first_compile.is_running():
        roots, threads = evaluation.slots[numbers], torch.get_num_threads()
        values, gradients = evaluation.evaluator.one_root_each(columns, roots, threads)
    else:
        # Until the kernel is compiled, torch gives the same results in the same precision.
        precise = torch.from_numpy(columns.astype(float)).requires_grad_()
        backend = TorchBackend(evaluation.circuit.column_starts, precise)
        logs = backend.log_values(evaluation, numbers[:, None])[:, 0]
        [slopes] = torch.autograd.grad(logs.sum(), precise)
        values, gradients = (x.numpy(force=True).astype(columns.dtype, "C") for x in (logs, slopes))
    return with_known_gradients(logits, values, gradients.reshape(logits.shape))


class NumbaBackend(Backend):
    __slots__ = ()

    def log_values(self, evaluation: Evaluation, numbers: Numbers) -> Tensor:
        threads, logits = torch.get_num_threads(), self.logits
        is_plain = evaluation.circuit.smooth and self.allowed is None and logits.is_cpu
        if is_plain and numbers.shape[1] == 1 and logits.requires_grad and torch.is_grad_enabled():
            array, own = np.ascontiguousarray(logits.numpy(force=True)), self.on_host(numbers)[:, 0]
            return one_root_each(evaluation, logits, array, own)[:, None]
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
