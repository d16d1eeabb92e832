"""The task `temporal`: how the first event of a chain relates to the last, in TimeBank-Dense."""

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from ruleengine import Error
from ruleengine.neural import Example, Learner, Method

from ..files import beside
from ..texts.task import ROBERTA, TextTask
from ..texts.walks import WalkTask, can_walk
from .events import EventLearner, EventReader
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


class TemporalWalks(Temporal, WalkTask):
    rules, literal_rules = beside(__file__, "tree.rules"), beside(__file__, "literal.rules")
    # Many hops fit a chain's answer here, so the rare ones would take the common ones' place.
    favours_rare_hops = False
    encodes_question, sway = True, 10.0


class Events(Temporal):
    rules = beside(__file__, "events.rules")

    def network(self) -> nn.Module:
        return EventReader(self.encoding, self.converses())

    def make_learner(self, method: str, plr: float) -> Learner:
        if plr:
            raise Error("--plr needs a reasoning decoder: add --method ws-nesyl")
        return EventLearner(self, method, plr)


def temporal(method: str, encoder: str = ROBERTA, tune: bool = False) -> Temporal:
    return (TemporalWalks if can_walk(Method.named(method)) else Events)(method, encoder, tune)
