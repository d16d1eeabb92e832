"""Finds the command to run, and turns errors into messages and exit codes."""

import argparse
import contextlib
import importlib
import io
import os
import re
import sys
import warnings
from collections.abc import Callable
from typing import cast

from .._diagnostics import Error, RulesError, did_you_mean, printable

Command = Callable[[list[str]], int]

# Each is the function `run` of its module, which is imported only when it is needed.
_COMMANDS = {
    "check": "find mistakes in rule files",
    "diff": "find the inputs on which two versions of some rules differ",
    "query": "compute the probability of atoms",
    "compile": "report the size of a circuit, and save it",
    "export": "write rules in another format",
    "fmt": "format rule files",
    "explain": "describe a diagnostic code",
    "lsp": "run the language server",
}
_PLUGINS = "ruleengine.commands"


class UsageError(Error):
    """The command was called wrongly, as opposed to finding something wrong."""


def new_parser(command: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(f"ruleengine {command}", description=_COMMANDS[command])


def add_size_option(parser: argparse.ArgumentParser) -> None:
    text = "the size of an input, such as hop=4 or edge=3x5; repeat it for several"
    parser.add_argument("--size", action="append", default=[], metavar="NAME=N", help=text)


def add_rows_option(parser: argparse.ArgumentParser) -> None:
    text = "the most rows that a table has in the search through all inputs (default: 3)"
    parser.add_argument("--rows", type=_count, metavar="N", help=text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, got {text}")
    return int(text)


def main(arguments: list[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = _command(name)(rest)
        sys.stdout.flush()
        return status
    except RulesError as error:
        print(with_flags(error), file=sys.stderr)
        return 1
    except Error as error:
        print(printable(f"error: {with_flags(error)}"), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
        return 130
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            subject = error.filename or "cannot write the output"
            print(printable(f"error: {subject}: {error.strerror or error}"), file=sys.stderr)
        if not error.filename:
            with contextlib.suppress(OSError):  # or Python would try to flush it again
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def with_flags(message: object) -> str:
    """Spell a message's advice as it is typed on the command line."""
    text = re.sub(r'\binference=(?=")', "--inference ", str(message))
    return re.sub(r"`Limits\((\w+)=\.\.\.\)`", r"`--max-\1`", text)


def _show_warning(message: object, *details: object, **named: object) -> None:
    print(printable(f"warning: {with_flags(message)}"), file=sys.stderr)


def _command(name: str) -> Command:
    if name in _COMMANDS:
        return cast("Command", importlib.import_module(f".{name}", __package__).run)
    from importlib import metadata

    plugins = metadata.entry_points(group=_PLUGINS)
    if name in plugins.names:
        try:
            return cast("Command", plugins[name].load())
        except ModuleNotFoundError as error:
            extra = plugins[name].module.split(".")[1]
            advice = f"install the `{extra}` extra"
            raise Error(f"`{name}` needs the package {error.name}; {advice}") from None
    rows = [f"  {each:<9}{text}" for each, text in _COMMANDS.items()]
    rows.append(f"\nand, with their own --help: {', '.join(sorted(plugins.names))}")
    usage = "usage: ruleengine COMMAND ...\n\n" + "\n".join(rows)
    if name not in ("-h", "--help", "--version"):
        advice = did_you_mean(name, [*_COMMANDS, *plugins.names])
        raise UsageError(
            f"{f'unknown command `{name}`' if name else 'give a command'}{advice}\n{usage}"
        )
    print(f"ruleengine {metadata.version('ruleengine-nesy')}" if name == "--version" else usage)
    return lambda rest: 0
