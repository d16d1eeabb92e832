"""A user's own function and network."""

from torch import nn


def twice(number):
    return 2 * number


def network(logits):
    return nn.Sequential(nn.LazyLinear(4), nn.Tanh(), nn.Linear(4, logits))
