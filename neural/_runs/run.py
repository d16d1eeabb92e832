"""A run that was trained on a table, ready to answer others."""

import os
from collections import namedtuple
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ... import Error, Limits, Proof
from .._training import checkpoint
from .._training.learners import Learner
from .._training.options import Options
from .answering import answered, record_of_line
from .columns import answer_columns
from .evaluation import Evaluation, evaluation_of
from .proofs import shown
from .restoring import restored_table_learner


class TrainedRun:
    """What `load_run` returns. A `table` is a path, a data frame or a list of dicts.

    The paths of files in a data frame start at the working directory. Its rows are numbered as
    the lines of a CSV file would be, so the first is line 2.
    """

    __module__ = "ruleengine.neural"

    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    def predict(self, table: Any, *, concepts: bool = False) -> list[Any]:
        """Return a named tuple `(line, predicted, probability, reason)` for each row, in order.

        A row that cannot be read or answered has None for its prediction, and a `reason`. A row
        with a new category has both. Under an inference that gives no probability, that field is a
        `score` or a `lower_bound`. Each of several outputs has its own two fields, such as
        `predicted_total` and `probability_total`.

        Args:
            concepts: Also give what the networks read, in fields such as `risk_class` and
                `risk_probability`. For an input with an `any` index, those are dicts by key.
        """
        read, rows = answered(self._learner, table)
        columns = {"line": [row.line for row in rows]}
        columns |= answer_columns(self._learner, read, rows, concepts)
        names = ["_".join(name.replace("-", " ").split()) for name in columns]
        prediction = namedtuple("Prediction", names, rename=True)  # type: ignore[misc]
        return list(map(prediction._make, zip(*columns.values(), strict=True)))

    def evaluate(self, table: Any, *, label: str | None = None) -> Evaluation:
        """Compare the answers with the table's labels.

        Args:
            label: The column of labels, if it is not called as it was in training.
        """
        return evaluation_of(self._learner, *answered(self._learner, table, True, label))

    def explain(self, table: Any, line: int) -> Proof:
        """Return the proof of one row's answer, in the most probable world that has that answer."""
        return shown(self._learner, record_of_line(self._learner, table, line).example.x)[2]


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
    require_maker(network)
    options = Options.of_run(saved, str(device), {} if limits is None else asdict(limits))
    return TrainedRun(restored_table_learner(path, saved, options, network, functions or {}))


def require_maker(network: object) -> None:
    if network is not None and (not callable(network) or isinstance(network, nn.Module)):
        raise Error("expected `network` to be the function or class that makes the module")
