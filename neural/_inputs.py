"""Checks the tensors that a `Reasoner` is called with, and lays them out in columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import Error
from .._engine.plugin import UNKNOWN, Goals, Inference, Question, arrays
from ._backends.host import is_readable


def checked_tensors(goals: Goals, inputs: Mapping[str, Any]) -> dict[str, Tensor]:
    tensors = {}
    for name, declared in goals.program.inputs.items():
        if name not in inputs:
            continue
        tensor = inputs[name]
        if declared.kind == "given":
            tensors[name] = _indices(f"`{name}`", tensor)
        elif isinstance(tensor, Tensor) and tensor.is_floating_point():
            tensors[name] = tensor
        else:
            found = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
            raise Error(f"`{name}`: expected a floating-point tensor of logits, got {found}")
    return tensors


def checked_observations(
    goals: Goals, tensors: Mapping[str, Tensor], observed: object, argument: str = "observed"
) -> dict[str, Tensor]:
    if observed is None:
        return {}
    declared = goals.program.inputs
    scored = [name for name in tensors if declared[name].kind != "given"]
    known = {}
    for name, stated in arrays.named_arrays(argument, observed, scored).items():
        what = f"`{argument}` of `{name}`"
        known[name] = _indices(what, stated).to(tensors[name].device)
        wanted = tensors[name].shape[: 1 + len(declared[name].axes)]
        if known[name].shape != wanted:
            raise Error(f"{what}: expected the shape {list(wanted)}, got {list(known[name].shape)}")
        if is_readable(known[name]):
            arrays.check_classes(what, declared[name], known[name], may_be_unknown=True)
    return known


def _indices(what: str, stated: Any) -> Tensor:
    try:
        tensor = torch.as_tensor(stated)
    except (TypeError, ValueError, RuntimeError):
        raise Error(f"{what}: expected a tensor of class indices or booleans") from None
    if tensor.is_floating_point() and tensor.numel():
        raise Error(f"{what}: expected class indices or booleans, got {tensor.dtype}")
    return tensor.long()


def columns_of(
    question: Question, rows: list[int] | None, tensors: Mapping[str, Tensor], like: Tensor
) -> list[Tensor]:
    """Return each input's logits as columns, in the type and on the device of `like`."""
    parts = []
    for name, shape in question.shapes:
        declared = question.goals.program.inputs[name]
        own = arrays.cropped(tensors[name], rows, shape)
        if declared.kind == "given":
            if is_readable(own):
                arrays.check_classes(f"`{name}`", declared, own.numpy(), may_be_unknown=False)
            own = own.to(like.device)
        elif own.device != like.device:
            expected = f"expected a tensor on {like.device}, as the others"
            raise Error(f"`{name}`: {expected}, got {own.device}")
        else:
            own = own if own.dtype == like.dtype else own.to(like.dtype)
            if is_readable(own) and np.isnan(own.numpy(force=True)).any():
                raise arrays.not_a_number(name)
        parts.append(arrays.as_columns(torch, declared, own, like.dtype))
    return parts


def allowed_columns(
    inference: Inference, rows: list[int] | None, observed: Mapping[str, Tensor], logits: Tensor
) -> Tensor | None:
    if not observed:
        return None
    allowed = torch.ones_like(logits, dtype=torch.bool)
    for name, known in observed.items():
        own = arrays.cropped(known, rows, inference.shapes[name])[..., None]
        classes = torch.arange(
            inference.question.goals.program.inputs[name].width, device=own.device
        )
        allowed[:, inference.columns(name)] = ((own == classes) | (own == UNKNOWN)).flatten(1)
    return allowed
