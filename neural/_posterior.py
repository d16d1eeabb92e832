"""The distribution over worlds, given an answer and the evidence."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from .. import Error, Proof
from .._engine.plugin import Note, Numbers, explain, require_count
from ._backends.numba import NumbaBackend
from ._batch import Batch, Group
from ._eager import eager


class Posterior:
    """What `Answers.given` returns. Its dicts hold each input that a network scores."""

    __module__ = "ruleengine.neural"

    def __init__(self, batch: Batch, numbers: list[Numbers]) -> None:
        self._batch, self._numbers = batch, numbers

    def _parts(self) -> Iterator[tuple[Group, Numbers]]:
        return zip(self._batch.groups, self._numbers, strict=True)

    @property
    @eager
    @torch.no_grad()
    def feasible(self) -> Tensor:
        """Whether any world fits, `[batch]`."""
        return self._batch.joined([group.feasible(numbers) for group, numbers in self._parts()])

    @property
    @eager
    def marginals(self) -> dict[str, Tensor]:
        """Probabilities shaped as the logits, and differentiable; 0 where padded or infeasible."""
        batch = self._batch
        flows = [
            (g.inference, g.backend.marginals(g.posterior("`marginals`"), n))
            for g, n in self._parts()
        ]
        found = {}
        for name in batch.scored:
            declared = batch.goals.program.inputs[name]
            parts = [f[:, i.columns(name)].unflatten(1, (-1, declared.width)) for i, f in flows]
            padded = batch.padded(name, parts, 0.0)
            found[name] = padded[..., 1] if declared.classes is None else padded
        return found

    @eager
    def mode(self) -> dict[str, Tensor]:
        """Return the most probable world as class indices; -100 where padded or infeasible."""
        worlds = [group.mode(numbers) for group, numbers in self._parts()]
        return {name: classes[0] for name, classes in self._batch.as_classes(worlds).items()}

    @eager
    def sample(self, count: int, *, generator: torch.Generator | None = None) -> dict[str, Tensor]:
        """Return exact, independent draws, shaped as `mode()` after a first axis of `count`."""
        require_count("count", count)
        parts, draws = self._parts(), (count, generator)
        worlds = [g.backend.worlds(g.posterior("`sample`"), n, draws) for g, n in parts]
        return self._batch.as_classes(worlds)

    @eager
    def entropy(self) -> Tensor:
        """Return the entropy over worlds in nats, `[batch]`; differentiable; 0 where infeasible."""
        parts = []
        for group, numbers in self._parts():
            circuit, backend = group.posterior("`entropy`"), group.backend
            if isinstance(backend, NumbaBackend):
                # The two terms below nearly cancel, so they need double precision.
                allowed = None if backend.allowed is None else backend.allowed.cpu()
                group = group.with_backend(logits=backend.logits.cpu().double(), allowed=allowed)
            total = group.log_values(numbers[:, None]).squeeze(1)
            log_weights = group.log_weights().nan_to_num(neginf=0.0)
            expected = (group.backend.marginals(circuit, numbers) * log_weights).sum(1)
            parts.append((total - expected).masked_fill(total.isneginf(), 0.0).clamp(min=0.0))
        return self._batch.joined(parts).to(backend.logits.device)

    @eager
    def explain(self, sample: int, *, note: Note | None = None) -> Proof:
        """Return the proof of one sample's answer in its most probable world.

        Args:
            note: Returns a remark to print beside an input's atom, such as the words that it was
                read from. It gets the input's name and the index's position, counted row by row.
        """
        size = self._batch.size
        if not isinstance(sample, int | np.integer) or not -size <= sample < size:
            raise Error(f"expected a sample's position from 0 to {size - 1}, got {sample!r}")
        group, numbers = next(p for p in self._parts() if sample % size in p[0].own(range(size)))
        row = group.own(range(size)).index(sample % size)
        weights, number = group.backend.log_weights()[row], int(numbers[row])
        proofs, output = explain(group.inference, weights, number, note), self._batch.goals.output
        if proofs is None:
            cause = "no world derives its answer"
            raise Error(f"sample {sample} has no proof: {cause}; see `feasible`")
        return proofs[0] if proofs else Proof(f"\\+ {output and output.predicate.name}", None)
