"""Moves the tensors of samples to the device that a run uses."""

from typing import Any

import torch
from torch import Tensor

_WITH_FLOAT64 = ("cpu", "cuda")


def moved(x: Any, device: torch.device | None) -> Any:
    """Move a tensor, or those in dicts, lists and tuples. Anything else stays as it is."""
    if device is None:
        return x
    if isinstance(x, Tensor):
        if x.dtype == torch.float64 and device.type not in _WITH_FLOAT64:
            x = x.float()
        return x.to(device)
    if type(x) is dict:
        return {name: moved(part, device) for name, part in x.items()}
    if type(x) in (list, tuple):
        return type(x)(moved(part, device) for part in x)
    if isinstance(x, tuple) and hasattr(x, "_make"):
        return x._make(moved(part, device) for part in x)
    return x
