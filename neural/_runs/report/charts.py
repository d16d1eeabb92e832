"""Lays out the curves and the confusion matrices of the report."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.ticker import MaxNLocator

from ..._training.concepts import classes_of, spelt
from ..._training.evaluation import Scores, answer_order
from ..._training.learners import Learner
from .views import clipped

_MOST_CLASSES, _MOST_MATRICES = 20, 4
_NO_ANSWER, _OTHERS = "(none)", "(others)"


class Curves(NamedTuple):
    """Each place is a share of the width or of the height, from the lower left."""

    title: str
    lines: dict[str, list[tuple[float, float]]]
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]
    kept_epoch: float


class Matrix(NamedTuple):
    title: str
    columns: list[str]
    rows: list[tuple[str, list[int]]]  # in the order of the first columns
    hidden_rows: int


def curves(metrics: Mapping[str, Any], certainty: str) -> list[Curves]:
    history = metrics["history"]
    losses = {"loss": [entry["loss"] for entry in history]}
    validation = {
        "accuracy": [entry["validation_accuracy"] for entry in history],
        f"mean {certainty} of the right answer": [e["validation_probability"] for e in history],
    }
    return [
        _curves("Training", losses, metrics["best_epoch"], "{:g}"),
        _curves("Validation", validation, metrics["best_epoch"], "{:.0%}"),
    ]


def _curves(title: str, series: dict[str, list[float]], kept: int, form: str) -> Curves:
    epochs = len(next(iter(series.values())))
    values = [0.0, *(value for own in series.values() for value in own if math.isfinite(value))]
    ticks = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(min(values), max(values) or 1)

    def x(epoch: float) -> float:
        return (epoch - 1) / (epochs - 1) if epochs > 1 else 0.5

    def y(value: float) -> float:
        return float((value - ticks[0]) / (ticks[-1] - ticks[0]))

    lines = {
        name: [(x(epoch), y(value)) for epoch, value in enumerate(own, 1) if math.isfinite(value)]
        for name, own in series.items()
    }
    x_ticks = {x(epoch): str(epoch) for epoch in range(1, epochs + 1, math.ceil(epochs / 8))}
    return Curves(title, lines, x_ticks, {y(tick): form.format(tick) for tick in ticks}, x(kept))


def matrices(learner: object, scores: Scores) -> list[Matrix]:
    found = [_matrix("Answers", scores.answers, None)]
    if isinstance(learner, Learner):
        for name in sorted({name for name, _, _ in scores.symbols})[:_MOST_MATRICES]:
            counts = Counter({key[1:]: n for key, n in scores.symbols.items() if key[0] == name})
            classes = classes_of(learner.reasoner._kb._program.inputs[name])
            found.append(_matrix(f"The input {name}, where its class is known", counts, classes))
    return found


def _matrix(title: str, counts: Counter[Any], classes: Sequence[Any] | None) -> Matrix:
    """`counts` are by (true, predicted). With `classes`, those are their numbers."""
    totals, given = Counter[Any](), Counter[Any]()
    for (true, predicted), count in counts.items():
        totals[true] += count
        given[predicted] += count
    rows = sorted((value for value, _ in totals.most_common(_MOST_CLASSES)), key=answer_order)
    strays = [value for value, _ in given.most_common() if value not in totals]
    columns = rows + strays[: _MOST_CLASSES - len(rows)]

    def name(value: Any) -> str:
        return (
            _NO_ANSWER
            if value is None
            else clipped(spelt(classes[value] if classes else value), 24)
        )

    header, table = list(map(name, columns)), [[counts[t, p] for p in columns] for t in rows]
    rests = [totals[true] - sum(row) for true, row in zip(rows, table, strict=True)]
    if any(rests):
        header.append(_OTHERS)
        table = [[*row, rest] for row, rest in zip(table, rests, strict=True)]
    return Matrix(title, header, list(zip(header, table, strict=False)), len(totals) - len(rows))
