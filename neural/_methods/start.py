"""The first world of back search."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from torch import Generator, Tensor

from ... import Error
from ..._engine.plugin import UNKNOWN, Flags, Floats, Ints, arrays, ints, top_classes
from .._backends.host import read
from .._backends.protocol import uniform
from .._batch import Batch
from .._group import Group


class Start(NamedTuple):
    """What is not `stated` is the most probable class, or with `is_drawn` a drawn one."""

    stated: Mapping[str, Tensor] | None = None
    is_drawn: bool = False
    fixes_length: bool = False  # every later world's proof must use as many variables

    @property
    def is_default(self) -> bool:
        return self.stated is None and not self.is_drawn


def on_host(batch: Batch, stated: object) -> dict[str, Ints]:
    """Check the stated classes, and read them."""
    found = {}
    for name, classes in arrays.named_arrays("start", stated, batch.layout.scored).items():
        run = batch.layout.scored[name]
        wanted = [batch.size, *run.shape]
        if not isinstance(classes, Tensor) or list(classes.shape) != wanted:
            raise Error(f"`start` of `{name}`: expected class indices of shape {wanted}")
        found[name] = ints(read(classes))
    return found


def first_worlds(
    batch: Batch,
    group: Group,
    numbers: Ints,
    log_weights: Floats,
    start: Start,
    stated: Mapping[str, Ints],
    generator: Generator | None,
) -> Ints:
    """Return a world for each sample of a group, `[samples, variables]`."""
    inference, scores = group.inference, log_weights
    if start.is_drawn:
        scores = log_weights - np.log(-np.log(uniform(log_weights.shape, generator).clip(1e-300)))
    worlds = top_classes(inference.column_starts, scores)
    if start.is_default:
        return worlds
    classes = _own_classes(batch, group, stated, worlds.shape)
    worlds = np.where((classes == UNKNOWN) | observed_variables(group), worlds, classes)
    inputs = inference.question.goals.program.inputs
    is_open, is_held = np.zeros(worlds.shape, np.bool_), np.zeros(worlds.shape, np.bool_)
    for name, run in inference.variables.items():
        if inputs[name].kind == "reasoned":
            is_open[:, run] = classes[:, run] == UNKNOWN
        is_held[:, run] = ~is_open[:, run] & (inputs[name].kind != "learned")
    if not is_open.any():
        return worlds
    held = _holding(inference.column_starts, log_weights, worlds, is_held)
    completed, exists = inference.worlds.best(held, numbers)
    return np.where(exists[:, None], completed, worlds)


def observed_variables(group: Group) -> Flags:
    """Tell which variables have a known class, `[samples, variables]`."""
    starts, allowed = group.inference.column_starts, group.backend.allowed
    if allowed is None or len(starts) == 1:
        return np.zeros((group.backend.matrix.size, len(starts) - 1), np.bool_)
    found: Flags = np.logical_or.reduceat(~read(allowed), starts[:-1], axis=1)
    return found


def _own_classes(
    batch: Batch, group: Group, stated: Mapping[str, Ints], shape: tuple[int, ...]
) -> Ints:
    """Return a group's part of the stated classes, in the order of its variables."""
    inference, found = group.inference, np.full(shape, UNKNOWN, np.int32)
    places = batch.part_of(group.rows[0] if group.rows else 0).renaming.places
    for name, classes in stated.items():
        own = arrays.cropped(classes, group.rows, inference.shapes[name])
        width = batch.layout.runs[name].declared.width
        if ((own >= width) | ((own < 0) & (own != UNKNOWN))).any():
            raise Error(f"`start` of `{name}`: expected class indices from 0 to {width - 1}")
        run = found[:, inference.variables[name]]
        run[:] = (own[:, places[name]] if name in places else own).reshape(run.shape)
    return found


def _holding(starts: Ints, log_weights: Floats, worlds: Ints, is_held: Flags) -> Floats:
    """Return weights under which the held variables can take only the class that they have."""
    variables = np.arange(len(starts) - 1).repeat(np.diff(starts))
    is_own = (worlds + starts[:-1])[:, variables] == np.arange(starts[-1])
    return np.where(is_own | ~is_held[:, variables], log_weights, -math.inf)
