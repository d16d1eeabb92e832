"""`ruleengine export`."""

import sys
from pathlib import Path

from .._core.sizes import parse_sizes
from .._files import write_text
from .._interop import pictures, writers
from .main import UsageError, add_size_option, new_parser
from .options import add_limit_options, limits_of
from .paths import add_loading_options, loaded, other_than_sources


def run(arguments: list[str]) -> int:
    parser = new_parser("export")
    parser.add_argument("file", metavar="FILE", help="a path or a bundled name")
    parser.add_argument(
        "atoms", nargs="*", metavar="ATOM", help="default: the queries and the output"
    )
    parser.add_argument("--to", required=True, choices=("dot", "table", "problog", "dimacs", "sdd"))
    parser.add_argument("--out", type=Path, metavar="F", help="default: standard output")
    add_size_option(parser)
    add_loading_options(parser)
    add_limit_options(parser)
    given = parser.parse_intermixed_args(arguments)
    if given.to == "sdd" and not given.out:
        raise UsageError("--to sdd writes two files, so it needs --out, such as --out rules.sdd")
    kb, limits = loaded(given), limits_of(given)
    out = given.out and other_than_sources(given.out, kb._program)
    if given.to in ("dot", "table"):
        text = (pictures.dependency_graph if given.to == "dot" else pictures.composition_page)(
            kb._program
        )
    else:
        asked = writers.exported(kb, given.atoms, parse_sizes(given.size), limits)
        if given.to == "sdd":
            text, vtree = writers.sdd_files(asked, limits)
            write_text(out.with_name(f"{out.name.removesuffix('.sdd')}.vtree"), vtree)
        elif given.to == "dimacs":
            text = writers.dimacs_text(asked, limits)
        else:
            text, _ = writers.problog_text(asked)
    if out:
        write_text(out, text)
    else:
        sys.stdout.buffer.write(text.encode())
    return 0
