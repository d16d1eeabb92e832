"""Scores a learner on held-out examples."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import torch

from ..._engine.plugin import labels
from . import ranks
from .learners import DirectLearner, Learner
from .task import Example

_BATCHES_AT_ONCE = 4


@dataclass
class Scores:
    chance: float = 0.0  # the summed probability of the right answers
    seen: Counter[int] = field(default_factory=Counter)  # by size
    right: Counter[int] = field(default_factory=Counter)
    answers: Counter[tuple[Any, Any]] = field(default_factory=Counter)  # (true, predicted)
    symbols: Counter[tuple[str, int, int]] = field(default_factory=Counter)  # (input, true, read)
    symbols_right: Counter[tuple[int, bool]] = field(default_factory=Counter)  # by size
    parts_right: Counter[tuple[str, bool]] = field(default_factory=Counter)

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
    def macro_f1(self) -> float:
        """The mean F1 over the answers that are right for some example."""
        true, predicted = Counter[Any](), Counter[Any]()
        for (label, answer), count in self.answers.items():
            true[label] += count
            predicted[answer] += count
        return fmean(2 * self.answers[y, y] / (true[y] + predicted[y]) for y in true)

    @property
    def accuracy_by_part(self) -> dict[str, float]:
        return {part: share for part, share in _shares(self.parts_right).items() if part}

    @property
    def symbol_accuracy_by_size(self) -> dict[int, float]:
        return _shares(self.symbols_right)

    def accuracy_over(self, sizes: Sequence[int]) -> float | None:
        seen = sum(self.seen[size] for size in sizes)
        return sum(self.right[size] for size in sizes) / seen if sizes else None


@torch.no_grad()
def evaluate(
    learner: Learner | DirectLearner,
    examples: Sequence[Example],
    batch_size: int,
    on_device: Callable[[Sequence[Example]], Sequence[Example]],
) -> Scores:
    learner.eval()
    own, scores = sorted(ranks.share(examples), key=lambda example: example.size), Scores()
    step = _BATCHES_AT_ONCE * batch_size
    for batch in (own[low : low + step] for low in range(0, len(own), step)):
        reading = learner.read(on_device(batch))
        scores.chance += sum(reading.chances)
        for row, (example, predicted) in enumerate(zip(batch, reading.predictions, strict=True)):
            scores.seen[example.size] += 1
            right = _same(example.y, predicted)
            scores.right[example.size] += right
            scores.parts_right[example.part, right] += 1
            scores.answers[example.y, example.y if right else predicted] += 1
            for name, classes in reading.symbols.items():
                pairs = zip(example.symbols[name], classes[row].flatten().tolist(), strict=False)
                for true, read in pairs:
                    scores.symbols[name, int(true), read] += 1
                    scores.symbols_right[example.size, int(true) == read] += 1
    total = Scores()
    for part in ranks.gathered(scores):
        for name, value in vars(part).items():
            setattr(total, name, getattr(total, name) + value)
    return total


def _shares(counts: Counter[tuple[Any, bool]]) -> dict[Any, float]:
    keys = sorted({key for key, _ in counts})
    return {key: counts[key, True] / (counts[key, True] + counts[key, False]) for key in keys}


def _same(label: Any, predicted: Any) -> bool:
    if isinstance(label, float) and not isinstance(predicted, str | tuple | None):
        return bool(abs(label - predicted) <= labels.TOLERANCE)
    return bool(label == predicted)
