"""A call's logits as one matrix, which joins autograd only when it must.

Each node in autograd's graph costs about as much as a small circuit does. So the matrix is put
together outside the graph, and a back end's one node passes its gradient straight to the inputs.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import Error
from ..._ground.arrays import Floats
from .host import read

# Turns the matrix's gradient into one for each source. It takes an array or a tensor.
Spread = Callable[[Any], Sequence[Any]]
_maker = attrgetter("grad_fn")  # a change in place gives a tensor a new one


def _as_it_is(gradient: Any) -> Sequence[Any]:
    return (gradient,)


def _refuse(gradient: Any) -> Sequence[Any]:
    raise Error(
        "the logits were changed in place after the Reasoner was called, so their gradient is "
        "lost; compute the loss first, or pass `logits.clone()`"
    )


class Matrix:
    """`values` is `[samples, columns]`, and must be the matrix's own. `sources` need gradients."""

    __slots__ = ("_linked", "_makers", "_spread", "size", "sources", "values", "width")

    def __init__(self, values: Floats | Tensor, sources: Sequence[Tensor], spread: Spread) -> None:
        self.values, self.sources, self._spread = values, sources, spread
        self.size: int = values.shape[0]
        self.width: int = values.shape[1]
        self._makers = list(map(_maker, sources))
        self._linked: Tensor | None = None

    @classmethod
    def of(cls, logits: Tensor) -> "Matrix":
        """Take a tensor that is in the graph already."""
        matrix = cls(logits, [logits] if logits.requires_grad else [], _as_it_is)
        matrix._linked = logits
        return matrix

    def with_values(self, values: Floats | Tensor) -> "Matrix":
        """The values may differ only where the gradient is 0."""
        if self._linked is self.values:
            return Matrix.of(values if isinstance(values, Tensor) else torch.from_numpy(values))
        return Matrix(values, self.sources, self._spread)

    @property
    def needs_gradient(self) -> bool:
        return bool(self.sources) and torch.is_grad_enabled()

    @property
    def spread(self) -> Spread:
        is_intact = list(map(_maker, self.sources)) == self._makers
        return self._spread if is_intact else _refuse

    @property
    def array(self) -> Floats:
        return self.values if type(self.values) is np.ndarray else read(self.values)  # type: ignore[arg-type]

    @property
    def tensor(self) -> Tensor:
        """The values, which may be outside the graph."""
        return torch.from_numpy(self.values) if type(self.values) is np.ndarray else self.values  # type: ignore[return-value]

    @property
    def linked(self) -> Tensor:
        """The values, in the graph."""
        if self._linked is not None:
            return self._linked
        if not self.needs_gradient:
            return self.tensor
        linked: Tensor = _GradientLink.apply((self.tensor, self.spread), *self.sources)  # type: ignore[no-untyped-call]
        self._linked = linked
        return linked


class _GradientLink(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: tuple[Tensor, Spread], *sources: Tensor) -> Tensor:
        values, ctx.spread = job
        return values.detach()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.spread(upstream)
