"""Turns the names that the user typed into a task, or into a function."""

import inspect
import pkgutil
from typing import Any

from ... import Error
from ..._cli.options import module_names
from ..._diagnostics import did_you_mean
from .._recipes import BUILT_IN, TableRecipe
from .._training.options import Options
from .._training.task import Task


def named_task(options: Options) -> Task | TableRecipe:
    """Make a built-in task, or the user's own from `module:name`, with the options set on it."""
    name = options.task
    make = pkgutil.resolve_name(BUILT_IN[name]) if name in BUILT_IN else imported(name, "task")
    accepted, arguments = inspect.signature(make).parameters, dict(options.own)
    if unknown := sorted(arguments.keys() - accepted.keys()):
        raise Error(f"--{unknown[0]} does not apply to the task {name}")
    if method := accepted.get("method"):
        default = getattr(make, "method", Task.method)
        arguments["method"] = options.method or (
            default if method.default is method.empty else method.default
        )
    task = make(**arguments)
    if isinstance(task, TableRecipe):
        return task
    if not isinstance(task, Task) or not hasattr(task, "rules"):
        raise Error(f"expected {name} to be a subclass of ruleengine.neural.Task, with `rules`")
    task.method = arguments.get("method") or task.method
    options.set_on(task)
    return task


def imported(name: str, what: str) -> Any:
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
