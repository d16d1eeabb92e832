"""Orders a body so that each condition's variables are bound before it needs them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from .._core import program as core

# Whether the atom at some position of a body can be looked up, given the bound variables.
IsCallable = Callable[[int, set[str]], bool]


def schedule(
    body: core.Body,
    bound: set[str],
    first: int | None = None,
    is_callable: IsCallable | None = None,
    matches: Callable[[core.Atom, set[str]], float] | None = None,
) -> tuple[list[int], list[int]]:
    """Return the positions of a body in running order, and those that never become ready.

    Tests run as soon as they can, then atoms that share a bound variable. `bound` is updated.
    Among such atoms, the one goes first for which `matches` expects the fewest rows.
    """
    names = [frozenset(core.variables(core.expressions_of(literal))) for literal in body]
    needs = [_needs(literal, own) for literal, own in zip(body, names, strict=True)]
    order = [] if first is None else [first]
    choices = [i for i, literal in enumerate(body) if isinstance(literal, core.Outcome)]
    rest = [i for i in range(len(body)) if i != first and i not in choices]
    order += [i for i in rest if not names[i] and (not is_callable or is_callable(i, bound))]
    waiting = sorted(set(rest).difference(order))
    if first is not None:
        bound |= names[first]
    # A Python function waits for the atoms that could rule its arguments out.
    late = {i for i in waiting if _calls_python(body[i])}

    def cost(position: int) -> int:
        literal = body[position]
        if position in late:
            return 2
        if isinstance(literal, core.Comparison) and core.is_call(literal.left, "missing"):
            return -1
        if isinstance(literal, core.Comparison) or names[position] <= bound:
            return 0
        if isinstance(literal, core.Member) and isinstance(literal.parts[0], core.Elements):
            return 1
        if not isinstance(literal, core.Atom):
            return 3
        return 3 if bound.isdisjoint(names[position]) else 1

    def is_ready(position: int) -> bool:
        has_values = any(need <= bound for need in needs[position])
        return has_values and (not is_callable or is_callable(position, bound))

    def cost_and_size(position: int) -> tuple[int, float]:
        match body[position]:
            case core.Atom() as atom if matches:
                return cost(position), matches(atom, bound)
            case core.Member(parts=(tuple() as listed,)):
                return cost(position), len(listed)
            case core.Member(parts=(core.Range(low=int(low), high=int(high)),)):
                return cost(position), high + 1 - low
        return cost(position), math.inf

    while ready := list(filter(is_ready, waiting)):
        chosen = min(ready, key=cost_and_size if matches else cost)
        waiting.remove(chosen)
        order.append(chosen)
        bound |= names[chosen]
    # A choice is made last, so that it exists only for instances that pass every test.
    for position in choices:
        (order if names[position] <= bound else waiting).append(position)
    return order, waiting


def _calls_python(literal: core.Literal) -> bool:
    calls = () if isinstance(literal, core.Atom) else core.calls_in(core.expressions_of(literal))
    return any(call.function == core.PYTHON for call in calls)


def _needs(literal: core.Literal, names: frozenset[str]) -> list[frozenset[str]]:
    """Return the sets of variables of which any one lets the literal run."""
    match literal:
        case core.Atom():
            return [frozenset()]
        case core.Comparison(operator="=", left=left, right=right):
            sides = (left, right), (right, left)
            return [frozenset(core.variables([a, *core.computed_parts(b)])) for a, b in sides]
        case core.Comparison(operator="is", left=core.Var(), right=right):
            return [frozenset(core.variables([right]))]
        case core.Member(item=core.Var()):
            return [frozenset(core.variables(core.expressions_of(literal)[1:]))]
        case core.Aggregate():
            return [frozenset(literal.shared)]
    return [names]


def unbound(
    body: core.Body, needed: Iterable[core.Expression], given: Iterable[str] = ()
) -> list[str]:
    """Return the variables that stay unbound, less those that only wait on another."""
    bound = set(given)
    _, stuck = schedule(body, bound)
    missing = core.variables(
        [e for i in stuck for e in core.expressions_of(body[i])] + list(needed)
    )
    missing = [name for name in missing if name not in bound]
    targets = {
        target.name
        for i in stuck
        if isinstance(literal := body[i], core.Comparison | core.Member | core.Aggregate)
        and (not isinstance(literal, core.Comparison) or literal.operator in ("=", "is"))
        and isinstance(target := core.expressions_of(literal)[0], core.Var)
    }
    missing = [name for name in missing if name not in targets] or missing
    for literal in body:
        if isinstance(literal, core.Negation | core.Aggregate):
            terms = literal.terms if isinstance(literal, core.Aggregate) else ()
            for branch in literal.branches:
                missing += unbound(branch, terms, literal.shared)
    return list(dict.fromkeys(missing))


def with_scopes(body: core.Body, outside: Iterable[str]) -> core.Body:
    """Mark which variables each negation and aggregate shares with its surroundings."""
    nested = {
        i: lit for i, lit in enumerate(body) if isinstance(lit, core.Negation | core.Aggregate)
    }
    if not nested:
        return body
    visible = {
        *outside,
        *core.variables(e for literal in body for e in core.expressions_of(literal)),
    }
    inside = {i: _inner_variables(literal) for i, literal in nested.items()}
    negated: set[str] = set()
    for i, literal in nested.items():
        if isinstance(literal, core.Negation):
            visible |= negated.intersection(inside[i])
            negated.update(inside[i])
    scoped = list(body)
    for i, literal in nested.items():
        shared = tuple(name for name in inside[i] if name in visible)
        terms = core.variables(literal.terms) if isinstance(literal, core.Aggregate) else []
        branches = tuple(with_scopes(branch, [*shared, *terms]) for branch in literal.branches)
        scoped[i] = replace(literal, shared=shared, branches=branches)
        if (
            isinstance(literal, core.Aggregate)
            and literal.function in ("sum", "avg")
            and len(literal.terms) == 1
        ):
            # Equal addends from different bindings all count.
            own = [name for name in bound_in_all(branches, shared) if name not in shared]
            terms_and_own = (*literal.terms, *map(core.Var, own))
            scoped[i] = replace(literal, shared=shared, branches=branches, terms=terms_and_own)
    return tuple(scoped)


def bound_by(body: core.Body, given: Iterable[str] = ()) -> set[str]:
    bound = set(given)
    schedule(body, bound)
    return bound


def bound_in_all(branches: Iterable[core.Body], given: Iterable[str] = ()) -> list[str]:
    bound = [bound_by(branch, given) for branch in branches]
    return sorted(set.intersection(*bound)) if bound else []


def _inner_variables(literal: core.Negation | core.Aggregate) -> list[str]:
    names = core.variables(literal.terms) if isinstance(literal, core.Aggregate) else []
    for branch in literal.branches:
        for inner in branch:
            names += core.variables(core.expressions_of(inner))
            if isinstance(inner, core.Negation | core.Aggregate):
                names += _inner_variables(inner)
    return list(dict.fromkeys(names))
