"""Handwritten formulas, labelled only with their value."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ruleengine import Error
from ruleengine.neural import BackSearch, Example, Task

from ..handwriting import DirectReader, read_symbols, symbol_reader
from .hwf import BOX, SIDE, STROKE, SYMBOLS, Written, load_hwf, pools


class FormulaTask(Task):
    """An `x` is the pictures of the symbols in reading order."""

    rules = "arithmetic/formula"
    epochs = 10
    curriculum: Sequence[int] = (1, 1, 3, 3, 3, 5)
    search = BackSearch(draws=100)
    distortion = 0.12
    lengths = range(1, 9, 2)

    def examples(self, data: Path | None) -> tuple[Sequence[Example], Sequence[Example]]:
        pictures, train, test = load_hwf(data)
        return as_examples(pictures, train), as_examples(pictures, test)

    def network(self) -> nn.Module:
        return symbol_reader(SIDE, self.distortion, len(SYMBOLS))

    def end_to_end_network(self, answers: int) -> nn.Module:
        return DirectReader(SIDE, self.distortion, answers)

    def inputs(self, network: nn.Module, xs: Sequence[Any]) -> dict[str, Any]:
        return {"symbol": network(xs), "lengths": {"symbol": list(map(len, xs))}}

    def read(self, arguments: Sequence[str]) -> Tensor:
        if len(arguments) not in self.lengths:
            raise Error(
                f"expected an odd number of pictures from {self.lengths[0]} to {self.lengths[-1]}, "
                f"digits and operators in turn, got {len(arguments)}"
            )
        return read_symbols(arguments, SIDE, BOX, STROKE)


def as_examples(pictures: Tensor, formulas: list[Written]) -> list[Example]:
    return [
        Example(pictures[f.rows], f.value, len(f.rows), {"symbol": f.symbols}) for f in formulas
    ]


class DisjointFormula(FormulaTask):
    """The same formulas, rewritten so that training, validation and test share no picture."""

    def split_examples(self, data: Path | None) -> tuple[Sequence[Example], ...]:
        pictures, train, test = load_hwf(data)
        dice = random.Random(0)
        shuffled = [dice.sample(rows, len(rows)) for rows in pools(train + test)]
        if min(map(len, shuffled)) < 3:
            raise Error("a disjoint split needs three different pictures of each symbol at least")

        def dealt(pool: list[list[int]], share: float) -> tuple[list[list[int]], list[list[int]]]:
            cuts = [int(len(rows) * share) for rows in pool]
            pairs = list(zip(pool, cuts, strict=True))
            return [rows[:cut] for rows, cut in pairs], [rows[cut:] for rows, cut in pairs]

        def written(rows: list[list[int]], formulas: list[Written]) -> list[Example]:
            redrawn = [f._replace(rows=[dice.choice(rows[s]) for s in f.symbols]) for f in formulas]
            return as_examples(pictures, redrawn)

        seen, for_test = dealt(shuffled, 0.8)
        for_train, for_validation = dealt(seen, 0.9)
        train, held = dice.sample(train, len(train)), max(1, len(train) // 10)
        tested = written(for_test, test)
        return written(for_train, train[held:]), written(for_validation, train[:held]), tested


def formula(split: str = "official") -> Task:
    return DisjointFormula() if split == "disjoint" else FormulaTask()
