"""The state of a pickled `KnowledgeBase` or `Reasoner`, which a checkpoint holds too."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .._core.program import Index, Input, Program, Supplied
from .._diagnostics import Error
from .._problog.reader import ProbLogFile
from .._source import Source
from .._syntax.imports import Parsed, parse_with_imports
from . import rules
from .facts import restored_facts

State = dict[str, Any]
_VERSION = 4


def state_of(program: Program, problog: ProbLogFile | None) -> State:
    if problog:
        file, allow_python = problog
        return {"version": _VERSION, "problog": (file.name, file.text, file.path, allow_python)}
    functions = program.functions.items()
    return {
        "version": _VERSION,
        "sources": rules.to_texts(program.parsed),
        "facts": {name: facts.to_json() for name, facts in program.tables.items()},
        "functions": {name: rules.as_given(each.code) for name, each in functions if each.code},
    }


def parts_of(state: State) -> tuple[Parsed, ProbLogFile | None, Supplied]:
    """Return what a `KnowledgeBase` is made of."""
    if state["version"] > _VERSION:
        raise Error(f"this pickle has format version {state['version']}; upgrade ruleengine")
    if "problog" in state:
        *source, allow_python = state["problog"]
        file = ProbLogFile(Source(*source), allow_python)
        return parse_with_imports(file.declarations()), file, Supplied()
    parsed = rules.from_texts(state["sources"])
    functions = rules.functions_for(parsed, state.get("functions", {}))
    return parsed, None, Supplied(restored_facts(state), functions)


def reasoner_parts(state: State) -> tuple[State, list[Any]]:
    """Return a `Reasoner`'s attributes and its weights. 0.1 had no sampling and no tables."""
    learnt = state["_modules"]["_weights"]
    return {"_draws": 1024} | state, [*learnt.logits, *getattr(learnt, "tables", ())]


def alias_pickled_names(restore: Callable[[State], object], row: Callable[..., object]) -> None:
    """Let old pickles find the private names that have since moved.

    They also name `Source`, `Span`, `neural._weights.Weights` and the modules inside each public
    network, which need an alias here if they ever move. `row` makes a row of `KnowledgeBase.rows`.
    """
    names: dict[str, dict[str, Any]] = {
        "ruleengine._rules": {},
        "ruleengine._rules.program": {"Input": Input, "Index": Index},
        "ruleengine._engine": {},
        "ruleengine._engine.rows": {"_unpickled_row": row},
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
