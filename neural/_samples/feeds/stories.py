"""Inputs with an `any` index, whose keys are the [names] in a text."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import nn

from .... import Error
from ...._plugin.programs import Input
from ...._plugin.values import Keyed
from ...networks._names import NameReader
from ...networks._pretrained_pictures import reads_pictures
from ...networks._stories import KeyForm, Story, story_in
from ..sheet import Sheet
from .base import Cells, Maker, NetworkFeed, Stored
from .cells import quoted


class StoryFeed(NetworkFeed):
    """It keeps the text alone. `stored` ends with the window."""

    kind = "story"
    steps, least_epochs = 1_500, 1

    def __init__(self, declared: Input, stored: Stored) -> None:
        super().__init__(declared, stored)
        self.window: int = stored[3]
        self.form = KeyForm.of(declared, self.window)

    @classmethod
    def with_window(cls, declared: Input, window: int) -> "StoryFeed":
        return cls(declared, (cls.kind, (), False, window))

    def read(self, sheet: Sheet) -> dict[int, Cells]:
        places = [sheet.columns.places[series][0] for series in self.series]
        found = {}
        for line, row in sheet.rows.items():
            with sheet.checking(line):
                if not (text := " ".join(filter(None, (row[place] for place in places)))):
                    raise Error(f"`{sheet.table.header[places[0]]}` is empty")
                story_in(text)
                found[line] = [text]
        return found

    @property
    def sharing(self) -> Hashable:
        return self.series

    def network(self, outputs: int, make: Maker, users: Sequence[Input]) -> nn.Module:
        encoder = None if make.encoder and reads_pictures(make.encoder) else make.encoder
        return NameReader._of_inputs(users, encoder, self.window, make.own)

    def prepare(
        self, network: nn.Module, training: Sequence[Cells], others: Sequence[Cells]
    ) -> None:
        assert isinstance(network, NameReader)
        network.prepare([text for [text] in training], [text for [text] in others])

    def batch(self, cells: Cells, device: torch.device, network: nn.Module) -> Any:
        return list(cells)

    def scored(self, output: Any, batch: Sequence[Cells]) -> Any:
        return output[self.name]

    def argument(self, batch: Sequence[Cells], device: torch.device) -> Any:
        keys = list(map(self.structure, batch))
        longest = max(map(len, keys))
        return Keyed(keys, torch.zeros(len(keys), longest, *self.shape, device=device))

    def structure(self, cells: Cells) -> tuple[Any, ...]:
        return tuple(_story(cells).mentions_by_key(self.form))

    def length(self, cells: Cells) -> int | None:
        return None

    def size(self, cells: Cells) -> int:
        return len(_story(cells).text.names)

    def show(self, cells: Cells, position: int | None = None) -> Any:
        if position is None:
            return cells[0]
        mentions = list(_story(cells).mentions_by_key(self.form).values())[position]
        return _story(cells).sentences_of(mentions)

    def quote(self, cells: Cells, position: int) -> str:
        return quoted(self.show(cells, position))


def _story(cells: Cells) -> Story:
    return story_in(cells[0])
