"""`ruleengine fmt`."""

import os
import sys
from pathlib import Path

from .._diagnostics import RulesError, printable
from .._files import write_text
from .._problog.reader import is_problog
from .._syntax.formatter import formatted
from .._syntax.imports import open_source
from .main import UsageError, new_parser
from .paths import rule_files


def run(arguments: list[str]) -> int:
    parser = new_parser("fmt")
    parser.add_argument("paths", nargs="+", metavar="PATH", help="files or folders")
    parser.add_argument(
        "--check", action="store_true", help="change nothing; exit 1 if a file would change"
    )
    given = parser.parse_intermixed_args(arguments)
    status = 0
    for file in rule_files(given.paths):
        if not given.check and not os.path.isfile(file):
            raise UsageError(f"{file} is a bundled name; give the path of a file of your own")
        if is_problog(file):
            raise UsageError(f"{file}: only .rules files can be formatted")
        try:
            source = open_source(file)
            text = formatted(source)
        except RulesError as error:
            print(error, end="\n\n", file=sys.stderr)
            status = 1
            continue
        if text == source.text:
            continue
        if given.check:
            status = 1
        else:
            uses_crlf = b"\r\n" in Path(file).read_bytes()
            write_text(Path(file), text.replace("\n", "\r\n") if uses_crlf else text)
        print(printable(f"{'would format' if given.check else 'formatted'} {file}"))
    return status
