"""Reports the uses of a value that its kind does not fit, so that no instance drops out unseen."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from .._analysis.kinds import (
    DATE,
    NAME,
    NUMBER,
    TERM,
    Kind,
    Variables,
    bits_of,
    kind_of_expression,
    members_kind,
    shared_kinds,
    variable_kinds,
)
from .._core import program as core
from .._core.operations import BUILT_INS, NAMED_FUNCTIONS, ORDERINGS, quoting_advice
from .._diagnostics import Diagnostic, diagnose
from .._source import Check, Span
from .._tables.columns import typed_column
from .._tables.files import TableError
from .._tables.grid import Grid
from .._tables.headings import Column
from .._tables.keys import Summed
from .._tables.numbers import NumberReader
from .._values import FUNCTIONS, Boolean, Missing, show, show_decimal
from .cells import cell_errors
from .names import NameResolver

_WORDS = {NUMBER: "number", DATE: "date", NAME: "name", TERM: "list or a term"}
_ONLY_OF_QUANTITIES = ("=:=", "=\\=")


def type_errors(
    names: NameResolver, rules: list[core.Rule], queries: Iterable[core.Query]
) -> Iterator[Diagnostic]:
    yield from cell_errors(names.program, rules)
    for rule in with_asked_atoms(rules, queries):
        computes = rule.body or any(isinstance(arg, core.Application) for arg in rule.head.args)
        if computes and rule.span.source.is_held_to(Check.KINDS):
            yield from _Body(names.program, rule.span, rule.body, {}).errors(rule.head.args)


def with_asked_atoms(rules: list[core.Rule], queries: Iterable[core.Query]) -> Iterator[core.Rule]:
    """Yield the rules, with the atom that a query asks about as a condition of its own rule."""
    asked = {query.rows: query.predicate for query in queries if not query.pattern}
    for rule in rules:
        if rule.head.predicate in asked:
            atom = replace(rule.head, predicate=asked[rule.head.predicate])
            rule = replace(rule, body=(*rule.body, atom))
        yield rule


class _Body:
    """Checks one body, or one branch of a negation or an aggregate."""

    def __init__(self, program: core.Program, span: Span, body: core.Body, outer: Variables):
        self.program, self.span, self.body, self.outer = program, span, body, outer
        self.variables = variable_kinds(body, program.kinds, outer)

    def kind(self, expression: core.Expression) -> Kind:
        return kind_of_expression(expression, self.variables)

    def errors(self, results: Iterable[core.Expression]) -> Iterator[Diagnostic]:
        yield from self._matches()
        yield from self._calls(results)
        for literal in self.body:
            yield from self._calls(core.expressions_of(literal))
            match literal:
                case core.Comparison():
                    yield from self._comparison(literal)
                case core.Member():
                    ranges = (part for part in literal.parts if isinstance(part, core.Range))
                    for end in (end for part in ranges for end in (part.low, part.high)):
                        yield from self._quantity(end, NUMBER)
                case core.Outcome():
                    for weight in literal.disjunction.computed_weights.values():
                        if self.kind(weight).has_cell_names:
                            yield from self._quantity(weight, NUMBER)
                case core.Negation() | core.Aggregate():
                    yield from self._nested(literal)

    def _nested(self, literal: core.Negation | core.Aggregate) -> Iterator[Diagnostic]:
        for branch in literal.branches:
            inner = _Body(self.program, self.span, branch, shared_kinds(literal, self.variables))
            if isinstance(literal, core.Negation):
                yield from inner.errors(())
                continue
            yield from inner.errors(literal.terms)
            if literal.function in ("min", "max"):
                yield from inner._ordered(literal.terms[0], literal.terms[0])
            elif literal.function != "count":
                yield from inner._quantity(literal.terms[0], NUMBER)
                inner._note_sum(literal)

    def _calls(self, expressions: Iterable[core.Expression]) -> Iterator[Diagnostic]:
        for call in core.calls_in(expressions):
            function, args = call.function, call.args
            built_in = BUILT_INS.get((function, len(args)))
            if function in ("min", "max"):
                yield from self._ordered(*args)
            elif misfits := list(self._misfits(call)):
                yield from misfits
            elif built_in and "name" not in built_in.takes:
                wanted = DATE if built_in.takes[0] == "date" else NUMBER
                yield from (error for arg in args for error in self._quantity(arg, wanted))
            elif (function, len(args)) in FUNCTIONS:
                wanted = DATE if any(self.kind(arg).bits == DATE for arg in args) else NUMBER
                yield from (error for arg in args for error in self._quantity(arg, wanted))

    def _misfits(self, call: core.Application) -> Iterator[Diagnostic]:
        """Report an argument that is never what a function such as `day` takes."""
        function = NAMED_FUNCTIONS.get((call.function, len(call.args)))
        for arg in call.args:
            kind = self.kind(arg)
            if not function or not kind.bits or kind.bits & bits_of(function.takes):
                continue
            wanted = function.takes[0]
            words = " or a ".join(word for bit, word in _WORDS.items() if kind.bits & bit)
            found = _holds(kind.column, wanted) if kind.column else f"here it gets a {words}"
            cause = f"`{call.function}` needs a {wanted}, but {found}"
            message = f"{cause}; {quoting_advice(call.function)}"
            yield diagnose("wrong-type", self._place_of(arg), message)

    def _comparison(self, test: core.Comparison) -> Iterator[Diagnostic]:
        if test.operator in _ONLY_OF_QUANTITIES:
            yield from self._quantity(test.left, NUMBER)
            yield from self._quantity(test.right, NUMBER)
        elif test.operator in ORDERINGS:
            yield from self._ordered(test.left, test.right)
        else:
            if test.operator == "is" and isinstance(test.right, core.Var):
                yield from self._quantity(test.right, NUMBER)
            sides = [(side, self.kind(side)) for side in (test.left, test.right)]
            yield from self._clash(test.span or self.span, *sides)

    def _quantity(self, operand: core.Expression, wanted: int) -> Iterator[Diagnostic]:
        """Report an operand that is needed as a number or a date, but may be a table's name."""
        kind, word = self.kind(operand), _WORDS[wanted]
        name = operand.name if isinstance(operand, core.Var) and "#" not in operand.name else ""
        subject = f"`{name}`" if name else "a value"
        if kind.column and kind.has_cell_names:
            message = f"{subject} is used as a {word}, but {_holds(kind.column, word)}"
        elif isinstance(operand, str):
            variable = operand[:1].upper() + operand[1:]
            advice = f"; for a variable write `{variable}`" if variable.isidentifier() else ""
            message = f"`{show(operand)}` is a name, but a {word} is needed here{advice}"
        elif name and kind.bits in (NAME, TERM):
            message = (
                f"{subject} is always a {_WORDS[kind.bits]}, but this rule uses it as a {word}; "
                "such values are compared with `=` and `\\=`"
            )
        else:
            return
        yield diagnose("wrong-type", self._place_of(operand), message)

    def _ordered(self, left: core.Expression, right: core.Expression) -> Iterator[Diagnostic]:
        one, other = self.kind(left), self.kind(right)
        if {one.bits, other.bits} == {NUMBER, DATE}:
            message = (
                "this compares a date with a number; write a date as 2024-03-15, or use `year`"
            )
            yield diagnose("wrong-type", self._place_of(left), message)
        for operand, own, opposite in (left, one, other), (right, other, one):
            if own.bits == TERM or (opposite.bits and not opposite.bits & (NAME | TERM)):
                yield from self._quantity(operand, DATE if opposite.bits == DATE else NUMBER)
            elif own.has_cell_names and own.column and own.column.resembles in ("number", "date"):
                word = own.column.resembles
                # As names, `$90` would come after `$100`.
                advice = f"; to order names, declare it as {own.column.heading.declared_as('name')}"
                message = (
                    f"this orders values that look like {word}s, but {_holds(own.column, word)}"
                )
                yield diagnose("wrong-type", self._place_of(operand), message + advice)
            elif own.has_cell_names and own.column and own.column.resembles == "time":
                yield diagnose("wrong-type", self._place_of(operand), _misordered(own.column))

    def _place_of(self, operand: core.Expression) -> Span:
        if isinstance(operand, core.Var):
            atoms = (a for a in self.body if isinstance(a, core.Atom) and operand in a.args)
            return next((atom.span for atom in atoms), self.span)
        for literal in self.body:
            if isinstance(literal, core.Comparison) and literal.span and isinstance(operand, str):
                start = literal.span.text.rfind(show(operand))
                if start >= 0 and operand in (literal.left, literal.right):
                    start += literal.span.start
                    return literal.span._replace(start=start, end=start + len(show(operand)))
        return self.span

    def _matches(self) -> Iterator[Diagnostic]:
        """Report a column that is matched with what it cannot hold."""
        seen = dict(self.outer)
        for literal in self.body if self.program.headings else ():
            pairs: list[tuple[core.Expression, Kind]] = []
            if isinstance(literal, core.Atom) and literal.predicate in self.program.kinds:
                pairs = list(zip(literal.args, self.program.kinds[literal.predicate], strict=True))
            elif isinstance(literal, core.Member) and (listed := members_kind(literal.as_set())):
                pairs = [(literal.item, listed)]
            for arg, kind in pairs:
                own = (
                    seen.setdefault(arg.name, kind) if isinstance(arg, core.Var) else self.kind(arg)
                )
                span = getattr(literal, "span", None) or self.span
                yield from self._clash(span, (None, kind), (arg, own))

    def _clash(self, span: Span, *sides: tuple[core.Expression, Kind]) -> Iterator[Diagnostic]:
        # A column of names comes first, since it is most likely the one to mend.
        (_, kind), (value, other) = sorted(sides, key=lambda side: _blame(side[1]))
        if not (column := kind.column) or not kind.bits or other.bits not in (NUMBER, DATE, NAME):
            return
        is_boolean = isinstance(value, Boolean) or _has_booleans(other)
        if is_boolean and (kind.bits == NUMBER or column.resembles == "boolean"):
            message = (
                f"this matches a column with `true` or `false`, but {_holds(column, 'boolean')}"
            )
            yield diagnose("wrong-type", span, message)
            return
        is_constant_name = isinstance(value, str)
        if isinstance(value, str) and (cell := (column.lookalikes or {}).get(value)):
            holds = f"{column.heading.label} holds names such as `{cell}`"
            advice = f"write that, or declare it as {column.heading.declared_as('whole')}"
            yield diagnose(
                "wrong-type", span, f"this matches `{show(value)}`, but {holds}; {advice}"
            )
            return
        if column.type == "boolean" and is_constant_name and kind.bits == NAME:
            never_matches = value not in ("true", "false")
        elif kind.bits == NUMBER and other.bits == NAME:
            # A rule may well ask for `none` among numbers, but `'12'` was meant to match.
            never_matches = is_constant_name and NumberReader(True).read(str(value)) is not None
        else:
            never_matches = not kind.bits & other.bits
        if never_matches:
            word = _WORDS[other.bits]
            what = f"a {word}"
            if other.column:
                what = f"the {word}s in {self._label(other.column)}"
            elif not isinstance(value, core.Var | core.Application | None):
                what = f"the {word} `{show(value)[:60]}`"
            label = self._label(column) if other.column else ""
            holds = _holds(
                column, word, label, _respelt(str(value), column) if is_constant_name else ""
            )
            message = f"this matches a column with {what}, but {holds}"
            if column.type == "name" and other.column:
                message += f", or the other as {other.column.heading.declared_as('name')}"
            elif column.type == "name" and not isinstance(
                value, core.Var | core.Application | None
            ):
                message += f", or write the name `{show(_as_written(value, span))}`"
            yield diagnose("wrong-type", span, message)

    def _label(self, column: Column) -> str:
        for name, facts in self.program.tables.items():
            if any(own is column for own in facts.columns):
                return f"{column.heading.label} of `{name}`"
        return column.heading.label

    def _note_sum(self, aggregate: core.Aggregate) -> None:
        """Note the tables whose equal rows, which are one fact, would make a sum too small."""
        counted = set(core.variables(aggregate.terms))
        amount = set(core.variables(aggregate.terms[:1]))
        program, span = self.program, aggregate.span or self.span
        through_rules = set(self.kind(aggregate.terms[0]).tables)
        for atom in (literal for literal in self.body if isinstance(literal, core.Atom)):
            name, own = atom.predicate.name, set(core.variables(atom.args))
            if name not in program.headings or len(program.headings[name]) != len(atom.args):
                continue
            through_rules.discard(name)
            is_filter = not own & amount and (
                len(atom.args) == 1 or not own <= counted | {*self.outer}
            )
            if own & counted and not is_filter:
                fixed = tuple(
                    pair for pair in enumerate(atom.args) if not isinstance(pair[1], core.Var)
                )
                program.sums.append(Summed(name, aggregate.function, span, fixed))  # type: ignore[arg-type]
        program.sums += (Summed(name, aggregate.function, span) for name in sorted(through_rules))


