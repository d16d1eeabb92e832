"""The task `temporal`: how the first event of a chain relates to the last, in TimeBank-Dense."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from .... import Error, Proof
from ..._answers import Answers
from ..._training.learners import Learner, Reading
from ..._training.task import Example
from ...networks._events import EventReader
from ...networks._text import Text
from ..chains import ChainTask
from ..reading import ROBERTA, TextTask, beside
from ..trees import PAPERS, TreeTask
from .timebank import EventChain, load_timebank

_CONVERSES = {
    "before": "after",
    "after": "before",
    "includes": "is_included",
    "is_included": "includes",
    "simultaneous": "simultaneous",
}


class Temporal(TextTask):
    epochs = 6

    def _relations(self) -> list[str]:
        return [str(each) for each in self.knowledge_base().classes("hop") if each in _CONVERSES]

    def converses(self) -> list[int]:
        relations = self._relations()
        return [relations.index(_CONVERSES[relation]) for relation in relations]

    def split_examples(self, data: Path | None) -> tuple[Sequence[Example], ...]:
        """Keep the chains whose labelled hops compose to their answer."""
        splits = load_timebank(data)
        return tuple(self._examples([c for c in split if c.is_explained]) for split in splits)

    def other_tests(self, data: Path | None) -> dict[str, Sequence[Example]]:
        return {"all chains": self._examples(load_timebank(data)[-1])}

    def _examples(self, chains: Sequence[EventChain]) -> list[Example]:
        number = self._relations().index
        return [
            Example(chain.text, chain.answer, len(chain.hops), {"hop": [*map(number, chain.hops)]})
            for chain in chains
        ]


class TemporalChain(Temporal, ChainTask):
    rules = beside(__file__, "temporal_chain.rules")


class TemporalTree(Temporal, TreeTask):
    rules = beside(__file__, "temporal_tree.rules")
    epochs = 4
    encodes_question, sway = True, 10.0


class Events(Temporal):
    rules = beside(__file__, "temporal_events.rules")

    def network(self) -> nn.Module:
        return EventReader(self.encoding, self.converses())

    def inputs(self, network: nn.Module, xs: Sequence[Any]) -> dict[str, Any]:
        whole, hops = network(xs)
        return {"whole": whole, "hop": hops, "lengths": {"hop": [len(x.path) - 1 for x in xs]}}

    def make_learner(self, method: str, plr: float) -> Any:
        if plr:
            raise Error("--plr needs a reasoning decoder: add --method ws-nesyl")
        return EventLearner(self, method, plr)


class EventLearner(Learner):
    """Takes each answer's probability given that the hops and the whole agree."""

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        answers = self.reasoner(**self.task.inputs(self.network, [e.x for e in examples]))
        losses = -_log_shares(answers, [e.y for e in examples])
        return losses, losses < math.inf

    def read(self, examples: Sequence[Example]) -> Reading:
        inputs = self.task.inputs(self.network, [e.x for e in examples])
        answers = self.reasoner(**inputs)
        chances = _log_shares(answers, [e.y for e in examples]).exp().tolist()
        return Reading(list(answers.predict()), chances, {"hop": inputs["hop"].argmax(-1)})

    def shown(self, x: Text) -> tuple[Any, float, Proof]:
        answers = self.reasoner(**self.task.inputs(self.network, [x]))
        predicted = answers.predict()

        def note(name: str, index: int) -> str:
            return x.quote_about(*(x.path[index : index + 2] if name == "hop" else (0, 1)))

        proof = answers.given(predicted).explain(0, note=note)
        return predicted[0], _log_shares(answers, predicted).exp().item(), proof


def _log_shares(answers: Answers, ys: Sequence[Any]) -> Tensor:
    return answers.log_probs.log_softmax(1)[range(len(ys)), list(map(answers.values.index, ys))]


def temporal(
    method: str,
    encoder: str = ROBERTA,
    tune: bool = False,
) -> Temporal:
    kind = TemporalTree if method in PAPERS else TemporalChain
    return (Events if method == "exact" else kind)(method, encoder, tune)
