"""Writes a table again, with a trained run's answers beside its rows."""

import csv
import io
import re
from typing import Any

import torch

from ..._engine.plugin import header_key, show
from .._training.learners import Learner
from .task import TableTask

_ADDED, _ROWS_AT_ONCE = ["predicted", "probability"], 128
_NUMBER = re.compile(r"[-+]?[0-9]+([.,/][0-9]+)?([eE][-+]?[0-9]+)?")


@torch.no_grad()
def answered_table(task: TableTask, learner: Learner) -> str:
    sheet, file = task.sheet, io.StringIO()
    task.check_files()
    sheet.raise_problems()
    kept = [n for n, cell in enumerate(sheet.table.header) if header_key(cell) not in _ADDED]
    writer = csv.writer(file, delimiter=sheet.table.separator, lineterminator="\n")
    writer.writerow([*(_as_text(sheet.table.header[n]) for n in kept), *_ADDED])
    for low in range(0, len(sheet.samples), _ROWS_AT_ONCE):
        some = slice(low, low + _ROWS_AT_ONCE)
        answers = learner.reasoner(**task.inputs(learner.eval().network, sheet.samples[some]))
        predicted = answers.predict() * (1 if sheet.inputs else len(sheet.samples[some]))
        chances = answers.log_prob(predicted).exp().tolist()
        for row, answer, chance in zip(sheet.rows[some], predicted, chances, strict=True):
            added = ["", ""] if answer is None else [_spelt(answer), f"{chance:.4f}"]
            writer.writerow(map(_as_text, [*(row[n] for n in kept), *added]))
    return file.getvalue()


def _spelt(answer: Any) -> str:
    return (
        answer
        if isinstance(answer, str)
        else str(answer).lower()
        if isinstance(answer, bool)
        else show(answer)
    )


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that begins with one of these, unless a quote comes first."""
    is_formula = cell.startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
