"""Joins kernels that run on the host to autograd."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from ... import Error
from ..._engine.plugin import Floats, Ints, Kernel, scalar

_NEEDS_TORCH = 'need `Reasoner(..., backend="torch")`, and an inference that does not sample'


# Whether this runs inside `torch.func`, whose tensors the host cannot read.
is_transformed: Callable[[], bool] = torch._C._are_functorch_transforms_active


def is_readable(tensor: Tensor) -> bool:
    """Reading a tensor on another device would make the host wait for it."""
    return tensor.is_cpu and not is_transformed()


def doubles(tensor: Tensor) -> Floats:
    if is_transformed():
        raise Error(
            "this reads the logits on the host, which `torch.func` does not allow; there, use "
            'the `Exact` loss or `log_prob`, with inference="exact", "fuzzy" or "proofs"'
        )
    return np.ascontiguousarray(tensor.numpy(force=True), np.float64)


def like(array: Floats, tensor: Tensor) -> Tensor:
    result = torch.from_numpy(array if tensor.dtype == torch.float64 else array.astype(np.float32))
    return result if tensor.is_cpu else result.to(tensor.device)


def refuse_forward_mode(logits: Tensor) -> None:
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(logits).tangent is not None:
        raise Error(f"forward-mode derivatives {_NEEDS_TORCH}")


def through(logits: Tensor, kernel: Kernel, roots: Ints) -> Tensor:
    refuse_forward_mode(logits)
    if logits.requires_grad and torch.is_grad_enabled():
        values: Tensor = _LogValues.apply(logits, (kernel, roots))  # type: ignore[no-untyped-call]
        return values
    return like(kernel(doubles(logits), roots)[0], logits)


def with_known_gradients(logits: Tensor, values: Floats, gradients: Floats) -> Tensor:
    """Return one value for each sample. The gradients are in the shape of the logits."""
    found: Tensor = _Known.apply(logits, values, gradients)  # type: ignore[no-untyped-call]
    return found


class _Known(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, values: Floats, gradients: Floats) -> Tensor:
        ctx.gradients = gradients
        return torch.from_numpy(values)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        if torch.is_grad_enabled():
            raise Error(f"second derivatives {_NEEDS_TORCH}")
        column = (slice(None), *[None] * (ctx.gradients.ndim - 1))
        try:
            # torch would wake its threads for this, and they would then spin beside our own.
            return torch.from_numpy(ctx.gradients * upstream.numpy()[column]), None, None
        except RuntimeError:  # a batch of upstream gradients cannot be read
            return torch.from_numpy(ctx.gradients) * upstream[column], None, None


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
