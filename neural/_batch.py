"""A batch of tensors as groups of one size each, and the way back to the batch's order."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .._engine.plugin import (
    UNDERIVABLE,
    UNKNOWN,
    Ability,
    Evaluation,
    Gives,
    Goals,
    Inference,
    Numbers,
    labels,
    require,
    side_by_side,
)
from ._backends.host import is_readable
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
        if self.backend.allowed is None or self.inference.gives is Gives.EXACT:
            return self.inference.log_values(self.backend, numbers)
        fixed, log_observed = self.given_observed()
        return fixed.log_values(numbers) + log_observed

    def given_observed(self) -> tuple["Group", Tensor | float]:
        """Return this group with its observed classes certain, and their log probability."""
        if (allowed := self.backend.allowed) is None:
            return self, 0.0
        fixed = self.with_backend(
            logits=self.backend.logits.where(allowed, -math.inf), allowed=None
        )
        variable = self.inference.evaluation.derived(LogSoftmax, allowed.device).variable
        ruled_out = allowed.new_zeros(len(allowed), len(self.inference.column_starts) - 1)
        is_observed = ruled_out.index_add(1, variable, ~allowed)[:, variable] & allowed
        return fixed, self.log_weights().where(is_observed, 0.0).sum(1, keepdim=True)

    def posterior(self, what: str) -> Evaluation:
        """Return the smooth circuit of whole worlds, or refuse `what` for the lack of one."""
        require(type(self.inference), Ability.POSTERIOR, what)
        return self.inference.evaluation

    def mode(self, numbers: Numbers) -> Tensor:
        """Return the most probable world under each root, `[1, samples, variables]`."""
        inference, _, backend = self
        if Ability.POSTERIOR in inference.abilities:
            return backend.worlds(inference.evaluation, numbers, None)
        worlds, _ = inference.worlds.best(backend.log_weights(), backend.on_host(numbers))
        return backend.on_device(worlds[None])

    def feasible(self, numbers: Numbers) -> Tensor:
        inference, _, backend = self
        found = self.log_values(numbers[:, None]).squeeze(1) > -math.inf
        if inference.zero_means_impossible:
            return found
        # A drawn world is a witness, but a score is not.
        verdicts = found.numpy(force=True) & (inference.gives is Gives.ESTIMATE)
        level = np.where(backend.log_weights() > -math.inf, 0.0, -math.inf)[~verdicts]
        verdicts[~verdicts] = inference.worlds.best(level, backend.on_host(numbers)[~verdicts])[1]
        return backend.on_device(verdicts).bool()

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
        program = self.goals.program
        if self.size != 1 or program.facts or not hasattr(y, "__len__"):
            return self
        if any(program.inputs[name].kind != "learned" for name in self.inputs):
            return self
        [group] = self.groups
        logits = group.backend.logits.expand(len(y), -1)
        return replace(self, size=len(y), groups=[group.with_backend(logits=logits)])

    def numbers(self, y: Any) -> list[Numbers]:
        """Return the root number of each label, group by group."""
        groups, output = self.groups, self.goals.output
        if y is None:
            return [np.zeros(len(group.backend.logits), np.int32) for group in groups]
        on_device = isinstance(y, Tensor) and not is_readable(y) and y.shape == (self.size,)
        if on_device and output and output.predicate.arity <= 1:
            return [
                _device_numbers(each, y if rows is None else y[rows]) for each, rows, _ in groups
            ]
        read = labels.read_labels(groups[0].inference, y, self.size)
        found = [np.array(labels.root_numbers(g.inference, g.own(read)), np.int32) for g in groups]
        if any(UNDERIVABLE in own for own in found):
            labels.check_kinds([group.inference for group in groups], read)
        return found

    def log_values(self, numbers: list[Numbers]) -> Tensor:
        """Return the log weight of one root for each sample, together with the evidence."""
        parts = self.values_by_group([own[:, None] for own in numbers])
        return self.joined([part.squeeze(1) for part in parts])

    def values_by_group(self, numbers: list[Numbers]) -> list[Tensor]:
        """Return the log weights of each group's roots `[samples, n]`."""
        if len(self.groups) > 1 and self.groups[0].inference.joins_circuits:
            return _in_one_call(self.groups, numbers)
        return [group.log_values(own) for group, own in zip(self.groups, numbers, strict=True)]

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
            shaped.append(pad(part.reshape(len(part), *shape, *rest), padding, value=fill))
        return self.joined(shaped)

    def as_classes(self, worlds: Sequence[Tensor]) -> dict[str, Tensor]:
        """Turn each group's worlds `[draws, samples, variables]` into `[draws, batch, ...]`."""
        found = {}
        for name in self.scored:
            runs = [group.inference.variables[name] for group in self.groups]
            parts = [w[..., run].movedim(0, -1) for run, w in zip(runs, worlds, strict=True)]
            found[name] = self.padded(name, parts, UNKNOWN).movedim(-1, 0)
        return found


def _in_one_call(groups: list[Group], numbers: list[Numbers]) -> list[Tensor]:
    """Evaluate the groups' circuits side by side. Row n has the nth sample of every group."""
    fixed, log_observed = zip(*(group.given_observed() for group in groups), strict=True)
    circuits = [group.inference.compiled.circuit for group in groups]
    height, widths = max(map(len, numbers)), [own.shape[1] for own in numbers]
    blocks, logits, first_root = [], [], 0
    for (_, _, backend), circuit, own in zip(fixed, circuits, numbers, strict=True):
        block, wanted = np.full((height, own.shape[1]), UNDERIVABLE, np.int32), backend.on_host(own)
        block[: len(own)] = np.where(wanted == UNDERIVABLE, UNDERIVABLE, wanted + first_root)
        blocks.append(block)
        first_root, missing = first_root + len(circuit.roots), height - len(own)
        logits.append(pad(backend.logits, [0, 0, 0, missing]) if missing else backend.logits)
    evaluation = Evaluation(side_by_side(circuits), groups[0].inference.semiring)
    backend = type(backend)(evaluation.circuit.column_starts, torch.cat(logits, 1))
    parts = backend.log_values(evaluation, np.hstack(blocks)).split(widths, 1)
    return [p[: len(own)] + log for p, own, log in zip(parts, numbers, log_observed, strict=True)]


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
