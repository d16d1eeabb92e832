"""Keeps a forked child from waiting for a lock that another thread of its parent held."""

import os
import sys
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from weakref import WeakSet

_owners: WeakSet[Any] = WeakSet()
_held = threading.local()


def renew_in_children(owner: object) -> None:
    """Give the owner's `lock`, an `RLock`, a free successor in every forked child."""
    _owners.add(owner)


def _locking_properties() -> Iterator[Any]:
    """Before Python 3.12, a cached property has one lock for all instances of its class."""
    for name, module in list(sys.modules.items()):
        if name.startswith("ruleengine."):
            for kind in (each for each in vars(module).values() if isinstance(each, type)):
                yield from (each for each in vars(kind).values() if type(each) is cached_property)


def _before() -> None:
    """Wait for Numba to finish a kernel, since its compiler cannot go on from the middle."""
    numba = sys.modules.get("numba.core.compiler_lock")
    _held.lock = getattr(numba, "global_compiler_lock", None)
    if _held.lock:
        _held.lock.acquire()


def _in_parent() -> None:
    if _held.lock:
        _held.lock.release()


def _in_child() -> None:
    _in_parent()
    properties = _locking_properties() if sys.version_info < (3, 12) else ()
    for owner in (*_owners, *properties):
        owner.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
