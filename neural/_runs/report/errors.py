"""The wrong answers that a run is surest of, with their proofs."""

import time
from dataclasses import replace
from typing import NamedTuple

import torch

from .... import Error
from ..._training.concepts import Concept, spelt
from ..._training.evaluation import Scores, readings
from ..._training.learners import Learner
from ..._training.proofs import proof_text
from ..._training.task import Example
from ..._training.trainer import Run
from .gallery import perceived
from .views import View, clipped, whole_sample

_MOST_ERRORS, _MOST_WEIGHED, _SECONDS = 10, 1_000, 20
_MOST_LINES, _MOST_LETTERS, _MOST_CONCEPTS = 40, 300, 16


class WrongAnswer(NamedTuple):
    sample: View
    label: str
    predicted: str | None
    certainty: float
    concepts: list[tuple[str, str, float | None]]  # subject, class and probability
    proof: str


def surest_errors(run: Run, scores: Scores) -> list[WrongAnswer]:
    # A sure wrong answer leaves little probability for the right one.
    weighed = sorted(scores.mistakes, key=lambda m: (m.predicted is None, m.chance, m.place))
    weighed = weighed[:_MOST_WEIGHED]
    answered = [m for m in weighed if m.predicted is not None]
    # Reading an example tells how probable its label is.
    relabelled = [replace(run.test[m.place], y=m.predicted) for m in answered]
    certainties = dict.fromkeys((m.place for m in weighed), 0.0)
    for places, reading in readings(run.learner, relabelled, run.task.batch_size, run.on_device):
        certainties |= zip(
            (answered[place].place for place in places), reading.chances, strict=True
        )
    surest = sorted(weighed, key=lambda m: -certainties[m.place])[:_MOST_ERRORS]
    deadline, found = time.monotonic() + _SECONDS, []
    for place, predicted, _ in surest:
        found.append(_described(run, run.test[place], predicted, certainties[place]))
        if time.monotonic() > deadline:  # under some inferences, a proof takes a long search
            break
    return found


@torch.no_grad()
def _described(run: Run, example: Example, predicted: object, certainty: float) -> WrongAnswer:
    concepts: list[Concept] = []
    proof = ""
    if isinstance(run.learner, Learner):
        [moved] = run.on_device([example])
        [concepts] = perceived(run.learner, [example], run.learner.read([moved]))
        try:
            proof = _shortened(proof_text(run.learner.shown(moved.x)[2]))
        except Error as error:
            proof = clipped(error, _MOST_LETTERS)
    read = [(clipped(c.subject), clipped(spelt(c.value)), c.probability) for c in concepts]
    if len(read) > _MOST_CONCEPTS:
        read[_MOST_CONCEPTS:] = [("…", f"{len(read) - _MOST_CONCEPTS:,} more", None)]
    answer = None if predicted is None else clipped(spelt(predicted))
    sample = whole_sample(run.task, example, concepts)
    return WrongAnswer(sample, clipped(spelt(example.y)), answer, certainty, read, proof)


def _shortened(proof: str) -> str:
    lines = proof.split("\n")
    kept = [clipped(line, _MOST_LETTERS) for line in lines[:_MOST_LINES]]
    if len(lines) > _MOST_LINES:
        kept.append(f"… and {len(lines) - _MOST_LINES:,} more lines")
    return "\n".join(kept)
