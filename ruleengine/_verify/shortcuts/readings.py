"""Judges what a trained network reads: whether another reading would fit the labels as well."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._calls.batch import UNKNOWN
from ..._ground.arrays import Floats
from ..._ground.question import Question
from ..._limits import Limits
from ..._values import Answer, to_python
from .clock import Clock, suppress_limits
from .maps import Groups, Space, Table, alike
from .results import Shortcut
from .samples import Flags, Samples
from .search import MapScope, MapSearch, fixing
from .settling import settling_rows

_EXAMPLES, _MOST_ROWS = 3, 20
# A class is as good as unused below this share of the cells, and below this part of an even share.
_UNUSED_SHARE, _UNUSED_PART = 0.002, 0.02
# Two misread cells can give the right answer by chance, and one such world would hide a shortcut.
# So a world is left out if it is this rare, and its surest row is among this share of least sure.
_RARE_SHARE, _DOUBTFUL_SHARE = 0.005, 0.25


class ReadRows(NamedTuple):
    """Rows with one question. The tables are `[rows, variables]`."""

    question: Question
    numbers: NDArray[np.intp]
    worlds: Table  # the most probable classes
    labels: Table  # the true classes, or UNKNOWN
    sureness: Floats  # the log probability of each row's least sure class

    def where(self, kept: Flags) -> "ReadRows":
        numbers, worlds, labels = self.numbers[kept], self.worlds[kept], self.labels[kept]
        return ReadRows(self.question, numbers, worlds, labels, self.sureness[kept])


@dataclass
class Assessment:
    """What the rows say about shortcuts.

    Attributes:
        rows: How many were looked at.
        fitting: How many of those are read as a world that gives their answer.
        labelled_cells: How many have a concept label, and `misread_cells` how many of those differ.
        unused: By input, the classes that are hardly ever read.
        may_merge: Whether those may be read as other classes, for all that the labels say.
        others: Some other readings that fit as well. None if time ran out before that was known.
        to_label: The numbers of the rows whose concept labels rule the other readings out.
    """

    rows: int = 0
    fitting: int = 0
    labelled_cells: int = 0
    misread_cells: int = 0
    unused: dict[str, list[Any]] = field(default_factory=dict)
    may_merge: bool = False
    others: list[Shortcut] | None = None
    to_label: list[int] = field(default_factory=list)


def assess(
    read: Sequence[ReadRows],
    fits: Callable[[int, list[Answer]], bool],
    shared_networks: Groups,
    shared_sources: Groups | None,
    limits: Limits,
) -> Assessment:
    """`fits` tells whether some answers are right for the row with that number."""
    clock, found = Clock(limits), Assessment()
    space = _space([each.question for each in read], shared_networks, shared_sources)
    reads, confirmed = _count_cells(space, read, found)
    is_unused = _unused(space, reads, confirmed, found)
    with clock.share(0.5):
        fitting = _fitting(read, fits, clock, found)
    if not found.fitting:
        return found
    numbers: dict[Samples, list[int]] = {}
    for (rows, own), is_clear in zip(fitting, _clear([rows for rows, _ in fitting]), strict=True):
        is_clear &= ~is_unused[space.entries_of(rows.question, rows.worlds)].any(1)
        kept = rows.where(is_clear | (rows.labels == rows.worlds).any(1))
        if len(kept.numbers):
            known = kept.labels == kept.worlds
            samples = Samples(kept.question, clock, kept.worlds, known, own.ground)
            numbers[samples] = kept.numbers.tolist()
    with suppress_limits():
        search = MapSearch(space, list(numbers), clock)
        scope = MapScope(fixing(space, search.unseen()))
        found.others = list(map(space.shortcut, search.examples(scope, _EXAMPLES)))
        if found.others:
            for own, row in islice(settling_rows(space, list(numbers), scope, clock), _MOST_ROWS):
                found.to_label.append(numbers[own][row])
    return found


def _space(questions: Sequence[Question], shared: Groups, sources: Groups | None) -> Space:
    goals, scored = questions[0].goals, questions[0].variables()
    neural = [
        each
        for name, each in goals.program.inputs.items()
        if each.kind == "neural" and name in scored and name in goals.plan().inputs
    ]
    traders = alike(neural, questions)
    if sources is not None:
        traders = [[n for n in group if n in source] for group in traders for source in sources]
    return Space(neural, traders, shared)


def _count_cells(space: Space, read: Sequence[ReadRows], found: Assessment) -> tuple[Table, Flags]:
    """Return how often each entry's class is read, and whether some label has confirmed it."""
    reads, confirmed = np.zeros(len(space.widths), int), np.zeros(len(space.widths), np.bool_)
    for rows in read:
        entries, columns = (
            space.entries_of(rows.question, rows.worlds),
            space.columns(rows.question),
        )
        labels, worlds = rows.labels[:, columns], rows.worlds[:, columns]
        reads += np.bincount(entries.ravel(), minlength=len(reads))
        confirmed[entries[labels == worlds]] = True
        found.labelled_cells += int((labels != UNKNOWN).sum())
        found.misread_cells += int(((labels != UNKNOWN) & (labels != worlds)).sum())
    return reads, confirmed


def _unused(space: Space, reads: Table, confirmed: Flags, found: Assessment) -> Flags:
    is_unused = np.zeros(len(reads), np.bool_)
    for name, entries in space.classes.items():
        least = reads[entries].sum() * min(_UNUSED_SHARE, _UNUSED_PART / len(entries))
        is_unused[entries] = own = reads[entries] <= least
        if own.any():
            classes = to_python(space.inputs[name].classes or (False, True))
            found.unused[name] = [classes[k] for k in np.flatnonzero(own)]
            # The data may simply lack them, if labels confirm all the other classes and just those.
            found.may_merge |= bool((confirmed[entries] == own).any())
    return is_unused


def _fitting(
    read: Sequence[ReadRows],
    fits: Callable[[int, list[Answer]], bool],
    clock: Clock,
    found: Assessment,
) -> list[tuple[ReadRows, Samples]]:
    """Run the rules on as many questions as time allows, and keep the rows that fit."""
    fitting = []
    for rows in sorted(read, key=lambda rows: ((rows.labels == UNKNOWN).all(), -len(rows.numbers))):
        with suppress_limits():
            samples = Samples(rows.question, clock, rows.worlds)
            is_right = np.array(list(map(fits, rows.numbers.tolist(), samples.answers())), np.bool_)
            found.rows += len(is_right)
            found.fitting += int(is_right.sum())
            if is_right.any():
                fitting.append((rows.where(is_right), samples))
    return fitting


def _clear(read: Sequence[ReadRows]) -> list[Flags]:
    """Tell which rows have a world that is unlikely to be a fluke."""
    sureness = np.concatenate([rows.sureness for rows in read])
    bar, is_clear = np.sort(sureness)[int(_DOUBTFUL_SHARE * len(sureness))], []
    for rows in read:
        keys = [world.tobytes() for world in rows.worlds]
        counts: Mapping[bytes, int] = Counter(keys)
        sure = {key for key, value in zip(keys, rows.sureness, strict=True) if value >= bar}
        often = _RARE_SHARE * len(sureness)
        is_clear.append(np.array([key in sure or counts[key] > often for key in keys]))
    return is_clear
