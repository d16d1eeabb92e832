"""`ruleengine train`: makes the task that the options describe, and trains it."""

import argparse
import shlex
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ... import Error, KnowledgeBase, load
from ..._cli.options import supplied_by
from ..._inference.table import INFERENCES
from ..._lint.quick import print_warnings
from .._recipes import (
    BUILT_IN,
    RECIPE_OPTIONS,
    TableRecipe,
    add_recipe_options,
    settle_recipe_options,
    whole_from,
)
from .._runs.folder import Folder, run_folder
from .._runs.tables import train_on_table
from .._runs.training import train_in
from .._samples.names import tell_of_names
from .._samples.options import OWN_OPTIONS, TableOptions
from .._training import ranks, stored_rules
from .._training.methods import METHODS
from .._training.options import Options, refuse, stated
from .._training.task import Task
from .._training.trainer import Trainer, require_same_setting
from ..networks._finder import NameFinder
from ..networks._text import Text
from .options import (
    TABLE_OPTIONS,
    add_shared_options,
    chosen_device,
    refuse_unused_functions,
    stated_limits,
)
from .tasks import imported, named_task

_COMMON_OPTIONS = ("method", "plr", "seed", "epochs", "patience", "inference", "draws", "literal")


def train_command(arguments: list[str]) -> int:
    """train a network on a task, from final answers alone"""
    given, command = _parsed(arguments), shlex.join(["ruleengine", "train", *arguments])
    is_table = given.task.lower().endswith(".rules")
    name = Path(given.task).stem if is_table else given.task.replace(":", "-")
    with run_folder(given.out, name, given.resume) as folder:
        if folder.saved:
            _require_resumable(folder.path, folder.saved, given.task)
        options = Options(
            given.task,
            **stated(given, _COMMON_OPTIONS),
            own=stated(given, [*RECIPE_OPTIONS, "tune", "encoder"]),
            limits=(folder.saved["limits"] if folder.saved else {}) | stated_limits(given),
            device=chosen_device(given),
        )
        if is_table:
            _train_on_table(given, folder, options, command)
        elif isinstance(task := _checked_task(given, options), TableRecipe):
            _train_by_recipe(task, given, folder, options, command)
        else:
            _train_task(task, given, folder, options, command)
    return 0


