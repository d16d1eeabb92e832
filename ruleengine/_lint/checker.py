"""Runs every check on a file, within a time budget."""

import os
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from .._analysis.modes import stray_variables
from .._core.program import NOTHING, Program, Supplied
from .._core.sizes import Sizes, checked_sizes
from .._diagnostics import CODES, CUT_SHORT, Diagnostic, RulesError, diagnose
from .._ground.grounder import collector_paused
from .._knowledge import load, supplied
from .._limits import Limits, or_default
from .._lower.checker import check_program, in_reading_order
from .._problog.reader import is_problog
from .._source import Span
from .._syntax.imports import Parsed, open_source, parse_with_imports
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
_OF_MEANING = ("never-fires", "unreachable-answer", "overlapping-answers", "reasoning-shortcut")


def check(
    source: str | os.PathLike[str],
    *,
    sizes: Sizes | None = None,
    facts: Mapping[str, Any] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> list[Diagnostic]:
    """Return every mistake in a file, by path or bundled name, and run its tests.

    Args:
        sizes: The input sizes to check at, such as `{"hop": 4}`, instead of a few small ones.
        facts: As for `load`.
        functions: As for `load`. Without them, the checks and tests that need one are left out.
    """
    return check_file(source, lambda program: sizes or {}, CODES, False, supplied(facts, functions))


def check_file(
    source: str | os.PathLike[str],
    sizes_for: Callable[[Program], Sizes],
    codes: Collection[str] = CODES,
    allow_python: bool = False,
    given: Supplied = NOTHING,
    limits: Limits | None = None,
) -> list[Diagnostic]:
    """A `.pl` file is read and its queries are grounded, so it gets errors but no warnings."""
    try:
        if not is_problog(source):
            with collector_paused():
                parsed = parse_with_imports(open_source(source))
                return check_parsed(parsed, sizes_for, codes, given=given, limits=limits)[1]
        kb = load(source, allow_python=allow_python)
        undefined = kb._problog.undefined_calls() if kb._problog else []
        if undefined:
            return undefined
        program = kb._goals((), limits).program
        return list(grounding_errors(Subject(program, {}, full_limits=or_default(limits))))
    except RulesError as error:
        return error.diagnostics


def check_parsed(
    parsed: Parsed,
    sizes_for: Callable[[Program], Sizes] = lambda program: {},
    codes: Collection[str] = CODES,
    thorough: bool = True,
    given: Supplied = NOTHING,
    limits: Limits | None = None,
) -> tuple[Program, list[Diagnostic]]:
    """Unless `thorough`, nothing is grounded, so the result comes at once."""
    program, found = check_program(parsed, given)
    found += stray_variables(program)
    for function in program.functions.values():
        function.drops_if_missing = True
    broken = list(found)
    sizes = {} if broken else checked_sizes(program, sizes_for(program))
    limits = or_default(limits)
    subject = Subject(program, sizes, limits.seconds if sizes else BUDGET_SECONDS, limits)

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
                warnings += [] if found else run(_OF_MEANING)
                found += run(("failed-test",))
        finally:
            trials_of.cache_clear()
            answers.compiled_trials.cache_clear()
    found += _without_noise(subject, warnings, broken) + _note(subject)
    # A file that cannot be parsed must never pass.
    return program, in_reading_order(d for d in found if d.code in codes or d.code == "syntax")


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
        if error._overrun is None:
            raise
        subject.cut_short[what] = ""


def _note(subject: Subject) -> list[Diagnostic]:
    if not subject.cut_short:
        return []
    parts = [f"{what}, where {why}" if why else what for what, why in subject.cut_short.items()]
    listed = "; ".join(parts)
    message = f"out of time after {subject.seconds:g} s, so these were cut short: {listed}"
    return [diagnose(CUT_SHORT, Span(subject.program.parsed.main, 0, 0), message)]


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
