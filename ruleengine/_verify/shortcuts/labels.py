"""Chooses the few classes whose labels rule out every shortcut."""

from typing import Any

import numpy as np

from ..._values import to_python
from .clock import suppress_limits
from .maps import Space, Table
from .search import MapScope, MapSearch, fixing

Label = tuple[str, int]  # an input, and the index of a class
_MAPS_AT_ONCE = 16


def classes_to_label(search: MapSearch) -> list[tuple[str, Any]]:
    """Where time runs out, the list is longer than it need be, but it still settles all."""
    space = search.space
    every = [(name, k) for name, entries in space.classes.items() for k in range(len(entries))]
    labels = every
    with suppress_limits():
        needed = _merged(search)
        chosen = list(needed)
        while maps := search.examples(_knowing(space, chosen), _MAPS_AT_ONCE):
            chosen.append(_most_often_misread(space, np.array(maps)))
        labels = chosen
        # A later label may have made an earlier one needless.
        for label in chosen[len(needed) : -1]:
            rest = [other for other in labels if other != label]
            if not search.examples(_knowing(space, rest), 1):
                labels = rest
    values = {name: to_python(i.classes or (False, True)) for name, i in space.inputs.items()}
    return [(name, values[name][k]) for name, k in sorted(labels, key=every.index)]


def _merged(search: MapSearch) -> list[Label]:
    """Return the classes that can be misread alone, so that only their own label helps."""
    space, entries = search.space, set(search.unseen())
    changes = (changed for changed in space.merges() if entries.isdisjoint(changed))
    for row in search.simple(MapScope(), changes):
        entries.add(int((row != space.identity).argmax()))
    return [
        (name, k)
        for name, own in space.classes.items()
        for k, entry in enumerate(own)
        if entry in entries and len(own) > 1
    ]


def _knowing(space: Space, labels: list[Label]) -> MapScope:
    entries = [space.classes[name][k] for name, k in labels]
    entries += [space.places[name] for name, _ in labels if name in space.places]
    return MapScope(fixing(space, entries))


def _most_often_misread(space: Space, maps: Table) -> Label:
    is_moved, counts = maps != space.identity, {}
    for name, entries in space.classes.items():
        has_traded = is_moved[:, space.places[name]] if name in space.places else False
        for k, entry in enumerate(entries):
            counts[name, k] = int((is_moved[:, entry] | has_traded).sum())
    return max(counts, key=counts.__getitem__)
