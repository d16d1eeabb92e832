"""Runs a network on each cell of some samples, and lays the results out as the rules' inputs."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ... import Error
from ..networks._vision import FEATURES as WIDTH
from .feeds.base import Feed, NetworkFeed, arguments_of
from .feeds.given import ClassFeed
from .feeds.stories import StoryFeed
from .options import TableOptions
from .quantities import NormalHead
from .sheet import SampleRow


class CellNetworks(nn.Module):
    """With a `width`, the networks give so many features for each cell in place of logits."""

    place: Tensor

    def __init__(self, feeds: Mapping[str, Feed], options: TableOptions, width: int = 0) -> None:
        super().__init__()
        self.feeds, self.networks = feeds, nn.ModuleList()
        self.read = {name: feed for name, feed in feeds.items() if isinstance(feed, NetworkFeed)}
        sharers: dict[Hashable, list[NetworkFeed]] = {}
        for feed in self.read.values():
            sharers.setdefault(feed.sharing, []).append(feed)
        self.numbers = {feed.name: n for n, own in enumerate(sharers.values()) for feed in own}
        for own in sharers.values():
            outputs, users = width or math.prod(own[0].shape), [feed.declared for feed in own]
            self.networks.append(own[0].network(outputs, options, users))
        reals = [name for name, feed in self.read.items() if feed.declared.is_number and not width]
        self.heads = {name: NormalHead() for name in reals}
        self.normals = nn.ModuleList(self.heads.values())  # a name may be one that torch reserves
        self.register_buffer("place", torch.zeros(()), persistent=False)

    def prepare(self, training: Sequence[SampleRow], others: Sequence[SampleRow]) -> None:
        # Of the inputs that share a network, the last prepares it.
        for number, name in {self.numbers[name]: name for name in self.read}.items():
            batches = ([sample.cells[name] for sample in own] for own in (training, others))
            self.read[name].prepare(self.networks[number], *batches)

    def outputs(self, samples: Sequence[SampleRow]) -> dict[str, Any]:
        """Return what each input's network makes of its cells. None reads a column twice."""
        found, done = {}, dict[Hashable, Any]()
        for name, feed in self.read.items():
            network = self.networks[self.numbers[name]]
            if (key := (network, feed.series)) not in done:
                cells = [cell for sample in samples for cell in sample.cells[name]]
                batch = feed.batch(cells, self.place.device, network)
                done[key] = network(*batch) if isinstance(batch, tuple) else network(batch)
            found[name] = done[key]
        return found

    def forward(self, samples: Sequence[SampleRow]) -> dict[str, Any]:
        scored = {
            name: self.read[name].scored(output, [sample.cells[name] for sample in samples])
            for name, output in self.outputs(samples).items()
        }
        scored |= {name: head(scored[name]) for name, head in self.heads.items()}
        return arguments_of(self.feeds, samples, self.place, scored)


class DirectNetwork(nn.Module):
    """The `end-to-end` baseline: the same networks read the cells, and an LSTM names the answer."""

    def __init__(self, feeds: Mapping[str, Feed], options: TableOptions, answers: int) -> None:
        super().__init__()
        for name, feed in feeds.items():
            if isinstance(feed, StoryFeed) or not isinstance(feed, NetworkFeed | ClassFeed):
                cause = "reads no story, facts or `given` number"
                raise Error(f"`--method end-to-end` {cause}, and `{name}` is one of those")
        self.cells = CellNetworks(feeds, options, WIDTH)
        self.marks = nn.ModuleList(
            nn.Embedding(feed.declared.width, WIDTH) for feed in feeds.values()
        )
        self.sequence = nn.LSTM(WIDTH, WIDTH, batch_first=True)
        self.answer = nn.Linear(WIDTH, answers)

    def forward(self, samples: Sequence[SampleRow]) -> Tensor:
        outputs, parts = self.cells.outputs(samples), []
        for name, marks in zip(self.cells.feeds, self.marks, strict=True):
            batch, device = [sample.cells[name] for sample in samples], self.cells.place.device
            if name in outputs:
                features = self.cells.read[name].by_row(outputs[name], batch, [WIDTH])
                parts.append([own + marks.get_parameter("weight")[0] for own in features])
            else:
                parts.append([marks(torch.tensor(own, device=device)) for own in batch])
        rows = [torch.cat(own) for own in zip(*parts, strict=True)]
        states, _ = self.sequence(pad_sequence(rows, batch_first=True))
        logits: Tensor = self.answer(states[range(len(rows)), [len(own) - 1 for own in rows]])
        return logits
