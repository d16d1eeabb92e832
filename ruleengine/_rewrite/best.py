"""Rewrites the rules of a predicate that is declared `-> min` or `-> max`.

A copy of its rules lists the values on offer, an aggregate picks the best of those, and the rules
themselves then hold only at that value. So proofs show the rules as they were written.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .._analysis.dependencies import Dependencies, Group
from .._analysis.modes import Mode
from .._analysis.monotony import is_monotone
from .._analysis.strata import passed_positions
from .._core import program as core


class Improving(NamedTuple):
    """A recursion of offers, in which only one that improves on its index is followed up."""

    declared: core.Derived
    passed: Mode  # the positions that the recursion leaves alone
    is_clamped: bool  # by `min`, `floor` or the like, so that a cycle may improve and yet end


@dataclass
class BestValues:
    rules: dict[core.Predicate, list[core.Rule]] = field(default_factory=dict)
    improving: dict[core.Predicate, Improving] = field(default_factory=dict)
    # The only positions at which to demand a predicate. Any other would search backwards too.
    demanded: dict[core.Predicate, Mode] = field(default_factory=dict)
    valued: set[core.Predicate] = field(default_factory=set)  # their last argument is the value


def with_best_values(
    graph: Dependencies, derived: Mapping[core.Predicate, core.Derived]
) -> BestValues:
    best = BestValues()
    for group in graph.groups:
        if declared := {p: derived[p] for p in group if p in derived and derived[p].best}:
            _rewrite(graph, group, declared, best)
    return best


def _rewrite(
    graph: Dependencies,
    group: Group,
    declared: dict[core.Predicate, core.Derived],
    best: BestValues,
) -> None:
    """Where a better value never leads to a worse one, the offers can run round a cycle alone.

    Otherwise they rest on the final values, which takes an order among the indices.
    """
    rules = graph.rules_of(group)
    signs = {predicate: 1 if own.best == "min" else -1 for predicate, own in declared.items()}
    runs_alone = graph.is_recursive(group) and is_monotone(rules, signs)
    for predicate in group if runs_alone else declared:
        best.rules[_offer(predicate)] = [
            _offering(rule, group if runs_alone else ()) for rule in graph.rules_of([predicate])
        ]
    passed = passed_positions(rules, group)
    for predicate, own in declared.items():
        best.rules[_best(predicate)] = [_picking(own)]
        best.rules[predicate] = list(map(_at_the_best, graph.rules_of([predicate])))
        best.valued |= {predicate, _offer(predicate), _best(predicate)}
        if runs_alone:
            best.improving[_offer(predicate)] = Improving(own, passed, _is_clamped(rules))
    for predicate in group:
        best.demanded |= dict.fromkeys([predicate, _offer(predicate), _best(predicate)], passed)


def _offer(predicate: core.Predicate) -> core.Predicate:
    return core.Predicate(f"#{predicate.name}/{predicate.role}", predicate.arity, core.Role.OFFER)


def _best(predicate: core.Predicate) -> core.Predicate:
    return core.Predicate(f"#{predicate.name}", predicate.arity, core.Role.BEST)


def _offering(rule: core.Rule, offered: Collection[core.Predicate]) -> core.Rule:
    body = tuple(
        replace(x, predicate=_offer(x.predicate))
        if isinstance(x, core.Atom) and x.predicate in offered
        else x
        for x in rule.body
    )
    head = replace(rule.head, predicate=_offer(rule.head.predicate))
    return replace(rule, head=head, body=body, silent=True)


def _picking(declared: core.Derived) -> core.Rule:
    predicate, span = declared.predicate, declared.span
    names = tuple(f"I{position}" for position in range(predicate.arity - 1))
    index, (some, value, picked) = tuple(map(core.Var, names)), map(core.Var, ("_", "V", "B"))
    offers = (core.Atom(_offer(predicate), (*index, value), span),)
    body = (
        core.Atom(_offer(predicate), (*index, some), span),
        core.Aggregate(str(declared.best), picked, (value,), (offers,), names, span),
    )
    return core.Rule(core.Atom(_best(predicate), (*index, picked), span), body, span, silent=True)


def _at_the_best(rule: core.Rule) -> core.Rule:
    args, equations = list(rule.head.args), []
    for position, arg in enumerate(args):
        if isinstance(arg, core.Application):
            args[position] = core.Var(f"best#{position}")
            equations.append(core.Comparison("=", args[position], arg, rule.span))
    is_best = core.Atom(_best(rule.head.predicate), tuple(args), rule.head.span)
    return replace(rule, body=(*rule.body, *equations, is_best))


def _is_clamped(rules: list[core.Rule]) -> bool:
    shown = (e for rule in rules for e in (*rule.head.args, *core.expressions_in(rule.body)))
    clamps = ("min", "max", "floor", "round", "//")
    return any(call.function in clamps for call in core.calls_in(shown))
