"""What every kind of input does, from the cells of a table to an argument of the `Reasoner`."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.distributions import Cauchy
from torch.nn.utils.rnn import pad_sequence

from .... import DeclaredInput, Error
from ...._calls.batch import UNKNOWN
from ..columns import Series, series_of
from ..options import TableOptions
from ..sheet import SampleRow, Sheet
from ..tails import Labelling

Cells = list[Any]  # what a feed makes of one row
_WIDE = 100.0


@dataclass(eq=False)
class Feed(ABC):
    """One input of the rules, as tables give it. It belongs to no one table.

    A subclass's further fields are what the training table settled, as plain data. The run keeps
    them, and makes the feed again from them.
    """

    kind: ClassVar[str]
    declared: DeclaredInput

    @classmethod
    def surveyed(cls, declared: DeclaredInput, sheet: Sheet) -> Self:
        """Return the feed of a new run, with what it takes from the table as a whole."""
        return cls(declared)

    @classmethod
    def restored(cls, declared: DeclaredInput, state: Mapping[str, Any]) -> Self:
        return cls(declared, **{name: value for name, value in state.items() if name != "kind"})

    def state(self) -> dict[str, Any]:
        own = {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        return {"kind": self.kind, **own}

    @property
    def name(self) -> str:
        return self.declared.name

    @cached_property
    def series(self) -> tuple[Series, ...]:
        return tuple(series_of(self.declared))

    @abstractmethod
    def read(self, sheet: Sheet) -> dict[int, Cells]:
        """Return this input's part of each row, by line. A bad row has a problem noted instead."""

    def fit(self, training: Sequence[Cells], labelling: Labelling) -> None:  # noqa: B027
        """Set the fields that must be learnt from the training rows alone."""

    def plain_values(self, cells: Cells) -> Sequence[float | str]:
        """Return those of a row's numbers and categories that may account for its label."""
        return ()

    @abstractmethod
    def argument(self, batch: Sequence[Cells], like: Tensor) -> Any:
        """Return the argument for some rows, with some odds for what a network would read."""

    @abstractmethod
    def show(self, cells: Cells, position: int | None = None) -> Any:
        """Return a row's cells for the report, or those that one variable was read from."""

    def quote(self, cells: Cells, position: int) -> str:
        """Return what a proof prints beside one variable."""
        return ""

    def length(self, cells: Cells) -> int | None:
        """Return the row's entry in `lengths`, if the input has one."""
        return len(cells) if None in self.declared.axes else None

    def size(self, cells: Cells) -> int:
        """Return how much there is to read. Training starts on the smallest rows."""
        return len(cells)

    def structure(self, cells: Cells) -> Hashable:
        """Return what the rules know of a row before any network has read it."""
        return tuple(cells)

    def identity(self, cells: Cells) -> Hashable:
        """Return what two rows have in common if they are the same."""
        return tuple(cells)

    def digest(self, batch: Sequence[Cells]) -> bytes:
        """Return a hash of the files that these rows name."""
        return b""

    def _role(self, number: int = 0) -> str:
        """Return the key of the habit of one of its columns or arguments."""
        return f"{self.name}/{number}"

    def _by_line(
        self, sheet: Sheet, places: Sequence[int], readings: Sequence[Mapping[str, Any]]
    ) -> dict[int, Cells]:
        """Each column's reading gives None for an empty cell, and lacks a bad one."""
        found, pairs = {}, list(zip(places, readings, strict=True))
        for line, row in sheet.good_rows().items():
            with sheet.checking(line):
                cells = [reading[row[place]] for place, reading in pairs]
                found[line] = self._filled(sheet, places, cells)
        return found

    def _filled(self, sheet: Sheet, places: Sequence[int], cells: Cells) -> Cells:
        """Only the last cells of an input of any length may be empty."""
        filled = [cell for cell in cells if cell is not None]
        if None in cells[: max(len(filled), 1) if None in self.declared.axes else None]:
            raise Error(f"`{sheet.table.header[places[cells.index(None)]]}` is empty")
        return filled

    def _require_a_column_for_each_index(self, sheet: Sheet, count: int) -> None:
        size = math.prod(len(axis or ()) for axis in self.declared.axes)
        if None not in self.declared.axes and count != size:
            raise sheet.columns.error(f"expected {size} cells for `{self.name}`, got {count}")


