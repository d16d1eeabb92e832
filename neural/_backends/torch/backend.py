"""Joins the passes to autograd, and falls back on the graph for what they cannot do."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from ...._calls.batch import UNKNOWN
from ...._calls.parts import Circuits, Mixture
from ...._circuit.circuit import Semiring
from ...._inference.protocol import Numbers, SemiringCircuit
from ...._inference.scoring import CyclicScores
from ..host import has_tangent, indices_on, is_transformed, recording, upload
from ..protocol import Backend, flags
from .draws import Walk
from .graph import UnsettledError
from .operations import BEST_WORLD, OPERATIONS, Operations
from .passes import Route
from .routes import route_for, shared
from .softmax import Softmax, observed

_SUM = OPERATIONS[Semiring.SUM]
# Even with no gradient to record, autograd keeps track of each view and each change in place.
_below_autograd = torch._C._AutoDispatchBelowADInplaceOrView


class TorchBackend(Backend):
    __slots__ = ()

    @classmethod
    def like(cls, other: Backend) -> "TorchBackend":
        return cls(other.columns, other.matrix, other.allowed)

    @property
    def softmax(self) -> Softmax:
        return self.columns.derived(Softmax, self.matrix.tensor.device)

    def weights(self) -> Tensor:
        """Return the log weights `[columns, samples]`."""
        return observed(self.softmax(self.logits), self.allowed)

    def _route(self, circuits: Circuits, numbers: Numbers) -> Route | None:
        if is_transformed() or has_tangent(self.matrix.tensor):
            return None
        return route_for(circuits, numbers, self.matrix.tensor)

    def log_values(self, circuits: Circuits, numbers: Numbers) -> Tensor:
        operations = OPERATIONS[circuits.semiring]
        route = self._route(circuits, numbers) if operations.edges.with_shares else None
        if route is None:
            return self.values_in_the_graph(circuits, numbers)
        if self.matrix.needs_gradient:
            found: Tensor = _LogValues.apply((self, circuits, numbers, route), *self.matrix.sources)  # type: ignore[no-untyped-call]
            return found
        with torch.no_grad():
            return _by_sample(route.upward(self.weights(), operations, keep=False)[0], numbers)

    def values_in_the_graph(self, circuits: Circuits, numbers: Numbers) -> Tensor:
        if not isinstance(circuits, CyclicScores):
            with suppress(UnsettledError):
                operations = OPERATIONS[circuits.semiring]
                return _in_the_graph(circuits, numbers, operations, self.weights())
        kernel = partial(circuits.evaluator, allowed=flags(self.allowed))
        return self.through(kernel, self.on_host(numbers))

    def marginals(self, circuits: Circuits, numbers: Numbers) -> Tensor:
        """The derivative of a root's log value by a log weight is that class's marginal."""
        if (route := self._route(circuits, numbers)) is None:
            return self._flows_in_the_graph(circuits, numbers, _SUM).T
        return self.with_marginals(circuits, numbers, self._flows(route, _SUM).T)

    def with_marginals(self, circuits: Circuits, numbers: Numbers, marginals: Tensor) -> Tensor:
        """Give marginals a gradient. That is a second derivative, so it waits until it is due."""
        if not self.matrix.needs_gradient:
            return marginals

        def again(logits: Tensor) -> Tensor:
            return (
                self.with_logits(logits, self.allowed)
                ._flows_in_the_graph(circuits, numbers, _SUM)
                .T
            )

        found: Tensor = _Recomputed.apply(self.logits, (marginals, again))  # type: ignore[no-untyped-call]
        return found

    def mode(self, circuits: Circuits, numbers: Numbers) -> Tensor:
        """With maxima for sums, all the flow takes the best world's classes."""
        backend, softmax = self.with_logits(self.matrix.tensor.detach(), self.allowed), self.softmax
        if (route := backend._route(circuits, numbers)) is None:
            flows = backend._flows_in_the_graph(circuits, numbers, BEST_WORLD)
        else:
            flows = backend._flows(route, BEST_WORLD)
        ranks = flows[: softmax.width] * (softmax.classes[:, None] + 1)
        classes = softmax.by_variable(ranks).T.long() - 1
        return classes.masked_fill(classes < 0, UNKNOWN)

    @torch.no_grad()
    def draws(
        self, evaluation: SemiringCircuit, numbers: Numbers, count: int, generator: Generator | None
    ) -> Tensor:
        weights, walk = self.weights(), evaluation.derived(Walk, self.matrix.tensor.device)
        if is_transformed():
            self.log_weights()  # refuses
        return walk(weights, self.on_device(numbers), count, generator)

    @torch.no_grad()
    def _flows(self, route: Route, operations: Operations) -> Tensor:
        weights = self.weights()
        values, shares = route.upward(weights, operations, keep=True)
        return route.downward((values > -math.inf).to(values.dtype), shares, len(weights))

    def _flows_in_the_graph(
        self, circuits: Circuits, numbers: Numbers, operations: Operations
    ) -> Tensor:
        def total(weights: Tensor) -> Tensor:
            # A tensor that was made in inference mode cannot be saved for a backward pass.
            wanted = numbers.clone() if isinstance(numbers, Tensor) else numbers
            return _in_the_graph(circuits, wanted, operations, weights).sum()

        weights = self.weights()
        return _slopes(total, weights, weights.new_ones(()))


