"""The first world of back search."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from torch import Generator, Tensor

from ... import Error
from ..._calls import batch as arrays
from ..._calls.batch import UNKNOWN
from ..._ground.arrays import Floats, Ints
from ..._inference.worlds import top_classes
from ..._kernels.jit import Flags
from .._backends.host import read
from .._backends.protocol import uniform
from .._batch import Batch
from .cohorts import Cohort


class Start(NamedTuple):
    """What is not `stated` is the most probable class, or with `is_drawn` a drawn one."""

    stated: Mapping[str, Tensor] | None = None
    is_drawn: bool = False
    fixes_length: bool = False  # every later world's proof must use as many variables

    @property
    def is_default(self) -> bool:
        return self.stated is None and not self.is_drawn


def stated_classes(batch: Batch, stated: object) -> Ints:
    """Return `[batch, variables]` in the order of its layout, with -100 where not stated."""
    found = np.full((batch.size, len(batch.layout.column_starts) - 1), UNKNOWN, np.int32)
    for name, classes in arrays.named_arrays("start", stated, batch.layout.scored).items():
        run = batch.layout.scored[name]
        wanted, own = [batch.size, *run.shape], found[:, run.variables]
        if not isinstance(classes, Tensor) or list(classes.shape) != wanted:
            raise Error(f"`start` of `{name}`: expected class indices of shape {wanted}")
        own[:] = read(classes).reshape(own.shape)
    return found


def first_worlds(cohort: Cohort, start: Start, stated: Ints, generator: Generator | None) -> Ints:
    """Return a world for each sample, `[samples, variables]`."""
    inference, scores = cohort.inference, cohort.log_weights
    if start.is_default:
        return top_classes(inference.column_starts, scores)
    inputs = inference.question.goals.program.inputs
    classes = np.full(cohort.is_observed.shape, UNKNOWN, np.int32)
    classes[:, : inference.input_count] = stated[cohort.rows[:, None], cohort.slots]
    is_open, is_held = np.zeros(classes.shape, np.bool_), np.zeros(classes.shape, np.bool_)
    for name, run in inference.variables.items():
        declared, own = inputs[name], classes[:, run]
        if ((own != UNKNOWN) & ((own < 0) | (own >= declared.width))).any():
            expected = f"expected class indices from 0 to {declared.width - 1}"
            raise Error(f"`start` of `{name}`: {expected}")
        if declared.kind == "reasoned":
            is_open[:, run] = own == UNKNOWN
        is_held[:, run] = ~is_open[:, run] & (declared.kind != "learned")
    if start.is_drawn and ((classes == UNKNOWN) & ~is_open).any():
        scores = scores - np.log(-np.log(uniform(scores.shape, generator).clip(1e-300)))
    tops = top_classes(inference.column_starts, scores)
    worlds = np.where((classes == UNKNOWN) | cohort.is_observed, tops, classes)
    if not is_open.any():
        return worlds
    held = _holding(inference.column_starts, cohort.log_weights, worlds, is_held)
    completed, exists = inference.worlds.best(held, cohort.numbers)
    return np.where(exists[:, None], completed, worlds)


def _holding(starts: Ints, log_weights: Floats, worlds: Ints, is_held: Flags) -> Floats:
    """Return weights under which the held variables can take only the class that they have."""
    variables = np.arange(len(starts) - 1).repeat(np.diff(starts))
    is_own = (worlds + starts[:-1])[:, variables] == np.arange(starts[-1])
    return np.where(is_own | ~is_held[:, variables], log_weights, -math.inf)
