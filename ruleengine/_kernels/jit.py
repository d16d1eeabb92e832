"""How kernels are compiled: cached on disk, and free of the GIL so that threads can share them."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Flags = NDArray[np.bool_]

# Numba's cache notices a change only in a kernel's own file. These hold all that kernels use.
_SOURCES = ("_kernels/*.py", "_circuit/circuit.py", "_ground/arrays.py", "_ground/program.py")
_FILES = sorted(path for pattern in _SOURCES for path in Path(__file__).parents[1].glob(pattern))
_EDITION = zlib.crc32(b"".join(path.read_bytes() for path in _FILES))


def kernel(function: Function) -> Function:
    function.__qualname__ += f"_{_EDITION:08x}"  # the cache's files are named after it
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return cast("Function", numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder can be written to
        return cast("Function", numba.njit(**options)(function))
