"""Joins the host's kernels to autograd."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import Error
from ..._ground.arrays import Floats, Ints
from ..._inference.protocol import Kernel
from ..._kernels import scalar
from .host import doubles, has_tangent, like
from .matrix import Matrix, Spread

_NEEDS_TORCH = 'need `Reasoner(..., backend="torch")`, and neither sampling nor `fuzzy` on a cycle'


def refuse_forward_mode(matrix: Matrix) -> None:
    if isinstance(matrix.values, Tensor) and has_tangent(matrix.values):
        raise Error(f"forward-mode derivatives {_NEEDS_TORCH}")


def through(matrix: Matrix, logits: Floats, kernel: Kernel, roots: Ints) -> Tensor:
    """Return a kernel's values in the shape of the roots. `logits` are the matrix's values."""
    if type(matrix.values) is not np.ndarray:
        refuse_forward_mode(matrix)
    by_sample = roots[:, None] if roots.ndim == 1 else roots
    if not matrix.needs_gradient:
        return like(kernel(logits, by_sample)[0].reshape(roots.shape), matrix.values)
    found: Tensor
    if by_sample.shape[1] == 1:
        # With one root for each sample, the gradient comes from the same pass as the value.
        values, gradients = kernel(logits, by_sample, scalar.GRADIENTS)
        known = like(values.reshape(roots.shape), matrix.values), gradients, matrix.spread
        found = _with_gradients(known, *matrix.sources)
    else:
        found = _WithASecondPass.apply((matrix, logits, kernel, roots), *matrix.sources)  # type: ignore[no-untyped-call]
    return found


class _WithGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, known: tuple[Tensor, Floats, Spread], *sources: Tensor) -> Tensor:
        values, ctx.gradients, ctx.spread = known
        return values

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise Error(f"second derivatives {_NEEDS_TORCH}")
        try:
            seeds = upstream.numpy().reshape(-1, 1)
        except (RuntimeError, TypeError):  # it is a batch of gradients, or on another device
            gradients = like(ctx.gradients, upstream) * upstream.reshape(len(upstream), 1)
            return None, *ctx.spread(gradients)
        # torch would wake its threads for this, and they would then spin beside our own.
        return None, *map(torch.from_numpy, ctx.spread(ctx.gradients * seeds))


# `Function.apply` first looks for `torch.func`, under which no kernel runs. This skips that.
_with_gradients: Any = super(torch.autograd.Function, _WithGradients).apply


class _WithASecondPass(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: tuple[Matrix, Floats, Kernel, Ints], *sources: Tensor) -> Tensor:
        matrix, logits, kernel, roots = job
        ctx.job = matrix.spread, logits, kernel, roots
        return like(kernel(logits, roots)[0], matrix.values)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise Error(f"second derivatives {_NEEDS_TORCH}")
        spread, logits, kernel, roots = ctx.job
        _, gradients = kernel(logits, roots, scalar.GRADIENTS, seeds=doubles(upstream))
        return None, *spread(like(gradients, upstream))
