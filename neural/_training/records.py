"""The one record of what a model read and answered, from which every figure and report is made."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import torch

from ..._calls.labels import TOLERANCE
from .concepts import Concept, Declared, classes_of, concepts_in
from .devices import moved
from .joint import ByOutput, part_of
from .learners import Learner, Reading, on_device
from .task import Example

_BATCHES_AT_ONCE = 4


class ExampleRecord(NamedTuple):
    """What came of one example. It shares its `reading`, which is on the host, with its batch."""

    example: Example
    reading: Reading
    row: int
    declared: Declared

    @property
    def predicted(self) -> Any:
        return self.reading.predictions[self.row]

    @property
    def chance(self) -> float:
        """The probability of the example's own answer."""
        return self.reading.chances[self.row]

    @property
    def certainty(self) -> float | None:
        """That of the predicted answer, if there is one and the learner tells."""
        is_told = self.reading.certainties and self.predicted is not None
        return self.reading.certainties[self.row] if is_told else None

    @property
    def is_right(self) -> bool:
        return matches(self.example.y, self.predicted)

    def of_output(self, name: str) -> "ExampleRecord":
        """Return what came of one of several outputs."""
        example = replace(self.example, y=part_of(self.example.y, name))
        return self._replace(example=example, reading=self.reading.by_output[name])

    def classes(self) -> dict[str, list[int]]:
        """Return the classes to compare with the example's `symbols`. They may end in padding."""
        return {
            name: own[self.row].flatten().tolist() for name, own in self.reading.symbols.items()
        }

    def concepts(self) -> list[Concept]:
        """A learner that keeps its logits to itself gives the classes alone."""
        if self.reading.inputs:
            return concepts_in(self.declared, self.reading.inputs, self.row)
        found = []
        for name, numbers in self.classes().items():
            classes = classes_of(self.declared[name])
            count = len(self.example.symbols.get(name, ())) or self.example.size
            for place, number in enumerate(numbers[:count]):
                found.append(Concept(name, place, (place,), number, classes[number], None))
        return found


def matches(label: Any, answer: Any) -> bool:
    """Of several outputs, all those that the label knows must be right."""
    if isinstance(label, ByOutput):
        return all(matches(own, part_of(answer, name)) for name, own in label.items())
    if isinstance(label, float) and isinstance(answer, Real):
        return abs(label - float(answer)) <= TOLERANCE
    return bool(label == answer)


def records_by_output(records: Sequence[ExampleRecord]) -> dict[str, list[ExampleRecord]]:
    """Return, for each of several outputs that has some labels, the records of those."""
    found = {
        name: [each.of_output(name) for each in records if name in each.example.y]
        for name in records[0].reading.by_output
    }
    return {name: own for name, own in found.items() if own}


@torch.no_grad()
def batch_records(learner: Learner, batch: Sequence[Example]) -> list[ExampleRecord]:
    reading = learner.eval().read(on_device(batch, learner))
    if learner._device.type != "cpu":
        symbols, inputs = moved((reading.symbols, dict(reading.inputs)), torch.device("cpu"))
        reading = reading._replace(symbols=symbols, inputs=inputs)
    declared = learner._inputs
    return [ExampleRecord(example, reading, row, declared) for row, example in enumerate(batch)]


def records_of(learner: Learner, examples: Sequence[Example]) -> list[ExampleRecord]:
    """Return them in the examples' order, though those of a like size are read together."""
    places = sorted(range(len(examples)), key=lambda place: examples[place].size)
    found: dict[int, ExampleRecord] = {}
    step = _BATCHES_AT_ONCE * learner.task.batch_size
    for some in (places[low : low + step] for low in range(0, len(places), step)):
        found.update(zip(some, batch_records(learner, [examples[n] for n in some]), strict=True))
    return [found[place] for place in range(len(examples))]
