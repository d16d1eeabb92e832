"""How kernels are compiled: cached on disk, and free of the GIL so that threads can share them."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Flags = NDArray[np.bool_]

# Numba's cache notices a change only in a kernel's own file. These hold all that kernels use.
_IN_CIRCUIT = ["circuit", "class_sets", "cycles", "fuzzy", "proofs", "scores", "sketching"]
_SOURCES = ("_kernels/*.py", "_ground/arrays.py", *(f"_circuit/{name}.py" for name in _IN_CIRCUIT))
_FILES = sorted(path for pattern in _SOURCES for path in Path(__file__).parents[1].glob(pattern))
_EDITION = zlib.crc32(b"".join(path.read_bytes() for path in _FILES))


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Kernels use pointers and vector instructions, so they cannot run as Python.

    NUMBA_DISABLE_JIT still holds for the user's own functions.
    """
    config: Any = numba.config
    was_disabled, config.DISABLE_JIT = config.DISABLE_JIT, False
    try:
        yield
    finally:
        config.DISABLE_JIT = was_disabled


def kernel(function: Function) -> Function:
    function.__qualname__ += f"_{_EDITION:08x}"  # the cache's files are named after it
    options = {"nogil": True, "error_model": "numpy"}
    with _jit_enabled():
        try:
            compiled: Any = numba.njit(cache=True, **options)(function)
        except RuntimeError:  # no folder can be written to
            compiled = numba.njit(**options)(function)
    compiled.compile = _jit_enabled()(compiled.compile)
    return cast("Function", compiled)
