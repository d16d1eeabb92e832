"""`ruleengine check`."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from .._core.program import Program, Supplied
from .._core.sizes import Sizes, parse_sizes
from .._diagnostics import Diagnostic, Error, did_you_mean
from .._lint.checker import check_file
from .._lint.settings import Settings, known_codes, settings_for
from .main import UsageError, add_size_option, new_parser, with_flags
from .options import add_limit_options, limits_of, supplied_by
from .paths import add_loading_options, rule_files
from .reports import FORMATS


def run(arguments: list[str]) -> int:
    parser = new_parser("check")
    parser.add_argument("paths", nargs="+", metavar="PATH", help="files, folders or bundled names")
    parser.add_argument("--format", choices=FORMATS, default="full")
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    parser.add_argument("--select", action="append", metavar="CODES", help="report only these")
    parser.add_argument(
        "--ignore", action="append", default=[], metavar="CODES", help="leave these out"
    )
    add_size_option(parser)
    add_loading_options(parser)
    add_limit_options(parser)
    given = parser.parse_intermixed_args(arguments)
    found: dict[Diagnostic, bool] = {}
    programs: list[Program] = []
    files = rule_files(given.paths)
    try:
        supplied = supplied_by(given)
        for file in files:
            settings = _settings(file, given)
            for diagnostic in _check(file, settings, programs, given, supplied):
                found[diagnostic] = diagnostic.severity in ("error", "warning" * settings.strict)
        sized_inputs = {n for p in programs for n, i in p.inputs.items() if None in i.axes}
        tables = {name for program in programs for name in program.tables}
        for name in () if any(found.values()) else supplied.facts.keys() - tables:
            raise Error(f"--facts: no `facts` declaration is called `{name}`")
        for name in () if any(found.values()) else parse_sizes(given.size).keys() - sized_inputs:
            advice = did_you_mean(name, sized_inputs)
            raise Error(f"--size: no input `{name}` has an `int` index{advice}")
    except Error as error:
        raise UsageError(str(error)) from None
    sys.stdout.write(with_flags(FORMATS[given.format](list(found))))
    if given.format in ("full", "concise"):
        errors, warnings = (sum(d.severity == kind for d in found) for kind in ("error", "warning"))
        counts = f"{_count(errors, 'error')}, {_count(warnings, 'warning')}"
        summary = counts if errors or warnings else "no mistakes"
        print(
            f"Checked {_count(len(files), 'file')}: {summary}.",
            file=sys.stdout if given.format == "full" else sys.stderr,
        )
    return int(any(found.values()))


def _settings(file: str, given: argparse.Namespace) -> Settings:
    settings = settings_for(Path(file).parent)
    if given.select:
        settings = replace(settings, select=known_codes(given.select), ignore=())
    return Settings(
        settings.select,
        settings.ignore + known_codes(given.ignore),
        settings.strict or given.strict,
        {**settings.size, **parse_sizes(given.size)},
    )


def _check(
    file: str,
    settings: Settings,
    programs: list[Program],
    given: argparse.Namespace,
    supplied: Supplied,
) -> list[Diagnostic]:
    def sizes_for(program: Program) -> Sizes:
        programs.append(program)
        return settings.sizes_for(program)

    return check_file(
        file, sizes_for, settings.codes, given.allow_python, supplied, limits_of(given)
    )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
