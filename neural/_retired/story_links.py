"""Kinship from the story alone, with a table of links between numbered people."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from ... import Error, Proof
from .._reasoner import Reasoner
from .._recipes.files import beside
from .._recipes.kinship.task import Kinship
from .._training.learners import Learner
from .._training.task import Task
from ..networks._pairs import Links, PairReader
from ..networks._text import Text

# `predict` shows no proof with a link that the reader finds less likely than this.
_LEAST_LINK = 0.05
_LEAST_DOUBT = 0.01  # the least probability of "none"
_LOOK_UPS = ("opposite(", "called(")


class KinshipLinks(Kinship):
    rules = beside(__file__, "kinship_story.rules")

    def network(self) -> nn.Module:
        return PairReader(self.encoding, self.converses(), 2)

    def make_learner(self, method: str, plr: float) -> Learner:
        return StoryLearner(self)


class StoryLearner(Learner):
    """Predicts with the best proof."""

    network: PairReader
    certainty = "score"

    def __init__(self, task: Task) -> None:
        super().__init__(task, "proofs")
        self.reasoner = Reasoner(task.knowledge_base(), inference="best", limits=task.limits)
        # The weights have an entry for the reasoner that they were trained with.
        self.near = self.reasoner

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
