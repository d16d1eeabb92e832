"""Keeps a language model's output within the rules, token by token."""

import math
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import Error
from .._calls.batch import UNKNOWN
from .._diagnostics import require_count, require_one_of
from ._reasoner import Reasoner

_LENGTHS_AT_ONCE = 32
_BANNED = -1  # in place of a class, for an end token or one beyond `classes`


class Guide:
    """A Hugging Face logits processor. It works with greedy search, sampling, beams and batches.

    It sets to -inf exactly the tokens after which no text meets the evidence. An end token is
    allowed exactly when the text so far meets it. Rows that have ended are left alone.

    Args:
        reasoner: Its rules say what is allowed with `never` and `evidence`.
        name: The input that the text fills. It has one index, the position, and classes.
        classes: The class index of each token id. Any ids beyond these are banned.
        length: The most tokens that a text may have, not counting its end token.
        end: The token id or ids that end a text. With `None`, every text has `length` tokens.
        prompt_length: The number of ids before the text, with any padding: `input_ids.shape[1]`,
            or 0 with `inputs_embeds`, or 1 for an encoder-decoder model. It must be given, since
            `generate` does not tell a processor where the prompt ends.
    """

    __module__ = "ruleengine.neural"

    def __init__(
        self,
        reasoner: Reasoner,
        name: str,
        *,
        classes: Tensor | Sequence[int],
        length: int,
        end: int | Sequence[int] | Tensor | None,
        prompt_length: int | None = None,
    ) -> None:
        if not isinstance(reasoner, Reasoner):
            raise Error(f"expected a Reasoner, got {type(reasoner).__name__}")
        inputs = reasoner._kb._program.inputs
        scored = [n for n, each in inputs.items() if each.kind == "neural" and not each.is_real]
        require_one_of("name", name, scored)
        require_count("length", length)
        if not isinstance(prompt_length, int) or prompt_length < 0:
            expected = "the number of ids before the text, such as `input_ids.shape[1]`"
            raise Error(f"expected `prompt_length` as {expected}, got {prompt_length!r}")
        if inputs[name].axes != (None,) and end is not None:
            raise Error(f"a text may end early, so declare its index as in `neural {name}(int)`")
        if len(inputs[name].axes) != 1 or inputs[name].classes is None:
            raise Error(f"expected `{name}` to be declared as in `neural {name}(int) -> {{a, b}}.`")
        learned = [n for n, each in inputs.items() if each.kind == "learned"]
        if others := set(reasoner._preparer.goals.plan().inputs) - {name, *learned}:
            raise Error(f"a Guide fills `{name}` alone, but the rules also need `{min(others)}`")
        if not reasoner._preparer.goals.evidence:
            warnings.warn(
                "the rules have no `never` or `evidence`, so any text meets them", stacklevel=2
            )
        self._reasoner, self._name, self._width = reasoner, name, inputs[name].width
        self._length, self._prompt_length = length, prompt_length
        self._ends = _end_tokens(end)
        self._classes = _token_classes(classes, self._width)
        self._classes[self._ends[self._ends < len(self._classes)]] = _BANNED
        # A class that no token has is impossible everywhere.
        self._logits = torch.full((self._width,), -math.inf, device="cpu")
        self._logits[self._classes[self._classes != _BANNED]] = -1.0
        may_follow, may_end = self._next(self._classes.new_empty(1, 0))
        if not (may_follow.any() or may_end.any()):
            raise Error(f"no text of {length} tokens meets the rules; give a longer `length`")

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """Return the scores `[rows, tokens]` of the next token, with the rules applied."""
        self._check_tokens(scores.shape[-1])
        if input_ids.shape[1] < self._prompt_length:
            raise Error(f"expected a prompt of {self._prompt_length} ids, got {input_ids.shape[1]}")
        texts = input_ids[:, self._prompt_length :].cpu()
        is_open = ~torch.isin(texts, self._ends).any(1)
        if not len(self._ends) and texts.shape[1] >= self._length:
            return scores
        if not is_open.any():
            return scores
        allowed = is_open.new_ones(scores.shape)
        allowed[is_open] = self._allowed_tokens(texts[is_open], scores.shape[-1])
        # Beam search fills spare beams with banned tokens, so only some rows need a way on.
        has_a_way = allowed.any(1) & is_open
        if is_open.all() and not has_a_way.any():
            raise Error(
                "the text so far already breaks the rules; check `prompt_length`, and put "
                "the Guide after any logits processor that forces tokens"
            )
        guided = scores.masked_fill(~allowed.to(scores.device), -math.inf)
        is_blocked = (guided.amax(1) <= torch.finfo(scores.dtype).min).cpu() & has_a_way
        if is_blocked.any():
            raise _conflict(allowed[is_blocked][0], texts.shape[1])
        return guided

    def _check_tokens(self, tokens: int) -> None:
        if tokens < len(self._classes):
            counts = f"{tokens:,} tokens, but `classes` has {len(self._classes):,}"
            raise Error(f"the model scores {counts}")
        if (self._ends >= tokens).any():
            raise Error(f"the model scores {tokens:,} tokens, but `end` is {self._ends.tolist()}")

    def _allowed_tokens(self, texts: Tensor, tokens: int) -> Tensor:
        """Return which tokens may follow each text, `[rows, tokens]`."""
        classes = self._classes.new_full((tokens,), _BANNED)
        classes[: len(self._classes)] = self._classes
        so_far, rows = classes[texts], classes.new_zeros(len(texts))
        if texts.shape[1]:
            so_far, rows = so_far.unique(dim=0, return_inverse=True)
        may_follow, may_end = self._next(so_far)
        allowed = may_follow[:, classes] & (classes != _BANNED)
        allowed[:, self._ends] = may_end[:, None]
        return allowed[rows]

    def _next(self, so_far: Tensor) -> tuple[Tensor, Tensor]:
        """Return which classes may follow each row of classes, and whether it may end."""
        count, written = so_far.shape
        is_sound = (so_far != _BANNED).all(1)
        so_far = so_far.clamp(min=0)
        may_follow = is_sound.new_zeros(count, self._width)
        shortest = written + 1 if len(self._ends) else self._length
        untried = list(range(self._length, shortest - 1, -1))
        # The longest text leaves the most room, so it alone settles most classes.
        at_once = 1
        while untried:
            is_unsettled = ~may_follow & is_sound[:, None] & self._logits.isfinite()
            rows, classes = is_unsettled.nonzero().unbind(1)
            if not len(rows):
                break
            starts = torch.cat([so_far[rows], classes[:, None]], 1)
            may_follow[rows, classes] = self._can_complete(starts, untried[:at_once])
            untried, at_once = untried[at_once:], _LENGTHS_AT_ONCE
        if not len(self._ends) or written > self._length:
            return may_follow, torch.zeros_like(is_sound)
        return may_follow, is_sound & self._can_complete(so_far, [written])

    @torch.no_grad()
    def _can_complete(self, starts: Tensor, lengths: list[int]) -> Tensor:
        """Tell for each row of classes whether it begins a valid text of one of these lengths."""
        observed = starts.new_full((len(starts), len(lengths), max(lengths)), UNKNOWN)
        observed[..., : starts.shape[1]] = starts[:, None]
        observed = observed.flatten(0, 1)
        answers = self._reasoner(
            **{self._name: self._logits.expand(*observed.shape, -1)},
            lengths={self._name: lengths * len(starts)} if len(lengths) > 1 else None,
            observed={self._name: observed},
        )
        feasible: Tensor = answers.given().feasible
        return feasible.view(len(starts), -1).any(1)


