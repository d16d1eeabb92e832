"""A text as the networks take it: sentences of words, some of which mention an entity."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

NO_ENTITY = -1
# Replaces every name, so that the network cannot learn anything from names.
SOMEONE = "<someone>"
# How many mentions back or ahead a word is told that its entity occurs again.
REPEAT_REACH = 3


class Sentence(NamedTuple):
    """A sentence as it was written, its words, and for each word its entity's number or -1."""

    written: str
    words: tuple[str, ...]
    entities: tuple[int, ...]


@dataclass(frozen=True)
class Text:
    """A text as the networks take it. The question is how entity 1 relates to entity 0.

    Attributes:
        sentences: Each is a `Sentence`.
        names: The name of each entity.
        path: The entities from 0 to 1, if the network is given them.
    """

    sentences: tuple[Sentence, ...]
    names: tuple[str, ...]
    path: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def words(self) -> list[str]:
        return [word.lower() for sentence in self.sentences for word in sentence.words]

    @cached_property
    def layout(self) -> Tensor:
        """For each word: its sentence, its entity, and the mentions back and ahead to a repeat."""
        rows = [
            [number, entity, 0, 0]
            for number, sentence in enumerate(self.sentences)
            for entity in sentence.entities
        ]
        mentions = [row for row in rows if row[1] != NO_ENTITY]
        for gap in range(REPEAT_REACH, 0, -1):
            for earlier, later in zip(mentions, mentions[gap:], strict=False):
                if earlier[1] == later[1]:
                    later[2] = earlier[3] = gap
        return torch.tensor(rows)

    @cached_property
    def mentions(self) -> list[tuple[int, int]]:
        """The entity and the sentence of each mention, in order."""
        return [
            (entity, number)
            for number, sentence in enumerate(self.sentences)
            for entity in sentence.entities
            if entity != NO_ENTITY
        ]

    def quote(self, first: int, last: int) -> str:
        return '"' + " ".join(s.written for s in self.sentences[first : last + 1]) + '"'

    def quote_about(self, first: int, second: int) -> str:
        """Name two entities, and quote the sentences that mention them closest together."""
        mentions = (
            [number for number, sentence in enumerate(self.sentences) if end in sentence.entities]
            for end in (first, second)
        )
        closest = min(product(*mentions), key=lambda pair: abs(pair[0] - pair[1]))
        quotes = " ".join(self.quote(number, number) for number in sorted(set(closest)))
        return f"{self.names[first]} to {self.names[second]}: {quotes}"


def padded(rows: Sequence[Tensor], fill: int = 0) -> Tensor:
    return torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True, padding_value=fill)
