"""The pictures that a run leaves: its learning curve and its confusion matrix."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...._plugin.files import replacing
from ..._training.concepts import classes_of
from ..._training.evaluation import Scores
from ..._training.learners import Learner
from ..._training.trainer import Run

_MAX_CLASSES = 30


def write_plots(run: Run, scores: Scores) -> None:
    title, history = f"{run.settings.task}, {run.settings.method}", run.progress.history
    learning_curve(run.out / "learning_curve.png", title, history, run.learner.certainty)
    confusion_matrix(run.out / "confusion_matrix.png", *_confusions(run.learner, scores))


def _confusions(
    learner: object, scores: Scores
) -> tuple[str, Counter[tuple[Any, Any]], Sequence[Any]]:
    if not scores.symbols or not isinstance(learner, Learner):
        return "test answers", scores.answers, [each.answer for each in scores.by_answer]
    inputs = learner.reasoner._kb._program.inputs
    classes = {name: classes_of(inputs[name]) for name, _, _ in scores.symbols}
    counts = Counter[tuple[Any, Any]]()
    for (name, true, read), count in scores.symbols.items():
        counts[classes[name][true], classes[name][read]] += count
    return "test symbols", counts, list({v: None for own in classes.values() for v in own})


def learning_curve(
    path: Path, title: str, history: Sequence[Mapping[str, float]], certainty: str
) -> None:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    figure.suptitle(title, parse_math=False)
    loss, accuracy = figure.subplots(1, 2)
    epochs = [entry["epoch"] for entry in history]
    loss.plot(epochs, [entry["loss"] for entry in history], marker="o")
    loss.set(ylabel="training loss")
    for key, label in [
        ("validation_accuracy", "accuracy"),
        ("validation_probability", f"mean {certainty.replace('_', ' ')} of the answer"),
    ]:
        accuracy.plot(epochs, [entry[key] for entry in history], marker="o", label=label)
    accuracy.set(ylabel="validation")
    accuracy.legend()
    for axes in (loss, accuracy):
        axes.set(xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
    _save(figure, path)


def confusion_matrix(
    path: Path, title: str, counts: Counter[tuple[Any, Any]], classes: Sequence[Any]
) -> None:
    """Draw the counts of (true, predicted), for the commonest classes if there are many."""
    totals = Counter[Any]()
    for (true, _), count in counts.items():
        totals[true] += count
    common = {value for value, _ in totals.most_common(_MAX_CLASSES)}
    shown = [value for value in classes if value in common]
    table = np.array([[counts[true, read] for read in shown] for true in shown])
    side = 2.5 + 0.35 * len(shown)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    shares = table / np.array([totals[true] for true in shown])[:, None]
    axes.imshow(shares**0.4, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(table):
        colour = "white" if shares[row, column] > 0.3 else "black"
        axes.text(column, row, str(count or ""), ha="center", va="center", fontsize=7, color=colour)
    labels = [str(value)[:20] for value in shown]
    turn = 90 if max(map(len, labels)) > 3 else 0
    axes.set_xticks(range(len(shown)), labels, rotation=turn, parse_math=False)
    axes.set_yticks(range(len(shown)), labels, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    axes.set_title(title, parse_math=False)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=110)
