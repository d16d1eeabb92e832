"""A batch of tensors as groups of one size each, and the way back to the batch's order."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import Error
from .._engine.plugin import (
    UNDERIVABLE,
    UNKNOWN,
    Ability,
    Evaluation,
    Goals,
    Inference,
    Numbers,
    Question,
    arrays,
    labels,
    require,
)
from ._backends.protocol import Backend
from ._backends.torch import LogSoftmax


class Group(NamedTuple):
    """The samples of a batch that ask one question."""

    inference: Inference
    rows: list[int] | None  # the samples' places in the batch; None for all
    backend: Backend

    def own(self, items: Sequence[Any]) -> Sequence[Any]:
        return items if self.rows is None else [items[row] for row in self.rows]

    def log_values(self, numbers: Numbers) -> Tensor:
        return self.inference.log_values(self.backend, numbers)

    def posterior(self, what: str) -> Evaluation:
        """Return the smooth circuit of whole worlds, or refuse `what` for the lack of one."""
        require(type(self.inference), Ability.POSTERIOR, what)
        return self.inference.evaluation

    def mode(self, numbers: Numbers, what: str) -> Tensor:
        return self.backend.worlds(self.posterior(what), numbers, None)

    def log_weights(self) -> Tensor:
        """Return the log probability of every column, with gradients."""
        logits, allowed = self.backend.logits, self.backend.allowed
        return self.inference.evaluation.derived(LogSoftmax, logits.device)(logits, allowed).T

    def with_backend(self, **changes: Any) -> "Group":
        return self._replace(backend=replace(self.backend, **changes))


@dataclass(frozen=True, slots=True)
class Batch:
    goals: Goals
    size: int
    groups: list[Group]
    inputs: Mapping[str, Tensor]
    dtype: torch.dtype

    @property
    def scored(self) -> list[str]:
        """The inputs that a network decides."""
        return [name for name in self.inputs if self.goals.program.inputs[name].kind != "given"]

    def sized_for(self, y: Any) -> "Batch":
        """A program without inputs is the same for all, so it takes any number of labels."""
        if self.inputs or self.goals.program.facts or not hasattr(y, "__len__"):
            return self
        [group] = self.groups
        logits = group.backend.logits.expand(len(y), -1)
        return replace(self, size=len(y), groups=[group.with_backend(logits=logits)])

    def numbers(self, y: Any) -> list[Numbers]:
        """Return the root number of each label, group by group."""
        groups, output = self.groups, self.goals.output
        if y is None:
            return [np.zeros(len(group.backend.logits), np.int32) for group in groups]
        on_device = isinstance(y, Tensor) and not y.is_cpu and y.shape == (self.size,)
        if on_device and output and output.predicate.arity <= 1:
            return [
                _device_numbers(each, y if rows is None else y[rows]) for each, rows, _ in groups
            ]
        read = labels.read_labels(groups[0].inference, y, self.size)
        return [np.array(labels.root_numbers(g.inference, g.own(read)), np.int32) for g in groups]

    def log_values(self, numbers: list[Numbers]) -> Tensor:
        """Return the log weight of one root for each sample, together with the evidence."""
        parts = zip(self.groups, numbers, strict=True)
        return self.joined([group.log_values(own[:, None]).squeeze(1) for group, own in parts])

    def joined(self, parts: Sequence[Tensor]) -> Tensor:
        """Put the groups' results, with samples on the first axis, in the batch's order."""
        result = parts[0]
        if len(parts) > 1:
            order = np.argsort([row for group in self.groups for row in group.rows or ()])
            result = torch.cat(list(parts))[torch.from_numpy(order).to(result.device)]
        is_wanted = result.dtype == self.dtype or not result.is_floating_point()
        return result if is_wanted else result.to(self.dtype)

    def padded(self, name: str, parts: Sequence[Tensor], fill: float) -> Tensor:
        """Join parts `[samples, the input's variables, ...]` in the shape of its indices."""
        full = self.inputs[name].shape[1 : 1 + len(self.goals.program.inputs[name].axes)]
        shaped = []
        for group, part in zip(self.groups, parts, strict=True):
            shape, rest = group.inference.shapes[name], part.shape[2:]
            missing = [n for size, own in zip(full, shape, strict=True) for n in (size - own, 0)]
            padding = [0, 0] * len(rest) + missing[::-1]
            shaped.append(
                torch.nn.functional.pad(part.reshape(len(part), *shape, *rest), padding, value=fill)
            )
        return self.joined(shaped)

    def as_classes(self, worlds: Sequence[Tensor]) -> dict[str, Tensor]:
        """Turn each group's worlds `[draws, samples, variables]` into `[draws, batch, ...]`."""
        found = {}
        for name in self.scored:
            runs = [group.inference.variables[name] for group in self.groups]
            parts = [w[..., run].movedim(0, -1) for run, w in zip(runs, worlds, strict=True)]
            found[name] = self.padded(name, parts, UNKNOWN).movedim(-1, 0)
        return found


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
    goals: Goals, tensors: Mapping[str, Tensor], observed: object
) -> dict[str, Tensor]:
    if observed is None:
        return {}
    declared = goals.program.inputs
    scored = [name for name in tensors if declared[name].kind != "given"]
    known = {}
    for name, stated in arrays.named_arrays("observed", observed, scored).items():
        what = f"`observed` of `{name}`"
        known[name] = _indices(what, stated).to(tensors[name].device)
        wanted = tensors[name].shape[: 1 + len(declared[name].axes)]
        if known[name].shape != wanted:
            raise Error(f"{what}: expected the shape {list(wanted)}, got {list(known[name].shape)}")
        if known[name].is_cpu:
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
            if own.is_cpu:
                arrays.check_classes(f"`{name}`", declared, own.numpy(), may_be_unknown=False)
            own = own.to(like.device)
        elif own.device != like.device:
            expected = f"expected a tensor on {like.device}, as the others"
            raise Error(f"`{name}`: {expected}, got {own.device}")
        else:
            own = own if own.dtype == like.dtype else own.to(like.dtype)
            if own.is_cpu and np.isnan(own.numpy(force=True)).any():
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


def _label_table(inference: Inference, device: torch.device) -> Tensor:
    """Return the labels that a tensor can hold, in rising order, over their root numbers."""
    members = next(iter(labels.name_types(inference.question.goals)), None)
    pairs = [(UNKNOWN, 0), *((i, i + 1) for i in range(len(members)))] if members else None
    known = pairs or labels.numeric_answers(inference) or [(math.inf, UNDERIVABLE)]
    dtype = torch.float32 if device.type == "mps" else torch.float64
    return torch.tensor(known, dtype=dtype).T.contiguous().to(device)


def _device_numbers(inference: Inference, y: Tensor) -> Tensor:
    """Match labels to roots without reading them back to the host."""
    values, numbers = inference.derived(_label_table, y.device)
    wanted = y.to(values.dtype)
    place = torch.bucketize(wanted, (values[:-1] + values[1:]) / 2)
    slack = wanted.abs() * (2**-23 if y.dtype == torch.float32 else 0)
    near = (values[place] - wanted).abs() <= slack.clamp(min=labels.TOLERANCE)
    return torch.where(near, numbers[place].long(), UNDERIVABLE)
