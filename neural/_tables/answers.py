"""Writes a table again, with a trained run's answers beside its rows."""

import gzip
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import torch

from ... import Error
from ..._engine.plugin import Table, header_key, replacing, show
from .._training.learners import Learner
from .csv_text import csv_line
from .sheet import Sample
from .task import TableTask

_ROWS_AT_ONCE = 128
_NOT_TEXT = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet")


def write_answers(task: TableTask, learner: Learner, source: Path, out: Path | None) -> None:
    """Write to standard output if there is no `out`."""
    table, examples, problems = task.rows(source, labelled=False)
    separator, samples = _separator(table, out), [example.x for example in examples]
    if problems:
        raise Error("\n".join(str(table.error(*each)) for each in list(problems.items())[:20]))
    added = _unused_names(["predicted", learner.certainty], list(map(header_key, table.header)))
    written = table.as_written()
    text = csv_line([*written[table.last_skipped], *added], separator) + "".join(
        csv_line([*written[sample.line], *answer], separator)
        for sample, answer in zip(samples, _answers(task, learner, samples), strict=True)
    )
    if out is None:
        print(text, end="")
        return
    data = text.encode()
    with replacing(out) as file:
        file.write(gzip.compress(data) if out.suffix.lower() == ".gz" else data)


def _separator(table: Table, out: Path | None) -> str:
    """Keep the table's own, unless the name of the new file says otherwise."""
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
def _answers(task: TableTask, learner: Learner, samples: Sequence[Sample]) -> Iterator[list[str]]:
    for low in range(0, len(samples), _ROWS_AT_ONCE):
        some = samples[low : low + _ROWS_AT_ONCE]
        answers = learner.reasoner(**task.inputs(learner.eval().network, some))
        predicted = answers.predict()
        if not task.feeds:  # then all rows share one answer
            predicted *= len(some)
        for answer, chance in zip(
            predicted, answers.log_prob(predicted).exp().tolist(), strict=True
        ):
            yield ["", ""] if answer is None else [_spelt(answer), f"{chance:.4f}"]


def _spelt(answer: Any) -> str:
    if isinstance(answer, bool):
        return str(answer).lower()
    return answer if isinstance(answer, str) else show(answer)
