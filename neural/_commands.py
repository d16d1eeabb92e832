"""The commands `train` and `predict`, which the command line finds through entry points."""

import argparse
import importlib
import inspect
import os
import sys
from itertools import count
from pathlib import Path
from typing import Any

import torch

from .. import Error
from .._engine.plugin import did_you_mean, printable, remove_partial_files, require_writable, show
from ._tasks.addition import addition
from ._tasks.formula import formula
from ._tasks.kinship import kinship
from ._tasks.multihop import MultihopFormula
from ._tasks.temporal import temporal
from ._tasks.trees import AIDS
from ._training import checkpoint, ranks
from ._training.learners import METHODS, Learner, learner_for
from ._training.task import Task
from ._training.trainer import Run, Settings, say

_TASKS: dict[str, Any] = {
    "addition": addition,
    "formula": formula,
    "multihop-formula": MultihopFormula,
    "kinship": kinship,
    "temporal": temporal,
}
_SHOWN_SIZE = 3  # a proof of this size fits the screen
_TASK_OPTIONS = ("digits", "split", "input", "encoder", "tune", "aid")


def train_command(arguments: list[str]) -> int:
    """train a network on a task, from final answers alone"""
    parser = argparse.ArgumentParser("ruleengine train", description=train_command.__doc__)
    add = parser.add_argument
    add("task", metavar="TASK", help=f"{', '.join(_TASKS)}, or your own as module:name")
    add("--data", type=Path, metavar="DIR", help="the folder with the task's data")
    add("--method", choices=METHODS, default="exact", help="how to learn (default: exact)")
    add("--plr", type=float, default=0.0, metavar="λ", help="PLR's weight, for exact and ws-nesyl")
    add("--seed", type=_from(0), default=0, metavar="N")
    add("--epochs", type=_from(1), metavar="N", help="default: the task's own")
    add(
        "--patience", type=_from(1), default=8, metavar="N", help="stop after N epochs with no gain"
    )
    add("--out", type=Path, metavar="DIR", help="default: a new folder in runs/")
    add("--resume", action="store_true", help="continue the run in --out from its last epoch")
    add("--digits", type=_from(1), metavar="N", help="addition: add MNIST numbers of N digits")
    add("--split", choices=("official", "disjoint"), help="formula: disjoint shares no picture")
    add("--input", choices=("story", "path"), help="kinship: path also gives the chain of people")
    add("--encoder", metavar="NAME", help="text: bilstm, or a Hugging Face model's name or folder")
    add("--tune", action="store_true", help="text: train the Hugging Face model too")
    text = "text, ws-nesyl and gsm: add this to the paper's method; repeat it for both"
    add("--aid", action="append", choices=AIDS, help=text)
    given = parser.parse_args(arguments)
    if given.plr and given.method not in ("exact", "ws-nesyl"):
        parser.error(f"--plr does not apply to --method {given.method}")
    if given.data is not None and not given.data.exists():
        raise Error(f"--data {given.data}: no such folder")
    if given.task == "addition" and given.data is not None:
        given.digits = given.digits or 1
    options = {name: value for name in _TASK_OPTIONS if (value := getattr(given, name))}
    task = _make_task(given.task, given.method, options)
    options |= task.recorded_options
    epochs = given.epochs or task.epochs
    method = given.method
    settings = Settings(given.task, options, method, given.plr, given.seed, epochs, given.patience)
    with ranks.joined():
        out = ranks.gathered(given.out or _default_folder(given.task, given.resume))[0]
        started = ranks.gathered((out / checkpoint.NAME).exists())[0]
        if started and not given.resume:
            advice = "add --resume to continue it, or choose another --out"
            raise Error(f"{out} already holds a run; {advice}")
        if out.exists() and not out.is_dir():
            raise Error(f"--out {out}: expected a folder")
        require_writable(out)
        run = Run(task, settings, given.data, out)
        if given.resume and ranks.rank() == 0:
            remove_partial_files(out)
        if started:
            run.resume()
        run.fit()
        _show_results(run, run.report())
    return 0


