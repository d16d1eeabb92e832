"""The semirings' operations on tensors of log values. The terms of a sum are on the first axis."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ...._circuit.circuit import Semiring


class Addition(NamedTuple):
    in_the_graph: Callable[[Tensor], Tensor]
    # Writes the sums to its second argument, and returns each term's share of its sum.
    with_shares: Callable[[Tensor, Tensor], Tensor] | None


def _log_sum(terms: Tensor) -> Tensor:
    """Where all terms are -inf, so is the sum, with no gradient."""
    top = terms.detach().amax(0)
    gaps = terms - top.clamp_min(torch.finfo(terms.dtype).min)
    # On the CPU, `exp` is many times slower than `exp2` wherever it underflows.
    odds: Tensor = (gaps / math.log(2)).exp2()
    return torch.add(odds.sum(0).clamp_min(1.0).log(), top)


def _log_sum_with_shares(terms: Tensor, sums: Tensor) -> Tensor:
    """The largest term's share gives the sum. Where all terms are -inf, the shares are NaN."""
    shares = terms.softmax(0)
    torch.sub(terms.amax(0), shares.amax(0).log_(), out=sums).nan_to_num_(-math.inf, 0.0, -math.inf)
    return shares.nan_to_num_(0.0)


def _log_sum_in_pairs(terms: Tensor) -> Tensor:
    sums = _log_sum(terms)
    pairs: Tensor = sums.unflatten(0, (len(sums) // 2, 2))
    return (pairs - _log_sum(pairs.movedim(1, 0)).nan_to_num(neginf=0.0)[:, None]).flatten(0, 1)


def _is_first_best(terms: Tensor, top: Tensor) -> Tensor:
    """The first best term has the whole share, as in the kernels."""
    ranks = torch.arange(len(terms), 0, -1, dtype=terms.dtype, device=terms.device)
    ranks = ranks.view(-1, *[1] * top.dim())
    return ranks == ((terms == top) * ranks).amax(0)


def _maximum(terms: Tensor) -> Tensor:
    return terms.where(_is_first_best(terms, terms.detach().amax(0)), 0.0).sum(0)


def _maximum_with_shares(terms: Tensor, maxima: Tensor) -> Tensor:
    return _is_first_best(terms, torch.amax(terms, 0, out=maxima))


SUM, MAXIMUM = Addition(_log_sum, _log_sum_with_shares), Addition(_maximum, _maximum_with_shares)


class Operations(NamedTuple):
    classes: Addition  # in a leaf
    edges: Addition  # in a node

    def for_step(self, factors: int) -> Addition:
        return self.edges if factors == 2 else self.classes


OPERATIONS = {
    Semiring.SUM: Operations(SUM, SUM),
    Semiring.MAX: Operations(SUM, MAXIMUM),
    Semiring.FUZZY: Operations(SUM, Addition(_log_sum_in_pairs, None)),
}
BEST_WORLD = Operations(MAXIMUM, MAXIMUM)
