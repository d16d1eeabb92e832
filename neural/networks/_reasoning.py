"""The papers' reasoning decoder, for the `reasoned` inputs of any rules."""

import math
from collections.abc import Container, Mapping
from typing import Any

import torch
from torch import Generator, Tensor, nn

from ... import Error, KnowledgeBase
from ..._calls.keyed import Keyed
from ..._core.program import TESTS
from ..._diagnostics import require_count
from ..._values import to_python
from .._backends.host import upload
from .._batch import Batch
from .._methods.decoder import Decoder, World, by_networks
from .._methods.terms import batch_of
from .._reasoner import Reasoner, require_knowledge_base
from ._conclusions import NO_PREMISE, Conclusions
from ._decoding import AttentionalLSTM, Decoding, Memory, Steps, Symbols, with_noise

_RANKS = 32  # a conclusion's later premises are not told apart by their order
_NUMBERS_AT_ONCE = 4_000_000  # bounds the memory of scoring many proposals


class ReasoningDecoder(nn.Module):
    """An LSTM that writes the `reasoned` inputs, and is fed the premises of each conclusion.

    The rules decide which conclusions a sample has, so it needs no lengths or keys for them. It
    writes them in the order in which they are derived. A conclusion's premises are the nearest
    inputs and earlier conclusions in the bodies of its rules.

    Args:
        kb: What `ruleengine.load` returned.
        width: The number of features of a word, if it is also to attend to your encoder's states.
        hidden: The size of the LSTM's state.
    """

    __module__ = "ruleengine.neural.networks"

    def __init__(self, kb: KnowledgeBase, width: int | None = None, *, hidden: int = 64) -> None:
        super().__init__()
        require_knowledge_base(kb)
        require_count("hidden", hidden)
        if width is not None:
            require_count("width", width)
        inputs = kb._program.inputs
        self._written = Symbols(each for each in inputs.values() if each.kind == "reasoned")
        if not self._written.inputs:
            raise Error(f"{kb._program.parsed.main.name} has no `reasoned` input to conclude")
        fed = [each for each in inputs.values() if each.kind != "reasoned" and not each.is_number]
        if any(each.is_number for each in inputs.values()):
            fed.append(inputs[TESTS])
        # The conclusions come first, so that they have the same numbers in both.
        self._read = Symbols([*self._written.inputs.values(), *fed])
        self.symbols = nn.Embedding(self._read.count, hidden)
        self.ranks = nn.Parameter(torch.randn(_RANKS, hidden))
        self.subjects = nn.Embedding(self._written.count, hidden)
        self.network = AttentionalLSTM(hidden, self._written.count, width)

    def forward(
        self,
        reasoner: Reasoner,
        arguments: Mapping[str, Any],
        memory: Tensor | None = None,
        mask: Tensor | None = None,
    ) -> Decoding:
        """Return a `Decoder` for a batch, which is also a mapping of the `Reasoner`'s arguments.

        Args:
            arguments: The reasoner's, without the `reasoned` inputs that this is to write. If they
                are what a `PerceptionDecoder` returned, the result does the work of both.
            memory: With `width`, the encoder's states to attend to, `[batch, words, width]`.
            mask: `[batch, words]`, False where the memory is padded.
        """
        if not isinstance(reasoner, Reasoner) or not isinstance(arguments, Mapping):
            raise Error("expected a Reasoner, and then its arguments as a dict")
        if (memory is None) != (self.network.keys is None):
            raise Error("expected `memory` if the decoder was made with a `width`, and only then")
        names = [name for name in self._written.inputs if arguments.get(name) is None]
        if not names:
            raise Error("every `reasoned` input has its logits already; leave out those to write")
        batch = batch_of(reasoner(**without(arguments, names)), None)
        conclusions, device = Conclusions(batch, names), self.ranks.device
        others = {**arguments, **_scored_once(batch)}
        if conclusions.lengths:
            others["lengths"] = {**(arguments.get("lengths") or {}), **conclusions.lengths}
        return _Reasoning(
            self,
            Steps(self._written, conclusions.places, device),
            None if memory is None else self.network.remember(memory, mask, batch.size),
            others,
            conclusions,
            batch,
            arguments if isinstance(arguments, Decoder) else None,
        )


