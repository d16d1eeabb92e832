"""A run that was trained on a table, ready to answer others."""

import os
from collections import namedtuple
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from ... import Error, Limits, Proof
from ..._plugin.files import Table
from ..._plugin.messages import printable
from .._training import checkpoint, stored_rules
from .._training.learners import Learner
from .answering import Answered, answered_rows
from .columns import Columns, answer_columns, concept_columns
from .evaluation import Evaluation, evaluation_of
from .restoring import restored_learner

if TYPE_CHECKING:
    from .._samples.task import TableTask


class TrainedRun:
    """What `load_run` returns. A `table` is a path or a data frame, with the run's columns.

    The paths of files in a data frame start at the working directory. Its rows are numbered as
    the lines of a CSV file would be, so the first is line 2.
    """

    __module__ = "ruleengine.neural"

    def __init__(self, task: "TableTask", learner: Learner) -> None:
        self._task, self._learner = task, learner

    def predict(self, table: Any, *, concepts: bool = False) -> list[Any]:
        """Return a named tuple `(line, predicted, probability, reason)` for each row, in order.

        A row that cannot be read or answered has None for its prediction, and a `reason`. Under an
        inference that gives no probability, that field is a `score` or a `lower_bound`.

        Args:
            concepts: Also give what the networks read, in fields such as `risk_class` and
                `risk_probability`. For an input with an `any` index, those are dicts by key.
        """
        read, rows = self._answered(table, concepts)
        columns = {"line": [row.line for row in rows], **self._columns(read, rows)}
        names = ["_".join(name.replace("-", " ").split()) for name in columns]
        prediction = namedtuple("Prediction", names, rename=True)  # type: ignore[misc]
        return list(map(prediction._make, zip(*columns.values(), strict=True)))

    def evaluate(self, table: Any, *, label: str | None = None) -> Evaluation:
        """Compare the answers with the table's labels.

        Args:
            label: The column of labels, if it is not called as it was in training.
        """
        return evaluation_of(*self._answered_with_labels(table, label))

    def explain(self, table: Any, line: int) -> Proof:
        """Return the proof of one row's answer, in the most probable world that has that answer."""
        return self._explained(table, line)[1]

    def _answered(self, table: Any, with_concepts: bool) -> tuple[Table, list[Answered]]:
        rows = self._task.rows(table, labelled=False)
        return rows.table, answered_rows(self._learner, rows, with_concepts)

    def _answered_with_labels(self, table: Any, label: str | None) -> tuple[Table, list[Answered]]:
        rows = self._task.rows(table, labelled=True, label=label)
        with_concepts = any(example.symbols for example in rows.examples)
        return rows.table, answered_rows(self._learner, rows, with_concepts)

    def _columns(self, table: Table, rows: list[Answered]) -> Columns:
        of_concepts = concept_columns(rows, self._task.rules._program, table)
        return answer_columns(rows, self._learner.certainty) | of_concepts

    @torch.no_grad()
    def _explained(self, table: Any, line: int) -> tuple[Answered, Proof]:
        rows = self._task.rows(table, labelled=False)
        if line in rows.problems:
            raise rows.table.error(line, rows.problems[line])
        own = [example for example in rows.examples if example.x.line == line]
        if not own:
            lines = [*rows.problems, *(example.x.line for example in rows.examples)]
            span = f"its rows begin on lines {min(lines)} to {max(lines)}"
            raise Error(f"{rows.table.name} has no row that begins on line {line!r}; {span}")
        found = answered_rows(self._learner, rows._replace(examples=own), with_concepts=True)
        [row] = [each for each in found if each.line == line]
        if row.reason:
            raise rows.table.error(line, row.reason)
        return row, self._learner.shown(own[0].x)[2]


def load_run(
    path: str | os.PathLike[str],
    *,
    network: Callable[..., nn.Module] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    device: str | torch.device = "cpu",
    limits: Limits | None = None,
) -> TrainedRun:
    """Load what `ruleengine train` learnt from a table. The run holds its own rules and facts.

    It holds no code, so give it again any code that it was trained with.

    Args:
        path: The run's folder.
        network: The function or class that `--network` named.
        functions: The Python function for each `function` of the rules.
        device: Where the networks run.
        limits: Where grounding and compiling stop; by default, as in training.
    """
    saved = checkpoint.load(path := Path(path))
    own = saved["settings"]["options"].get("network")
    if own and network is None:
        raise Error(printable(f"{path} has your own network; pass {own} as `network`"))
    if network is not None and not own:
        raise Error(f"`network` does not apply, since {path} has the default networks")
    if network is not None and (not callable(network) or isinstance(network, nn.Module)):
        raise Error("expected `network` to be the function or class that makes the module")
    stated = {} if limits is None else asdict(limits)
    return table_run(path, saved, network, functions or {}, str(device), stated)


def table_run(
    path: Path,
    saved: Mapping[str, Any],
    network: Callable[..., Any] | None,
    functions: Mapping[str, Callable[..., Any]],
    device: str,
    limits: Mapping[str, Any],
) -> TrainedRun:
    # These load Pillow and more, which a program that only calls a `Reasoner` does without.
    from .._samples.network import default_maker, own_maker
    from .._samples.task import TableTask

    name, options = saved["settings"]["task"], saved["settings"]["options"]
    if not name.lower().endswith(".rules"):
        advice = (
            "`ruleengine predict` answers one input with it, and its report.html has its figures"
        )
        raise Error(printable(f"{path} is of the task {name}, and reads no table; {advice}"))
    make = (
        own_maker(options["network"], network) if network else default_maker(options.get("encoder"))
    )
    task = TableTask(stored_rules.restored(saved["rules"], functions), None, make, saved["task"])
    return TrainedRun(task, restored_learner(path, saved, task, device, limits))
