"""The Metropolis-Hastings chains of the samples that share a ground program."""

import math
from collections.abc import Container
from typing import NamedTuple

import numpy as np
from torch import Generator

from ..._calls.batch import UNKNOWN
from ..._calls.parts import exact_circuit
from ..._circuit.circuit import ZERO
from ..._ground.arrays import Floats, Ints
from ..._inference.protocol import UNDERIVABLE
from ..._kernels import evaluator, search, worlds
from .._backends.protocol import uniform
from .cohorts import Cohort
from .start import Start

_ANY_LENGTH = -1


class ChainSettings(NamedTuple):
    """As `BackSearch` describes them."""

    steps: int
    draws: int
    proposal: str
    shortcut: bool


class Chains:
    """No proposal depends on the state, so all are drawn at once.

    Attributes:
        worlds: The first world and then the proposals, `[1 + steps * draws, samples, variables]`.
        log_q: The log probability of proposing each, which is -inf where it is empty.
        stays: Whether every chain ends at its first world, whatever the scores.
    """

    def __init__(
        self,
        settings: ChainSettings,
        cohort: Cohort,
        first: Ints,
        start: Start,
        generator: Generator | None,
    ) -> None:
        self.steps, self.generator = settings.steps, generator
        self.inference = inference = cohort.inference
        self.numbers = numbers = cohort.numbers
        self.log_weights, self.circuit = cohort.log_weights, exact_circuit(inference)
        self.starts = inference.column_starts
        self.by_circuit = settings.proposal == "circuit" and self.circuit is not None
        is_possible = self._log_p(first) > -math.inf
        self.holds = inference.worlds.hold(first[None], numbers)[0] & is_possible
        wanted = np.where(self.holds & settings.shortcut, np.int32(UNDERIVABLE), numbers)
        propose = self._from_circuit if self.by_circuit else self._from_rules
        proposals, chances = propose(wanted, settings.steps * settings.draws)
        self.lengths = np.full(len(first), _ANY_LENGTH)
        if start.fixes_length:
            self.lengths = self._own_lengths(first)
            is_free = self.lengths == _ANY_LENGTH
            chances[~is_free & (self._lengths(proposals, numbers) != self.lengths)] = -math.inf
        # The paper's chain always leaves the network's most probable world.
        log_q = np.full(len(first), -math.inf) if start.is_default else self._chance_of(first)
        self.log_q = np.concatenate([log_q[None], chances])
        self.stays = bool((self.holds & settings.shortcut).all())
        # An empty proposal repeats the first z, so that a decoder sees only real classes.
        proposals = np.where((chances == -math.inf)[..., None], first, proposals)
        self.worlds: Ints = np.concatenate([first[None], proposals])

    def _from_circuit(self, numbers: Ints, count: int) -> tuple[Ints, Floats]:
        """Walk down the circuit by its model counts, among the classes that are possible."""
        level = np.where(self.log_weights > -math.inf, 0.0, -math.inf)
        dice = uniform((count, len(numbers), len(self.starts) - 1, 2), self.generator)
        assert self.circuit
        roots = self.circuit.slots[numbers]
        found = worlds.walk_down(self.circuit.circuit, level, evaluator.ALL_ALLOWED, roots, dice)
        return found, np.where((found < 0).any(-1) | (roots == ZERO), -math.inf, 0.0)

    def _from_rules(self, numbers: Ints, count: int) -> tuple[Ints, Floats]:
        inference = self.inference
        seed, goals = int(uniform((1,), self.generator)[0] * 2**32), self._goals(numbers)
        found, chances = search.propose_by_rules(
            inference.rules, self.starts, self.log_weights, goals, count, seed
        )
        # Evidence and the negation of a derived atom are not searched for, only checked.
        chances[~inference.worlds.hold(found, numbers)] = -math.inf
        return found, chances

    def _goals(self, numbers: Ints) -> Ints:
        goals: Ints = self.inference.rule_worlds.literals[numbers]
        return goals

    def _chance_of(self, first: Ints) -> Floats:
        log_q = np.zeros(len(first))
        if not self.by_circuit:
            holding = np.where(self.holds[:, None], first, np.int32(UNKNOWN))
            rules, goals = self.inference.rules, self._goals(self.numbers)
            log_q = search.proposal_chance(rules, self.starts, self.log_weights, holding, goals)
        return np.where(self.holds, log_q, -math.inf)

    def _own_lengths(self, first: Ints) -> Ints:
        """Return the length of each world's proof of its label, or else of its first answer."""
        inference, numbers = self.inference, self.numbers.copy()
        has_answer = self.holds.copy()
        for number in range(1, len(inference.answers) + 1):
            if has_answer.all():
                break
            fits = inference.worlds.hold(first[None], np.full_like(numbers, number))[0]
            numbers[fits & ~has_answer] = number
            has_answer |= fits
        return np.where(has_answer, self._lengths(first[None], numbers)[0], _ANY_LENGTH)

    def _lengths(self, found: Ints, numbers: Ints) -> Ints:
        """Count the variables that each proof uses, `[draws, samples]`."""
        draws, samples, variables = found.shape
        goals = np.tile(self._goals(numbers), draws)[:, None]
        flat = found.reshape(draws * samples, variables)
        _, used = search.trace(self.inference.rules, flat, goals)
        counts: Ints = used.sum(1).reshape(draws, samples)
        return counts

    def _log_p(self, classes: Ints, variables: slice | list[int] = slice(None)) -> Floats:
        columns = (classes + self.starts[:-1])[..., variables]
        total: Floats = self.log_weights[np.arange(len(self.numbers))[:, None], columns].sum(-1)
        return total

    def log_p(self, without: Container[str] = ()) -> Floats:
        """Return the log probability of each of `worlds`, apart from some inputs' variables."""
        counts = np.ones(len(self.starts) - 1, np.bool_)
        for name, run in self.inference.variables.items():
            counts[run] = name not in without
        return self._log_p(self.worlds, np.flatnonzero(counts).tolist())

    def run(self, log_p: Floats) -> Ints:
        """Return the world at which each chain ends."""
        dice = uniform((self.steps, len(self.numbers), 2), self.generator)
        ends = search.run_chains(np.ascontiguousarray(log_p), self.log_q, dice, self.by_circuit)
        found: Ints = self.worlds[ends.clip(min=0), np.arange(len(ends))]
        # Every proposal was a dead end, or there is no world at all.
        found[lost := (ends < 0) & ~self.holds] = UNKNOWN
        lost &= self.lengths == _ANY_LENGTH
        if self.circuit and lost.any():
            wanted = np.where(lost, self.numbers, np.int32(UNDERIVABLE))
            found[lost] = self._from_circuit(wanted, 1)[0][0, lost]
        return found
