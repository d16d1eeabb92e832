"""Reads what a story says of its names, for the inputs that have an `any` index."""

import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from functools import lru_cache
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from ... import DeclaredInput, Error, KnowledgeBase
from ..._calls.keyed import Keyed
from ._cells import BUCKETS, WordBag
from ._encoder import WIDTH, Encoded, Encoder, Encoding
from ._finder import NameFinder
from ._pairs import ACROSS, FIRST_LOGIT, PairAttention, pairs_at
from ._stories import FIRST, SECOND, KeyForm, Pair, Story, story_in
from ._text import NO_ENTITY

NONE = "none"  # the class for a key of which a story says nothing
_LONGEST_PHRASE = 4  # words
Mentions = list[list[list[Pair]]]  # by story, and then by key


class NameReader(nn.Module):
    """Gives `Keyed` logits for each `neural` input with an `any` index, from a list of stories.

    A `NameFinder` finds a story's names. The keys of `says(any, any)` are each two names that share
    a sentence, in the order of mention, and those of `kind(any)` are the names. With a leading
    `int` index, a key starts with its sentence's number, from 0. The reader never sees the names'
    spelling or the question. It starts by taking most keys for the class `none`, if there is one.

    Args:
        kb: The rules.
        encoder: A Hugging Face model, which stays frozen, or `"bilstm"` for the `Encoder` alone.
            Without one, the reader learns from the phrases of a key's sentences.
        window: Adds the names of different sentences that are at most this many mentions apart.
            With an `encoder` it adds any two such mentions, in their order, within three sentences.
        names: Further names, or a file with one on each line. The `state_dict` keeps them.
    """

    __module__ = "ruleengine.neural.networks"

    finder = NameFinder()

    def __init__(
        self,
        kb: KnowledgeBase,
        *,
        encoder: str | None = None,
        window: int = 0,
        names: Iterable[str] | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        self.finder = NameFinder.of(names)
        inputs = [x for x in kb.inputs.values() if x.kind == "neural" and x.is_keyed]
        if not inputs:
            raise Error("expected rules with an input such as `neural says(any, any) -> way.`")
        self._build(inputs, Encoding(encoder) if encoder else None, window, bool(encoder), None)

    @classmethod
    def _of_inputs(
        cls,
        inputs: Sequence[DeclaredInput],
        encoding: Encoding | None,
        window: int,
        by_mention: bool,
        own: Callable[[int], nn.Module] | None,
    ) -> "NameReader":
        reader = cls.__new__(cls)
        nn.Module.__init__(reader)
        reader._build(inputs, encoding, window, by_mention, own)
        return reader

    def _build(
        self,
        inputs: Sequence[DeclaredInput],
        encoding: Encoding | None,
        window: int,
        by_mention: bool,
        own: Callable[[int], nn.Module] | None,
    ) -> None:
        self.inputs = [(each, KeyForm.of(each, window, by_mention)) for each in inputs]
        self.encoder = Encoder(encoding) if encoding else None
        self.heads = nn.ModuleList()
        for declared, form in self.inputs:
            outputs = declared.width if declared.classes else 1
            classes = declared.classes or ()
            none = classes.index(NONE) if NONE in classes else None
            if encoding:
                self.heads.append(_Pairs(outputs, none) if form.names == 2 else _Names(outputs))
            else:
                self.heads.append(_Passages((own or _PhraseBag)(outputs), outputs, none))

    def prepare(self, training: Sequence[str], others: Sequence[str] = ()) -> None:
        """Call this before training with an `encoder`, or on stories without brackets.

        It takes the vocabulary from `training`, and the words that are no names.
        """
        self.finder = self.finder.trained_on(training)
        self._prepare_encoder(*(list(map(self.finder.marked, own)) for own in (training, others)))

    def _prepare_encoder(self, training: Sequence[str], others: Sequence[str]) -> None:
        if self.encoder:
            self.encoder.prepare(*([story_in(s).text for s in own] for own in (training, others)))

    def forward(
        self, stories: Sequence[str], asked: Sequence[Sequence[str]] | None = None
    ) -> dict[str, Keyed]:
        """`asked` has the names that each story is asked about, which are then sure to be found."""
        if isinstance(stories, str) or not all(isinstance(story, str) for story in stories):
            raise Error(f"expected a list of stories, got {stories!r:.60}")
        asked = [()] * len(stories) if asked is None else asked
        if len(asked) != len(stories) or not all(map(_are_names, asked)):
            raise Error(f"expected `asked` as a list of names for each story, got {asked!r:.60}")
        parsed, found = list(map(story_in, map(self.finder.marked, stories, asked))), {}
        source = self.encoder([story.text for story in parsed]) if self.encoder else parsed
        for (declared, form), head in zip(self.inputs, self.heads, strict=True):
            by_key = [story.mentions_by_key(form) for story in parsed]
            logits = head(source, parsed, [list(own.values()) for own in by_key])
            rows = (logits if declared.classes else logits[:, 0]).split(list(map(len, by_key)))
            padded = nn.utils.rnn.pad_sequence(list(rows), batch_first=True)
            found[declared.name] = Keyed(list(map(list, by_key)), padded)
        return found

    def _save_to_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """A reader that knows no words has only tensors there."""
        super()._save_to_state_dict(state, prefix, *rest)
        if self.finder != NameFinder():
            state[f"{prefix}finder"] = asdict(self.finder)
        if any(form.by_mention and form.window for _, form in self.inputs):
            state[f"{prefix}by_mention"] = torch.tensor(True)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        if kept := state.pop(f"{prefix}finder", None):
            listed = NameFinder.of([*kept["listed"], *self.finder.listed]).listed
            self.finder = NameFinder(listed, tuple(kept["ordinary"]))
        # Weights go on reading the pairs that they were trained on.
        by_mention = bool(state.pop(f"{prefix}by_mention", False))
        self.inputs = [(each, form._replace(by_mention=by_mention)) for each, form in self.inputs]
        super()._load_from_state_dict(state, prefix, *rest)


def _are_names(names: Sequence[object]) -> bool:
    return not isinstance(names, str) and all(isinstance(name, str) for name in names)


@lru_cache(maxsize=20_000)
def _phrases(text: str) -> list[int]:
    """Each word also counts once more with the name that it follows."""
    words, placed, after = ["", *text.casefold().split(" "), ""], [], ""
    for word in words:
        placed.append(f"{after}>{word}")
        after = word if word in (FIRST, SECOND) else after
    phrases = [
        " ".join(words[start : start + length])
        for length in range(1, _LONGEST_PHRASE + 1)
        for start in range(len(words) - length + 1)
    ]
    return [zlib.crc32(each.encode()) % BUCKETS for each in dict.fromkeys([*phrases, *placed])]


class _PhraseBag(WordBag):
    buckets = staticmethod(_phrases)


class _Passages(nn.Module):
    """Gives a reader of texts the sentences of each key, with its names marked."""

    is_none: Tensor

    def __init__(self, reader: nn.Module, outputs: int, none: int | None) -> None:
        super().__init__()
        self.reader = reader
        is_none = torch.tensor([float(number == none) for number in range(outputs)])
        self.register_buffer("is_none", is_none, persistent=False)

    def forward(self, source: object, stories: Sequence[Story], mentions: Mentions) -> Tensor:
        keys = [(s, own) for s, by_key in zip(stories, mentions, strict=True) for own in by_key]
        passages = [story.passage(own) for story, own in keys]
        biases = torch.tensor([FIRST_LOGIT + ACROSS * (min(s.gaps(own)) > 0) for s, own in keys])
        # A batch with no key must still give a loss with a gradient.
        logits = self.reader(passages or [FIRST])
        logits = getattr(logits, "logits", logits)
        wanted = [max(len(passages), 1), len(self.is_none)]
        if not isinstance(logits, Tensor) or logits.numel() != wanted[0] * wanted[1]:
            got = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise Error(f"expected logits {wanted} from the network, got {got}")
        for_none = biases.to(logits.device)[:, None] * self.is_none
        return logits.reshape(wanted)[: len(passages)] - for_none


class _Pairs(PairAttention):
    """Any two mentions may state a key's relation, so their odds add up."""

    def __init__(self, outputs: int, none: int | None) -> None:
        super().__init__()
        self.add_attention(outputs)
        self.none = none

    def forward(self, encoded: Encoded, stories: Sequence[Story], mentions: Mentions) -> Tensor:
        ends, keys, count = _in_batch(stories, mentions, encoded.states.device)
        pairs = pairs_at(encoded, ends)
        logits = self.read(encoded, pairs, may_be_none=self.none is not None)
        odds = logits.clamp(-30, 30).exp()
        logits = odds.new_zeros(count, odds.shape[1]).index_add(0, keys, odds).log()
        if self.none is None:
            return logits
        return logits * (torch.arange(odds.shape[1], device=odds.device) != self.none)


class _Names(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.decide = nn.Linear(WIDTH, outputs)

    def forward(self, encoded: Encoded, stories: Sequence[Story], mentions: Mentions) -> Tensor:
        ends, keys, count = _in_batch(stories, mentions, encoded.states.device)
        logits: Tensor = self.decide(encoded.states[encoded.entity != NO_ENTITY][ends[:, 0]])
        return logits.new_zeros(count, logits.shape[1]).index_add(0, keys, logits)


def _in_batch(
    stories: Sequence[Story], mentions: Mentions, device: torch.device
) -> tuple[Tensor, Tensor, int]:
    """Number the mentions and the keys throughout a batch.

    Return each pair's two mentions and its key, and the number of keys.
    """
    starts = accumulate((len(story.mentions) for story in stories), initial=0)
    keys = [(start, own) for start, by_key in zip(starts, mentions, strict=False) for own in by_key]
    rows = [(start + a, start + b, key) for key, (start, own) in enumerate(keys) for a, b in own]
    table = torch.tensor(rows, dtype=torch.long).reshape(-1, 3).to(device)
    return table[:, :2], table[:, 2], len(keys)
