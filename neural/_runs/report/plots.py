"""The pictures that a run leaves: its learning curve and its confusion matrix."""

import io
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .matrices import Confusion


def learning_curve(metrics: Mapping[str, Any], certainty: str) -> bytes:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    loss, accuracy = figure.subplots(1, 2)
    for axes, key, label in [
        (loss, "loss", "training loss"),
        (accuracy, "validation_accuracy", "validation accuracy"),
        (accuracy, "validation_probability", f"mean {certainty} of the right answer"),
    ]:
        values = [entry[key] for entry in metrics["history"]]
        axes.plot(range(1, len(values) + 1), values, marker="o", label=label)
    for axes in (loss, accuracy):
        axes.axvline(metrics["best_epoch"], color="grey", linestyle="--")
        axes.set(xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        axes.legend()
    return _png(figure)


def confusion_matrix(matrix: Confusion) -> bytes:
    """A name that no installed font can draw is replaced by its place in the report's table."""
    table = np.array([counts for _, counts in matrix.rows])
    side = 2.5 + 0.35 * len(matrix.columns)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes, shares = figure.subplots(), table / table.sum(1, keepdims=True)
    axes.imshow(shares**0.4, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(table):
        colour = "white" if shares[row, column] > 0.3 else "black"
        if count:
            axes.text(column, row, str(count), ha="center", va="center", fontsize=7, color=colour)
    labels = [_drawable(name, f"#{place}") for place, name in enumerate(matrix.columns, 1)]
    title = _drawable(matrix.title, "")
    fonts = [*rcParams["font.family"], *filter(None, map(_font_with, title + "".join(labels)))]
    style: dict[str, Any] = {"parse_math": False, "fontfamily": list(dict.fromkeys(fonts))}
    turn = 90 if max(map(len, labels)) > 3 else 0
    axes.set_xticks(range(len(labels)), labels, rotation=turn, **style)
    axes.set_yticks(range(len(table)), labels[: len(table)], **style)
    axes.set(xlabel="predicted", ylabel="true")
    figure.suptitle(title, fontsize=9, **style)
    return _png(figure)


def _drawable(text: str, otherwise: str) -> str:
    return text if all(letter.isascii() or _font_with(letter) for letter in text) else otherwise


@cache
def _font_with(letter: str) -> str | None:
    """Return an installed font that has a letter beyond ASCII."""
    for font in () if letter.isascii() else font_manager.fontManager.ttflist:
        # The font of last resort has a box for every letter.
        is_plain = (font.style, font.weight) == ("normal", 400) and "Resort" not in font.name
        if is_plain and font_manager.get_font(font.fname).get_char_index(ord(letter)):
            return font.name
    return None


def _png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png", dpi=110)
    return file.getvalue()
