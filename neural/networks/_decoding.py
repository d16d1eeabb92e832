"""What the perception and reasoning decoders share: an attentional LSTM that writes a world."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor, nn

from ... import Error
from ..._calls.batch import UNKNOWN
from ..._calls.keyed import Keyed
from ..._core.program import Input
from ..._ground.arrays import Ints
from .._backends.host import upload
from .._methods.decoder import Decoder, World

State = tuple[Tensor, Tensor] | None


class Symbols:
    """Numbers all the classes of some inputs in one sequence."""

    def __init__(self, inputs: Iterable[Input]) -> None:
        self.inputs = {each.name: each for each in inputs}
        self.spans: dict[str, slice] = {}
        self.count = 0
        for name, declared in self.inputs.items():
            self.spans[name] = slice(self.count, self.count + declared.width)
            self.count += declared.width


class Memory(NamedTuple):
    """What a decoder attends to."""

    states: Tensor  # [batch, n, hidden]
    mask: Tensor  # [batch, n], False where padded


class AttentionalLSTM(nn.Module):
    """Gives a logit for every symbol at each step. `width` is that of the memory, if it has one."""

    def __init__(self, hidden: int, symbols: int, width: int | None) -> None:
        super().__init__()
        self.lstm = nn.LSTM(hidden, hidden, batch_first=True)
        self.keys = nn.Linear(width, hidden) if width else None
        self.query = nn.Linear(hidden, hidden) if width else None
        self.merge = nn.Linear((3 if width else 2) * hidden, 2 * hidden)
        self.head = nn.Linear(2 * hidden, symbols)
        # An untrained decoder then has no favourite for back search to confirm.
        for weights in self.head.parameters():
            nn.init.zeros_(weights)

    def remember(self, states: Tensor, mask: Tensor | None, size: int) -> Memory:
        assert self.keys
        wanted = f"[{size}, n, {self.keys.in_features}]"
        if not isinstance(states, Tensor) or states.shape[::2] != (size, self.keys.in_features):
            got = list(states.shape) if isinstance(states, Tensor) else type(states).__name__
            raise Error(f"expected `memory` of shape {wanted}, got {got}")
        if mask is None:
            mask = torch.ones_like(states[..., 0], dtype=torch.bool)
        elif not isinstance(mask, Tensor) or mask.shape != states.shape[:2]:
            raise Error(f"expected `mask` of shape {list(states.shape[:2])}, as the memory has")
        mask = mask.bool()
        return Memory(self.keys(states.where(mask[..., None], 0.0)), mask)

    def forward(self, fed: Tensor, state: State, memory: Memory | None) -> tuple[Tensor, State]:
        """Take `[draws, batch, steps, hidden]`, and return the logits with the new state."""
        hidden, state = self.lstm(fed.flatten(0, 1), state)
        parts = [fed, hidden.view_as(fed)]
        if memory and self.query:
            scores = self.query(parts[1]) @ memory.states.mT / math.sqrt(fed.shape[-1])
            # A finite floor, so that a sample with an empty memory attends to nothing.
            mask = memory.mask[:, None]
            weights = scores.masked_fill(~mask, torch.finfo(scores.dtype).min).softmax(-1) * mask
            parts.append(weights @ memory.states)
        return self.head(self.merge(torch.cat(parts, -1)).relu()), state


class Steps:
    """The order in which each sample's variables are written.

    `places` has the step of each variable by input, `[batch, *indices]`, or -1 where it has none.
    A sample that has fewer steps than another ends with some that write nothing.
    """

    def __init__(self, symbols: Symbols, places: Mapping[str, Ints], device: torch.device) -> None:
        self.symbols = symbols
        self.shapes = {name: own.shape for name, own in places.items()}
        flat = [own.reshape(len(own), math.prod(own.shape[1:])) for own in places.values()]
        every = np.concatenate(flat, 1)
        self.count = int(every.max(initial=0)) + 1
        # Variables and steps each get one spare place, which stands for none.
        variables = np.full((len(every), self.count), every.shape[1])
        samples, found = np.nonzero(every >= 0)
        variables[samples, every[samples, found]] = found
        spans = [symbols.spans[name] for name in places]
        sizes = [*(own.shape[1] for own in flat), 1]
        lows = np.repeat([*(span.start for span in spans), 0], sizes)[variables]
        highs = np.repeat([*(span.stop for span in spans), 1], sizes)[variables]
        self.variables = upload(variables, device)
        self.is_real = self.variables < every.shape[1]
        self.lows, self.highs = upload(lows, device), upload(highs, device)
        self.places = {
            name: upload(np.where(own < 0, self.count, own), device)
            for name, own in zip(places, flat, strict=True)
        }

    def in_order(self, by_input: Mapping[str, Tensor]) -> Tensor:
        """Turn `[..., batch, variables, width]` by input into `[..., batch, steps, width]`."""
        every = nn.functional.pad(torch.cat([by_input[n] for n in self.places], -2), [0, 0, 0, 1])
        return _picked(every, self.variables)

    def written(self, worlds: World) -> Tensor:
        """Return the symbol at each step, `[draws, batch, steps]`."""
        classes = {name: worlds[name][..., None].flatten(2)[..., None] for name in self.places}
        return self.in_order(classes)[..., 0].clamp(min=0) + self.lows

    def world(self, written: Tensor) -> World:
        """Turn symbols `[batch, steps]` into classes by input."""
        classes = nn.functional.pad(written - self.lows, [0, 1], value=UNKNOWN)
        return {n: classes.gather(1, own).view(self.shapes[n]) for n, own in self.places.items()}

    def logits(self, outputs: Tensor) -> dict[str, Tensor]:
        """Turn `[draws, batch, steps, symbols]` into logits by input, with 0 where no step is."""
        found = {}
        for name, places in self.places.items():
            own = nn.functional.pad(outputs[..., self.symbols.spans[name]], [0, 0, 0, 1])
            own = _picked(own, places).reshape(len(own), *self.shapes[name], own.shape[-1])
            is_boolean = self.symbols.inputs[name].classes is None
            found[name] = own[..., 1] - own[..., 0] if is_boolean else own
        return found

    def best(self, outputs: Tensor, step: int) -> Tensor:
        """Return the best symbol among the classes of one step's variable."""
        symbols = torch.arange(outputs.shape[-1], device=outputs.device)
        is_own = (symbols >= self.lows[:, step, None]) & (symbols < self.highs[:, step, None])
        return outputs.masked_fill(~is_own, -math.inf).argmax(-1)


