"""Divides a table's rows among training, validation and test."""

import random
from collections.abc import Callable, Hashable, Sequence

from ..._tables.words import is_missing_mark
from .._training.task import Example
from .sheet import Sheet

HELD_SHARE = 0.1
_PARTS = {"train": 0, "training": 0, "valid": 1, "validation": 1, "val": 1, "dev": 1, "test": 2}
Identity = Callable[[Example], Hashable]


def stated_parts(sheet: Sheet) -> dict[int, int]:
    """Return the part of each row whose `split` names one, by line."""
    place, found = sheet.table.column("split"), {}
    for line, row in sheet.rows.items():
        cell = "" if place is None else row[place]
        if cell.lower() in _PARTS:
            found[line] = _PARTS[cell.lower()]
        elif not is_missing_mark(cell):
            sheet.add_problem(line, f"expected `split` to be train, valid or test, got `{cell}`")
    return found


def divided(
    examples: Sequence[Example], stated: dict[int, int], identity: Identity
) -> list[list[Example]]:
    """A part that the table does not name takes a tenth of the training rows, by a fixed seed.

    Rows with one identity stay together, unless there are too few kinds of row for that.
    """
    parts: list[list[Example]] = [[], [], []]
    for example in examples:
        parts[stated.get(example.x.line, 0)].append(example)
    wanted = max(1, round(len(parts[0]) * HELD_SHARE))
    by_identity: dict[Hashable, list[Example]] = {}
    for example in parts[0]:
        by_identity.setdefault(identity(example), []).append(example)
    for groups in (list(by_identity.values()), [[example] for example in parts[0]]):
        random.Random(0).shuffle(groups)
        held = [part or _taken(groups, wanted) for part in parts[1:]]
        if all(held):
            break
    return [[example for group in groups for example in group], *held]


def _taken(groups: list[list[Example]], wanted: int) -> list[Example]:
    """Move the first groups out of the list. One that would fill the part alone stays."""
    taken: list[Example] = []
    kept = []
    for group in groups:
        if len(taken) < wanted and len(group) <= wanted:
            taken += group
        else:
            kept.append(group)
    groups[:] = kept
    return taken
