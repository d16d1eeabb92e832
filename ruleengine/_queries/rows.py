"""Gives the answers of queries as rows: the value of each variable, and then the probability."""

import keyword
import math
from collections import namedtuple
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime
from fractions import Fraction
from functools import cache, partial
from typing import Any, NamedTuple

from .._core import program as core
from .._diagnostics import Error
from .._ground.grounder import collector_paused
from .._ground.program import TRUE, GroundProgram
from .._ground.question import Question
from .._limits import Limits
from .._source import Span
from .._tables.vectors import Coded
from .._values import Row, Term, Value, moment, sort_key, to_python
from .certain import as_column, distinct_rows, has_many_certain, sorted_columns, spread
from .results import QueryOptions, results

_AS_THEY_ARE = {int, str, Fraction, date, datetime}


class QueryRows(NamedTuple):
    """The rows of one query, by column."""

    asked: str
    variables: tuple[str, ...]
    columns: list[Coded]  # by variable
    numbers: Sequence[float]  # the probability of each row


def rows_of(
    question: Question, ground: GroundProgram, limits: Limits, options: QueryOptions
) -> list[QueryRows]:
    """Instances that differ only where a query has `_` make one row, which holds if any does."""
    goals, extra = question.goals, core.by_head(question.goals.extra_rules)
    heads = [(extra.get(q.rows) or goals.program.by_head[q.rows])[0].head for q in goals.queries]
    pairs = list(zip(goals.queries, heads, strict=True))
    if has_many_certain(ground) and not any(core.calls_in(a for h in heads for a in h.args)):
        return [_certain_rows(sorted_columns(ground, query), head) for query, head in pairs]
    instances = [_instances(ground, query, head) for query, head in pairs]
    ways = [literals for own in instances for literals in own.values()]
    if any(len(literals) > 1 for literals in ways):
        ground = draft = ground.draft()
        ways = [[draft.define(zip(literals))] if literals[1:] else literals for literals in ways]
    asked = {str(number): literal for number, [literal] in enumerate(ways)}
    projected = replace(ground, asked=asked, matched=frozenset())
    answered, found = iter(results(question, projected, limits, chosen=options)), []
    for (query, head), own in zip(pairs, instances, strict=True):
        # Only a `query` in the file that names its instances asks for the false ones too.
        keeps_all = not query.pattern and query.rows not in extra
        rows = zip(own, answered, strict=False)
        kept = [(key, r.value) for key, r in rows if keeps_all or r.log_probability > -math.inf]
        names = _named(head)
        columns = [as_column([key[n] for key, _ in kept]) for n in range(len(names))]
        found.append(QueryRows(_asked(head.span), names, columns, [number for _, number in kept]))
    return found


def _instances(ground: GroundProgram, query: core.Query, head: core.Atom) -> dict[Row, list[int]]:
    """Return the literals that make each row hold, in the rows' order."""
    names, found = _named(head), dict[Row, list[int]]()
    for row, asking in ground.tables.get(query.rows, {}).items():
        values = dict(_matches(head.args, row))
        if len(values.keys() & names) < len(names):
            cause = f"{head.span.quote} computes an argument, so its variables are no columns"
            raise Error(f"{head.span.place}: {cause}; compute it in the body instead")
        literals = found.setdefault(tuple(values[name] for name in names), [])
        if query.pattern and asking in ground.certain:
            literals[:] = [TRUE]
        elif literals != [TRUE]:
            literals.append(ground.find(query.predicate, row))
    return {key: found[key] for key in sorted(found, key=sort_key)}


def _certain_rows(by_argument: list[Coded], head: core.Atom) -> QueryRows:
    names, count = _named(head), 1 if by_argument else 0
    places = [head.args.index(core.Var(name)) for name in names]
    columns = [by_argument[place] if by_argument else as_column([]) for place in places]
    if count and names and len(names) < len(core.variables(head.args)):
        columns = distinct_rows(columns)
    return QueryRows(
        _asked(head.span), names, columns, [1.0] * (len(columns[0]) if names else count)
    )


def python_rows(found: QueryRows, quantity: str) -> list[Any]:
    make = partial(tuple.__new__, row_type((*found.variables, quantity)))
    columns = [spread(column, _in_python(column.values)) for column in found.columns]
    with collector_paused():
        return list(map(make, zip(*columns, found.numbers, strict=True)))


def _in_python(values: Sequence[Value]) -> Sequence[object]:
    """In a column that has times of day, a date is its midnight, so the column has one type."""
    types = set(map(type, values))
    if datetime in types:
        values = [moment(value) if isinstance(value, date) else value for value in values]
    return values if types <= _AS_THEY_ARE else list(map(to_python, values))


def _named(head: core.Atom) -> tuple[str, ...]:
    return tuple(name for name in core.variables(head.args) if not name.startswith("_"))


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
