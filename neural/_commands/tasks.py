"""Turns the names that the user typed into a task, or into the maker of a table's networks."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

from ... import Error
from ..._plugin.commands import module_names
from ..._plugin.messages import did_you_mean
from .._recipes import BUILT_IN
from .._retired import MAKER
from .._samples.network import Maker, default_maker, own_maker
from .._training.task import Task

# Of a run's options, these are set on the task. The others are arguments of what makes it.
REASONER_OPTIONS = ("inference", "draws")
_SET_ON_THE_TASK = (*REASONER_OPTIONS, "literal")


def is_rules(task: str) -> bool:
    return task.lower().endswith(".rules")


def named_task(
    name: str, method: str, options: Mapping[str, Any], retired: Mapping[str, Any] | None = None
) -> Task:
    """Make a built-in task, or the user's own from `module:name`.

    `retired` is a checkpoint's entry of that name, which tells how a run differs from a new one.
    """
    if retired:
        stored: Task = pkgutil.resolve_name(MAKER)(name, method, options, **retired)
        return stored
    make = pkgutil.resolve_name(BUILT_IN[name]) if name in BUILT_IN else _imported(name, "task")
    accepted = inspect.signature(make).parameters
    arguments = {key: value for key, value in options.items() if key not in _SET_ON_THE_TASK}
    if unknown := sorted(arguments.keys() - accepted.keys()):
        raise Error(f"--{unknown[0]} does not apply to the task {name}")
    if name in BUILT_IN and "method" in accepted:
        arguments["method"] = method
    task = make(**arguments)
    if not isinstance(task, Task) or not hasattr(task, "rules"):
        raise Error(f"expected {name} to be a subclass of ruleengine.neural.Task, with `rules`")
    return task


def network_maker(network: str | None, encoder: str | None) -> Maker:
    return own_maker(network, _imported(network, "network")) if network else default_maker(encoder)


def _imported(name: str, what: str) -> Any:
    module, _, attribute = name.rpartition(":")
    if not module:
        advice = "; expected module:name"
        if what == "task":
            expected = f"expected a .rules file, {', '.join(BUILT_IN)}, or module:name"
            advice = did_you_mean(name, BUILT_IN, expected)
        raise Error(f"unknown {what} `{name}`{advice}")
    found = module_names(module)
    if not callable(found.get(attribute)):
        advice = did_you_mean(attribute, found)
        raise Error(f"the module {module} has no {what} `{attribute}`{advice}")
    return found[attribute]
