"""The commands `train` and `predict`, which the command line finds through entry points."""

import argparse
import inspect
import os
import shlex
from itertools import count
from pathlib import Path
from typing import Any

import torch

from .. import Error, load
from .._engine.plugin import (
    INFERENCES,
    add_data_options,
    did_you_mean,
    from_state,
    module_names,
    printable,
    remove_partial_files,
    require_writable,
    show,
    supplied_by,
    write_text,
)
from ._retired.tasks import text_task
from ._tables.answers import answered_table
from ._tables.network import Maker, default_maker, own_maker
from ._tables.task import TableTask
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
_OF_THE_REASONER = ("inference", "draws")
_TASK_OPTIONS = ("digits", "split", "input", "encoder", "tune", "aid", "rules")


def train_command(arguments: list[str]) -> int:
    """train a network on a task, from final answers alone"""
    parser = argparse.ArgumentParser("ruleengine train", description=train_command.__doc__)
    add = parser.add_argument
    add("task", metavar="TASK", help=f"a .rules file, {', '.join(_TASKS)}, or module:name")
    add("--data", type=Path, metavar="PATH", help="your table, or the task's data folder")
    add("--method", choices=METHODS, help="default: exact, or for kinship's stories proofs")
    add("--plr", type=float, default=0.0, metavar="λ", help="PLR's weight, for exact and ws-nesyl")
    add("--seed", type=_from(0), default=0, metavar="N")
    add("--epochs", type=_from(1), metavar="N", help="default: the task's own")
    add(
        "--patience", type=_from(1), default=8, metavar="N", help="stop after N epochs with no gain"
    )
    add("--out", type=Path, metavar="DIR", help="default: a new folder in runs/")
    add("--resume", action="store_true", help="continue the run in --out from its last epoch")
    add("--inference", choices=INFERENCES, help="default: exact")
    add("--draws", type=_from(1), metavar="N", help="the worlds that sample and auto draw")
    _add_table_options(parser)
    add("--digits", type=_from(1), metavar="N", help="addition: add MNIST numbers of N digits")
    add("--split", choices=("official", "disjoint"), help="formula: disjoint shares no picture")
    add("--input", choices=("story", "path"), help="kinship: path also gives the chain of people")
    add("--rules", choices=("given", "learned"), help="kinship: learn the compositions too")
    add("--encoder", metavar="NAME", help="text: bilstm, or a Hugging Face model's name or folder")
    add("--tune", action="store_true", help="text: train the Hugging Face model too")
    text = "text, ws-nesyl and gsm: add this to the paper's method; repeat it for both"
    add("--aid", action="append", choices=AIDS, help=text)
    given = parser.parse_args(arguments)
    if given.plr and given.method not in (None, "exact", "ws-nesyl"):
        parser.error(f"--plr does not apply to --method {given.method}")
    if given.data is not None and not given.data.exists():
        raise Error(f"--data {given.data}: no such file or folder")
    with ranks.joined():
        out = ranks.gathered(given.out or _default_folder(given.task, given.resume))[0]
        started = ranks.gathered((out / checkpoint.NAME).exists())[0]
        if started and not given.resume:
            advice = "add --resume to continue it, or choose another --out"
            raise Error(f"{out} already holds a run; {advice}")
        if out.exists() and not out.is_dir():
            raise Error(f"--out {out}: expected a folder")
        require_writable(out)
        if started and checkpoint.load(out).get("is_retired"):
            cause = "was begun by release 0.1, and can predict but not train on"
            raise Error(f"{out} {cause}; start a new run with another --out")
        run = Run(*_task_and_settings(given), given.data, out, _device(given))
        if given.resume and ranks.rank() == 0:
            remove_partial_files(out)
        if started:
            run.resume()
        run.fit()
        _show_results(run, run.report(shlex.join(["ruleengine", "train", *arguments])))
    return 0


def _add_table_options(parser: argparse.ArgumentParser) -> None:
    text = "table: your function or class that makes a network, given its number of logits"
    parser.add_argument("--network", metavar="MODULE:NAME", help=text)
    parser.add_argument("--device", default="cpu", metavar="D", help="such as cuda or mps")
    add_data_options(parser)


def _is_rules(task: str) -> bool:
    return task.lower().endswith(".rules")


def _maker(network: str | None, encoder: str | None) -> Maker:
    return own_maker(network, _imported(network, "network")) if network else default_maker(encoder)


def _device(given: argparse.Namespace, task: str | None = None) -> str:
    """Under `torchrun`, `cuda` means each process's own card."""
    device = str(given.device)
    if device == "cuda" and "LOCAL_RANK" in os.environ:
        device = f"cuda:{os.environ['LOCAL_RANK']}"
    if device != "cpu" and (task or given.task) in _TASKS:
        raise Error("the built-in tasks run on the CPU; --device is for a table or your own task")
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise Error(f"cannot use --device {device}: {error}".partition("\n")[0][:300]) from None
    return device


def _set_reasoner_options(task: Task, name: str, options: dict[str, Any]) -> None:
    for option in options.keys() & _OF_THE_REASONER:
        if name in ("kinship", "temporal"):
            raise Error(f"--{option} does not apply to the task {name}")
        setattr(task, option, options[option])


