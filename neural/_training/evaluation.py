"""Scores a learner on held-out examples."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from numbers import Real
from statistics import fmean
from typing import Any, NamedTuple

import torch

from ..._plugin.values import UNKNOWN, labels, sort_key
from . import ranks
from .direct import DirectLearner
from .learners import Learner, Reading
from .task import Example

_BATCHES_AT_ONCE = 4


class Mistake(NamedTuple):
    place: int  # among the examples that were scored
    predicted: Any
    chance: float  # of the right answer


class AnswerFigures(NamedTuple):
    """How well one answer is found. `precision` is None if it is never given."""

    answer: Any
    rows: int
    precision: float | None
    recall: float
    f1: float


@dataclass
class Scores:
    chance: float = 0.0  # the summed probability of the right answers
    seen: Counter[int] = field(default_factory=Counter)  # by size
    right: Counter[int] = field(default_factory=Counter)
    answers: Counter[tuple[Any, Any]] = field(default_factory=Counter)  # (true, predicted)
    symbols: Counter[tuple[str, int, int]] = field(default_factory=Counter)  # (input, true, read)
    symbols_right: Counter[tuple[int, bool]] = field(default_factory=Counter)  # by size
    parts_right: Counter[tuple[str, bool]] = field(default_factory=Counter)
    mistakes: list[Mistake] = field(default_factory=list)

    def add_answer(self, example: Example, predicted: Any) -> bool:
        """Return whether it is right."""
        right = _same(example.y, predicted)
        self.seen[example.size] += 1
        self.right[example.size] += right
        self.parts_right[example.part, right] += 1
        self.answers[example.y, example.y if right else predicted] += 1
        return right

    def add_symbols(self, example: Example, name: str, classes: Sequence[int]) -> None:
        for true, read in zip(example.symbols.get(name, ()), classes, strict=False):
            if true != UNKNOWN:
                self.symbols[name, int(true), read] += 1
                self.symbols_right[example.size, int(true) == read] += 1

    @property
    def accuracy(self) -> float:
        return self.right.total() / self.seen.total()

    @property
    def mean_chance(self) -> float:
        return self.chance / self.seen.total()

    @property
    def symbol_accuracy(self) -> float | None:
        right = sum(count for (_, true, read), count in self.symbols.items() if true == read)
        return right / self.symbols.total() if self.symbols else None

    @property
    def by_answer(self) -> list[AnswerFigures]:
        """The answers that are right for some example, in order."""
        true, predicted = Counter[Any](), Counter[Any]()
        for (label, answer), count in self.answers.items():
            true[label] += count
            predicted[answer] += count
        figures = []
        for y in sorted(true, key=answer_order):
            hits = self.answers[y, y]
            precision = hits / predicted[y] if predicted[y] else None
            f1 = 2 * hits / (true[y] + predicted[y])
            figures.append(AnswerFigures(y, true[y], precision, hits / true[y], f1))
        return figures

    @property
    def macro_f1(self) -> float:
        return fmean(figures.f1 for figures in self.by_answer)

    @property
    def majority(self) -> tuple[Any, float]:
        """The commonest right answer, and the accuracy of always giving it."""
        commonest = max(self.by_answer, key=lambda figures: figures.rows)
        return commonest.answer, commonest.rows / self.seen.total()

    @property
    def accuracy_by_part(self) -> dict[str, float]:
        return {part: share for part, share in _shares(self.parts_right).items() if part}

    @property
    def symbol_accuracy_by_size(self) -> dict[int, float]:
        return _shares(self.symbols_right)

    def accuracy_over(self, sizes: Sequence[int]) -> float | None:
        seen = sum(self.seen[size] for size in sizes)
        return sum(self.right[size] for size in sizes) / seen if sizes else None


def answer_order(answer: Any) -> tuple[object, ...]:
    """As `sort_key`, for labels too, which may be floats."""
    is_decimal = isinstance(answer, float) and math.isfinite(answer)
    return sort_key(Fraction(answer) if is_decimal else answer)


def readings(
    learner: Learner | DirectLearner,
    examples: Sequence[Example],
    batch_size: int,
    on_device: Callable[[Sequence[Example]], Sequence[Example]],
) -> Iterator[tuple[list[int], Reading]]:
    """Yield the places of some examples of a like size, and what the learner makes of them."""
    learner.eval()
    places = sorted(range(len(examples)), key=lambda place: examples[place].size)
    step = _BATCHES_AT_ONCE * batch_size
    for some in (places[low : low + step] for low in range(0, len(places), step)):
        with torch.no_grad():
            reading = learner.read(on_device([examples[place] for place in some]))
        yield some, reading


def evaluate(
    learner: Learner | DirectLearner,
    examples: Sequence[Example],
    batch_size: int,
    on_device: Callable[[Sequence[Example]], Sequence[Example]],
) -> Scores:
    own, scores = ranks.share(range(len(examples))), Scores()
    for some, reading in readings(learner, ranks.share(examples), batch_size, on_device):
        scores.chance += sum(reading.chances)
        for row, (number, predicted) in enumerate(zip(some, reading.predictions, strict=True)):
            example = examples[own[number]]
            if not scores.add_answer(example, predicted):
                scores.mistakes.append(Mistake(own[number], predicted, reading.chances[row]))
            for name, classes in reading.symbols.items():
                scores.add_symbols(example, name, classes[row].flatten().tolist())
    total = Scores()
    for part in ranks.gathered(scores):
        for name, value in vars(part).items():
            setattr(total, name, getattr(total, name) + value)
    return total


def _shares(counts: Counter[tuple[Any, bool]]) -> dict[Any, float]:
    keys = sorted({key for key, _ in counts})
    return {key: counts[key, True] / (counts[key, True] + counts[key, False]) for key in keys}


def _same(label: Any, predicted: Any) -> bool:
    if isinstance(label, float) and isinstance(predicted, Real):
        return bool(abs(label - float(predicted)) <= labels.TOLERANCE)
    return bool(label == predicted)
