"""Joins the passes to autograd, and falls back on the graph for what they cannot do."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from ...._engine.plugin import UNKNOWN, Evaluation, Numbers, Semiring
from ..host import has_tangent, is_transformed, needs_gradient, upload
from ..protocol import Backend, Circuits, Mixture, flags
from .draws import Walk
from .graph import UnsettledError
from .operations import BEST_WORLD, OPERATIONS, Operations
from .passes import Route
from .routes import route_for, shared
from .softmax import Softmax, observed

_SUM = OPERATIONS[Semiring.SUM]


class TorchBackend(Backend):
    __slots__ = ()

    @classmethod
    def like(cls, other: Backend) -> "TorchBackend":
        return cls(other.columns, other.logits, other.allowed)

    @property
    def softmax(self) -> Softmax:
        return self.columns.derived(Softmax, self.logits.device)

    def weights(self) -> Tensor:
        """Return the log weights `[columns, samples]`."""
        return observed(self.softmax(self.logits), self.allowed)

    def _route(self, circuits: Circuits, numbers: Numbers) -> Route | None:
        if is_transformed() or has_tangent(self.logits):
            return None
        return route_for(circuits, numbers, self.logits)

    def log_values(self, circuits: Circuits, numbers: Numbers) -> Tensor:
        operations = OPERATIONS[circuits.semiring]
        route = self._route(circuits, numbers) if operations.has_own_backward else None
        if route is None:
            return self.values_in_the_graph(circuits, numbers)
        if needs_gradient(self.logits):
            found: Tensor = _LogValues.apply(self.logits, (self, circuits, numbers, route))  # type: ignore[no-untyped-call]
            return found
        with torch.no_grad():
            return _by_sample(route.upward(self.weights(), operations, keep=False)[0], numbers)

    def values_in_the_graph(self, circuits: Circuits, numbers: Numbers) -> Tensor:
        try:
            return _in_the_graph(circuits, numbers, OPERATIONS[circuits.semiring], self.weights())
        except UnsettledError:
            kernel = partial(circuits.evaluator, allowed=flags(self.allowed))
            return self.through(kernel, self.on_host(numbers))

    def marginals(self, circuits: Circuits, numbers: Numbers) -> Tensor:
        """The derivative of a root's log value by a log weight is that class's marginal."""
        if (route := self._route(circuits, numbers)) is None:
            return self._flows_in_the_graph(circuits, numbers, _SUM).T
        return self.with_marginals(circuits, numbers, self._flows(route, _SUM).T)

    def with_marginals(self, circuits: Circuits, numbers: Numbers, marginals: Tensor) -> Tensor:
        """Give marginals a gradient. That is a second derivative, so it waits until it is due."""
        if not needs_gradient(self.logits):
            return marginals

        def again(logits: Tensor) -> Tensor:
            return replace(self, logits=logits)._flows_in_the_graph(circuits, numbers, _SUM).T

        found: Tensor = _Recomputed.apply(self.logits, (marginals, again))  # type: ignore[no-untyped-call]
        return found

    def mode(self, circuits: Circuits, numbers: Numbers) -> Tensor:
        """With maxima for sums, all the flow takes the best world's classes."""
        backend, softmax = replace(self, logits=self.logits.detach()), self.softmax
        if (route := backend._route(circuits, numbers)) is None:
            flows = backend._flows_in_the_graph(circuits, numbers, BEST_WORLD)
        else:
            flows = backend._flows(route, BEST_WORLD)
        ranks = flows[: softmax.width].long() * (softmax.classes[:, None] + 1)
        classes = softmax.by_variable(ranks).T - 1
        return classes.masked_fill(classes < 0, UNKNOWN)

    @torch.no_grad()
    def draws(
        self, evaluation: Evaluation, numbers: Numbers, count: int, generator: Generator | None
    ) -> Tensor:
        weights, walk = self.weights(), evaluation.derived(Walk, self.logits.device)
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
            return _in_the_graph(circuits, numbers, operations, weights).sum()

        weights, is_recorded = self.weights(), torch.is_grad_enabled()
        with torch.inference_mode(False), torch.set_grad_enabled(is_recorded):
            # Tensors that were made in inference mode cannot be saved for a backward pass.
            numbers = numbers.clone() if isinstance(numbers, Tensor) else numbers
            flows: Tensor = torch.func.grad(total)(weights.clone())
        return flows


def _by_sample(values: Tensor, numbers: Numbers) -> Tensor:
    return values.view(len(numbers)) if numbers.ndim == 1 else values.T


def _in_the_graph(
    circuits: Circuits, numbers: Numbers, operations: Operations, weights: Tensor
) -> Tensor:
    device = weights.device
    if isinstance(circuits, Mixture):
        parts = []
        for part, rows in circuits.rows.items():
            samples = upload(rows, device)
            own = weights.index_select(0, upload(part.columns, device)).index_select(1, samples)
            wanted = numbers[samples.to(numbers.device) if isinstance(numbers, Tensor) else rows]
            parts.append(_in_the_graph(part.inference.evaluation, wanted, operations, own))
        order = np.concatenate(list(circuits.rows.values())).argsort()
        return torch.cat(parts).index_select(0, upload(order, device))
    by_number = shared(circuits, numbers, device).graph(weights, operations)
    wanted = numbers.to(device) if isinstance(numbers, Tensor) else upload(numbers, device)
    wanted = (wanted[None] if numbers.ndim == 1 else wanted.T) % len(by_number)
    values = _by_sample(by_number.gather(0, wanted), numbers)
    return values.masked_fill(values.isneginf(), -math.inf)


def _slopes(function: Callable[[Tensor], Tensor], logits: Tensor, upstream: Tensor) -> Tensor:
    """Return a backward pass's result by computing the function again, this time in the graph."""
    slopes: Tensor = torch.func.vjp(function, logits)[1](upstream)[0]
    return slopes


class _LogValues(torch.autograd.Function):
    """The softmax and the circuit as one node, with the pass down as its backward pass."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, job: tuple[TorchBackend, Circuits, Numbers, Route]
    ) -> Tensor:
        backend, circuits, numbers, route = ctx.job = job
        weights, operations = backend.softmax(logits), OPERATIONS[circuits.semiring]
        values, shares = route.upward(observed(weights, backend.allowed), operations, keep=True)
        ctx.save_for_backward(logits, weights, values.isneginf(), *shares)
        # Detached, since users may not change a view that a Function returns in place.
        return _by_sample(values, numbers).detach()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        backend, circuits, numbers, route = ctx.job
        logits, weights, is_impossible, *shares = ctx.saved_tensors
        if torch.is_grad_enabled():

            def again(logits: Tensor) -> Tensor:
                values: Tensor = replace(backend, logits=logits).values_in_the_graph(
                    circuits, numbers
                )
                return values

            return _slopes(again, logits, upstream), None
        seeds = torch.where(is_impossible, 0.0, upstream if numbers.ndim == 1 else upstream.T)
        return backend.softmax.backward(weights, route.downward(seeds, shares, len(weights))), None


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
