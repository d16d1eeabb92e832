"""`ruleengine check`."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from .._core.program import Supplied
from .._core.sizes import parse_sizes
from .._diagnostics import Diagnostic, Error, did_you_mean
from .._lint.checker import CLAIM_CODES, Report, check_file
from .._lint.coverage import place_of, untested_rules
from .._lint.settings import ProjectSettings, known_codes, settings_for
from .main import UsageError, add_rows_option, add_size_option, new_parser, with_flags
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
    parser.add_argument("--coverage", action="store_true", help="list the rules that no test fires")
    add_rows_option(parser)
    add_size_option(parser)
    add_loading_options(parser)
    add_limit_options(parser)
    given = parser.parse_intermixed_args(arguments)
    found: dict[Diagnostic, bool] = {}
    reports: list[Report] = []
    files = rule_files(given.paths)
    try:
        supplied = supplied_by(given)
        for file in files:
            settings = _settings(file, given)
            reports.append(_check(file, settings, given, supplied))
            known = set(map(_claim_of, found)) - {None}
            new = (each for each in reports[-1].diagnostics if _claim_of(each) not in known)
            found |= {each: _fails(each, settings) for each in new}
        programs = [report.program for report in reports if report.program]
        if given.coverage:
            for each in untested_rules(programs, limits_of(given)):
                settings = _settings(each.file, given)
                found |= {each: _fails(each, settings)} if each.code in settings.codes else {}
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
        print(
            f"Checked {_count(len(files), 'file')}: {_summary(list(found), reports)}.",
            file=sys.stdout if given.format == "full" else sys.stderr,
        )
    return int(any(found.values()))


def _settings(file: str, given: argparse.Namespace) -> ProjectSettings:
    settings = settings_for(Path(file).parent)
    if given.select:
        settings = replace(settings, select=known_codes(given.select), ignore=())
    return ProjectSettings(
        settings.select,
        settings.ignore + known_codes(given.ignore),
        settings.strict or given.strict,
        {**settings.size, **parse_sizes(given.size)},
        given.rows or settings.rows,
    )


def _check(
    file: str, settings: ProjectSettings, given: argparse.Namespace, supplied: Supplied
) -> Report:
    sizes_for, codes, limits = settings.sizes_for, settings.codes, limits_of(given)
    return check_file(file, sizes_for, codes, given.allow_python, supplied, limits, settings.rows)


def _claim_of(diagnostic: Diagnostic) -> object:
    """Each file that imports a claim judges it, but it is reported once."""
    return (diagnostic.code, place_of(diagnostic._span)) if diagnostic.code in CLAIM_CODES else None


def _fails(diagnostic: Diagnostic, settings: ProjectSettings) -> bool:
    return diagnostic.severity == "error" or (diagnostic.severity == "warning" and settings.strict)


def _summary(found: list[Diagnostic], reports: list[Report]) -> str:
    """It says "no mistakes" only if every check was finished, and gives each proof's bound."""
    errors, warnings = (sum(d.severity == kind for d in found) for kind in ("error", "warning"))
    parts = [f"{_count(errors, 'error')}, {_count(warnings, 'warning')}"]
    if any(report.is_unfinished for report in reports):
        parts.append("some checks were not finished")
    elif not errors and not warnings:
        parts = ["no mistakes"]
    proved = {place_of(span) for report in reports for span in report.proofs.proved}
    proved -= {place_of(each._span) for report in reports for each in report.proofs.diagnostics}
    if proved:
        parts.append(f"{_count(len(proved), 'claim')} proved {', '.join(_bounds(reports))}")
    return "; ".join(parts).rstrip()


def _bounds(reports: list[Report]) -> list[str]:
    """Projects may each set their own rows, and all the proofs hold up to the fewest."""
    bounds = dict.fromkeys(b for r in reports if r.proofs.proved for b in r.proofs.limitations)
    rows = sorted((b for b in bounds if b.startswith("up to ")), key=lambda b: (len(b), b))
    return rows[:1] + [bound for bound in bounds if bound not in rows]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
