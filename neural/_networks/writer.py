"""GSM's network: a decoder that writes a chain of rules, and decides when to stop."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .decoders import HIDDEN, MAX_HOPS, Chain, Decoder
from .encoder import WIDTH, Encoded, Encoding
from .pairs import PairReader
from .text import Text

_LEAST_HOPS = 2
_SAMPLES = 4
_TINY = 1e-12
# The least probability of a hop on a given path, whose entities may be too far apart to score.
_LEAST_MOVE = 1e-6


class Read(NamedTuple):
    encoded: Encoded
    moves: Tensor  # [batch, entities, entities, hops]: how likely each hop is from one to another
    traits: Tensor  # of the last entity


class Written(NamedTuple):
    """Class indices `[batch, draws, n]`, negative after the end, and the logits behind them."""

    hops: Tensor
    steps: Tensor
    log_p: Tensor  # [batch, draws]
    hop_logits: Tensor
    step_logits: Tensor
    ends: Tensor  # [batch, draws, n, 2]: the entities that each hop most likely joins


class RuleWriter(nn.Module):
    """Each rule takes the last conclusion and a hop to a new conclusion.

    Its attention is a distribution over the entities. Each hop moves it on from the first one asked
    about, and the chance to stop is the share that has reached the second. With free attention and
    a learnt stop, it would write two hops for every text.
    """

    def __init__(
        self, encoding: Encoding, converses: Sequence[int], steps: int, traits: int
    ) -> None:
        super().__init__()
        self.stop = len(converses)
        self.reader = PairReader(encoding, converses, traits)
        self.memory = nn.Linear(WIDTH, HIDDEN)
        self.decoder = Decoder(2 * HIDDEN)
        self.hop_embedding = nn.Embedding(self.stop + 1, HIDDEN)
        self.step_embedding = nn.Embedding(steps, HIDDEN)
        for table in (self.hop_embedding, self.step_embedding):
            table.weight.data *= 0.3
        self.step = nn.Sequential(
            nn.Linear(3 * HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, steps)
        )

    def forward(self, texts: Sequence[Text]) -> Chain:
        """Write the most probable class at each turn."""
        read = self.read(texts)
        return self.as_chain(read, self._write(read, 1, lambda logits, *_: logits.argmax(-1)))

    def read(self, texts: Sequence[Text]) -> Read:
        links = self.reader(texts)
        moves = links.logits.softmax(-1)[..., :-1]
        moves = moves + moves.transpose(1, 2)[..., self.reader.converses]
        allowed = torch.zeros(moves.shape[:3])
        for own, text in zip(allowed, texts, strict=True):
            if text.path:
                own[text.path[:-1], text.path[1:]] = 1
            else:
                own[: len(text.names), 1 : len(text.names)] = 1
                own.fill_diagonal_(0)
                own[0, 1] = 0  # a rule needs two hops
        return Read(links.encoded, (moves + _LEAST_MOVE) * allowed[..., None], links.traits[:, 1])

    def as_chain(self, read: Read, written: Written) -> Chain:
        return Chain(
            written.hop_logits[:, 0, :, : self.stop],
            written.step_logits[:, 0],
            read.traits,
            (written.hops[:, 0] >= 0).sum(1).tolist(),
            written.ends[:, 0],
        )

    def sample(self, read: Read) -> Written:
        """Return the longest of a few samples, among those with fewer hops than there are entities.

        The sample fixes the length that is learnt, so a single one would feed on its short cuts.
        """

        def drawn(logits: Tensor, is_hop: bool, place: int) -> Tensor:
            return (logits - torch.empty_like(logits).exponential_().log()).argmax(-1)

        written = self._write(read, _SAMPLES, drawn)
        lengths = (written.hops >= 0).sum(2)
        fits = lengths <= read.encoded.entity.amax(1, keepdim=True)
        longest = torch.where(fits, lengths, -lengths).argmax(1)
        return Written(*(part[torch.arange(len(longest)), longest, None] for part in written))

    def log_p(self, read: Read, hops: Tensor, steps: Tensor) -> Tensor:
        """Return the log probability of writing `[batch, draws, n]` and then stopping."""
        hops = nn.functional.pad(hops.masked_fill(hops < 0, self.stop), [0, 2], value=self.stop)
        steps = nn.functional.pad(steps.clamp(min=0), [0, 2])

        def stated(logits: Tensor, is_hop: bool, place: int) -> Tensor:
            return (hops if is_hop else steps)[..., place]

        return self._write(read, hops.shape[1], stated).log_p

    def _write(
        self, read: Read, draws: int, choose: Callable[[Tensor, bool, int], Tensor]
    ) -> Written:
        memory = self.memory(read.encoded.states).tanh()
        batch, count = read.moves.shape[:2]
        # A distribution over pairs: the previous entity of the walk, and the current one.
        attention = torch.zeros(batch, draws, count, count)
        attention[..., 0, 0] = 1
        going = torch.ones(batch, draws, dtype=torch.bool)
        log_p, state = torch.zeros(going.shape), None
        hops, steps, hop_logits, step_logits, ends = [], [], [], [], []
        for place in range(MAX_HOPS):
            logits, onward = _next(attention, read.moves)
            if place < _LEAST_HOPS:
                logits = logits.index_fill(-1, torch.tensor(self.stop), -math.inf)
            hop = choose(logits, True, place)
            log_p = log_p + _log_p_of(logits, hop).masked_fill(~going, 0.0)
            going = going & (hop != self.stop)
            if place >= _LEAST_HOPS and not going.any():
                break
            attention = onward * read.moves[torch.arange(batch)[:, None], :, :, hop % self.stop]
            attention = attention / (attention.sum((2, 3), keepdim=True) + _TINY)
            hops.append(hop.masked_fill(~going, -100))
            hop_logits.append(logits)
            best = attention.flatten(2).argmax(2)
            ends.append(torch.stack([best // count, best % count], -1))
            if place == 0:
                so_far = self.hop_embedding(hop)
                continue
            body = torch.cat([so_far, self.hop_embedding(hop)], -1)
            output, state, _ = self.decoder(body, state, memory, read.encoded)
            step_logits.append(self.step(torch.cat([output, body], -1)))
            step = choose(step_logits[-1], False, place - 1)
            log_p = log_p + _log_p_of(step_logits[-1], step).masked_fill(~going, 0.0)
            steps.append(step.masked_fill(~going, -100))
            so_far = self.step_embedding(step)
        turns = [torch.stack(part, 2) for part in (hops, steps, hop_logits, step_logits, ends)]
        return Written(turns[0], turns[1], log_p, *turns[2:])


def _next(attention: Tensor, moves: Tensor) -> tuple[Tensor, Tensor]:
    """Return the logits of each hop and of stopping, and the weight of each move."""
    underway = attention.index_fill(-1, torch.tensor(1), 0.0)
    onward = underway.mT @ (1 - torch.eye(attention.shape[-1]))  # no step returns
    weights = onward.flatten(2) @ moves.flatten(1, 2) + _TINY
    hops = (weights / weights.sum(-1, keepdim=True)).log()
    go = underway.sum((2, 3))[..., None]
    stop = attention[..., 1].sum(2, keepdim=True)
    return torch.cat([hops + (go + _TINY).log(), (stop + _TINY).log()], -1), onward


def _log_p_of(logits: Tensor, classes: Tensor) -> Tensor:
    return logits.log_softmax(-1).gather(-1, classes[..., None])[..., 0]
