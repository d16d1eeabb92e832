"""The recurrent cell of the papers' decoders for text."""

import math

import torch
from torch import Tensor, nn

HIDDEN = 96

State = tuple[Tensor, Tensor]


class AttendingCell(nn.Module):
    """An LSTM that attends to the words at each step."""

    def __init__(self, fed: int) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(fed, HIDDEN)
        self.query = nn.Linear(HIDDEN, HIDDEN)
        self.merge = nn.Linear(2 * HIDDEN, HIDDEN)

    def forward(
        self, fed: Tensor, state: State | None, memory: Tensor, prior: Tensor
    ) -> tuple[Tensor, State, Tensor]:
        """Take `[batch, draws, fed]`; return the output, the state and each word's score.

        `prior` is added to the scores, and is -inf where the text is padded.
        """
        hidden, cell = self.cell(fed.flatten(0, 1), state)
        own = hidden.unflatten(0, fed.shape[:2])
        scores = self.query(own) @ memory.mT + prior[:, None]
        output = self.merge(torch.cat([own, scores.softmax(-1) @ memory], -1)).relu()
        return output, (hidden, cell), scores


def without_padding(sentence: Tensor) -> Tensor:
    """Return the prior that allows every word, given the number of each one's sentence."""
    return torch.where(sentence < 0, -math.inf, 0.0)
