"""Finds which predicates use which, and the groups that use each other."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from .._core import program as core
from .._graphs import components
from .memo import once_per_program

Rules = Mapping[core.Predicate, list[core.Rule]]
Group = list[core.Predicate]


class Dependencies:
    """The graph of some rules: of all of them, or of those that the `roots` reach."""

    def __init__(self, rules: Rules, roots: Iterable[core.Predicate] | None = None) -> None:
        self.rules = rules
        self._uses: dict[core.Predicate, list[core.Predicate]] = {}
        # The strongly connected components, callees first.
        self.groups: list[Group] = components(rules if roots is None else roots, self.uses)

    def uses(self, predicate: core.Predicate) -> list[core.Predicate]:
        """Return the predicates that stand in the bodies of this one's rules."""
        if predicate not in self._uses:
            self._uses[predicate] = core.used_by(self.rules, predicate)
        return self._uses[predicate]

    @cached_property
    def stratum(self) -> dict[core.Predicate, int]:
        """The number of each predicate's group."""
        return {each: number for number, group in enumerate(self.groups) for each in group}

    def rules_of(self, group: Iterable[core.Predicate]) -> list[core.Rule]:
        return [rule for predicate in group for rule in self.rules.get(predicate, ())]

    def is_recursive(self, group: Group) -> bool:
        return len(group) > 1 or group[0] in self.uses(group[0])

    def depending_on(self, predicates: Collection[core.Predicate]) -> set[core.Predicate]:
        """Return these predicates, and all that use one of them through any number of rules."""
        found = set(predicates)
        for group in self.groups:
            if any(each in found or not found.isdisjoint(self.uses(each)) for each in group):
                found.update(group)
        return found


@once_per_program
def dependencies(program: core.Program) -> Dependencies:
    return Dependencies(program.by_head)