def _show_results(run: Run, metrics: dict[str, Any]) -> None:
    symbols = metrics["symbol_accuracy"]
    say(
        f"\ntest accuracy {metrics['test_accuracy']:.1%} on {metrics['test_examples']:,} examples"
        + ("" if symbols is None else f"; symbols read right {symbols:.1%}")
        + f"\ntrained in {metrics['train_seconds']:.0f} s; "
        f"metrics, plots and checkpoint are in {run.out}"
    )
    if isinstance(run.learner, Learner) and ranks.rank() == 0:
        example = min(run.test, key=lambda example: abs(example.size - _SHOWN_SIZE))
        say(f"\nA test example, whose right answer is {show(example.y)}:")
        try:
            _show_prediction(run.learner, example.x)
        except Error as error:
            say(str(error))


def predict_command(arguments: list[str]) -> int:
    """answer with a trained run, and show the proof"""
    parser = argparse.ArgumentParser("ruleengine predict", description=predict_command.__doc__)
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="the folder that train wrote")
    add("inputs", nargs="+", metavar="INPUT", help="a text, or one image for each symbol in order")
    add("--query", nargs="+", metavar="NAME", help="text: the two to ask about, or their chain")
    add("--task", metavar="MODULE:NAME", help="your own task, as it was given to train")
    given = parser.parse_intermixed_args(arguments)
    saved = checkpoint.load(given.run)
    settings = Settings(**saved["settings"])
    if settings.task not in _TASKS and given.task is None:
        # A checkpoint must not choose which code is imported.
        advice = printable(f"to import it, add --task {settings.task}")
        raise Error(f"{given.run} is of your own task; {advice}")
    if settings.method == "end-to-end":
        raise Error(f"{given.run} is an end-to-end baseline, which uses no rules and has no proof")
    task = _make_task(given.task or settings.task, settings.method, settings.options)
    learner = learner_for(task, settings.method, settings.plr)
    checkpoint.restore(learner, saved["progress"]["best_weights"], given.run)
    x = task.read_query(given.inputs, given.query) if given.query else task.read(given.inputs)
    _show_prediction(learner, x)
    return 0


@torch.no_grad()
def _show_prediction(learner: Learner, x: Any) -> None:
    answer, certainty, proof = learner.eval().shown(x)
    tree = str(proof).replace(f"{Path(__file__).with_name('_tasks')}{os.sep}", "")
    print(f"answer: {show(answer)}\n{learner.certainty}: {certainty:.4g}\n{tree}")


def _make_task(name: str, method: str, options: dict[str, Any]) -> Task:
    make = _TASKS.get(name) or _imported(name)
    accepted = inspect.signature(make).parameters.keys()
    for option in options.keys() - accepted:
        raise Error(f"--{option} does not apply to the task {name}")
    task = make(method, **options) if name in _TASKS and "method" in accepted else make(**options)
    if not isinstance(task, Task) or not hasattr(task, "rules"):
        raise Error(f"expected {name} to be a subclass of ruleengine.neural.Task, with `rules`")
    return task


def _imported(name: str) -> Any:
    module, _, attribute = name.partition(":")
    if not attribute or not all(part.isidentifier() for part in module.split(".")):
        advice = did_you_mean(name, _TASKS, f"expected {', '.join(_TASKS)}, or module:name")
        raise Error(f"unknown task `{name}`{advice}")
    sys.path.insert(0, os.getcwd())
    try:
        found = vars(importlib.import_module(module))
    except ModuleNotFoundError as error:
        raise Error(f"cannot import the task {name}: {error}") from None
    if not callable(found.get(attribute)):
        advice = did_you_mean(attribute, found)
        raise Error(f"the module {module} has no task `{attribute}`{advice}")
    return found[attribute]


def _default_folder(task: str, resume: bool) -> Path:
    """Return the first free folder for a task, or to resume, the last one used."""

    def folder(number: int) -> Path:
        return Path("runs", task.replace(":", "-") + (f"-{number}" if number > 1 else ""))

    free = next(number for number in count(1) if not folder(number).exists())
    return folder(free - resume)


def _from(least: int) -> Any:
    def whole_number(text: str) -> int:
        if not least <= int(text) < 2**31:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least} up, got {text}")
        return int(text)

    return whole_number
