"""The options of `train` that apply to a table, and the networks that they choose."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import nn

from ... import Error

OWN_OPTIONS = ("encoder", "network", "label", "window", "skip_conflicts")  # a run records these


@dataclass(frozen=True)
class TableOptions:
    """`make_network` is the function or class that `network` names."""

    encoder: str | None = None
    network: str | None = None
    label: str | None = None
    window: int = 0
    skip_conflicts: bool = False
    names: Sequence[str] = ()
    make_network: Callable[..., Any] | None = None

    def own_network(self, outputs: int) -> nn.Module:
        """The user's code gets the number of logits, if it takes an argument."""
        make = self.make_network
        assert make
        module = make(outputs) if inspect.signature(make).parameters else make()
        if not isinstance(module, nn.Module):
            got = type(module).__name__
            raise Error(f"expected --network {self.network} to return a module, got {got}")
        return module
