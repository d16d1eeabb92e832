"""The wrong answers that a run is surest of, with their proofs."""

import time
from typing import NamedTuple

from .... import Error
from ..._training.concepts import spelt
from ..._training.learners import on_device
from ..._training.records import ExampleRecord
from ..._training.trainer import Trainer
from ..proofs import proof_text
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
    learner, certainty, proof = trainer.learner, record.certainty, ""
    if trainer.method.uses_rules:
        try:
            _, shown_certainty, shown = learner.shown(on_device([example], learner)[0].x)
            certainty, proof = certainty or shown_certainty, _shortened(proof_text(shown))
        except Error as error:
            proof = clipped(error, _MOST_LETTERS)
    read = [(clipped(c.subject), clipped(spelt(c.value)), c.probability) for c in concepts]
    if len(read) > _MOST_CONCEPTS:
        read[_MOST_CONCEPTS:] = [("…", f"{len(read) - _MOST_CONCEPTS:,} more", None)]
    answer = None if predicted is None else clipped(spelt(predicted))
    sample = whole_sample(trainer.task, example, concepts)
    return WrongAnswer(sample, clipped(spelt(example.y)), answer, certainty, read, proof)


def _shortened(proof: str) -> str:
    lines = proof.split("\n")
    kept = [clipped(line, _MOST_LETTERS) for line in lines[:_MOST_LINES]]
    if len(lines) > _MOST_LINES:
        kept.append(f"… and {len(lines) - _MOST_LINES:,} more lines")
    return "\n".join(kept)
