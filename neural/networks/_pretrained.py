"""Word features from a Hugging Face model, which reads one sentence at a time."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from ... import Error
from ._frozen import FrozenModel
from ._hub import failing_as, loading, model_named
from ._text import SOMEONE, Sentence

Words = tuple[str, ...]

# Gender-neutral names, which replace a sentence's own in order of appearance.
_PLACEHOLDERS = ("Alex", "Sam", "Jordan", "Taylor", "Morgan", "Casey", "Jamie", "Robin", "Lee")
# A model's last layers serve its pretraining task, and syntax is clearest below them.
_DEPTH = 2 / 3
_SENTENCES_AT_ONCE, _PIECES_TO_ONE_SHARED = 32, 8


def with_placeholders(sentence: Sentence) -> Words:
    pairs = list(zip(sentence.words, sentence.entities, strict=True))
    people = list(dict.fromkeys(entity for word, entity in pairs if word == SOMEONE))
    return tuple(
        _PLACEHOLDERS[people.index(entity) % len(_PLACEHOLDERS)] if word == SOMEONE else word
        for word, entity in pairs
    )


class Tuned(nn.Module):
    """Gives `[words, width]` for each sentence: the mean over each word's pieces."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.tokenizer, self.model = _loaded(name)
        self.width: int = self.model.config.hidden_size
        with failing_as(f"cannot use the encoder {name}, a {type(self.model).__name__}"):
            self._try_out()

    @torch.no_grad()
    def _try_out(self) -> None:
        if not self.tokenizer.is_fast:
            raise Error("its tokenizer is a slow one, which cannot tell each piece's word")
        short, longer = ("she", "left"), ("he", "said", "that", "she", "left", "at", "six", ".")
        [alone], (together, _) = self._features([short]), self._features([short, longer])
        if not alone.any(1).all() or not torch.allclose(alone, together, rtol=1e-2, atol=1e-2):
            raise Error("a word's features are missing, or change with the padding")

    def forward(self, sentences: Sequence[Words]) -> list[Tensor]:
        distinct = sorted(dict.fromkeys(sentences), key=len)
        found: dict[Words, Tensor] = {}
        for low in range(0, len(distinct), _SENTENCES_AT_ONCE):
            some = distinct[low : low + _SENTENCES_AT_ONCE]
            found.update(zip(some, self._features(some), strict=True))
        return [found[words] for words in sentences]

    def _features(self, sentences: Sequence[Words]) -> Iterable[Tensor]:
        """A sentence that is too long for the model is read in windows, which overlap."""
        pieces = self.tokenizer(
            list(map(list, sentences)),
            is_split_into_words=True,
            padding=True,
            truncation=True,
            max_length=self._most_pieces,
            stride=self._most_pieces // _PIECES_TO_ONE_SHARED,
            return_overflowing_tokens=True,
            return_tensors="pt",
        )
        device = next(self.model.parameters()).device
        ids, mask = pieces.input_ids.to(device), pieces.attention_mask.to(device)
        batches = zip(ids.split(_SENTENCES_AT_ONCE), mask.split(_SENTENCES_AT_ONCE), strict=True)
        states = torch.cat([self.model(input_ids=i, attention_mask=m)[0] for i, m in batches])
        for number, words in enumerate(sentences):
            windows = (pieces.overflow_to_sample_mapping == number).nonzero()[:, 0].tolist()
            # The pieces that belong to no word go to one more row, which is dropped.
            found = (word for window in windows for word in pieces.word_ids(window))
            owners = torch.tensor([len(words) if word is None else word for word in found])
            counts = owners.bincount(minlength=len(words) + 1).clamp(min=1)
            own = states[windows[0] : windows[-1] + 1].flatten(0, 1)
            sums = own.new_zeros(len(counts), self.width).index_add(0, owners.to(device), own)
            yield (sums / counts.to(device)[:, None])[:-1]

    @cached_property
    def _most_pieces(self) -> int:
        # XLNet's -1 means no limit. RoBERTa's kind keep the first positions for padding.
        positions = max(getattr(self.model.config, "max_position_embeddings", 512), 0) or 2**31
        padding = getattr(getattr(self.model, "embeddings", None), "padding_idx", None)
        positions -= 0 if padding is None else padding + 1
        return int(min(positions, self.tokenizer.model_max_length))


class Frozen(FrozenModel):
    """The same features, computed once."""

    at_once = 8 * _SENTENCES_AT_ONCE

    def __init__(self, name: str) -> None:
        self._reader = Tuned(name).eval()
        self.width = self._reader.width
        super().__init__(name, self._reader)

    def __call__(self, sentences: Sequence[Words]) -> list[Tensor]:
        return [own.view(-1, self.width).float() for own in self.features(sentences)]

    def _contents(self, item: Words) -> bytes:
        return repr(item).encode()

    def _computed(self, items: Sequence[Words]) -> Sequence[Tensor]:
        return list(self._reader(items))


def _loaded(name: str) -> tuple[Any, Any]:
    """Return a model's tokenizer and its lower layers."""
    with loading(name) as transformers:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        depth = max(1, round(config.num_hidden_layers * _DEPTH))
        for setting in ("attention_window", "layer_types"):  # these have an entry for each layer
            if isinstance(entries := vars(config).get(setting), list):
                setattr(config, setting, entries[:depth])
        config.num_hidden_layers = depth
        model = model_named(transformers, name, config=config)
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            name, add_prefix_space=True, padding_side="right", trust_remote_code=False
        )
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer, model.get_encoder() if config.is_encoder_decoder else model