def _has_booleans(kind: Kind) -> bool:
    return bool(kind.column and kind.column.type == "boolean")


def _blame(kind: Kind) -> tuple[bool, bool, bool]:
    return not kind.has_cell_names, not kind.column, _has_booleans(kind)


def _as_written(value: object, span: Span) -> str:
    """The number 1 may have been written `001`."""
    found = re.search(rf"(?<![\w.])0+{re.escape(show(value))}(?!\w)", span.text)
    return found[0] if found else show_decimal(value)


def _respelt(name: str, column: Column) -> str:
    """Return how to write the value that a name was meant as, in a column of another type."""
    if column.type not in ("number", "date", "boolean") or not name:
        return ""
    with suppress(TableError):
        _, [value] = typed_column(Grid(""), replace(column.heading, type=column.type), [name], [1])
        if not isinstance(value, Missing):
            return f"write `{show_decimal(value)}`, with no quotes"
    return ""


def _misordered(column: Column) -> str:
    cell, place = column.stray or ("", "")
    return (
        f"{column.heading.label} holds names such as `{cell[:60]}` at {place}, whose order is not "
        "that of time; write them as dates or numbers or, to order names, declare it as "
        f"{column.heading.declared_as('name')}"
    )


def _holds(column: Column, wanted: str, label: str = "", advice: str = "") -> str:
    """Say what a column holds instead, and how to change that."""
    label = label or column.heading.label
    advice = advice or f"declare it as {column.heading.declared_as(wanted)}"
    if column.stray is None:
        kinds = " and ".join(f"{kind}s" for kind in sorted(column.kinds))
        has_words = column.type == "boolean"
        return f"{label} holds {'`true` and `false`' if has_words else kinds}; {advice}"
    cell, place = column.stray
    cause = f"is not plainly a {wanted}" if column.type else "was given as text"
    return f"{label} holds names, since `{cell[:60]}` at {place} {cause}; {advice}"