def _by_sample(values: Tensor, numbers: Numbers) -> Tensor:
    return values.T if numbers.ndim == 2 else values.view(-1)


def _in_the_graph(
    circuits: Circuits, numbers: Numbers, operations: Operations, weights: Tensor
) -> Tensor:
    device = weights.device
    if isinstance(circuits, Mixture):
        parts = []
        for evaluation, columns, rows in circuits.members:
            samples = upload(rows, device)
            own = weights.index_select(0, upload(columns, device)).index_select(1, samples)
            wanted = numbers[samples.to(numbers.device) if isinstance(numbers, Tensor) else rows]
            parts.append(_in_the_graph(evaluation, wanted, operations, own))
        order = np.concatenate([rows for _, _, rows in circuits.members]).argsort()
        return torch.cat(parts).index_select(0, upload(order, device))
    by_number = shared(circuits, numbers, device).graph(weights, operations)
    wanted = indices_on(numbers, device)
    wanted = (wanted[None] if numbers.ndim == 1 else wanted.T) % len(by_number)
    values = _by_sample(by_number.gather(0, wanted), numbers)
    return values.masked_fill(values.isneginf(), -math.inf)


def _slopes(function: Callable[[Tensor], Tensor], point: Tensor, upstream: Tensor) -> Tensor:
    """Return a function's backward pass at a point. It is differentiable if the point is."""
    if is_transformed() or has_tangent(point):
        slopes: Tensor = torch.func.vjp(function, point)[1](upstream)[0]
        return slopes
    is_recorded = point.requires_grad and torch.is_grad_enabled()
    with recording():
        start = point.clone() if is_recorded else point.detach().clone().requires_grad_()
        if not (result := function(start)).requires_grad:  # no world has these roots
            return torch.zeros_like(point)
        [slopes] = torch.autograd.grad(result, start, upstream, create_graph=is_recorded)
    return slopes


class _LogValues(torch.autograd.Function):
    """The softmax and the circuit as one node, with the pass down as its backward pass."""

    @staticmethod
    def forward(
        ctx: Any, job: tuple[TorchBackend, Circuits, Numbers, Route], *sources: Tensor
    ) -> Tensor:
        backend, circuits, numbers, route = job
        softmax, operations = backend.softmax, OPERATIONS[circuits.semiring]
        ctx.job = *job, softmax, backend.matrix.spread
        with _below_autograd():
            weights = softmax(backend.matrix.tensor)
            values, shares = route.upward(observed(weights, backend.allowed), operations, keep=True)
            ctx.save_for_backward(weights, values.isneginf(), *shares)
            # Neither is a view, which users could not change in place.
            if numbers.ndim == 2:
                return values.t_()
            return values.squeeze_(0) if values.dim() == 2 else values

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        backend, circuits, numbers, route, softmax, spread = ctx.job
        if torch.is_grad_enabled():

            def again(logits: Tensor) -> Tensor:
                moved: TorchBackend = backend.with_logits(logits, backend.allowed)
                return moved.values_in_the_graph(circuits, numbers)

            return None, *spread(_slopes(again, backend.logits, upstream))
        weights, is_impossible, *shares = ctx.saved_tensors
        with _below_autograd():
            seeds = (upstream if numbers.ndim == 1 else upstream.T).masked_fill(is_impossible, 0.0)
            flows = route.downward(seeds, shares, weights.shape[0])
            return None, *spread(softmax.backward(flows, weights))


class _Recomputed(torch.autograd.Function):
    """Returns a result that is known already, and gets its gradient from a function."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, job: tuple[Tensor, Callable[[Tensor], Tensor]]) -> Tensor:
        result, ctx.function = job
        ctx.save_for_backward(logits)
        return result.detach()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return _slopes(ctx.function, ctx.saved_tensors[0], upstream), None
