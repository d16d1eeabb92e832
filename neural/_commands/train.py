"""`ruleengine train`: makes the task that the options describe, and trains it."""

import argparse
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from ... import Error, KnowledgeBase, load
from ..._plugin.commands import INFERENCES, print_warnings, supplied_by
from ..._plugin.files import remove_partial_files, require_writable
from ..._plugin.questions import UnableError
from .._recipes import BUILT_IN, RECIPE_OPTIONS, add_recipe_options, settle_recipe_options
from .._samples.feeds.stories import StoryFeed
from .._samples.survey import PICTURE, TEXT
from .._samples.task import TableOptions, TableTask
from .._training import checkpoint, ranks, stored_rules
from .._training.choice import METHODS
from .._training.options import set_reasoner_options
from .._training.task import Task
from .._training.trainer import Run, Settings, require_same_setting, say
from ..networks._encoder import BILSTM
from ..networks._pretrained_pictures import reads_pictures
from .options import (
    TABLE_OPTIONS,
    add_shared_options,
    chosen_device,
    refuse,
    refuse_unused_functions,
    set_limits,
)
from .results import finish
from .tasks import (
    REASONER_OPTIONS,
    is_rules,
    named_task,
    network_maker,
)

_TASK_OPTIONS = (*RECIPE_OPTIONS, "tune")
_SHEET_OPTIONS = ("label", "window", "skip_conflicts")
_NETWORK_OPTIONS = ("encoder", "network")
_RECORDED_OPTIONS = (
    *_TASK_OPTIONS,
    *_NETWORK_OPTIONS,
    "literal",
    *_SHEET_OPTIONS,
    *REASONER_OPTIONS,
)
Saved = dict[str, Any]


def train_command(arguments: list[str]) -> int:
    """train a network on a task, from final answers alone"""
    given = _parsed(arguments)
    # A table's reader has its own message, and takes `book.xlsx#Sheet` too.
    if given.data is not None and not given.data.exists() and not is_rules(given.task):
        raise Error(f"--data {given.data}: no such file or folder")
    with ranks.joined(), _in_words_of(given.method):
        given.out = ranks.gathered(given.out or _default_folder(given.task, given.resume))[0]
        saved = _run_to_resume(given.out, given.resume)
        run = _new_run(given, saved)
        if given.resume and ranks.rank() == 0:
            remove_partial_files(given.out)
        if saved:
            run.resume(saved)
        elif given.resume:
            say(f"{given.out} holds no finished epoch, so the run starts from the first")
        if isinstance(run.task, TableTask) and ranks.rank() == 0:
            _tell_of_the_table(run.task, given.out)
        run.fit()
        finish(run, shlex.join(["ruleengine", "train", *arguments]))
    return 0


@contextmanager
def _in_words_of(method: str) -> Iterator[None]:
    """`--method proofs` picks its own inference, so it is no use to advise another."""
    try:
        yield
    except UnableError as error:
        if method != "proofs":
            raise
        cause = f"{error.what} does not work with --method proofs"
        raise Error(f"{cause}; leave that option out, for the exact loss") from None


