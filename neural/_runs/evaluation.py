"""How a run does on a labelled table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ... import Error
from ..._plugin.files import Table
from .._training.evaluation import AnswerFigures, Scores
from .answering import Answered


@dataclass(frozen=True)
class Evaluation:
    """What `TrainedRun.evaluate` returns. Its figures are of the rows that were scored.

    Attributes:
        rows: How many were scored. One from which the rules derive no answer counts as wrong.
        accuracy: The share of them that are answered right.
        majority_answer: The commonest label.
        majority_accuracy: That of always giving it.
        macro_f1: The mean F1 over the labels.
        by_answer: For each label, a named tuple `(answer, rows, precision, recall, f1)`.
        concept_accuracy: The share of the concept labels that the networks match, if there are any.
        wrong: The lines of the rows that are answered wrongly.
        unlabelled: How many rows were left out since they have no label.
        unreadable: Why each of the rows that cannot be read was left out, by line.
    """

    __module__ = "ruleengine.neural"

    rows: int
    accuracy: float
    majority_answer: Any
    majority_accuracy: float
    macro_f1: float
    by_answer: list[AnswerFigures] = field(repr=False)
    concept_accuracy: float | None
    wrong: list[int] = field(repr=False)
    unlabelled: int
    unreadable: dict[int, str] = field(repr=False)


def evaluation_of(table: Table, rows: Sequence[Answered]) -> Evaluation:
    scores, wrong, unlabelled, unreadable = Scores(), [], 0, {}
    for row in rows:
        if row.example is None:
            unreadable[row.line] = str(row.reason)
            continue
        for name in row.example.symbols:
            classes = [concept.number for concept in row.concepts if concept.input == name]
            scores.add_symbols(row.example, name, classes)
        if row.example.y is None:
            unlabelled += 1
        elif not scores.add_answer(row.example, row.predicted):
            wrong.append(row.line)
    if not scores.seen:
        first = [f"\n{table.error(line, cause)}" for line, cause in unreadable.items()][:1]
        raise Error(f"{table.name} has no row that can be read and has a label{''.join(first)}")
    return Evaluation(
        scores.seen.total(),
        scores.accuracy,
        *scores.majority,
        scores.macro_f1,
        scores.by_answer,
        scores.symbol_accuracy,
        wrong,
        unlabelled,
        unreadable,
    )
