"""The torch distributions of a real input, as the logits of its hidden classes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.distributions import Distribution

from .. import Error
from .._calls.batch import expected_shape
from .._calls.keyed import key_places
from .._core.program import Input
from .._ground.arrays import Floats
from ._backends.host import CPU, read, upload
from ._tails import log_difference, log_sides, log_tails

_FARTHEST = 1e30  # single precision holds it


class TorchDistributions:
    """One distribution for the padded batch or, with `counts`, a flat run of them over its keys."""

    def __init__(self, declared: Input, pieces: Sequence[Any], counts: list[int] | None) -> None:
        self._name, self._pieces, self._counts = declared.name, pieces, counts
        for piece in pieces:
            _check(declared, piece)
        self.shape: tuple[int, ...]
        if counts is None:
            self.shape = tuple(pieces[0].batch_shape)
        else:
            self.shape = len(counts), max(counts, default=0)
        like = _a_parameter(pieces[0]) if pieces else None
        self._like = torch.zeros((), device=CPU) if like is None else like
        self._precise = np.float32 if self._like.is_mps else np.float64

    def class_logits(self, edges: Floats) -> Tensor:
        """Class 0 lies below all the edges, and each other one runs from its edge to the next."""
        try:
            if len(edges) == 1 and abs(edges).max(initial=0) < _FARTHEST:
                [logs] = self._at(log_sides, edges)
            else:
                logs = self._between(edges)
        except NotImplementedError:
            got = f"got {type(self._pieces[0]).__name__}"
            raise Error(f"`{self._name}`: expected a distribution with a `cdf`, {got}") from None
        return logs.movedim(0, -1).to(self._like.dtype)

    def _between(self, edges: Floats) -> Tensor:
        order = edges.argsort(0, kind="stable")
        rising = np.take_along_axis(edges, order, 0)
        is_absent = rising > _FARTHEST
        below, above = self._at(log_tails, np.where(is_absent, 0.0, rising.clip(min=-_FARTHEST)))
        if is_absent.any():
            mask = self._on_device(is_absent, np.bool_)
            below, above = below.masked_fill(mask, 0.0), above.masked_fill(mask, -math.inf)
        is_low = below[1:] < above[:-1]  # the smaller tail keeps its precision
        larger, smaller = below[1:].where(is_low, above[:-1]), below[:-1].where(is_low, above[1:])
        masses = torch.cat([log_difference(larger, smaller), above[-1:]])
        return torch.cat([below[:1], masses.gather(0, self._on_device(order.argsort(0), np.int64))])

    def middles(self) -> NDArray[Any]:
        """Return the medians, or the means of a family that has no `icdf`."""

        def middle(piece: Any, halves: Tensor) -> tuple[Tensor]:
            try:
                return (piece.icdf(halves),)
            except NotImplementedError:
                return (piece.mean[None],)

        found = self._at(middle, np.full((1, *self.shape), 0.5))[0][0]
        return read(found.to(torch.promote_types(self._like.dtype, torch.float32)))

    def draws(self, count: int) -> Floats:
        def draw(piece: Any, like: Tensor) -> tuple[Tensor]:
            return (piece.sample([count]).to(like.dtype),)

        [drawn] = self._at(draw, np.zeros((count, *self.shape)))
        return np.moveaxis(read(drawn), 0, -1)

    def log_densities(self, draws: Floats, is_own: NDArray[np.bool_]) -> Tensor:
        [logs] = self._at(lambda piece, x: (piece.log_prob(x),), np.moveaxis(draws, -1, 0))
        own = logs.where(self._on_device(is_own, np.bool_) & ~logs.isinf(), 0.0)
        return own.reshape(*logs.shape[:2], math.prod(self.shape[1:])).sum(2).T

    def share_logits(self, log_densities: Tensor, classes: NDArray[np.int64], width: int) -> Tensor:
        ones = (log_densities - log_densities.detach()).exp()
        counts = ones.new_zeros(len(ones), width).scatter_add(
            1, self._on_device(classes, np.int64), ones
        )
        logits = counts.clamp(min=0.5).log().masked_fill(counts == 0, -math.inf)
        return logits.to(self._like.dtype)

    def _on_device(self, array: NDArray[Any], dtype: Any) -> Tensor:
        return upload(np.ascontiguousarray(array, dtype), self._like.device, dtype)

    def _at(
        self, function: Callable[[Any, Tensor], Sequence[Tensor]], points: Floats
    ) -> Sequence[Tensor]:
        """Apply it to each distribution and its points. Those are `[n, *shape]`, as its results."""
        if self._counts is None:
            return function(self._pieces[0], self._on_device(points, self._precise))
        is_own = np.arange(self.shape[1]) < np.array(self._counts, np.int64)[:, None]
        if not is_own.any():
            nothing = self._on_device(points, self._precise)
            return function(torch.distributions.Normal(nothing[0], 1.0), nothing)
        flat = self._on_device(points[:, is_own], self._precise)
        runs = flat.split([piece.batch_shape[0] for piece in self._pieces], 1)
        places = self._on_device(key_places(self._counts), np.int64)
        results = zip(*map(function, self._pieces, runs), strict=True)
        return [torch.cat(own, 1)[:, places] for own in results]


def _check(declared: Input, stated: object) -> None:
    name, kind = declared.name, type(stated).__name__
    if not isinstance(stated, Distribution):
        raise Error(f"`{name}`: expected {expected_shape(declared)}, got {kind}")
    if stated.event_shape:
        cause = f"got {kind} with the event shape {list(stated.event_shape)}"
        raise Error(f"`{name}`: expected a distribution over single numbers, {cause}")


def _a_parameter(distribution: Any) -> Tensor | None:
    """It tells the type and the device."""
    for value in vars(distribution).values():
        own = _a_parameter(value) if isinstance(value, Distribution) else value
        if isinstance(own, Tensor) and own.is_floating_point():
            return own
    return None
