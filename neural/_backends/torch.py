"""The `torch` back end: layered tensor operations, on any device and with no host round trip."""

import math
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._engine.plugin import (
    FIRST_LEAF,
    UNKNOWN,
    Evaluation,
    Ints,
    Numbers,
    Semiring,
    scalar,
)
from .protocol import Backend, Draws, flags


class _UnsettledError(Exception):
    """Sweeps over a cycle did not settle. The host's kernels have a surer way."""


class TorchBackend(Backend):
    __slots__ = ()

    def _layers(self, evaluation: Evaluation, numbers: Numbers) -> tuple["Layers", Tensor]:
        layers = evaluation.derived(Layers, self.logits.device)
        return layers, layers.roots[self.on_device(numbers)]

    def log_values(self, evaluation: Evaluation, numbers: Numbers) -> Tensor:
        layers, roots = self._layers(evaluation, numbers)
        try:
            values = layers.at_roots(layers.log_weights(self.logits, self.allowed), roots)
        except _UnsettledError:
            kernel = partial(evaluation.evaluator, allowed=flags(self.allowed))
            return self.through(kernel, evaluation.slots[self.on_host(numbers)])
        return values.masked_fill(values.isneginf(), -math.inf)

    def marginals(self, evaluation: Evaluation, numbers: Numbers) -> Tensor:
        """The derivative of a root's log value by a log weight is that class's marginal."""
        layers, roots = self._layers(evaluation, numbers)
        logits, allowed = self.logits, self.allowed
        differentiable = logits.requires_grad and torch.is_grad_enabled()
        with torch.inference_mode(False), torch.enable_grad():
            weights = layers.log_weights(
                logits if differentiable else logits.detach().clone(),
                allowed if allowed is None else allowed.clone(),
            )
            weights.requires_grad_()
            values = layers.at_roots(weights, roots[:, None].clone())
            total = values.masked_fill(values.isneginf(), 0.0).sum()
            (flows,) = torch.autograd.grad(total, weights, create_graph=differentiable)
        return flows.T

    @torch.no_grad()
    def worlds(self, evaluation: Evaluation, numbers: Numbers, draws: Draws | None) -> Tensor:
        count, generator = draws or (1, None)

        def pick(scores: Tensor) -> Tensor:
            if draws is not None:
                device = generator.device if generator else layers.device
                noise = torch.empty(scores.shape, device=device).exponential_(generator=generator)
                scores = scores - noise.clamp(min=1e-30).log().to(layers.device)
            return scores.argmax(-1)

        layers, roots = self._layers(evaluation, numbers)
        weights = layers.log_weights(self.logits, self.allowed)
        base, levels = layers.upward(weights, for_mode=draws is None)
        values = torch.cat([base, *levels])
        samples = torch.arange(len(roots), device=layers.device)
        slots = roots.expand(count, -1)
        starts = self.column_starts.tolist()
        worlds = slots.new_zeros((*slots.shape, len(starts) - 1))
        for variable, first, table, classes in reversed(layers.choices):
            options = table[:, (slots - first).clamp(0, table.shape[1] - 1)]
            edge = pick(values[options[:2], samples[:, None]].sum(0))
            _, slots, leaf = options.gather(-1, edge[None, ..., None].expand(3, -1, -1, 1))[..., 0]
            own = weights[starts[variable] : starts[variable + 1]].T
            worlds[..., variable] = pick(torch.where(classes[leaf] == 1, own, -math.inf))
        return worlds.masked_fill(values[roots, samples].isneginf()[:, None], UNKNOWN)


class _Layer(NamedTuple):
    """One level. Its inputs are its own leaves and constants, then the levels in `sources`."""

    sources: list[int]
    left: Tensor
    right: Tensor
    parent: Tensor
    size: int


