"""Chooses rows whose concept labels rule out every other reading."""

from collections.abc import Iterator, Sequence

import numpy as np

from .clock import Clock
from .maps import Space, Table
from .samples import Samples
from .search import MapScope, MapSearch

_MAPS_AT_ONCE = 16


def settling_rows(
    space: Space, samples: Sequence[Samples], scope: MapScope, clock: Clock
) -> Iterator[tuple[Samples, int]]:
    """Yield rows, and mark them as known, until no map is left that reads some row otherwise."""
    while maps := MapSearch(space, samples, clock).examples(scope, _MAPS_AT_ONCE):
        counts = {own: _changes(space, np.array(maps), own) for own in samples}
        best = max(counts, key=lambda own: counts[own].max())
        if not counts[best].any():
            return
        best.known[row := int(counts[best].argmax())] = True
        yield best, row


def _changes(space: Space, maps: Table, samples: Samples) -> Table:
    """Count, for each row, the maps that read it otherwise."""
    read = space.misread(maps, samples.question, samples.stated)
    return np.asarray((read != samples.stated.T[:, None]).any(0).sum(0))
