"""`ruleengine evaluate`: compares a run's answers with the labels of a table."""

import argparse
from pathlib import Path

from ... import Error
from ..._diagnostics import printable
from .._runs.answering import answered
from .._runs.columns import answer_columns
from .._runs.evaluation import Evaluation, evaluation_of
from .._runs.report.views import clipped
from .._runs.writing import is_same_file, require_text_file, write_answers
from .._training import checkpoint
from .._training.concepts import spelt
from .options import add_shared_options, learner_for_tables
from .predict import warn_about


def evaluate_command(arguments: list[str]) -> int:
    """compare a trained run's answers with the labels of a table"""
    parser = argparse.ArgumentParser("ruleengine evaluate", description=evaluate_command.__doc__)
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="the folder that train wrote")
    add("table", type=Path, metavar="TABLE", help="a table with the same columns, and labels")
    add("--errors", type=Path, metavar="F", help="write the wrong and the unreadable rows here")
    add("--label", metavar="COLUMN", help="the column of answers (default: as in training)")
    add_shared_options(parser)
    given = parser.parse_args(arguments)
    require_text_file("--errors", given.errors)
    if is_same_file(given.errors, given.table):
        raise Error(f"--errors {given.errors} would replace the table; name another file")
    learner = learner_for_tables(given, checkpoint.load(given.run))
    table, rows = answered(learner, given.table, True, given.label)
    found = evaluation_of(learner, table, rows)
    warn_about(table, rows, "cannot be read")
    print(printable("\n".join(_summary(found) + _left_out(found) + _details(found))))
    if given.errors:
        lines = sorted([*found.wrong, *found.unreadable])
        by_line = {row.line: row for row in rows}
        added = answer_columns(learner, table, [by_line[line] for line in lines])
        write_answers(table, lines, {"line": list(lines), **added}, given.errors)
    return 0


def _summary(found: Evaluation) -> list[str]:
    commonest = clipped(spelt(found.majority_answer))
    lines = [
        f"accuracy {found.accuracy:.1%} on {found.rows:,} rows",
        f"majority baseline {found.majority_accuracy:.1%}, by always answering {commonest}",
        f"macro F1 {found.macro_f1:.1%}",
    ]
    if found.auc is not None:
        lines.append(f"AUC {found.auc:.3f}")
    if found.log_loss is not None:
        lines.append(f"log loss {found.log_loss:.4f}")
    if found.calibration_error is not None:
        lines.append(f"calibration error {found.calibration_error:.1%}")
    if found.concept_accuracy is not None:
        lines.append(f"concepts read right {found.concept_accuracy:.1%}")
    return lines


def _details(found: Evaluation) -> list[str]:
    lines = [] if found.by_output else ["", *_by_answer(found)]
    for name, own in found.by_output.items():
        lines += ["", f"{name}: {'; '.join(_summary(own))}", *_by_answer(own)]
    return lines


def _left_out(found: Evaluation) -> list[str]:
    lines = []
    if found.unlabelled:
        lines.append(f"rows left out since they have no label: {found.unlabelled:,}")
    if found.unreadable:
        lines.append(f"rows left out since they cannot be read: {len(found.unreadable):,}")
    if found.new_categories:
        lines.append(f"rows with a new category: {len(found.new_categories):,}")
    return lines


def _by_answer(found: Evaluation) -> list[str]:
    table = [["answer", "rows", "precision", "recall", "F1"]]
    for each in found.by_answer:
        shares = ("-" if share is None else f"{share:.1%}" for share in each[2:])
        table.append([clipped(spelt(each.answer)), f"{each.rows:,}", *shares])
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return [
        "  ".join([answer.ljust(first), *map(str.rjust, figures, widths)])
        for answer, *figures in table
    ]
