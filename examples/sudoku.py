"""Learns handwritten digits from solved Sudokus, in which only one cell in 10 is labelled."""

import torch
from common import handwritten, rules, share, small_network, train

from ruleengine.neural import Adapter, Exact, Reasoner


def main(steps: int = 150) -> dict[str, float]:
    kb = rules("sudoku.rules")
    reasoner, model = Reasoner(kb), Adapter(kb, "cell", small_network(4))

    def boards(count: int) -> torch.Tensor:
        return reasoner(cell=torch.zeros(1, 4, 4, 4)).given().sample(count)["cell"][:, 0]

    def loss() -> torch.Tensor:
        board = boards(32)
        known = board.masked_fill(torch.rand(board.shape) > 0.1, -100)
        return Exact()(reasoner(**model(handwritten(board + 1)), observed={"cell": known}))

    train(model.parameters(), loss, steps)
    board = boards(100)
    seen = model(handwritten(board + 1, held_out=True))
    return {
        "digits read right": share(seen["cell"].argmax(-1) == board),
        "with the rules": share(reasoner(**seen).given().mode()["cell"] == board),
    }


if __name__ == "__main__":
    print(main())
