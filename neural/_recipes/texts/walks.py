"""Training on text where z is a walk from one entity to another, with its proof tree."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Generator, Tensor, nn

from ruleengine import Error, KnowledgeBase, Proof, load
from ruleengine.neural import (
    GSM,
    BackSearch,
    Decoder,
    Example,
    Learner,
    Method,
    Reading,
    Reasoner,
    WSNeSyL,
)
from ruleengine.neural.networks import Text

from .task import TextTask, labelled_path, most_hops
from .walker import LEAST_HOPS, ReadText, Walker, Walks

# Without a path, training proposes walks of up to this many hops.
_LONGEST_PROPOSAL = 4
_BEAM, _GSM_TRIES = 32, 8
# The sampler fills what a proof leaves open by these logits, so it takes `none` and `unused`.
_ONLY_IN_A_PROOF = -40.0


def can_walk(method: Method) -> bool:
    """Without a path, the walks and their conclusions are too many to sum over."""
    return not (method.sums_worlds and method.scores_conclusions)


class WalkTask(TextTask):
    """Its rules have the inputs `hop` and `span`. The `literal_rules` compose from the left."""

    literal_rules: str
    # With longer walks, two common relations stand in for a rare one, which is then never learnt.
    warm_up_hops = LEAST_HOPS
    favours_rare_hops = True  # in the warm-up, since one would otherwise never be drawn
    encodes_question, sway = False, 0.3
    search = BackSearch(steps=50, draws=1, proposal="rules")

    def __init__(self, method: str, encoder: str, tune: bool) -> None:
        super().__init__(method, encoder, tune)
        self.is_generative = Method.named(method).is_generative

    def knowledge_base(self) -> KnowledgeBase:
        return load(self.literal_rules) if self.literal else super().knowledge_base()

    def answer_of(self, conclusion: Any, trait: Any) -> Any:
        """Return the answer that the last conclusion stands for."""
        return conclusion

    def network(self) -> nn.Module:
        classes = self.knowledge_base().classes
        # An encoder that knows the question learns to invent one link in place of reading two.
        roles = self.encodes_question or (self.is_generative and self.literal)
        encoding = replace(self.encoding, roles=roles, layers=1)
        widths = len(classes("span")) - 1, len(classes(self.trait)) if self.trait else 1
        return Walker(encoding, self.converses(), *widths, self.is_generative, self.sway)

    def traits(self, tensor: Tensor) -> dict[str, Any]:
        return {self.trait: tensor} if self.trait else {}

    def inputs(self, network: nn.Module, xs: Sequence[Any]) -> dict[str, Any]:
        """The methods that take no decoder get its logits along the greedy walk."""
        assert isinstance(network, Walker)
        read = network(xs)
        longest = _possible_lengths(xs, _LONGEST_PROPOSAL).shape[1] - 1
        with torch.no_grad():
            greedy = network.search(read, 1, longest).hops
        lengths = {"hop": (greedy[:, 0] != network.none).sum(1).tolist()}
        hops = network.hop_logs(read, greedy)[:, 0]
        return {"hop": hops, **self.traits(read.traits), "lengths": lengths}

    def warm_up_passes(self, train: Sequence[Example]) -> list[tuple[Sequence[Example], int]]:
        """Pass over the texts with the fewest entities, a quarter at least."""
        most = sorted(most_hops(example.x) for example in train)[len(train) // 4]
        shortest = [example for example in train if most_hops(example.x) <= most]
        # GSM's draws are noisier, and so are walks with no path, so rare relations take longer.
        rounds = 5 if self.is_generative or not self.gives_path else 2
        return [(shortest, self.batch_size)] * rounds

    def make_learner(self, method: str, plr: float) -> Learner:
        if Method.named(method).ranks_proofs:
            raise Error(f"`--method {method}` applies to kinship with --input story")
        if not Method.named(method).searches_back:
            return WalkLearner(self, method, plr)
        return (_LiteralLearner if self.literal else _SearchLearner)(self, method, plr)


class _WalkDecoder(Decoder):
    """The walker as the losses take it. Back search starts from the walk `first`."""

    writes = ("hop", "span")

    def __init__(
        self,
        walker: Walker,
        read: ReadText,
        first: dict[str, Tensor],
        warming_up: bool,
        favours_rare_hops: bool,
    ) -> None:
        self.walker, self.read, self.first, self.warming_up = walker, read, first, warming_up
        self.evens_out = warming_up and favours_rare_hops

    def write(self, greedy: bool, generator: Generator | None = None) -> dict[str, Tensor]:
        return self.first

    def logits(self, worlds: Mapping[str, Tensor]) -> dict[str, Tensor]:
        hops, spans = (worlds[name].clamp(min=0).transpose(0, 1) for name in self.writes)
        return {
            "hop": self.walker.hop_logs(self.read, hops).transpose(0, 1),
            "span": self.walker.span_logits(self.read, hops, spans).transpose(0, 1),
        }

    def log_prob(self, worlds: Mapping[str, Tensor]) -> Tensor:
        """Score each distinct proposal once. Where a text has only one, any score will do."""
        hops, spans = (worlds[name].clamp(min=0).transpose(0, 1) for name in self.writes)
        picks, ranks = _distinct(torch.cat([hops, spans.flatten(2)], 2))
        log_p, texts = self.read.odds.new_zeros(ranks.shape), ranks.any(1).nonzero()[:, 0]
        if len(texts):
            # In the warm-up, GSM's decoder would veto the conclusions that it has not yet seen.
            only_hops = self.warming_up and self.walker.reasoning is None
            read = ReadText(*(part[texts] for part in self.read))
            own = texts[:, None], picks[texts]
            scores = self.walker.log_p(read, hops[own], None if only_hops else spans[own])
            log_p[texts] = scores.gather(1, ranks[texts])
        if self.evens_out:
            # Divide by each relation's mean share.
            odds = self.read.odds
            shares = (odds / (1 + odds.sum((2, 3), keepdim=True))).sum((0, 1, 2))
            logs = (shares / shares.mean()).clamp(min=1e-6).log()
            log_p = log_p - nn.functional.pad(logs, [0, 2])[hops].sum(2)
        return log_p.T


class WalkLearner(Learner):
    """Predicts by applying the rules to the most probable walks."""

    task: WalkTask
    network: Walker
    certainty = "score"

    def __init__(self, task: WalkTask, method: str, plr: float) -> None:
        super().__init__(task, method, plr)
        self.prover = Reasoner(task.knowledge_base(), inference="best", limits=task.limits)

    def read(self, examples: Sequence[Example]) -> Reading:
        texts = [example.x for example in examples]
        _, scores, values = self.answered(read := self.network(texts), texts)
        totals = scores.logsumexp(1).cpu()
        predictions = [
            values[int(row.argmax())] if row.max() > -math.inf else None for row in totals
        ]
        shares = totals.softmax(1).nan_to_num()
        chances = [float(row[values.index(e.y)]) for row, e in zip(shares, examples, strict=True)]
        reading = Reading(predictions, chances, {}, {}, shares.amax(1).tolist())
        if not all(paths := list(map(labelled_path, examples))):
            return reading
        # For the report alone, the decoder is led along the labelled entities.
        along = read if texts[0].path else self.network(texts, paths)
        hops = self.network.search(along, 1, max(map(len, paths)) - 1, must_arrive=True).hops[:, 0]
        return reading._replace(symbols={"hop": hops})

    def answered(self, read: ReadText, texts: Sequence[Text]) -> tuple[Walks, Tensor, list[Any]]:
        """Return some walks, the log probability `[batch, walks, answers]` of each together with
        each answer, and those answers."""
        walks = self.network.search(read, _BEAM, max(LEAST_HOPS, *map(most_hops, texts)))
        hops = nn.functional.one_hot(walks.hops.flatten(0, 1), self.network.none + 1).log()
        traits = self.task.traits(read.traits.repeat_interleave(walks.hops.shape[1], 0))
        answers = self.prover(hop=hops, **traits)
        scores = answers.log_probs.unflatten(0, walks.log_p.shape) + walks.log_p[..., None]
        return walks, scores, answers.values

    def shown(self, x: Text) -> tuple[Any, float, Proof]:
        walker = self.network
        walks, [scores], values = self.answered(read := walker([x]), [x])
        if scores.max() == -math.inf:
            raise Error("the rules derive no answer from this text")
        total, number = scores.logsumexp(0).max(0)
        answer, hops = values[number], walks.hops[:, None, int(scores[:, number].argmax())]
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

        answers = self.prover(hop=logits.log(), **self.task.traits(read.traits))
        if answers.log_prob([answer]).isneginf():
            raise Error(f"the decoder answers {answer}, which does not follow from its own hops")
        return answer, total.exp().item(), answers.given([answer]).explain(0, note=note)


class _SearchLearner(WalkLearner):
    """WS-NeSyL and GSM: back search finds z under the walker's own scores."""

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        task, walker, texts = self.task, self.network, [example.x for example in examples]
        read = walker(texts)
        longest = task.warm_up_hops if self.warming_up else _LONGEST_PROPOSAL
        lengths = _possible_lengths(texts, longest).to(read.odds.device)
        first, lengths = self._first_walk(read, lengths)
        # These logits only guide the proposals, and keep them to the lengths allowed.
        batch, size = lengths.shape
        hops = read.odds.new_full((batch, size, walker.none + 1), _ONLY_IN_A_PROOF)
        hops[..., walker.end].masked_fill_(~lengths, -math.inf)
        spans = read.odds.new_full((batch, size, size, walker.unused + 1), _ONLY_IN_A_PROOF)
        hops[..., -1] = spans[..., -1] = 0.0
        answers = self.reasoner(hop=hops, span=spans, **task.traits(read.traits))
        start = {"hop": first, **task.traits(read.traits.argmax(1))}
        decoder = _WalkDecoder(walker, read, start, self.warming_up, task.favours_rare_hops)
        search = replace(task.search, shortcut=not self.warming_up)
        loss = GSM(search.steps) if task.is_generative else WSNeSyL(self.plr, search)
        return self.losses(loss, answers, [example.y for example in examples], decoder=decoder)

    @torch.no_grad()
    def _first_walk(self, read: ReadText, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return where back search starts, and the mask of the lengths that it may propose."""
        walker, size = self.network, lengths.shape[1]
        if not self.task.is_generative:
            greedy = walker.search(read, 1, size - 1).hops[:, 0]
            return nn.functional.pad(
                greedy, [0, size - greedy.shape[1]], value=walker.none
            ), lengths
        # The first of a few draws that comes to an end is a sample of the walks that do.
        drawn = walker.sample(read, _GSM_TRIES, size - 1)
        has_ended, pick = drawn.log_p.isfinite().byte().max(1)
        first = drawn.hops.take_along_dim(pick[:, None, None], 1)[:, 0]
        if self.task.literal:
            lengths = (first == walker.end) & has_ended.bool()[:, None]
        return first, lengths


class _LiteralLearner(_SearchLearner):
    """As in the papers, the decoders write one z, and its last conclusion is the answer."""

    def answered(self, read: ReadText, texts: Sequence[Text]) -> tuple[Walks, Tensor, list[Any]]:
        task, classes = self.task, self.task.knowledge_base().classes
        walks = self.network.search(read, 1, max(LEAST_HOPS, *map(most_hops, texts)))
        conclusions = self.network.concluded(read, walks.hops)[:, 0].softmax(1)
        chances = (conclusions[:, :, None] * read.traits.softmax(1)[:, None]).flatten(1)
        traits = classes(task.trait) if task.trait else [None]
        named = [task.answer_of(last, trait) for last in classes("span")[:-1] for trait in traits]
        values = [answer for answer in named if answer is not None]
        scores = chances[:, [answer is not None for answer in named]].log() + walks.log_p
        return walks, scores[:, None], values


def _possible_lengths(texts: Sequence[Text], longest: int) -> Tensor:
    """Return a mask `[batch, hops + 1]`: a path's length, or any that the entities suffice for."""
    most = torch.tensor(list(map(most_hops, texts)))[:, None]
    if texts[0].path:
        return torch.arange(int(most.max()) + 1) == most
    most = most.clamp(LEAST_HOPS, longest)
    lengths = torch.arange(int(most.max()) + 1)
    return (lengths >= LEAST_HOPS) & (lengths <= most)


def _distinct(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Take `[batch, rows, width]`; return where the distinct rows are, and which each row is."""
    # A hash stands for a row, since finding distinct rows is slow.
    weights = torch.randint(2**32, rows.shape[2:], generator=Generator().manual_seed(0))
    keys = torch.arange(len(rows))[:, None] * 2**44 + (rows.cpu() * weights).sum(2)
    ranks = keys.unique(return_inverse=True)[1]
    ranks = ranks - ranks.amin(1, keepdim=True)
    picks = ranks.new_zeros(len(ranks), int(ranks.max()) + 1)
    picks.scatter_(1, ranks, torch.arange(ranks.shape[1]).expand_as(ranks))
    return picks.to(rows.device), ranks.to(rows.device)
