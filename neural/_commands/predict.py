"""`ruleengine predict`: loads a run, and answers with it."""

import argparse
import os
import pkgutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ... import Error
from ..._diagnostics import printable
from ..._tables.tables import Table
from .._recipes import BUILT_IN
from .._retired import MAKER
from .._runs.answering import NO_CHAIN, Answered, answered, record_of_line
from .._runs.columns import answer_columns
from .._runs.proofs import prediction_text
from .._runs.restoring import Saved, require_rules, restored_learner
from .._runs.writing import is_same_file, require_text_file, write_answers
from .._samples.feeds.stories import StoryFeed
from .._samples.one_story import table_of_a_story
from .._samples.task import TableTask
from .._training import checkpoint, stored_rules
from .._training.concepts import first_few
from .._training.learners import Learner
from .._training.options import Options, refuse
from .._training.task import Task
from ..networks._finder import NameFinder
from .options import TABLE_OPTIONS, add_shared_options, learner_for_tables, options_of_run
from .tasks import named_task

_MOST_REASONS = 5


def predict_command(arguments: list[str]) -> int:
    """answer with a trained run: each row of a table, or one input with its proof"""
    given = _parsed(arguments)
    saved = checkpoint.load(given.run)
    require_rules(given.run, saved)
    if not saved["table"]:
        _answer_one_input(given, saved)
        return 0
    refuse(given, ["task"], "does not apply to a run that was trained on a table")
    if given.query:
        _answer_one_story(given, learner_for_tables(given, saved))
        return 0
    is_text = " " in " ".join(given.inputs) and not os.path.exists(given.inputs[0])
    if is_text and any(feed["kind"] == StoryFeed.kind for feed in saved["table"]["feeds"].values()):
        raise Error("expected a table, or a story with the names to ask about: --query A B")
    if len(given.inputs) > 1:
        raise Error(f"{given.run} was trained on a table; give one table with the same columns")
    if given.explain is not None:
        refuse(given, ["out"], "does not apply with --explain, which prints one row's proof")
        _explain(learner_for_tables(given, saved), Path(given.inputs[0]), given.explain)
        return 0
    require_text_file("--out", given.out)
    return _answer_table(learner_for_tables(given, saved), given)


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


def _answer_table(learner: Learner, given: argparse.Namespace) -> int:
    table, rows = answered(learner, source := Path(given.inputs[0]))
    warn_about(table, rows, "cannot be read, and got no prediction")
    unread = [row for row in rows if not row.record]
    if unread and is_same_file(given.out, source):  # a row with too many cells would lose some
        raise Error(f"--out {given.out} would replace a table with faults; name another file")
    added = answer_columns(learner, table, rows, given.concepts)
    write_answers(table, [row.line for row in rows], added, given.out)
    return 1 if len(unread) == len(rows) else 0


def warn_about(table: Table, rows: Sequence[Answered], if_unread: str) -> None:
    for what, some in [
        (if_unread, [row for row in rows if not row.record]),
        ("have a new category", [row for row in rows if row.record and row.remark]),
    ]:
        if lines := [table.error(row.line, row.remark) for row in some]:
            head = f"warning: {len(some):,} of the rows {what}:\n"
            print(printable(head + first_few(lines, "\n", _MOST_REASONS)), file=sys.stderr)


def _explain(learner: Learner, table: Path, line: int) -> None:
    record = record_of_line(learner, table, line)
    print(prediction_text(learner, record.example.x))
    if concepts := record.concepts():
        print("\nthe network read:")
    for each in concepts:
        chance = "" if each.probability is None else f"  p={each.probability:.4g}"
        print(printable(f"  {each.subject} as {each.reading}{chance}"))


def _answer_one_input(given: argparse.Namespace, saved: Saved) -> None:
    reason = "applies to a run that was trained on a table"
    refuse(given, ["out", "concepts", *TABLE_OPTIONS], reason)
    if given.explain is not None:
        raise Error(f"--explain {reason}; this one prints its proof without it")
    options = options_of_run(given, saved)
    task = _task_of(given, saved, options)
    learner = restored_learner(given.run, saved, task, options)
    inputs, query = given.inputs, given.query
    if saved.get("finder"):
        inputs = [NameFinder(**saved["finder"]).marked(" ".join(inputs), query or ())]
    print(prediction_text(learner, task.read_query(inputs, query) if query else task.read(inputs)))


def _answer_one_story(given: argparse.Namespace, learner: Learner) -> None:
    assert isinstance(learner.task, TableTask)
    table = table_of_a_story(learner.task.reader, " ".join(given.inputs), given.query)
    refuse(
        given, ["out", "concepts", "explain"], "does not apply with --query, which prints a proof"
    )
    _, [row] = answered(learner, table)
    if row.record is None:
        raise Error(row.remark)
    if row.predicted is None or row.is_guess:
        raise Error(printable(f"{NO_CHAIN} from {' to '.join(given.query)}"))
    print(prediction_text(learner, row.record.example.x))


def _task_of(given: argparse.Namespace, saved: Saved, options: Options) -> Task:
    """A checkpoint must not choose which code is imported, so the user names that again."""
    name = options.task
    if name in BUILT_IN:
        refuse(given, ["task"], f"does not apply, since {given.run} is of the task {name}")
        if not (retired := saved.get("retired")):
            return _python_task(options)
        task: Task = pkgutil.resolve_name(MAKER)(name, options.method, options.own, **retired)
        return task
    if given.task is None:
        advice = printable(f"to import it, add --task {name}")
        raise Error(f"{given.run} is of your own task; {advice}")
    task = _python_task(replace(options, task=given.task))
    stored_rules.keep_bundled(task, saved["rules"])
    return task


def _python_task(options: Options) -> Task:
    task = named_task(options)
    assert isinstance(task, Task)  # the run of a recipe for a table has that table's reader
    return task
