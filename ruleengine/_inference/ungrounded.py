"""`sample` for a program that is too large to ground: the rules run on each drawn world."""

import copy
import random
from dataclasses import replace
from itertools import pairwise
from typing import NoReturn

import numpy as np

from .._core.hidden import DRAWN, owner_of
from .._diagnostics import Overrun, RulesError
from .._ground.arrays import Floats, Ints, ints
from .._ground.grounder import collector_paused
from .._ground.program import Choice, GroundProgram
from .._ground.question import Question
from .._ground.world import run_world
from .._limits import Limits, work_seconds
from .._lower.disjunctions import distribution
from .._values import Answer, sort_key, to_python
from .protocol import Ability, Array, CircuitBackend, Compiled, Gives, Inference, Numbers, Settings


class Ungrounded(Inference):
    """Its answers are those of one batch's draws. A learnable clause has one variable, which all
    its instances draw from."""

    gives = Gives.ESTIMATE
    abilities = frozenset({Ability.EVIDENCE, Ability.NEGATION})
    zero_means_impossible = is_grounded = False
    reads_logits = True
    holds: Ints  # [samples, draws, roots], with one more root that never holds
    counts: Floats  # [samples, draws, columns]: how often each class was drawn

    def __init__(self, question: Question, settings: Settings, overrun: Overrun) -> None:
        program, self.overrun = question.goals.program, overrun
        places = [n for n, each in enumerate(program.disjunctions) if any(each.learnable)]
        learnable = [program.disjunctions[place] for place in places]
        chances = [distribution(each.weights, each.span) for each in learnable]
        widths = question.input_widths
        self.variable_of = {each: len(widths) + n for n, each in enumerate(learnable)}
        starts = ints(np.cumsum([0, *widths, *map(len, chances)]))
        with np.errstate(divide="ignore"):
            logits = np.log([float(p) for own in chances for p in own])
        super().__init__(question, settings, None, Compiled([], starts, None, logits, places))

    def prepare(self) -> Compiled:
        self._refuse()

    @property
    def ground(self) -> GroundProgram:
        self._refuse()

    def _refuse(self) -> NoReturn:
        cause = f"this needs the whole ground program, but {self.overrun.cause}"
        raise self.overrun._replace(cause=cause).error()

    def for_batch(self, backend: CircuitBackend[Array]) -> Inference:
        drawn, chances = copy.copy(self), self._chances(backend.log_weights())
        draws = self.settings.draws
        drawn.counts = np.zeros((len(chances), draws, chances.shape[1]))
        with collector_paused():
            found = self._draw_all(chances, random.Random(backend.seed), drawn.counts)
        seen = {answer for own in found for world in own for answer in world if answer is not None}
        declared = self.question.goals.declared_answers
        if self.question.exactly is not None:
            declared = [True]
        drawn.answers = sorted(seen, key=sort_key) if declared is None else declared
        drawn.root_numbers = {answer: n for n, answer in enumerate([None, *drawn.answers])}
        drawn.holds = np.zeros((len(found), draws, len(drawn.answers) + 2), np.int8)
        for sample, own in enumerate(found):
            for draw, world in enumerate(own):
                drawn.holds[sample, draw, [drawn.root_numbers[answer] for answer in world]] = 1
        drawn.python_answers, drawn._derived = list(map(to_python, drawn.answers)), {}
        return drawn

    def _chances(self, logits: Floats) -> Floats:
        starts, widths = self.column_starts[:-1], np.diff(self.column_starts)
        if not len(starts):
            return logits
        tops = np.nan_to_num(np.maximum.reduceat(logits, starts, 1), neginf=0.0).repeat(widths, 1)
        odds = np.exp(np.nan_to_num(logits, neginf=-np.inf) - tops)
        totals: Floats = np.add.reduceat(odds, starts, 1).clip(min=1).repeat(widths, 1)
        return np.asarray(odds / totals)

    def _draw_all(
        self, chances: Floats, dice: random.Random, counts: Floats
    ) -> list[list[list[Answer | None]]]:
        """Draw each sample's worlds. All of them together get the time of one grounding."""
        limits, found = self.settings.limits, list[list[list[Answer | None]]]()
        deadline = work_seconds() + limits.seconds
        for own, own_counts in zip(map(np.ndarray.tolist, chances), counts, strict=True):
            found.append([])
            for world_counts in own_counts:
                if (left := deadline - work_seconds()) <= 0:
                    raise self._out_of_time(sum(map(len, found)), len(chances))
                try:
                    world = self._draw(own, dice, world_counts, replace(limits, seconds=left))
                except RulesError as error:
                    if error._overrun and error._overrun.limit == "seconds":
                        raise self._out_of_time(sum(map(len, found)), len(chances)) from None
                    raise
                found[-1].append(world)
        return found

    def _out_of_time(self, done: int, samples: int) -> RulesError:
        cause = (
            "this is too large to ground, and running the rules on each drawn world passed the "
            f"limit of {self.settings.limits.seconds:,} seconds after {done:,} of "
            f"{samples * self.settings.draws:,} worlds"
        )
        advice = "use fewer `draws`, a smaller batch or smaller inputs"
        return self.overrun._replace(limit="seconds", cause=cause, advice=advice).error()

    def _draw(
        self, chances: list[float], dice: random.Random, counts: Floats, limits: Limits
    ) -> list[Answer | None]:
        """Return the answers of one world, and None for its evidence; nothing if that is broken."""
        bounds = list(pairwise(self.column_starts.tolist()))

        def pick(variable: int) -> int:
            low, high = bounds[variable]
            [column] = dice.choices(range(low, high), chances[low:high])
            counts[column] += 1
            return int(column - low)

        def decide(choice: Choice) -> int:
            if choice.disjunction in self.variable_of:
                return pick(self.variable_of[choice.disjunction])
            weights = list(map(float, choice.probabilities))
            return dice.choices(range(len(weights)), weights)[0]

        if not all(any(chances[low:high]) for low, high in bounds):
            return []
        runs = self.variables.items()
        classes = {name: list(map(pick, range(run.start, run.stop))) for name, run in runs}
        answers, is_met = run_world(self.question, classes, decide, limits)
        return [None, *answers] if is_met else []

    def _hits(self, numbers: Ints) -> Ints:
        """A program without inputs has one sample, which stands for all."""
        holds = np.broadcast_to(self.holds, (len(numbers), *self.holds.shape[1:]))
        return np.take_along_axis(holds, numbers[:, None, :], 2)

    def log_values(self, backend: CircuitBackend[Array], numbers: Numbers) -> Array:
        return backend.through(self._log_shares, backend.on_host(numbers))

    def standard_errors(self, backend: CircuitBackend[Array], numbers: Ints) -> Floats:
        hits, kept = self._hits(numbers).sum(1), self._hits(numbers[:, :1] * 0).sum(1)
        return share_errors(self.question, hits, kept)

    def _log_shares(
        self, logits: Floats, roots: Ints, want: int = 0, *, seeds: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The gradient is the score function's, with the mean of the other draws as a baseline."""
        holds, draws, gradients = self._hits(roots), self.settings.draws, np.empty((0, 0))
        hits = holds.sum(1)
        if want:
            seeds = (np.ones(roots.shape) if seeds is None else seeds) * (hits > 0)
            weights = (holds * (seeds / hits.clip(min=1))[:, None]).sum(2)
            weights = (weights - seeds.sum(1, keepdims=True) / draws) * draws / max(draws - 1, 1)
            gradients = (weights[:, None] @ self.counts)[:, 0]
            if gradients.size:
                totals = np.add.reduceat(gradients, self.column_starts[:-1], 1)
                gradients -= totals.repeat(np.diff(self.column_starts), 1) * self._chances(logits)
        with np.errstate(divide="ignore"):
            return np.log(hits / draws), gradients


def draws_reals(question: Question) -> bool:
    return any(owner_of(name) == DRAWN for name, _ in question.shapes)


def share_errors(question: Question, hits: Floats, kept: Floats) -> Floats:
    """A share of 0 or 1 counts as about one draw off, since its true error is not 0."""
    share = (hits / kept.clip(min=1)).clip(1 / (kept + 2), (kept + 1) / (kept + 2))
    stages = 1 + draws_reals(question)  # the worlds then pick among as many draws of the numbers
    with np.errstate(divide="ignore"):
        return np.asarray(np.sqrt(stages * share * (1 - share) / kept))
