"""Warnings for rules that add nothing to the others."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from .._analysis.certainty import is_chosen
from .._core import program as core
from .._diagnostics import Diagnostic, diagnose
from .._source import Span
from .._syntax import tree
from .._values import show
from .registry import Subject, reports

# A literal as nested tuples, in which only a `Var` can be replaced.
Shape = Any


@reports("duplicate-rule")
def duplicate_rules(subject: Subject) -> Iterator[Diagnostic]:
    """A statement repeats another, apart from its variables' names and the order of its body.

    ```rules
    edge(a, b).
    linked(X, Y) :- edge(X, Y).
    linked(A, B) :- edge(A, B).
    ```

    Remove one, or correct it if it was copied to be changed. Probabilistic clauses are never
    duplicates, since each is a choice of its own.
    """
    seen: dict[object, Span] = {}
    for statement in subject.program.parsed.statements:
        if isinstance(statement, tree.Clause | tree.Equivalence | tree.Never):
            key = _written_form(statement)
            if key and (first := seen.setdefault(key, statement.span)) is not statement.span:
                yield _repeats(statement.span, first)
        for name, row, span in statement.items if isinstance(statement, tree.FactRun) else ():
            if (first := seen.setdefault((name, row), span)) is not span:
                yield _repeats(span, first)


def _repeats(span: Span, first: Span) -> Diagnostic:
    message = f"this repeats the statement at {first.place}; remove one, or correct it"
    return diagnose("duplicate-rule", span, message, [(first, "first stated here")])


def _written_form(statement: tree.Clause | tree.Equivalence | tree.Never) -> object:
    terms = tree.terms_of(statement)
    body = tree.operands(terms[-1], ",")
    body.sort(key=lambda term: term.name if isinstance(term, tree.Compound) else "")
    numbers: dict[object, int] = {}
    form: list[object] = [type(statement), len(terms)]
    for term in tree.walk(terms[:-1] + body):
        if isinstance(term, tree.Variable):
            form.append(
                numbers.setdefault(term.span if term.name == "_" else term.name, len(numbers))
            )
        elif isinstance(term, tree.Numeral):
            form.append((term.value,))
        elif isinstance(term, tree.Operation):
            if term.operator == "::":
                return None
            form.append((term.operator, len(term.args), None))
        else:
            form.append((term.name, len(term.args)))
    return tuple(form)


@reports("subsumed-rule")
def subsumed_rules(subject: Subject) -> Iterator[Diagnostic]:
    """A more general rule already derives all that this one does.

    ```rules
    bird(tweety). healthy(tweety).
    flies(X) :- bird(X).
    flies(X) :- bird(X), healthy(X).
    ```

    Remove the narrower rule or, if its condition is meant to matter, the general one.
    """
    rules = [
        rule
        for rule in subject.program.rules
        if not rule.silent
        and rule.head.predicate.role in (core.Role.PLAIN, core.Role.STATED)
        and not is_chosen(rule)
    ]
    with_bodies = {rule.head.predicate for rule in rules if rule.body}
    rules = [rule for rule in rules if rule.head.predicate in with_bodies]
    features = {rule: _features(rule) for rule in rules}
    holders = defaultdict(list)
    for rule in rules:
        for feature in features[rule] if rule.body and subject.is_own(rule.span) else ():
            holders[feature].append(rule)
    reported = set()
    for general in rules:
        # A narrower rule has every feature of the general one, so the rarest finds them all.
        for narrow in min((holders.get(feature, []) for feature in features[general]), key=len):
            subject.time_left()
            if (
                narrow is general
                or narrow.span in reported
                or not features[general] <= features[narrow]
            ):
                continue
            binding = _subsumes(subject, general, narrow)
            if binding is None:
                continue
            if _subsumes(subject, narrow, general) is None:
                reported.add(narrow.span)
                yield _covered(narrow, general, binding)
            elif not subject.is_own(general.span) or general.span.start < narrow.span.start:
                reported.add(narrow.span)
                yield _repeats(narrow.span, general.span)


def _covered(narrow: core.Rule, general: core.Rule, binding: dict[core.Var, Shape]) -> Diagnostic:
    changes = [
        f"{variable.name} = {value.name if isinstance(value, core.Var) else show(value)}"
        for variable, value in binding.items()
        if value != variable and not isinstance(value, tuple) and "#" not in f"{variable}{value}"
    ]
    taking = f", taking {', '.join(changes)}" if changes else ""
    message = (
        f"whenever this derives {narrow.head.span.quote}, so does {general.span.quote} "
        f"({general.span.place}){taking}; remove one of them"
    )
    return diagnose("subsumed-rule", narrow.span, message, [(general.span, "the general rule")])


def _features(rule: core.Rule) -> set[object]:
    found: set[object] = set()
    for place, literal in [("head", rule.head), *(("body", literal) for literal in rule.body)]:
        kind = rule.head.predicate, place, getattr(literal, "predicate", type(literal))
        args = enumerate(core.expressions_of(literal))
        found.add(kind)
        found.update(
            (kind, i, arg) for i, arg in args if not isinstance(arg, core.Var | core.Application)
        )
    return found


def _shape(
    part: core.Literal | core.Expression | core.Range | core.Elements | tuple[Any, ...],
    own: dict[str, Shape] | None = None,
) -> Shape:
    """`own` renames variables inside a negation or aggregate; its own ones become constants."""
    match part:
        case core.Var():
            return part if own is None else own.setdefault(part.name, ("own", len(own)))
        case tuple():
            return tuple(_shape(item, own) for item in part)
        case core.Atom():
            return part.predicate, _shape(part.args, own)
        case core.Application():
            return part.function, _shape(part.args, own)
        case core.Comparison():
            return part.operator, _shape((part.left, part.right), own)
        case core.Elements():
            return core.Elements, _shape(part.of, own)
        case core.Range():
            return core.Range, _shape((part.low, part.high), own)
        case core.Member():
            return core.Member, _shape((part.item, part.parts), own)
        case core.Negation() | core.Aggregate():
            inner = {name: _shape(core.Var(name), own) for name in part.shared}
            if isinstance(part, core.Negation):
                return core.Negation, _shape(part.branches, inner)
            inside = _shape((part.terms, part.branches), inner)
            return part.function, _shape(part.result, own), inside
    return part


def _match(pattern: Shape, target: Shape, binding: dict[core.Var, Shape]) -> bool:
    if isinstance(pattern, core.Var):
        return bool(binding.setdefault(pattern, target) == target)
    if isinstance(pattern, tuple) and isinstance(target, tuple) and len(pattern) == len(target):
        return all(_match(one, other, binding) for one, other in zip(pattern, target, strict=True))
    return bool(pattern == target)


def _subsumes(
    subject: Subject, general: core.Rule, narrow: core.Rule
) -> dict[core.Var, Shape] | None:
    """Return values for the general rule's variables that make it a part of the narrow one."""
    binding: dict[core.Var, Shape] = {}
    if not _match(_shape(general.head), _shape(narrow.head), binding):
        return None
    patterns, targets = _shape(general.body), _shape(narrow.body)
    pending = [(0, binding)]
    while pending:
        subject.time_left()
        done, binding = pending.pop()
        if done == len(patterns):
            return binding
        for target in targets:
            if _match(patterns[done], target, extended := dict(binding)):
                pending.append((done + 1, extended))
    return None
