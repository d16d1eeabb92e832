"""Turns a `derived` declaration into the claims that each index has one value of its type."""

from collections.abc import Iterator
from datetime import date
from itertools import chain, product

from .._analysis.binding import with_scopes
from .._analysis.kinds import ANY, bits_of
from .._core import program as core
from .._source import Span
from .._values import FALSE_VALUE, kind_of
from .bodies import hidden_atom, key_atom


def value_claims(program: core.Program, derived: core.Derived) -> Iterator[core.Claim]:
    used = {table for each in derived.types for table in each.tables}
    if not derived.has_value or not used <= program.headings.keys():
        return
    index = tuple(core.Var(f"Index{n + 1}") for n in range(len(derived.indices)))
    value, other = core.Var("Value"), core.Var("Other")
    first = core.Atom(derived.predicate, (*index, value), derived.span)
    # An empty cell is no value, and it would differ even from itself.
    is_filled = core.Comparison("==", core.Application("missing", (value,)), FALSE_VALUE)
    of_its_type = _value_tests(program, derived, value)
    if all(each.is_finite for each in derived.indices) and not derived.is_optional:
        ranges = [
            _listed(program, variable, each, derived.span)
            for variable, each in zip(index, derived.indices, strict=True)
        ]
        ways = ((first, is_filled, *test) for test in of_its_type)
        lacking = core.Negation(tuple(ways), span=derived.span)
        bodies = [(*chain.from_iterable(picked), lacking) for picked in product(*ranges)]
        yield _claim(core.ClaimKind.HAS_VALUE, derived, index, bodies)
    elif of_its_type != [()]:
        mistyped = core.Negation(tuple(of_its_type), span=derived.span)
        yield _claim(core.ClaimKind.HAS_VALUE, derived, index, [(first, is_filled, mistyped)])
    if derived.best is None:
        second = core.Atom(derived.predicate, (*index, other), derived.span)
        body = first, second, is_filled, core.Comparison("\\=", value, other, derived.span)
        yield _claim(core.ClaimKind.ONE_VALUE, derived, (*index, value, other), [body])


def _value_tests(program: core.Program, derived: core.Derived, value: core.Var) -> list[core.Body]:
    """Return the alternatives under which a value has its type. No test tells a name apart."""
    wanted, span = derived.types[-1], derived.span
    given = program.kinds.get(derived.predicate, [ANY])[-1].bits
    # Those are the kinds of today's cells, and a column's type may list others.
    for heading in chain.from_iterable(program.headings.values()):
        if len(listed := set(map(kind_of, heading.members))) > 1:
            given |= bits_of(listed)
    is_plain = not given & ~bits_of(kind for kind in wanted.kinds if kind in ("number", "date"))
    if {"any", "name"} & set(wanted.kinds) or (given and is_plain):
        return [()]
    # Each of these fails for a name, and raises no error.
    tests = {
        "whole": core.Comparison("=:=", core.Application("mod", (value, 1)), 0, span),
        "number": core.Comparison(">=", core.Application("abs", (value,)), 0, span),
        "date": core.Comparison(">=", value, date.min, span),
    }
    own = [tests[kind] for kind in wanted.kinds]
    if "date" in wanted.kinds and len(own) > 1:
        own = [core.Comparison("=:=", value, value, span)]
    return [*_listed(program, value, wanted, span), *((test,) for test in own)]


def _listed(
    program: core.Program, variable: core.Var, wanted: core.ArgumentType, span: Span
) -> list[core.Body]:
    """Return the alternatives under which a variable is one of a type's members or keys."""
    members = [(core.Member(variable, (wanted.members,), span),)] if wanted.members else []
    return [*members, *((key_atom(program, table, variable, span),) for table in wanted.tables)]


def _claim(
    kind: core.ClaimKind, derived: core.Derived, args: tuple[core.Var, ...], bodies: list[core.Body]
) -> core.Claim:
    head, names = hidden_atom(core.Role.GOAL, args, derived.span), core.variables(args)
    rules = tuple(core.Rule(head, with_scopes(body, names), derived.span) for body in bodies)
    return core.Claim(kind, derived.span, head.predicate, tuple(names), rules, derived)
