"""A batch on the host, parted by ground program, as the losses that search for a world need it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._calls.batch import UNKNOWN
from ..._ground.arrays import Floats, Ints
from ..._inference.protocol import Inference, Numbers
from ..._kernels import evaluator, scalar
from ..._kernels.jit import Flags
from .._backends.host import read
from .._batch import Batch
from .decoder import World


class Cohort(NamedTuple):
    """The samples that share an inference, whatever their names and the order of their keys."""

    inference: Inference
    rows: Ints  # their places in the batch
    numbers: Ints  # of their labels' roots
    columns: Ints  # [samples, columns]: where the inference's own stand in the batch's logits
    slots: Ints  # [samples, variables]: the same for the inputs' variables
    log_weights: Floats  # [samples, columns], with -inf where `observed` rules a class out
    is_observed: Flags  # [samples, variables]


def cohorts_of(batch: Batch, numbers: Numbers) -> list[Cohort]:
    batch.refuse_mistakes()
    backend = batch.backend
    numbers, logits = backend.on_host(numbers), backend.doubles()
    allowed = None
    if backend.allowed is not None:
        allowed = np.broadcast_to(read(backend.allowed), logits.shape)
    samples: dict[Inference, list[int]] = {inference: [] for inference in batch.inferences}
    for row in range(batch.size):
        samples[batch.part_of(row).inference].append(row)
    found = []
    for inference, own in samples.items():
        starts, rows = inference.column_starts, np.array(own, np.int32)
        columns = np.array([batch.part_of(row).columns for row in own], np.int32)
        columns = columns.reshape(len(own), starts[-1])
        cells, is_observed = (rows[:, None], columns), np.zeros((len(own), len(starts) - 1), bool)
        flags = evaluator.ALL_ALLOWED
        if allowed is not None and columns.size:
            flags = allowed[cells]
            is_observed = np.logical_or.reduceat(~flags, starts[:-1], axis=1)
        weights = scalar.all_log_weights(starts, logits[cells], flags)
        slots = batch.layout.column_starts.searchsorted(columns[:, starts[: inference.input_count]])
        places = slots.astype(np.int32)
        found.append(Cohort(inference, rows, numbers[rows], columns, places, weights, is_observed))
    return found


def as_classes(batch: Batch, cohorts: Sequence[Cohort], worlds: Sequence[Ints]) -> World:
    """Turn each cohort's worlds `[draws, samples, variables]` into `[draws, batch, ...]`."""
    layout, draws = batch.layout, len(worlds[0])
    every = np.full((draws, batch.size, len(layout.column_starts) - 1), UNKNOWN)
    for cohort, own in zip(cohorts, worlds, strict=True):
        every[:, cohort.rows[:, None], cohort.slots] = own[..., : cohort.inference.input_count]
    classes = batch.backend.on_device(every)
    return {
        name: classes[..., run.variables].reshape(draws, batch.size, *run.shape)
        for name, run in layout.scored.items()
    }