def _parsed(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("ruleengine train", description=train_command.__doc__)
    add = parser.add_argument
    add("task", metavar="TASK", help=f"a .rules file, {', '.join(BUILT_IN)}, or module:name")
    add("--data", type=Path, metavar="PATH", help="your table, or the task's data folder")
    add("--method", choices=METHODS, help="default: exact, or the task's own")
    add("--plr", type=float, default=0.0, metavar="λ", help="PLR's weight, for exact and ws-nesyl")
    add("--seed", type=whole_from(0), default=0, metavar="N")
    add("--epochs", type=whole_from(1), metavar="N", help="default: the task's own")
    add(
        "--patience",
        type=whole_from(1),
        default=8,
        metavar="N",
        help="stop after N epochs with no gain",
    )
    add("--out", type=Path, metavar="DIR", help="default: a new folder in runs/")
    add("--resume", action="store_true", help="continue the run in --out, up to --epochs")
    add("--inference", choices=INFERENCES, help="default: exact")
    add("--draws", type=whole_from(1), metavar="N", help="the worlds that sample and auto draw")
    add("--label", metavar="COLUMN", help="table: the column of answers (default: answer)")
    text = "table: train without the rows whose label the rules cannot derive"
    add("--skip-conflicts", action="store_true", help=text)
    text = "stories: also relate names of different sentences, up to N mentions apart"
    add("--window", type=whole_from(0), default=0, metavar="N", help=text)
    add("--names", type=Path, metavar="FILE", help="stories: further names to find, one a line")
    add_shared_options(parser)
    add("--encoder", metavar="NAME", help="a Hugging Face model for text or pictures, or bilstm")
    add("--tune", action="store_true", help="text: train the Hugging Face model too")
    text = "ws-nesyl and gsm: follow the paper to the letter, until validation stops gaining"
    add("--literal", action="store_true", help=text)
    add_recipe_options(parser)
    given = parser.parse_args(arguments)
    settle_recipe_options(given)
    return given


def _require_resumable(out: Path, saved: dict[str, Any], task: str) -> None:
    require_same_setting(out, "task", saved["settings"]["task"], task)
    if saved.get("retired"):
        cause = "has a network that is no longer trained, so it can predict but not train on"
        raise Error(f"{out} {cause}; start a new run with another --out")


def _train_on_table(
    given: argparse.Namespace, folder: Folder, options: Options, command: str
) -> None:
    if given.data is None or given.data.is_dir():
        raise Error("expected the table of samples, as in --data table.csv")
    refuse(given, RECIPE_OPTIONS, "does not apply to a table")
    facts, functions = supplied_by(given)
    kb = load(given.task, facts=facts, functions=functions)
    refuse_unused_functions(given, kb)
    _warn_about(kb)
    network = imported(given.network, "network") if given.network else None
    names = _listed_names(given, folder, folder.saved["table"] if folder.saved else {})
    own = TableOptions(**stated(given, OWN_OPTIONS), names=names, make_network=network)
    train_on_table(folder, kb, given.data, options, own, functions, command)


def _checked_task(given: argparse.Namespace, options: Options) -> Task | TableRecipe:
    if given.data is not None and not given.data.exists():
        raise Error(f"--data {given.data}: no such file or folder")
    for_tables = [*TABLE_OPTIONS, "label", "window", "skip_conflicts"]
    refuse(given, for_tables, "applies to a .rules file with a table")
    return named_task(options)


def _train_by_recipe(
    recipe: TableRecipe, given: argparse.Namespace, folder: Folder, options: Options, command: str
) -> None:
    if saved := folder.saved:  # a run of another method has no table
        require_same_setting(folder.path, "method", saved["settings"]["method"], recipe.method)
    names = _listed_names(given, folder, saved["table"] if saved else {})
    own = TableOptions(**recipe.options, names=names, part="part")
    options, table = replace(options, method=recipe.method), recipe.rows(given.data, names)
    train_on_table(folder, load(recipe.rules), table, options, own, {}, command)


def _train_task(
    task: Task, given: argparse.Namespace, folder: Folder, options: Options, command: str
) -> None:
    rules = folder.saved["rules"] if folder.saved else None
    if not folder.saved:
        options.refuse_unused(task)
    if given.task not in BUILT_IN:
        _warn_about(task.knowledge_base())
        if folder.saved:
            stored_rules.require_same(task.knowledge_base(), rules, folder.path)
            stored_rules.keep_bundled(task, rules)
        rules = rules or stored_rules.stored_form(task.knowledge_base())
    if task.name_finder is None:
        refuse(given, ["names"], f"does not apply to the task {given.task}")
    elif names := _listed_names(given, folder, folder.saved or {}):
        task.name_finder = NameFinder(names)
    trainer = Trainer(task, options, given.data)
    finder = task.name_finder and asdict(task.name_finder)
    if finder:
        tell_of_names(each.x.names for each in trainer.train if isinstance(each.x, Text))
    train_in(folder, trainer, {"rules": rules, "table": None, "finder": finder}, command)


def _listed_names(
    given: argparse.Namespace, folder: Folder, kept: Mapping[str, Any]
) -> tuple[str, ...]:
    """A run that resumes has its own list."""
    listed = NameFinder.of(given.names).listed
    if not kept.get("finder"):
        return listed
    own = tuple(kept["finder"]["listed"])
    if listed and set(listed) != set(own):
        raise Error(f"{folder.path} was trained with other --names; resume with the same")
    return own


def _warn_about(kb: KnowledgeBase) -> None:
    if ranks.rank() == 0:
        print_warnings(kb)
