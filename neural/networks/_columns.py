"""The default network for a row of numbers, categories, texts and pictures."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

PART_WIDTH = 32
_HIDDEN, _DROPOUT = 256, 0.2


class ColumnReader(nn.Module):
    """A linear model and a perceptron, added together, on a row's features.

    Args:
        features: Their number. Each should be scaled to lie near 0.
        outputs: The number of logits.
        readers: A network for each further column, such as one of texts. Each gives 32 numbers.
    """

    __module__ = "ruleengine.neural.networks"

    def __init__(self, features: int, outputs: int, readers: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.readers = nn.ModuleList(readers)
        width = 1 + features + PART_WIDTH * len(readers)
        self.linear = nn.Linear(width, outputs)
        self.perceptron = nn.Sequential(
            nn.Linear(width, _HIDDEN),
            nn.SiLU(),
            nn.Dropout(_DROPOUT),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.SiLU(),
            nn.Dropout(_DROPOUT),
            nn.Linear(_HIDDEN, outputs),
        )

    def forward(self, features: Tensor, *parts: tuple[Sequence[int], Any]) -> Tensor:
        """Take `[n, features]` and, for each reader, the rows that have a cell, and those cells."""
        # The constant keeps the layers from being empty where no column tells anything.
        columns = [nn.functional.pad(features, [0, 1], value=1.0)]
        for reader, (rows, cells) in zip(self.readers, parts, strict=True):
            read = features.new_zeros(len(features), PART_WIDTH)
            if rows:
                read = read.index_add(0, torch.tensor(rows).to(read.device), reader(cells))
            columns.append(read)
        whole = torch.cat(columns, 1)
        logits: Tensor = self.linear(whole) + self.perceptron(whole)
        return logits
