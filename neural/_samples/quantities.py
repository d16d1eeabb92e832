"""Real numbers on a table: the normal distribution that a network gives, and measured values."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn.utils.rnn import pad_sequence

_LEAST_SPREAD = 1e-3  # in units of the data's own
_QUARTILES_APART = 1.349  # in spreads of a normal distribution


class NormalHead(nn.Module):
    """Turns two outputs near 0 into a mean and a spread on the scale of the data."""

    centre: Tensor
    unit: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(()))
        self.register_buffer("unit", torch.ones(()))

    def fit(self, *choices: Iterable[float]) -> None:
        """Take the scale from the first of these that has two values, or else from one value."""
        found = [torch.tensor([x for x in own if math.isfinite(x)]).double() for own in choices]
        for values in sorted(filter(len, found), key=lambda own: len(own.unique()) < 2)[:1]:
            low, middle, high = values.quantile(values.new_tensor([0.25, 0.5, 0.75])).tolist()
            spreads = (high - low) / _QUARTILES_APART, values.std(correction=0).item(), abs(middle)
            self.centre.fill_(middle)
            self.unit.fill_(next(filter(None, spreads), 1.0))

    def forward(self, outputs: Tensor) -> Normal:
        mean, spread = outputs.unbind(-1)
        spread = self.unit * (_LEAST_SPREAD + nn.functional.softplus(spread))
        # The reasoner names the input whose network has diverged.
        return Normal(self.centre + self.unit * mean, spread, validate_args=False)


def measurement_losses(read: Normal, rows: Sequence[Sequence[float]]) -> Tensor:
    """Return each row's negative log density of its values. One that is NaN is not measured."""
    mean, spread = (own.reshape(len(rows), -1) for own in (read.loc, read.scale))
    values = pad_sequence([mean.new_tensor(own) for own in rows], True, math.nan)
    mean, spread = mean[:, : values.shape[1]], spread[:, : values.shape[1]]
    gaps = (values.nan_to_num() - mean).masked_fill(values.isnan(), 0.0) / spread
    return (gaps.square() / 2 + spread.log()).masked_fill(values.isnan(), 0.0).sum(1)
