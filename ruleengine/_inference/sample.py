"""`sample`: the share of drawn worlds that derive an answer."""

from functools import partial

import numpy as np

from .._core.hidden import DRAWS
from .._diagnostics import Overrun
from .._ground.arrays import Floats, Ints
from .._ground.program import FALSE, GroundProgram
from .._ground.question import Question
from .protocol import Ability, Array, CircuitBackend, Compiled, Gives, Inference, Numbers, Settings
from .ungrounded import Ungrounded, share_errors


class SampleInference(Inference):
    gives = Gives.ESTIMATE
    abilities = frozenset({Ability.EVIDENCE, Ability.NEGATION})
    always_answers = reads_logits = True
    zero_means_impossible = False

    @classmethod
    def of(
        cls,
        question: Question,
        settings: Settings,
        grounded: GroundProgram | None = None,
        compiled: Compiled | None = None,
    ) -> Inference:
        if DRAWS not in dict(question.facts):
            return cls(question, settings, grounded, compiled)
        real = next(each for each in question.goals.program.inputs.values() if each.is_real)
        cause = f"the rules run on each draw of `{real.name}`"
        overrun = Overrun(real.span, "grounding", "atoms", cause, "only compare it with thresholds")
        drawn = Ungrounded(question, settings, overrun)
        drawn.warning = cls.warning
        return drawn

    @classmethod
    def without_grounding(
        cls, question: Question, settings: Settings, overrun: Overrun
    ) -> Inference | None:
        return Ungrounded(question, settings, overrun)

    def prepare(self) -> Compiled:
        return self.prepared([literal != FALSE for literal in self.goal_literals.values()], None)

    def log_values(self, backend: CircuitBackend[Array], numbers: Numbers) -> Array:
        goals = self.rule_worlds.literals[backend.on_host(numbers)]
        return backend.through(partial(self._log_shares, backend.seed), goals)

    def standard_errors(self, backend: CircuitBackend[Array], numbers: Ints) -> Floats:
        goals = self.rule_worlds.literals[np.insert(numbers, 0, 0, axis=1)]
        logs, _ = self._log_shares(backend.seed, backend.log_weights(), goals)
        kept, hits = np.split(np.exp(logs) * self.settings.draws, [1], axis=1)
        is_settled = np.isin(goals[:, 1:], [FALSE, *self.ground.certain])
        return np.where(is_settled, 0.0, share_errors(self.question, hits, kept))

    def _log_shares(
        self, seed: int, logits: Floats, goals: Ints, want: int = 0, *, seeds: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The gradient is the score function's, with the mean of the other draws as a baseline."""
        from .._kernels.words import tally  # here, so that exact queries start without Numba

        draws = self.settings.draws
        states = np.random.SeedSequence(seed).generate_state(2 * len(logits)).view(np.uint64)
        count = partial(tally, self.rule_worlds.program, logits, goals, draws, states)
        if want and seeds is None:
            # With one goal for each sample, its weight can wait until its hits are known.
            hits, with_goals, overall = count(np.ones(goals.shape))
            with_goals, seeds = with_goals / hits.clip(min=1), np.ones(goals.shape)
        else:
            hits, with_goals, overall = count(np.empty((0, 0)))
            if seeds is not None:
                _, with_goals, overall = count(seeds / hits.clip(min=1))
        if seeds is not None:
            baseline = (seeds * (hits > 0)).sum(1, keepdims=True) * overall / draws
            with_goals = (with_goals - baseline) * draws / max(draws - 1, 1)
        with np.errstate(divide="ignore"):
            return np.log(hits / draws), with_goals