def _log_sums(terms: Tensor, index: Tensor, size: int, maximise: bool = False) -> Tensor:
    """Add up rows of log values by index. Where all are -inf, so is the sum, with no gradient."""
    if len(terms) == size:
        return terms
    empty = terms.new_full((size, terms.shape[1]), -math.inf)
    spread = index[:, None].expand_as(terms)
    top = empty.scatter_reduce(0, spread, terms.detach(), "amax")
    if maximise:
        # The first best term takes the whole gradient, as on the CPU.
        places = torch.arange(len(terms), device=terms.device)[:, None].expand_as(terms)
        places = places.masked_fill(terms.detach() < top[index], len(terms) - 1)
        first = torch.full_like(top, len(terms) - 1, dtype=torch.long)
        return terms.gather(0, first.scatter_reduce(0, spread, places, "amin"))
    shift = top.nan_to_num(neginf=0.0)
    shifted = terms - shift.index_select(0, index)
    sums = torch.zeros_like(top).index_add(0, index, shifted.exp())
    return (sums + top.isneginf()).log() + top


def _segments(starts: Ints) -> Ints:
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def _tensor(indices: Ints, device: torch.device) -> Tensor:
    # Kept for later calls, which may need gradients even if this one does not.
    with torch.inference_mode(False):
        return torch.from_numpy(indices.astype(np.int64)).to(device)


class LogSoftmax:
    """Normalises the columns of each variable, and lays them out as `[columns, batch]`."""

    def __init__(self, evaluation: Evaluation, device: torch.device) -> None:
        self.count = len(evaluation.circuit.column_starts) - 1
        self.variable = _tensor(_segments(evaluation.circuit.column_starts), device)

    def __call__(self, logits: Tensor, allowed: Tensor | None) -> Tensor:
        logits, variable = logits.T, self.variable
        top = logits.new_full((self.count, logits.shape[1]), -math.inf)
        top = top.scatter_reduce(0, variable[:, None].expand_as(logits), logits.detach(), "amax")
        top = top.index_select(0, variable)
        # Infinite logits share the weight; the finite ones beside them get none.
        limit = torch.where(logits.isposinf(), 0.0, -math.inf)
        shifted = torch.where(top.isinf(), limit, logits - top)
        totals = _log_sums(shifted, variable, self.count).nan_to_num(neginf=0.0)
        weights = shifted - totals.index_select(0, variable)
        return weights if allowed is None else weights.masked_fill(~allowed.T, -math.inf)


