"""The rules that a checkpoint holds, so that a run keeps the meaning that it was trained with."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ... import Error, KnowledgeBase, load
from ..._engine.plugin import bundled, from_state, migrations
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
    if now.get("facts"):
        before = stored_form(restored(stored, {}))["facts"]
        if changed := [name for name, facts in now["facts"].items() if facts != before.get(name)]:
            cause = f"was trained with other facts for `{changed[0]}`"
            raise Error(f"{run} {cause}; resume with the same, or start a new run")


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
