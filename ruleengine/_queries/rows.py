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
from .._ground.program import GroundProgram
from .._ground.question import Question
from .._limits import Limits
from .._source import Span
from .._values import Row, Term, Value, moment, sort_key, to_python
from .results import QueryOptions, results

_AS_THEY_ARE = {int, str, Fraction, date, datetime}


class QueryRows(NamedTuple):
    """The rows of one query, by column."""

    asked: str
    variables: tuple[str, ...]
    columns: list[Sequence[Value]]  # by variable
    numbers: Sequence[float]  # the probability of each row


def rows_of(
    question: Question, ground: GroundProgram, limits: Limits, options: QueryOptions
) -> list[QueryRows]:
    """Instances that differ only where a query has `_` make one row, which holds if any does."""
    goals, draft = question.goals, ground.draft()
    extra = core.by_head(goals.extra_rules)
    keys: list[list[Row]] = []
    heads, literals = list[core.Atom](), dict[str, int]()
    for query in goals.queries:
        heads.append(head := (extra.get(query.rows) or goals.program.by_head[query.rows])[0].head)
        names = _named(head)
        instances: dict[Row, list[tuple[int]]] = {}
        for row in ground.tables.get(query.rows, ()):
            values = dict(_matches(head.args, row))
            if len(values.keys() & names) < len(names):
                cause = f"{head.span.quote} computes an argument, so its variables are no columns"
                raise Error(f"{head.span.place}: {cause}; compute it in the body instead")
            key = tuple(values[name] for name in names)
            instances.setdefault(key, []).append((ground.find(query.predicate, row),))
        keys.append(sorted(instances, key=sort_key))
        for bodies in map(instances.__getitem__, keys[-1]):
            literals[str(len(literals))] = (
                bodies[0][0] if len(bodies) == 1 else draft.define(bodies)
            )
    projected = replace(draft, asked=literals, matched=frozenset())
    answered, found = iter(results(question, projected, limits, chosen=options)), []
    for query, head, own in zip(goals.queries, heads, keys, strict=True):
        # Only a `query` in the file that names its instances asks for the false ones too.
        keeps_all = not query.pattern and query.rows not in extra
        pairs = zip(own, answered, strict=False)
        kept = [(key, r.value) for key, r in pairs if keeps_all or r.log_probability > -math.inf]
        names = _named(head)
        columns: list[Sequence[Value]] = [[key[n] for key, _ in kept] for n in range(len(names))]
        found.append(QueryRows(_asked(head.span), names, columns, [number for _, number in kept]))
    return found


def python_rows(found: QueryRows, quantity: str) -> list[Any]:
    make = partial(tuple.__new__, row_type((*found.variables, quantity)))
    return list(map(make, zip(*map(_in_python, found.columns), found.numbers, strict=True)))


def _in_python(column: Sequence[Value]) -> Sequence[object]:
    """In a column that has times of day, a date is its midnight, so the column has one type."""
    types = set(map(type, column))
    if datetime in types:
        column = [moment(value) if isinstance(value, date) else value for value in column]
    return column if types <= _AS_THEY_ARE else list(map(to_python, column))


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
