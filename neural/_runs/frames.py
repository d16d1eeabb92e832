"""Makes a table of samples from the `X` and `y` that scikit-learn passes."""

from collections.abc import Sequence
from typing import Any

import narwhals
import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from ... import KnowledgeBase
from ..._tables.headings import header_key
from ..._values import is_missing
from .._samples.columns import CONCEPT_ENDING, Series, missing_columns, series_of
from .._samples.feeds import fed_inputs

FIRST_LINE = 2  # that of a frame's first row
Frame = Any  # of narwhals


def frame_of(X: Any) -> Frame | None:
    """Return None for an array, and for a frame whose columns are only numbered."""
    frame = narwhals.from_native(X, eager_only=True, pass_through=True)
    is_frame = isinstance(frame, narwhals.DataFrame)
    return frame if is_frame and all(isinstance(name, str) for name in frame.columns) else None


def array_of(X: Any, least_rows: int) -> Any:
    return check_array(X, dtype=None, ensure_all_finite="allow-nan", ensure_min_samples=least_rows)


def names_of(array: Any, kb: KnowledgeBase) -> list[str]:
    names = [f"x{number}" for number in range(array.shape[1])]
    if missing := missing_columns(_series_in(kb), [], names):
        cause = f"X has {len(names)} feature(s) without names, which count as x0, x1 and so on"
        advice = 'pass a data frame, or give a Pipeline .set_output(transform="pandas")'
        raise ValueError(f"{cause}, but the rules read `{missing[0]}`; {advice}")
    return names


def _series_in(kb: KnowledgeBase) -> list[Series]:
    return [series for declared in fed_inputs(kb).values() for series in series_of(declared)]


def numbered(columns: dict[str, Any]) -> dict[str, Any]:
    """With a first column of numbers, no row is taken for an empty one, a header or a total."""
    count = len(next(iter(columns.values()), ()))
    return {"row number": np.arange(count), **columns}


def is_read(kb: KnowledgeBase, column: str) -> bool:
    """Whether an input reads a column of this name."""
    key = header_key(column)
    stem, _, number = key.rpartition("_")
    return any(
        header_key(series.name) in ([key, stem] if series.axes and number.isdigit() else [key])
        for series in _series_in(kb)
    )


def is_for_training(kb: KnowledgeBase, column: str, label: str) -> bool:
    """Whether a column holds labels or the split, which a prediction does without."""
    key = header_key(column)
    has_such_a_name = key in (header_key(label), "split") or key.endswith(CONCEPT_ENDING)
    return has_such_a_name and not is_read(kb, column)


def label_name(kb: KnowledgeBase, y: Any) -> str:
    """A series keeps its name, unless it has that of another column, as `X.amount > 5` does."""
    name = getattr(y, "name", None)
    if not (name and isinstance(name, str)):
        return "answer"
    return "answer" if is_read(kb, name) or is_for_training(kb, name, "answer") else name


def labels_in(y: Any) -> tuple[Sequence[Any], Any]:
    """Return each row's label, or None where it is missing, and the classes."""
    array = column_or_1d(y, warn=True)
    labels = [None if is_missing(label) else label for label in array.tolist()]
    known = np.array([label for label in labels if label is not None])
    if not len(known):
        raise ValueError("every label in y is missing")
    check_classification_targets(known)
    classes = np.unique(known)
    # scikit-learn's metrics take no objects but texts.
    return labels, classes.astype(
        object
    ) if array.dtype == object and known.dtype.kind == "U" else classes
