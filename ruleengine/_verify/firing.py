"""Finds the clauses whose body no input satisfies."""

from collections.abc import Iterator
from contextlib import suppress

from .._core import program as core
from .._source import Span
from .search import BoundedInputs, Search
from .symbolic.budget import Budget, UndecidedError
from .symbolic.formulas import any_of
from .symbolic.prover import each_can_hold


def never_firing(search: Search, clauses: set[Span], budget: Budget) -> tuple[set[Span], str]:
    """Return those that never fire, and the reason if some were not judged."""
    idle, reason = set[Span](), ""
    try:
        if search.has_rows and search.bound.rows > 1:  # nearly every rule fires on one row
            clauses = clauses - _firing(search.loose_at(1), clauses, budget)
        for span, fires, doubts in _tried(search.loose, clauses, budget) if clauses else ():
            if fires is None:
                reason = f"the solver gave up on the rule at {span.place}"
            elif not fires and doubts:
                reason = f"the solver cannot follow {doubts[0]}"
            elif not fires:
                idle.add(span)
    except UndecidedError as error:
        reason = str(error)
    # A right rule may need a few more rows, as one for a chain of four links does.
    if idle and search.has_rows:
        with suppress(UndecidedError):
            idle -= _firing(search.loose_at(2 * search.bound.rows), idle, budget)
    return idle, reason


def _firing(scope: BoundedInputs, clauses: set[Span], budget: Budget) -> set[Span]:
    return {span for span, fires, _ in _tried(scope, clauses, budget) if fires}


def _tried(
    scope: BoundedInputs, clauses: set[Span], budget: Budget
) -> Iterator[tuple[Span, bool | None, list[str]]]:
    """Yield each clause, whether it can fire, and what in it the solver cannot follow."""
    evaluator, rules = scope.evaluator, dict[Span, list[core.Rule]]()
    for rule in evaluator.graph.rules_of(evaluator.graph.stratum):
        if rule.span in clauses and not rule.silent and not evaluator.is_open(rule.head.predicate):
            rules.setdefault(rule.span, []).append(rule)
    scope.begin(budget)
    runs = [list(map(evaluator.firing, own)) for own in rules.values()]
    conditions = [any_of(condition for condition, _ in own) for own in runs]
    doubts = ([construct for _, caveats in own for construct in caveats.doubts] for own in runs)
    return zip(rules, each_can_hold(conditions, scope.is_valid, budget), doubts, strict=True)
