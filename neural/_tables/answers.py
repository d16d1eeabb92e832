"""Writes a table again, with a trained run's answers beside its rows."""

import csv
import gzip
import io
import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import torch

from ... import Error
from ..._engine.plugin import replacing, show
from .._training.learners import Learner
from .task import TableTask

_ROWS_AT_ONCE = 128
_NUMBER = re.compile(r"[-+]?[0-9]+([.,/][0-9]+)?([eE][-+]?[0-9]+)?")
_NOT_TEXT = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet")


def write_answers(task: TableTask, learner: Learner, out: Path | None) -> None:
    """Write to standard output if there is no `out`."""
    sheet, separator = task.sheet, _separator(task, out)
    task.check_files()
    sheet.raise_problems()
    added = _unused_names(["predicted", learner.certainty], sheet.columns.keys)
    written = sheet.table.as_written()
    text = _line([*written[sheet.table.last_skipped], *added], separator) + "".join(
        _line([*written[sample.line], *answer], separator)
        for sample, answer in zip(sheet.samples, _answers(task, learner), strict=True)
    )
    if out is None:
        print(text, end="")
        return
    data = text.encode()
    with replacing(out) as file:
        file.write(gzip.compress(data) if out.suffix.lower() == ".gz" else data)


def _separator(task: TableTask, out: Path | None) -> str:
    """Keep the table's own, unless the name of the new file says otherwise."""
    table = task.sheet.table
    own = table.separator if table.separator and len(table.header) > 1 else ","
    ending = Path(out.name.lower().removesuffix(".gz")).suffix if out else ""
    if ending in _NOT_TEXT:
        raise Error(f"--out {out}: the answers are written as text; name a .csv or .tsv file")
    if ending == ".tsv":
        return "\t"
    return "," if ending == ".csv" and own == "\t" else own


def _unused_names(names: list[str], taken: Sequence[str]) -> list[str]:
    """If the table has one of these columns already, all of them get a number."""
    if set(names).isdisjoint(taken):
        return names
    numbered = ([f"{name}_{number}" for name in names] for number in count(2))
    return next(each for each in numbered if set(each).isdisjoint(taken))


@torch.no_grad()
def _answers(task: TableTask, learner: Learner) -> Iterator[list[str]]:
    samples = task.sheet.samples
    for low in range(0, len(samples), _ROWS_AT_ONCE):
        some = samples[low : low + _ROWS_AT_ONCE]
        answers = learner.reasoner(**task.inputs(learner.eval().network, some))
        predicted = answers.predict()
        if not task.sheet.inputs:  # then all rows share one answer
            predicted *= len(some)
        for answer, chance in zip(
            predicted, answers.log_prob(predicted).exp().tolist(), strict=True
        ):
            yield ["", ""] if answer is None else [_spelt(answer), f"{chance:.4f}"]


def _spelt(answer: Any) -> str:
    if isinstance(answer, bool):
        return str(answer).lower()
    return answer if isinstance(answer, str) else show(answer)


def _line(cells: Sequence[str], separator: str) -> str:
    # The writer quotes a carriage return only if its own lines end with one.
    csv.writer(line := io.StringIO(), delimiter=separator).writerow(map(_as_text, cells))
    return line.getvalue().removesuffix("\r\n") + "\n"


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that begins with one of these, unless a quote comes first."""
    is_formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula and not _NUMBER.fullmatch(cell.strip()) else cell
