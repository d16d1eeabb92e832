"""The command-line options that bring facts and Python functions to the rules."""

import argparse
import importlib
import os
import runpy
import sys
from typing import Any

from .._diagnostics import Error
from .._rules.program import Supplied


def add_data_options(parser: argparse.ArgumentParser) -> None:
    text = "the table for a `facts` declaration; repeat it for several"
    parser.add_argument(
        "--facts", action="append", default=[], type=_pair, metavar="NAME=FILE", help=text
    )
    text = "the Python module or file that defines each `function`"
    parser.add_argument("--functions", metavar="MODULE", help=text)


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
