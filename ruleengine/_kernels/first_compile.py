"""Compiling the main kernel takes many seconds, once for an installation. Another process does it.

Run as a module, this file compiles it into Numba's cache.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .._circuit.circuit import FIRST_LEAF, ONE, Sketch, assemble
from .._ground.arrays import ints
from .evaluator import SmoothEvaluator
from .placed import Placed, edges_under_all
from .scalar import GRADIENTS
from .smooth import evaluate


class _FirstCompile:
    def __init__(self) -> None:
        self.child: subprocess.Popen[bytes] | None = None
        self.is_over = False

    def is_running(self) -> bool:
        if not self.is_over and self.child is None:
            compiled: Any = evaluate
            folder = compiled.stats.cache_path
            name = f"smooth.{compiled.py_func.__qualname__}-*.nbi"
            if folder and not compiled.signatures and not any(Path(folder).glob(name)):
                # It is not tied to this process, so that even a short script fills the cache.
                self.child = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=os.environ
                    | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                )
        self.is_over = self.is_over or self.child is None or self.child.poll() is not None
        return not self.is_over


first_compile = _FirstCompile()


def _compile_into_the_cache() -> None:
    sketch = Sketch(*map(ints, ([(0, 0, 0, 1)], [0], [1], [~0], [ONE], [FIRST_LEAF])))
    circuit = assemble(sketch, ints([0, 2]), smooth=True)
    evaluator, logits = SmoothEvaluator([Placed.alone(circuit)]), np.zeros((1, 2), np.float32)
    edges_under_all(evaluator.addresses, ints([0]))
    evaluator(logits, ints([[0]]), GRADIENTS)  # type: ignore[arg-type]


if __name__ == "__main__":
    _compile_into_the_cache()
