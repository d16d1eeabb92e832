"""Lists the public signatures and command-line flags."""

import argparse
import contextlib
import inspect
from unittest import mock

import ruleengine
import ruleengine.neural
import ruleengine.neural.networks
from ruleengine._cli.main import main

COMMANDS = ["check", "query", "compile", "export", "fmt", "explain", "lsp"]
COMMANDS += ["train", "evaluate", "predict", "init"]


def _parameters(function):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
        if not p.name.startswith("_")
    ]


def signatures():
    """Each public name with its parameters as [name, kind, default]; None for an attribute."""
    found = {}
    for module in (ruleengine, ruleengine.neural, ruleengine.neural.networks):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = None if name == "Error" else _parameters(thing)
            for key in vars(thing) if inspect.isclass(thing) else ():
                if not key.startswith("_") or key == "__call__":
                    member = getattr(thing, key)
                    is_method = inspect.isroutine(member) and hasattr(member, "__code__")
                    found[f"{path}.{key}"] = _parameters(member) if is_method else None
    return found


def flags():
    """Each flag and positional argument with its choices, by command."""
    found = {}

    def note(parser, *_):
        for action in parser._actions:
            for flag in action.option_strings or [action.dest]:
                found[f"{parser.prog} {flag}"] = list(action.choices or ())
        raise SystemExit

    parsers = dict.fromkeys(["parse_args", "parse_intermixed_args"], note)
    with mock.patch.multiple(argparse.ArgumentParser, **parsers):
        for command in COMMANDS:
            with contextlib.suppress(SystemExit):
                main([command])
    return found
