"""Finds where the labels change in the long tail of a column of numbers.

Few rows lie near such a place, too few for gradient descent to find it sharply.
"""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

Tail = tuple[float, float]  # its least and its greatest number
Ramp = tuple[int, float, float]  # a column, and the two neighbours between which a feature rises

_TAIL_SHARE = 0.25  # of the rows, on either side
_MOST_LEAVES, _MOST_LABELS, _BITS_FOR_A_LABEL = 32, 20, 2


class Labelling(NamedTuple):
    """The training rows' labels, and the `columns` of all inputs, which may account for them."""

    labels: Sequence[Hashable]
    columns: Sequence[Any] = ()

    def repeated(self, counts: Sequence[int]) -> "Labelling":
        rows = np.repeat(np.arange(len(counts)), counts)
        labels = [self.labels[row] for row in rows.tolist()]
        return Labelling(labels, [each[rows] for each in self.columns])


def tails_of(scaled: Any, reach: float) -> list[Tail]:
    """Return each side of a column that goes further than `reach` from 0."""
    if not len(scaled):
        return []
    least, low, high, most = np.quantile(scaled, [0, _TAIL_SHARE, 1 - _TAIL_SHARE, 1]).tolist()
    return [tail for tail in [(least, low), (high, most)] if max(map(abs, tail)) > reach]


def ramps_in(
    numbers: Any, scaled: Any, tails: Sequence[Sequence[Tail]], labelling: Labelling
) -> list[Ramp]:
    """Each column of `numbers`, and of their `scaled` form, has its `tails`."""
    if not any(tails):
        return []
    values, ranks = zip(*(np.unique(each, return_inverse=True) for each in scaled.T), strict=True)
    # With a copy of a column, the tree might split that in its place.
    own = {each.tobytes() for each in numbers.T}
    columns = [each for each in labelling.columns if each.tobytes() not in own]
    others = [np.unique(each, return_inverse=True)[1] for each in columns]
    ramps = []
    for column, rank in _splits(np.stack([*ranks, *others], 1), labelling.labels):
        if column >= len(ranks):
            continue
        low, high = values[column][rank : rank + 2].tolist()
        if any(least <= low < most for least, most in tails[column]):
            ramps.append((column, low, high) if high > 0 else (column, high, low))
    return ramps


def _splits(ranks: Any, labels: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Return the column of each split of a decision tree, and the rank just below it."""
    from sklearn.tree import DecisionTreeClassifier  # only here, since it takes a second to load

    commonest = Counter(labels).most_common(min(_MOST_LABELS, len(labels) // 4))
    numbers = {label: number for number, (label, _) in enumerate(commonest)}
    # A split must save more bits than it takes to say where it is, and what lies beyond it.
    bits = math.log2(ranks.size) + _BITS_FOR_A_LABEL * len(numbers)
    model = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=_MOST_LEAVES,
        min_impurity_decrease=bits / len(labels),
        random_state=0,
    )
    tree = model.fit(ranks, [numbers.get(label, -1) for label in labels]).tree_
    nodes = zip(tree.feature.tolist(), tree.threshold.tolist(), strict=True)
    return sorted({(column, int(threshold)) for column, threshold in nodes if column >= 0})
