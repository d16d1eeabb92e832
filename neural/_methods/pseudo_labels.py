"""One world z for each sample, taken as its label."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..._ground.arrays import Ints
from ..._inference.protocol import HasColumns
from ..._kernels import search
from .._backends.host import upload
from .._backends.torch.backend import TorchBackend
from .._batch import Batch
from .cohorts import Cohort
from .terms import Terms


class PseudoLabels:
    """Takes each cohort's worlds `[samples, variables]`. Where none was found, all are -100.

    Attributes:
        proofs: For each cohort, the rule that derives each atom of z's proof, `[samples, atoms]`.
        log_weights: The log probability of every column of the batch, with its gradient.
    """

    def __init__(self, batch: Batch, cohorts: Sequence[Cohort], worlds: Sequence[Ints]) -> None:
        self.batch, self.cohorts, self.proofs = batch, cohorts, list[Ints]()
        self._found = np.zeros(batch.size, np.bool_)
        self._counts = np.zeros((batch.size, batch.backend.matrix.width), np.bool_)
        for cohort, own in zip(cohorts, worlds, strict=True):
            self._trace(cohort, own)
        self.log_weights = _log_weights(batch, cohorts)

    def _trace(self, cohort: Cohort, worlds: Ints) -> None:
        inference, goals = cohort.inference, np.empty((len(worlds), 2), np.int32)
        goals[:, 0], goals[:, 1] = inference.literals[cohort.numbers], inference.ground.evidence
        proofs, used = search.trace(inference.rules, worlds, goals)
        self.proofs.append(proofs)
        if worlds.shape[1]:
            self._found[cohort.rows] = worlds[:, 0] >= 0
        else:
            self._found[cohort.rows] = inference.worlds.hold(worlds[None], cohort.numbers)[0]
        # Only the variables that the proof uses count in log p(z), and those that are known.
        samples, variables = np.nonzero((used | cohort.is_observed) & (worlds >= 0))
        columns = inference.column_starts[variables] + worlds[samples, variables]
        self._counts[cohort.rows[samples], cohort.columns[samples, columns]] = True

    def cross_entropy(self) -> Terms:
        device = self.log_weights.device
        log_p = torch.where(upload(self._counts, device, np.bool_), self.log_weights, 0.0).sum(1)
        return -self.batch.finished(log_p), upload(self._found, device, np.bool_)


def _log_weights(batch: Batch, cohorts: Sequence[Cohort]) -> Tensor:
    """The choices' columns are log probabilities already, unless all samples have the same."""
    first, matrix = cohorts[0].inference, batch.backend.matrix
    is_same = (np.array_equal(x.inference.column_starts, first.column_starts) for x in cohorts)
    is_whole = first.column_starts[-1] == matrix.width and all(is_same)
    columns: HasColumns = first if is_whole else batch.layout
    return TorchBackend(columns, matrix).weights().T
