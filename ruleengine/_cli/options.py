"""The command-line options that all commands share: facts, Python functions and limits."""

import argparse
import importlib
import math
import os
import runpy
import sys
from typing import Any

from .._core.program import Supplied
from .._diagnostics import Error
from .._limits import Limits

_LIMITS = {
    "atoms": "the most ground atoms",
    "rules": "the most ground rule instances",
    "nodes": "the most nodes of a circuit",
    "seconds": "the time for grounding, and again for compiling",
    "cache_bytes": "the memory for the compiled questions that training keeps",
}


def add_data_options(parser: argparse.ArgumentParser) -> None:
    text = "the table for a `facts` declaration; repeat it for several"
    parser.add_argument(
        "--facts", action="append", default=[], type=_pair, metavar="NAME=FILE", help=text
    )
    text = "the Python module or file that defines each `function`"
    parser.add_argument("--functions", metavar="MODULE", help=text)


def add_limit_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("limits")
    for name, meaning in _LIMITS.items():
        text = f"{meaning} (default: {getattr(Limits(), name):,.0f})"
        group.add_argument(
            f"--max-{name.replace('_', '-')}", type=_positive, metavar="N", help=text
        )


def limits_of(given: argparse.Namespace) -> Limits:
    stated = {name: getattr(given, f"max_{name}") for name in _LIMITS}
    return Limits(**{name: value for name, value in stated.items() if value is not None})


def _positive(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise argparse.ArgumentTypeError(f"expected a positive number, such as 2e7, got {text}")
    return int(number) if number.is_integer() else number


def _pair(text: str) -> tuple[str, str]:
    name, _, file = text.partition("=")
    if not (name and file):
        raise argparse.ArgumentTypeError(f"expected NAME=FILE, such as edge=edges.csv, got {text}")
    return name, file


def supplied_by(given: argparse.Namespace) -> Supplied:
    names = module_names(given.functions) if given.functions else {}
    return Supplied(dict(given.facts), {n: code for n, code in names.items() if callable(code)})


def module_names(module: str) -> dict[str, Any]:
    """Run the module that the user named. It is looked for in the working directory too."""
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        if module.endswith(".py"):
            return runpy.run_path(module)
        return vars(importlib.import_module(module))
    except Exception as error:  # it is the user's code, and may raise anything
        raise Error(f"cannot import {module}: {type(error).__name__}: {error}") from error
