"""One world z for each sample, taken as its label."""

import numpy as np
import torch

from ..._engine.plugin import Ints, Numbers, search
from .._batch import Batch
from .._group import Group
from .start import observed_variables
from .terms import Terms


class PseudoLabels:
    """Worlds `[samples, variables]` with their proofs. Where none was found, all are -100."""

    def __init__(self, group: Group, numbers: Numbers, worlds: Ints) -> None:
        inference, _, backend = self.group = group
        numbers, goals = backend.on_host(numbers), np.empty((len(worlds), 2), np.int32)
        goals[:, 0], goals[:, 1] = inference.literals[numbers], inference.ground.evidence
        self.proofs, used = search.trace(inference.rules, worlds, goals)
        found = (worlds >= 0).all(1)
        if worlds.shape[1] == 0:
            found = inference.worlds.hold(worlds[None], numbers)[0]
        self.found, self.log_weights = backend.on_device(found).bool(), group.log_weights()
        columns = backend.on_device(worlds.clip(min=0) + inference.column_starts[:-1])
        # Only the variables that the proof uses count in log p(z), and those that are known.
        used |= observed_variables(group) & found[:, None]
        chosen = self.log_weights.gather(1, columns)
        self.log_p = torch.where(backend.on_device(used).bool(), chosen, 0.0).sum(1)


def cross_entropy(batch: Batch, labels: list[PseudoLabels]) -> Terms:
    return -batch.joined([z.log_p for z in labels]), batch.joined([z.found for z in labels])
