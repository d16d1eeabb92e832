"""Keeps what earlier releases stored readable. `tests/stored/` holds a file for each migration."""

import re
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from ._values import ESCAPES

# Up to 0.2, each of these bundled names meant the rules that now have the other.
RENAMED_RULES = {
    "kinship": "kinship/possible",
    "temporal": "temporal/timebank",
    "temporal/allen": "temporal/allen/possible",
}


def head_labels(source: Mapping[str, Any]) -> dict[str, str]:
    """0.1 stored no labels. It named each learnable head of a `.pl` file `'LABEL '(_I)`."""
    if "head_labels" in source:
        return dict(source["head_labels"])
    plain = {escaped: character for character, escaped in ESCAPES.items()}
    heads = re.findall(r"::('((?:[^'\\]|\\.)*) (?:#\d+)?'\(_I\))", source["text"])
    return {head: re.sub(r"\\.", lambda e: plain.get(e[0], e[0]), name) for head, name in heads}


def alias_pickled_names(restore: Callable[[dict[str, Any]], object]) -> None:
    """Let 0.1's pickles find the private names that they rebuild a `KnowledgeBase` with.

    They also name `ruleengine._source.Source` and `ruleengine.neural._weights.Weights`, which need
    an alias here if they ever move.
    """
    names: dict[str, dict[str, Any]] = {
        "ruleengine._model": {},
        "ruleengine._model.knowledge": {
            "_from_texts": lambda texts: restore({"version": 1, "sources": texts})
        },
        "ruleengine._interop.problog_reader": {
            "ProbLogBase": lambda s, allow: restore(
                {"version": 1, "problog": (s.name, s.text, s.path, allow)}
            )
        },
    }
    for path, members in names.items():
        vars(sys.modules.setdefault(path, ModuleType(path))).update(members)
