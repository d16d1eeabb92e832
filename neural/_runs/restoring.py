"""Makes the learner of a stored run again, with the weights of its best epoch."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from ... import Error
from ..._diagnostics import printable
from .._samples.options import TableOptions
from .._samples.task import TableTask
from .._training import checkpoint, stored_rules
from .._training.learners import Learner, learner_for
from .._training.methods import Method
from .._training.options import Options
from .._training.task import Task

Saved = Mapping[str, Any]


def require_rules(path: Path, saved: Saved) -> None:
    if not (method := Method.named(saved["settings"]["method"])).uses_rules:
        raise Error(f"{path} is an {method.name} baseline, which uses no rules and has no proof")


def restored_learner(path: Path, saved: Saved, task: Task, options: Options) -> Learner:
    require_rules(path, saved)
    options.set_on(task)
    task._checks_logits = False  # the network has been trained as it is
    # The first weights are random, and loading a run must not move the caller's generator.
    with torch.random.fork_rng(devices=[]):
        learner = learner_for(task, options.plr)
    checkpoint.restore(learner, saved["progress"]["best_weights"], path)
    if options.device != "cpu":
        learner.to(options.device)
    return learner.eval()


def require_table_run(path: Path, saved: Saved, has_network: bool) -> None:
    settings = saved["settings"]
    if not saved["table"]:
        advice = "`ruleengine predict` answers one input with it, and its report has its figures"
        raise Error(
            printable(f"{path} is of the task {settings['task']}, and reads no table; {advice}")
        )
    if (own := settings["options"].get("network")) and not has_network:
        advice = f"add --network {own}, or in Python pass it as `network`"
        raise Error(printable(f"{path} has your own network; {advice}"))
    if has_network and not own:
        raise Error(f"--network does not apply, since {path} has the default networks")


def restored_table_learner(
    path: Path,
    saved: Saved,
    options: Options,
    network: Callable[..., Any] | None,
    functions: Mapping[str, Callable[..., Any]],
) -> Learner:
    require_table_run(path, saved, network is not None)
    kb = stored_rules.restored(saved["rules"], functions)
    task = TableTask(kb, None, TableOptions(**options.own, make_network=network), saved["table"])
    return restored_learner(path, saved, task, options)
