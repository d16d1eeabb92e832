"""The log probability that a distribution has below and above a point, far into its tails."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributions
from torch.special import gammainc, gammaincc, log_ndtr

Tails = tuple[Tensor, Tensor]  # log P(X < x) and log P(X > x)
_LOG_HALF = math.log(0.5)
_STEP = 1e-5


def log_tails(distribution: Any, x: Tensor) -> Tails:
    """`x` is finite. `1 - cdf` soon rounds to 0, so the common families have formulas here."""
    kind = type(distribution)
    if kind is distributions.Normal:
        below, above = _normal(distribution, x[None])
        return below, above
    if kind is distributions.MixtureSameFamily:
        weights = distribution.mixture_distribution.logits
        below, above = log_tails(distribution.component_distribution, x[..., None])
        return _log_sum(below + weights), _log_sum(above + weights)
    if kind not in _FORMULAS and kind.cdf is distributions.TransformedDistribution.cdf:
        return _transformed(distribution.base_dist, distribution.transforms, x)
    try:
        support = distribution.support
    except NotImplementedError:
        support = None
    return _within(support, x, partial(_FORMULAS.get(kind, _from_cdf), distribution))


def log_sides(distribution: Any, x: Tensor) -> tuple[Tensor]:
    """Return both tails at the points `[1, ...]`, as `[2, ...]`."""
    if type(distribution) is distributions.Normal:
        return (_normal(distribution, x),)
    return (torch.cat(log_tails(distribution, x)),)


def log_difference(larger: Tensor, smaller: Tensor) -> Tensor:
    """Return log(exp(larger) - exp(smaller)), with no NaN in the gradient where that is -inf."""
    is_empty = larger <= smaller
    gap = (smaller - larger).masked_fill(is_empty, -1.0)
    return (larger + _log_rest(gap)).masked_fill(is_empty, -math.inf)


def _log_rest(log_chance: Tensor) -> Tensor:
    return (-log_chance.clamp(max=-torch.finfo(log_chance.dtype).tiny).expm1()).log()


def _log_sum(logs: Tensor) -> Tensor:
    is_empty = logs.isneginf().all(-1)
    return logs.masked_fill(is_empty[..., None], 0.0).logsumexp(-1).masked_fill(is_empty, -math.inf)


def _log(chance: Tensor) -> Tensor:
    return chance.clamp(min=torch.finfo(chance.dtype).tiny).log()


def _within(support: Any, x: Tensor, tails: Callable[[Tensor], Tails]) -> Tails:
    """Ask `tails` only about points inside the support."""
    low, high = getattr(support, "lower_bound", None), getattr(support, "upper_bound", None)
    if low is None and high is None:
        return tails(x)
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    low, high = (end + torch.zeros_like(x) for end in (low, high))
    inside = torch.where(
        low.isinf(), high - 1, torch.where(high.isinf(), low + 1, (low + high) / 2)
    )
    is_under, is_over = x <= low, x >= high
    below, above = tails(torch.where(is_under | is_over, inside.detach(), x))
    return (
        below.masked_fill(is_under, -math.inf).masked_fill(is_over, 0.0),
        above.masked_fill(is_over, -math.inf).masked_fill(is_under, 0.0),
    )


def _transformed(base: Any, transforms: Sequence[Any], x: Tensor) -> Tails:
    if not transforms:
        return log_tails(base, x)
    *earlier, last = transforms

    def tails(inside: Tensor) -> Tails:
        below, above = _transformed(base, earlier, last.inv(inside))
        rises = last.sign + torch.zeros_like(below) > 0
        return below.where(rises, above), above.where(rises, below)

    return _within(last.codomain, x, tails)


def _normal(distribution: Any, x: Tensor) -> Tensor:
    """Both tails take one operation, since each costs more to call than to run."""
    z = (x - distribution.loc) / distribution.scale
    both: Tensor = log_ndtr(torch.cat([z, -z]))
    return both


def _from_cdf(distribution: Any, x: Tensor) -> Tails:
    below = distribution.cdf(x)
    return _log(below), _log(1 - below)


def _exponential(distribution: Any, x: Tensor) -> Tails:
    above = -distribution.rate * x
    return _log_rest(above), above


def _laplace(distribution: Any, x: Tensor) -> Tails:
    z = (x - distribution.loc) / distribution.scale
    is_low = z < 0
    far = _LOG_HALF + z.where(is_low, -z)  # `abs` has no slope at 0
    return far.where(is_low, _log_rest(far)), _log_rest(far).where(is_low, far)


def _gumbel(distribution: Any, x: Tensor) -> Tails:
    z = (x - distribution.loc) / distribution.scale
    below = -(-z).clamp(max=80).exp()
    return below, torch.where(z > 30, -z, _log_rest(below))


def _half_normal(distribution: Any, x: Tensor) -> Tails:
    z = x / distribution.scale
    return _log((z / math.sqrt(2)).erf()), log_ndtr(-z) - _LOG_HALF


def _gamma(distribution: Any, x: Tensor) -> Tails:
    """PyTorch has no derivative by the concentration, so a central difference stands in for it."""
    shape, scaled = distribution.concentration.to(x.dtype), distribution.rate * x
    fixed, step = shape.detach(), _STEP if x.dtype == torch.float64 else math.sqrt(_STEP)

    def tail(share: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        lower, upper = (_log(share(fixed * (1 + by), scaled.detach())) for by in (-step, step))
        slope: Tensor = (shape - fixed) * (upper - lower) / (2 * step * fixed)
        return _log(share(fixed, scaled)) + slope

    return tail(gammainc), tail(gammaincc)


_FORMULAS: dict[type, Callable[[Any, Tensor], Tails]] = {
    distributions.Exponential: _exponential,
    distributions.Laplace: _laplace,
    distributions.Gumbel: _gumbel,
    distributions.HalfNormal: _half_normal,
    distributions.Gamma: _gamma,
    distributions.Chi2: _gamma,
}
