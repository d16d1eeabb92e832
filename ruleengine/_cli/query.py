"""`ruleengine query`."""

import argparse
import json
import math
import sys
from collections.abc import Sequence
from datetime import date
from fractions import Fraction
from json.encoder import encode_basestring_ascii

from .._diagnostics import Error, printable
from .._ground.spelling import in_decimals
from .._knowledge import KnowledgeBase
from .._limits import Limits
from .._lint.quick import print_warnings
from .._lower.checker import value_in
from .._proof_tree import Proof
from .._queries.asking import Asking
from .._queries.results import PROBABILITY, CertainResults, QueryOptions, Result
from .._values import Value, show_decimal
from .main import UsageError, new_parser
from .options import add_limit_options, limits_of
from .paths import add_loading_options, loaded
from .sheets import csv_text


def run(arguments: list[str]) -> int:
    given, options = _parsed(arguments)
    kb, limits = loaded(given), limits_of(given)
    print_warnings(kb)
    asking = Asking.of(given.atoms, dict(given.value))
    if given.format == "csv":
        if not (found := kb._rows(asking, limits, options)):
            raise _nothing_asked(given.file)
        text = csv_text(found, options.quantity)
        # A file gets the names exactly, in UTF-8 whatever the locale.
        sys.stdout.buffer.write((printable(text) if sys.stdout.isatty() else text).encode())
        return 0
    results = kb._results(asking, limits, given.explain, options)
    if given.verify and results:
        from .._interop.verify import verify

        verify(kb, asking.spelt_out(), results, limits)
        caveat = " It was given our ground program, so the grounding is not checked."
        agreed = f"ProbLog agrees on all {len(results):,}."
        print(agreed if kb._problog else agreed + caveat, file=sys.stderr)
    explains_failures = given.explain and not kb._problog
    reasons = _reasons(kb, results, limits) if explains_failures else {}
    if isinstance(results, CertainResults) and results:
        print(_certain_text(results, given.format, options.quantity))
    elif given.format == "json":
        entries = [_as_json(result, options.quantity) for result in results]
        for entry, result in zip(entries, results, strict=True) if given.explain else ():
            entry["proof"] = "\n".join(map(str, result.proofs)) or None
            if result.atom in reasons:
                entry["why_not"] = str(reasons[result.atom])
        print(json.dumps(entries, indent=2))
    elif results:
        for result in results:
            atom = in_decimals(result.atom) if given.explain else result.atom
            print(printable(f"{atom}: {_as_text(result, options.quantity)}"))
            _print_trees([reasons[result.atom]] if result.atom in reasons else [*result.proofs])
    elif given.atoms or kb._program.queries:
        print("no answers")
    else:
        raise _nothing_asked(given.file)
    if explains_failures and given.format == "text":
        atoms = asking.spelt_out()
        for atom in _unanswered(kb, atoms, limits, options) if results else atoms:
            if results:
                print(printable(f"{atom}: no answers"))
            _print_trees([kb.why_not(atom, limits=limits)])
    return 0


def _parsed(arguments: list[str]) -> tuple[argparse.Namespace, QueryOptions]:
    parser = new_parser("query")
    parser.add_argument("file", metavar="FILE", help="a path or a bundled name")
    parser.add_argument("atoms", nargs="*", metavar="ATOM", help="default: the file's own queries")
    text = "a variable's value: a name as it is, a number or a date; repeat it for several"
    parser.add_argument(
        "--value", action="append", default=[], type=_named_value, metavar="VAR=TEXT", help=text
    )
    parser.add_argument("--format", choices=("text", "json", "csv"), default="text")
    text = "show a proof in the most probable world, or why there is none"
    parser.add_argument("--explain", action="store_true", help=text)
    parser.add_argument("--verify", action="store_true", help="run ProbLog too, and compare")
    defaults = QueryOptions()
    text = "exact (the default), auto, sample, fuzzy, proofs, bounded, best or top-k"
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
    if given.format == "csv" and (given.explain or given.verify):
        raise UsageError("--explain and --verify go with --format text or json")
    return given, options


def _named_value(argument: str) -> tuple[str, Value]:
    """The text is a name, unless it is just how a number, a date or a quoted name prints."""
    name, equals, text = argument.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected VAR=TEXT, such as User=ann, got {argument}")
    value = value_in(text)
    if isinstance(value, int | Fraction | date | str) and show_decimal(value) == text:
        return name, value
    return name, text


def _nothing_asked(file: str) -> UsageError:
    return UsageError(f"{file} has no `query`; add one, or give an atom such as 'path(a, X)'")


def _unanswered(
    kb: KnowledgeBase, atoms: list[str], limits: Limits, options: QueryOptions
) -> list[str]:
    """Return the patterns with no answers, given that some atom has one."""
    if len(atoms) < 2:
        return []
    return [atom for atom in atoms if not kb._results(Asking((atom,)), limits, options=options)]


def _reasons(kb: KnowledgeBase, results: Sequence[Result], limits: Limits) -> dict[str, Proof]:
    """Return why each atom without a proof is false."""
    reasons = {}
    for result in results:
        if not result.proofs and result.log_probability == -math.inf:
            try:
                reasons[result.atom] = kb.why_not(result.atom, limits=limits)
            except Error as error:  # the answers stand, even where the reasons pass a limit
                cause = str(error).split("\n")[0]
                reasons[result.atom] = Proof(result.atom, 0.0, _note=f"is not explained: {cause}")
    return reasons


def _certain_text(results: CertainResults, form: str, quantity: str) -> str:
    """All the results are spelt as one would be, with just the atom changed."""
    one = Result("", 0.0)
    if form == "text":
        ending = f": {_as_text(one, quantity)}"
        return printable(f"{ending}\n".join(results.atoms) + ending)
    before, after = json.dumps([_as_json(one, quantity)], indent=2)[2:-2].split('""')
    entries = f"{after},\n{before}".join(map(encode_basestring_ascii, results.atoms))
    return f"[\n{before}{entries}{after}\n]"


def _print_trees(proofs: list[Proof]) -> None:
    for proof in proofs:
        print("".join(f"  {line}\n" for line in str(proof).split("\n")))


def _as_text(result: Result, quantity: str) -> str:
    log = result.log_probability
    number = f"exp({log:.7g})" if 700 < abs(log) < math.inf else f"{result.value:.8g}"
    if quantity != PROBABILITY:
        return f"{number} (a {quantity.replace('_', ' ')})"
    return f"{number} ± {result.standard_error:.2g}" if result.standard_error else number


def _as_json(result: Result, quantity: str) -> dict[str, object]:
    numbers = {quantity: result.value, f"log_{quantity}": result.log_probability}
    entry: dict[str, object] = {"atom": result.atom}
    entry |= {name: number if math.isfinite(number) else None for name, number in numbers.items()}
    if result.standard_error is not None:
        entry["standard_error"] = result.standard_error
    return entry
