"""Judges each `assert`, `assume` and `derived` value on today's tables and on all inputs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from .._core import program as core
from .._core.program import Claim, ClaimKind
from .._diagnostics import Diagnostic, RulesError, diagnose
from .._ground.instances import describe
from .._ground.spelling import as_written
from .._lower.gaps import bundled_sources
from .._source import Span
from .._syntax import tree
from .._values import Missing, Row, show_decimal
from .examples import replayed, spelt, stated_input, test_block, without_test_places
from .search import BoundedInputs, Search, Sought, Verdict, seconds_for, why_vacuous
from .symbolic.budget import Budget, UndecidedError
from .symbolic.formulas import any_of
from .symbolic.prover import Assignment
from .symbolic.relations import Caveats

_CODES = {ClaimKind.HAS_VALUE: "no-value", ClaimKind.ONE_VALUE: "several-values"}
_TESTS = dict.fromkeys(("name", "any", "min", "max"), "\\+ missing(Value)")
_TESTS |= dict.fromkeys(("whole", "int"), "Value mod 1 =:= 0")
_TESTS |= {"number": "abs(Value) >= 0", "date": "Value >= 0001-01-01"}
_TESTS |= {"boolean": "Value in {false, true}"}


class Breach(NamedTuple):
    """An input on which the engine broke a claim."""

    what: str
    lines: list[str]  # of a test that fails for as long as the claim does
    origin: str = ""  # the rows behind it, if those are today's
    error: Diagnostic | None = None  # the rules gave no answer at all


@dataclass
class Judgement:
    """`proved` has the statements of which every claim was proved, within the `limitations`."""

    diagnostics: list[Diagnostic] = field(default_factory=list)
    proved: set[Span] = field(default_factory=set)
    limitations: list[str] = field(default_factory=list)


def judged(search: Search) -> Judgement:
    """The claims of bundled rules are proved with the package, and not again for each user."""
    program = search.versions[0].program
    library = bundled_sources(program) - {program.parsed.main}
    claims = [claim for claim in program.claims if claim.span.source not in library]
    judgement, failed = Judgement(), set[Span]()
    if not claims:
        return judgement
    _run_on_todays_tables(search, claims)
    vacuity = ""
    with suppress(UndecidedError, RulesError):
        vacuity = why_vacuous(search.scope(), Budget(seconds_for(search.limits)))
    for claim in claims:
        try:
            found = list(_judge(search, claim, vacuity))
        except RulesError as error:
            found = error.diagnostics
        judgement.diagnostics += found
        if found:
            failed.add(claim.span)
    judgement.proved = {c.span for c in claims if c.kind is not ClaimKind.ASSUME} - failed
    judgement.limitations = search.scope().limitations
    return judgement


def _run_on_todays_tables(search: Search, claims: list[Claim]) -> None:
    """One run of the engine serves all the claims that need nothing but the tables."""
    evaluator = search.scope(keeps_tables=search.has_tables).evaluator
    evaluator.budget = Budget(search.limits.seconds)
    with suppress(UndecidedError, RulesError):
        evaluator.work_out(c.violated for c in claims if c.violated not in evaluator.varying)


def _judge(search: Search, claim: Claim, vacuity: str) -> Iterator[Diagnostic]:
    def verdict(scopes: Iterator[BoundedInputs]) -> Verdict[Breach]:
        budget = Budget(seconds_for(search.limits))
        return search.find(scopes, partial(_sought, claim), partial(_confirmed, claim), budget)

    as_they_are = search.scope(keeps_tables=search.has_tables)
    if claim.kind is ClaimKind.ASSUME:
        if claim.violated not in as_they_are.evaluator.varying:
            yield from _broken_assumption(claim, as_they_are)
        return
    today = verdict(iter([as_they_are])) if search.has_tables else Verdict[Breach]()
    always = verdict(search.growing())
    if claim.kind is ClaimKind.HAS_VALUE and always == Verdict():
        # Whether the engine meets an error depends on what it is asked, so these are candidates.
        failing, confirmed = partial(_failing, claim), partial(_confirmed, claim)
        budget = Budget(seconds_for(search.limits))
        always = Verdict(search.find(search.growing(), failing, confirmed, budget).shown)
    if breach := always.shown or today.shown:
        yield _refutation(claim, breach, today.shown)
    elif reason := always.reason or (today.reason and f"on today's tables, {today.reason}"):
        yield diagnose("not-proved", claim.span, f"{_subject(claim)} is not proved: {reason}")
    elif vacuity:
        yield diagnose("not-proved", claim.span, f"{_subject(claim)} is not proved: {vacuity}")


def _subject(claim: Claim) -> str:
    if claim.derived is None:
        return "this assertion"
    many = "a value" if claim.kind is ClaimKind.HAS_VALUE else "only one value"
    return f"that `{claim.derived.predicate.name}` has {many}"


def _broken_assumption(claim: Claim, scope: BoundedInputs) -> Iterator[Diagnostic]:
    evaluator = scope.evaluator
    evaluator.budget = Budget(evaluator.limits.seconds)
    try:
        count = len(evaluator.relation(claim.violated).rows)
    except UndecidedError as error:
        yield diagnose("not-proved", claim.span, f"this was not tried on today's rows: {error}")
        return
    if count:
        run = replayed(evaluator.program, [], claim.rules, [claim.violated], [], evaluator.limits)
        first = next(iter(run.ground.tables[claim.violated].values()))
        others = f", and in {count - 1:,} more case{'s' * (count > 2)}" * (count > 1)
        message = f"today's rows break this assumption {describe(run.ground, first, 0)}"
        yield diagnose("failed-assert", claim.span, message.rstrip() + others)


def _sought(claim: Claim, scope: BoundedInputs) -> Sought:
    evaluator = scope.evaluator
    if claim.derived and claim.kind is ClaimKind.ONE_VALUE and claim.violated in evaluator.varying:
        # The claim's own rule would try every pair of values.
        relation = evaluator.relation(claim.derived.predicate)
        return Sought(relation.has_two_values(), relation.caveats)
    relation = evaluator.relation(claim.violated)
    return Sought(relation.has_a_row, relation.caveats)


def _failing(claim: Claim, scope: BoundedInputs) -> Sought:
    errors = scope.evaluator.relation(claim.violated).caveats.errors
    return Sought(any_of(errors), Caveats())


def _confirmed(
    claim: Claim, scope: BoundedInputs, assignment: Assignment, is_exact: bool
) -> Breach | None:
    evaluator = scope.evaluator
    program, assumptions = evaluator.program, scope.assumptions(evaluator)
    lines = stated_input(program, scope.unknowns, assignment)
    predicates = [claim.violated, *([claim.derived.predicate] if claim.derived else [])]
    try:
        run = replayed(program, lines, claim.rules, predicates, assumptions, scope.replay_limits)
    except RulesError as error:
        [problem, *_] = error.diagnostics
        if not is_exact or problem.code == "too-large" or problem.file == "<test>":
            raise
        expectation = _expectation(program, claim, (None,) * claim.violated.arity)
        return Breach("the rules stop with an error", [*lines, expectation], error=problem)
    rows = run.rows(claim.violated)
    if not rows:
        return None
    row, probability = next(iter(rows.items()))
    held = run.rows(claim.derived.predicate) if claim.derived else {}
    what, has_values = _what(claim, row, held), any(own[:-1] == row for own in held)
    if probability < 1:
        what += f" (with probability {probability:.3g})"
    origin = ""
    if scope.bound.keeps_tables:
        origin = describe(run.ground, run.ground.tables[claim.violated][row], 0)
        if claim.derived:  # the variables of its claims are none that the user wrote
            origin = origin[origin.find("by `") :] if "by `" in origin else ""
    return Breach(what, [*lines, _expectation(program, claim, row, has_values)], origin)


def _what(claim: Claim, row: Row, held: dict[Row, float]) -> str:
    if claim.derived is None:
        values = (
            f"{name} = {'an empty cell' if isinstance(value, Missing) else show_decimal(value)}"
            for name, value in zip(claim.variables, row, strict=True)
        )
        return f"this does not hold{' for ' * bool(row)}{', '.join(values)}"
    name, index = claim.derived.predicate.name, row[: len(claim.derived.indices)]
    if claim.kind is ClaimKind.ONE_VALUE:
        one, other = map(show_decimal, row[-2:])
        return f"`{spelt(name, index)}` is both `{one}` and `{other}`"
    if mistyped := [
        own[-1] for own, probability in held.items() if own[:-1] == index and probability == 1
    ]:
        if isinstance(mistyped[0], Missing):
            return f"`{spelt(name, index)}` is an empty cell"
        wanted = claim.derived.types[-1].text
        return (
            f"`{spelt(name, index)}` is `{show_decimal(mistyped[0])}`, which is not in `{wanted}`"
        )
    return f"`{spelt(name, index)}` has no value"


def _expectation(
    program: core.Program, claim: Claim, row: tuple[object, ...], has_values: bool = False
) -> str:
    """Return a line that fails on this input, and passes once the claim holds of it."""
    written = next(each for each in program.parsed.statements if each.span == claim.span)
    if claim.derived is None:
        assert isinstance(written, tree.ClaimStatement)
        condition = as_written(written.condition.span.text)
        if written.body is None:
            return f"expect {condition}."
        contrary = f"\\+ {_bracketed(written.condition, ',;')}"
        if tree.is_operation(written.condition, "\\+"):
            contrary = _bracketed(written.condition.args[0], ";")
        return f"expect \\+ ({_bracketed(written.body, ';')}, {contrary})."
    name, index = claim.derived.predicate.name, row[: len(claim.derived.indices)]
    if claim.kind is ClaimKind.ONE_VALUE:
        return f"expect \\+ ({spelt(name, (*index, row[-2]))}, {spelt(name, (*index, row[-1]))})."
    assert isinstance(written, tree.Declaration) and written.domain
    atom, indices = spelt(name, (*index, None)), claim.derived.indices
    is_required = not claim.derived.is_optional and all(each.is_finite for each in indices)
    if is_required and not has_values:
        return f"expect {atom}."
    tests = [_test_of(program, part) for part in tree.operands(written.domain, "|")]
    atom, test = f"{atom[:-2]}Value)", f"({' ; '.join(tests)})" if tests[1:] else tests[0]
    return f"expect {atom}, {test}." if is_required else f"expect \\+ ({atom}, \\+ {test})."


def _test_of(program: core.Program, part: tree.Term) -> str:
    """Return the condition that `Value` is of one part of a type."""
    text = as_written(part.span.text)
    is_hidden = text in program.types or (text in program.headings and program.key_of(text))
    return _TESTS[text] if text in _TESTS and not is_hidden else f"Value in {text}"


def _bracketed(term: tree.Term, looser: str) -> str:
    is_loose = any(tree.is_operation(term, operator) for operator in looser)
    return f"({as_written(term.span.text)})" if is_loose else as_written(term.span.text)


def _refutation(claim: Claim, breach: Breach, today: Breach | None) -> Diagnostic:
    where = "on today's tables" if breach is today else "on this input"
    message = f"{breach.what} {where}"
    if breach.error:
        message += f" ({without_test_places(breach.error.message)})"
    if today and breach is not today:
        message += f"; on today's tables too, {today.what}"
    if today and today.origin:
        message += f" ({today.origin})"
    title = f"line {claim.span.line} holds"
    if claim.derived:
        title = f"{claim.derived.predicate.name} has one value"
    related = [(breach.error._span, "the error is here")] if breach.error else []
    code = _CODES.get(claim.kind, "failed-assert")
    return diagnose(code, claim.span, f"{message}\n{test_block(title, breach.lines)}", related)
