"""Moves arrays between the host and tensors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch._C import _functorch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.autograd import forward_ad

from ... import Error
from ..._ground.arrays import Floats

CPU = torch.device("cpu")

# Whether this runs inside `torch.func`, whose tensors the host cannot read.
is_transformed: Callable[[], bool] = torch._C._are_functorch_transforms_active


def is_readable(tensor: Tensor) -> bool:
    """Reading a tensor on another device would make the host wait for it."""
    return tensor.is_cpu and not is_transformed()


def is_in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def has_tangent(tensor: Tensor) -> bool:
    return is_in_forward_mode() and forward_ad.unpack_dual(tensor).tangent is not None


@contextmanager
def recording() -> Iterator[None]:
    """Let autograd record, even under `no_grad` or in inference mode."""
    # Leaving inference mode resets other settings of the thread too, so do it only if needed.
    leave = torch.inference_mode(False) if torch.is_inference_mode_enabled() else nullcontext()
    with leave, torch.enable_grad():
        yield


@contextmanager
def untransformed(tensor: Tensor, name: str) -> Iterator[Tensor]:
    """Step out of `torch.func`, to read a tensor that needs no gradient."""
    while _functorch.is_functorch_wrapped_tensor(tensor):
        if _functorch.is_batchedtensor(tensor):
            raise Error(f"`vmap` cannot map over the numbers of `{name}`; pass them as one batch")
        tensor = _functorch.get_unwrapped(tensor)
    with temporarily_clear_interpreter_stack():
        yield tensor


def read(tensor: Tensor) -> NDArray[Any]:
    if is_transformed():
        raise Error(
            "this reads the logits on the host, which `torch.func` does not allow; there, use "
            'the `Exact` loss or `log_prob`, with inference="exact", "proofs" or, '
            'if the rules have no cycle, "fuzzy"'
        )
    return np.ascontiguousarray(tensor.numpy(force=True))


def doubles(tensor: Tensor) -> Floats:
    return read(tensor).astype(np.float64, copy=False)


def like(array: Floats, model: Tensor | Floats) -> Tensor:
    """Return a tensor in the precision of the model, and on its device."""
    precision = np.float64 if model.dtype.itemsize == 8 else np.float32
    result = torch.from_numpy(array.astype(precision, copy=False))
    return result if isinstance(model, np.ndarray) or model.is_cpu else result.to(model.device)


def upload(array: NDArray[Any], device: torch.device, dtype: type = np.int64) -> Tensor:
    tensor = torch.from_numpy(array.astype(dtype, copy=False))
    if device == CPU:
        return tensor
    # CUDA would otherwise wait for all earlier work. MPS would read the array after it is gone.
    return tensor.to(device, non_blocking=device.type == "cuda")


def indices_on(indices: Tensor | NDArray[Any], device: torch.device) -> Tensor:
    if not isinstance(indices, Tensor):
        return upload(np.asarray(indices), device)
    return indices.to(device, torch.long, non_blocking=device.type == "cuda")


def kept_on(array: NDArray[Any], device: torch.device, dtype: type = np.int64) -> Tensor:
    """Upload for later calls too, which may need gradients even if this one does not."""
    with torch.inference_mode(False), torch._C._DisableFuncTorch():
        return upload(array, device, dtype)
