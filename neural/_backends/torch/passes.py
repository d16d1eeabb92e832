"""The pass up a circuit and the pass down it, in place in one tensor and outside autograd."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...._ground.arrays import Ints
from ..host import kept_on
from .operations import Operations


class PassStep(NamedTuple):
    factors: Sequence[Tensor]  # the rows of each term's one or two factors
    terms: int
    results: int

    @property
    def is_product(self) -> bool:
        """With one term there is nothing to add up, and so there are no shares."""
        return self.terms == 1

    @classmethod
    def of(cls, rows: Ints, device: torch.device) -> "PassStep":
        return cls([kept_on(factor.ravel(), device) for factor in rows], *rows.shape[1:])


class Route(NamedTuple):
    """With roots `[n, samples]`, all samples take the steps side by side. With roots `[samples]`,
    each has its own part of them."""

    steps: Sequence[PassStep]
    roots: Tensor

    def upward(
        self, weights: Tensor, operations: Operations, keep: bool
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the roots' values and, if they are to be kept, each step's shares."""
        results = [step.results for step in self.steps]
        if self.roots.dim() == 2:
            values = torch.constant_pad_nd(weights, (0, 0, 2, sum(results)), -math.inf)
        else:
            weights = weights.flatten()
            values = torch.constant_pad_nd(weights, (2, sum(results)), -math.inf)
        _, one, _, *blocks = values.split_with_sizes([1, 1, weights.shape[0], *results])
        one.zero_()
        kept = []
        for step, block in zip(self.steps, blocks, strict=True):
            terms = values.index_select(0, step.factors[0])
            if step.is_product:
                torch.add(terms, values.index_select(0, step.factors[1]), out=block)
                continue
            if len(step.factors) == 2:
                terms.add_(values.index_select(0, step.factors[1]))
            add = operations.for_step(len(step.factors)).with_shares
            assert add
            shares = add(terms.view(step.terms, *block.shape), block)
            if keep:
                kept.append(shares)
        return values.gather(0, self.roots), kept

    def downward(self, seeds: Tensor, shares: Sequence[Tensor], columns: int) -> Tensor:
        """Send each root's seed down by the shares, and return what reaches each column."""
        samples, results = seeds.shape[-1], [step.results for step in self.steps]
        is_shared = self.roots.dim() == 2
        sizes = [2, columns if is_shared else columns * samples, *results]
        others = (samples,) if is_shared else ()
        flows = seeds.new_zeros((sum(sizes), *others)).scatter_add_(0, self.roots, seeds)
        _, arrived, *blocks = flows.split_with_sizes(sizes)
        remaining = list(shares)
        for step, block in zip(self.steps[::-1], blocks[::-1], strict=True):
            parts = block.clone() if step.is_product else remaining.pop() * block
            parts = parts.view(step.terms * step.results, *others)
            # On a vector, the second is the faster.
            add = flows.index_add_ if is_shared else flows.scatter_add_
            for rows in step.factors:
                add(0, rows, parts)
        return arrived if is_shared else arrived.view(columns, samples)
