"""The options that `train`, `evaluate` and `predict` share."""

import argparse
import os
from dataclasses import asdict
from typing import Any

import torch

from ... import Error, KnowledgeBase, Limits
from ..._cli import options
from .._runs.restoring import Saved, require_table_run, restored_table_learner
from .._training.learners import Learner
from .._training.options import Options, refuse
from .tasks import imported

TABLE_OPTIONS = ("network", "facts", "functions")


def add_shared_options(parser: argparse.ArgumentParser) -> None:
    text = "table: your function or class that makes a network, given its number of logits"
    parser.add_argument("--network", metavar="MODULE:NAME", help=text)
    parser.add_argument("--device", default="cpu", metavar="D", help="such as cuda or mps")
    options.add_data_options(parser)
    options.add_limit_options(parser)


def refuse_unused_functions(given: argparse.Namespace, kb: KnowledgeBase) -> None:
    if not kb.functions:
        refuse(given, ["functions"], "does not apply, since the rules declare no `function`")


def stated_limits(given: argparse.Namespace) -> dict[str, Any]:
    flags = {name: getattr(given, f"max_{name}") for name in asdict(Limits())}
    return {name: value for name, value in flags.items() if value is not None}


def options_of_run(given: argparse.Namespace, saved: Saved) -> Options:
    return Options.of_run(saved, chosen_device(given), stated_limits(given))


def learner_for_tables(given: argparse.Namespace, saved: Saved) -> Learner:
    """Restore a run that was trained on a table."""
    refuse(given, ["facts"], f"does not apply, since {given.run} holds its own facts")
    require_table_run(given.run, saved, bool(given.network))  # before any code is imported
    network = imported(given.network, "network") if given.network else None
    functions = options.supplied_by(given).functions
    learner = restored_table_learner(
        given.run, saved, options_of_run(given, saved), network, functions
    )
    refuse_unused_functions(given, learner.reasoner.kb)
    return learner


def chosen_device(given: argparse.Namespace) -> str:
    """Under `torchrun`, `cuda` means each process's own card."""
    device = str(given.device)
    if device == "cuda" and "LOCAL_RANK" in os.environ:
        device = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise Error(f"cannot use --device {device}: {error}".partition("\n")[0][:300]) from None
    return device
