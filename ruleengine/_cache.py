"""The one cache class, which keeps the values that were used last within some bytes."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

from ._forks import renew_in_children

_ENTRY_BYTES = 300  # with its key and its place in the table
# A full cache shrinks to this share of its limit, so that it seldom has to sort its entries.
_AFTER_SHRINKING = 0.875
_USES_BETWEEN_MEASURING, _USES_FOR_AN_ENTRY = 1024, 2


class _Kept:
    __slots__ = ("last_use", "measure", "owner", "size", "value")

    def __init__(self, value: Any, size: int | Callable[[Any], int], owner: "_Kept | None") -> None:
        self.value, self.owner, self.last_use = value, owner, 0
        self.measure = size if callable(size) else None
        self.size = _ENTRY_BYTES + (size(value) if callable(size) else size)


class Cache:
    """It keeps the last value, and the last that may grow, however large. Reading takes no lock."""

    def __init__(self, limit: int) -> None:
        self.limit, self.bytes = limit, 0
        self._entries: dict[Hashable, _Kept] = {}
        self._uses, self._next_measuring = 0, _USES_BETWEEN_MEASURING
        self.lock = threading.RLock()
        renew_in_children(self)

    def get(self, key: Hashable) -> Any:
        """Return None if the key has no value."""
        if (entry := self._entries.get(key)) is None:
            return None
        entry.last_use = self._uses = self._uses + 1
        if entry.owner:
            entry.owner.last_use = entry.last_use
        if self._uses > self._next_measuring and self.lock.acquire(blocking=False):
            try:
                self._keep_within_limit()
            finally:
                self.lock.release()
        return entry.value

    def put(
        self, key: Hashable, value: Any, size: int | Callable[[Any], int], owner: Hashable = None
    ) -> None:
        """Keep a value of about so many bytes.

        Args:
            size: A function, if the value may grow. It is then measured again now and then.
            owner: The key of a value that this one holds on to. The two are forgotten together.
        """
        with self.lock:
            held = None if owner is None else self._entries.get(owner)
            if key in self._entries or (owner is not None and held is None):
                return
            entry = self._entries[key] = _Kept(value, size, held)
            self.bytes += entry.size
            self.get(key)
            if self.bytes > self.limit:
                self._keep_within_limit()

    def forget(self, key: Hashable) -> None:
        with self.lock:
            if entry := self._entries.pop(key, None):
                self.bytes -= entry.size

    def values(self) -> list[Any]:
        with self.lock:
            return [entry.value for entry in self._entries.values()]

    def _keep_within_limit(self) -> None:
        for entry in self._entries.values():
            if entry.measure:
                entry.size = _ENTRY_BYTES + entry.measure(entry.value)
        self.bytes = sum(entry.size for entry in self._entries.values())
        if self.bytes > self.limit:
            self._shrink()
        waiting = _USES_BETWEEN_MEASURING + _USES_FOR_AN_ENTRY * len(self._entries)
        self._next_measuring = self._uses + waiting

    def _shrink(self) -> None:
        """An owner's last use is never before that of a value that holds it, so it goes later."""
        by_age = sorted(self._entries.items(), key=lambda x: (x[1].last_use, not x[1].owner))
        growing = [entry.last_use for _, entry in by_age if entry.measure]
        spared = {by_age[-1][1].last_use, *growing[-1:]}
        for key, entry in by_age:
            if self.bytes > _AFTER_SHRINKING * self.limit and entry.last_use not in spared:
                self.forget(key)
