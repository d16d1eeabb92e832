"""Gives the answers of queries as rows: the value of each variable, and then the probability."""

import keyword
from collections import namedtuple
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime
from functools import cache
from itertools import starmap
from typing import Any, NamedTuple

from .._core import program as core
from .._diagnostics import Error
from .._ground.program import GroundProgram
from .._ground.question import Question
from .._limits import Limits
from .._source import Span
from .._values import Row, Term, Value, moment, sort_key, to_python
from .queries import QueryOptions, results


class Answers(NamedTuple):
    """The rows of one query."""

    asked: str
    variables: tuple[str, ...]
    rows: list[tuple[Row, float]]


def answers_of(
    question: Question, ground: GroundProgram, limits: Limits, options: QueryOptions
) -> list[Answers]:
    """Instances that differ only where a query has `_` make one row, which holds if any does."""
    goals, draft = question.goals, ground.draft()
    extra = core.by_head(goals.extra_rules)
    found, literals, matched = list[Answers](), dict[str, int](), set[str]()
    places: dict[str, tuple[Answers, Row]] = {}
    for query in goals.queries:
        head = (extra.get(query.rows) or goals.program.by_head[query.rows])[0].head
        names = tuple(name for name in core.variables(head.args) if not name.startswith("_"))
        found.append(answers := Answers(_asked(head.span), names, []))
        instances: dict[Row, list[tuple[int]]] = {} if names else {(): []}
        for row in ground.tables.get(query.rows, ()):
            values = dict(_matches(head.args, row))
            if len(values.keys() & names) < len(names):
                cause = f"{head.span.quote} computes an argument, so its variables are no columns"
                raise Error(f"{head.span.place}: {cause}; compute it in the body instead")
            key = tuple(values[name] for name in names)
            instances.setdefault(key, []).append((ground.find(query.predicate, row),))
        for key in sorted(instances, key=sort_key):
            places[label := str(len(places))] = answers, key
            bodies = instances[key]
            literals[label] = bodies[0][0] if len(bodies) == 1 else draft.define(bodies)
            if query.pattern and names:
                matched.add(label)
    projected = replace(draft, asked=literals, matched=frozenset(matched))
    for result in results(question, projected, limits, chosen=options):
        answers, key = places[result.atom]
        answers.rows.append((key, result.value))
    return found


def python_rows(answers: Answers, quantity: str) -> list[Any]:
    """In a column that has times of day, a date is its midnight, so the column has one type."""
    make = row_type((*answers.variables, quantity))
    timed = {n for row, _ in answers.rows for n, value in enumerate(row) if type(value) is datetime}

    def converted(position: int, value: Value) -> object:
        return moment(value) if position in timed and isinstance(value, date) else to_python(value)

    return [make(*starmap(converted, enumerate(row)), number) for row, number in answers.rows]


def _asked(span: Span) -> str:
    return " ".join(span.text.split()).removesuffix(".")


def _matches(patterns: Sequence[core.Expression], row: Row) -> Iterator[tuple[str, Value]]:
    """Yield the value of each variable, in a row that is known to match."""
    for pattern, value in zip(patterns, row, strict=True):
        if isinstance(pattern, core.Var):
            yield pattern.name, value
        elif core.is_pattern(pattern) and isinstance(value, Term):
            yield from _matches(pattern.args[1:], value.arguments)
        elif core.is_pattern(pattern) and isinstance(value, tuple):
            heads = len(pattern.args) - 1
            is_cut = pattern.function == core.CONS
            yield from _matches(pattern.args, (*value[:heads], value[heads:]) if is_cut else value)


@cache
def row_type(fields: tuple[str, ...]) -> Any:
    for name in fields:
        if keyword.iskeyword(name) or not name.isidentifier():
            raise Error(f"`{name}` cannot name a field in Python; give the variable another name")
    # A class that is made here cannot be found by its name, so it pickles as its fields.
    methods = {"__slots__": (), "__reduce__": lambda row: (_unpickled_row, (fields, tuple(row)))}
    return type("Row", (namedtuple("Row", fields),), methods)


def _unpickled_row(fields: tuple[str, ...], values: tuple[object, ...]) -> Any:
    return row_type(fields)(*values)
