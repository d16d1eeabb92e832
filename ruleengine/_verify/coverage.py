"""Finds the rules that a program's tests fire."""

from collections.abc import Iterable

from .._analysis.modes import open_predicates
from .._core import program as core
from .._ground.program import GroundProgram
from .._limits import Limits
from .._lower.gaps import bundled_sources
from .._source import Span
from .examples import replayed

_FIRED = core.Predicate("#fired", 1, core.Role.GOAL)


def is_written(rule: core.Rule) -> bool:
    """Whether the user wrote this as a rule with a body. A choice alone is no body."""
    has_body = any(not isinstance(literal, core.Outcome) for literal in rule.body)
    is_plain = rule.head.predicate.role in (core.Role.PLAIN, core.Role.STATED)
    return has_body and is_plain and not rule.silent


def own_rules(program: core.Program) -> list[core.Rule]:
    """Return the rules of a file and of its imports, but not those that come with the package."""
    library = bundled_sources(program) - {program.parsed.main}
    return [rule for rule in program.rules if is_written(rule) and rule.span.source not in library]


def fired_by(
    program: core.Program, test: core.Test, rules: Iterable[core.Rule], limits: Limits
) -> set[Span]:
    """Return the clauses whose body holds, in some world, on the input that a test states.

    Raises `RulesError` if the rules stop with an error there.
    """
    listed, on_demand = list(rules), open_predicates(program)
    called = {rule.span for rule in listed if rule.head.predicate in on_demand}
    probes = [
        core.Rule(core.Atom(_FIRED, (number,), rule.span), _conditions(rule), rule.span, True)
        for number, rule in enumerate(listed)
        if rule.span not in called
    ]
    run = replayed(program, test, probes, [_FIRED], [], limits)
    fired = {listed[int(str(number))].span for [number] in run.rows(_FIRED)}
    # A rule that needs values from its callers fires only where they call it.
    return fired | (called & ran(run.ground))


def _conditions(rule: core.Rule) -> core.Body:
    """A test gives a `reasoned` input no logits, so no network has to pick the head."""
    return tuple(
        literal
        for literal in rule.body
        if not (isinstance(literal, core.Atom) and literal.predicate.role is core.Role.PICK)
    )


def ran(ground: GroundProgram) -> set[Span]:
    """Return the clauses of which the engine made an instance."""
    return {rule.span for rule, count in ground.instances.items() if count and not rule.silent}
