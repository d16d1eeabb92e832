"""Chooses a few rows that between them are likely to show every class."""

import warnings
from collections.abc import Collection

import numpy as np

from ...._ground.arrays import Floats

_MOST_KINDS, _KINDS_FOR_A_CLASS = 20, 2
_LEAST_SPREAD = 1e-3  # of a direction, as a share of the widest


def covering_rows(logits: Floats, labelled: Collection[int]) -> list[int]:
    """Return a typical row of each kind that has no labelled one. `logits` is `[rows, classes]`.

    One label can rule a shortcut out, but training seldom recovers a class that has none. A network
    that reads two classes as one still gives them different logits, so the kinds are clusters.
    """
    from sklearn.cluster import KMeans  # only here, since it takes a second to load
    from sklearn.exceptions import ConvergenceWarning

    # What tells merged classes apart is faint, so every direction is given the same spread.
    points, spreads, _ = np.linalg.svd(logits - logits.mean(0), full_matrices=False)
    points = points[:, spreads >= _LEAST_SPREAD * spreads[0]]
    count = min(_KINDS_FOR_A_CLASS * logits.shape[1], _MOST_KINDS, len(logits))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # of equal rows
        distances = KMeans(count, n_init=1, max_iter=30, random_state=0).fit_transform(points)
    kinds = distances.argmin(1).tolist()
    wanted = set(kinds) - {kinds[row] for row in labelled}
    return sorted({int(distances[:, kind].argmin()) for kind in wanted})
