"""The end of `ruleengine train`: tests the run, reports on it, and prints the results."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from ... import Error
from ..._plugin.messages import printable
from ..._plugin.values import show
from .._runs.other_readings import analysis as shortcuts
from .._runs.report import page
from .._runs.report.finding import Finding
from .._runs.report.plots import write_plots
from .._training import ranks
from .._training.evaluation import Scores
from .._training.learners import Learner
from .._training.trainer import Run
from .predict import show_prediction

# Each adds a section to the report, and its summary to the last lines.
ANALYSES: tuple[Callable[[Run], Finding | None], ...] = (shortcuts.analyse,)

_SHOWN_SIZE = 3  # a proof of this size fits the screen


def finish(run: Run, command: str) -> None:
    scores = run.scores(run.test)
    metrics = run.metrics(command, scores)
    if ranks.rank() > 0:
        return
    run.write_metrics(metrics)
    run.write_learned_rules()
    print(f"\n{_accuracy(metrics)}", flush=True)
    with torch.no_grad():
        findings = _write_report(run, scores, metrics)
    files = "report.html, metrics" if (run.out / page.NAME).is_file() else "metrics"
    seconds = metrics["train_seconds"]
    print(f"trained in {seconds:.0f} s; {files}, plots and checkpoint are in {run.out}")
    _show_an_example(run)
    for finding in findings:
        print(printable(f"\n{finding.summary}"))


def _accuracy(metrics: Mapping[str, Any]) -> str:
    text = f"test accuracy {metrics['test_accuracy']:.1%} on {metrics['test_examples']:,} examples"
    if metrics["symbol_accuracy"] is not None:
        text += f"; concepts read right {metrics['symbol_accuracy']:.1%}"
    return f"{text}; majority baseline {metrics['majority_accuracy']:.1%}"


def _write_report(run: Run, scores: Scores, metrics: Mapping[str, Any]) -> list[Finding]:
    findings: list[Finding] = []
    failures: list[str] = []
    with page.dispensable("the plots", failures):
        write_plots(run, scores)
    for analyse in ANALYSES:
        with page.dispensable("an analysis", failures):
            if finding := analyse(run):
                findings.append(finding)
                if finding.metrics:
                    run.write_metrics(metrics := {**metrics, **finding.metrics})
    with page.dispensable(page.NAME, failures):
        page.write_report(run, scores, metrics, findings, failures)
    return findings


def _show_an_example(run: Run) -> None:
    if isinstance(run.learner, Learner):
        example = min(run.test, key=lambda example: abs(example.size - _SHOWN_SIZE))
        print(printable(f"\nA test example, whose right answer is {show(example.y)}:"))
        try:
            show_prediction(run.learner, run.on_device([example])[0].x)
        except Error as error:
            print(error)
