"""Joins kernels that run on the host to autograd."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from ... import Error
from ..._engine.plugin import Floats, Ints, Kernel, scalar

_NEEDS_TORCH = 'need `Reasoner(..., backend="torch")`, and an inference that does not sample'


def doubles(tensor: Tensor) -> Floats:
    return np.ascontiguousarray(tensor.numpy(force=True), np.float64)


def like(array: Floats, tensor: Tensor) -> Tensor:
    result = torch.from_numpy(array if tensor.dtype == torch.float64 else array.astype(np.float32))
    return result if tensor.is_cpu else result.to(tensor.device)


def refuse_forward_mode(logits: Tensor) -> None:
    if unpack_dual(logits).tangent is not None:
        raise Error(f"forward-mode derivatives {_NEEDS_TORCH}")


def through(logits: Tensor, kernel: Kernel, roots: Ints) -> Tensor:
    refuse_forward_mode(logits)
    if logits.requires_grad and torch.is_grad_enabled():
        values: Tensor = _LogValues.apply(logits, (kernel, roots))  # type: ignore[no-untyped-call]
        return values
    return like(kernel(doubles(logits), roots)[0], logits)


class _LogValues(torch.autograd.Function):
    """With one root for each sample, the gradient comes from the same pass as the value."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, job: tuple[Kernel, Ints]) -> Tensor:
        kernel, roots = job
        array, fused = doubles(logits), roots.shape[1] == 1
        values, gradients = kernel(array, roots, scalar.GRADIENTS * fused)
        ctx.gradients = like(gradients, logits) if fused else None
        ctx.job = None if fused else (*job, array.copy())
        return like(values, logits)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        if torch.is_grad_enabled():
            raise Error(f"second derivatives {_NEEDS_TORCH}")
        if ctx.gradients is not None:
            return upstream * ctx.gradients, None
        kernel, roots, array = ctx.job
        _, gradients = kernel(array, roots, scalar.GRADIENTS, seeds=doubles(upstream))
        return like(gradients, upstream), None
