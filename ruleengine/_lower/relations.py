"""Ties the members of a `relations` type to its three-place predicate and to `composes`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .._core.program import COMPOSES, Atom, Comparison, Literal, Predicate, Program, Role, Rule, Var
from .._source import Span
from .gaps import tested_for_missing


class Composition(NamedTuple):
    """The rule `result(X, Z) :- first(X, Y), second(Y, Z)` among the members of one type."""

    relations: str
    first: str
    second: str
    result: str
    span: Span


def compositions(program: Program) -> Iterator[Composition]:
    # A second name for the same relations has no table of its own.
    first_names = {program.types[name]: name for name in reversed(program.relations)}
    for name in program.relations:
        if first_names[program.types[name]] != name:
            continue
        members = {Predicate(str(member), 2) for member in program.types[name]}
        for rule in program.rules:
            atoms = [literal for literal in rule.body if isinstance(literal, Atom)]
            tests = (literal for literal in rule.body if not isinstance(literal, Atom))
            others = [test for test in tests if tested_for_missing(test) is None]
            if len(atoms) != 2 or not all(_keeps_apart(other, rule.head) for other in others):
                continue
            if not all(atom.predicate in members for atom in [rule.head, *atoms]):
                continue
            for first, second in (atoms, atoms[::-1]):
                people = (*first.args, second.args[1])
                if (
                    all(isinstance(person, Var) for person in people)
                    and len(set(people)) == 3
                    and second.args[0] == people[1]
                    and rule.head.args == people[::2]
                ):
                    names = (atom.predicate.name for atom in (first, second, rule.head))
                    yield Composition(name, next(names), next(names), next(names), rule.span)


def _keeps_apart(literal: Literal, head: Atom) -> bool:
    """A composition may add `X \\= Z`, so that no one is their own sibling."""
    return (
        isinstance(literal, Comparison)
        and literal.operator in ("\\=", "\\==")
        and {literal.left, literal.right} == set(head.args)
    )


@dataclass
class Compositions:
    """For each pair of members, the results that each clause gives it."""

    name: str
    members: list[str]
    cells: dict[tuple[str, str], dict[Span, list[str]]] = field(default_factory=dict)

    def results(self, first: str, second: str) -> list[str]:
        clauses = self.cells.get((first, second), {})
        return list(dict.fromkeys(result for results in clauses.values() for result in results))

    def conflicts(self, first: str, second: str) -> list[tuple[Span, list[str]]]:
        """Return the clauses that disagree with the pair's first one."""
        clauses = list(self.cells.get((first, second), {}).items())
        return [(span, results) for span, results in clauses if set(results) != set(clauses[0][1])]


def tables(program: Program) -> list[Compositions]:
    found: dict[str, Compositions] = {}
    for name, first, second, result, span in compositions(program):
        if name not in found:
            found[name] = Compositions(name, list(map(str, program.types[name])))
        found[name].cells.setdefault((first, second), {}).setdefault(span, []).append(result)
    return list(found.values())


def relation_rules(program: Program) -> list[Rule]:
    rules = []
    pair = (Var("X"), Var("Y"))
    for name, span in program.relations.items():
        for member in program.types[name]:
            binary = Atom(Predicate(str(member), 2), pair, span)
            stated = Atom(Predicate(name, 3, Role.STATED), (*pair, member), span)
            view = Atom(Predicate(name, 3), (*pair, member), span)
            rules += [Rule(binary, (stated,), span, True), Rule(view, (binary,), span, True)]
    for _, first, second, result, span in compositions(program):
        rules.append(Rule(Atom(COMPOSES, (first, second, result), span), (), span))
    return rules
