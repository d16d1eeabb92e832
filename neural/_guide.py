"""Keeps a language model's output within the rules, token by token."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import Error
from .._engine.plugin import UNKNOWN, require_count, require_one_of
from ._reasoner import Reasoner


class Guide:
    """A Hugging Face logits processor. It keeps no state, so beams and batches work.

    It sets to -inf exactly the tokens after which no text of `length` tokens meets the evidence.

    Args:
        reasoner: Its rules say what is allowed with `never` and `evidence`.
        name: The input that the text fills. It has one index, the position, and classes.
        classes: The class index of each token id.
        length: The number of tokens to generate. Any after those are left alone.
        prompt_length: The number of tokens before them, with any padding.
    """

    __module__ = "ruleengine.neural"

    def __init__(
        self,
        reasoner: Reasoner,
        name: str,
        *,
        classes: Tensor | Sequence[int],
        length: int,
        prompt_length: int = 0,
    ) -> None:
        if not isinstance(reasoner, Reasoner):
            raise Error(f"expected a Reasoner, got {type(reasoner).__name__}")
        inputs = reasoner._kb._program.inputs
        require_one_of("name", name, [n for n, each in inputs.items() if each.kind == "neural"])
        require_count("length", length)
        if not isinstance(prompt_length, int) or prompt_length < 0:
            raise Error(
                f"expected a whole number from 0 up for `prompt_length`, got {prompt_length!r}"
            )
        if len(inputs[name].axes) != 1 or inputs[name].classes is None:
            raise Error(f"expected `{name}` to be declared as in `neural {name}(int) -> {{a, b}}.`")
        self._reasoner, self._name, self._width = reasoner, name, inputs[name].width
        self._length, self._prompt_length = length, prompt_length
        try:
            self._classes = torch.as_tensor(classes).cpu()
        except (TypeError, ValueError, RuntimeError):
            self._classes = torch.empty(())
        fits = self._classes.dim() == 1 and not self._classes.is_floating_point()
        if not (fits and ((self._classes >= 0) & (self._classes < self._width)).all()):
            raise Error(
                f"expected `classes` to give each token an index from 0 to {self._width - 1}"
            )
        self._classes = self._classes.long()
        self._possible = torch.where(
            self._classes.bincount(minlength=self._width) > 0, -1.0, -math.inf
        )
        if not self._allowed(torch.empty(1, 0, dtype=torch.long)).any():
            raise Error(f"no text of {length} tokens meets the rules; give a longer `length`")

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """Return the scores `[rows, tokens]` of the next token, with the rules applied."""
        if scores.shape[-1] != len(self._classes):
            counts = f"{scores.shape[-1]:,} tokens, but `classes` has {len(self._classes):,}"
            raise Error(f"the model scores {counts}")
        if (written := input_ids.shape[1] - self._prompt_length) < 0:
            raise Error(
                f"expected a prompt of {self._prompt_length} tokens, got {input_ids.shape[1]}"
            )
        if written >= self._length:
            return scores
        allowed = self._allowed(self._classes[input_ids[:, self._prompt_length :].cpu()])
        penalties = torch.where(allowed, 0.0, -math.inf).to(scores)
        return scores + penalties.gather(1, self._classes.to(scores.device).expand_as(scores))

    @torch.no_grad()
    def _allowed(self, so_far: Tensor) -> Tensor:
        """Try every class after each row's. A class that no token has is impossible everywhere."""
        rows, written = so_far.shape
        observed = torch.full((rows, self._width, self._length), UNKNOWN)
        observed[..., :written], observed[..., written] = so_far[:, None], torch.arange(self._width)
        logits = self._possible.expand(rows * self._width, self._length, -1)
        answers = self._reasoner(
            **{self._name: logits}, observed={self._name: observed.flatten(0, 1)}
        )
        feasible: Tensor = answers.given().feasible
        return feasible.view(rows, -1)
