"""The warning for one name that two files define, each perhaps for a purpose of its own."""

from collections.abc import Iterator
from itertools import combinations

from .._core.program import Predicate, Program, Role
from .._diagnostics import Diagnostic, diagnose
from .._lower.gaps import bundled_sources
from .._source import Source, Span
from .._syntax import tree
from .registry import Subject, reports


@reports("shared-name")
def shared_names(subject: Subject) -> Iterator[Diagnostic]:
    """Two files give clauses to one predicate, and nothing declares it.

    All files share their names, so a `limit/2` for loans in one file and a `limit/2` for speed in
    another become one predicate. Rename one. If both are meant, say so with a declaration, such as
    `derived limit(any, any).` Adding to a predicate of the bundled rules is never reported.
    """
    parsed = subject.program.parsed
    if len(parsed.imports) == 1:
        return
    imports = {
        statement.span: _reached(subject.program, parsed.imports[parsed.main][statement.target])
        for statement in parsed.statements
        if isinstance(statement, tree.Import) and subject.is_own(statement.span)
    }
    for predicate, firsts in _first_clauses(subject.program).items():
        for one, other in combinations(firsts.values(), 2):
            here = next((span for span in (one, other) if subject.is_own(span)), None)
            if here is None and any({one.source, other.source} <= own for own in imports.values()):
                continue  # it is a warning of that imported file
            here = here or next(span for span, own in imports.items() if other.source in own)
            arguments = f"({', '.join(['any'] * predicate.arity)})" * bool(predicate.arity)
            message = (
                f"`{predicate}` is defined at {one.place} and again at {other.place}; rename one "
                f"or, if they are one thing, declare `derived {predicate.name}{arguments}.`"
            )
            related = [(span, "defined here") for span in (one, other) if span != here]
            yield diagnose("shared-name", here, message, related)
            break


def _reached(program: Program, start: Source) -> set[Source]:
    found = [start]
    for source in found:
        found += [each for each in program.parsed.imports[source].values() if each not in found]
    return set(found)


def _first_clauses(program: Program) -> dict[Predicate, dict[Source, Span]]:
    """Return each undeclared predicate's first clause in each file."""
    heads = [(rule.head.predicate, rule.head.span) for rule in program.rules if not rule.silent]
    for statement in program.parsed.statements:
        if isinstance(statement, tree.FactRun):
            firsts = {(name, len(row)): span for name, row, span in reversed(statement.items)}
            heads += [(Predicate(*key), span) for key, span in firsts.items()]
    found: dict[Predicate, dict[Source, Span]] = {}
    for predicate, span in heads:
        found.setdefault(predicate, {}).setdefault(span.source, span)
    members = (member for name in program.relations for member in program.types[name])
    declared, library = {*program.inputs, *program.headings, *members}, bundled_sources(program)
    return {
        predicate: firsts
        for predicate, firsts in found.items()
        if predicate.role is Role.PLAIN
        and predicate not in program.derived
        and predicate.name not in declared
        and library.isdisjoint(firsts)
    }
