"""The wrong answers that a run is surest of, with their proofs."""

import time
from typing import NamedTuple

from .... import Error
from ..._training.concepts import first_few, spelt
from ..._training.records import ExampleRecord
from ..._training.trainer import Trainer
from ..proofs import proof_text, shown
from ..scores import Scores
from .views import View, clipped, whole_sample

_MOST_ERRORS, _SECONDS = 10, 20
_MOST_LINES, _MOST_LETTERS, _MOST_CONCEPTS = 40, 300, 16


class WrongAnswer(NamedTuple):
    sample: View
    label: str
    predicted: str | None
    certainty: float | None
    concepts: list[tuple[str, str, float | None]]  # subject, class and probability
    proof: str


def surest_errors(trainer: Trainer, scores: Scores) -> list[WrongAnswer]:
    # Where a learner tells no certainty, a sure wrong answer leaves little for the right one.
    ranked = sorted(
        scores.mistakes,
        key=lambda each: (each.predicted is None, -(each.certainty or 0), each.chance),
    )
    deadline, found = time.monotonic() + _SECONDS, []
    for record in ranked[:_MOST_ERRORS]:
        found.append(_described(trainer, record))
        if time.monotonic() > deadline:  # under some inferences, a proof takes a long search
            break
    return found


def _described(trainer: Trainer, record: ExampleRecord) -> WrongAnswer:
    example, predicted, concepts = record.example, record.predicted, record.concepts()
    certainty, proof = record.certainty, ""
    if trainer.method.uses_rules:
        try:
            _, told, whole = shown(trainer.learner, example.x)
            certainty, proof = certainty or told, _shortened(proof_text(whole))
        except Error as error:
            proof = clipped(error, _MOST_LETTERS)
    read = [(clipped(c.subject), clipped(c.reading), c.probability) for c in concepts]
    if len(read) > _MOST_CONCEPTS:
        read[_MOST_CONCEPTS:] = [("…", f"{len(read) - _MOST_CONCEPTS:,} more", None)]
    answer = None if predicted is None else clipped(spelt(predicted))
    sample = whole_sample(trainer.task, example, concepts)
    return WrongAnswer(sample, clipped(spelt(example.y)), answer, certainty, read, proof)


def _shortened(proof: str) -> str:
    return first_few(
        [clipped(line, _MOST_LETTERS) for line in proof.split("\n")], "\n", _MOST_LINES
    )
