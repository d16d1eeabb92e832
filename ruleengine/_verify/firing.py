"""Finds the clauses whose body no input satisfies."""

from collections.abc import Collection

from .._core import program as core
from .._source import Span
from .search import BoundedInputs
from .symbolic.budget import Budget, UndecidedError
from .symbolic.formulas import Truth, any_of
from .symbolic.prover import each_can_hold


def never_firing(
    scope: BoundedInputs, clauses: Collection[Span], budget: Budget
) -> tuple[set[Span], str]:
    """Return those that never fire, and the reason if some were not judged."""
    evaluator, rules = scope.evaluator, dict[Span, list[core.Rule]]()
    for rule in evaluator.graph.rules_of(evaluator.graph.stratum):
        if rule.span in clauses and not rule.silent and not evaluator.is_open(rule.head.predicate):
            rules.setdefault(rule.span, []).append(rule)
    idle, reason = set[Span](), ""
    conditions: list[Truth] = []
    doubts: list[list[str]] = []
    try:
        scope.begin(budget)
        for own in rules.values():
            runs = list(map(evaluator.firing, own))
            conditions.append(any_of(condition for condition, _ in runs))
            doubts.append([construct for _, caveats in runs for construct in caveats.doubts])
        verdicts = each_can_hold(conditions, scope.is_valid, budget)
        for span, can_hold, constructs in zip(rules, verdicts, doubts, strict=True):
            if can_hold is None:
                reason = f"the solver gave up on the rule at {span.place}"
            elif not can_hold and constructs:
                reason = f"the solver cannot follow {constructs[0]}"
            elif not can_hold:
                idle.add(span)
    except UndecidedError as error:
        reason = str(error)
    return idle, reason
