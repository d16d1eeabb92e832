"""The warning for rules that no test fires, which is given only when it is asked for."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from .._core.program import Program
from .._diagnostics import CUT_SHORT, Diagnostic, RulesError, diagnose
from .._limits import Limits
from .._source import Span
from .._verify.coverage import fired_by, own_rules
from .._verify.symbolic.budget import UndecidedError
from .registry import is_ignored

Place = tuple[Path | str, int]


def place_of(span: Span) -> Place:
    """Return what a statement is known by in every program that reads its file."""
    return span.source.path or span.source.name, span.start


def untested_rules(programs: Sequence[Program], limits: Limits) -> Iterator[Diagnostic]:
    """A rule counts as tested if a test of any of the programs fires it."""
    untested = {place_of(rule.span): rule.span for each in programs for rule in own_rules(each)}
    for program in programs:
        for test in program.tests:
            rules = [rule for rule in own_rules(program) if place_of(rule.span) in untested]
            try:
                for span in fired_by(program, test, rules, limits) if rules else ():
                    del untested[place_of(span)]
            except (RulesError, UndecidedError) as error:
                cause = error.diagnostics[0].message if isinstance(error, RulesError) else error
                yield diagnose(CUT_SHORT, test.span, f'test "{test.name}" covers nothing: {cause}')
    for span in untested.values():
        if not is_ignored("untested-rule", span):
            yield diagnose("untested-rule", span, "no test fires this rule; add one that does")