class Layers:
    """A circuit as index tensors on one device. Values are laid out `[slots, batch]`."""

    def __init__(self, evaluation: Evaluation, device: torch.device) -> None:
        self.circuit = circuit = evaluation.circuit
        self.device, self.maximise = device, evaluation.semiring is Semiring.MAX
        self.is_fuzzy = evaluation.semiring is Semiring.FUZZY
        self.log_weights = evaluation.derived(LogSoftmax, device)
        self.leaf_columns = self.tensor(circuit.leaf_columns)
        self.leaf_of_member = self.tensor(_segments(circuit.leaf_starts))
        self.roots = self.tensor(evaluation.slots)
        self.layers: list[_Layer] = []
        own_leaves = [
            self._add_layer(*bounds) for bounds in pairwise(circuit.level_starts.tolist())
        ]
        self.leaf_counts = list(map(len, own_leaves))
        self.own_leaves = self.tensor(np.concatenate([np.empty(0, np.int32), *own_leaves]))

    def tensor(self, indices: Ints) -> Tensor:
        return _tensor(indices, self.device)

    def _add_layer(self, low: int, high: int) -> Ints:
        circuit = self.circuit
        starts = circuit.edge_starts[low : high + 1]
        slots = np.stack([side[starts[0] : starts[-1]] for side in (circuit.left, circuit.right)])
        nodes = slots - circuit.first_node
        leaves = np.unique(slots[nodes < 0])
        level = np.searchsorted(circuit.level_starts, nodes, side="right") - 1
        sources = np.unique(level[nodes >= 0])
        sizes = circuit.level_starts[sources + 1] - circuit.level_starts[sources]
        shifts = np.append(
            len(leaves) + np.cumsum(sizes) - sizes - circuit.level_starts[sources], 0
        )
        among_nodes = nodes + shifts[np.searchsorted(sources, level)]
        left, right = np.where(nodes < 0, np.searchsorted(leaves, slots), among_nodes)
        indices = map(self.tensor, (left, right, _segments(starts)))
        self.layers.append(
            _Layer(sources.tolist(), next(indices), next(indices), next(indices), high - low)
        )
        return leaves

    def upward(self, weights: Tensor, for_mode: bool = False) -> tuple[Tensor, list[Tensor]]:
        """Return the values of the slots below the first node, and of each level."""
        members = weights.index_select(0, self.leaf_columns)
        leaves = _log_sums(members, self.leaf_of_member, len(self.circuit.leaf_variable), for_mode)
        one = weights.new_zeros(1, weights.shape[1])
        base = torch.cat([one - math.inf, one, leaves])
        levels: list[Tensor] = []
        own_leaves = base.index_select(0, self.own_leaves).split(self.leaf_counts)
        for layer, own in zip(self.layers, own_leaves, strict=False):
            if self.circuit.cyclic:
                return base, [self._fixed_point(layer, own)]
            inputs = torch.cat([own, *(levels[source] for source in layer.sources)])
            levels.append(self._level(layer, inputs, for_mode or self.maximise))
        return base, levels

    def _level(self, layer: _Layer, inputs: Tensor, maximise: bool) -> Tensor:
        products = inputs.index_select(0, layer.left) + inputs.index_select(0, layer.right)
        sums = _log_sums(products, layer.parent, layer.size, maximise)
        if not self.is_fuzzy:
            return sums
        pairs = torch.arange(layer.size, device=self.device) // 2
        return sums - _log_sums(sums, pairs, layer.size // 2).nan_to_num(neginf=0.0)[pairs]

    def _fixed_point(self, layer: _Layer, own: Tensor) -> Tensor:
        values = own.new_full((layer.size, own.shape[1]), -math.inf)
        for _ in range(layer.size + (1 if self.maximise else scalar.MAX_SWEEPS)):
            following = self._level(layer, torch.cat([own, values]), self.maximise)
            better = following > values + torch.finfo(own.dtype).eps
            if (following == math.inf).any() or following.isnan().any():
                break
            if not better.any():
                return values if self.maximise else following
            values = torch.where(better, following, values) if self.maximise else following
        raise _UnsettledError

    def at_roots(self, weights: Tensor, roots: Tensor) -> Tensor:
        base, levels = self.upward(weights)
        if self.circuit.smooth and levels:
            # All roots are ZERO or on the top level, so the rest need not be joined.
            below = self.circuit.first_node + int(self.circuit.level_starts[-2]) - 1
            return torch.cat([base[:1], levels[-1]]).gather(0, (roots.T - below).clamp(min=0)).T
        return torch.cat([base, *levels]).gather(0, roots.T).T

    @cached_property
    def choices(self) -> list[tuple[int, Tensor, Tensor, Tensor]]:
        """By level: its variable, each node's leaves and children, and each leaf's classes."""
        circuit, choices = self.circuit, []
        for low, high in pairwise(circuit.level_starts):
            starts = circuit.edge_starts[low : high + 1]
            edges = starts[:-1, None] + np.arange(np.diff(starts).max())
            real, edges = edges < starts[1:, None], edges.clip(max=starts[-1] - 1)
            variable = int(circuit.leaf_variable[circuit.left[starts[0]] - FIRST_LEAF])
            leaves, which = np.unique(circuit.left[edges], return_inverse=True)
            first, stop = circuit.column_starts[variable : variable + 2]
            classes = np.zeros((len(leaves), stop - first), np.int32)
            for row, leaf in enumerate(leaves - FIRST_LEAF):
                members = slice(*circuit.leaf_starts[leaf : leaf + 2])
                classes[row, circuit.leaf_columns[members] - first] = 1
            table = np.stack(
                [circuit.left[edges] * real, circuit.right[edges], which.reshape(edges.shape)]
            )
            nodes = np.array(circuit.first_node + low, np.int32)
            choices.append((variable, self.tensor(nodes), self.tensor(table), self.tensor(classes)))
        return choices
