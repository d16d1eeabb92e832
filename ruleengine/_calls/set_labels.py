"""A set as a label means exactly these answers. Its sample then asks a question of its own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._inference.protocol import UNDERIVABLE, Ability
from .._inference.table import require
from . import labels
from .parts import Part
from .preparing import Preparer

SETS = frozenset({set, frozenset})


def parts_for(preparer: Preparer, parts: Sequence[Part], y: Any, size: int) -> list[Part]:
    """Return each sample's part, in which its label has a root."""
    require(preparer.kind, Ability.NEGATION, "a set as a label")
    stated = labels.read_labels(parts[0].question.goals, y, size, parts[0].inference.answers)
    inferences = [part.inference for part in dict.fromkeys(parts)]
    sets = [label for label in dict.fromkeys(stated) if type(label) is frozenset]
    labels.check_kinds(inferences, frozenset().union(*sets))
    pairs = [(parts[row % len(parts)], label) for row, label in enumerate(stated)]
    made = {pair: _part_for(preparer, *pair) for pair in dict.fromkeys(pairs)}
    return [made[pair] for pair in pairs]


def _part_for(preparer: Preparer, part: Part, label: Any) -> Part:
    if type(label) is not frozenset:
        return part
    numbers = [part.root_numbers.get(member) or part.nearest(member) for member in label]
    if UNDERIVABLE in numbers:
        return part
    question = part.inference.question
    if (on_demand := part.inference.compiled.on_demand) != question.goals.on_demand:
        question = question._replace(goals=replace(question.goals, on_demand=on_demand))
    wanted = frozenset(part.inference.answers[number - 1] for number in numbers)
    inference = preparer.inference(question._replace(exactly=wanted))
    return Part(inference, part.pieces, part.renaming, label)
