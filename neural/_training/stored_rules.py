"""The rules that a checkpoint holds, so that a run keeps the meaning that it was trained with."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ... import Error, KnowledgeBase
from ..._knowledge import from_state
from ..._storage import run_rules
from .task import Task

Stored = dict[str, Any]


def stored_form(kb: KnowledgeBase) -> Stored:
    """Return plain data: the text with all that it imports, and the facts."""
    return run_rules.stored_form(kb.__getstate__())


def restored(stored: Stored, functions: Mapping[str, Callable[..., Any]]) -> KnowledgeBase:
    return from_state(stored | {"functions": functions})


def require_same(kb: KnowledgeBase, stored: Stored | None, run: Path) -> None:
    if stored and (changed := run_rules.difference(stored_form(kb), stored)):
        raise Error(f"{run} was trained with {changed}; resume with the same, or start a new run")


def keep_bundled(task: Task, stored: Stored | None) -> None:
    """Give a user's task, whose own rules it loads itself, the bundled rules of its run."""
    kb = from_state(run_rules.as_in_run(task.knowledge_base().__getstate__(), stored))
    task.knowledge_base = lambda: kb  # type: ignore[method-assign]
