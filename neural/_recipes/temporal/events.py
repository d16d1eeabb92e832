"""The default method on events: read each hop and the whole, and keep what agrees."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ruleengine import Proof
from ruleengine.neural import Answers, Example, Learner, Reading
from ruleengine.neural.networks import Encoder, Encoding, Text

from ..texts.task import padded, perceptron


class EventReader(nn.Module):
    """A pair is read both ways round, so that "before" also teaches the rarer "after"."""

    def __init__(self, encoding: Encoding, converses: Sequence[int]) -> None:
        super().__init__()
        self.converses = list(converses)
        self.encoder = Encoder(encoding)
        self.decide = perceptron(2 * Encoder.width, Encoder.width, len(converses))
        self.prior = nn.Parameter(torch.zeros(len(converses)))

    def forward(self, texts: Sequence[Text]) -> dict[str, Any]:
        """Return the reasoner's arguments."""
        pairs = padded([[(0, 1), *pairwise(text.path)] for text in texts], self.prior.device)
        ends = self.encoder(texts).of_entity(pairs.flatten(1)).unflatten(1, (-1, 2))
        turned = self.decide(ends.flip(2).flatten(2))[..., self.converses]
        logits = self.decide(ends.flatten(2)) + turned + self.prior
        lengths = {"hop": [len(text.path) - 1 for text in texts]}
        return {"whole": logits[:, 0], "hop": logits[:, 1:], "lengths": lengths}


class EventLearner(Learner):
    """Takes each answer's probability given that the hops and the whole agree."""

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        answers = self.reasoner(**self.network([e.x for e in examples]))
        losses = -_log_shares(answers, [e.y for e in examples])
        return losses, losses < math.inf

    def read(self, examples: Sequence[Example]) -> Reading:
        inputs = self.network([e.x for e in examples])
        answers = self.reasoner(**inputs)
        chances = _log_shares(answers, [e.y for e in examples]).exp().tolist()
        symbols, certainties = (
            {"hop": inputs["hop"].argmax(-1)},
            answers.log_probs.softmax(1).amax(1),
        )
        return Reading(list(answers.predict()), chances, symbols, inputs, certainties.tolist())

    def shown(self, x: Text) -> tuple[Any, float, Proof]:
        answers = self.reasoner(**self.network([x]))
        predicted = answers.predict()

        def note(name: str, index: int) -> str:
            return x.quote_about(*(x.path[index : index + 2] if name == "hop" else (0, 1)))

        proof = answers.given(predicted).explain(0, note=note)
        return predicted[0], _log_shares(answers, predicted).exp().item(), proof


def _log_shares(answers: Answers, ys: Sequence[Any]) -> Tensor:
    return answers.log_probs.log_softmax(1)[range(len(ys)), list(map(answers.values.index, ys))]
