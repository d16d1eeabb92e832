"""Answers each row of a table. `predict`, `evaluate` and `load_run` all come here."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import torch

from ... import Error
from ..._tables.tables import Table
from .._samples.checks import fault_of_a_row
from .._samples.proofs import LEAST_LINK, ProofsLearner
from .._samples.sheet import Sheet
from .._samples.task import TableTask
from .._training.learners import Learner, on_device
from .._training.records import ExampleRecord, batch_records
from .._training.task import Example

_ROWS_AT_ONCE = 128
NO_CHAIN = "the story gives no chain of relations that the rules can follow"


class Answered(NamedTuple):
    """Without a `record`, the `remark` says why the row cannot be read."""

    line: int
    record: ExampleRecord | None
    remark: str = ""
    is_guess: bool = False

    @property
    def predicted(self) -> Any:
        return self.record.predicted if self.record else None

    @property
    def certainty(self) -> float | None:
        return self.record.certainty if self.record else None

    @property
    def reason(self) -> str | None:
        if self.record and self.predicted is None:
            return "the rules derive no answer from this row"
        outputs = self.record.reading.by_output if self.record else ()
        lacking = [
            f"the rules derive no `{n}` from this row" for n in outputs if n not in self.predicted
        ]
        lacking += [f"this is a guess, since {NO_CHAIN}"] * self.is_guess
        return "; ".join(filter(None, [*lacking, self.remark])) or None

    def of_output(self, name: str) -> "Answered":
        return self._replace(record=self.record.of_output(name)) if self.record else self


def answered(
    learner: Learner, table: object, is_labelled: bool = False, label: str | None = None
) -> tuple[Table, list[Answered]]:
    """Return one for each row, in order. Only a fault of the whole table raises."""
    sheet, examples = _read(learner, table, is_labelled, label)
    found = {}
    for low in range(0, len(examples), _ROWS_AT_ONCE):
        for record in _each_that_can_be(learner, sheet, examples[low : low + _ROWS_AT_ONCE]):
            found[record.example.x.line] = record
    remarks = sheet.remarks | sheet.problems
    # A file's empty rows are skipped. A frame's are not, so the answers line up with its rows.
    if sheet.table.path is None:
        for line in chain.from_iterable(lines for lines, _ in sheet.table.grid.blocks()):
            if line > sheet.table.last_skipped and line not in found:
                remarks.setdefault(line, ["the row is empty, or repeats the header"])
    lines = sorted(found.keys() | remarks)
    guesses = {n for n, record in found.items() if _is_a_guess(learner, record)}
    rows = [Answered(n, found.get(n), "; ".join(remarks.get(n, ())), n in guesses) for n in lines]
    return sheet.table, rows


def _is_a_guess(learner: Learner, record: ExampleRecord) -> bool:
    is_weak = record.certainty is not None and record.certainty < LEAST_LINK
    return is_weak and isinstance(learner, ProofsLearner) and learner.only_guesses(record.example.x)


@torch.no_grad()
def log_chances(learner: Learner, examples: Sequence[Example], ys: Sequence[Any]) -> torch.Tensor:
    """Return the log probability, or else the score, of each of these answers: `[rows, ys]`."""
    found = []
    for low in range(0, len(examples), _ROWS_AT_ONCE):
        xs = [example.x for example in on_device(examples[low : low + _ROWS_AT_ONCE], learner)]
        answers = learner.reasoner(**learner.perceived(learner.task.inputs(learner.network, xs)))
        found.append(torch.stack([answers.log_prob([y] * len(xs)) for y in ys], 1).cpu())
    return torch.cat(found)


def record_of_line(learner: Learner, table: object, line: int) -> ExampleRecord:
    """Raise the row's reason if it has no answer."""
    sheet, examples = _read(learner, table, is_labelled=False)
    own = [example for example in examples if example.x.line == line]
    records = _each_that_can_be(learner, sheet, own) if own else []
    if line in sheet.problems:
        raise sheet.table.error(line, "; ".join(sheet.problems[line]))
    if not records:
        lines = [*sheet.problems, *sheet.rows]
        span = f"its rows begin on lines {min(lines)} to {max(lines)}"
        raise Error(f"{sheet.table.name} has no row that begins on line {line!r}; {span}")
    if records[0].predicted is None:
        raise sheet.table.error(line, Answered(line, records[0]).reason)
    return records[0]


def _read(
    learner: Learner, table: object, is_labelled: bool, label: str | None = None
) -> tuple[Sheet, list[Example]]:
    task = learner.task
    assert isinstance(task, TableTask)
    reader = replace(task.reader, label=label or task.reader.label)
    checker = task.checker(sheet := reader.sheet(table, is_labelled))
    examples = reader.examples(sheet, checker)
    brings_data = (
        x.kind == "facts" or x.is_keyed or x.is_number for x in task.rules.inputs.values()
    )
    if is_labelled or any(brings_data):
        checker.conflicts(examples)  # for the rows on which the rules fail
    return sheet, [example for example in examples if example.x.line not in sheet.problems]


def _each_that_can_be(
    learner: Learner, sheet: Sheet, examples: Sequence[Example]
) -> list[ExampleRecord]:
    """Some faults show only now, such as a cell that the user's own network refuses."""
    try:
        return batch_records(learner, examples)
    except Error as error:
        if (cause := fault_of_a_row(error)) is None:
            raise
        if len(examples) == 1:
            sheet.add_problem(examples[0].x.line, cause)
            return []
    halves = examples[: len(examples) // 2], examples[len(examples) // 2 :]
    return [each for half in halves for each in _each_that_can_be(learner, sheet, half)]