@dataclass(eq=False)
class NetworkFeed(Feed):
    """A `neural` input. If it `is_whole`, one cell stands for all its indices."""

    # A run takes about so many steps, in at least so many epochs.
    steps: ClassVar[int] = 900
    least_epochs: ClassVar[int] = 3

    is_whole: bool

    @cached_property
    def shape(self) -> list[int]:
        """That of the logits that the network gives for one cell, or for one key."""
        axes = [len(axis or ()) for axis in self.declared.axes] if self.is_whole else []
        if self.declared.is_number:
            return [*axes, 2]  # for a mean and a spread
        return [*axes, self.declared.width] if self.declared.classes else axes

    @property
    def sharing(self) -> Hashable:
        """Inputs that agree in this share a network."""
        return self.name

    def network(
        self, outputs: int, options: TableOptions, users: Sequence[DeclaredInput]
    ) -> nn.Module:
        """Return a new network, for the inputs that share it."""
        if options.make_network:
            return options.own_network(outputs)
        return self.default_network(outputs, options.encoder)

    def default_network(self, outputs: int, encoder: str | None) -> nn.Module:
        raise NotImplementedError

    def prepare(
        self, network: nn.Module, training: Sequence[Cells], others: Sequence[Cells]
    ) -> None:
        """Let a new network, which is on the CPU, take what it needs from the data."""

    @abstractmethod
    def batch(self, cells: Cells, device: torch.device, network: nn.Module) -> Any:
        """Return what the network is called with, for the cells of some rows."""

    def by_row(self, output: Any, batch: Sequence[Cells], shape: Sequence[int]) -> list[Tensor]:
        """Cut what the network returned into `[cells, *shape]` for each row."""
        sizes, logits = list(map(len, batch)), getattr(output, "logits", output)
        if not isinstance(logits, Tensor) or logits.numel() != sum(sizes) * math.prod(shape):
            got = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            expected = f"expected logits [{sum(sizes)}, {math.prod(shape)}] from the network"
            raise Error(f"`{self.name}`: {expected}, got {got}")
        return list(torch.split(logits.reshape(sum(sizes), *shape), sizes))

    def scored(self, output: Any, batch: Sequence[Cells]) -> Any:
        """Return the argument for what the network returned."""
        padded = pad_sequence(self.by_row(output, batch, self.shape), batch_first=True)
        return padded[:, 0] if self.is_whole else padded

    def argument(self, batch: Sequence[Cells], like: Tensor) -> Any:
        axes = [] if self.is_whole else [max(map(len, batch))]
        logits = self._some_logits([len(batch), *axes, *self.shape], like)
        # Its long tails give some odds to every interval, on whatever scale.
        return Cauchy(logits[..., 0], _WIDE) if self.declared.is_number else logits

    def _some_logits(self, shape: Sequence[int], like: Tensor) -> Tensor:
        dice = torch.Generator().manual_seed(zlib.crc32(self.name.encode()))
        # Below 0, so that they are never mistaken for probabilities.
        return -2 * torch.rand(shape, generator=dice).to(like)

    def structure(self, cells: Cells) -> Hashable:
        return len(cells)

    def column_kinds(self) -> dict[str, str]:
        """Say what each column was taken to hold."""
        return {series.name: self.kind for series in self.series}

    def show(self, cells: Cells, position: int | None = None) -> Any:
        if position is None and len(cells) > 1:
            return list(map(self.show_cell, cells))
        return self.show_cell(self._cell_at(cells, position or 0))

    def show_cell(self, cell: Any) -> Any:
        return str(cell)

    def _cell_at(self, cells: Cells, position: int) -> Any:
        return cells[0 if self.is_whole else position]

    def _places(self, sheet: Sheet) -> list[list[int]]:
        """Return the columns of each series, once they are known to be as in training."""
        found = [sheet.columns.places[series] for series in self.series]
        if any(sheet.columns.is_whole(series) != self.is_whole for series in self.series):
            raise sheet.columns.error(f"the run was trained with other columns for `{self.name}`")
        if not self.is_whole:
            self._require_a_column_for_each_index(sheet, len(found[0]))
        return found


def arguments_of(
    feeds: Mapping[str, Feed],
    samples: Sequence[SampleRow],
    like: Tensor | None = None,
    scored: Mapping[str, Any] = {},
) -> dict[str, Any]:
    """Return the `Reasoner`'s arguments, with the device and the type of `like`.

    `scored` holds those that networks gave. The samples' concept labels are `observed`.
    """
    like = torch.zeros(()) if like is None else like
    arguments: dict[str, Any] = {"lengths": {}}
    for name, feed in feeds.items():
        batch = [sample.cells[name] for sample in samples]
        arguments[name] = scored[name] if name in scored else feed.argument(batch, like)
        if feed.length(batch[0]) is not None:
            arguments["lengths"][name] = list(map(feed.length, batch))
    for name in dict.fromkeys(name for sample in samples for name in sample.known or ()):
        shape = arguments[name].shape[: 1 + len(feeds[name].declared.axes)]
        rows = [list((sample.known or {}).get(name, ())) for sample in samples]
        padded = [own + [UNKNOWN] * (math.prod(shape[1:]) - len(own)) for own in rows]
        observed = torch.tensor(padded).reshape(shape).to(like.device)
        arguments.setdefault("observed", {})[name] = observed
    return arguments
