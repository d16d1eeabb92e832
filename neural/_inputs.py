"""Checks the kinds and shapes of the tensors that a `Reasoner` is called with."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .. import Error
from .._calls import batch as arrays
from .._calls.keyed import Keyed
from .._core.program import Input, Program
from ._backends.host import is_readable, read


def with_tensors(program: Program, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out what is None, and make tensors of the `given` inputs that are lists or arrays."""
    found = {name: value for name, value in inputs.items() if value is not None}
    for name, declared in program.inputs.items():
        has_classes = declared.kind == "given" and not declared.is_number
        if has_classes and name in found and not isinstance(found[name], Tensor):
            found[name] = as_indices(f"`{name}`", found[name])
    return found


def check_type(declared: Input, tensor: object) -> None:
    if declared.kind == "given":
        as_indices(f"`{declared.name}`", tensor)
    elif not (isinstance(tensor, Tensor) and tensor.is_floating_point()):
        if isinstance(tensor, Keyed):
            raise Error(f"`{declared.name}` has no `any` index, so it takes a tensor, not `Keyed`")
        found = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        raise Error(f"`{declared.name}`: expected a floating-point tensor of logits, got {found}")


def checked_observations(
    program: Program, tensors: Any, observed: object, argument: str = "observed"
) -> dict[str, Tensor]:
    """`tensors` are a call's inputs, which are `Structured` if some are keyed."""
    declared = program.inputs
    scored = [name for name, each in declared.items() if name in tensors and each.kind != "given"]
    known = {}
    for name, stated in arrays.named_arrays(argument, observed, scored).items():
        what = f"`{argument}` of `{name}`"
        if declared[name].key_types:
            stated = tensors.padded_classes(what, declared[name], stated)
        known[name] = as_indices(what, stated)
        wanted = tensors[name].shape[: 1 + len(declared[name].axes)]
        if known[name].shape != wanted:
            raise Error(f"{what}: expected the shape {list(wanted)}, got {list(known[name].shape)}")
        if is_readable(known[name]):
            arrays.check_classes(what, declared[name], read(known[name]), may_be_unknown=True)
    return known


def as_indices(what: str, stated: Any) -> Tensor:
    try:
        tensor = stated if isinstance(stated, Tensor) else torch.as_tensor(stated, device="cpu")
    except (TypeError, ValueError, RuntimeError):
        raise Error(f"{what}: expected a tensor of class indices or booleans") from None
    if tensor.is_floating_point() and tensor.numel():
        raise Error(f"{what}: expected class indices or booleans, got {tensor.dtype}")
    return tensor.long()


def warn_of_probabilities(declared: Input, tensor: Tensor, stacklevel: int) -> None:
    if declared.kind in ("given", "learned") or declared.width < 2 or tensor.is_meta:
        return
    # Padding is often 0 or NaN.
    values = tensor.detach().float().cpu().nan_to_num(nan=0.0)
    if not values.any() or ((values < 0) | (values > 1)).any():
        return
    name, totals = declared.name, values.sum(-1)
    if declared.classes is None:
        advice = f"if they come from a sigmoid, leave that out or pass `{name}.logit()`"
    elif (((totals - 1).abs() < 1e-2) | (totals == 0)).all():
        advice = f"pass `{name}.log()`"
    else:
        return
    cause = f"`{name}` looks like probabilities, but logits are expected"
    warnings.warn(f"{cause}; {advice}", stacklevel=stacklevel + 1)
