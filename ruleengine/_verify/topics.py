"""Chooses what two versions of a program are compared on."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._analysis.modes import open_predicates
from .._core import program as core
from .._diagnostics import Error
from .._lower.checker import check_queries, parse_query
from .._source import Span
from .search import Version


class Topic(NamedTuple):
    """In each version, `predicate` holds of the compared atoms that are called `name`."""

    name: str
    predicate: core.Predicate
    span: Span  # where the new version defines them


class Compared(NamedTuple):
    topics: list[Topic]
    versions: tuple[Version, Version]
    left_out: list[str]  # predicates that cannot be listed without a call


Asked = dict[core.Predicate, list[core.Query]]


def compared(old: core.Program, new: core.Program, atoms: Sequence[str]) -> Compared:
    """With no atoms, take the outputs, the queries, and what both versions declare `derived`."""
    programs = old, new
    whole = [each for text in atoms if (each := _named(new, text))]
    patterns = [parse_query(text) for text in atoms if not _named(new, text)]
    lowered = [check_queries(program, patterns) for program in programs]
    rules = [own.rules for own in lowered]
    asked = [_by_predicate(own.queries) for own in lowered]
    if not atoms:
        asked = [_by_predicate(program.queries) for program in programs]
        whole = [output.predicate for program in programs for output in program.outputs]
        whole += [
            each for own in asked for each in own if not all(each in other for other in asked)
        ]
        declared = [each for program in programs for each in program.derived]
        whole += [each for each in declared if _defines(old, each) and _defines(new, each)]
    on_demand = open_predicates(old) | open_predicates(new)
    listed = [each for each in dict.fromkeys(whole) if each not in on_demand]
    predicates = list(dict.fromkeys([*listed, *(each for each in asked[0] if each in asked[1])]))
    left_out = [str(each) for each in dict.fromkeys(whole) if each not in predicates]
    if not predicates and not left_out:
        advice = 'name what to compare, as in "fare(X)"'
        raise Error(f"the versions share no output, query or `derived` predicate; {advice}")
    topics = []
    for number, predicate in enumerate(predicates):
        span = new.definitions.get(predicate.name, {}).get(predicate.arity)
        own = core.Predicate(f"#compared{number}", predicate.arity, core.Role.GOAL)
        topics.append(Topic(predicate.name, own, span or Span(new.parsed.main, 0, 0)))
        for added, queries in zip(rules, asked, strict=True):
            bodies = [[predicate]] if predicate in listed else map(_sources, queries[predicate])
            added += [_copying(topics[-1], body) for body in bodies]
    goals = tuple(topic.predicate for topic in topics)
    versions = Version(old, tuple(rules[0]), goals), Version(new, tuple(rules[1]), goals)
    return Compared(topics, versions, left_out)


def _named(program: core.Program, text: str) -> core.Predicate | None:
    """Return the predicate that a text such as `fare` or `fare/1` names."""
    if not isinstance(text, str):
        raise Error(f'expected an atom as text, such as "fare(X)", got {text!r}')
    name, _, arity = text.strip().partition("/")
    arities = [n for n in program.definitions.get(name, ()) if arity in ("", str(n))]
    return core.Predicate(name, arities[0]) if len(arities) == 1 else None


def _defines(program: core.Program, predicate: core.Predicate) -> bool:
    return predicate.arity in program.definitions.get(predicate.name, ())


def _by_predicate(queries: Iterable[core.Query]) -> Asked:
    grouped: Asked = {}
    for query in queries:
        grouped.setdefault(query.predicate, []).append(query)
    return grouped


def _sources(query: core.Query) -> list[core.Predicate]:
    """The rows of a pattern are already atoms that hold."""
    return [query.rows] if query.pattern else [query.rows, query.predicate]


def _copying(topic: Topic, sources: list[core.Predicate]) -> core.Rule:
    """Return a rule that gives a topic the rows that all the sources have."""
    args, span = tuple(core.Var(f"A{n}") for n in range(topic.predicate.arity)), topic.span
    body = tuple(core.Atom(source, args, span) for source in sources)
    return core.Rule(core.Atom(topic.predicate, args, span), body, span, silent=True)
