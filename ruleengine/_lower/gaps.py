"""Adds the conditions that keep a missing value, or a zero, from where it has no meaning."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain

from .._core import program as core
from .._core.operations import ORDERINGS
from .._source import Source
from .._syntax.imports import bundled
from .._values import FALSE_VALUE, TRUE_VALUE


def tested_for_missing(literal: core.Literal) -> core.Expression:
    """Return the `X` of `missing(X)` or of its negation, and otherwise None."""
    if isinstance(literal, core.Comparison) and isinstance(literal.left, core.Application):
        return literal.left.args[0] if literal.left.function == "missing" else None
    return None


def _is_filled(name: str) -> core.Comparison:
    return core.Comparison("==", core.Application("missing", (core.Var(name),)), FALSE_VALUE)


def apart_from_missing(branches: list[core.Body]) -> list[core.Body]:
    """In `missing(V) ; V > 9`, the first alternative settles it, so the second needs no value."""
    settled = [
        tested.name
        for test, *others in filter(None, branches)
        if not others and isinstance(tested := tested_for_missing(test), core.Var)
        if isinstance(test, core.Comparison) and test.right == TRUE_VALUE
    ]
    if not settled:
        return branches
    guarded = []
    for branch in branches:
        users = (literal for literal in branch if tested_for_missing(literal) is None)
        used = core.variables(chain.from_iterable(map(core.expressions_of, users)))
        guarded.append((*branch, *(_is_filled(name) for name in settled if name in used)))
    return guarded


def apart_from_zero(branches: list[core.Body]) -> list[core.Body]:
    """In `B = 0 ; A / B > 9`, the first alternative settles it, so the second need not divide."""
    settled = [tested for branch in branches if (tested := _holds_of_zero(branch))]
    if not settled:
        return branches
    guarded = []
    for branch in branches:
        calls = core.calls_in(chain.from_iterable(map(core.expressions_of, branch)))
        divisors = [call.args[1] for call in calls if call.function in ("/", "//", "mod")]
        guards = (core.Comparison("\\=", each, 0) for each in settled if each in divisors)
        guarded.append((*branch, *guards))
    return guarded


def _holds_of_zero(branch: core.Body) -> core.Var | None:
    """Return the variable of a lone comparison with a number, if 0 passes it."""
    match branch:
        case (core.Comparison(operator, core.Var() as tested, int() | Fraction() as bound),):
            holds = ORDERINGS.get("=:=" if operator in ("=", "==") else operator)
            return tested if holds and holds(0, bound) else None
    return None


def bundled_sources(program: core.Program) -> set[Source]:
    return {source for source in program.parsed.imports if source.name in bundled()}


def ignore_gaps_in_bundled_rules(program: core.Program) -> None:
    """An empty cell is no person and no event, so those rules pass over a fact that has one."""
    library = bundled_sources(program)
    if not library or not _may_have_gaps(program):
        return
    stated = {*program.stored, *program.facts.values()}
    stated |= {r.head.predicate for r in program.rules if r.body and r.span.source not in library}
    for place, rule in enumerate(program.rules):
        if rule.span.source in library and (body := _guarded(rule.body, stated)) != rule.body:
            program.rules[place] = replace(rule, body=body)


def _may_have_gaps(program: core.Program) -> bool:
    return bool(program.facts) or any(facts.has_gaps for facts in program.tables.values())


def _guarded(body: core.Body, stated: Collection[core.Predicate]) -> core.Body:
    def literals() -> Iterator[core.Literal]:
        for literal in body:
            if isinstance(literal, core.Negation | core.Aggregate):
                branches = tuple(_guarded(branch, stated) for branch in literal.branches)
                yield replace(literal, branches=branches)
                continue
            yield literal
            if isinstance(literal, core.Atom) and literal.predicate in stated:
                yield from map(_is_filled, core.variables(literal.args))

    return tuple(literals())
