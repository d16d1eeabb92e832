"""`ruleengine query`."""

import json
import math
import sys

from .._diagnostics import printable
from .._engine.knowledge import load
from .._engine.queries import Result
from .main import UsageError, add_python_option, new_parser
from .paths import existing


def run(arguments: list[str]) -> int:
    parser = new_parser("query")
    parser.add_argument("file", metavar="FILE", help="a path or a bundled name")
    parser.add_argument("atoms", nargs="*", metavar="ATOM", help="default: the file's own queries")
    parser.add_argument("--format", choices=("text", "json"), default="text")
    parser.add_argument(
        "--explain", action="store_true", help="show a proof in the most probable world"
    )
    parser.add_argument("--verify", action="store_true", help="run ProbLog too, and compare")
    add_python_option(parser)
    given = parser.parse_intermixed_args(arguments)
    kb = load(existing(given.file), allow_python=given.allow_python)
    results = kb._results(given.atoms, explain=given.explain)
    if given.verify and results:
        from .._interop.verify import verify

        verify(kb, given.atoms, results)
        print(f"ProbLog agrees on all {len(results):,}.", file=sys.stderr)
    if given.format == "json":
        print(json.dumps([_as_json(result, given.explain) for result in results], indent=2))
    elif not (results or given.atoms or kb._program.queries):
        raise UsageError(
            f"{given.file} has no `query`; add one, or give an atom such as 'path(a, X)'"
        )
    elif not results:
        print("no answers")
    else:
        for result in results:
            print(printable(f"{result.atom}: {_probability(result.log_probability)}"))
            for proof in result.proofs:
                print("".join(f"  {line}\n" for line in str(proof).split("\n")))
    return 0


def _probability(log: float) -> str:
    return f"exp({log:.7g})" if -math.inf < log < -700 else f"{math.exp(log):.8g}"


def _as_json(result: Result, explain: bool) -> dict[str, object]:
    log = result.log_probability
    entry = {
        "atom": result.atom,
        "probability": math.exp(log),
        "log_probability": None if log == -math.inf else log,
    }
    return {**entry, "proof": "\n".join(map(str, result.proofs)) or None} if explain else {**entry}
