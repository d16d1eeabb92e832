"""The distribution over worlds, given an answer and the evidence."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import Error, Proof
from .._engine.plugin import Ability, Note, Numbers, explain, require, require_count, worlds
from ._backends.numba import NumbaBackend
from ._batch import Batch, Group
from ._eager import eager
from ._inputs import allowed_columns, checked_observations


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
        found = [group.mode(numbers) for group, numbers in self._parts()]
        return {name: classes[0] for name, classes in self._batch.as_classes(found).items()}

    @eager
    def log_prob(self, **classes: Any) -> Tensor:
        """Return the log probability of these classes, `[batch]`; differentiable.

        Each keyword is an input, with class indices shaped as in `mode()`. -100 is summed out.
        """
        batch, parts = self._batch, []
        stated = checked_observations(batch.goals, batch.inputs, classes, "log_prob")
        for group, numbers in self._parts():
            inference, rows, backend = group
            require(type(inference), Ability.EVIDENCE, "`Posterior.log_prob`")
            allowed = allowed_columns(inference, rows, stated, backend.logits)
            if allowed is not None and backend.allowed is not None:
                allowed &= backend.allowed
            narrowed = group if allowed is None else group.with_backend(allowed=allowed)
            joint, total = (each.log_values(numbers[:, None])[:, 0] for each in (narrowed, group))
            parts.append((joint - total).masked_fill(joint.isneginf(), -math.inf))
        return batch.joined(parts)

    @eager
    def top(self, count: int) -> tuple[dict[str, Tensor], Tensor]:
        """Return the most probable worlds, shaped as `sample` does, and their log probabilities.

        Those are `[count, batch]`, the best first. Past the last world come -100 and -inf.
        """
        require_count("count", count)
        found, scores = [], []
        for group, numbers in self._parts():
            evaluation, backend = group.posterior("`top`"), group.backend
            roots = evaluation.slots[backend.on_host(numbers)]
            best = worlds.best_worlds(evaluation.circuit, backend.log_weights(), roots, int(count))
            found.append(classes := backend.on_device(best))
            columns = classes.clamp(min=0) + backend.on_device(backend.column_starts[:-1])
            joint = group.log_weights().expand(count, -1, -1).gather(2, columns).sum(2).T
            total = group.log_values(numbers[:, None])
            is_past = (classes < 0).any(2).T | total.isneginf()
            is_past[:, 1:] |= classes.shape[2] == 0  # without variables there is one world
            scores.append((joint - total).masked_fill(is_past, -math.inf))
        return self._batch.as_classes(found), self._batch.joined(scores).T

    @eager
    def sample(self, count: int, *, generator: torch.Generator | None = None) -> dict[str, Tensor]:
        """Return exact, independent draws, shaped as `mode()` after a first axis of `count`."""
        require_count("count", count)
        parts, draws = self._parts(), (count, generator)
        found = [g.backend.worlds(g.posterior("`sample`"), n, draws) for g, n in parts]
        return self._batch.as_classes(found)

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
