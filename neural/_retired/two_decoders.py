"""The network that reads a text as a chain of hops."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .._recipes.texts.attention import HIDDEN, AttendingCell, without_padding
from ..networks._encoder import WIDTH, WORD_WIDTH, Encoded, Encoder, Encoding
from ..networks._text import Text, padded

MAX_HOPS = 10  # where no path is given
_NEAR = 8  # words; attention treats all longer distances as this one
# The first attention bonus of a sentence that mentions one of a hop's two entities.
_PULL = 3.0


class Chain(NamedTuple):
    """Logits for a chain of relations."""

    hops: Tensor
    steps: Tensor  # what the first two hops compose to, the first three, and so on
    traits: Tensor  # of the last entity
    lengths: list[int]
    sources: Tensor  # what each hop attended to most: a sentence, or two entities


class ChainDecoders(nn.Module):
    """One decoder perceives each hop; the other, fed what was perceived, scores each conclusion.

    Without a path there is one hop for each entity after the first.
    """

    def __init__(self, encoding: Encoding, hops: int, steps: int, traits: int) -> None:
        super().__init__()
        self.encoder = Encoder(encoding)
        self.memory = nn.Linear(WORD_WIDTH + WIDTH, HIDDEN)
        self.ends = nn.Linear(2 * WIDTH, HIDDEN)
        self.nearness = nn.Embedding(2 * (2 * _NEAR + 1) + 4, HIDDEN)
        self.perception, self.hop = AttendingCell(HIDDEN + hops), nn.Linear(HIDDEN, hops)
        self.reasoning, self.step = AttendingCell(2 * hops + steps), nn.Linear(HIDDEN, steps)
        self.trait = nn.Linear(WIDTH, traits)

    def forward(self, texts: Sequence[Text]) -> Chain:
        encoded = self.encoder(texts)
        lengths = [
            len(t.path) - 1 if t.path else min(max(len(t.names) - 1, 2), MAX_HOPS) for t in texts
        ]
        words = self.memory(torch.cat([encoded.words, encoded.states], -1))
        path = padded([torch.tensor(text.path or (0, 1)) for text in texts])
        hops, sources, state = [], [], None
        last = words.new_zeros(len(texts), self.hop.out_features)
        for hop in range(max(lengths)):
            ends = slice(hop, hop + 2) if texts[0].path else slice(2)
            nearness, present = self._nearness(encoded, path[:, ends])
            memory = (words + nearness).tanh()
            prior = without_padding(encoded.sentence) + _PULL * present * bool(texts[0].path)
            pair = self.ends(_closest(encoded, path[:, ends]))
            fed = torch.cat([pair, last], 1)
            output, state, scores = self.perception(fed[:, None], state, memory, prior)
            hops.append(self.hop(output[:, 0] + pair.relu()))
            sources.append(encoded.sentence.gather(1, scores.argmax(-1)))
            last = hops[-1].softmax(-1)
        logits = torch.stack(hops, 1)
        steps = self._conclusions(logits.softmax(-1), words.tanh(), encoded)
        return Chain(
            logits, steps, _last_traits(self.trait, encoded), lengths, torch.cat(sources, 1)
        )

    def _conclusions(self, perceived: Tensor, memory: Tensor, encoded: Encoded) -> Tensor:
        first = perceived[:, 0]
        last = first.new_zeros(len(first), self.step.out_features)
        steps, state, prior = [], None, without_padding(encoded.sentence)
        for hop in perceived[:, 1:].unbind(1):
            fed = torch.cat([first, last, hop], 1)
            output, state, _ = self.reasoning(fed[:, None], state, memory, prior)
            steps.append(self.step(output[:, 0]))
            first, last = torch.zeros_like(first), steps[-1].softmax(-1)
        return torch.stack(steps, 1)

    def _nearness(self, encoded: Encoded, ends: Tensor) -> tuple[Tensor, Tensor]:
        """Tell each word how far it is from a hop's two ends, and which its sentence mentions."""
        places = torch.arange(encoded.entity.shape[1])
        mentions = encoded.entity[:, None] == ends[..., None]
        offsets = places[:, None] - places
        distances = offsets.abs().short().masked_fill(~mentions[:, :, None], len(places))
        nearest = (places - distances.argmin(-1)).clamp(-_NEAR, _NEAR) + _NEAR
        together = encoded.sentence[:, :, None] == encoded.sentence[:, None]
        present = (mentions.float() @ together.float()) > 0
        span = 2 * _NEAR + 1
        marks = [nearest[:, 0], nearest[:, 1] + span, 2 * span + present[:, 0] + 2 * present[:, 1]]
        return self.nearness(torch.stack(marks)).sum(0), present.sum(1)


def _closest(encoded: Encoded, ends: Tensor) -> Tensor:
    """Return the states of two entities, mostly where they are mentioned closest together."""
    places = torch.arange(encoded.entity.shape[1])
    mentions = encoded.entity[:, None] == ends[..., None]
    apart = _PULL * (encoded.sentence[:, :, None] - encoded.sentence[:, None]).abs()
    apart = apart + (places[:, None] - places).abs() / _NEAR
    both = mentions[:, 0, :, None] & mentions[:, 1, None]
    weights = (-apart).masked_fill(~both, -1e4).flatten(1).softmax(1).view_as(apart)
    return (torch.stack([weights.sum(2), weights.sum(1)], 1) @ encoded.states).flatten(1)


def _last_traits(head: nn.Module, encoded: Encoded) -> Tensor:
    """Add up what each mention of entity 1 tells of it."""
    evidence: Tensor = head(encoded.states)
    return (evidence * (encoded.entity == 1)[..., None]).sum(1)
