"""Computes a frozen model's features once, and keeps them in memory and in the user's cache.

That cache only saves time, so a run goes on without one that is damaged or read-only.
"""

import hashlib
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

import platformdirs
import torch
from torch import Tensor, nn
from tqdm import tqdm

from ..._cache import Cache

_NAME = "features-1.sqlite"
_KEPT_BYTES = 1 << 30


class FrozenModel(ABC):
    """It is no module, so checkpoints hold none of its weights."""

    at_once: int

    def __init__(self, description: str, model: nn.Module) -> None:
        self._known = Cache(_KEPT_BYTES)
        # A folder's files may change under the same name.
        self._fingerprint = hashlib.sha256(description.encode())
        for part, weights in model.named_parameters():
            if "pooler" not in part:  # it is never read, and many models start it at random
                self._fingerprint.update(weights.detach().flatten()[-256:].numpy().tobytes())

    @abstractmethod
    def _contents(self, item: Any) -> bytes:
        """Return all that an item's features depend on."""

    @abstractmethod
    def _computed(self, items: Sequence[Any]) -> Sequence[Tensor]: ...

    @torch.no_grad()
    def features(self, items: Sequence[Any]) -> list[Tensor]:
        """Return each item's, flattened, in half precision and on the host."""
        found = {item: self._known.get(item) for item in items}
        keys = {item: self._key(item) for item, known in found.items() if known is None}
        by_key = _recalled(keys.values())
        new = list({key: item for item, key in keys.items() if key not in by_key}.items())
        starts = range(0, len(new), self.at_once)
        for low in tqdm(starts, "encoding", leave=False, delay=2, disable=None) if new else ():
            some = dict(new[low : low + self.at_once])
            computed = (own.flatten().cpu().half() for own in self._computed(list(some.values())))
            _store(stored := dict(zip(some, computed, strict=True)))
            by_key |= stored
        for item, key in keys.items():
            found[item] = by_key[key]
            self._known.put(item, by_key[key], by_key[key].nbytes)
        return [found[item] for item in items]

    def _key(self, item: Any) -> bytes:
        digest = self._fingerprint.copy()
        digest.update(self._contents(item))
        return digest.digest()


def _recalled(keys: Collection[bytes]) -> dict[bytes, Tensor]:
    found: dict[bytes, Tensor] = {}
    if not keys:
        return found
    with suppress(OSError, sqlite3.Error), closing(_opened()) as cache:
        for key in keys:
            for (data,) in cache.execute("SELECT data FROM features WHERE key = ?", [key]):
                found[key] = torch.frombuffer(bytearray(data), dtype=torch.half)
    return found


def _store(features: Mapping[bytes, Tensor]) -> None:
    rows = [(key, values.numpy().tobytes()) for key, values in features.items()]
    with suppress(OSError, sqlite3.Error), closing(_opened()) as cache, cache:
        cache.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", rows)


def _opened() -> sqlite3.Connection:
    cache = sqlite3.connect(platformdirs.user_cache_path("ruleengine", ensure_exists=True) / _NAME)
    cache.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, data BLOB)")
    return cache
