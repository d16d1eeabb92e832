"""Facts about a group of predicates that use each other."""

from collections.abc import Collection, Iterable

from .._core import program as core
from .modes import Mode


def negates_itself(rules: Iterable[core.Rule], group: Collection[core.Predicate]) -> bool:
    """Tell whether the recursion passes through a negation or an aggregate."""
    atoms = (pair for rule in rules for pair in core.atoms_of(rule.body))
    return any(is_nested and atom.predicate in group for atom, is_nested in atoms)


def passed_positions(rules: Iterable[core.Rule], group: Collection[core.Predicate]) -> Mode:
    """Return the positions at which every recursive call gets the head's own argument."""
    passed = list(range(min(predicate.arity for predicate in group)))
    for rule in rules:
        for atom, _ in core.atoms_of(rule.body):
            if atom.predicate in group:
                passed = [n for n in passed if atom.args[n] == rule.head.args[n]]
    return tuple(passed)
