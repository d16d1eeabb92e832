"""The options that `train` and `predict` share."""

import argparse
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

import torch

from ... import Error, KnowledgeBase, Limits
from ..._plugin.commands import options
from .._training.task import Task

TABLE_OPTIONS = ("network", "facts", "functions")


def add_shared_options(parser: argparse.ArgumentParser) -> None:
    text = "table: your function or class that makes a network, given its number of logits"
    parser.add_argument("--network", metavar="MODULE:NAME", help=text)
    parser.add_argument("--device", default="cpu", metavar="D", help="such as cuda or mps")
    options.add_data_options(parser)
    options.add_limit_options(parser)


def refuse(given: argparse.Namespace, names: Iterable[str], reason: str) -> None:
    """Refuse any of these options, since it would have no effect."""
    if stated := [name for name in names if getattr(given, name)]:
        raise Error(f"--{stated[0].replace('_', '-')} {reason}")


def refuse_unused_functions(given: argparse.Namespace, kb: KnowledgeBase) -> None:
    if not kb._program.functions:
        refuse(given, ["functions"], "does not apply, since the rules declare no `function`")


def set_limits(task: Task, given: argparse.Namespace, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the limits that were stated now or earlier, which the run keeps."""
    flags = {name: getattr(given, f"max_{name}") for name in asdict(Limits())}
    stated = {**stored, **{name: value for name, value in flags.items() if value is not None}}
    task.limits = replace(task.limits, **stated)
    return stated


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
