"""The end of training: tests the run, writes its metrics and its report, and prints the results."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from ... import Error
from ..._diagnostics import printable
from ..._files import write_text
from .._training.learners import Learner
from .._training.records import records_of
from .._training.trainer import Trainer
from .other_readings import analysis as shortcuts
from .probabilities import probability_figures
from .proofs import answer_text, prediction_text
from .report import page
from .report.finding import Finding
from .scores import Scores, share, shares

# Each adds a section to the report, and its summary to the last lines.
ANALYSES: tuple[Callable[[Trainer], Finding | None], ...] = (shortcuts.analyse,)

_SHOWN_SIZE = 3  # a proof of this size fits the screen


@torch.no_grad()
def finish(trainer: Trainer, out: Path, command: str) -> None:
    scores, metrics = tested(trainer, command)
    write_figures(trainer.learner, out, metrics)
    print(f"\n{_accuracy(scores)}", flush=True)
    findings = write_report(trainer, out, scores, metrics)
    files = "report.html, metrics" if (out / page.NAME).is_file() else "metrics"
    print(
        f"trained in {trainer.progress.seconds:.0f} s; {files}, plots and checkpoint are in {out}"
    )
    if trainer.method.uses_rules:
        _show_an_example(trainer)
    for finding in findings:
        print(printable(f"\n{finding.summary}"))


def tested(trainer: Trainer, command: str) -> tuple[Scores, dict[str, Any]]:
    """Return the scores of the test, and what `metrics.json` holds."""
    scores = Scores(records_of(trainer.learner, trainer.test))
    figures = _figures(trainer, scores)
    return scores, {"version": 1, "command": command, **trainer.settings, **figures}


def write_figures(learner: Learner, out: Path, metrics: Mapping[str, Any]) -> None:
    _write_metrics(out, metrics)
    if learnt := learner.learned_rules():
        write_text(out / "learned.rules", learnt)


def _figures(trainer: Trainer, scores: Scores) -> dict[str, Any]:
    longest, progress = max(example.size for example in trainer.train), trainer.progress
    by_size = [(each.example.size, each.is_right) for each in scores.records]
    by_part = [(each.example.part, each.is_right) for each in scores.records if each.example.part]
    others = {
        name: share(each.is_right for each in records_of(trainer.learner, examples))
        for name, examples in trainer.task.other_tests(trainer.data).items()
    }
    by_output = {name: own.accuracy for name, own in scores.by_output.items()}
    odds = probability_figures(trainer.learner, scores.records)
    return {
        "test_accuracy": scores.accuracy,
        "majority_accuracy": scores.majority_accuracy,
        "macro_f1": scores.macro_f1,
        **odds._asdict(),
        "calibration": [band._asdict() for band in odds.calibration],
        **({"accuracy_by_output": by_output} if by_output else {}),
        "symbol_accuracy": scores.symbol_accuracy,
        "same_length_accuracy": share(right for size, right in by_size if size <= longest),
        "longer_accuracy": share(right for size, right in by_size if size > longest),
        "accuracy_by_size": shares(by_size),
        "accuracy_by_part": shares(by_part),
        "symbol_accuracy_by_size": shares((s.size, s.true == s.read) for s in scores.symbols),
        "test_examples": len(scores.records),
        "counts": dict(trainer.task.counts),
        "other_tests": others,
        "train_seconds": progress.seconds,
        "threads": torch.get_num_threads(),
        "best_epoch": progress.best_epoch,
        "history": progress.history,
    }


def _write_metrics(out: Path, metrics: Mapping[str, Any]) -> None:
    write_text(out / "metrics.json", json.dumps(metrics, indent=2) + "\n")


def _accuracy(scores: Scores) -> str:
    text = f"test accuracy {scores.accuracy:.1%} on {len(scores.records):,} examples"
    text += "".join(f"; {name} {own.accuracy:.1%}" for name, own in scores.by_output.items())
    if scores.symbol_accuracy is not None:
        text += f"; concepts read right {scores.symbol_accuracy:.1%}"
    return f"{text}; majority baseline {scores.majority_accuracy:.1%}"


@torch.no_grad()
def write_report(
    trainer: Trainer, out: Path, scores: Scores, metrics: Mapping[str, Any]
) -> list[Finding]:
    findings: list[Finding] = []
    failures: list[str] = []
    for analyse in ANALYSES:
        with page.dispensable("an analysis", failures):
            if finding := analyse(trainer):
                findings.append(finding)
                _write_metrics(out, metrics := {**metrics, **finding.metrics})
    with page.dispensable(page.NAME, failures):
        page.write_report(trainer, out, scores, metrics, findings, failures)
    return findings


def _show_an_example(trainer: Trainer) -> None:
    example = min(trainer.test, key=lambda example: abs(example.size - _SHOWN_SIZE))
    print(printable(f"\nA test example, whose right answer is {answer_text(example.y)}:"))
    try:
        print(prediction_text(trainer.learner, example.x))
    except Error as error:
        print(error)
