"""NGS, the neural-grammar-symbolic baseline."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Generator, Tensor

from ..._calls.batch import UNKNOWN
from ..._diagnostics import require_count
from ..._ground.arrays import Floats, Ints
from ..._ground.program import TRUE
from ..._inference.protocol import Inference
from ..._inference.worlds import Worlds
from .._answers import Answers
from .._backends.protocol import uniform
from .._eager import eager
from .cohorts import cohorts_of
from .pseudo_labels import PseudoLabels
from .terms import Terms, batch_of, check_reduction, reduced

Rows = NDArray[np.intp]
_CLASSES_AT_ONCE = 4_000_000  # bounds the memory of the worlds that are tried together


@dataclass(frozen=True)
class NGS:
    """Li et al.'s neural-grammar-symbolic loss: cross-entropy on a one-symbol repair.

    It starts from the most probable world that derives any answer. A sample with no repair is
    left out.

    Attributes:
        steps: Random-walk steps, each followed by another look for a repair.
        reduction: `"mean"` or `"sum"` over the samples that count, or `"none"` for each sample's
            loss, which is 0 where it is left out.
    """

    __module__ = "ruleengine.neural"

    steps: int = 5
    reduction: str = "mean"

    def __post_init__(self) -> None:
        require_count("steps", self.steps)
        check_reduction(self.reduction)

    @eager
    def __call__(
        self, answers: Answers, y: Any = None, *, generator: Generator | None = None
    ) -> Tensor:
        terms = self.terms(answers, y, generator=generator)
        return reduced(terms, self.reduction, answers, y, searched=True)

    @eager
    def terms(
        self, answers: Answers, y: Any = None, *, generator: Generator | None = None
    ) -> Terms:
        """Return each sample's loss and whether it counts, with no warning about the others."""
        batch = batch_of(answers, y)
        cohorts, repaired = cohorts_of(batch, batch.numbers(y)), []
        for cohort in cohorts:
            inference, weights = cohort.inference, cohort.log_weights
            formed = inference.derived(_with_any_answer)
            worlds, exist = formed.best(weights, np.zeros(len(weights), np.int32))
            dice = uniform((self.steps, len(worlds), 3), generator)
            rows = np.flatnonzero(exist & bool(worlds.shape[1]))
            search = _Repair(inference, formed, weights, cohort.numbers, worlds)
            for step in range(self.steps + 1):
                if len(rows := search.unrepaired(rows)) and step < self.steps:
                    search.walk(rows, dice[step, rows])
            worlds[rows] = UNKNOWN
            repaired.append(worlds)
        return PseudoLabels(batch, cohorts, repaired).cross_entropy()


def _with_any_answer(inference: Inference) -> Worlds:
    draft, goals = inference.ground.draft(), inference.question.goals
    answers: dict[Any, int] = draft.answers  # type: ignore[assignment]
    whole = (x for key, x in answers.items() if not (goals.combines and None in key))
    literal = draft.at_least(1, whole) if goals.output else TRUE
    return inference.worlds_under(draft, literal)


class _Repair(NamedTuple):
    """Changes `worlds` in place. Each method works on some of the rows."""

    inference: Inference
    formed: Worlds
    log_weights: Floats
    numbers: Ints
    worlds: Ints

    def unrepaired(self, rows: Rows) -> Rows:
        """Make the most probable change of one variable that derives the label. Return the rest."""
        starts, under = self.inference.column_starts, self.inference.worlds
        rows = np.compress(~under.hold(self.worlds[rows][None], self.numbers[rows])[0], rows)
        if not len(rows):
            return rows
        worlds, weights = self.worlds[rows], self.log_weights[rows]
        variables = np.arange(len(starts) - 1).repeat(np.diff(starts))
        gains = weights - np.take_along_axis(weights, worlds + starts[:-1], 1)[:, variables]
        size = max(1, _CLASSES_AT_ONCE // worlds.size)
        for low in range(0, len(variables), size):
            columns = np.arange(low, min(low + size, len(variables)))
            changed, own = np.tile(worlds, (len(columns), 1, 1)), variables[columns]
            changed[np.arange(len(columns)), :, own] = (columns - starts[own])[:, None]
            gains[:, columns] += np.where(under.hold(changed, self.numbers[rows]).T, 0, -np.inf)
        best, found = gains.argmax(1), gains.max(1) > -np.inf
        self.worlds[rows[found], variables[best][found]] = (best - starts[variables[best]])[found]
        return np.compress(~found, rows)

    def walk(self, rows: Rows, dice: Floats) -> None:
        """Take a Metropolis step that changes one variable, among the worlds with any answer."""
        starts, places = self.inference.column_starts, np.arange(len(rows))
        variables = (dice[:, 0] * (len(starts) - 1)).astype(int)
        old, widths = self.worlds[rows, variables], np.diff(starts)[variables]
        classes = np.arange(widths.max())[:, None]
        changed = np.tile(self.worlds[rows], (len(classes), 1, 1))
        changed[:, places, variables] = classes % widths
        fits = self.formed.hold(changed, np.zeros(len(rows), np.int32))
        fits &= (classes < widths) & (classes != old)
        new = (fits.cumsum(0) > dice[:, 1] * fits.sum(0)).argmax(0)
        gains = np.diff(self.log_weights[rows, starts[variables] + np.stack([old, new])], axis=0)[0]
        moves = fits.any(0) & (dice[:, 2] < np.exp(gains.clip(max=0)))
        self.worlds[rows, variables] = np.where(moves, new, old)
