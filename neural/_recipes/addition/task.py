"""Adding handwritten numbers, labelled only with their sum."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ruleengine import Error
from ruleengine.neural import Example, Learner, Method, Reasoner, Task

from ..files import beside
from ..handwriting import DirectReader, read_symbols, symbol_reader
from .mnist import Digits, load_mnist

_MAX_DIGITS = 500
_WARM_UP_EXAMPLES = 10_000


def addition(digits: int | None = None) -> Task:
    if digits is None:
        return SmallAddition()
    if digits > _MAX_DIGITS:
        raise Error(f"expected --digits of at most {_MAX_DIGITS}, got {digits}")
    return MnistAddition() if digits == 1 else LongAddition(digits)


class MnistAddition(Task):
    """An `x` is the pictures of both numbers in reading order."""

    rules = "arithmetic/addition"
    epochs = 12
    batch_size = 64
    digits, side, distortion = 1, 28, 0.12

    def examples(self, data: Path | None) -> tuple[Sequence[Example], Sequence[Example]]:
        train, test = load_mnist(data)
        return self._sums(train), self._sums(test)

    def _sums(self, digits: Digits, rounds: int = 1) -> list[Example]:
        """Deal the pictures into sums; each round uses every picture once at most."""
        (pictures, labels), size = digits, 2 * self.digits
        generator, examples = torch.Generator().manual_seed(0), []
        for _ in range(rounds):
            order = torch.randperm(len(labels), generator=generator)
            for hand in order[: len(order) // size * size].view(-1, size):
                written = labels[hand].tolist()
                text = "".join(map(str, written))
                total = int(text[: self.digits]) + int(text[self.digits :])
                examples.append(
                    Example(pictures[hand], total, self.digits, self._by_input(written))
                )
        return examples

    def _by_input(self, written: list[int]) -> dict[str, list[int]]:
        return {"digit": written}

    def network(self) -> nn.Module:
        return symbol_reader(self.side, self.distortion, 10)

    def end_to_end_network(self, answers: int) -> nn.Module:
        return DirectReader(self.side, self.distortion, answers)

    def inputs(self, network: nn.Module, xs: Sequence[Any]) -> dict[str, Any]:
        return {"digit": network(xs)}

    def read(self, arguments: Sequence[str]) -> Tensor:
        if len(arguments) != 2:
            raise Error(f"expected 2 pictures, one for each digit, got {len(arguments)}")
        return self._pictures(arguments)

    def _pictures(self, paths: Sequence[str]) -> Tensor:
        return read_symbols(paths, self.side, box=20, stroke=0.13, by_mass=True)


class SmallAddition(MnistAddition):
    """Uses the 1,797 digits of 8 by 8 pixels that ship in scikit-learn."""

    epochs = 8
    side, distortion = 8, 0.1

    def split_examples(self, data: Path | None) -> tuple[Sequence[Example], ...]:
        """Split the pictures before pairing them, since each is used in several sums."""
        from sklearn.datasets import load_digits

        digits = load_digits()
        pictures = torch.tensor(digits.images * 255 / 16).byte()
        labels = torch.tensor(digits.target)
        order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
        parts = zip(order.split([1290, 147, 360]), (10, 6, 6), strict=True)
        return tuple(self._sums((pictures[rows], labels[rows]), rounds) for rows, rounds in parts)

    def _pictures(self, paths: Sequence[str]) -> Tensor:
        return read_symbols(paths, self.side, box=8, stroke=0.2)


class _LeadingColumn(NamedTuple):
    pictures: Tensor


class LongAddition(MnistAddition):
    """The sums are too many to list, so the label goes in as the digits of the input `total`."""

    rules = beside(__file__, "long_addition.rules")
    shared_networks, shared_sources = (("left", "right"),), ()

    def __init__(self, digits: int) -> None:
        self.digits = digits
        self.batch_size = max(1, 64 // digits)

    def warm_up_passes(self, train: Sequence[Example]) -> list[tuple[Sequence[Example], int]]:
        """Begin with the leading digits of each sum.

        The other columns show sums only modulo 10, which reading every d as d + 5 also fits.
        """
        leading = [
            # The label's last digit is 4, since a column with that digit carries half the time.
            Example(_LeadingColumn(e.x[:: self.digits]), e.y // 10 ** (self.digits - 1) * 10 + 4)
            for e in train[:_WARM_UP_EXAMPLES]
        ]
        return [(leading, MnistAddition.batch_size)] * (_WARM_UP_EXAMPLES // len(leading))

    def _by_input(self, written: list[int]) -> dict[str, list[int]]:
        return {"left": written[: self.digits][::-1], "right": written[self.digits :][::-1]}

    def inputs(self, network: nn.Module, xs: Sequence[Any]) -> dict[str, Any]:
        if isinstance(xs[0], _LeadingColumn):
            # Flat logits stand for the column to the right, which may or may not carry.
            leading = network([x.pictures for x in xs])
            left, right = (nn.functional.pad(side, [0, 0, 0, 1]) for side in leading.chunk(2, 1))
        else:
            left, right = network(xs).chunk(2, 1)
        return {"left": left.flip(1), "right": right.flip(1)}

    def make_learner(self, method: str, plr: float) -> Learner | None:
        return None if Method.named(method).is_generative else _ColumnLearner(self, method, plr)

    def show(self, example: Example, name: str | None = None, position: int = 0) -> Any:
        left, right = example.x.chunk(2)
        return {"left": left, "right": right}[name][-1 - position] if name else None

    def read(self, arguments: Sequence[str]) -> Tensor:
        if len(arguments) % 2:
            raise Error("expected the pictures of two numbers of equal length, one for each digit")
        return self._pictures(arguments)


class _ColumnLearner(Learner):
    def labelled(self, inputs: dict[str, Any], ys: list[Any]) -> tuple[dict[str, Any], list[Any]]:
        places = inputs["left"].shape[1] + 1
        total = torch.tensor([list(map(int, f"{y:0{places}}"[::-1])) for y in ys])
        return inputs | {"total": total.to(inputs["left"].device)}, [True] * len(ys)

    def predictions(self, inputs: dict[str, Any]) -> list[Any]:
        return [total for (total,) in self._adder.decode(**inputs)]

    @cached_property
    def _adder(self) -> Reasoner:
        return Reasoner(self.task.knowledge_base(), output="sum/1", limits=self.task.limits)
