"""Runs a network on each cell of some samples, and lays the results out as the rules' inputs."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ... import Error
from ..._engine.plugin import Input
from ..networks._cells import FeatureReader, PretrainedReader, WordBag
from ..networks._pretrained_pictures import PretrainedPictureReader, reads_pictures
from ..networks._vision import FEATURES as WIDTH
from ..networks._vision import PictureReader
from .cells import Cells, Feed
from .sheet import FEATURES, PICTURE, Sample

Maker = Callable[[Feed, int], nn.Module]


def default_maker(encoder: str | None) -> Maker:
    def make(feed: Feed, outputs: int) -> nn.Module:
        if feed.kind == PICTURE and encoder and reads_pictures(encoder):
            return PretrainedPictureReader(encoder, outputs)
        if feed.kind == PICTURE:
            return PictureReader(feed.shape[0], feed.shape[1], outputs)
        if feed.kind == FEATURES:
            return FeatureReader(math.prod(feed.shape), outputs)
        if encoder and not reads_pictures(encoder):
            return PretrainedReader(encoder, outputs)
        return WordBag(outputs)

    return make


def own_maker(name: str, code: Callable[..., Any]) -> Maker:
    """The user's function or class gets the number of logits, if it takes an argument."""

    def make(feed: Feed, outputs: int) -> nn.Module:
        module = code(outputs) if inspect.signature(code).parameters else code()
        if not isinstance(module, nn.Module):
            raise Error(
                f"expected --network {name} to return a module, got {type(module).__name__}"
            )
        return module

    return make


class CellNetworks(nn.Module):
    """Inputs with the same classes and the same kind of cell share a network."""

    def __init__(
        self, inputs: Mapping[str, Input], cells: Mapping[str, Cells], make: Maker, width: int = 0
    ) -> None:
        super().__init__()
        self.inputs, self.cells, self.networks = inputs, cells, nn.ModuleList()
        self.shapes, self.numbers, shared = {}, {}, dict[object, int]()
        for name, own in cells.items():
            declared = inputs[name]
            axes = [len(axis or ()) for axis in declared.axes if own.feed.is_whole]
            self.shapes[name] = (
                [width] if width else axes + [declared.width] * bool(declared.classes)
            )
            key = (own.feed[:2], declared.classes, *axes) if declared.classes else name
            self.numbers[name] = shared.setdefault(key, len(shared))
            if len(shared) > len(self.networks):
                self.networks.append(make(own.feed, math.prod(self.shapes[name])))
        self.place: Tensor
        self.register_buffer("place", torch.zeros(()), persistent=False)

    def fit(self, samples: Sequence[Sample]) -> None:
        for name, number in self.numbers.items():
            if isinstance(reader := self.networks[number], FeatureReader | PretrainedPictureReader):
                cells = [cell for sample in samples for cell in sample.cells[name]]
                reader.fit(self.cells[name].batch(cells, self.place.device, reader))

    def by_sample(self, name: str, samples: Sequence[Sample]) -> Sequence[Tensor]:
        """Return, for each sample, a row for each of its cells."""
        cells = [cell for sample in samples for cell in sample.cells[name]]
        if name not in self.cells:
            rows = torch.tensor(cells, device=self.place.device)
        else:
            reader = self.networks[self.numbers[name]]
            rows = reader(self.cells[name].batch(cells, self.place.device, reader))
            wanted, rows = self.shapes[name], getattr(rows, "logits", rows)
            if not isinstance(rows, Tensor) or rows.numel() != len(cells) * math.prod(wanted):
                got = list(rows.shape) if isinstance(rows, Tensor) else type(rows).__name__
                expected = f"expected logits [{len(cells)}, {math.prod(wanted)}] from the network"
                raise Error(f"`{name}`: {expected}, got {got}")
            rows = rows.reshape(len(cells), *wanted)
        return torch.split(rows, [len(sample.cells[name]) for sample in samples])

    def forward(self, samples: Sequence[Sample]) -> dict[str, Any]:
        return laid_out(
            self.inputs, self.cells, {n: self.by_sample(n, samples) for n in self.inputs}
        )


def laid_out(
    inputs: Mapping[str, Input], cells: Mapping[str, Cells], rows: Mapping[str, Sequence[Tensor]]
) -> dict[str, Any]:
    arguments: dict[str, Any] = {"lengths": {}}
    for name, declared in inputs.items():
        padded = pad_sequence(list(rows[name]), batch_first=True)
        is_whole = not declared.axes or (name in cells and cells[name].feed.is_whole)
        arguments[name] = padded[:, 0] if is_whole else padded
        if None in declared.axes:
            arguments["lengths"][name] = list(map(len, rows[name]))
    return arguments


class DirectNetwork(nn.Module):
    """The `end-to-end` baseline: the same networks read the cells, and an LSTM names the answer."""

    def __init__(self, cells: CellNetworks, answers: int) -> None:
        super().__init__()
        self.cells = cells
        self.marks = nn.ModuleList(
            nn.Embedding(each.width, WIDTH) for each in cells.inputs.values()
        )
        self.sequence, self.answer = (
            nn.LSTM(WIDTH, WIDTH, batch_first=True),
            nn.Linear(WIDTH, answers),
        )

    def forward(self, samples: Sequence[Sample]) -> Tensor:
        parts = [
            [
                own + marks.get_parameter("weight")[0] if own.dim() > 1 else marks(own)
                for own in self.cells.by_sample(name, samples)
            ]
            for name, marks in zip(self.cells.inputs, self.marks, strict=True)
        ]
        rows = [torch.cat(own) for own in zip(*parts, strict=True)]
        states, _ = self.sequence(pad_sequence(rows, batch_first=True))
        logits: Tensor = self.answer(states[range(len(rows)), [len(own) - 1 for own in rows]])
        return logits
