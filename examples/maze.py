"""Each edge of a grid is a handwritten digit, open if it is even. The label is "connected".

With MNIST the grid is 8 by 8, which no circuit holds. Usage: maze.py [mnist.npz [ws-nesyl]]
"""

import sys
import warnings
from pathlib import Path

import torch
from common import Handwriting, rules, share, train
from torch import Tensor

from ruleengine.neural import Answers, Exact, Reasoner, WSNeSyL


def main(
    mnist: Path | None = None,
    method: str = "sample",
    side: int = 4,
    steps: int = 400,
    grids: int = 200,
) -> dict[str, float]:
    handwritten = Handwriting(mnist)
    network = handwritten.network(1)
    reasoner = Reasoner(rules("paths.rules"), inference="sample", draws=64 * side**2)
    referee = Reasoner(rules("paths.rules"), inference="sample", draws=1)

    def as_inputs(edges: Tensor) -> dict[str, Tensor]:
        return {"across": edges[:, 0], "down": edges[:, 1].mT}

    def batch(count: int, held_out: bool) -> tuple[Answers, Tensor]:
        """As many of the grids are connected as are not."""
        is_open = torch.rand(4 * count + 100, 2, side, side - 1) < 0.6
        y = torch.tensor(referee(**as_inputs(is_open.float().logit())).predict())
        kept = torch.cat([rows.nonzero()[: count // 2, 0] for rows in (y, ~y)])
        digits = 2 * torch.randint(5, is_open[kept].shape) + ~is_open[kept]
        logits = network(handwritten(digits.flatten(), held_out)).view(digits.shape)
        return reasoner(**as_inputs(logits)), y[kept]

    loss = WSNeSyL() if method == "ws-nesyl" else Exact()
    with warnings.catch_warnings():
        # A network that is sure and wrong leaves a label without a draw now and then.
        warnings.filterwarnings("ignore", "no draw derives|back search found no")
        train(network.parameters(), lambda: loss(*batch(32, held_out=False)), steps, anneal=True)
    network.eval()
    with torch.no_grad():
        answers, y = batch(grids, held_out=True)
    return {"grids right": share(torch.tensor(answers.predict()) == y)}


if __name__ == "__main__":
    torch.manual_seed(0)
    print(
        main(Path(sys.argv[1]), *sys.argv[2:3], side=8, steps=500, grids=1000)
        if sys.argv[1:]
        else main()
    )
