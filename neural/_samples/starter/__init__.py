"""`ruleengine init`: a small working project to change."""

import argparse
import shlex
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from .... import Error
from ...._files import write_text
from ...._tables.writing import csv_text
from . import features, pictures, stories


class _Starter(NamedTuple):
    name: str  # of its rules
    rules: str
    rows: Callable[[], Sequence[Sequence[object]]]  # with the header
    options: Sequence[str] = ()  # for `train`


_STARTERS = {
    "pictures": _Starter("sum.rules", pictures.RULES, pictures.rows),
    "features": _Starter("loan.rules", features.RULES, features.rows, ("--epochs", "6")),
    "stories": _Starter("race.rules", stories.RULES, stories.rows, ("--epochs", "2")),
}


def init_command(arguments: list[str]) -> int:
    """write a small working example: rules, and a table to train on"""
    parser = argparse.ArgumentParser("ruleengine init", description=init_command.__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    text = "what the network reads: pictures (the default), columns of features, or stories"
    parser.add_argument("--kind", choices=_STARTERS, default="pictures", help=text)
    given = parser.parse_args(arguments)
    starter = _STARTERS[given.kind]
    rules, table = given.folder / starter.name, given.folder / "table.csv"
    subfolders = [given.folder / pictures.FOLDER] if given.kind == "pictures" else []
    if taken := [path for path in (rules, table, *subfolders) if path.exists()]:
        raise Error(f"{taken[0]} already exists; choose another folder")
    try:
        for subfolder in subfolders:
            pictures.write_pictures(subfolder)
        write_text(table, csv_text(starter.rows()))
        write_text(rules, starter.rules)
    except (Error, KeyboardInterrupt):  # a part would stand in the way of the next try
        for subfolder in subfolders:
            shutil.rmtree(subfolder, ignore_errors=True)
        if table.is_file():
            table.unlink()
        raise
    written = f"{rules}, {table} and its pictures" if subfolders else f"{rules} and {table}"
    train = ["ruleengine", "train", str(rules), "--data", str(table), *starter.options]
    print(f"Wrote {written}. Train with:\n  {shlex.join(train)}")
    if subfolders:
        print("For other starters, add --kind features or --kind stories.")
    return 0
