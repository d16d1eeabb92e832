"""Moves arrays between the host and tensors, and joins the host's kernels to autograd."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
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


def needs_gradient(tensor: Tensor) -> bool:
    return tensor.requires_grad and torch.is_grad_enabled()


def has_tangent(tensor: Tensor) -> bool:
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def read(tensor: Tensor) -> NDArray[Any]:
    if is_transformed():
        raise Error(
            "this reads the logits on the host, which `torch.func` does not allow; there, use "
            'the `Exact` loss or `log_prob`, with inference="exact", "fuzzy" or "proofs"'
        )
    return np.ascontiguousarray(tensor.numpy(force=True))


def doubles(tensor: Tensor) -> Floats:
    return read(tensor).astype(np.float64, copy=False)


def like(array: Floats, tensor: Tensor) -> Tensor:
    precision = np.float64 if tensor.dtype == torch.float64 else np.float32
    result = torch.from_numpy(array.astype(precision, copy=False))
    return result if tensor.is_cpu else result.to(tensor.device)


def upload(array: NDArray[Any], device: torch.device, dtype: type = np.int64) -> Tensor:
    tensor = torch.from_numpy(array.astype(dtype, copy=False))
    # CUDA would otherwise wait for all earlier work. MPS would read the array after it is gone.
    return tensor.to(device, non_blocking=device.type == "cuda")


def kept_on(indices: NDArray[Any], device: torch.device) -> Tensor:
    """Upload for later calls too, which may need gradients even if this one does not."""
    with torch.inference_mode(False), torch._C._DisableFuncTorch():
        return upload(indices, device)


def refuse_forward_mode(logits: Tensor) -> None:
    if has_tangent(logits):
        raise Error(f"forward-mode derivatives {_NEEDS_TORCH}")


def through(logits: Tensor, array: Floats, kernel: Kernel, roots: Ints) -> Tensor:
    """Return a kernel's values in the shape of the roots. `array` holds the logits on the host."""
    refuse_forward_mode(logits)
    matrix = roots[:, None] if roots.ndim == 1 else roots
    if not needs_gradient(logits):
        return like(kernel(array, matrix)[0].reshape(roots.shape), logits)
    found: Tensor
    if matrix.shape[1] == 1:
        # With one root for each sample, the gradient comes from the same pass as the value.
        values, gradients = kernel(array, matrix, scalar.GRADIENTS)
        found = _WithGradients.apply(logits, (values.reshape(roots.shape), gradients))  # type: ignore[no-untyped-call]
    else:
        found = _WithASecondPass.apply(logits, (kernel, array, matrix))  # type: ignore[no-untyped-call]
    return found


class _WithGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, known: tuple[Floats, Floats]) -> Tensor:
        values, ctx.gradients = known
        return like(values, logits)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        if torch.is_grad_enabled():
            raise Error(f"second derivatives {_NEEDS_TORCH}")
        try:
            # torch would wake its threads for this, and they would then spin beside our own.
            return like(ctx.gradients * upstream.numpy().reshape(-1, 1), upstream), None
        except (RuntimeError, TypeError):  # it is a batch of gradients, or on another device
            return like(ctx.gradients, upstream) * upstream.reshape(len(upstream), 1), None


class _WithASecondPass(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, job: tuple[Kernel, Floats, Ints]) -> Tensor:
        kernel, array, roots = ctx.job = job
        return like(kernel(array, roots)[0], logits)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        if torch.is_grad_enabled():
            raise Error(f"second derivatives {_NEEDS_TORCH}")
        kernel, array, roots = ctx.job
        _, gradients = kernel(array, roots, scalar.GRADIENTS, seeds=doubles(upstream))
        return like(gradients, upstream), None
