"""Runs every check on a file, within a time budget."""

import os
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from .._analysis.modes import stray_variables
from .._core.program import NOTHING, Program, Supplied
from .._core.sizes import Sizes, checked_sizes
from .._diagnostics import CODES, CUT_SHORT, Diagnostic, RulesError, diagnose, require_count
from .._ground.grounder import collector_paused
from .._knowledge import load, supplied
from .._limits import Limits, or_default
from .._lower.checker import check_program, in_reading_order
from .._problog.reader import is_problog
from .._source import Span
from .._syntax.imports import Parsed, open_source, parse_with_imports
from .._verify.claims import Judgement, judged
from .._verify.search import DEFAULT_ROWS
from . import (  # noqa: F401
    answers,
    files,
    firing,
    inline_tests,
    joins,
    redundancy,
    shortcuts,
    spelling,
    style,
    sums,
    tables,
)
from .coverage import untested_rules
from .registry import BUDGET_SECONDS, CHECKS, Check, OutOfTimeError, Subject, is_ignored
from .trials import grounding_errors, trials_of

_OF_THE_TEXT = ("singleton-variable", "computed-fact", "duplicate-rule")
_OF_THE_RULES = (
    "captured-variable",
    "misspelt-name",
    "stray-head",
    "shared-name",
    "swapped-arguments",
    "missing-join",
    "merged-amounts",
    "unused-input",
    "conflicting-rules",
    "missing-composition",
    "bracketing",
    "subsumed-rule",
)
_OF_MEANING = (
    "never-fires",
    "no-answer",
    "unreachable-answer",
    "overlapping-answers",
    "reasoning-shortcut",
)
CLAIM_CODES = frozenset(["failed-assert", "no-value", "several-values", "not-proved"])


class Report(NamedTuple):
    """`program` is None for a `.pl` file, and for one with errors that stop it loading."""

    program: Program | None
    diagnostics: list[Diagnostic]
    proofs: Judgement = Judgement()
    is_unfinished: bool = False  # some check was skipped or undecided, even if that is not shown


