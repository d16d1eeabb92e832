"""Asks the rules, before any training, which labels a table's rows could have."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ... import Error
from ..._engine.plugin import INFERENCES, UNDERIVABLE, Gives, did_you_mean, show
from .._answers import Answers
from .._reasoner import Reasoner
from .._training.task import Example, Task
from .cells import Cells
from .network import CellNetworks, laid_out
from .sheet import Sample, Sheet

_CHECKED_AT_ONCE = 256


class LabelChecker:
    """It gives the rules even odds for every reading of each cell.

    Attributes:
        answers: Those that samples of the table's lengths can have.
    """

    def __init__(self, task: Task, sheet: Sheet, cells: Mapping[str, Cells]) -> None:
        self.sheet, self.cells = sheet, cells
        self.is_exact = INFERENCES[task.inference].gives is Gives.EXACT
        self.reasoner = Reasoner(
            task.knowledge_base(), inference=task.inference, draws=task.draws, limits=task.limits
        )
        self.shapes = CellNetworks(sheet.inputs, cells, lambda *_: nn.Identity()).shapes
        by_lengths = {tuple(map(len, x.cells.values())): x for x in sheet.samples}
        if not by_lengths:
            sheet.raise_problems()
        asked = self._asked(list(by_lengths.values()))
        self.answers = asked.values
        self.is_grounded = all(group.inference.is_grounded for group in asked._batch.groups)

    def check(self, examples: Sequence[Example]) -> None:
        """Note a problem for each row that no reading of its cells gives its label."""
        if not self.is_grounded:  # then only the answers that were drawn are known
            return
        for low in range(0, len(examples), _CHECKED_AT_ONCE):
            self._check(examples[low : low + _CHECKED_AT_ONCE])

    def _check(self, examples: Sequence[Example]) -> None:
        answers = self._asked([example.x for example in examples])
        derivable = self._derivable(answers, [example.y for example in examples])
        for example, fits in zip(examples, derivable, strict=True):
            if not fits:
                names = [value for value in answers.values if isinstance(value, str)]
                cause = (
                    f"the rules cannot derive the answer {show(example.y)} from this row's cells"
                )
                self.sheet.add_problem(example.x.line, cause + did_you_mean(str(example.y), names))

    def _derivable(self, answers: Answers, ys: list[Any]) -> list[bool]:
        try:
            numbers = answers._batch.sized_for(ys).numbers(ys)
        except Error:  # some label is of a kind that no answer has
            known = set(answers.values)
            return [y in known or isinstance(y, float) for y in ys]
        fits = answers.given(ys).feasible if self.is_exact else numbers != UNDERIVABLE
        return list(fits.tolist())

    def _asked(self, samples: Sequence[Sample]) -> Answers:
        rows = {name: [self._blank(name, x) for x in samples] for name in self.sheet.inputs}
        answers: Answers = self.reasoner(**laid_out(self.sheet.inputs, self.cells, rows))
        return answers

    def _blank(self, name: str, sample: Sample) -> Tensor:
        cells = sample.cells[name]
        if name in self.shapes:
            return torch.zeros(len(cells), *self.shapes[name])
        return torch.tensor(cells)
