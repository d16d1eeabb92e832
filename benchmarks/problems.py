"""The programs that are timed, each with a batch of random logits and derivable labels."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

import ruleengine
from ruleengine.neural import Answers, Reasoner

RULES = Path(__file__).parent / "rules"


class Case(NamedTuple):
    name: str
    size: int
    batch: int = 64
    shortest: int | None = None  # with this, the call has `lengths` from here up to `size`

    @property
    def label(self) -> str:
        if self.name in ("addition", "noisy_addition"):
            return self.name
        sizes = (
            self.size if self.shortest in (None, self.size) else f"{self.shortest} to {self.size}"
        )
        return f"{self.name} {sizes}"


@dataclass
class Problem:
    case: Case
    reasoner: Reasoner
    inputs: dict[str, torch.Tensor]
    lengths: dict[str, torch.Tensor] | None
    y: list[Any]

    def __post_init__(self) -> None:
        tensors = [*self.inputs.values(), *self.reasoner.parameters()]
        self.logits = [tensor for tensor in tensors if tensor.requires_grad]

    @property
    def form(self) -> str:
        """What the call has, beyond one tensor of logits."""
        features = {
            "`lengths`": self.lengths is not None,
            "several inputs": len(self.inputs) > 1,
            "`given`": any(not tensor.is_floating_point() for tensor in self.inputs.values()),
            "a learnable weight": bool(list(self.reasoner.parameters())),
        }
        return ", ".join(name for name, has in features.items() if has)

    def answers(self) -> Answers:
        return self.reasoner(**self.inputs, lengths=self.lengths)

    def ours(self) -> torch.Tensor:
        return self.reasoner(**self.inputs, lengths=self.lengths).log_prob(self.y)

    def step(self, log_prob: Callable[[], torch.Tensor]) -> tuple[torch.Tensor, ...]:
        """Logits in, gradients out."""
        gradients = torch.autograd.grad(log_prob().sum(), self.logits)
        if gradients[0].is_cuda:
            torch.cuda.synchronize()
        return gradients


def source_of(name: str) -> str | Path:
    return next(RULES.glob(f"{name}.*"), f"arithmetic/{name}")


def random_inputs(name: str, size: int, batch: int, device: str = "cpu") -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    shapes = {
        "addition": {"digit": (2, 10)},
        "noisy_addition": {"digit": (2, 10)},
        "total": {"digit": (size, 10)},
        "digits": {"digit": (2 * size, 10)},
        "chain": {"hop": (size, 8)},
        "steps": {"hop": (size, 8), "step": (size - 1, 10)},
        "formula": {"symbol": (size, 13)},
        "long_addition": {"left": (size, 10), "right": (size, 10)},
    }
    inputs = {
        key: torch.randn(batch, *shape).to(device).requires_grad_()
        for key, shape in shapes[name].items()
    }
    if name == "long_addition":
        sums = torch.nn.functional.pad(torch.randint(10, (2, batch, size)).sum(0), [0, 1])
        for place in range(size):
            sums[:, place + 1] += sums[:, place] // 10
        inputs["total"] = (sums % 10).to(device)
    return inputs


def problem(case: Case, backend: str = "auto", device: str = "cpu") -> Problem:
    """Labels are drawn as random inputs would give them, so common answers are common."""
    name, size, batch, shortest = case
    numbers = list(range(size)), list(range(size, 2 * size))
    output = "addition({}, {}, Sum)".format(*numbers) if name == "digits" else None
    reasoner = Reasoner(ruleengine.load(source_of(name)), output=output, backend=backend).to(device)
    inputs = random_inputs(name, size, batch, device)
    if name == "long_addition":
        return Problem(case, reasoner, inputs, None, [True] * batch)
    sizes = torch.arange(shortest or size, size + 1, 2 if name == "formula" else 1)
    picks = torch.randint(len(sizes), (batch,))
    blank = {
        key: torch.zeros_like(x[:1]).repeat_interleave(len(sizes), 0) for key, x in inputs.items()
    }
    answers = reasoner(**blank, lengths=dict.fromkeys(inputs, sizes) if shortest else None)
    chances = answers.log_probs.detach().cpu().double().softmax(1)[picks]
    y = [answers.values[place] for place in torch.multinomial(chances, 1)[:, 0]]
    return Problem(
        case, reasoner, inputs, dict.fromkeys(inputs, sizes[picks]) if shortest else None, y
    )