def without(arguments: Mapping[str, Any], names: Container[str]) -> dict[str, Any]:
    """Return a `Reasoner`'s arguments with no word of some inputs."""
    kept = {name: value for name, value in arguments.items() if name not in names}
    for option in ("lengths", "observed"):
        if isinstance(kept.get(option), Mapping):
            kept[option] = {name: own for name, own in kept[option].items() if name not in names}
    return kept


def _scored_once(batch: Batch) -> dict[str, Keyed]:
    """Return what the scorers gave, so that the next call of the reasoner need not ask again."""
    call = batch.call
    keys = {name: [list(to_python(own)) for own in call.keys(name)] for name in call.scorers}
    return {name: Keyed(own, call.arrays[name]) for name, own in keys.items()}


class _Reasoning(Decoding):
    def __init__(
        self,
        module: ReasoningDecoder,
        steps: Steps,
        memory: Memory | None,
        arguments: Mapping[str, Any],
        conclusions: Conclusions,
        perceived: Batch,
        earlier: Decoder | None,
    ) -> None:
        super().__init__(module.network, steps, memory, arguments, conclusions.keys)
        self.writes = (*(earlier.writes if earlier else ()), *self.writes)
        self._module, self._perceived, self._earlier = module, perceived, earlier
        self._premises = upload(conclusions.premises, module.ranks.device)
        logits, allowed = perceived.backend.logits.detach(), perceived.backend.allowed
        logits = logits if allowed is None else logits.masked_fill(~allowed, -math.inf)
        self._scores = {
            name: logits[:, run.columns].unflatten(1, (*run.shape, run.declared.width))
            for name, run in perceived.layout.runs.items()
        }
        self._best = {name: scores.argmax(-1) for name, scores in self._scores.items()}

    def _before(self, greedy: bool, generator: Generator | None) -> World:
        world = self._earlier.write(greedy, generator) if self._earlier else {}
        for name in by_networks(self._perceived):
            if name not in world:
                scores = self._scores[name]
                world[name] = (scores if greedy else with_noise(scores, generator)).argmax(-1)
        return world

    def _fed(self, worlds: World, written: Tensor, steps: slice) -> Tensor:
        module, draws = self._module, len(written)
        known = []
        for name, best in self._best.items():
            classes = worlds.get(name, best).clamp(min=0).expand(draws, *best.shape)
            known.append(classes[..., None].flatten(2) + module._read.spans[name].start)
        premises = self._premises[:, steps]
        places = premises.clamp(min=0).flatten(1).expand(draws, -1, -1)
        symbols = torch.cat([*known, written], 2).gather(2, places).view(draws, *premises.shape)
        # Each premise is bound to its rank, so that their sum still tells 7 - 2 from 2 - 7.
        ranks = torch.arange(premises.shape[2], device=premises.device).clamp(max=_RANKS - 1)
        is_real = (premises != NO_PREMISE)[..., None]
        weights = module.ranks[ranks] * is_real / is_real.sum(2, True).clamp(min=1).sqrt()
        subjects: Tensor = module.subjects(self._steps.lows[:, steps])
        fed: Tensor = (module.symbols(symbols) * weights).sum(3) + subjects
        return fed

    def logits(self, worlds: World) -> dict[str, Tensor]:
        return (self._earlier.logits(worlds) if self._earlier else {}) | self._own_logits(worlds)

    def log_prob(self, worlds: World) -> Tensor:
        draws = len(next(iter(worlds.values())))
        size = max(
            1, _NUMBERS_AT_ONCE // max(1, self._premises.numel() * self._module.ranks.shape[1])
        )
        parts = []
        for low in range(0, draws, size):
            parts.append(super().log_prob({n: own[low : low + size] for n, own in worlds.items()}))
        return torch.cat(parts)
