"""The programs that are timed, each with a batch of random logits and derivable labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

import ruleengine
from ruleengine.neural import Reasoner

RULES = Path(__file__).parent / "rules"


@dataclass
class Problem:
    name: str
    size: int
    reasoner: Reasoner
    inputs: dict[str, torch.Tensor]
    y: list[Any]
    output: str | None = None

    @property
    def logits(self) -> list[torch.Tensor]:
        return [tensor for tensor in self.inputs.values() if tensor.requires_grad]

    def ours(self) -> torch.Tensor:
        return self.reasoner(**self.inputs).log_prob(self.y)

    def on_backend(self, backend: str) -> "Problem":
        reasoner = Reasoner(
            ruleengine.load(source_of(self.name)), output=self.output, backend=backend
        )
        return replace(self, reasoner=reasoner)

    def step(self, log_prob: Callable[[], torch.Tensor]) -> tuple[torch.Tensor, ...]:
        """Logits in, gradients out."""
        return torch.autograd.grad(log_prob().sum(), self.logits)


def source_of(name: str) -> str | Path:
    return next(RULES.glob(f"{name}.*"), f"arithmetic/{name}")


def random_inputs(name: str, size: int, batch: int) -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    shapes = {
        "addition": {"digit": (2, 10)},
        "digits": {"digit": (2 * size, 10)},
        "chain": {"hop": (size, 8)},
        "steps": {"hop": (size, 8), "step": (size - 1, 10)},
        "formula": {"symbol": (size, 13)},
        "long_addition": {"left": (size, 10), "right": (size, 10)},
    }
    inputs = {
        n: torch.randn(batch, *shape, requires_grad=True) for n, shape in shapes[name].items()
    }
    if name == "long_addition":
        sums = torch.nn.functional.pad(torch.randint(10, (2, batch, size)).sum(0), [0, 1])
        for place in range(size):
            sums[:, place + 1] += sums[:, place] // 10
        inputs["total"] = sums % 10
    return inputs


def problem(name: str, size: int, batch: int = 64) -> Problem:
    """Labels are drawn as random inputs would give them, so common answers are common."""
    numbers = list(range(size)), list(range(size, 2 * size))
    output = "addition({}, {}, Sum)".format(*numbers) if name == "digits" else None
    reasoner = Reasoner(ruleengine.load(source_of(name)), output=output)
    inputs = random_inputs(name, size, batch)
    if name == "long_addition":
        return Problem(name, size, reasoner, inputs, [True] * batch)
    answers = reasoner(**{key: torch.zeros_like(tensor[:1]) for key, tensor in inputs.items()})
    drawn = torch.multinomial(answers.log_probs[0].softmax(0), batch, replacement=True)
    return Problem(name, size, reasoner, inputs, [answers.values[place] for place in drawn], output)
