"""Finds predicates that depend on their own absence."""

from collections.abc import Iterator
from itertools import islice, pairwise

from .._core.program import Atom, Predicate, Role, Rule, atoms_of, by_head
from .._diagnostics import Diagnostic, diagnose
from .._graphs import shortest_path
from .dependencies import Dependencies


def negative_cycles(rules: list[Rule]) -> Iterator[Diagnostic]:
    graph = Dependencies(defined := by_head(rules))
    for component in graph.groups:
        inside = set(component)
        negated = (
            (head, atom)
            for head in component
            for rule in defined.get(head, ())
            for atom, nested in atoms_of(rule.body)
            if nested and atom.predicate in inside
        )
        for head, atom in islice(negated, 1):
            steps = [(head, atom, True)]
            for user, used in pairwise(shortest_path(atom.predicate, head, graph.uses)):
                found = (pair for rule in defined[user] for pair in atoms_of(rule.body))
                steps.append((user, *next(pair for pair in found if pair[0].predicate == used)))
            yield _report(steps)


def _report(steps: list[tuple[Predicate, Atom, bool]]) -> Diagnostic:
    written = (Role.PLAIN, Role.STATED)
    # A hidden body is reached from the head of its clause, in the step before.
    user = next(head for head, _, _ in reversed(steps) if head.role in written)
    described = []
    for head, atom, nested in steps:
        user = head if head.role in written else user
        if atom.predicate.role in written:
            verb = "negates or aggregates" if nested else "uses"
            described.append((atom.span, f"`{user.name}` {verb} `{atom.predicate.name}`"))
    chain = ", ".join(f"{text} ({span.place})" for span, text in described)
    message = (
        f"a predicate depends on its own absence: {chain}; "
        "break the cycle with a second predicate for the opposite, or use `never` for a constraint"
    )
    return diagnose("negative-cycle", described[0][0], message, described[1:20])
