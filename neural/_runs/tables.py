"""Trains on a table: in memory with `table_trainer`, or as a run with `train_on_table`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ... import Error, KnowledgeBase
from ..._files import write_text
from ..._inference.table import UnableError
from ..._tables.writing import Verbatim, csv_text
from .._samples.feeds.features import FeatureFeed
from .._samples.feeds.stories import StoryFeed
from .._samples.names import tell_of_names
from .._samples.options import OWN_OPTIONS, TableOptions
from .._samples.survey import PICTURE, TEXT
from .._samples.task import TableTask
from .._training import ranks, stored_rules
from .._training.concepts import first_few
from .._training.fingerprint import code_fingerprint
from .._training.methods import Method
from .._training.options import Options, refuse, stated
from .._training.trainer import Trainer
from ..networks._brackets import bracketed_names
from ..networks._encoder import BILSTM
from ..networks._hub import reads_pictures
from .folder import Folder
from .training import train_in


def table_trainer(
    kb: KnowledgeBase,
    table: object,
    options: Options,
    own: TableOptions,
    state: Mapping[str, Any] | None = None,
) -> Trainer:
    """Check the rows, and return a trainer whose `epochs` train. It writes and prints nothing.

    `table` is a path or a data frame. `state` is that of the reader of a run to resume.
    """
    task = TableTask(kb, table, own, state)
    options = replace(options, own=stated(own, OWN_OPTIONS))
    method = Method.named(options.method or task.method)
    if method.ranks_proofs:
        reason = f"does not apply to --method {method.name}, which has its own"
        refuse(options, ["inference", "draws"], reason)
        options = replace(options, inference="best")
    options.set_on(task)
    if state is None:
        options.refuse_unused(task)
        _refuse_unused(own, task)
    try:
        return Trainer(task, options, None)
    except UnableError as error:
        if not method.ranks_proofs:
            raise
        cause = f"{error.what} does not work with --method {method.name}"
        raise Error(f"{cause}; leave that option out, for the exact loss") from None


def train_on_table(
    folder: Folder,
    kb: KnowledgeBase,
    table: object,
    options: Options,
    own: TableOptions,
    functions: Mapping[str, Callable[..., Any]],
    command: str,
) -> None:
    """`functions` are those that `kb` was loaded with."""
    if saved := folder.saved:
        stored_rules.require_same(kb, saved["rules"], folder.path)
        kb = stored_rules.restored(saved["rules"], functions)
    if own.window and not (options.method or options.inference):
        ranks.say("compiling each story exactly; if that is slow, try --method proofs")
    trainer = table_trainer(kb, table, options, own, saved["table"] if saved else None)
    task = trainer.task
    assert isinstance(task, TableTask)
    if ranks.rank() == 0:
        _tell_of_the_table(task, folder.path)
    kept = kept_of(task, functions)
    train_in(folder, trainer, kept | {"rules": saved["rules"]} if saved else kept, command)


def kept_of(task: TableTask, functions: Mapping[str, Callable[..., Any]]) -> dict[str, Any]:
    """Return what a checkpoint holds beside the trainer's state, and note the code in the task."""
    code = code_fingerprint(map(functions.get, task.rules.functions))
    task.stored = {**task.stored, "functions": code}
    return {"rules": stored_rules.stored_form(task.rules), "table": task.reader.state()}


def write_conflicts(task: TableTask, out: Path) -> Path:
    sheet, checker, path = task.sheet, task.checker(task.sheet), out / "conflicts.csv"
    rows = [
        [each.x.line, checker.reason(each), *map(Verbatim, sheet.rows[each.x.line])]
        for each in task.conflicts
    ]
    write_text(path, csv_text([["line", "reason", *sheet.table.header], *rows]))
    return path


def _refuse_unused(own: TableOptions, task: TableTask) -> None:
    if not any(feed.pairs_names for feed in task.stories):
        refuse(own, ["window"], "applies to an input with two `any` indices, read from a story")
    kinds = {TEXT if kind == StoryFeed.kind else kind for kind in task.column_kinds().values()}
    if not kinds:
        refuse(own, ["network"], "does not apply, since the rules have no `neural` input")
    if kinds.isdisjoint([PICTURE, TEXT]):
        refuse(own, ["encoder"], "reads text or pictures, and no input's column holds any")
    if own.network:
        refuse(own, ["encoder"], "does not apply, since --network reads the cells")
    model = None if own.encoder == BILSTM else own.encoder
    if own.encoder == BILSTM and set(task.column_kinds().values()) != {StoryFeed.kind}:
        raise Error("--encoder bilstm reads only stories; name a Hugging Face model or its folder")
    if model and (kind := PICTURE if reads_pictures(model) else TEXT) not in kinds:
        refuse(own, ["encoder"], f"reads {kind}s, and no input's column holds any")
    if not (task.stories and model):
        refuse(own, ["tune"], "applies to a Hugging Face model that reads stories")


def _tell_of_the_table(task: TableTask, out: Path) -> None:
    if any(isinstance(feed, FeatureFeed) for feed in task.network_feeds):
        by_kind: dict[str, list[str]] = {}
        for name, kind in task.column_kinds().items():
            by_kind.setdefault(kind, []).append(name)
        ranks.say(
            "; ".join(f"read as {kind}: {first_few(names)}" for kind, names in by_kind.items())
        )
    ranks.say("; ".join(f"{what}: {count:,}" for what, count in task.counts.items() if count))
    tell_of_names(map(bracketed_names, task.sheet.stories.values()))
    if task.conflicts:
        path = write_conflicts(task, out)
        ranks.say(f"training skips the conflicts, which {path} lists with their reasons")
