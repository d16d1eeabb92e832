"""The `numba` back end: the tuned CPU kernels."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import torch
from torch import Generator, Tensor

from ..._calls.parts import Circuits
from ..._ground.arrays import Floats, Ints
from ..._inference.protocol import Kernel, Numbers, SemiringCircuit
from ..._kernels import evaluator, scalar, worlds
from ..._kernels.first_compile import first_compile
from .host import doubles, like, recording
from .kernels import refuse_forward_mode, through
from .matrix import Matrix
from .protocol import Backend, flags, uniform
from .torch.backend import TorchBackend


def _is_loaded() -> bool:
    return bool(getattr(scalar.shifted, "signatures", True))  # without the JIT there are none


@contextmanager
def while_numba_loads(backend: type[Backend]) -> Iterator[None]:
    """Numba takes up to a second to load its first kernel, and compiling is mostly a wait."""
    if backend is not NumbaBackend or _is_loaded() or first_compile.is_running():
        yield
        return
    with ThreadPoolExecutor(1) as pool:
        pool.submit(scalar.shifted, 0.0, 0.0)
        yield


class NumbaBackend(Backend):
    __slots__ = ()
    reads_logits = True

    def log_values(self, circuits: Circuits, numbers: Numbers) -> Tensor:
        kernel: Kernel
        if first_compile.is_over or not (circuits.is_smooth and first_compile.is_running()):
            threads = torch.get_num_threads()
            kernel = partial(circuits.evaluator, allowed=flags(self.allowed), threads=threads)
        else:
            kernel = partial(self._until_compiled, circuits)
        return through(self.matrix, self.matrix.array, kernel, self.on_host(numbers))

    @recording()
    def _until_compiled(
        self,
        circuits: Circuits,
        logits: Floats,
        numbers: Ints,
        want: int = 0,
        *,
        seeds: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        """Stand in for the kernel with torch, in the same precision."""
        precise = torch.from_numpy(logits.astype(float)).requires_grad_(bool(want))
        allowed = None if self.allowed is None else self.allowed.cpu().clone()
        backend = TorchBackend(self.columns, Matrix.of(precise), allowed)
        logs = backend.log_values(circuits, torch.from_numpy(numbers).long())
        if not want:
            return doubles(logs), logits
        upstream = torch.ones_like(logs) if seeds is None else torch.from_numpy(seeds)
        return doubles(logs), doubles(torch.autograd.grad(logs, precise, upstream)[0])

    def marginals(self, circuits: Circuits, numbers: Numbers) -> Tensor:
        refuse_forward_mode(self.matrix)
        roots, threads = self.on_host(numbers), torch.get_num_threads()
        _, flows = circuits.evaluator(
            self.matrix.array,
            roots[:, None],
            scalar.MARGINALS,
            allowed=flags(self.allowed),
            threads=threads,
        )
        return TorchBackend.like(self).with_marginals(
            circuits, roots, like(flows, self.matrix.values)
        )

    def mode(self, circuits: Circuits, numbers: Numbers) -> Tensor:
        assert isinstance(circuits.evaluator, evaluator.SmoothEvaluator)
        classes = worlds.best_classes(
            circuits.evaluator.addresses,
            self.doubles(),
            flags(self.allowed),
            self.on_host(numbers),
            self.columns.column_starts,
        )
        return self.on_device(classes)

    def draws(
        self, evaluation: SemiringCircuit, numbers: Numbers, count: int, generator: Generator | None
    ) -> Tensor:
        logits, roots = self.doubles(), evaluation.slots[self.on_host(numbers)]
        dice = uniform((count, len(roots), len(evaluation.column_starts) - 1, 2), generator)
        return self.on_device(
            worlds.walk_down(evaluation.circuit, logits, flags(self.allowed), roots, dice)
        )
