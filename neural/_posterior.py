"""The distribution over worlds, given an answer and the evidence."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import Error, Proof
from .._calls.parts import Circuits
from .._calls.reading import known_classes
from .._core.hidden import owner_of
from .._diagnostics import require_count
from .._inference.explain import Note, explain
from .._inference.protocol import Ability, Numbers
from .._inference.table import require
from .._kernels import worlds
from .._values import Row, to_python
from ._backends.numba import NumbaBackend
from ._backends.torch.backend import TorchBackend
from ._batch import Batch
from ._eager import eager
from ._group import Group
from ._tensors import Tensors


class Posterior:
    """What `Answers.given` returns. Its dicts hold each input that a network scores."""

    __module__ = "ruleengine.neural"

    def __init__(self, batch: Batch, numbers: Numbers) -> None:
        self._batch, self._numbers = batch, numbers

    def _parts(self) -> Iterator[tuple[Group, Numbers]]:
        return self._batch.by_group(self._numbers)

    def _circuits(self, what: str) -> Circuits:
        for inference in () if self._batch.circuits else self._batch.inferences:
            require(type(inference), Ability.POSTERIOR, what)
        assert self._batch.circuits
        return self._batch.circuits

    @property
    def keys(self) -> dict[str, list[list[tuple[Any, ...]]]]:
        """Each sample's keys, for each input with an `any` index, in the order of its tensors."""
        call, scored = self._batch.call, self._batch.layout.scored
        keyed = [name for name, run in scored.items() if run.declared.key_types]
        return {name: [list(to_python(own)) for own in call.keys(name)] for name in keyed}

    @property
    @eager
    @torch.no_grad()
    def feasible(self) -> Tensor:
        """Whether any world fits, `[batch]`."""
        batch = self._batch
        if batch.circuits:
            return batch.finished(batch.log_values(self._numbers) > -math.inf)
        return batch.joined([group.feasible(numbers) for group, numbers in self._parts()])

    @property
    @eager
    def marginals(self) -> dict[str, Tensor]:
        """Probabilities shaped as the logits, and differentiable; 0 where padded or infeasible."""
        batch = self._batch
        flows = batch.backend.marginals(self._circuits("`marginals`"), self._numbers)
        if isinstance(self._numbers, Tensor):
            flows = batch.spoilt_by(self._numbers[:, None], flows)
        return batch.layout.by_class(batch.finished(flows))

    @eager
    def mode(self) -> dict[str, Tensor]:
        """Return the most probable world as class indices; -100 where padded or infeasible."""
        batch = self._batch
        if batch.circuits:
            worlds = batch.backend.mode(batch.circuits, self._numbers)
            return batch.layout.by_index(batch.finished(worlds))
        batch.refuse_mistakes()
        found = [group.mode(numbers)[None] for group, numbers in self._parts()]
        return {name: classes[0] for name, classes in batch.as_classes(found).items()}

    @eager
    def log_prob(self, **classes: Any) -> Tensor:
        """Return the log probability of these classes, `[batch]`; differentiable.

        Each keyword is an input, with class indices shaped as in `mode()`. -100 is summed out.
        """
        batch = self._batch
        for inference in batch.inferences:
            require(type(inference), Ability.EVIDENCE, "`Posterior.log_prob`")
        stated = known_classes(Tensors(), batch.call, classes, "log_prob")
        narrowed = batch.observing(stated, "log_prob") if stated else batch
        joint, total = narrowed.log_values(self._numbers), batch.log_values(self._numbers)
        return narrowed.finished((joint - total).masked_fill(joint.isneginf(), -math.inf))

    @eager
    def top(self, count: int) -> tuple[dict[str, Tensor], Tensor]:
        """Return the most probable worlds, shaped as `sample` does, and their log probabilities.

        Those are `[count, batch]`, the best first. Past the last world come -100 and -inf.
        """
        require_count("count", count)
        self._batch.refuse_mistakes()
        found, scores = [], []
        for group, numbers in self._parts():
            evaluation, backend = group.posterior("`top`"), group.backend
            roots = evaluation.slots[backend.on_host(numbers)]
            best = worlds.best_worlds(evaluation.circuit, backend.log_weights(), roots, int(count))
            found.append(classes := backend.on_device(best))
            columns = classes.clamp(min=0) + backend.on_device(evaluation.column_starts[:-1])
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
        found = [
            group.backend.draws(group.posterior("`sample`"), numbers, count, generator)
            for group, numbers in self._parts()
        ]
        return self._batch.as_classes(found)

    @eager
    def entropy(self) -> Tensor:
        """Return the entropy over worlds in nats, `[batch]`; differentiable; 0 where infeasible."""
        circuits, backend = self._circuits("`entropy`"), self._batch.backend
        if isinstance(backend, NumbaBackend):
            # The two terms below nearly cancel, so they need double precision.
            allowed = None if backend.allowed is None else backend.allowed.cpu()
            backend = backend.with_logits(backend.logits.cpu().double(), allowed)
        total = self._batch.spoilt_by(self._numbers, backend.log_values(circuits, self._numbers))
        log_weights = TorchBackend.like(backend).weights().T.nan_to_num(neginf=0.0)
        expected = (backend.marginals(circuits, self._numbers) * log_weights).sum(1)
        found = (total - expected).masked_fill(total.isneginf(), 0.0).clamp(min=0.0)
        return self._batch.finished(found.to(self._batch.dtype).to(self._batch.layout.device))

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
        self._batch.refuse_mistakes()
        group, numbers = next(p for p in self._parts() if sample % size in p[0].own(range(size)))
        row = group.own(range(size)).index(sample % size)
        weights, number = group.backend.log_weights()[row], int(group.backend.on_host(numbers)[row])
        own_note, spelling = _in_own_terms(self._batch, sample % size, note)
        proofs = explain(group.inference, weights, number, own_note, spelling)
        output = self._batch.goals.output
        if proofs is None:
            cause = "no world derives its answer"
            raise Error(f"sample {sample} has no proof: {cause}; see `feasible`")
        return proofs[0] if proofs else Proof(f"\\+ {output and output.predicate.name}", None)


def _in_own_terms(
    batch: Batch, sample: int, note: Note | None
) -> tuple[Note | None, Callable[[Row], Row]]:
    """Return a note and a spelling for a question that the sample may share with others."""
    renaming, with_numbers = batch.part_of(sample).renaming, batch.call.spelling(sample)

    def own_note(name: str, position: int) -> str:
        if note is None or (own := owner_of(name) or name) not in batch.call.program.inputs:
            return ""
        return note(own, renaming.places[name][position] if name in renaming.places else position)

    return own_note, lambda row: with_numbers(renaming.own(row))
