"""WS-NeSyL's sampler: Metropolis-Hastings over the worlds that derive an answer."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import Error
from ..._engine.plugin import (
    UNDERIVABLE,
    UNKNOWN,
    ZERO,
    Ability,
    Floats,
    Ints,
    Numbers,
    arrays,
    evaluator,
    ints,
    require_count,
    require_one_of,
    search,
    top_classes,
    worlds,
)
from .._answers import Answers
from .._backends.host import doubles, read
from .._backends.protocol import uniform
from .._batch import Batch
from .._eager import eager
from .._group import Group
from .terms import batch_of

Score = Callable[[dict[str, Tensor]], Tensor]


@dataclass(frozen=True)
class BackSearch:
    """Finds, for each sample, a world z that derives its label y and that the network finds likely.

    Attributes:
        steps: Metropolis-Hastings steps.
        draws: Proposals in each step.
        proposal: `"circuit"` draws uniformly from the worlds that derive y, and its chain tends
            to the posterior. `"rules"` picks a rule instance at each head, as the paper does; its
            chain tends to the posterior only with `draws=1` and one proof for each world.
            It needs no circuit, so it is the proposal wherever the inference has none.
        shortcut: Return the first z at once if it derives y. That is no posterior draw.
    """

    __module__ = "ruleengine.neural"

    steps: int = 10
    draws: int = 5
    proposal: str = "circuit"
    shortcut: bool = True

    def __post_init__(self) -> None:
        require_count("steps", self.steps)
        require_count("draws", self.draws)
        require_one_of("proposal", self.proposal, ("circuit", "rules"))

    @eager
    def __call__(
        self,
        answers: Answers,
        y: Any,
        *,
        generator: torch.Generator | None = None,
        start: Mapping[str, Tensor] | None = None,
        score: Score | None = None,
    ) -> dict[str, Tensor]:
        """Return z, shaped as `Posterior.mode()`: -100 where padded or where none was found.

        Args:
            start: The first z, instead of the most probable classes. The chain leaves one that
                does not derive y at its first proposal.
            score: Gives log p(z|x) `[draws, batch]` for `{name: [draws, batch, n]}`, instead of
                the logits. It is called once, with the first z and every proposal.
        """
        batch = batch_of(answers, y)
        ends = self._worlds(batch, batch.numbers(y), generator, start, score)
        found = _as_classes(batch, [each[None] for each in ends])
        return {name: classes[0] for name, classes in found.items()}

    @torch.no_grad()
    def _worlds(
        self,
        batch: Batch,
        numbers: Numbers,
        generator: torch.Generator | None,
        start: Mapping[str, Tensor] | None = None,
        score: Score | None = None,
    ) -> list[Ints]:
        batch.refuse_mistakes()
        first = arrays.named_arrays("start", start, batch.layout.scored)
        for name, classes in first.items():
            wanted = batch.inputs[name].shape[: 1 + len(batch.goals.program.inputs[name].axes)]
            if not isinstance(classes, Tensor) or classes.shape != wanted:
                raise Error(f"`start` of `{name}`: expected class indices of shape {list(wanted)}")
        chains = [
            _Chains(self, group, group.backend.on_host(own), _own(batch, group, first), generator)
            for group, own in batch.by_group(numbers)
        ]
        if score is None:
            return [chain.run(chain.log_p()) for chain in chains]
        scores = score(_as_classes(batch, [chain.worlds for chain in chains]))
        wanted = torch.Size([1 + self.steps * self.draws, batch.size])
        if not isinstance(scores, Tensor) or scores.shape != wanted or scores.isnan().any():
            raise Error(f"expected `score` to return log probabilities of shape {list(wanted)}")
        logs = doubles(scores.cpu().double())
        return [
            chain.run(logs[:, chain.group.own(range(batch.size))] + chain.log_p(choices_only=True))
            for chain in chains
        ]


def _as_classes(batch: Batch, found: list[Ints]) -> dict[str, Tensor]:
    return batch.as_classes(
        [g.backend.on_device(w) for g, w in zip(batch.groups, found, strict=True)]
    )


def _own(batch: Batch, group: Group, classes: Mapping[str, Tensor]) -> dict[str, Ints]:
    """Return a group's part of some classes, in the order of its variables."""
    places, found = batch.part_of(group.rows[0] if group.rows else 0).renaming.places, {}
    for name, stated in classes.items():
        own = ints(read(arrays.cropped(stated, group.rows, group.inference.shapes[name])))
        found[name] = own[:, places[name]] if name in places else own
    return found


