"""The pass up a circuit and the pass down it, in place in one tensor and outside autograd."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...._engine.plugin import Ints
from ..host import kept_on
from .operations import Operations


class Step(NamedTuple):
    factors: Sequence[Tensor]  # the rows of each term's one or two factors
    terms: int
    results: int

    @classmethod
    def of(cls, rows: Ints, device: torch.device) -> "Step":
        return cls([kept_on(factor.ravel(), device) for factor in rows], *rows.shape[1:])


class Route(NamedTuple):
    """With roots `[n, samples]`, all samples take the steps side by side. With roots `[samples]`,
    each has its own part of them."""

    steps: Sequence[Step]
    roots: Tensor

    def _blocks(self, like: Tensor, columns: int, samples: int) -> tuple[list[int], Tensor]:
        """Return the rows that each constant, the weights and each step take, and room for all."""
        is_shared = self.roots.dim() == 2
        sizes = [1, 1, columns if is_shared else columns * samples]
        sizes += [step.results for step in self.steps]
        return sizes, like.new_empty((sum(sizes), samples) if is_shared else sum(sizes))

    def upward(
        self, weights: Tensor, operations: Operations, keep: bool
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the roots' values and, if they are to be kept, each step's odds and totals."""
        sizes, values = self._blocks(weights, *weights.shape)
        zero, one, columns, *blocks = values.split_with_sizes(sizes)
        zero.fill_(-math.inf)
        one.zero_()
        columns.copy_(weights if values.dim() == 2 else weights.flatten())
        shares = []
        for step, block in zip(self.steps, blocks, strict=True):
            terms, add = values.index_select(0, step.factors[0]), operations.add_classes
            if len(step.factors) == 2:
                terms, add = (
                    terms.add_(values.index_select(0, step.factors[1])),
                    operations.add_edges,
                )
            sums = add(terms.view(step.terms, *block.shape))
            block.copy_(sums.values)
            if keep:
                shares += [sums.odds, sums.totals]
        return values.gather(0, self.roots), shares

    def downward(self, seeds: Tensor, shares: Sequence[Tensor], columns: int) -> Tensor:
        """Send each root's seed down by the shares, and return what reaches each column."""
        samples = seeds.shape[-1]
        sizes, flows = self._blocks(seeds, columns, samples)
        _, _, arrived, *blocks = flows.zero_().split_with_sizes(sizes)
        flows.scatter_add_(0, self.roots, seeds)
        for place in reversed(range(len(blocks))):
            odds, totals = shares[2 * place : 2 * place + 2]
            step, parts = self.steps[place], odds * (blocks[place] / totals)
            parts = parts.view(step.terms * step.results, *flows.shape[1:])
            # On a vector, the first is the faster.
            add = flows.scatter_add_ if flows.dim() == 1 else flows.index_add_
            for rows in step.factors:
                add(0, rows, parts)
        return arrived if flows.dim() == 2 else arrived.view(columns, samples)
