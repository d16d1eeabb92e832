"""The one network that reads how two mentions are related, and its layout for the walker."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ._encoder import WIDTH, WORD_WIDTH, Encoded, Encoder, Encoding
from ._text import NO_ENTITY, Text

_MENTIONS_APART, _SENTENCES_APART = 4, 2
_HIDDEN, _HEADS, _KEY = 128, 2, 32
_NEAR = 8  # words; attention treats all longer distances as this one
_CROWD = 3  # mentions in a sentence; higher counts are treated as this one
# The first bias of each relation against "none", since most pairs are unrelated.
FIRST_LOGIT = -3.0
# A further bias across sentences, where training would invent one link instead of reading two.
ACROSS = -3.0
# The assumed share of relations that a text states in the reverse direction.
_SLIPS = 0.03
_NEVER = -30.0


class MentionPairs(NamedTuple):
    """The pairs of mentions in a batch, each tensor `[pairs, ...]`."""

    row: Tensor
    places: Tensor  # the two words
    entities: Tensor
    sentences: Tensor
    features: Tensor


class Links(NamedTuple):
    """What a `PairReader` returns.

    Attributes:
        logits: `[batch, entities, entities, relations + 1]`, above the diagonal. None is last.
        traits: `[batch, entities, traits]`.
        pairs: The pairs of mentions that were read, with their `entities` and `sentences`.
        pair_logits: `[pairs, relations]`, from the lower entity to the higher.
        encoded: What the `Encoder` returned.
    """

    logits: Tensor
    traits: Tensor
    pairs: MentionPairs
    pair_logits: Tensor
    encoded: Encoded


class PairAttention(nn.Module):
    """Gives logits for two mentions. `NameReader` and `PairReader` differ only in their layout."""

    def add_attention(self, outputs: int) -> None:
        self.ends = nn.Linear(2 * WIDTH, _HIDDEN)
        self.features = nn.EmbeddingBag(5 * (_MENTIONS_APART + 1), _HIDDEN, mode="mean")
        self.query = nn.Linear(_HIDDEN, _HEADS * _KEY)
        self.key = nn.Linear(WIDTH, _KEY)
        self.value = nn.Linear(WORD_WIDTH + WIDTH, _HIDDEN // _HEADS)
        self.nearness = nn.Parameter(torch.zeros(2, 2 * _NEAR + 1, _HEADS))
        self.decide = nn.Sequential(
            nn.Linear(2 * _HIDDEN, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, outputs)
        )

    def read(self, encoded: Encoded, pairs: MentionPairs, may_be_none: bool = True) -> Tensor:
        """Look from each pair's two ends for the words that relate them."""
        states, row = encoded.states, pairs.row
        ends = self.ends(states[row[:, None], pairs.places].flatten(1))
        hidden = (ends + self.features(pairs.features)).relu()
        start = (encoded.sentence[row] == pairs.sentences[:, :1]).byte().argmax(1, keepdim=True)
        # The next sentence is included, since it may go on about the same pair.
        inside = encoded.sentence[row] - pairs.sentences[:, :1]
        span = pairs.sentences[:, 1:] - pairs.sentences[:, :1] + 1
        sizes = ((inside >= 0) & (inside <= span)).sum(1, keepdim=True)
        steps = torch.arange(int(sizes.max()) if len(row) else 1, device=row.device)
        places = (start + steps).clamp(max=states.shape[1] - 1)
        flat = (row[:, None] * states.shape[1] + places).flatten()

        def window(tensor: Tensor) -> Tensor:
            return tensor.flatten(0, 1).index_select(0, flat).view(*places.shape, tensor.shape[-1])

        query = self.query(hidden).view(-1, _HEADS, _KEY)
        scores = window(self.key(states)) @ query.mT / _KEY**0.5
        for end, table in enumerate(self.nearness):
            offsets = (places - pairs.places[:, end, None]).clamp(-_NEAR, _NEAR) + _NEAR
            scores = scores + nn.functional.embedding(offsets, table)
        weights = scores.masked_fill((steps >= sizes)[..., None], -math.inf).softmax(1)
        context = weights.mT @ window(self.value(torch.cat([encoded.words, states], -1)))
        decided: Tensor = self.decide(torch.cat([hidden, context.flatten(1)], 1))
        across = pairs.sentences.diff(dim=1).clamp(max=1)
        return decided + FIRST_LOGIT + ACROSS * across if may_be_none else decided


