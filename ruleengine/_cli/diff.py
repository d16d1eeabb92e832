"""`ruleengine diff`."""

import json
import sys
from dataclasses import replace
from pathlib import Path

from .._core.sizes import parse_sizes
from .._diagnostics import Diagnostic, Error, RulesError, diagnose
from .._knowledge import KnowledgeBase, load
from .._lint.settings import settings_for
from .._source import Span
from .._verify.differences import Change, Difference, diff
from .main import UsageError, add_rows_option, add_size_option, new_parser, with_flags
from .options import add_data_options, add_limit_options, limits_of, supplied_by
from .paths import existing
from .reports import FORMATS

_STATUS = {"same": 0, "different": 1, "undecided": 3}
_MOST_ANNOTATIONS = 50


def run(arguments: list[str]) -> int:
    parser = new_parser("diff")
    parser.add_argument("old", metavar="OLD", help="the rules as they were")
    parser.add_argument("new", metavar="NEW", help="the rules as they are")
    text = "what to compare; by default the output, the queries and each `derived` predicate"
    parser.add_argument("atoms", nargs="*", metavar="ATOM", help=text)
    parser.add_argument("--format", choices=("full", "json", "github"), default="full")
    add_rows_option(parser)
    add_size_option(parser)
    add_data_options(parser)
    add_limit_options(parser)
    given = parser.parse_intermixed_args(arguments)
    # Exit code 1 means that the versions differ, so every error here is one of usage.
    try:
        facts, functions = supplied_by(given)
        old, new = (
            load(existing(file), facts=facts, functions=functions)
            for file in (given.old, given.new)
        )
        settings = settings_for(Path(given.new).parent)
        sizes = {**settings.sizes_for(new._program), **parse_sizes(given.size)}
        rows = given.rows or settings.rows
        found = diff(old, new, *given.atoms, rows=rows, sizes=sizes, limits=limits_of(given))
    except RulesError as error:
        print(with_flags(error), file=sys.stderr)
        return 2
    except Error as error:
        raise UsageError(str(error)) from None
    if given.format == "json":
        print(json.dumps(_as_json(found), indent=2))
    elif given.format == "github":
        sys.stdout.write(FORMATS["github"](_annotations(found, new)))
    else:
        print(with_flags(found))
    return _STATUS[found.verdict]


def _as_json(found: Difference) -> dict[str, object]:
    def listed(changes: list[Change]) -> list[dict[str, object]]:
        return [{"atom": each.atom, "old": each.old, "new": each.new} for each in changes]

    lists = {"changes": listed(found.changes), "example_changes": listed(found.example_changes)}
    return vars(found) | lists


def _annotations(found: Difference, new: KnowledgeBase) -> list[Diagnostic]:
    notes = [
        diagnose("changed-answer", change._span, f"on today's tables: {change}")
        for change in found.changes[:_MOST_ANNOTATIONS]
    ]
    if found.example:
        message = str(replace(found, changes=[]))
        notes.append(diagnose("changed-answer", found.example_changes[0]._span, message))
    notes = [replace(note, severity="error") for note in notes]
    conclusion = diagnose(found.verdict, Span(new._program.parsed.main, 0, 0), str(found))
    return notes or [replace(conclusion, severity="note" if found.verdict == "same" else "warning")]
