"""The encoder of every text network: a BiLSTM over learnt and pretrained word features."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ._pretrained import Frozen, Tuned, with_placeholders
from ._text import NO_ENTITY, REPEAT_REACH, Text, padded

BILSTM = "bilstm"
WORD_WIDTH, WIDTH = 96, 192
_VOCABULARY = 4_000
_ROLES = 13
_TUNING_RATE = 5e-5


@dataclass(frozen=True)
class Encoding:
    """The settings of an `Encoder`.

    Attributes:
        name: `"bilstm"`, or a Hugging Face model's name or folder, whose features are added.
        tune: Train that model too.
        roles: Tell the encoder which entities are asked about.
        dropout: The share of the units that training drops.
        word_dropout: The share of the words that training hides.
        layers: Of the BiLSTM.
    """

    name: str
    tune: bool = False
    roles: bool = False
    dropout: float = 0.3
    word_dropout: float = 0.15
    layers: int = 2


class Encoded(NamedTuple):
    """Each is `[batch, words, ...]`."""

    states: Tensor
    words: Tensor  # what the BiLSTM read
    sentence: Tensor  # -1 where padded
    entity: Tensor

    def of_entity(self, entities: Tensor) -> Tensor:
        """Return the mean state over the mentions of `[batch, n]` entities."""
        mentions = (self.entity[:, None] == entities[..., None]).float()
        return mentions / mentions.sum(-1, keepdim=True).clamp(min=1) @ self.states


class Encoder(nn.Module):
    """A BiLSTM from a list of `Text` to `states` `[batch, words, Encoder.width]`.

    The result also has each word's `sentence` and `entity`, which are -1 where there is none.
    """

    width = WIDTH

    def __init__(self, encoding: Encoding) -> None:
        super().__init__()
        self.encoding = encoding
        self.numbers: dict[str, int] = {}
        self.embedding = nn.Embedding(_VOCABULARY + 1, WORD_WIDTH, padding_idx=0)
        self.marks = nn.Embedding(2 * (REPEAT_REACH + 1) + _ROLES, WORD_WIDTH)
        for table in (self.embedding, self.marks):
            table.weight.data *= 0.3
        self.pretrained: Tuned | Frozen | None = None
        if encoding.name != BILSTM:
            self.pretrained = (Tuned if encoding.tune else Frozen)(encoding.name)
            self.projection = nn.Linear(self.pretrained.width, WORD_WIDTH)
        widths = [WORD_WIDTH] + [WIDTH] * (encoding.layers - 1)
        self.layers = nn.ModuleList(map(_BiLSTM, widths))

    def prepare(self, training: Sequence[Text], others: Sequence[Text]) -> None:
        """Take the vocabulary from the training texts, and fill the cache of frozen features."""
        sentences = {with_placeholders(s): None for text in training for s in text.sentences}
        counts = Counter(word for text in training for word in text.words)
        self.set_extra_state([word for word, _ in counts.most_common(_VOCABULARY)])
        if isinstance(self.pretrained, Frozen):
            rest = (with_placeholders(s) for text in others for s in text.sentences)
            self.pretrained.features(sorted([*sentences, *rest], key=len))

    def learning_rates(self) -> dict[nn.Module, float]:
        """Return what `Task.learning_rates` should: a model that is tuned needs a low rate."""
        return {self.pretrained: _TUNING_RATE} if isinstance(self.pretrained, nn.Module) else {}

    def get_extra_state(self) -> list[str]:
        return list(self.numbers)

    def set_extra_state(self, state: list[str]) -> None:
        self.numbers = {word: number for number, word in enumerate(state, 1)}

    def forward(self, texts: Sequence[Text]) -> Encoded:
        sentence, entity, back, ahead = padded([text.layout for text in texts], -1).unbind(-1)
        numbers = padded([torch.tensor([self.numbers.get(w, 0) for w in t.words]) for t in texts])
        if self.training:
            dropped = torch.rand(numbers.shape) < self.encoding.word_dropout
            numbers = numbers.masked_fill(dropped & (entity == NO_ENTITY), 0)
        marks = [back.clamp(min=0), ahead.clamp(min=0) + REPEAT_REACH + 1]
        marks.append(self._roles(texts, entity).clamp(max=_ROLES - 1) + 2 * (REPEAT_REACH + 1))
        device = self.embedding.weight.device
        words = self.embedding(numbers.to(device)) + self.marks(torch.stack(marks).to(device)).sum(
            0
        )
        if self.pretrained is not None:
            sentences = [with_placeholders(s) for text in texts for s in text.sentences]
            features = torch.cat(self.pretrained(sentences)).to(device)
            features = nn.functional.layer_norm(features, features.shape[1:])
            projected = self.projection(features)
            words = words + padded(projected.split(list(map(len, texts))))
        states = words = self._dropped(words)
        places, lengths = torch.arange(words.shape[1]), (sentence >= 0).sum(1, keepdim=True)
        backwards = torch.where(places < lengths, lengths - 1 - places, places)
        backwards = (
            (backwards + len(places) * torch.arange(len(texts))[:, None]).flatten().to(device)
        )
        for layer in self.layers:
            states = self._dropped(layer(states, backwards))
        return Encoded(states, words, sentence.to(device), entity.to(device))

    def _dropped(self, states: Tensor) -> Tensor:
        """Drop the same units throughout a text."""
        return nn.functional.dropout1d(states.mT, self.encoding.dropout, self.training).mT

    def _roles(self, texts: Sequence[Text], entity: Tensor) -> Tensor:
        """Return 0 for a plain word, and for a mention, a number for its entity."""
        if not self.encoding.roles:
            return (entity != NO_ENTITY).long()
        places = [
            torch.tensor([0, *(_role(text, e) for e in range(len(text.names)))]) for text in texts
        ]
        return padded(places).gather(1, entity + 1)


def _role(text: Text, entity: int) -> int:
    if entity < 2 or not text.path:
        return entity + 1
    return text.path.index(entity) + 2 if entity in text.path else _ROLES


class _BiLSTM(nn.Module):
    """Two one-way LSTMs, since packed sequences miss the fast CPU kernel."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.ahead = nn.LSTM(inputs, WIDTH // 2, batch_first=True)
        self.back = nn.LSTM(inputs, WIDTH // 2, batch_first=True)

    def forward(self, states: Tensor, backwards: Tensor) -> Tensor:
        def turned(tensor: Tensor) -> Tensor:
            return tensor.flatten(0, 1).index_select(0, backwards).view_as(tensor)

        return torch.cat([self.ahead(states)[0], turned(self.back(turned(states))[0])], -1)
