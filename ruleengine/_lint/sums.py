"""The warning for a sum in which equal amounts have become one."""

from collections.abc import Iterator

from .._analysis.argument_types import Place
from .._analysis.determination import Determination
from .._core import program as core
from .._diagnostics import Diagnostic, diagnose
from .._source import Span
from .registry import Subject, reports


@reports("merged-amounts")
def merged_amounts(subject: Subject) -> Iterator[Diagnostic]:
    """A `sum` or `avg` has lost what tells its amounts apart, most often in a helper.

    ```rules
    sale(1, north, 5). sale(2, north, 5).
    takings(Shop, Amount) :- sale(_, Shop, Amount).
    total(T) :- T is sum(Amount : takings(_, Amount)).
    ```

    A predicate holds each row once, so the two sales make 5. Keep the key in the helper's head, as
    in `takings(Sale, Shop, Amount)`, or add up the table itself.
    """
    program = subject.program
    determination = Determination(program)
    for rule in program.rules:
        for literal in core.literals_in(rule.body):
            if not isinstance(literal, core.Aggregate) or literal.function not in ("sum", "avg"):
                continue
            at = literal.span or rule.span
            for branch in literal.branches:
                places = _places(branch, _ingredients(branch, literal.terms[0]))
                if source := _merged_by_terms(determination, literal, branch):
                    message = (
                        f"`{literal.function}` takes equal amounts only once, since nothing before "
                        f"its `:` tells the rows of {source.quote} apart; write the amount alone"
                    )
                    yield diagnose("merged-amounts", at, message)
                elif merge := _first_merge(determination, places):
                    helper, source = merge
                    message = (
                        f"`{literal.function}` takes equal amounts only once, since "
                        f"{helper.span.quote} drops what tells the rows of {source.quote} apart; "
                        "keep that in its head"
                    )
                    yield diagnose("merged-amounts", at, message, [(helper.span, "merged here")])


def _merged_by_terms(
    determination: Determination, aggregate: core.Aggregate, body: core.Body
) -> Span | None:
    """Return the condition whose rows `sum(Amount, Shop : ...)` merges, if `Shop` is the group."""
    amount, *others = aggregate.terms
    if not others or not set(core.variables(others)) <= set(aggregate.shared):
        return None
    names = _ingredients(body, amount)
    known, places = determination.variables(body, [*aggregate.shared, *names]), _places(body, names)
    for atom in (literal for literal in body if isinstance(literal, core.Atom)):
        if _gives(atom, names, places) and not known >= _own_variables(atom):
            return atom.span
    return None


def _ingredients(body: core.Body, amount: core.Expression) -> list[str]:
    """Return the variables that an amount is computed from."""
    names = core.variables([amount])
    for name in names:
        for literal in body:
            match literal:
                case core.Comparison("is" | "=", core.Var(result), value) if result == name:
                    names += [each for each in core.variables([value]) if each not in names]
    return names


def _places(body: core.Body, names: list[str]) -> list[Place]:
    """Return the first place that gives each variable its value; later ones only test it."""
    found: dict[str, Place] = {}
    for atom in (literal for literal in body if isinstance(literal, core.Atom)):
        for position, arg in enumerate(atom.args):
            if isinstance(arg, core.Var) and arg.name in names:
                found.setdefault(arg.name, Place(atom.predicate, position))
    return list(found.values())


def _first_merge(
    determination: Determination, places: list[Place]
) -> tuple[core.Atom, Span] | None:
    """Return the head that merges the amounts of these places, and the condition that had them."""
    program, graph = determination.program, determination.graph
    for predicate, position in places:
        derived = program.derived.get(predicate)
        if predicate not in program.by_head or (derived and derived.has_value):
            continue
        if graph.is_recursive(graph.groups[graph.stratum[predicate]]):
            continue
        for rule in program.by_head[predicate]:
            if not rule.body or rule.head.predicate.role is not core.Role.PLAIN:
                continue
            args = list(rule.head.args)
            amount = args.pop(position)
            names = _ingredients(rule.body, amount)
            known = determination.variables(rule.body, core.variables(args))
            known.update(core.matched_variables(amount))
            own = _places(rule.body, names)
            for literal in rule.body:
                if _gives(literal, names, own) and not known >= _own_variables(literal):
                    return rule.head, getattr(literal, "span", None) or rule.span
            places += [place for place in own if place not in places]
    return None


def _gives(literal: core.Literal, names: list[str], places: list[Place]) -> bool:
    if isinstance(literal, core.Aggregate):
        return literal.result.name in names
    return isinstance(literal, core.Atom) and any(
        predicate == literal.predicate and getattr(literal.args[position], "name", "") in names
        for predicate, position in places
    )


def _own_variables(literal: core.Literal) -> set[str]:
    if isinstance(literal, core.Aggregate):
        return set(literal.shared)
    return set(core.variables(core.expressions_of(literal)))
