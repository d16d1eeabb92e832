"""The learners for a table, whose proofs keep to what a row's cells decide."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from ... import Proof
from .._answers import Answers
from .._training.concepts import classes_of, concepts_in, spelt
from .._training.learners import Learner
from .._training.task import Example, Task
from .labels import as_sole
from .quantities import measurement_losses
from .reader import SampleReader
from .sheet import SampleRow

_MOST_CERTAIN_LINES, _MOST_READINGS = 8, 20


class TableLearner(Learner):
    def __init__(self, task: Task, reader: SampleReader, plr: float) -> None:
        super().__init__(task, task.method, plr)
        self.reader = reader

    def _labels(self, examples: Sequence[Example]) -> list[Any]:
        return [as_sole(each.y) if each.x.is_sole else each.y for each in examples]

    def _most_probable(self, answers: Answers, output: str | None) -> list[Any]:
        """A set has each answer that is more likely to hold than not."""
        if not self.reader.has_sets(output):
            return super()._most_probable(answers, output)
        rows = (answers.log_probs > math.log(0.5)).tolist()
        return [frozenset(compress(answers.values, row)) for row in rows]

    def shown(self, x: Any) -> tuple[Any, float, Proof]:
        answer, certainty, proof = super().shown(x)
        if answer is False and not proof.children and self.reader.feeds:
            return answer, certainty, replace(proof, children=self._against(x))
        read = self._of_kind("neural").keys() | self._of_kind("learned").keys()
        return answer, certainty, _Trimmer(read).trimmed(proof)

    def _against(self, x: SampleRow) -> list[Proof]:
        """Say what was read in the likeliest world without the output, and why that fails there."""
        inputs = self.perceived(self.task.inputs(self.network, [x]))
        world = self.reasoner(**inputs).given([False]).mode()
        read = {name: world[name] for name in self._of_kind("neural") if name in world}
        [why] = self.reasoner.why_not([True], **inputs, observed=read)
        lines = [Proof(why, None)] if why else []
        for concept in concepts_in(self._inputs, inputs, 0)[:_MOST_READINGS]:
            feed = self.reader.feeds[concept.input]
            note = feed.quote(x.cells[concept.input], concept.position)
            if concept.spread is not None:
                lines.append(Proof(f"{concept.subject} is {concept.reading}", None, _note=note))
                continue
            number = int(read[concept.input].flatten()[concept.position])
            reading = f"{concept.subject} is {spelt(classes_of(feed.declared)[number])}"
            chance = concept.probability if number == concept.number else None
            lines.append(Proof(reading, chance, _note=note))
        return lines


class _MeasuringLearner(TableLearner):
    """For rules with real numbers. A measured value adds its negative log density to the loss."""

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        losses, counted = super().forward(examples)
        if not (rows := [row for row, each in enumerate(examples) if each.x.measured]):
            return losses, counted
        samples = [examples[row].x for row in rows]
        inputs, places = (
            self.task.inputs(self.network, samples),
            torch.tensor(rows).to(losses.device),
        )
        for name in dict.fromkeys(name for x in samples for name in x.measured):
            own = measurement_losses(inputs[name], [x.measured.get(name, ()) for x in samples])
            losses = losses.index_add(0, places, own)
        return losses, counted


class _Trimmer:
    """A long step that rests on no network, such as the search for a chain, becomes one line."""

    def __init__(self, inputs: Collection[str]) -> None:
        self.inputs = inputs

    def trimmed(self, root: Proof) -> Proof:
        # The lines under each step, or None if it rests on a network or on chance.
        lines: dict[Proof, int | None] = {}
        done: dict[Proof, Proof] = {}
        pending = [root]
        while pending:  # a proof may be deeper than Python recurses
            proof = pending[-1]
            if waiting := [child for child in proof.children if child not in done]:
                pending += waiting
                continue
            pending.pop()
            counts = [lines[child] for child in proof.children]
            is_read = proof.atom.removeprefix("\\+ ").partition("(")[0] in self.inputs
            is_open = is_read or None in counts or proof.probability not in (None, 1)
            lines[proof] = count = None if is_open else 1 + sum(filter(None, counts))
            is_cut = count is not None and count > _MOST_CERTAIN_LINES and proof is not root
            children = [] if is_cut else [done[child] for child in proof.children]
            done.setdefault(proof, replace(proof, children=children))
        return done[root]


def table_learner(task: Task, reader: SampleReader, plr: float) -> Learner:
    has_reals = any(x.kind == "neural" and x.is_number for x in reader.kb.inputs.values())
    return (_MeasuringLearner if has_reals else TableLearner)(task, reader, plr)
