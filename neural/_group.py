"""The samples of a batch that ask one question, for the work that is done question by question."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .._calls.parts import Part, exact_circuit
from .._circuit.circuit import side_by_side
from .._inference.protocol import (
    UNDERIVABLE,
    Ability,
    Gives,
    Inference,
    Numbers,
    SemiringCircuit,
    WithCircuit,
)
from .._inference.table import require
from .._kernels import evaluator
from .._kernels.placed import Placed
from ._backends.kernels import through
from ._backends.matrix import Matrix
from ._backends.numba import NumbaBackend
from ._backends.protocol import Backend
from ._backends.torch.backend import TorchBackend


class Group(NamedTuple):
    inference: Inference
    rows: list[int] | None  # the samples' places in the batch; None for all
    backend: Backend  # with just the question's own columns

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
        fixed = self.backend.with_logits(self.backend.logits.where(allowed, -math.inf), None)
        softmax = TorchBackend.like(self.backend).softmax
        ruled_out = softmax.by_variable((~allowed).T.float())
        is_observed = (ruled_out[softmax.variable] > 0).T & allowed
        log_observed = self.log_weights().where(is_observed, 0.0).sum(1, keepdim=True)
        return self._replace(backend=fixed), log_observed

    def posterior(self, what: str) -> SemiringCircuit:
        """Return the smooth circuit of whole worlds, or refuse `what` for the lack of one."""
        require(type(self.inference), Ability.POSTERIOR, what)
        evaluation = exact_circuit(self.inference)
        assert evaluation
        return evaluation

    def mode(self, numbers: Numbers) -> Tensor:
        """Return the most probable world under each root, `[samples, variables]`."""
        inference, _, backend = self
        if Ability.POSTERIOR in inference.abilities:
            return backend.mode(self.posterior("`mode`"), numbers)
        worlds, _ = inference.worlds.best(backend.log_weights(), backend.on_host(numbers))
        return backend.on_device(worlds)

    def feasible(self, numbers: Numbers) -> Tensor:
        inference, _, backend = self
        found = self.log_values(numbers[:, None]).squeeze(1) > -math.inf
        if inference.zero_means_impossible:
            return found
        # A drawn world is a witness, but a score is not.
        level = np.where(backend.log_weights() > -math.inf, 0.0, -math.inf)
        verdicts = found.numpy(force=True) & (inference.gives is Gives.ESTIMATE)
        wanted = backend.on_host(numbers)[~verdicts]
        verdicts[~verdicts] = inference.worlds.best(level[~verdicts], wanted)[1]
        return backend.on_device(verdicts).bool()

    def log_weights(self) -> Tensor:
        """Return the log probability of every column, with gradients."""
        return TorchBackend.like(self.backend).weights().T


def scores_by_address(parts: Sequence[Part], backend: Backend, numbers: Numbers) -> Tensor | None:
    """Give every sample its fuzzy scores in one kernel call, or return None if that cannot be."""
    if len(parts) == 1 or type(backend) is not NumbaBackend or backend.allowed is not None:
        return None
    placed = []
    for part in parts:
        if not (isinstance(part.inference, WithCircuit) and part.inference.joins_circuits):
            return None
        placed.append(part.inference.derived(_placed))
    pairs = evaluator.PairsEvaluator(placed, [part.columns for part in parts])
    kernel = partial(pairs, threads=torch.get_num_threads())
    return through(backend.matrix, backend.matrix.array, kernel, backend.on_host(numbers))


def _placed(inference: WithCircuit) -> Placed:
    return Placed.alone(inference.circuit)


def log_values_of(groups: list[Group], numbers: list[Numbers]) -> list[Tensor]:
    inferences = (group.inference for group in groups)
    joinable = [x.evaluation for x in inferences if isinstance(x, WithCircuit) and x.joins_circuits]
    if len(joinable) == len(groups) > 1:
        return _in_one_call(groups, joinable, numbers)
    return list(map(Group.log_values, groups, numbers))


def _in_one_call(
    groups: list[Group], evaluations: list[SemiringCircuit], numbers: list[Numbers]
) -> list[Tensor]:
    """Evaluate the groups' circuits side by side. Row n has the nth sample of every group."""
    fixed, log_observed = zip(*(group.given_observed() for group in groups), strict=True)
    circuits = [each.circuit for each in evaluations]
    height, widths = max(map(len, numbers)), [own.shape[1] for own in numbers]
    blocks, logits, first_root = [], [], 0
    for (_, _, backend), circuit, own in zip(fixed, circuits, numbers, strict=True):
        block = backend.on_device(own) if isinstance(own, Tensor) else torch.from_numpy(own).long()
        block = torch.where(block < 0, UNDERIVABLE, block + first_root)
        first_root, missing = first_root + len(circuit.roots), height - len(own)
        blocks.append(pad(block, [0, 0, 0, missing], value=UNDERIVABLE) if missing else block)
        logits.append(pad(backend.logits, [0, 0, 0, missing]) if missing else backend.logits)
    evaluation = SemiringCircuit(side_by_side(circuits), evaluations[0].semiring)
    backend = type(backend)(evaluation, Matrix.of(torch.cat(logits, 1)))
    parts = backend.log_values(evaluation, torch.cat(blocks, 1)).split(widths, 1)
    return [p[: len(own)] + log for p, own, log in zip(parts, numbers, log_observed, strict=True)]
