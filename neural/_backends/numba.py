"""The `numba` back end: the tuned CPU kernels, joined to autograd."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import Error
from ..._engine.plugin import Evaluation, Flags, Floats, Ints, Numbers, evaluator, scalar, worlds
from .protocol import Backend, Draws, doubles, flags, uniform
from .torch import TorchBackend


def while_numba_loads(prepare: Callable[[], object]) -> None:
    """Numba takes up to a second to load its first kernel, and compiling is mostly a wait."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(scalar.shifted, 0.0, 0.0)
        prepare()


def like(array: Floats, tensor: Tensor) -> Tensor:
    result = torch.from_numpy(array if tensor.dtype == torch.float64 else array.astype(np.float32))
    return result if tensor.is_cpu else result.to(tensor.device)


class _LogValues(torch.autograd.Function):
    """With one root for each sample, the gradient comes from the same pass as the value."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, job: tuple[evaluator.Evaluator, Ints, Flags]) -> Tensor:
        evaluate, roots, allowed = job
        array, fused = doubles(logits), roots.shape[1] == 1
        threads = torch.get_num_threads()
        values, gradients = evaluate(
            array, roots, scalar.GRADIENTS * fused, allowed, threads=threads
        )
        ctx.gradients = like(gradients, logits) if fused else None
        ctx.job = None if fused else (*job, array.copy())
        return like(values, logits)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        if torch.is_grad_enabled():
            raise Error('second derivatives need `Reasoner(..., backend="torch")`')
        if ctx.gradients is not None:
            return upstream * ctx.gradients, None
        evaluate, roots, allowed, array = ctx.job
        threads = torch.get_num_threads()
        _, gradients = evaluate(array, roots, scalar.GRADIENTS, allowed, doubles(upstream), threads)
        return like(gradients, upstream), None


class NumbaBackend(Backend):
    __slots__ = ()

    def log_values(self, evaluation: Evaluation, numbers: Numbers) -> Tensor:
        logits, evaluate, allowed = self.logits, evaluation.evaluator, flags(self.allowed)
        roots = evaluation.slots[self.on_host(numbers)]
        if logits.requires_grad and torch.is_grad_enabled():
            values: Tensor = _LogValues.apply(logits, (evaluate, roots, allowed))  # type: ignore[no-untyped-call]
            return values
        logs, _ = evaluate(doubles(logits), roots, allowed=allowed, threads=torch.get_num_threads())
        return like(logs, logits)

    def marginals(self, evaluation: Evaluation, numbers: Numbers) -> Tensor:
        if self.logits.requires_grad and torch.is_grad_enabled():
            # A gradient through marginals is a second derivative, which the kernels lack.
            return TorchBackend(self.column_starts, self.logits, self.allowed).marginals(
                evaluation, numbers
            )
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
