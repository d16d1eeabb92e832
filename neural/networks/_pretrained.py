"""Word features from a Hugging Face model, which reads one sentence at a time."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from ... import Error
from . import _feature_cache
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
        try:
            self._try_out()
        except Exception as error:  # each architecture fails in its own way
            cause = f"cannot use the encoder {name}, a {type(self.model).__name__}"
            raise Error(f"{cause}: {error}".partition("\n")[0]) from None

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


class Frozen:
    """The same features, computed once and kept in the user's cache.

    It is no module, so checkpoints hold none of its weights.
    """

    def __init__(self, name: str) -> None:
        self._reader = Tuned(name).eval()
        self.width = self._reader.width
        self._known: dict[Words, Tensor] = {}
        # A folder's weights may change under the same name.
        self._fingerprint = hashlib.sha256(name.encode())
        for part, weights in self._reader.named_parameters():
            if "pooler" not in part:  # it is never read, and many models start it at random
                self._fingerprint.update(weights.detach().flatten()[-256:].numpy().tobytes())

    def __call__(self, sentences: Sequence[Words]) -> list[Tensor]:
        self.prepare(sentences)
        return [self._known[words].float() for words in sentences]

    @torch.no_grad()
    def prepare(self, sentences: Iterable[Words]) -> None:
        new = [words for words in dict.fromkeys(sentences) if words not in self._known]
        self._recall(new)
        new = sorted((words for words in new if words not in self._known), key=len)
        step = 8 * _SENTENCES_AT_ONCE
        for low in tqdm(range(0, len(new), step), "encoding", leave=False, delay=2, disable=None):
            some = new[low : low + step]
            self._known.update(zip(some, (f.half() for f in self._reader(some)), strict=True))
            self._store(some)

    def _key(self, words: Words) -> bytes:
        digest = self._fingerprint.copy()
        digest.update(repr(words).encode())
        return digest.digest()

    def _recall(self, sentences: Sequence[Words]) -> None:
        by_key = {self._key(words): words for words in sentences}
        for key, features in _feature_cache.recalled(by_key).items():
            self._known[by_key[key]] = features.view(len(by_key[key]), self.width)

    def _store(self, sentences: Sequence[Words]) -> None:
        _feature_cache.store({self._key(words): self._known[words] for words in sentences})


def _loaded(name: str) -> tuple[Any, Any]:
    """Return a model's tokenizer and its lower layers. No code comes with them."""
    try:
        import transformers
    except ImportError:
        raise Error(
            f'the encoder {name} needs transformers: pip install "ruleengine-nesy[text]", '
            "or use --encoder bilstm"
        ) from None
    # Transformers would print a long warning about the upper layers that are not loaded.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        depth = max(1, round(config.num_hidden_layers * _DEPTH))
        for setting in ("attention_window", "layer_types"):  # these have an entry for each layer
            if isinstance(entries := vars(config).get(setting), list):
                setattr(config, setting, entries[:depth])
        config.num_hidden_layers = depth
        model = transformers.AutoModel.from_pretrained(
            name, config=config, trust_remote_code=False, dtype=torch.float32
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            name, add_prefix_space=True, padding_side="right", trust_remote_code=False
        )
    except Exception as error:  # the hub, the files and the architectures each fail their own way
        cause = str(error).partition("\n")[0]
        raise Error(
            f"cannot load the encoder {name}: {cause}\n"
            "expected bilstm, or a Hugging Face text model's name or folder"
        ) from None
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer, model.get_encoder() if config.is_encoder_decoder else model
