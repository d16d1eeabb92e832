"""Learns to read a Sudoku's handwritten clues from the solution's other cells, then solves boards.

Solving needs the `solve` extra. Usage: sudoku9.py [mnist.npz]
"""

import random
import statistics
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import torch
from common import Handwriting, rules, share, train
from torch import Tensor

from ruleengine.neural import Exact, Reasoner

CLUES = 36
_UNITS = [(n // 9, 9 + n % 9, 18 + n // 27 * 3 + n % 9 // 3) for n in range(81)]
_PEERS = [[m for m in range(81) if set(_UNITS[m]) & set(_UNITS[n])] for n in range(81)]


def solutions(board: list[int], dice: random.Random) -> Iterator[list[int]]:
    """Backtrack over the empty cells, which are -1. This makes the data, and shares no rules."""
    options = {n: set(range(9)) - {board[m] for m in _PEERS[n]} for n in range(81) if board[n] < 0}
    if not options:
        yield board
        return
    cell = min(options, key=lambda n: len(options[n]))
    for digit in dice.sample(sorted(options[cell]), len(options[cell])):
        yield from solutions([*board[:cell], digit, *board[cell + 1 :]], dice)


def puzzles(count: int, dice: random.Random) -> tuple[Tensor, Tensor]:
    """Return solved boards `[count, 9, 9]`, and which cells are clues. Each has one solution."""
    solved, clues = [], []
    for _ in range(count):
        solved.append(board := next(solutions([-1] * 81, dice)))
        for cell in dice.sample(range(81), 81):
            fewer = [*board[:cell], -1, *board[cell + 1 :]]
            if 81 - board.count(-1) > CLUES and len([*islice(solutions(fewer, dice), 2)]) == 1:
                board = fewer
        clues.append([digit >= 0 for digit in board])
    return torch.tensor(solved).view(-1, 9, 9), torch.tensor(clues).view(-1, 9, 9)


def main(mnist: Path | None = None, steps: int = 250, boards: int = 10) -> dict[str, float]:
    handwritten, dice = Handwriting(mnist), random.Random(int(torch.randint(10**9, ())))
    network, reasoner = handwritten.network(9), Reasoner(rules("sudoku9.rules"), inference="fuzzy")

    def read(solved: Tensor, is_clue: Tensor, held_out: bool) -> Tensor:
        logits = torch.zeros(*solved.shape, 9)
        logits[is_clue] = network(handwritten(solved[is_clue] + 1, held_out))
        return logits

    def loss() -> Tensor:
        rows = torch.randint(boards, (8,))
        solved, is_clue = training[0][rows], training[1][rows]
        others = solved.masked_fill(is_clue, -100)
        return Exact()(reasoner(cell=read(solved, is_clue, False), observed={"cell": others}))

    training = puzzles(boards, dice)
    train(network.parameters(), loss, steps, anneal=True)
    network.eval()
    solved, is_clue = puzzles(boards, dice)
    found, seconds = [], []
    for logits in read(solved, is_clue, True).detach().split(1):
        started = time.perf_counter()
        found.append(reasoner(cell=logits).given().mode()["cell"])
        seconds.append(time.perf_counter() - started)
    print(f"seconds a board: median {statistics.median(seconds):.2f}, most {max(seconds):.2f}")
    return {"boards wholly right": share((torch.cat(found) == solved).flatten(1).all(1))}


if __name__ == "__main__":
    torch.manual_seed(0)
    print(main(Path(sys.argv[1]), steps=3000, boards=500) if sys.argv[1:] else main())
