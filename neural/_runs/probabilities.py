"""How good the probabilities of some answers are: the log loss, the AUC and the calibration."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from .._training.concepts import answer_order
from .._training.learners import Learner
from .._training.records import ExampleRecord, records_of

_BANDS = 10


class Band(NamedTuple):
    """Predictions of a like probability: its mean, and the share of them that are right."""

    rows: int
    probability: float
    accuracy: float


class ProbabilityFigures(NamedTuple):
    """`Evaluation` describes them."""

    log_loss: float | None
    auc: float | None
    calibration_error: float | None
    calibration: list[Band]


def probability_figures(
    learner: Learner, records: Sequence[ExampleRecord], output: str | None = None
) -> ProbabilityFigures:
    """`output` is the one among several that the records are of."""
    from sklearn.metrics import log_loss  # only here, since it takes a second to load

    chances = np.array([each.chance for each in records]).clip(0, 1)
    if np.isnan(chances).any():  # the network has diverged
        return ProbabilityFigures(None, None, None, [])
    auc = _auc(learner, records, output)
    if learner.certainty != "probability":  # a score still ranks the rows
        return ProbabilityFigures(None, auc, None, [])
    loss = float(log_loss(np.ones(len(chances), int), chances, labels=[0, 1]))
    bands = _bands([each for each in records if each.certainty is not None])
    gaps = [abs(band.probability - band.accuracy) for band in bands]
    error = fmean(gaps, [band.rows for band in bands]) if bands else None
    return ProbabilityFigures(loss, auc, error, bands)


def _auc(learner: Learner, records: Sequence[ExampleRecord], output: str | None) -> float | None:
    from sklearn.metrics import roc_auc_score

    labels = {each.example.y for each in records}
    if len(labels) != 2 or records[0].reading.by_output:
        return None
    positive = max(labels, key=answer_order)
    # The two probabilities need not add up to 1, so the other rows are asked for this answer too.
    own = [each for each in records if each.example.y == positive]
    label = {output: positive} if output else positive
    others = [replace(each.example, y=label) for each in records if each.example.y != positive]
    asked = [each.of_output(output) if output else each for each in records_of(learner, others)]
    chances = [each.chance for each in [*own, *asked]]
    return float(roc_auc_score([True] * len(own) + [False] * len(others), chances))


def _bands(records: Sequence[ExampleRecord]) -> list[Band]:
    by_band: dict[int, list[tuple[float, bool]]] = {}
    for each in records:
        certainty = each.certainty or 0.0
        band = min(int(certainty * _BANDS), _BANDS - 1)
        by_band.setdefault(band, []).append((certainty, each.is_right))
    return [
        Band(len(pairs), fmean(p for p, _ in pairs), fmean(is_right for _, is_right in pairs))
        for _, pairs in sorted(by_band.items())
    ]
