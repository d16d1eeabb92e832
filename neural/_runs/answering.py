"""Answers each row of a table. `predict`, `evaluate` and `load_run` all come here."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from ... import Error, RulesError
from ..._plugin.files import Table
from .._training.concepts import Concept, concepts_in
from .._training.learners import Learner
from .._training.task import Example

if TYPE_CHECKING:
    from .._samples.task import Rows

_ROWS_AT_ONCE = 128
_NO_ANSWER = "the rules derive no answer from this row"


class Answered(NamedTuple):
    line: int
    example: Example | None  # None for a row that cannot be read
    predicted: Any = None
    certainty: float | None = None
    reason: str | None = None  # why there is no answer
    concepts: Sequence[Concept] = ()


def answered_rows(learner: Learner, rows: "Rows", with_concepts: bool) -> list[Answered]:
    """Return one for each row, in their order."""
    found = [Answered(line, None, reason=cause) for line, cause in rows.problems.items()]
    for low in range(0, len(rows.examples), _ROWS_AT_ONCE):
        found += _each_that_can_be(learner, rows.examples[low : low + _ROWS_AT_ONCE], with_concepts)
    empty = _lines_of_a_frame(rows.table) - {row.line for row in found}
    found += [
        Answered(line, None, reason="the row is empty, or repeats the header") for line in empty
    ]
    return sorted(found, key=lambda row: row.line)


def _lines_of_a_frame(table: Table) -> set[int]:
    """A file's empty rows are skipped. A frame's are not, so the answers line up with its rows."""
    if table.path is not None:
        return set()
    return set(range(table.last_skipped + 1, len(table.grid.rows) + 1))


def _each_that_can_be(
    learner: Learner, examples: Sequence[Example], with_concepts: bool
) -> Iterator[Answered]:
    """Some faults show only now, such as a text that is too long for the encoder."""
    try:
        yield from _answered(learner, examples, with_concepts)
    except Error as error:
        if _is_past_a_limit(error):  # it would take as long again for each half
            raise
        if len(examples) == 1:
            yield Answered(examples[0].x.line, None, reason=_in_one_line(error))
            return
        middle = len(examples) // 2
        for half in (examples[:middle], examples[middle:]):
            yield from _each_that_can_be(learner, half, with_concepts)


@torch.no_grad()
def _answered(learner: Learner, examples: Sequence[Example], with_concepts: bool) -> list[Answered]:
    samples = [example.x for example in examples]
    inputs = learner.perceived(learner.task.inputs(learner.network, samples))
    answers = learner.reasoner(**inputs)
    predicted = answers.predict()
    if len(predicted) < len(examples):  # with no input, all rows share one answer
        predicted *= len(examples)
    chances = answers.log_prob(predicted).exp().tolist()
    concepts = concepts_in(
        learner.reasoner._kb._program, inputs if with_concepts else {}, len(samples)
    )
    return [
        Answered(example.x.line, example, None, None, _NO_ANSWER, own)
        if answer is None
        else Answered(example.x.line, example, answer, chance, None, own)
        for example, answer, chance, own in zip(examples, predicted, chances, concepts, strict=True)
    ]


def _is_past_a_limit(error: Error) -> bool:
    return isinstance(error, RulesError) and error.diagnostics[0].code == "too-large"


def _in_one_line(error: Error) -> str:
    message = error.diagnostics[0].message if isinstance(error, RulesError) else str(error)
    return message.partition("\n")[0]