class _Chains:
    """The chains of one group. No proposal depends on the state, so all are drawn at once."""

    def __init__(
        self,
        settings: BackSearch,
        group: Group,
        numbers: Ints,
        start: Mapping[str, Ints],
        generator: torch.Generator | None,
    ) -> None:
        self.settings, self.group, self.generator = settings, group, generator
        inference = group.inference
        self.numbers, self.log_weights = numbers, group.backend.log_weights()
        self.starts = starts = inference.column_starts
        self.has_circuit = Ability.POSTERIOR in inference.abilities
        self.by_circuit = settings.proposal == "circuit" and self.has_circuit
        first = self._first_world(start)
        self.holds = inference.worlds.hold(first[None], numbers)[0] & (
            self._log_p(first) > -math.inf
        )
        wanted = np.where(self.holds & settings.shortcut, np.int32(UNDERIVABLE), numbers)
        count = settings.steps * settings.draws
        log_q = np.zeros(len(first))
        if self.by_circuit:
            proposals = self._uniform(wanted, count)
            is_empty = (proposals < 0).any(-1) | (
                group.posterior("back search").slots[wanted] == ZERO
            )
            chances = np.where(is_empty, -math.inf, 0.0)
        else:
            rules, goals = inference.rules, inference.rule_worlds.literals[wanted]
            seed = int(uniform((1,), generator)[0] * 2**32)
            proposals, chances = search.propose_by_rules(
                rules, starts, self.log_weights, goals, count, seed
            )
            # Evidence and the negation of a derived atom are not searched for, only checked.
            chances[~inference.worlds.hold(proposals, wanted)] = -math.inf
            if start:
                holding = np.where(self.holds[:, None], first, np.int32(UNKNOWN))
                log_q = search.proposal_chance(rules, starts, self.log_weights, holding, goals)
        log_q[~self.holds | (not start)] = -math.inf
        self.log_q = np.concatenate([log_q[None], chances])
        # An empty proposal repeats the first z, so that `score` sees only real classes.
        proposals = np.where((chances == -math.inf)[..., None], first, proposals)
        self.worlds: Ints = np.concatenate([first[None], proposals])

    def _first_world(self, start: Mapping[str, Ints]) -> Ints:
        inference, world = self.group.inference, top_classes(self.starts, self.log_weights)
        for name, classes in start.items():
            run = world[:, inference.variables[name]]
            stated = classes.reshape(run.shape)
            width = inference.question.goals.program.inputs[name].width
            if ((stated >= width) | ((stated < 0) & (stated != UNKNOWN))).any():
                raise Error(f"`start` of `{name}`: expected class indices from 0 to {width - 1}")
            run[:] = np.where(stated == UNKNOWN, run, stated)
        return world

    def _uniform(self, numbers: Ints, count: int) -> Ints:
        """Walk down the circuit by its model counts, among the classes that are possible."""
        level = np.where(self.log_weights > -math.inf, 0.0, -math.inf)
        dice = uniform((count, len(numbers), len(self.starts) - 1, 2), self.generator)
        posterior = self.group.posterior("back search")
        roots = posterior.slots[numbers]
        return worlds.walk_down(posterior.circuit, level, evaluator.ALL_ALLOWED, roots, dice)

    def _log_p(self, classes: Ints, variables: slice | list[int] = slice(None)) -> Floats:
        columns = (classes + self.starts[:-1])[..., variables]
        total: Floats = self.log_weights[np.arange(len(self.numbers))[:, None], columns].sum(-1)
        return total

    def log_p(self, choices_only: bool = False) -> Floats:
        """With `choices_only`, count just the variables that no network scores."""
        inference, every = self.group.inference, list(range(len(self.starts) - 1))
        kinds, own = inference.question.goals.program.inputs, every[inference.input_count :]
        for name, run in inference.variables.items():
            if kinds[name].kind == "learned":
                own += every[run]
        return self._log_p(self.worlds, own if choices_only else slice(None))

    def run(self, log_p: Floats) -> Ints:
        dice = uniform((self.settings.steps, len(self.numbers), 2), self.generator)
        ends = search.run_chains(np.ascontiguousarray(log_p), self.log_q, dice, self.by_circuit)
        found: Ints = self.worlds[ends.clip(min=0), np.arange(len(ends))]
        # Every proposal was a dead end, or there is no world at all.
        found[lost := (ends < 0) & ~self.holds] = UNKNOWN
        if self.has_circuit and lost.any():
            wanted = np.where(lost, self.numbers, np.int32(UNDERIVABLE))
            found[lost] = self._uniform(wanted, 1)[0, lost]
        return found
