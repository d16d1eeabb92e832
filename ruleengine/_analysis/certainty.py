"""Finds the predicates whose atoms are not the same in every world."""

from .._core import program as core
from .dependencies import dependencies
from .memo import once_per_program


@once_per_program
def left_to_chance(program: core.Program) -> set[core.Predicate]:
    """Return those that depend on a choice or on any input but a `given` one."""
    inputs = {each.predicate for each in program.inputs.values() if each.kind != "given"}
    chosen = {
        rule.head.predicate
        for rule in program.rules
        if any(isinstance(literal, core.Outcome) for literal in rule.body)
    }
    return dependencies(program).depending_on(inputs | chosen)
