"""The rules in a checkpoint, as a pickle's state without its functions."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from .._syntax.imports import bundled, open_source, parse_with_imports
from .._tables.store import Facts
from .._values import to_python
from . import rules
from .facts import restored_facts
from .languages import LANGUAGE, upgraded_text
from .own_terms import FUNCTIONS_OF_LANGUAGE_2
from .pickles import State

# Up to 0.2, each of these bundled names meant the rules that now have the other.
_RENAMED_RULES = {
    "kinship": "kinship/possible",
    "temporal": "temporal/timebank",
    "temporal/allen": "temporal/allen/possible",
}
_QUOTED_FUNCTION = re.compile(rf"'({'|'.join(name for name, _ in FUNCTIONS_OF_LANGUAGE_2)})'\(")


def stored_form(state: State) -> State:
    if "problog" in state:
        return {"problog": state["problog"][1]}
    return {name: part for name, part in state.items() if name != "functions"}


def difference(now: State, stored: State) -> str | None:
    """Name what the user has changed. The bundled rules may have changed with a release."""
    language = rules.languages(stored["sources"])[0] if "sources" in stored else LANGUAGE
    if _own_texts(now, language) != _own_texts(stored, language):
        return "other rules"
    before = restored_facts(stored)
    for name, facts in restored_facts(now).items():
        if name not in before or _rows(facts, language) != _rows(before[name], language):
            return f"other facts for `{name}`"
    return None


def _own_texts(state: State, language: int) -> list[str]:
    """Quoting a function's name, as today's language asks, is no change to an older one's rules."""
    if "problog" in state:
        return [state["problog"]]
    own = [source["text"] for source in state["sources"] if source["name"] not in bundled()]
    texts = [text.replace("\r\n", "\n") for text in own]
    if language == LANGUAGE:
        return texts
    return [_QUOTED_FUNCTION.sub(r"\1(", upgraded_text(text, language)) for text in texts]


def _rows(facts: Facts, language: int) -> set[Any]:
    """Up to 0.2, each cell was typed alone, so `TRUE` and `2024-03-15` were names."""
    rows = set(map(to_python, facts.rows))
    if language > 1:
        return rows
    return {tuple("" if cell is None else str(cell).lower() for cell in row) for row in rows}


def as_in_run(now: State, stored: State | None) -> State:
    """Give rules that were loaded today the bundled rules and the language of their run."""
    if "problog" in now:
        return now
    sources = {source["name"]: source for source in now["sources"]}
    for source in _bundled_in_0_2() if stored is None else stored.get("sources", ()):
        today = sources.get(source["name"])
        if source["name"] in bundled() or (today and today["text"] == source["text"]):
            sources[source["name"]] = source
    return now | {"sources": list(sources.values())}


def _bundled_in_0_2() -> Iterator[Mapping[str, Any]]:
    """The checkpoint of a user's task then held no rules."""
    for former_name, name in _RENAMED_RULES.items():
        main, *imported = rules.to_texts(parse_with_imports(open_source(name)))
        yield main | {"name": former_name}
        yield from imported
