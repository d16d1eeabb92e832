"""The options of `train` that apply to a table, and the networks that they choose."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import nn

from ... import Error
from ..networks._encoder import BILSTM, Encoding
from ..networks._hub import reads_pictures

# A run records these.
OWN_OPTIONS = ("encoder", "tune", "network", "label", "window", "skip_conflicts")


@dataclass(frozen=True)
class TableOptions:
    """`make_network` is what `network` names. Accuracy is also reported by the column `part`."""

    encoder: str | None = None
    tune: bool = False
    network: str | None = None
    label: str | None = None
    window: int = 0
    skip_conflicts: bool = False
    part: str | None = None
    names: Sequence[str] = ()
    make_network: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if (self.encoder or "").lower() == BILSTM:
            object.__setattr__(self, "encoder", BILSTM)

    @cached_property
    def encoding(self) -> Encoding | None:
        """That of a reader of stories, unless it learns from phrases."""
        if not self.encoder or (self.encoder != BILSTM and reads_pictures(self.encoder)):
            return None
        return Encoding(self.encoder, self.tune)

    def own_network(self, outputs: int) -> nn.Module:
        """The user's code gets the number of logits, if it takes an argument."""
        make = self.make_network
        assert make
        module = make(outputs) if inspect.signature(make).parameters else make()
        if not isinstance(module, nn.Module):
            got = type(module).__name__
            raise Error(f"expected --network {self.network} to return a module, got {got}")
        return module
