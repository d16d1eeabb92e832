"""Makes the learner of a stored run again, with the weights of its best epoch."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ... import Error
from .._training import checkpoint
from .._training.choice import learner_for
from .._training.learners import Learner
from .._training.options import set_reasoner_options
from .._training.task import Task


def require_rules(path: Path, saved: Mapping[str, Any]) -> None:
    if saved["settings"]["method"] == "end-to-end":
        raise Error(f"{path} is an end-to-end baseline, which uses no rules and has no proof")


def restored_learner(
    path: Path, saved: Mapping[str, Any], task: Task, device: str, limits: Mapping[str, Any]
) -> Learner:
    """`limits` replace those that the run was trained with."""
    require_rules(path, saved)
    settings = saved["settings"]
    set_reasoner_options(task, settings["options"])
    task.limits = replace(task.limits, **{**saved["limits"], **limits})
    # The first weights are random, and loading a run must not move the caller's generator.
    with torch.random.fork_rng(devices=[]):
        learner = learner_for(task, settings["method"], settings["plr"])
    checkpoint.restore(learner, saved["progress"]["best_weights"], path)
    if device != "cpu":
        learner.to(device)
    return learner.eval()
