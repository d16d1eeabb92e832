"""The learners for a table, whose proofs keep to what a row's cells decide."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ... import Error, Proof
from ..._calls.keyed import Keyed
from .._answers import Answers
from .._training.concepts import classes_of, concepts_in, spelt
from .._training.learners import Learner, Reading
from .._training.methods import Method
from .._training.task import Example, Task
from ..networks._names import NONE
from .labels import as_sole
from .quantities import measurement_losses
from .reader import SampleReader
from .sheet import SampleRow

_MOST_CERTAIN_LINES, _MOST_READINGS = 8, 20
# The score of "no answer". Without it, a very weak proof would do whenever it is the only one.
_NO_ANSWER = 0.1
# The loss for each link that is read. It teaches `none` for the keys that no proof needs.
_LINK_COST = 0.08
# The least probability of `none`. Each link then costs something, so shorter proofs are preferred.
_LEAST_DOUBT = 0.01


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


class _ProofsLearner(TableLearner):
    """For stories in which most pairs of names are unrelated, and several answers may follow.

    It trains on the label's share of the answers' scores, and predicts with the best proof.
    """

    def __init__(self, task: Task, reader: SampleReader) -> None:
        super().__init__(task, reader, 0.0)
        self.scorer = self.reasoner.with_inference("fuzzy")
        self._nones = {
            name: classes.index(NONE)
            for name, declared in self._of_kind("neural").items()
            if declared.is_keyed and NONE in (classes := declared.classes or ())
        }

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        inputs = self.task.inputs(self.network, [example.x for example in examples])
        answers, ys = self.scorer(**inputs), [example.y for example in examples]
        losses = _log_total(answers.log_probs) - answers.log_prob(ys)
        for name, none in self._nones.items():
            losses = losses + _LINK_COST * _links_read(inputs[name], none)
        return losses, losses != math.inf

    def perceived(self, inputs: dict[str, Any]) -> dict[str, Any]:
        doubted = {name: _doubted(inputs[name], none) for name, none in self._nones.items()}
        return super().perceived(inputs | doubted)

    def read(self, examples: Sequence[Example]) -> Reading:
        """The search for proofs is slow, so it is made once."""
        inputs = self.perceived(self.task.inputs(self.network, [example.x for example in examples]))
        answers = self.reasoner(**inputs)
        scores, values = answers.log_probs, answers.values
        rows = (scores - _log_total(scores)[:, None]).exp().tolist()
        shares = [dict(zip(values, row, strict=True)) for row in rows]
        chances = [own.get(e.y, 0.0) for own, e in zip(shares, examples, strict=True)]
        certainties, places = pad(scores, [1, 0], value=-math.inf).max(1)
        best = [[None, *values][place] for place in places.tolist()]
        return Reading(best, chances, {}, inputs, certainties.exp().tolist())


def _log_total(scores: Tensor) -> Tensor:
    return pad(scores, [0, 1], value=math.log(_NO_ANSWER)).logsumexp(1)


def _doubted(links: Keyed, none: int) -> Keyed:
    logs = links.logits.log_softmax(-1).clone()
    logs[..., none].clamp_(min=math.log(_LEAST_DOUBT))
    return Keyed(links.keys, logs)


def _links_read(links: Keyed, none: int) -> Tensor:
    """Return how many of each story's keys are expected to have another class."""
    chances: Tensor = 1 - links.logits.softmax(-1)[..., none]
    counts = torch.tensor(list(map(len, links.keys)))
    is_own = torch.arange(chances.shape[1]) < counts[:, None]
    return (chances * is_own.to(chances.device)).sum(1)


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


def table_learner(task: Task, reader: SampleReader, plr: float) -> Learner | None:
    method = Method.named(task.method)
    if method.is_told_symbols:
        advice = "give the classes that you know in columns such as `risk_label`"
        raise Error(f"`--method {method.name}` does not apply to a table; {advice}")
    if not method.ranks_proofs:
        has_reals = any(x.kind == "neural" and x.is_number for x in reader.kb.inputs.values())
        return (_MeasuringLearner if has_reals else TableLearner)(task, reader, plr)
    if len(reader.kb.outputs) > 1:
        raise Error(f"`--method {method.name}` learns one output, and {reader.kb.name} has several")
    has_story = any(feed.declared.is_keyed for feed in reader.feeds.values())
    return _ProofsLearner(task, reader) if has_story else None