def _picked(rows: Tensor, places: Tensor) -> Tensor:
    """Take the rows `[..., batch, n, width]` at the places `[batch, m]`."""
    return rows.gather(-2, places[..., None].expand(*rows.shape[:-2], -1, rows.shape[-1]))


def with_noise(logits: Tensor, generator: Generator | None) -> Tensor:
    """Add Gumbel noise, so that the best class is a draw."""
    device = generator.device if generator else "cpu"
    dice = torch.rand(logits.shape, generator=generator, device=device)
    return logits - (-dice.clamp(min=1e-20).log()).log().to(logits.device)


class Decoding(Decoder, Mapping[str, Any]):
    """A decoder that has read a batch. As a mapping, it is the `Reasoner`'s arguments.

    Their logits are those that it gives when it is fed its own best classes.
    """

    def __init__(
        self,
        network: AttentionalLSTM,
        steps: Steps,
        memory: Memory | None,
        arguments: Mapping[str, Any],
        keys: Mapping[str, Any],
    ) -> None:
        """`arguments` are those that it does not write, and `keys` those of what it writes."""
        self.writes = tuple(steps.places)
        self._network, self._steps, self._memory = network, steps, memory
        self._others, self._keys = arguments, keys

    @abstractmethod
    def _fed(self, worlds: World, written: Tensor, steps: slice) -> Tensor:
        """Return what the LSTM is fed at some steps, `[draws, batch, steps, hidden]`."""

    def _before(self, greedy: bool, generator: Generator | None) -> World:
        """Return the classes of other inputs that the steps depend on."""
        return {}

    @torch.no_grad()
    def write(self, greedy: bool, generator: Generator | None = None) -> World:
        before, steps = self._before(greedy, generator), self._steps
        worlds = {name: classes[None] for name, classes in before.items()}
        written, state = steps.lows[None].clone(), None
        for step in range(steps.count):
            fed = self._fed(worlds, written, slice(step, step + 1))
            outputs, state = self._network(fed, state, self._memory)
            outputs = outputs[0, :, 0]
            written[0, :, step] = steps.best(
                outputs if greedy else with_noise(outputs, generator), step
            )
        return before | steps.world(written[0])

    def _own_logits(self, worlds: World) -> dict[str, Tensor]:
        fed = self._fed(worlds, self._steps.written(worlds), slice(None))
        return self._steps.logits(self._network(fed, None, self._memory)[0])

    def logits(self, worlds: World) -> dict[str, Tensor]:
        return self._own_logits(worlds)

    @cached_property
    def _arguments(self) -> dict[str, Any]:
        best = {name: classes[None] for name, classes in self.write(greedy=True).items()}
        found = dict(self._others)
        for name, [logits] in self._own_logits(best).items():
            found[name] = Keyed(self._keys[name], logits) if name in self._keys else logits
        return found

    def __getitem__(self, name: str) -> Any:
        return self._arguments[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arguments)

    def __len__(self) -> int:
        return len(self._arguments)