def check(
    source: str | os.PathLike[str],
    *,
    sizes: Sizes | None = None,
    rows: int = DEFAULT_ROWS,
    facts: Mapping[str, Any] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> list[Diagnostic]:
    """Return every mistake in a file, by path or bundled name, run its tests and try its claims.

    Args:
        sizes: The input sizes to check at, such as `{"hop": 4}`, instead of a few small ones.
        rows: The most rows that a table has in the search through all inputs.
        facts: As for `load`.
        functions: As for `load`. Without them, the checks and tests that need one are left out.
    """
    require_count("rows", rows)
    given = supplied(facts, functions)
    return check_file(source, lambda program: sizes or {}, given=given, rows=rows).diagnostics


def coverage(
    source: str | os.PathLike[str],
    *,
    facts: Mapping[str, Any] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> list[Diagnostic]:
    """Return an `untested-rule` for each rule of a file, or of its imports, that no test fires.

    The arguments are those of `load`. Raises `RulesError` if the file has errors.
    """
    program = load(source, facts=facts, functions=functions)._program
    return in_reading_order(untested_rules([program], Limits()))


def check_file(
    source: str | os.PathLike[str],
    sizes_for: Callable[[Program], Sizes],
    codes: Collection[str] = CODES,
    allow_python: bool = False,
    given: Supplied = NOTHING,
    limits: Limits | None = None,
    rows: int = DEFAULT_ROWS,
) -> Report:
    """A `.pl` file is read and its queries are grounded, so it gets errors but no warnings."""
    try:
        if not is_problog(source):
            with collector_paused():
                parsed = parse_with_imports(open_source(source))
                return check_parsed(parsed, sizes_for, codes, given=given, limits=limits, rows=rows)
        kb = load(source, allow_python=allow_python)
        undefined = kb._problog.undefined_calls() if kb._problog else []
        if undefined:
            return Report(None, undefined)
        program = kb._goals((), limits).program
        subject = Subject(program, {}, full_limits=or_default(limits))
        return Report(None, list(grounding_errors(subject)))
    except RulesError as error:
        return Report(None, error.diagnostics)


def check_parsed(
    parsed: Parsed,
    sizes_for: Callable[[Program], Sizes] = lambda program: {},
    codes: Collection[str] = CODES,
    thorough: bool = True,
    given: Supplied = NOTHING,
    limits: Limits | None = None,
    rows: int = DEFAULT_ROWS,
) -> Report:
    """Unless `thorough`, nothing is grounded, so the result comes at once."""
    program, found = check_program(parsed, given)
    found += stray_variables(program)
    for function in program.functions.values():
        function.drops_if_missing = True
    broken = list(found)
    sizes = {} if broken else checked_sizes(program, sizes_for(program))
    limits = or_default(limits)
    subject = Subject(program, sizes, limits.seconds if sizes else BUDGET_SECONDS, limits, rows)
    proofs = Judgement()

    def run(names: tuple[str, ...]) -> list[Diagnostic]:
        chosen = (name for name in names if name in codes)
        return [d for name in chosen for d in _within_budget(subject, name, CHECKS[name])]

    warnings = run(_OF_THE_TEXT)
    if not broken:
        warnings += run(_OF_THE_RULES)
    if not broken and thorough:
        try:
            found += _within_budget(subject, "the evidence and the queries", grounding_errors)
            if not any(problem.code == "too-large" for problem in found):
                found += answers.compiled_trials(subject)[1]
                subject.restart_clock()
                if not found:
                    warnings += run(_OF_MEANING)
                    proofs = proofs if CLAIM_CODES.isdisjoint(codes) else judged(subject.search)
                found += run(("failed-test",))
        finally:
            trials_of.cache_clear()
            answers.compiled_trials.cache_clear()
    found += _without_noise(subject, warnings, broken) + _notes(subject) + proofs.diagnostics
    is_unfinished = any(each.code in (CUT_SHORT, "not-proved") for each in found)
    found = [d for d in found if d.code != "not-proved" or not is_ignored(d.code, d._span)]
    # A file that cannot be parsed must never pass.
    shown = in_reading_order(d for d in found if d.code in codes or d.code == "syntax")
    return Report(None if broken else program, shown, proofs, is_unfinished)


def quick_warnings(program: Program, codes: Collection[str]) -> list[Diagnostic]:
    """Return the warnings that need no trial run, for a program that is known to have no errors."""
    subject = Subject(program, {})
    chosen = (name for name in (*_OF_THE_TEXT, *_OF_THE_RULES) if name in codes)
    found = [d for name in chosen for d in _within_budget(subject, name, CHECKS[name])]
    return in_reading_order(_without_noise(subject, found, []))


def _within_budget(subject: Subject, what: str, check: Check) -> Iterator[Diagnostic]:
    try:
        yield from check(subject)
    except OutOfTimeError:
        subject.cut_short[what] = ""
    except RulesError as error:
        if error._overrun is None and what in _OF_MEANING:
            subject.skipped[what] = error.diagnostics[0].message
            return
        if error._overrun is None:
            raise
        subject.cut_short[what] = ""


def _notes(subject: Subject) -> list[Diagnostic]:
    by_reason: dict[str, list[str]] = {}
    for code, reason in subject.skipped.items():
        by_reason.setdefault(reason, []).append(code)
    messages = [
        f"{', '.join(codes)} did not try all inputs: {why}" for why, codes in by_reason.items()
    ]
    if subject.cut_short:
        parts = [f"{what}, where {why}" if why else what for what, why in subject.cut_short.items()]
        listed = "; ".join(parts)
        messages.append(
            f"out of time after {subject.seconds:g} s, so these were cut short: {listed}"
        )
    return [diagnose(CUT_SHORT, Span(subject.program.parsed.main, 0, 0), each) for each in messages]


def _without_noise(
    subject: Subject, warnings: list[Diagnostic], errors: list[Diagnostic]
) -> list[Diagnostic]:
    """Keep the file's own warnings, but not on a statement with an error, and one for a repeat."""
    parsed = subject.program.parsed
    starts = sorted(s.span.start for s in parsed.statements if s.span.source is parsed.main)
    faulty = {bisect_right(starts, d._span.start) for d in errors if subject.is_own(d._span)}
    kept: dict[tuple[str, object], Diagnostic] = {}
    for warning in warnings:
        if (
            subject.is_own(warning._span)
            and bisect_right(starts, warning._span.start) not in faulty
            and not is_ignored(warning.code, warning._span)
        ):
            repeats = warning.code in ("duplicate-rule", "subsumed-rule")
            kept.setdefault(("" if repeats else warning.message, warning._span), warning)
    return list(kept.values())
