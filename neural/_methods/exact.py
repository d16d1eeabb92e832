"""The exact loss: the negative log-likelihood of the label."""

import math
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from .._answers import Answers
from .._eager import eager
from .cohorts import cohorts_of
from .plr import check_weight, regularised
from .pseudo_labels import PseudoLabels
from .terms import Terms, batch_of, check_reduction, reduced

_WITHOUT_A_DRAW = (
    "no draw derives some labels, so they are left out; use more `draws`, "
    'inference="fuzzy", or back search (`WSNeSyL`)'
)


@dataclass(frozen=True)
class Exact:
    """The loss -log P(y and the evidence). Samples where it is infinite are left out.

    P is whatever the Reasoner's inference gives. A sample whose label is None counts in the mean,
    with the loss of its evidence alone.

    Attributes:
        plr: The weight λ of the probabilistic logic regulariser, taken at the posterior's mode.
        reduction: `"mean"` or `"sum"` over the samples that count, or `"none"` for each sample's
            loss, which is 0 where it is left out.
    """

    __module__ = "ruleengine.neural"

    plr: float = 0.0
    reduction: str = "mean"

    def __post_init__(self) -> None:
        check_weight(self.plr)
        check_reduction(self.reduction)

    @eager
    def __call__(self, answers: Answers, y: Any = None) -> Tensor:
        return reduced(self.terms(answers, y), self.reduction, answers, y, _WITHOUT_A_DRAW)

    @eager
    def terms(self, answers: Answers, y: Any = None) -> Terms:
        """Return each sample's loss and whether it counts, with no warning about the others."""
        batch, numbers = batch_of(answers, None, has_worlds=bool(self.plr)).labelled(y)
        losses = -batch.finished(batch.log_values(numbers))
        if self.plr:
            cohorts = cohorts_of(batch, numbers)
            modes = [x.inference.worlds.best(x.log_weights, x.numbers)[0] for x in cohorts]
            losses = regularised(losses, PseudoLabels(batch, cohorts, modes), self.plr)
        return losses, losses != math.inf  # NaN counts, so that it shows