class PairReader(PairAttention):
    """Reads `Links` from a list of `Text`: a relation, or none, for every two nearby entities.

    It is the network of a `NameReader` with an encoder, and gives a table in place of keys.
    It is never told the question, so it cannot guess the answer in place of the rules.
    `converses[r]` is the relation that `r` becomes when the two entities change places.
    """

    converses: Tensor

    def __init__(self, encoding: Encoding, converses: Sequence[int], traits: int) -> None:
        super().__init__()
        self.register_buffer("converses", torch.tensor(converses), persistent=False)
        self.encoder = Encoder(encoding)
        self.add_attention(len(converses))
        self.trait = nn.Linear(WIDTH, traits)

    def forward(self, texts: Sequence[Text], paths: Sequence[Sequence[int]] = ()) -> Links:
        """With a path of entities for each text, it reads only the pairs along that."""
        encoded, count = self.encoder(texts), max(len(text.names) for text in texts)
        pairs = pairs_at(encoded, _ends(texts, paths).to(encoded.states.device))
        logits = self.read(encoded, pairs)
        first, second = pairs.entities.unbind(1)
        logits = torch.where((first > second)[:, None], logits[:, self.converses], logits)
        cells = (pairs.row * count + first.minimum(second)) * count + first.maximum(second)
        odds = logits.new_full((len(texts) * count * count, len(self.converses)), math.exp(_NEVER))
        odds = odds.index_add(0, cells, logits.clamp(max=-_NEVER).exp())
        odds = odds.lerp(odds[:, self.converses], _SLIPS)
        links = nn.functional.pad(odds.log(), [0, 1]).view(len(texts), count, count, -1)
        mentions = (encoded.entity[:, None] == torch.arange(count).to(odds.device)[:, None]).float()
        traits = mentions @ self.trait(encoded.states)
        return Links(links, traits, pairs, logits, encoded)


def near_pairs(text: Text, window: int) -> list[tuple[int, int]]:
    """Return the numbers of each two mentions, of different entities, that stand close together."""
    return [
        (first, second)
        for first, (one, start) in enumerate(text.mentions)
        for second, (other, end) in enumerate(text.mentions[first + 1 :][:window], first + 1)
        if one != other and end - start <= _SENTENCES_APART
    ]


def _ends(texts: Sequence[Text], paths: Sequence[Sequence[int]]) -> Tensor:
    """Return the near pairs of a batch, as `pairs_at` takes them."""
    ends, start = [], 0
    for number, text in enumerate(texts):
        hops = set(map(frozenset, pairwise(paths[number]))) if paths else None
        for first, second in near_pairs(text, _MENTIONS_APART):
            if hops is None or {text.mentions[first][0], text.mentions[second][0]} in hops:
                ends.append((start + first, start + second))
        start += len(text.mentions)
    return torch.tensor(ends, dtype=torch.long).reshape(-1, 2)


def pairs_at(encoded: Encoded, ends: Tensor) -> MentionPairs:
    """`ends` are `[pairs, 2]`, and count the mentions of the whole batch in order."""
    row, place = (encoded.entity != NO_ENTITY).nonzero(as_tuple=True)
    entity, sentence = encoded.entity[row, place], encoded.sentence[row, place]
    together = (row[:, None] == row) & (sentence[:, None] == sentence)
    crowd = together.sum(1).clamp(max=_CROWD)
    first, second = ends.unbind(1)
    # Mark entities that also share a sentence, since their relation is most often stated there.
    shared = (together[first] & (entity == entity[second, None])).any(1).long()
    shared += 2 * (together[second] & (entity == entity[first, None])).any(1)
    gap = sentence[second] - sentence[first]
    features = torch.stack([second - first, gap, crowd[first], crowd[second], shared], 1)
    features = features.clamp(max=_MENTIONS_APART)
    features += torch.arange(5, device=row.device) * (_MENTIONS_APART + 1)
    return MentionPairs(row[first], place[ends], entity[ends], sentence[ends], features)
