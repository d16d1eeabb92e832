"""Kinship from the story alone: read links between any two people, and let the rules chain them."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from ruleengine import Error, Proof
from ruleengine.neural import Example, Learner, Reading, Reasoner, Task
from ruleengine.neural.networks import Links, PairReader, Text

from ..texts.task import labelled_path, padded

# The score of "no answer", which competes with the answers. Without it, a very weak proof would
# get the whole share whenever it is the only proof.
_NO_ANSWER = 0.1
# The loss for each link that is read. It teaches "none" for the pairs that no proof needs.
_LINK_COST = 0.02
# `predict` shows no proof with a link that the reader finds less likely than this.
_LEAST_LINK = 0.05
# The least probability of "none". Each link then costs something, so shorter proofs are preferred.
_LEAST_DOUBT = 0.01
_LOOK_UPS = ("opposite(", "called(")


class StoryLearner(Learner):
    """Trains on the sum over proofs of a few hops, and predicts with the best proof of any."""

    network: PairReader
    certainty = "score"

    def __init__(self, task: Task) -> None:
        super().__init__(task, "proofs")
        kb = task.knowledge_base()
        self.reasoner = Reasoner(kb, inference="best", limits=task.limits)
        self.near = Reasoner(
            kb, output="near_answer(answer)", inference="proofs", limits=task.limits
        )

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        texts = [example.x for example in examples]
        links = self.network(texts)
        answers = self.near(**_arguments(links, texts))
        shares = _log_shares(answers.log_probs)
        losses = -shares[range(len(examples)), [answers.values.index(e.y) for e in examples]]
        read = (1 - links.logits.softmax(-1)[..., -1]).sum((1, 2))
        return losses + _LINK_COST * read, losses < math.inf

    def read(self, examples: Sequence[Example]) -> Reading:
        texts = [example.x for example in examples]
        links = self.network(texts)
        answers = self.reasoner(**_arguments(_doubted(links), texts))
        shares = _log_shares(answers.log_probs).exp()
        chances = shares[range(len(examples)), [answers.values.index(e.y) for e in examples]]
        predictions = [answers.values[number] for number in shares[:, :-1].argmax(1).tolist()]
        classes, converses = links.logits.argmax(-1).cpu(), self.network.converses.tolist()
        turned = torch.tensor([*converses, len(converses)])
        tables = (classes.triu() + turned[classes].triu(1).mT).tolist()
        hops = [
            [table[first][second] for first, second in pairwise(labelled_path(example))]
            for table, example in zip(tables, examples, strict=True)
        ]
        symbols = {"link": padded(hops, classes.device)}
        certainties = shares[:, :-1].amax(1).tolist()
        return Reading(
            predictions, chances.tolist(), symbols, _arguments(links, texts), certainties
        )

    def shown(self, x: Text) -> tuple[Any, float, Proof]:
        links = _doubted(self.network([x]))
        weak = links.logits < math.log(_LEAST_LINK)
        # A weak link's share goes to "none", so that the others keep theirs.
        firm = links.logits.masked_fill(weak, -math.inf)
        firm[..., -1] = (1 - firm[..., :-1].exp().sum(-1)).clamp(min=_LEAST_DOUBT).log()
        answers = self.reasoner(**_arguments(links._replace(logits=firm), [x]))
        if (predicted := answers.predict()) == [None]:
            raise Error(
                f"the story gives no chain of relations that the rules can follow "
                f"from {x.names[0]} to {x.names[1]}"
            )

        def note(name: str, index: int) -> str:
            if name != "link":
                return f"of {x.names[1]}"
            return _source(links, x, *divmod(index, len(x.names)))

        proof = _retold(answers.given(predicted).explain(0, note=note), x.names)
        return predicted[0], answers.log_prob(predicted).exp().item(), proof


def _retold(proof: Proof, names: Sequence[str]) -> Proof:
    """Call people by their names, and leave out the steps that only look a word up."""
    children = [_retold(c, names) for c in proof.children if not c.atom.startswith(_LOOK_UPS)]
    if proof.atom.startswith("told("):
        return children[0]
    atom = re.sub(r"(?<=[(,])\d+", lambda number: names[int(number[0])], proof.atom)
    return replace(proof, atom=atom, children=children)


def _source(links: Links, text: Text, low: int, high: int) -> str:
    """Quote the sentences of the two mentions that speak most for a link."""
    pairs = links.pairs
    own = (pairs.entities.sort(1).values == pairs.entities.new_tensor([low, high])).all(1)
    relation = links.logits[0, low, high, :-1].argmax()
    if not own.any():
        return "not stated"
    best = links.pair_logits[:, relation].masked_fill(~own, -math.inf).argmax()
    return text.quote(*pairs.sentences[best].tolist())


def _doubted(links: Links) -> Links:
    logs = links.logits.log_softmax(-1)
    logs[..., -1].clamp_(min=math.log(_LEAST_DOUBT))
    return links._replace(logits=logs)


def _arguments(links: Links, texts: Sequence[Text]) -> dict[str, Any]:
    sizes = [[len(text.names)] * 2 for text in texts]
    return {"link": links.logits, "gender": links.traits[:, 1], "lengths": {"link": sizes}}


def _log_shares(scores: Tensor) -> Tensor:
    return torch.nn.functional.pad(scores, [0, 1], value=math.log(_NO_ANSWER)).log_softmax(1)
