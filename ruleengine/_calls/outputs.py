"""Finds the parts for one of several outputs, and for labels that name them together.

A call prepares only the question that lists each output's answers. The others have its columns,
and are prepared when they are first needed.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import chain, cycle
from operator import contains
from typing import Any

from .._ground.arrays import Ints
from .._ground.question import Goals, Question
from .._inference.protocol import UNDERIVABLE, Ability, Gives, Inference
from .._inference.table import require
from . import labels
from .footprint import question_bytes
from .parts import Part, plain_roots, root_numbers
from .preparing import Preparer

# One circuit serves every joint label while they are this few. Otherwise each gets its own.
_MOST_COMBINATIONS = 5_000
_MOST_FOR_A_SAMPLE = 300  # questions with facts or keys come in thousands


def parts_about(preparer: Preparer, parts: Sequence[Part], goals: Goals) -> list[Part]:
    """Return the parts that ask these goals of the same samples."""
    cache = preparer.cache
    found = {part: cache.get((part, id(goals))) for part in set(parts)}
    if None in found.values():
        new = [part for part in dict.fromkeys(parts) if found[part] is None]
        questions = [part.question._replace(goals=goals, exactly=None) for part in new]
        for part, inference in zip(new, preparer.inferences_for(questions), strict=True):
            found[part] = Part(inference, part.pieces, part.renaming)
            if part.inference.gives is not Gives.ESTIMATE:  # those parts serve just one call
                size = question_bytes(part.question)
                cache.put((part, id(goals)), found[part], size, inference.question)
    return list(map(found.__getitem__, parts))


def plainly_joint(
    preparer: Preparer, parts: Sequence[Part], y: Any, size: int
) -> tuple[list[Part], Ints] | None:
    """Return the parts and the root numbers, if `y` has lists whose values are plainly answers."""
    goals = preparer.goals
    if type(y) is not dict or y.keys() != goals.views.keys() or not _may_combine(parts):
        return None
    columns = [y[name] for name in goals.views]
    if not all(type(own) is list and len(own) == size for own in columns):
        return None
    combined = parts_about(preparer, parts, goals.combined)
    numbers = plain_roots(combined, zip(*columns, strict=True))
    return None if numbers is None else (combined, numbers)


def jointly(
    preparer: Preparer, parts: Sequence[Part], y: Any, size: int, only: bool
) -> tuple[list[Part], Sequence[Any]]:
    """Return each sample's part, or one for all, and its label as that part spells it."""
    goals = preparer.goals
    stated = labels.read_labels(goals, y, size, parts[0].inference.answers)
    if only:
        stated = [label and tuple(map(_as_set, label)) for label in stated]
    has_sets = frozenset in map(type, chain.from_iterable(filter(None, stated)))
    if not has_sets and _may_combine(parts):
        combined = parts_about(preparer, parts, goals.combined)
        if not all(map(contains, cycle([part.root_numbers for part in combined]), stated)):
            stated = _as_answers(preparer, parts, stated)
        return combined, stated
    stated = _as_answers(preparer, parts, stated)
    pairs = list(zip(cycle(parts), stated))
    questions = {pair: _question_for(preparer, *pair) for pair in dict.fromkeys(pairs)}
    inferences = preparer.inferences_for(list(questions.values()))
    made = {
        (part, label): Part(inference, part.pieces, part.renaming, label)
        for (part, label), inference in zip(questions, inferences, strict=True)
    }
    return list(map(made.__getitem__, pairs)) or list(parts), stated


def _as_set(cell: Any) -> Any:
    return cell if cell is None or type(cell) is frozenset else frozenset([cell])


def _may_combine(parts: Sequence[Part]) -> bool:
    return all(part.inference.derived(_has_few_combinations) for part in set(parts))


def _has_few_combinations(inference: Inference) -> bool:
    if not inference.is_grounded:  # then only those of each drawn world are listed
        return True
    question = inference.question
    answers = question.goals.by_output(dict.fromkeys(inference.answers))
    most = _MOST_FOR_A_SAMPLE if question.facts or question.keys else _MOST_COMBINATIONS
    return math.prod(len(own) + 1 for own in answers.values()) <= most


def _as_answers(preparer: Preparer, parts: Sequence[Part], stated: Sequence[Any]) -> list[Any]:
    """Put in place of each value the answer that it means, as 0.333333 means 1/3."""
    columns = []
    for place, goals in enumerate(preparer.goals.views.values()):
        cells = [label and label[place] for label in stated]
        pairs = list(zip(cycle(parts), cells))
        doubted = [
            (part, member)
            for part, cell in dict.fromkeys(pairs)
            for member in _as_set(cell) or ()
            if preparer.goals.answer_alone(place, member) not in part.root_numbers
        ]
        meant = _meanings(preparer, goals, doubted)
        columns.append([_meant(meant, *pair) for pair in pairs])
    return labels.joined_labels(columns)


def _meanings(
    preparer: Preparer, goals: Goals, pairs: list[tuple[Part, Any]]
) -> dict[tuple[Part, Any], Any]:
    """Read these values as their own output would. Those that nothing derives are left out."""
    if not pairs:
        return {}
    parts = parts_about(preparer, [part for part, _ in pairs], goals)
    numbers = root_numbers(parts, [value for _, value in pairs]).tolist()
    return {
        pair: part.renaming.own(part.inference.answers[number - 1]) if number else None
        for pair, part, number in zip(pairs, parts, numbers, strict=True)
        if number != UNDERIVABLE
    }


def _meant(meanings: Mapping[tuple[Part, Any], Any], part: Part, cell: Any) -> Any:
    if type(cell) is frozenset:
        return frozenset(meanings.get((part, member), member) for member in cell)
    return meanings.get((part, cell), cell)


def _question_for(preparer: Preparer, part: Part, label: Any) -> Question:
    """Return the question whose one answer is a joint label."""
    if label is None:  # a proof then shows whichever answers its world has
        return part.question
    wanted: list[Any] = []
    for place, cell in enumerate(label):
        if type(cell) is frozenset:
            require(preparer.kind, Ability.NEGATION, "a set as a label")
            wanted.append((place,))
        wanted += [(place, part.renaming.shared(answer)) for answer in _as_set(cell) or ()]
    return part.question._replace(goals=preparer.goals, exactly=frozenset(wanted))
