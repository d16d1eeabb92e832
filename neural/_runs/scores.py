"""The figures of some records: for the test at the end of training, and for `evaluate`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from ..._calls.batch import UNKNOWN
from .._training.concepts import answer_order
from .._training.joint import ByOutput
from .._training.records import ExampleRecord, matches, records_by_output

Key = TypeVar("Key", int, str)


class AnswerFigures(NamedTuple):
    """How well one answer is found. `precision` is None if it is never given."""

    answer: Any
    rows: int
    precision: float | None
    recall: float
    f1: float


class KnownConcept(NamedTuple):
    """A concept whose class is known."""

    input: str
    true: int
    read: int
    size: int  # of its example


class Scores:
    """The `unlabelled` records count only for their symbols.

    Attributes:
        answers: How often each pair of a true and a predicted answer occurs.
        by_answer: The answers that are right for some example, in order.
        by_output: With several outputs, the scores of each, on the examples that have its label.
    """

    def __init__(
        self, records: Sequence[ExampleRecord], unlabelled: Sequence[ExampleRecord] = ()
    ) -> None:
        self.records = records
        self.mistakes = [each for each in records if not each.is_right]
        self.accuracy = (len(records) - len(self.mistakes)) / len(records)
        self.answers = Counter(
            (each.example.y, each.example.y if each.is_right else each.predicted)
            for each in records
        )
        self.by_output = {name: Scores(own) for name, own in records_by_output(records).items()}
        self.by_answer: list[AnswerFigures] = [
            figures._replace(answer=ByOutput({name: figures.answer}))
            for name, own in self.by_output.items()
            for figures in own.by_answer
        ] or _by_answer(self.answers)
        self.macro_f1 = fmean(figures.f1 for figures in self.by_answer)
        self.majority_answer: Any = (
            ByOutput({name: own.majority_answer for name, own in self.by_output.items()})
            or max(self.by_answer, key=lambda figures: figures.rows).answer
        )
        hits = sum(matches(each.example.y, self.majority_answer) for each in records)
        self.majority_accuracy = hits / len(records)
        self.symbols = [
            KnownConcept(name, int(true), read, each.example.size)
            for each in [*records, *unlabelled]
            for name, classes in each.classes().items()
            for true, read in zip(each.example.symbols.get(name, ()), classes, strict=False)
            if true != UNKNOWN
        ]
        self.symbol_accuracy = share(each.true == each.read for each in self.symbols)


def share(flags: Iterable[bool]) -> float | None:
    """Return None if there are none."""
    counts = Counter(flags)
    return counts[True] / counts.total() if counts else None


def shares(pairs: Iterable[tuple[Key, bool]]) -> dict[Key, float]:
    counts = Counter(pairs)
    keys = sorted({key for key, _ in counts})
    return {key: counts[key, True] / (counts[key, True] + counts[key, False]) for key in keys}


def _by_answer(answers: Counter[tuple[Any, Any]]) -> list[AnswerFigures]:
    true, predicted = Counter[Any](), Counter[Any]()
    for (label, answer), count in answers.items():
        true[label] += count
        predicted[answer] += count
    figures = []
    for y in sorted(true, key=answer_order):
        hits = answers[y, y]
        precision = hits / predicted[y] if predicted[y] else None
        f1 = 2 * hits / (true[y] + predicted[y])
        figures.append(AnswerFigures(y, true[y], precision, hits / true[y], f1))
    return figures
