"""Runs the checks of a whole program in order, and of text that refers to one."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from .._analysis.dependencies import Dependencies
from .._analysis.kinds import infer
from .._analysis.modes import open_calls
from .._core.program import (
    NOTHING,
    Body,
    Output,
    Predicate,
    Program,
    Query,
    Rule,
    Supplied,
    Test,
    by_head,
)
from .._diagnostics import Diagnostic, Error, RulesError, did_you_mean
from .._rewrite.solving import solved_rules
from .._source import Source
from .._syntax import tree
from .._syntax.imports import Parsed
from .._syntax.parser import parse
from .._values import Value
from .clauses import Lowered, ask, lower
from .codes import code_errors
from .declarations import declare
from .derived import value_claims
from .expressions import constant
from .gaps import ignore_gaps_in_bundled_rules
from .inline_tests import lower_test
from .mistyped import constant_errors, declared_type_errors
from .misuses import type_errors
from .names import NameResolver
from .relations import relation_rules
from .tables import check_rows


def check_program(parsed: Parsed, supplied: Supplied = NOTHING) -> tuple[Program, list[Diagnostic]]:
    """Return the program, less any statement with an error, and all the errors."""
    program = Program(parsed)
    names = NameResolver(program)
    declare(names, supplied)
    lowered = Lowered(
        program.rules,
        program.disjunctions,
        program.queries,
        program.evidence,
        program.claims,
    )
    for statement in parsed.statements:
        if not isinstance(statement, tree.TestBlock):
            lower(names, statement, lowered)
        elif statement.span.source is parsed.main:
            program.tests.append(lower_test(names, statement))
    stated = [rule for claim in program.claims for rule in claim.rules]
    program.rules += relation_rules(program)
    ignore_gaps_in_bundled_rules(program)
    errors = [*parsed.errors, *names.errors]
    if not errors:
        # A rule lost to an error would make the inferred kinds too narrow.
        program.kinds = infer(program)
        for derived in program.derived.values():
            program.claims += value_claims(program, derived)
        errors += type_errors(names, program.rules + stated, program.queries)
        reported = {(error.file, error.line) for error in errors}
        mistyped = declared_type_errors(program, program.rules + stated)
        errors += [error for error in mistyped if (error.file, error.line) not in reported]
        errors += _unbound_in_calls(program)
        check_rows(names)
        errors += names.errors
        errors += () if errors else code_errors(program, program.rules + stated)
    return program, in_reading_order(errors)


def _unbound_in_calls(program: Program) -> list[Diagnostic]:
    every_rule = [*program.rules, *(rule for test in program.tests for rule in test.rules)]
    stated = (claim for claim in program.claims if claim.derived is None)
    every_rule += [rule for claim in stated for rule in claim.rules]
    if not any(rule.if_open for rule in every_rule):
        return []
    rules = by_head(every_rule)
    groups = Dependencies(rules).groups
    return open_calls(program, rules | solved_rules(rules, groups, is_needed=True), groups)


def in_reading_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return sorted(dict.fromkeys(diagnostics), key=lambda d: (d.file, d.line, d.column))


def parse_query(text: str) -> tree.Clause:
    """Parse a query given as text, such as `path(a, X)`."""
    statement = _one_statement("<query>", text)
    if not isinstance(statement, tree.Clause) or statement.body is not None:
        raise Error(f'expected one atom, such as "path(a, X)", got {text!r}')
    return statement


def check_queries(program: Program, queries: Iterable[tree.Clause], given: Body = ()) -> Lowered:
    """`given` binds the variables whose values the caller supplies."""
    names, lowered = NameResolver(program), Lowered()
    for statement in map(program.parsed.as_asked, queries):
        with names.gathering():
            ask(names, statement.head, statement.span, lowered, given)
    if names.errors:
        raise RulesError(names.errors)
    check_query_types(program, lowered.rules, lowered.queries)
    return lowered


def check_query_types(program: Program, rules: list[Rule], queries: Iterable[Query]) -> None:
    errors = list(type_errors(NameResolver(program), rules, queries)) if program.tables else []
    if errors := errors or list(constant_errors(program, rules, queries)):
        raise RulesError(errors)


def check_test(program: Program, text: str) -> Test:
    """Lower one `test` block that is given as text."""
    names, ([written], errors) = NameResolver(program), parse(Source("<test>", text))
    assert isinstance(written, tree.TestBlock) and not errors
    test = lower_test(names, written)
    if names.errors:
        raise RulesError(names.errors)
    return test


def check_output(program: Program, stated: str | Sequence[str] | None) -> Output | None:
    """Return the outputs named as `sum`, `sum/1` or `answer(kin)`, or else the file's."""
    if stated is None:
        return program.output
    if not isinstance(stated, list | tuple):
        return _named_output(program, stated)
    if not stated:
        raise Error("expected one name at least in `output`")
    outputs = [_named_output(program, text) for text in stated]
    names = [each.predicate.name for each in outputs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise Error(f"expected each name once in `output`, but `{repeated[0]}` is there again")
    return Output.of_several(outputs) if outputs[1:] else outputs[0]


def _named_output(program: Program, text: object) -> Output:
    for declared in program.outputs:
        if text in (declared.predicate.name, str(declared.predicate)):
            return declared
    if not isinstance(text, str):
        raise Error(f'expected an output such as "sum/1", got {text!r}')
    if "/" not in text and "(" not in text:
        arities = program.definitions.get(text, {})
        if len(arities) != 1:
            advice = did_you_mean(text, program.definitions, 'give its arity too, as in "sum/1"')
            raise Error(f"expected the name of one predicate as the output, got `{text}`{advice}")
        [(arity, span)] = arities.items()
        return Output(Predicate(text, arity), None, span)
    statement = _one_statement("<output>", f"output {text}")
    if not isinstance(statement, tree.Declaration):
        raise Error(f'expected an output such as "sum/1", got {text!r}')
    return NameResolver(program).output(statement)


def value_in(text: str) -> Value | None:
    """Return the constant that a text spells as a rule file would, if it does."""
    with suppress(RulesError):
        match _one_statement("<value>", f"value({text})"):
            case tree.Clause(head=tree.Compound(args=(term,)), body=None):
                return constant(tree.as_data(term))
    return None


def _one_statement(name: str, text: str) -> tree.Statement | None:
    statements, errors = parse(Source(name, text.strip().removesuffix(".") + "."))
    if errors:
        raise RulesError(errors)
    return statements[0] if len(statements) == 1 else None
