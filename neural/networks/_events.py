"""Reads how two events of a text relate, with one scorer for every pair."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ._decoders import HIDDEN
from ._encoder import WIDTH, Encoder, Encoding
from ._text import Text, padded


class EventReader(nn.Module):
    """A pair is read both ways round, so that "before" also teaches the rarer "after"."""

    def __init__(self, encoding: Encoding, converses: Sequence[int]) -> None:
        super().__init__()
        self.converses = torch.tensor(converses)
        self.encoder = Encoder(encoding)
        self.decide = nn.Sequential(
            nn.Linear(2 * WIDTH, 2 * HIDDEN), nn.ReLU(), nn.Linear(2 * HIDDEN, len(converses))
        )
        self.prior = nn.Parameter(torch.zeros(len(converses)))

    def forward(self, texts: Sequence[Text]) -> tuple[Tensor, Tensor]:
        """Return the logits from the first event to the last, and those of each hop."""
        pairs = padded([torch.tensor([(0, 1), *pairwise(text.path)]) for text in texts])
        ends = self.encoder(texts).of_entity(pairs.flatten(1)).unflatten(1, (-1, 2))
        turned = self.decide(ends.flip(2).flatten(2))[..., self.converses]
        logits = self.decide(ends.flatten(2)) + turned + self.prior
        return logits[:, 0], logits[:, 1:]
