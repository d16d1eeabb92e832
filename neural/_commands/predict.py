"""`ruleengine predict`: loads a run, and answers with it."""

import argparse
from pathlib import Path
from typing import Any

import torch

from ... import Error
from ..._engine.plugin import printable, show, supplied_by
from .._tables.answers import write_answers
from .._tables.task import TableTask
from .._training import checkpoint, stored_rules
from .._training.choice import learner_for
from .._training.devices import moved
from .._training.learners import Learner
from .._training.proofs import proof_text
from .._training.task import Task
from .._training.trainer import Settings
from .options import (
    TABLE_OPTIONS,
    add_shared_options,
    chosen_device,
    refuse,
    refuse_unused_functions,
    set_limits,
)
from .tasks import BUILT_IN, is_rules, named_task, network_maker, set_reasoner_options


def predict_command(arguments: list[str]) -> int:
    """answer with a trained run: each row of a table, or one input with its proof"""
    parser = argparse.ArgumentParser("ruleengine predict", description=predict_command.__doc__)
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="the folder that train wrote")
    add("inputs", nargs="+", metavar="INPUT", help="a table, a text, or one image for each symbol")
    add("--out", type=Path, metavar="F", help="table: where to write it (default: standard output)")
    add("--query", nargs="+", metavar="NAME", help="text: the two to ask about, or their chain")
    add("--task", metavar="MODULE:NAME", help="your own task, as it was given to train")
    add_shared_options(parser)
    given = parser.parse_intermixed_args(arguments)
    saved = checkpoint.load(given.run)
    settings = Settings(**saved["settings"])
    if settings.method == "end-to-end":
        raise Error(f"{given.run} is an end-to-end baseline, which uses no rules and has no proof")
    device = chosen_device(given)
    make = _table_task if is_rules(settings.task) else _named_task
    task = make(given, settings, saved)
    set_reasoner_options(task, settings.options)
    set_limits(task, given, saved["limits"])
    learner = learner_for(task, settings.method, settings.plr)
    checkpoint.restore(learner, saved["progress"]["best_weights"], given.run)
    if device != "cpu":
        learner.to(device)
    if isinstance(task, TableTask):
        write_answers(task, learner, Path(given.inputs[0]), given.out)
    else:
        x = task.read_query(given.inputs, given.query) if given.query else task.read(given.inputs)
        show_prediction(learner, moved(x, device))
    return 0


def _named_task(given: argparse.Namespace, settings: Settings, saved: dict[str, Any]) -> Task:
    """A checkpoint must not choose which code is imported, so the user names that again."""
    refuse(given, ["out", *TABLE_OPTIONS], "applies to a run that was trained on a table")
    if settings.task in BUILT_IN:
        refuse(given, ["task"], f"does not apply, since {given.run} is of the task {settings.task}")
        return named_task(settings.task, settings.method, settings.options, saved.get("retired"))
    if given.task is None:
        advice = printable(f"to import it, add --task {settings.task}")
        raise Error(f"{given.run} is of your own task; {advice}")
    task = named_task(given.task, settings.method, settings.options)
    stored_rules.keep_bundled(task, saved["rules"])
    return task


def _table_task(given: argparse.Namespace, settings: Settings, saved: dict[str, Any]) -> Task:
    refuse(given, ["task", "query"], "does not apply to a run that was trained on a table")
    refuse(given, ["facts"], f"does not apply, since {given.run} holds its own facts")
    if "network" not in settings.options:
        refuse(given, ["network"], f"does not apply, since {given.run} has the default networks")
    elif not given.network:
        advice = printable(f"to import it, add --network {settings.options['network']}")
        raise Error(f"{given.run} has your own network; {advice}")
    if len(given.inputs) > 1:
        raise Error(f"{given.run} was trained on a table; give one table with the same columns")
    kb = stored_rules.restored(saved["rules"], supplied_by(given).functions)
    refuse_unused_functions(given, kb)
    make = network_maker(given.network, settings.options.get("encoder"))
    return TableTask(kb, None, make, saved["task"])


@torch.no_grad()
def show_prediction(learner: Learner, x: Any) -> None:
    answer, certainty, proof = learner.eval().shown(x)
    tree = proof_text(proof)
    print(f"answer: {show(answer)}\n{learner.certainty}: {certainty:.4g}\n{tree}")
