"""The semirings' operations on tensors of log values. The terms of a sum are on the first axis."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ...._engine.plugin import Semiring


class Sums(NamedTuple):
    values: Tensor
    odds: Tensor  # each term's share of its sum is its odds over the total
    totals: Tensor


Add = Callable[[Tensor], Sums]


def exp_(logs: Tensor) -> Tensor:
    """On the CPU, `exp` is many times slower than this wherever it underflows."""
    return logs.mul_(1 / math.log(2)).exp2_()


def log_sum(terms: Tensor) -> Sums:
    """It overwrites the terms. Where all are -inf, so is the sum, with no gradient."""
    top = terms.detach().amax(0)
    odds = exp_(terms.sub_(top.clamp_min(torch.finfo(terms.dtype).min)))
    totals = odds.sum(0).clamp_min(1.0)
    return Sums(totals.log().add_(top), odds, totals)


def log_max(terms: Tensor) -> Sums:
    """The first best term has the whole share, as in the kernels."""
    is_best = terms.detach() == terms.detach().amax(0)
    ranks = torch.arange(len(terms), 0, -1, dtype=terms.dtype, device=terms.device)
    ranks = ranks.view(-1, *[1] * (terms.dim() - 1))
    is_first = ranks == (is_best * ranks).amax(0)
    return Sums(terms.where(is_first, 0.0).sum(0), is_first, terms.new_ones(()))


def _log_sum_in_pairs(terms: Tensor) -> Sums:
    values, odds, totals = log_sum(terms)
    pairs = values.unflatten(0, (len(values) // 2, 2))
    scales = log_sum(pairs.movedim(1, 0).clone()).values.nan_to_num(neginf=0.0)
    return Sums((pairs - scales[:, None]).flatten(0, 1), odds, totals)


class Operations(NamedTuple):
    add_classes: Add  # in a leaf
    add_edges: Add  # in a node
    has_own_backward: bool = True  # the shares alone give the derivatives

    @property
    def picks(self) -> bool:
        """Whether a node takes one of its edges, and does not add them."""
        return self.add_edges is log_max


OPERATIONS = {
    Semiring.SUM: Operations(log_sum, log_sum),
    Semiring.MAX: Operations(log_sum, log_max),
    Semiring.FUZZY: Operations(log_sum, _log_sum_in_pairs, has_own_backward=False),
}
BEST_WORLD = Operations(log_max, log_max)