def _parsed(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("ruleengine train", description=train_command.__doc__)
    add = parser.add_argument
    add("task", metavar="TASK", help=f"a .rules file, {', '.join(BUILT_IN)}, or module:name")
    add("--data", type=Path, metavar="PATH", help="your table, or the task's data folder")
    add("--method", choices=METHODS, help="default: exact, or the task's own")
    add("--plr", type=float, default=0.0, metavar="λ", help="PLR's weight, for exact and ws-nesyl")
    add("--seed", type=_from(0), default=0, metavar="N")
    add("--epochs", type=_from(1), metavar="N", help="default: the task's own")
    add(
        "--patience", type=_from(1), default=8, metavar="N", help="stop after N epochs with no gain"
    )
    add("--out", type=Path, metavar="DIR", help="default: a new folder in runs/")
    add("--resume", action="store_true", help="continue the run in --out from its last epoch")
    add("--inference", choices=INFERENCES, help="default: exact")
    add("--draws", type=_from(1), metavar="N", help="the worlds that sample and auto draw")
    add("--label", metavar="COLUMN", help="table: the column of answers (default: answer)")
    text = "table: train without the rows whose label the rules cannot derive"
    add("--skip-conflicts", action="store_true", help=text)
    text = "stories: also relate names of different sentences, up to N mentions apart"
    add("--window", type=_from(0), default=0, metavar="N", help=text)
    add_shared_options(parser)
    add("--encoder", metavar="NAME", help="a Hugging Face model for text or pictures, or bilstm")
    add("--tune", action="store_true", help="text: train the Hugging Face model too")
    text = "ws-nesyl and gsm: follow the paper to the letter, with no warm-up"
    add("--literal", action="store_true", help=text)
    add_recipe_options(parser)
    given = parser.parse_args(arguments)
    if given.plr and given.method not in (None, "exact", "ws-nesyl"):
        parser.error(f"--plr does not apply to --method {given.method}")
    settle_recipe_options(given)
    given.method = given.method or "exact"
    if given.method == "proofs" and is_rules(given.task):
        refuse(given, REASONER_OPTIONS, "does not apply to --method proofs, which has its own")
        given.inference = "best"
    if given.method not in ("ws-nesyl", "gsm"):
        refuse(given, ["literal"], "applies to --method ws-nesyl and gsm")
    return given


def _run_to_resume(out: Path, resume: bool) -> Saved | None:
    has_started = ranks.gathered((out / checkpoint.NAME).exists())[0]
    if has_started and not resume:
        advice = "add --resume to continue it, or choose another --out"
        raise Error(f"{out} already holds a run; {advice}")
    if out.exists() and not out.is_dir():
        raise Error(f"--out {out}: expected a folder")
    require_writable(out)
    saved = checkpoint.load(out) if has_started else None
    if saved and saved.get("retired", {}).get("release") == "0.1":
        cause = "was begun by release 0.1, and can predict but not train on"
        raise Error(f"{out} {cause}; start a new run with another --out")
    return saved


def _new_run(given: argparse.Namespace, saved: Saved | None) -> Run:
    device = chosen_device(given)
    if saved:
        require_same_setting(given.out, "task", saved["settings"]["task"], given.task)
    options = {name: value for name in _RECORDED_OPTIONS if (value := getattr(given, name))}
    task = _table_task(given, saved) if is_rules(given.task) else _named_task(given, options, saved)
    set_reasoner_options(task, options)
    # A run resumes with the options that it began with, even those that had no effect.
    if not saved:
        _refuse_unused_options(given, task)
    options |= task.recorded_options
    epochs = given.epochs or task.epochs
    settings = Settings(
        given.task, options, given.method, given.plr, given.seed, epochs, given.patience
    )
    kept: Saved = {
        "limits": set_limits(task, given, saved["limits"] if saved else {}),
        "rules": None,
        "retired": saved.get("retired", {}) if saved else {},
    }
    if given.task not in BUILT_IN:
        kept["rules"] = (saved and saved["rules"]) or stored_rules.stored_form(
            task.knowledge_base()
        )
    return Run(task, settings, given.data, given.out, device, kept)


def _table_task(given: argparse.Namespace, saved: Saved | None) -> Task:
    if given.data is None or given.data.is_dir():
        raise Error("expected the table of samples, as in --data table.csv")
    refuse(given, _TASK_OPTIONS, "does not apply to a table")
    facts, functions = supplied_by(given)
    kb = load(given.task, facts=facts, functions=functions)
    _warn_about(kb)
    if saved:
        stored_rules.require_same(kb, saved["rules"], given.out)
        kb = stored_rules.restored(saved["rules"], functions)
    make = network_maker(given.network, given.encoder)
    options = TableOptions(given.label, given.window, given.skip_conflicts)
    return TableTask(kb, given.data, make, saved["task"] if saved else None, options)


def _tell_of_the_table(task: TableTask, out: Path) -> None:
    if kinds := task.guessed_columns():
        say(kinds)
    counts = [f"{what}: {count:,}" for what, count in task.counts.items() if count]
    say("; ".join(counts))
    if task.conflicts:
        task.write_conflicts(out / "conflicts.csv")
        say(f"training skips the conflicts, which {out / 'conflicts.csv'} lists with their reasons")


def _named_task(given: argparse.Namespace, options: dict[str, Any], saved: Saved | None) -> Task:
    refuse(given, [*TABLE_OPTIONS, *_SHEET_OPTIONS], "applies to a .rules file with a table")
    task = named_task(given.task, given.method, options, saved and saved.get("retired"))
    if given.task in BUILT_IN:
        return task
    _warn_about(task.knowledge_base())
    if saved:
        stored_rules.require_same(task.knowledge_base(), saved["rules"], given.out)
        stored_rules.keep_bundled(task, saved["rules"])
    return task


def _warn_about(kb: KnowledgeBase) -> None:
    if ranks.rank() == 0:
        print_warnings(kb)


def _refuse_unused_options(given: argparse.Namespace, task: Task) -> None:
    if given.method == "end-to-end":
        reason = "does not apply to --method end-to-end, which uses no rules"
        refuse(given, REASONER_OPTIONS, reason)
    if task.inference not in ("sample", "auto"):
        refuse(given, ["draws"], "applies to --inference sample and auto")
    if not isinstance(task, TableTask):
        return
    refuse_unused_functions(given, task.rules)
    stories = [feed for feed in task.network_feeds if isinstance(feed, StoryFeed)]
    if not any(feed.form.names == 2 for feed in stories):
        refuse(given, ["window"], "applies to an input with two `any` indices, read from a story")
    kinds = {TEXT if kind == StoryFeed.kind else kind for kind in task.column_kinds().values()}
    if not kinds:
        refuse(given, ["network"], "does not apply, since the rules have no `neural` input")
    if kinds.isdisjoint([PICTURE, TEXT]):
        refuse(given, ["encoder"], "reads text or pictures, and no input's column holds any")
    if given.network:
        refuse(given, ["encoder"], "does not apply, since --network reads the cells")
    if (given.encoder or "").lower() == BILSTM:
        raise Error("on a table, --encoder takes a Hugging Face model's name or folder")
    if given.encoder:
        kind = PICTURE if reads_pictures(given.encoder) else TEXT
        if kind not in kinds:
            refuse(given, ["encoder"], f"reads {kind}s, and no input's column holds any")


def _default_folder(task: str, resume: bool) -> Path:
    """Return the first free folder for a task, or to resume, the last one used."""

    def folder(number: int) -> Path:
        name = Path(task).stem if is_rules(task) else task.replace(":", "-")
        return Path("runs", name + (f"-{number}" if number > 1 else ""))

    free = next(number for number in count(1) if not folder(number).exists())
    return folder(free - resume)


def _from(least: int) -> Any:
    def whole_number(text: str) -> int:
        if not least <= int(text) < 2**31:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least} up, got {text}")
        return int(text)

    return whole_number
