"""Finds and loads the rule files that a command was given."""

import argparse
import os
from pathlib import Path

from .._core.program import Program
from .._diagnostics import Error
from .._knowledge import KnowledgeBase, load
from .._syntax.imports import files_in, find_source
from .main import UsageError
from .options import add_data_options, supplied_by


def add_loading_options(parser: argparse.ArgumentParser) -> None:
    text = "let a .pl file run the Python modules that it names"
    parser.add_argument("--allow-python", action="store_true", help=text)
    add_data_options(parser)


def loaded(given: argparse.Namespace) -> KnowledgeBase:
    file, (facts, functions) = existing(given.file), supplied_by(given)
    return load(file, allow_python=given.allow_python, facts=facts, functions=functions)


def rule_files(targets: list[str]) -> list[str]:
    """Return files and bundled names as they are, and each folder's `.rules` files."""
    found: list[str] = []
    for target in targets:
        inside = files_in(Path(target)) if os.path.isdir(target) else []
        found += map(str, inside) if inside else [existing(target)]
    return list(dict.fromkeys(found))


def existing(target: str) -> str:
    try:
        find_source(target)
    except Error as error:
        raise UsageError(str(error)) from None
    return target


def other_than_sources(out: Path, program: Program) -> Path:
    if any(source.path == out.resolve() for source in program.parsed.imports):
        raise UsageError(f"--out {out} would overwrite the rules; choose another name")
    if any(Path(facts.name).resolve() == out.resolve() for facts in program.tables.values()):
        raise UsageError(f"--out {out} would overwrite a table of facts; choose another name")
    return out
