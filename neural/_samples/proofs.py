"""`--method proofs`: the learner for stories in which most pairs of names are unrelated."""

import math
from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._calls.keyed import Keyed
from .._answers import Answers
from .._reasoner import Reasoner
from .._training.learners import Reading
from .._training.task import Example, Task
from ..networks._names import NONE
from ..networks._text import padded
from .learners import TableLearner
from .reader import SampleReader
from .sheet import SampleRow

# The score of "no answer". Without it, a very weak proof would do whenever it is the only one.
_NO_ANSWER = 0.1
# The loss for each link that is read. It teaches `none` for the keys that no proof needs.
_LINK_COST = 0.02
# Keeps each relation of a link in play. Otherwise a rare one that is first read backwards stays so.
_SMOOTHING = 0.01
# The least probability of `none`. Each link then costs something, so shorter proofs are preferred.
_LEAST_DOUBT = 0.01
LEAST_LINK = 0.05  # a proof with a link below this is a guess
# A proof in training may pass all of a story's names, and may always take so many hops.
_LEAST_HOPS = 4
_MOST_NAMES = 8  # beyond which such proofs are too many, and `fuzzy` scores them


class ProofsLearner(TableLearner):
    """Trains on the label's share of the sum over short proofs, and predicts by the best proof."""

    def __init__(self, task: Task, reader: SampleReader) -> None:
        super().__init__(task, reader, 0.0)
        self._scorers: dict[int | None, Reasoner] = {}
        self._nones = {
            name: classes.index(NONE)
            for name, declared in self._of_kind("neural").items()
            if declared.is_keyed and NONE in (classes := declared.classes or ())
        }

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        inputs = self.task.inputs(self.network, [example.x for example in examples])
        cost = sum(_cost_of_links(inputs[name], none) for name, none in self._nones.items())
        answers = self._scored(inputs)
        losses = _log_total(answers.log_probs) - answers.log_prob([each.y for each in examples])
        return losses + cost, losses != math.inf

    def _scored(self, inputs: Mapping[str, Any]) -> Answers:
        keyed = (each for each in inputs.values() if isinstance(each, Keyed))
        names = max(len(_names_in(keys)) for each in keyed for keys in each.keys)
        hops = max(names - 1, _LEAST_HOPS) if names <= _MOST_NAMES else None
        if hops not in self._scorers:
            self._scorers[hops] = self.reasoner.with_inference("bounded" if hops else "fuzzy", hops)
        whole = {
            name: _for_all_pairs(inputs[name], none)
            for name, none in self._nones.items()
            if hops and self._inputs[name].indices == ("any", "any")
        }
        answers: Answers = self._scorers[hops](**{**inputs, **whole})
        return answers

    def perceived(self, inputs: dict[str, Any]) -> dict[str, Any]:
        doubted = {name: _doubted(inputs[name], none) for name, none in self._nones.items()}
        return super().perceived(inputs | doubted)

    @torch.no_grad()
    def only_guesses(self, x: SampleRow) -> bool:
        """Tell whether every proof needs a link that the reader finds most unlikely."""
        inputs = self.task.inputs(self.eval().network, [x])
        firm = {name: _without_weak(inputs[name], none) for name, none in self._nones.items()}
        return self.predictions(super().perceived(inputs | firm)) == [None]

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


def _names_in(keys: Sequence[tuple[Any, ...]]) -> list[str]:
    return sorted({name for key in keys for name in key if isinstance(name, str)})


def _for_all_pairs(links: Keyed, none: int) -> Keyed:
    """Add the pairs that were not read, as `none`. Stories of one size then share a circuit."""
    keys, places = [], []
    for own in links.keys:
        place_of = {key: place for place, key in enumerate(own, 1)}
        keys.append(pairs := list(permutations(_names_in(own), 2)))
        places.append(torch.tensor([place_of.get(pair, 0) for pair in pairs], dtype=torch.long))
    unread = links.logits.new_full((len(keys), 1, links.logits.shape[2]), -math.inf)
    unread[..., none] = 0
    index = padded(places).to(unread.device)[..., None]
    return Keyed(keys, torch.cat([unread, links.logits], 1).take_along_dim(index, 1))


def _log_total(scores: Tensor) -> Tensor:
    return pad(scores, [0, 1], value=math.log(_NO_ANSWER)).logsumexp(1)


def _doubted(links: Keyed, none: int) -> Keyed:
    logs = links.logits.log_softmax(-1).clone()
    logs[..., none].clamp_(min=math.log(_LEAST_DOUBT))
    return Keyed(links.keys, logs)


def _without_weak(links: Keyed, none: int) -> Keyed:
    logs = links.logits.log_softmax(-1)
    is_weak = logs < math.log(LEAST_LINK)
    is_weak[..., none] = False
    return Keyed(links.keys, logs.masked_fill(is_weak, -math.inf))


def _cost_of_links(links: Keyed, none: int) -> Tensor:
    """Return what each story pays for the keys that it is expected to give another class."""
    counts = torch.tensor(list(map(len, links.keys)))
    is_own = torch.arange(links.logits.shape[1]) < counts[:, None]
    is_link: Tensor = (1 - links.logits.softmax(-1)[..., none]) * is_own.to(links.logits.device)
    relations = torch.cat([links.logits[..., :none], links.logits[..., none + 1 :]], -1)
    surprise = -relations.log_softmax(-1).mean(-1)
    return (_LINK_COST * is_link + _SMOOTHING * is_link.detach() * surprise).sum(1)
