"""Inputs with an `any` index, whose keys are the names in a text."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .... import DeclaredInput, Error
from ...._calls.keyed import Keyed
from ...networks._names import NameReader
from ...networks._stories import KeyForm, Story, story_in
from ..options import TableOptions
from ..sheet import Sheet
from .base import Cells, NetworkFeed
from .cells import quoted


@dataclass(eq=False)
class StoryFeed(NetworkFeed):
    """It keeps the text alone, with its names in brackets."""

    kind = "story"
    steps, least_epochs = 1_500, 1

    window: int = 0
    by_mention: bool = False

    def __post_init__(self) -> None:
        self.form = KeyForm.of(self.declared, self.window, self.by_mention)
        self.pairs_names = self.form.names == 2

    def text_in(self, sheet: Sheet, row: Sequence[str]) -> str:
        return " ".join(filter(None, (row[sheet.columns.places[own][0]] for own in self.series)))

    def read(self, sheet: Sheet) -> dict[int, Cells]:
        place, found = sheet.columns.places[self.series[0]][0], {}
        for line in sheet.rows:
            with sheet.checking(line):
                if not (text := sheet.stories[self.name, line]):
                    raise Error(f"`{sheet.table.header[place]}` is empty")
                story_in(text)
                found[line] = [text]
        return found

    @property
    def sharing(self) -> Hashable:
        return self.series

    def network(
        self, outputs: int, options: TableOptions, users: Sequence[DeclaredInput]
    ) -> nn.Module:
        own = options.own_network if options.make_network else None
        return NameReader._of_inputs(users, options.encoding, self.window, self.by_mention, own)

    def prepare(
        self, network: nn.Module, training: Sequence[Cells], others: Sequence[Cells]
    ) -> None:
        assert isinstance(network, NameReader)
        network._prepare_encoder([text for [text] in training], [text for [text] in others])

    def batch(self, cells: Cells, device: torch.device, network: nn.Module) -> Any:
        return list(cells)

    def scored(self, output: Any, batch: Sequence[Cells]) -> Any:
        return output[self.name]

    def argument(self, batch: Sequence[Cells], like: Tensor) -> Any:
        keys = list(map(self.structure, batch))
        longest = max(map(len, keys))
        return Keyed(keys, self._some_logits([len(keys), longest, *self.shape], like))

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