def _task_and_settings(given: argparse.Namespace) -> tuple[Task, Settings]:
    if given.task == "addition" and given.data is not None:
        given.digits = given.digits or 1
    reads_stories = given.task == "kinship" and given.input != "path"
    method = given.method or ("proofs" if reads_stories else "exact")
    given.aid = sorted(set(given.aid or ()))
    options = {name: value for name in _TASK_OPTIONS if (value := getattr(given, name))}
    if is_table := _is_rules(given.task):
        if given.data is None or given.data.is_dir():
            raise Error("expected the table of samples, as in --data table.csv")
        for option in options.keys() - {"encoder"}:
            raise Error(f"--{option} does not apply to a table")
        options |= {"network": given.network} if given.network else {}
        facts, functions = supplied_by(given)
        kb = load(given.task, facts=facts, functions=functions)
        task: Task = TableTask(kb, given.data, _maker(given.network, given.encoder))
    else:
        task = _make_task(given.task, method, options)
    for option in ("network", "facts", "functions") * (not is_table):
        if getattr(given, option):
            raise Error(f"--{option} applies to a .rules file with a table")
    options |= {name: value for name in _OF_THE_REASONER if (value := getattr(given, name))}
    _set_reasoner_options(task, given.task, options)
    options |= task.recorded_options
    epochs = given.epochs or task.epochs
    return task, Settings(
        given.task, options, method, given.plr, given.seed, epochs, given.patience
    )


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
    """answer with a trained run: each row of a table, or one input with its proof"""
    parser = argparse.ArgumentParser("ruleengine predict", description=predict_command.__doc__)
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="the folder that train wrote")
    add("inputs", nargs="+", metavar="INPUT", help="a table, a text, or one image for each symbol")
    add("--out", type=Path, metavar="F", help="table: where to write it (default: standard output)")
    add("--query", nargs="+", metavar="NAME", help="text: the two to ask about, or their chain")
    add("--task", metavar="MODULE:NAME", help="your own task, as it was given to train")
    _add_table_options(parser)
    given = parser.parse_intermixed_args(arguments)
    saved = checkpoint.load(given.run)
    settings = Settings(**saved["settings"])
    if settings.method == "end-to-end":
        raise Error(f"{given.run} is an end-to-end baseline, which uses no rules and has no proof")
    if saved.get("is_retired"):
        task = text_task(settings.task, settings.method, settings.options)
    else:
        task = _stored_task(given, settings, saved.get("task", {}))
    _set_reasoner_options(task, settings.task, settings.options)
    learner = learner_for(task, settings.method, settings.plr)
    checkpoint.restore(learner, saved["progress"]["best_weights"], given.run)
    if (device := _device(given, settings.task)) != "cpu":
        learner.to(device)
    if isinstance(task, TableTask):
        text = answered_table(task, learner)
        if given.out:
            write_text(given.out, text)
        else:
            print(text, end="")
        return 0
    x = task.read_query(given.inputs, given.query) if given.query else task.read(given.inputs)
    _show_prediction(learner, x)
    return 0


def _stored_task(given: argparse.Namespace, settings: Settings, stored: dict[str, Any]) -> Task:
    """A checkpoint must not choose which code is imported, so the user names that again."""
    options = {name: v for name, v in settings.options.items() if name not in _OF_THE_REASONER}
    if not _is_rules(settings.task):
        if settings.task not in _TASKS and given.task is None:
            advice = printable(f"to import it, add --task {settings.task}")
            raise Error(f"{given.run} is of your own task; {advice}")
        if given.out:
            raise Error("--out applies to a run that was trained on a table")
        return _make_task(given.task or settings.task, settings.method, options)
    if "network" in options and not given.network:
        advice = printable(f"to import it, add --network {options['network']}")
        raise Error(f"{given.run} has your own network; {advice}")
    if len(given.inputs) > 1:
        raise Error(f"{given.run} was trained on a table; give one table with the same columns")
    facts, functions = supplied_by(given)
    rules = stored["rules"] | {"functions": functions}
    if facts:
        raise Error(f"{given.run} holds its own facts; leave out --facts")
    make = _maker(given.network, options.get("encoder"))
    return TableTask(from_state(rules), Path(given.inputs[0]), make, stored["feeds"])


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


def _imported(name: str, what: str = "task") -> Any:
    module, _, attribute = name.rpartition(":")
    if not module:
        known = _TASKS if what == "task" else {}
        listed = f"a .rules file, {', '.join(known)}, or " * bool(known)
        raise Error(
            f"unknown {what} `{name}`{did_you_mean(name, known, f'expected {listed}module:name')}"
        )
    if not callable((found := module_names(module)).get(attribute)):
        raise Error(
            f"the module {module} has no {what} `{attribute}`{did_you_mean(attribute, found)}"
        )
    return found[attribute]


def _default_folder(task: str, resume: bool) -> Path:
    """Return the first free folder for a task, or to resume, the last one used."""

    def folder(number: int) -> Path:
        name = Path(task).stem if _is_rules(task) else task.replace(":", "-")
        return Path("runs", name + (f"-{number}" if number > 1 else ""))

    free = next(number for number in count(1) if not folder(number).exists())
    return folder(free - resume)


def _from(least: int) -> Any:
    def whole_number(text: str) -> int:
        if not least <= int(text) < 2**31:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least} up, got {text}")
        return int(text)

    return whole_number
