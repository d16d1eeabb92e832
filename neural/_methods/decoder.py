"""What WS-NeSyL and GSM ask of an autoregressive decoder, and the checks of what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping

import torch
from torch import Generator, Tensor

from ... import Error
from .._backends.matrix import Matrix
from .._batch import Batch

World = dict[str, Tensor]


class Decoder(ABC):
    """A network that has read one batch, and writes each class knowing those before it.

    Subclass it, make one for each batch, and pass it to `WSNeSyL` or `GSM` as `decoder=`. A world
    has class indices by input, shaped as in `Posterior.mode()`. They are -100 where a sample is
    padded or has no world.

    The `Reasoner` still needs logits for the inputs that a decoder writes, but they only guide the
    proposals: -inf rules a class out, and variables outside a proof are drawn from them.

    Attributes:
        writes: The names of the inputs that it scores. Any others are scored by their logits.
    """

    __module__ = "ruleengine.neural"

    writes: Collection[str]

    @abstractmethod
    def write(self, greedy: bool, generator: Generator | None = None) -> World:
        """Return a world for each sample: the best class at each step, or else a drawn one.

        Back search starts from it. It may leave out some inputs, as `start` may.
        """

    @abstractmethod
    def logits(self, worlds: World) -> dict[str, Tensor]:
        """Feed it worlds `[draws, batch, ...]`, and return the logits of each input in `writes`.

        Each is shaped as the `Reasoner` takes it, after a first axis of draws. The logits of a
        variable may depend only on the variables that are written before it.
        """

    def log_prob(self, worlds: World) -> Tensor:
        """Return log p(z|x) of what it writes, `[draws, batch]`; by default from `logits`."""
        logits, parts = self.logits(worlds), []
        for name in self.writes:
            classes, own = worlds[name], logits[name]
            if own.dim() == classes.dim():
                own = torch.stack([torch.zeros_like(own), own], -1)
            chosen = own.log_softmax(-1).gather(-1, classes.clamp(min=0)[..., None])
            parts.append(chosen.where(classes[..., None] >= 0, 0.0).flatten(2).sum(2))
        return torch.stack(parts).sum(0)


def check_decoder(decoder: object, batch: Batch) -> None:
    if not isinstance(decoder, Decoder):
        advice = "; pass what the module returns" if isinstance(decoder, torch.nn.Module) else ""
        raise Error(f"expected `decoder` as a Decoder, got {type(decoder).__name__}{advice}")
    names, writes = by_networks(batch), getattr(decoder, "writes", None)
    if not writes or isinstance(writes, str) or not set(writes) <= set(names):
        expected = f"expected the decoder's `writes` to list some of the inputs {names}"
        raise Error(f"{expected}, got {writes!r}")


def by_networks(batch: Batch) -> list[str]:
    """Return the names of the inputs whose logits the caller passed."""
    return [name for name, run in batch.layout.scored.items() if run.declared.kind != "learned"]


def teacher_forced(batch: Batch, decoder: Decoder, worlds: World) -> Batch:
    """Return the batch, unobserved, with the decoder's logits for one draw of worlds."""
    logits, old = decoder.logits(worlds), batch.backend.logits
    pieces: list[Tensor] = []
    done = 0
    for name, run in batch.layout.scored.items():
        if name not in decoder.writes:
            continue
        wanted = (1, *batch.call.arrays[name].shape)
        own = logits.get(name) if isinstance(logits, Mapping) else None
        if not isinstance(own, Tensor) or own.shape != wanted:
            got = list(own.shape) if isinstance(own, Tensor) else "none"
            raise Error(f"`{name}`: expected logits {list(wanted)} from the decoder, got {got}")
        pieces += old[:, done : run.columns.start], run.as_columns(torch, own[0].to(old))
        done = run.columns.stop
    matrix, kind = Matrix.of(torch.cat([*pieces, old[:, done:]], 1)), type(batch.backend)
    forced = Batch.of(
        batch.preparer, batch.call, batch.layout, batch.parts, kind, matrix, batch.dtype
    )
    forced.refuse_mistakes()
    return forced