def _whole_numbers(stated: object) -> Tensor | None:
    try:
        numbers = torch.as_tensor(stated, device="cpu")
    except (TypeError, ValueError, RuntimeError):
        return None
    return None if numbers.is_floating_point() else numbers.to(torch.long, copy=True)


def _token_classes(stated: object, width: int) -> Tensor:
    classes = _whole_numbers(stated)
    if classes is None or classes.dim() != 1 or ((classes < 0) | (classes >= width)).any():
        expected = f"expected `classes` to give each token an index from 0 to {width - 1}"
        raise Error(f"{expected}, got {stated!r:.60}")
    return classes


def _end_tokens(stated: object) -> Tensor:
    if stated is None:
        return torch.empty(0, dtype=torch.long, device="cpu")
    ends = _whole_numbers(stated)
    if ends is None or ends.dim() > 1 or (ends < 0).any():
        expected = "a token id such as `tokenizer.eos_token_id`, a list of them, or None"
        raise Error(f"expected `end` as {expected}, got {stated!r}")
    return ends.reshape(-1)


def _conflict(allowed: Tensor, written: int) -> Error:
    ids = allowed.nonzero()[:, 0].tolist()
    listed = ", ".join(map(str, ids[:5])) + (", ..." if len(ids) > 5 else "")
    return Error(
        f"the Guide conflicts with another logits processor: after {written} tokens the rules "
        f"allow only the ids {listed}, and all of those are already banned; look at "
        "`bad_words_ids`, `suppress_tokens`, `no_repeat_ngram_size` and `min_length`, and for a "
        "model that forces its end token, make `max_new_tokens` more than `length`"
    )
