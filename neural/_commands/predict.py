"""`ruleengine predict`: loads a run, and answers with it."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from ... import Error, Proof
from ..._plugin.files import Table
from ..._plugin.messages import printable
from ..._plugin.values import show
from .._recipes import BUILT_IN
from .._runs.answering import Answered
from .._runs.restoring import require_rules, restored_learner
from .._runs.run import TrainedRun
from .._runs.writing import is_same_file, require_text_file, write_answers
from .._training import checkpoint, stored_rules
from .._training.concepts import spelt
from .._training.devices import moved
from .._training.learners import Learner
from .._training.proofs import proof_text
from .._training.task import Task
from .loading import run_for_tables, stated_limits
from .options import TABLE_OPTIONS, add_shared_options, chosen_device, refuse
from .tasks import is_rules, named_task

_MOST_REASONS = 5


def predict_command(arguments: list[str]) -> int:
    """answer with a trained run: each row of a table, or one input with its proof"""
    given = _parsed(arguments)
    saved = checkpoint.load(given.run)
    require_rules(given.run, saved)
    if not is_rules(saved["settings"]["task"]):
        _answer_one_input(given, saved)
        return 0
    refuse(given, ["task", "query"], "does not apply to a run that was trained on a table")
    if len(given.inputs) > 1:
        raise Error(f"{given.run} was trained on a table; give one table with the same columns")
    if given.explain is not None:
        refuse(given, ["out"], "does not apply with --explain, which prints one row's proof")
        _explain(run_for_tables(given, saved), Path(given.inputs[0]), given.explain)
        return 0
    require_text_file("--out", given.out)
    return _answer_table(run_for_tables(given, saved), given)


def _parsed(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("ruleengine predict", description=predict_command.__doc__)
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="the folder that train wrote")
    add("inputs", nargs="+", metavar="INPUT", help="a table, a text, or one image for each symbol")
    add("--out", type=Path, metavar="F", help="table: where to write it (default: standard output)")
    add("--concepts", action="store_true", help="table: add each input's class and probability")
    add("--explain", type=int, metavar="LINE", help="table: print the proof for this line's row")
    add("--query", nargs="+", metavar="NAME", help="text: the two to ask about, or their chain")
    add("--task", metavar="MODULE:NAME", help="your own task, as it was given to train")
    add_shared_options(parser)
    return parser.parse_intermixed_args(arguments)


def _answer_table(run: TrainedRun, given: argparse.Namespace) -> int:
    source = Path(given.inputs[0])
    table, rows = run._answered(source, given.concepts)
    unread = [row for row in rows if row.example is None]
    warn_about(table, unread, "cannot be read, and got no prediction")
    if unread and is_same_file(given.out, source):  # a row with too many cells would lose some
        raise Error(f"--out {given.out} would replace a table with faults; name another file")
    write_answers(table, [row.line for row in rows], run._columns(table, rows), given.out)
    return 1 if len(unread) == len(rows) else 0


def warn_about(table: Table, rows: Sequence[Answered], what: str) -> None:
    if rows:
        lines = [f"warning: {len(rows):,} of the rows {what}:"]
        lines += [str(table.error(row.line, row.reason)) for row in rows[:_MOST_REASONS]]
        if len(rows) > _MOST_REASONS:
            lines.append(f"and {len(rows) - _MOST_REASONS:,} more")
        print(printable("\n".join(lines)), file=sys.stderr)


def _explain(run: TrainedRun, table: Path, line: int) -> None:
    row, proof = run._explained(table, line)
    _print_answer(row.predicted, run._learner.certainty, row.certainty or 0.0, proof)
    if row.concepts:
        print("\nthe network read:")
    for each in row.concepts:
        print(printable(f"  {each.subject} as {spelt(each.value)}  p={each.probability:.4g}"))


def _answer_one_input(given: argparse.Namespace, saved: dict[str, Any]) -> None:
    reason = "applies to a run that was trained on a table"
    refuse(given, ["out", "concepts", *TABLE_OPTIONS], reason)
    if given.explain is not None:
        raise Error(f"--explain {reason}; this one prints its proof without it")
    device, task = chosen_device(given), _named_task(given, saved)
    learner = restored_learner(given.run, saved, task, device, stated_limits(given))
    x = task.read_query(given.inputs, given.query) if given.query else task.read(given.inputs)
    show_prediction(learner, moved(x, device))


def _named_task(given: argparse.Namespace, saved: dict[str, Any]) -> Task:
    """A checkpoint must not choose which code is imported, so the user names that again."""
    name, method, options = (saved["settings"][key] for key in ("task", "method", "options"))
    if name in BUILT_IN:
        refuse(given, ["task"], f"does not apply, since {given.run} is of the task {name}")
        return named_task(name, method, options, saved.get("retired"))
    if given.task is None:
        advice = printable(f"to import it, add --task {name}")
        raise Error(f"{given.run} is of your own task; {advice}")
    task = named_task(given.task, method, options)
    stored_rules.keep_bundled(task, saved["rules"])
    return task


@torch.no_grad()
def show_prediction(learner: Learner, x: Any) -> None:
    answer, certainty, proof = learner.eval().shown(x)
    _print_answer(answer, learner.certainty, certainty, proof)


def _print_answer(answer: Any, quantity: str, certainty: float, proof: Proof) -> None:
    print(printable(f"answer: {show(answer)}\n{quantity}: {certainty:.4g}\n{proof_text(proof)}"))
