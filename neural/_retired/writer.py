"""A network for GSM: a decoder that writes a chain of rules until it stops."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .._recipes.texts.attention import HIDDEN, AttendingCell, without_padding
from ..networks._encoder import WIDTH, Encoding
from ..networks._pairs import Links, PairReader
from ..networks._text import Text
from .two_decoders import MAX_HOPS, Chain

_LEAST_HOPS = 2
_TINY = 1e-12
# The least probability of a hop on a given path, whose entities may be too far apart to score.
_LEAST_MOVE = 1e-6


class RuleWriter(nn.Module):
    """Each rule takes the last conclusion and a hop to a new conclusion.

    Its attention is a distribution over the entities. Each hop moves it on from the first one asked
    about, and the chance to stop is the share that has reached the second.
    """

    def __init__(
        self, encoding: Encoding, converses: Sequence[int], steps: int, traits: int
    ) -> None:
        super().__init__()
        self.stop = len(converses)
        self.reader = PairReader(encoding, converses, traits)
        self.memory = nn.Linear(WIDTH, HIDDEN)
        self.decoder = AttendingCell(2 * HIDDEN)
        self.hop_embedding = nn.Embedding(self.stop + 1, HIDDEN)
        self.step_embedding = nn.Embedding(steps, HIDDEN)
        self.step = nn.Sequential(
            nn.Linear(3 * HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, steps)
        )

    def forward(self, texts: Sequence[Text]) -> Chain:
        """Write the most probable class at each turn, for a single text."""
        [text] = texts
        links = self.reader(texts)
        hops, ends = self._walk(self._moves(links, text))
        steps = self._conclusions(hops.argmax(-1), links)
        return Chain(hops[None], steps[None], links.traits[:, 1], [len(hops)], ends[None])

    def _moves(self, links: Links, text: Text) -> Tensor:
        """Return how likely each hop is between two entities, `[entities, entities, hops]`."""
        moves = links.logits[0].softmax(-1)[..., :-1]
        moves = moves + moves.transpose(0, 1)[..., self.reader.converses]
        allowed = torch.zeros(moves.shape[:2])
        if text.path:
            allowed[text.path[:-1], text.path[1:]] = 1
        else:
            allowed[:, 1:] = 1
            allowed.fill_diagonal_(0)
            allowed[0, 1] = 0  # a rule needs two hops
        return (moves + _LEAST_MOVE) * allowed[..., None]

    def _walk(self, moves: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits of each hop, and the two entities that it most likely joins."""
        # A distribution over pairs: the previous entity of the walk, and the current one.
        attention = torch.zeros(moves.shape[:2])
        attention[0, 0] = 1
        hops, ends = [], []
        for place in range(MAX_HOPS):
            logits, onward = _next(attention, moves)
            if place < _LEAST_HOPS:
                logits[self.stop] = -math.inf
            if (hop := int(logits.argmax())) == self.stop:
                break
            attention = onward * moves[..., hop]
            attention = attention / (attention.sum() + _TINY)
            hops.append(logits[: self.stop])
            ends.append(divmod(int(attention.argmax()), len(attention)))
        return torch.stack(hops), torch.tensor(ends)

    def _conclusions(self, hops: Tensor, links: Links) -> Tensor:
        memory = self.memory(links.encoded.states).tanh()
        so_far, *later = self.hop_embedding(hops)
        steps, state, prior = [], None, without_padding(links.encoded.sentence)
        for hop in later:
            body = torch.cat([so_far, hop])
            output, state, _ = self.decoder(body[None, None], state, memory, prior)
            steps.append(self.step(torch.cat([output[0, 0], body])))
            so_far = self.step_embedding(steps[-1].argmax())
        return torch.stack(steps)


def _next(attention: Tensor, moves: Tensor) -> tuple[Tensor, Tensor]:
    """Return the logits of each hop and of stopping, and the weight of each move."""
    underway = attention.index_fill(1, torch.tensor(1), 0.0)
    onward = underway.T @ (1 - torch.eye(len(attention)))  # no step returns
    weights = onward.flatten() @ moves.flatten(0, 1) + _TINY
    hops = (weights / weights.sum()).log() + (underway.sum() + _TINY).log()
    stop = (attention[:, 1].sum() + _TINY).log()
    return torch.cat([hops, stop[None]]), onward
