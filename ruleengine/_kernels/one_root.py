"""The kernel behind most training steps: one root for each sample, with its gradient.

It takes logits of either precision as they are, and computes in double precision. Run as a module,
this file compiles it into Numba's cache.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .._circuit.circuit import FIRST_LEAF, ONE, Circuit, Sketch, assemble
from .._ground.arrays import Floats, Ints, ints
from .jit import kernel
from .lanes import in_lanes
from .scalar import GRADIENTS, Batch, edges_under, in_linear_space

_ARRAYS = 9


def packed(circuit: Circuit) -> Ints:
    """Lay a smooth circuit out in one array, since each array adds to the cost of a call."""
    arrays = [ints(array) for array in circuit[:-2]]
    return ints(np.concatenate([np.cumsum([_ARRAYS + 1, *map(len, arrays)]), *arrays]))


@kernel
def with_gradients(
    arrays: Ints, logits: Floats, roots: Ints, values: Floats, gradients: Floats, use_lanes: bool
) -> bool:
    """Return False if some sample would lose precision, and so needs log space."""
    at = arrays[: _ARRAYS + 1]
    circuit = Circuit(
        arrays[at[0] : at[1]],
        arrays[at[1] : at[2]],
        arrays[at[2] : at[3]],
        arrays[at[3] : at[4]],
        arrays[at[4] : at[5]],
        arrays[at[5] : at[6]],
        arrays[at[6] : at[7]],
        arrays[at[7] : at[8]],
        arrays[at[8] : at[9]],
        at[0] > 0,
        at[0] < 0,
    )
    size, pending = len(roots), np.empty(len(roots), np.bool_)
    seeds, allowed = np.empty((size, 1)), np.empty((0, 0), np.bool_)
    seeds[:] = 1.0
    column = (size, 1)
    batch = Batch(
        logits, allowed, roots.reshape(column), seeds, values.reshape(column), gradients, pending
    )
    # Numba would compile each loop a second time for arguments that are literals.
    want: Any = np.int64(GRADIENTS)
    first: Any = np.int64(0)
    if use_lanes:
        in_lanes(circuit, batch, want, first, size)
    else:
        in_linear_space(circuit, batch, want, first, size)
    for sample in range(size):  # noqa: SIM110
        if pending[sample]:
            return False
    return True


class _FirstCompile:
    """Compiling takes many seconds, once for an installation. Another process can do it."""

    def __init__(self) -> None:
        self.child: subprocess.Popen[bytes] | None = None
        self.is_over = False

    def is_running(self) -> bool:
        if not self.is_over and self.child is None:
            compiled: Any = with_gradients
            folder = compiled.stats.cache_path
            name = f"one_root.{compiled.py_func.__qualname__}-*.nbi"
            if folder and not compiled.signatures and not any(Path(folder).glob(name)):
                # It is not tied to this process, so that even a short script fills the cache.
                self.child = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                )
        self.is_over = self.is_over or self.child is None or self.child.poll() is not None
        return not self.is_over


first_compile = _FirstCompile()


def _compile_into_the_cache() -> None:
    circuit, roots = (
        assemble(Sketch([(0, 1)], [0], [1], [~0], [ONE], [FIRST_LEAF]), [2], True),
        ints([3]),
    )
    logits: Any = np.zeros((1, 2), np.float32)
    edges_under(circuit, roots, ints([-1] * 4))
    with_gradients(packed(circuit), logits, roots, logits[0, :1].copy(), logits.copy(), True)


if __name__ == "__main__":
    __import__(__spec__.name, fromlist=["_"])._compile_into_the_cache()
