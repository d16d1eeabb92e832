"""WS-NeSyL and GSM on text: z is a walk from one entity to another, with its proof tree."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ... import Error, Proof
from .._methods.back_search import BackSearch
from .._methods.ws_nesyl import WSNeSyL
from .._reasoner import Reasoner
from .._training.learners import Learner, Reading
from .._training.task import Example
from ..networks._text import Text
from ..networks._walker import LEAST_HOPS, Read, Walker, Walks
from .reading import TextTask

PAPERS = ("ws-nesyl", "gsm")
# Without a path, training proposes walks of up to this many hops.
_LONGEST_PROPOSAL = 4
_BEAM, _GSM_TRIES = 32, 8
_WARM_UP_PASSES = 2
# The sampler fills what a proof leaves open by these logits, so it takes `none` and `unused`.
_ONLY_IN_A_PROOF = -40.0

World = dict[str, Tensor]


class TreeTask(TextTask):
    """Its rules have the inputs `hop` and `span`, and may have one for the last entity's trait."""

    trait: str | None = None
    warms_up = any_length = True
    encodes_question, sway = False, 0.3
    search = BackSearch(steps=50, draws=1, proposal="rules")

    def network(self) -> nn.Module:
        classes, is_gsm = self.knowledge_base().classes, self.method == "gsm"
        encoding = replace(self.encoding, roles=is_gsm or self.encodes_question, layers=1)
        widths = len(classes("span")) - 1, len(classes(self.trait)) if self.trait else 1
        return Walker(encoding, self.converses(), *widths, is_gsm, self.sway)

    def warm_up_passes(self, train: Sequence[Example]) -> list[tuple[Sequence[Example], int]]:
        """Pass over the texts with the fewest entities, a quarter at least."""
        sizes = [len(example.x.path or example.x.names) for example in train]
        most = sorted(sizes)[len(sizes) // 4]
        shortest = [example for example, size in zip(train, sizes, strict=True) if size <= most]
        return [
            (shortest, self.batch_size)
            for _ in range(_WARM_UP_PASSES * (self.warms_up and not self.literal))
        ]

    def make_learner(self, method: str, plr: float) -> Learner:
        return (GsmLearner if method == "gsm" else TreeLearner)(self, method, plr)


class TreeLearner(Learner):
    """WS-NeSyL: back search finds z under the decoders' own scores, and they are then fed it."""

    task: TreeTask
    network: Walker
    certainty = "score"

    def __init__(self, task: TreeTask, method: str, plr: float) -> None:
        super().__init__(task, method, plr)
        self.prover = Reasoner(task.knowledge_base(), inference="best", limits=task.limits)

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        texts, ys = [example.x for example in examples], [example.y for example in examples]
        read = self.network(texts)
        with torch.no_grad():
            lengths = _possible_lengths(texts)
            [greedy] = self.network.search(read, 1, lengths.shape[1] - 1).hops.unbind(1)
            z = self._searched(self.task.search, read, ys, greedy, lengths)
        fed = [z[name].clamp(min=0)[:, None] for name in ("hop", "span")]
        hops, spans = (logits[:, 0] for logits in self.network.logits(read, *fed))
        answers = self.reasoner(hop=hops, span=spans, **self._traits(read.traits))
        losses, _ = self.losses(WSNeSyL(self.plr), answers, ys, start=z)
        return losses, z["hop"][:, 0] >= 0

    def _searched(
        self, search: BackSearch, read: Read, ys: list[Any], first: Tensor, lengths: Tensor
    ) -> World:
        """Start from a walk, and keep to the lengths that the mask `[batch, hops + 1]` allows."""
        walker, (batch, size) = self.network, lengths.shape
        hops = torch.full((batch, size, walker.none + 1), _ONLY_IN_A_PROOF)
        hops[..., walker.end].masked_fill_(~lengths, -math.inf)
        spans = torch.full((batch, size, size, walker.unused + 1), _ONLY_IN_A_PROOF)
        hops[..., -1] = spans[..., -1] = 0.0
        inputs = {"hop": hops, "span": spans, **self._traits(read.traits)}
        first = nn.functional.pad(first, [0, size - first.shape[1]], value=walker.none)
        seen = {"hop": first, **self._traits(read.traits.argmax(1))}
        start = self.reasoner(**inputs, observed=seen).given(ys).mode()
        search = replace(search, shortcut=search.shortcut and not self.warming_up)
        return search(self.reasoner(**inputs), ys, start=start, score=partial(self._score, read))

    def _score(self, read: Read, z: World) -> Tensor:
        """Score each distinct proposal once. The warm-up divides by each relation's mean share."""
        hops, spans = (z[name].transpose(0, 1) for name in ("hop", "span"))
        owners = torch.arange(len(hops))[:, None, None].expand(*hops.shape[:2], 1)
        rows = torch.cat([owners, hops, spans.flatten(2)], 2).flatten(0, 1)
        # A hash stands for a row, since finding distinct rows is slow.
        keys = rows[:, 0] * 2**44 + (rows[:, 1:] * _hash_weights(rows.shape[1] - 1)).sum(1)
        ranks = keys.unique(return_inverse=True)[1].view(hops.shape[:2])
        ranks = ranks - ranks.amin(1, keepdim=True)
        picks = ranks.new_zeros(len(ranks), int(ranks.max()) + 1)
        picks.scatter_(1, ranks, torch.arange(ranks.shape[1]).expand_as(ranks))
        texts = owners[:, :1, 0]
        log_p = self.network.log_p(read, hops[texts, picks], spans[texts, picks]).gather(1, ranks)
        if self.warming_up:
            # Otherwise a rare relation is never drawn, and is then read as a common one.
            shares = (read.odds / (1 + read.odds.sum((2, 3), keepdim=True))).sum((0, 1, 2))
            logs = (shares / shares.mean()).clamp(min=1e-6).log()
            log_p = log_p - nn.functional.pad(logs, [0, 2])[hops].sum(2)
        return (log_p + self._of_traits(read, z)).T

    def _of_traits(self, read: Read, z: World) -> Tensor | float:
        trait = self.task.trait
        return read.traits.log_softmax(1).gather(1, z[trait].clamp(min=0).T) if trait else 0.0

    def _traits(self, tensor: Tensor) -> dict[str, Any]:
        return {self.task.trait: tensor} if self.task.trait else {}

    def read(self, examples: Sequence[Example]) -> Reading:
        texts = [example.x for example in examples]
        _, scores, values = self._answered(self.network(texts), texts)
        totals = scores.logsumexp(1)
        predictions = [
            values[int(row.argmax())] if row.max() > -math.inf else None for row in totals
        ]
        shares = totals.softmax(1).nan_to_num()
        chances = [float(row[values.index(e.y)]) for row, e in zip(shares, examples, strict=True)]
        paths = [e.x.path or e.symbols.get("people", ()) for e in examples]
        if not all(paths):
            return Reading(predictions, chances, {})
        # For the report alone, the decoder is led along the labelled people.
        along = self.network(texts, paths)
        hops = self.network.search(along, 1, max(map(len, paths)) - 1, must_arrive=True).hops[:, 0]
        return Reading(predictions, chances, {"hop": hops})

    def _answered(self, read: Read, texts: Sequence[Text]) -> tuple[Walks, Tensor, list[Any]]:
        """Return the best walks, their log probabilities `[batch, walks, answers]` together with
        each answer that the rules derive from them, and those answers."""
        longest = max(LEAST_HOPS, *(len(text.path or text.names) - 1 for text in texts))
        walks = self.network.search(read, _BEAM, longest)
        hops = nn.functional.one_hot(walks.hops.flatten(0, 1), self.network.none + 1).log()
        traits = self._traits(read.traits.repeat_interleave(walks.hops.shape[1], 0))
        answers = self.prover(hop=hops, **traits)
        scores = answers.log_probs.unflatten(0, walks.log_p.shape) + walks.log_p[..., None]
        return walks, scores, answers.values

    def shown(self, x: Text) -> tuple[Any, float, Proof]:
        walker = self.network
        walks, [scores], values = self._answered(read := walker([x]), [x])
        if scores.max() == -math.inf:
            raise Error("the rules derive no answer from this text")
        total, answer = scores.logsumexp(0).max(0)
        hops = walks.hops[:, None, int(scores[:, answer].argmax())]
        chances, nodes = walker.retraced(read, hops)
        # Each hop keeps its own probability, and the rest goes to `none`.
        logits = nn.functional.one_hot(hops[0], walker.none + 1) * chances[..., None]
        logits[..., -1] = 1 - logits[..., :-1].sum(-1).clamp(max=1)
        entities = x.path or nodes

        def note(name: str, index: int) -> str:
            if name != "hop":
                return f"of {x.names[1]}"
            is_end = hops[0, 0, index] == walker.end
            return "" if is_end else x.quote_about(*entities[index : index + 2])

        answers = self.prover(hop=logits.log(), **self._traits(read.traits))
        proof = answers.given([values[answer]]).explain(0, note=note)
        return values[answer], total.exp().item(), proof


class GsmLearner(TreeLearner):
    """GSM: the chain starts from a sample of the decoder, which fixes its length."""

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        texts, ys = [example.x for example in examples], [example.y for example in examples]
        read, walker = self.network(texts), self.network
        with torch.no_grad():
            lengths = _possible_lengths(texts)
            # The first of a few draws that comes to an end is a sample of the walks that do.
            drawn = walker.sample(read, _GSM_TRIES, lengths.shape[1] - 1)
            has_ended, pick = drawn.log_p.isfinite().byte().max(1)
            first = drawn.hops[torch.arange(len(texts)), pick]
            if self.task.literal or not self.task.any_length:
                lengths = (first == walker.end) & has_ended.bool()[:, None]
            z = self._searched(replace(self.task.search, shortcut=False), read, ys, first, lengths)
        z = {name: classes[None] for name, classes in z.items()}
        fed = (z[name].clamp(min=0).transpose(0, 1) for name in ("hop", "span"))
        log_p = walker.log_p(read, *fed) + self._of_traits(read, z)
        return -log_p[:, 0], z["hop"][0, :, 0] >= 0


def _possible_lengths(texts: Sequence[Text]) -> Tensor:
    """Return a mask `[batch, hops + 1]`: a path's length, or any that the entities suffice for."""
    most = torch.tensor(
        [len(t.path) - 1 if t.path else min(len(t.names) - 1, _LONGEST_PROPOSAL) for t in texts]
    ).clamp(min=LEAST_HOPS)[:, None]
    lengths = torch.arange(int(most.max()) + 1)
    return (lengths <= most) & (lengths >= (most if texts[0].path else LEAST_HOPS))


def _hash_weights(count: int) -> Tensor:
    return torch.randint(2**32, (count,), generator=torch.Generator().manual_seed(0))
