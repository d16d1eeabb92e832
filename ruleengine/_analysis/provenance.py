"""Follows each value through the rules, to tell whether the data or a network's class gave it."""

from collections import defaultdict
from collections.abc import Iterable
from enum import Flag, auto

from .._core import program as core
from .certainty import is_chosen, left_to_chance
from .dependencies import Dependencies


class Origin(Flag):
    RULES = 0
    DATA = auto()  # a table, a sample's facts or a `given` number
    CHANCE = auto()  # a class of an input, or the outcome of a choice


class Provenance:
    """Knows where each argument of each predicate may come from.

    `given` are the predicates, besides the declared ones, whose rows the caller supplies.
    """

    def __init__(
        self, program: core.Program, graph: Dependencies, given: Iterable[core.Predicate]
    ) -> None:
        rules = graph.rules_of(graph.stratum)
        self._columns = defaultdict[tuple[core.Predicate, int], Origin](lambda: Origin.RULES)
        self._called = defaultdict[tuple[core.Predicate, int], Origin](lambda: Origin.RULES)
        self._open = {rule.head.predicate for rule in rules if rule.if_open}
        data = {core.Predicate(name, len(cells)) for name, cells in program.headings.items()}
        data.update(given)
        self._columns |= {(p, n): Origin.DATA for p in data for n in range(p.arity)}
        chance = set[core.Predicate]()
        for each in program.inputs.values():
            (data if each.is_number else chance).add(each.predicate)
            if each.is_number or each.classes is not None:
                origin = Origin.DATA if each.is_number else Origin.CHANCE
                self._columns[each.predicate, each.arity - 1] = origin
        self._on_data, self._on_chance = graph.depending_on(data), left_to_chance(graph, chance)
        while data and sum(map(self._follow, rules)):
            pass

    def origin(self, rule: core.Rule, expression: core.Expression) -> Origin:
        return _joined(self._variables(rule), [expression])

    def _follow(self, rule: core.Rule) -> bool:
        """Pass a rule's values on to its head and its open calls. Tell whether any was new."""
        variables, has_grown = self._variables(rule), False
        calls = [atom for atom, _ in core.atoms_of(rule.body) if atom.predicate in self._open]
        for atom in (rule.head, *calls):
            known = self._columns if atom is rule.head else self._called
            for position, arg in enumerate(atom.args):
                origin = _joined(variables, [arg])
                if atom is rule.head and is_chosen(rule) and not core.variables([arg]):
                    origin = Origin.CHANCE
                has_grown |= origin not in known[atom.predicate, position]
                known[atom.predicate, position] |= origin
        return has_grown

    def _variables(self, rule: core.Rule) -> dict[str, Origin]:
        variables = defaultdict[str, Origin](lambda: Origin.RULES)
        for position, arg in enumerate(rule.head.args if rule.if_open else ()):
            for name in rule.if_open.keys() & core.variables([arg]):
                variables[name] |= self._called[rule.head.predicate, position]
        before = None
        while before != variables:
            before = dict(variables)
            self._spread(rule.body, variables)
        return variables

    def _spread(self, body: core.Body, variables: dict[str, Origin]) -> None:
        def give(target: core.Expression, origin: Origin) -> None:
            for name in core.matched_variables(target):
                variables[name] |= origin

        for literal in body:
            match literal:
                case core.Atom(predicate, args):
                    for position, arg in enumerate(args):
                        give(arg, self._columns[predicate, position])
                case core.Comparison("is" | "=", left, right):
                    give(left, _joined(variables, [right]))
                    if literal.operator == "=":
                        give(right, _joined(variables, [left]))
                case core.Member(item):
                    give(item, _joined(variables, core.expressions_of(literal)))
                case core.Negation() | core.Aggregate():
                    for branch in literal.branches:
                        self._spread(branch, variables)
            if isinstance(literal, core.Aggregate):
                read = {atom.predicate for atom, _ in core.atoms_of((literal,))}
                give(literal.result, Origin.DATA if read & self._on_data else Origin.RULES)
                give(literal.result, Origin.CHANCE if read & self._on_chance else Origin.RULES)


def _joined(variables: dict[str, Origin], expressions: Iterable[core.Expression]) -> Origin:
    found = Origin.RULES
    for name in core.variables(expressions):
        found |= variables.get(name, Origin.RULES)
    return found
