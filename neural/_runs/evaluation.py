"""How a run does on a labelled table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ... import Error
from ..._tables.tables import Table
from .._training.learners import Learner
from .answering import Answered
from .probabilities import Band, probability_figures
from .scores import AnswerFigures, Scores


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
        new_categories: What each row has that the networks have not learnt, by line.
        log_loss: The mean of -ln P(label). It is None under an inference that gives no
            probabilities, and so is `calibration_error`.
        auc: The area under the ROC curve, if the labels have just two answers.
        calibration_error: How far the probability of a prediction is from the share that is right,
            as a mean over the rows, in bands of a tenth.
        calibration: For each such band, a named tuple `(rows, probability, accuracy)`.
        by_output: With several outputs, an `Evaluation` of each that has labels. The other figures
            then count a row as right if all its labels are.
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
    new_categories: dict[int, str] = field(default_factory=dict, repr=False)
    log_loss: float | None = None
    auc: float | None = None
    calibration_error: float | None = None
    calibration: list[Band] = field(default_factory=list, repr=False)
    by_output: dict[str, "Evaluation"] = field(default_factory=dict, repr=False)


def evaluation_of(learner: Learner, table: Table, rows: Sequence[Answered]) -> Evaluation:
    records = [row.record for row in rows if row.record]
    labelled = [each for each in records if each.example.y is not None]
    unlabelled = [each for each in records if each.example.y is None]
    unreadable = {row.line: row.remark for row in rows if not row.record}
    if not labelled:
        first = [f"\n{table.error(line, cause)}" for line, cause in unreadable.items()][:1]
        raise Error(f"{table.name} has no row that can be read and has a label{''.join(first)}")

    def evaluated(scores: Scores, output: str | None = None) -> Evaluation:
        return Evaluation(
            len(scores.records),
            scores.accuracy,
            scores.majority_answer,
            scores.majority_accuracy,
            scores.macro_f1,
            scores.by_answer,
            scores.symbol_accuracy,
            [each.example.x.line for each in scores.mistakes],
            len(records) - len(scores.records),
            unreadable,
            {row.line: row.remark for row in rows if row.record and row.remark},
            **probability_figures(learner, scores.records, output)._asdict(),
            by_output={name: evaluated(own, name) for name, own in scores.by_output.items()},
        )

    return evaluated(Scores(labelled, unlabelled))
