"""How weights are named in a `state_dict`, so that they load by name into reordered rules.

A key holds the clause or the table, and then the names along each axis in the parameter's order.
It is also the parameter's own name, so every tool of PyTorch can follow it.
"""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import Error
from .._core.program import AnnotatedDisjunction, Input
from .._storage.state_dicts import former_keys
from .._values import show, show_some

NO_HEAD = ""
_DOT = "\\u002e"  # torch splits keys at dots, and JSON reads this as one


class Key(NamedTuple):
    name: str
    axes: list[list[str]]

    @property
    def stem(self) -> str:
        return self.name.replace(".", _DOT) + " "

    def __str__(self) -> str:
        return self.stem + json.dumps(self.axes).replace(".", _DOT)


def table_key(declared: Input) -> Key:
    types = [*declared.axes, declared.classes]
    return Key(f"learned {declared.name}", [list(map(show, own)) for own in types if own])


def clause_names(disjunctions: Sequence[AnnotatedDisjunction]) -> list[str]:
    """Name each clause by its heads and, where those are not enough, by its body too."""
    heads = [";".join(sorted(each.labels)) for each in disjunctions]
    counts, seen, names = Counter(heads), Counter[str](), []
    for name, each in zip(heads, disjunctions, strict=True):
        if counts[name] > 1:
            name += "".join("".join(each.span.text.partition(":-")[1:]).split()).removesuffix(".")
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return names


def match_keys(
    clauses: Sequence[Key], tables: Sequence[Key], state: dict[str, Any], prefix: str
) -> None:
    """Put what `state` has for each weight under that weight's own key, and in its order."""
    for number, key in enumerate([*clauses, *tables]):
        stem = prefix + key.stem
        former = former_keys(key.name, key.axes, number if number < len(clauses) else None)
        found = {prefix + name: axes for name, axes in former.items() if prefix + name in state}
        for stored in (each for each in state if each.startswith(stem + "[")):
            found[stored] = json.loads(stored.removeprefix(stem))
        for stored, axes in found.items():
            state[prefix + str(key)] = _reordered(state.pop(stored), axes, key)


def _reordered(logits: Tensor, axes: list[list[str]], key: Key) -> Tensor:
    if axes == key.axes or list(logits.shape) != list(map(len, key.axes)):
        return logits  # torch reports a wrong shape itself
    for axis, (stored, own) in enumerate(zip(axes, key.axes, strict=True)):
        if sorted(stored) != sorted(own):
            raise Error(
                f"the `state_dict` has `{key.name}` for {show_some(stored, 12)}, "
                f"but the rules have it for {show_some(own, 12)}"
            )
        places = _sorting(stored)[_sorting(own).argsort()]
        logits = logits.index_select(axis, places.to(logits.device))
    return logits


def _sorting(names: list[str]) -> Tensor:
    return torch.tensor(sorted(range(len(names)), key=names.__getitem__), device="cpu")
