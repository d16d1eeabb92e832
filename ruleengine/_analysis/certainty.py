"""Finds the predicates whose atoms are not the same in every world."""

from collections.abc import Iterable

from .._core import program as core
from .dependencies import Dependencies


def is_chosen(rule: core.Rule) -> bool:
    """Whether the rule holds only for one outcome of a choice."""
    return any(isinstance(literal, core.Outcome) for literal in rule.body)


def left_to_chance(graph: Dependencies, inputs: Iterable[core.Predicate]) -> set[core.Predicate]:
    """Return the predicates that depend on a choice, or on one of these inputs."""
    chosen = (rule.head.predicate for rule in graph.rules_of(graph.stratum) if is_chosen(rule))
    return graph.depending_on({*inputs, *chosen})
