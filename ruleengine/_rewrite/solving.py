"""Solves a sum for one of its variables, so that `even(X - 1)` can give `X` a value."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

from .._analysis.binding import bound_by, unbound
from .._analysis.dependencies import Rules
from .._core import program as core

_IS_BELOW = {"<": True, "=<": True, ">": False, ">=": False}


def with_solutions(body: core.Body, given: Sequence[str] = ()) -> core.Body:
    """Add `X is V + 1` beside `V is X - 1`, where an atom binds `V` and nothing binds `X`."""
    body = tuple(map(_solved_inside, body))
    while equation := next(_solutions(body, bound_by(body, given)), None):
        body = (*body, equation)
    return body


def _solved_inside(literal: core.Literal) -> core.Literal:
    if not isinstance(literal, core.Negation | core.Aggregate):
        return literal
    branches = tuple(with_solutions(branch, literal.shared) for branch in literal.branches)
    return replace(literal, branches=branches)


def _solutions(body: core.Body, bound: set[str]) -> Iterator[core.Comparison]:
    looked_up = {arg for atom in body if isinstance(atom, core.Atom) for arg in atom.args}
    for literal in body:
        if not isinstance(literal, core.Comparison) or literal.operator != "is":
            continue
        unknown = set(core.variables([literal.right])) - bound
        if (
            len(unknown) != 1
            or not isinstance(literal.left, core.Var)
            or literal.left not in looked_up
        ):
            continue
        name = unknown.pop()
        if (value := _isolated(name, literal.right, literal.left)) is not None:
            yield core.Comparison("is", core.Var(name), value, literal.span)


def _isolated(name: str, side: core.Expression, other: core.Expression) -> core.Expression:
    """Return what the variable equals, given that the sides are equal, if only sums hold it."""
    if side == core.Var(name):
        return other
    if not isinstance(side, core.Application) or side.function not in ("+", "-"):
        return None
    if len(side.args) == 1:
        return _isolated(name, side.args[0], core.Application(side.function, (other,)))
    left, right = side.args
    if name not in core.variables([right]):
        opposite = "-" if side.function == "+" else "+"
        return _isolated(name, left, core.Application(opposite, (other, right)))
    if name in core.variables([left]):
        return None
    operands = (other, left) if side.function == "+" else (left, other)
    return _isolated(name, right, core.Application("-", operands))


def solved_rules(
    rules: Rules, groups: Iterable[list[core.Predicate]], is_needed: bool
) -> dict[core.Predicate, list[core.Rule]]:
    """Return new rules for the predicates that are to count up from their facts.

    A rule for `p(X)` that reads `p(X - 1)` can run down from a call or up from the facts, and must
    run towards a bound. Where both ways end it runs down, unless some call gives no `X`, which is
    what `is_needed` says.
    """
    solved: dict[core.Predicate, list[core.Rule]] = {}
    for group in groups:
        own = [rule for predicate in group for rule in rules.get(predicate, ()) if rule.if_open]
        steps = [(rule, step) for rule in own for step in _steps(rule, set(group))]
        ends_going_up = any(_has_bound(rule, name, above=rises) for rule, (name, rises) in steps)
        ends_going_down = any(
            _has_bound(rule, name, above=not rises) for rule, (name, rises) in steps
        )
        if steps:
            counts_up = ends_going_up and (is_needed or not ends_going_down)
        else:
            counts_up = is_needed and bool(own)
        if counts_up:
            solved |= {p: list(map(_solved, rules[p])) for p in group if p in rules}
    return solved


def _solved(rule: core.Rule) -> core.Rule:
    if not rule.if_open:
        return rule
    body = with_solutions(rule.body)
    still_open = unbound(body, rule.head.args)
    if_open = {name: problem for name, problem in rule.if_open.items() if name in still_open}
    return replace(rule, body=body, if_open=if_open)


def _steps(rule: core.Rule, group: set[core.Predicate]) -> Iterator[tuple[str, bool]]:
    """Yield each variable that a recursive rule would be solved for, and whether it rises."""
    if any(atom.predicate in group for atom, _ in core.atoms_of(rule.body)):
        for equation in with_solutions(rule.body)[len(rule.body) :]:
            assert isinstance(equation, core.Comparison) and isinstance(equation.left, core.Var)
            yield equation.left.name, _rises(equation.right)


def _rises(value: core.Expression) -> bool:
    """A step by a variable is taken to be positive."""
    match value:
        case core.Application("+" | "-" as sign, (_, step)):
            is_negative = isinstance(step, int | Fraction) and step < 0
            return (sign == "+") != is_negative
    return True


def _has_bound(rule: core.Rule, name: str, above: bool) -> bool:
    for test in rule.body:
        if isinstance(test, core.Comparison) and test.operator in _IS_BELOW:
            smaller, larger = test.left, test.right
            if not _IS_BELOW[test.operator]:
                smaller, larger = larger, smaller
            if name in core.variables([smaller if above else larger]):
                return True
    return False
