"""Keeps a frozen model's half-precision features in the user's cache.

It only saves time, so a run goes on without one that is damaged or read-only.
"""

import sqlite3
from collections.abc import Collection, Mapping
from contextlib import closing, suppress

import platformdirs
import torch
from torch import Tensor

_NAME = "features-1.sqlite"


def recalled(keys: Collection[bytes]) -> dict[bytes, Tensor]:
    """Return, flattened, the features of those keys that the cache has."""
    found: dict[bytes, Tensor] = {}
    if not keys:
        return found
    with suppress(OSError, sqlite3.Error), closing(_opened()) as cache:
        for key in keys:
            for (data,) in cache.execute("SELECT data FROM features WHERE key = ?", [key]):
                found[key] = torch.frombuffer(bytearray(data), dtype=torch.half)
    return found


def store(features: Mapping[bytes, Tensor]) -> None:
    rows = [(key, values.numpy().tobytes()) for key, values in features.items()]
    with suppress(OSError, sqlite3.Error), closing(_opened()) as cache, cache:
        cache.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", rows)


def _opened() -> sqlite3.Connection:
    cache = sqlite3.connect(platformdirs.user_cache_path("ruleengine", ensure_exists=True) / _NAME)
    cache.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, data BLOB)")
    return cache
