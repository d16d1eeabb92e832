"""The rules that a checkpoint holds, so that a run keeps the meaning that it was trained with."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ... import Error, KnowledgeBase, load
from ..._plugin.files import migrations
from ..._plugin.programs import bundled, from_state
from ..._plugin.values import to_python
from .task import Task

Stored = dict[str, Any]


def stored_form(kb: KnowledgeBase) -> Stored:
    """Return plain data: the text with all that it imports, and the facts."""
    state = kb.__getstate__()
    if "problog" in state:
        return {"problog": state["problog"][1]}
    return {name: part for name, part in state.items() if name != "functions"}


def restored(stored: Stored, functions: Mapping[str, Callable[..., Any]]) -> KnowledgeBase:
    return from_state(stored | {"functions": functions})


def require_same(kb: KnowledgeBase, stored: Stored | None, run: Path) -> None:
    """Compare what the user wrote. The bundled rules may have changed with a release."""
    if stored is None:
        return
    now = stored_form(kb)
    if _own_texts(now) != _own_texts(stored):
        raise Error(f"{run} was trained with other rules; resume with the same, or start a new run")
    if not now.get("facts"):
        return
    before = restored(stored, {})._program.tables
    # Up to 0.2, each cell was typed alone, so `TRUE` and `2024-03-15` were names.
    is_untyped = stored["sources"][0].get("language", 1) == 1
    for name, facts in kb._program.tables.items():
        if name not in before or _rows(facts, is_untyped) != _rows(before[name], is_untyped):
            cause = f"was trained with other facts for `{name}`"
            raise Error(f"{run} {cause}; resume with the same, or start a new run")


def _rows(facts: Any, as_text: bool) -> set[Any]:
    rows = set(map(to_python, facts.rows))
    if not as_text:
        return rows
    return {tuple("" if cell is None else str(cell).lower() for cell in row) for row in rows}


def _own_texts(stored: Stored) -> list[str]:
    if "problog" in stored:
        return [stored["problog"]]
    own = [source["text"] for source in stored["sources"] if source["name"] not in bundled()]
    return [text.replace("\r\n", "\n") for text in own]


def _sources_of_0_2() -> Iterator[Stored]:
    """Up to 0.2, the checkpoint of a user's task held no rules."""
    for former_name, name in migrations.RENAMED_RULES.items():
        main, *imported = load(name).__getstate__()["sources"]
        yield main | {"name": former_name}
        yield from imported


def keep_bundled(task: Task, stored: Stored | None) -> None:
    """Give a user's task, whose own rules it loads itself, the bundled rules of its run."""
    state = task.knowledge_base().__getstate__()
    if "problog" in state:
        return
    sources = {source["name"]: source for source in state["sources"]}
    kept = _sources_of_0_2() if stored is None else stored.get("sources", ())
    former = {source["name"]: source for source in kept if source["name"] in bundled()}
    kb = from_state(state | {"sources": list((sources | former).values())})
    task.knowledge_base = lambda: kb  # type: ignore[method-assign]
