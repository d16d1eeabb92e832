"""`ruleengine query`."""

import json
import math
import sys

from .._diagnostics import Error, printable
from .._engine.options import add_limit_options, limits_of
from .._engine.queries import PROBABILITY, QueryOptions, Result
from .._lint.quick import print_warnings
from .main import UsageError, new_parser
from .paths import add_loading_options, loaded


def run(arguments: list[str]) -> int:
    parser = new_parser("query")
    parser.add_argument("file", metavar="FILE", help="a path or a bundled name")
    parser.add_argument("atoms", nargs="*", metavar="ATOM", help="default: the file's own queries")
    parser.add_argument("--format", choices=("text", "json"), default="text")
    parser.add_argument(
        "--explain", action="store_true", help="show a proof in the most probable world"
    )
    parser.add_argument("--verify", action="store_true", help="run ProbLog too, and compare")
    defaults = QueryOptions()
    text = "exact (the default), auto, sample, fuzzy, proofs, best or top-k"
    parser.add_argument("--inference", default=defaults.inference, metavar="NAME", help=text)
    text = f"the number of worlds that sample and auto draw (default: {defaults.draws})"
    parser.add_argument("--draws", type=int, default=defaults.draws, metavar="N", help=text)
    parser.add_argument("--seed", type=int, default=defaults.seed, help="decides those worlds")
    add_loading_options(parser)
    add_limit_options(parser)
    given = parser.parse_intermixed_args(arguments)
    options = QueryOptions(given.inference, given.draws, given.seed)
    try:
        options.check()
    except Error as wrong:
        raise UsageError(str(wrong)) from None
    if given.verify and options.inference != defaults.inference:
        raise UsageError("--verify compares exact probabilities; leave out --inference")
    kb = loaded(given)
    print_warnings(kb)
    results = kb._results(given.atoms, limits_of(given), given.explain, options)
    if given.verify and results:
        from .._interop.verify import verify

        verify(kb, given.atoms, results, limits_of(given))
        limit = " It was given our ground program, so the grounding is not checked."
        print(
            f"ProbLog agrees on all {len(results):,}.{limit * (not kb._problog)}", file=sys.stderr
        )
    if given.format == "json":
        entries = [_as_json(result, options.quantity, given.explain) for result in results]
        print(json.dumps(entries, indent=2))
    elif not (results or given.atoms or kb._program.queries):
        raise UsageError(
            f"{given.file} has no `query`; add one, or give an atom such as 'path(a, X)'"
        )
    elif not results:
        print("no answers")
    else:
        for result in results:
            print(printable(f"{result.atom}: {_as_text(result, options.quantity)}"))
            for proof in result.proofs:
                print("".join(f"  {line}\n" for line in str(proof).split("\n")))
    return 0


def _as_text(result: Result, quantity: str) -> str:
    log = result.log_probability
    number = f"exp({log:.7g})" if 700 < abs(log) < math.inf else f"{result.value:.8g}"
    if quantity != PROBABILITY:
        return f"{number} (a {quantity.replace('_', ' ')})"
    return f"{number} ± {result.standard_error:.2g}" if result.standard_error else number


def _as_json(result: Result, quantity: str, explain: bool) -> dict[str, object]:
    numbers = {quantity: result.value, f"log_{quantity}": result.log_probability}
    entry: dict[str, object] = {"atom": result.atom}
    entry |= {name: number if math.isfinite(number) else None for name, number in numbers.items()}
    if result.standard_error is not None:
        entry["standard_error"] = result.standard_error
    if explain:
        entry["proof"] = "\n".join(map(str, result.proofs)) or None
    return entry
