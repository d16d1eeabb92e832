"""Lowers a body to alternatives, each a plain list of conditions."""

import math
from dataclasses import replace
from itertools import chain, count, product

from .._analysis.argument_types import listed_members
from .._analysis.binding import bound_in_all, unbound
from .._core import program as core
from .._core.operations import ORDERINGS
from .._diagnostics import did_you_mean, mistake
from .._limits import MAX_ALTERNATIVES, MAX_OPEN_CONDITIONS
from .._source import Span
from .._syntax import tree
from .._values import FALSE_VALUE, FUNCTIONS, TRUE_VALUE, Row, Value, show, show_some
from .expressions import AGGREGATES, OF_NAMES, Scope
from .gaps import apart_from_missing, apart_from_zero
from .names import NameResolver, not_a_type

_BUILT_INS = {"between": (3,), "size": (2, 3), "composes": (3,), "true": (0,)}
_BUILT_INS |= {"fail": (0,), "false": (0,), "length": (2,), "append": (3,)}
_TESTS = {"missing": (1,), "contains": (2,), "starts_with": (2,)}
_BUILT_INS |= _TESTS
ALWAYS_FALSE = core.Comparison("==", 0, 1)
# Past this many alternatives, a `;` that can stand alone becomes a predicate.
_MAX_SPREAD = 64
_hidden_numbers = count()


def hidden_atom(role: core.Role, args: tuple[core.Expression, ...], span: Span) -> core.Atom:
    return core.Atom(core.Predicate(f"#{next(_hidden_numbers)}", len(args), role), args, span)


def key_atom(program: core.Program, table: str, key: core.Expression, span: Span) -> core.Atom:
    """Return the condition that a table with one key has a row with this one."""
    cells = program.headings[table]
    args = tuple(key if c.is_key else core.Var(f"_#c{next(_hidden_numbers)}") for c in cells)
    return core.Atom(core.Predicate(table, len(args)), args, span)


class Bodies:
    """Lowers the bodies of one clause. `helpers` collects the rules that they need."""

    def __init__(self, names: NameResolver, span: Span) -> None:
        self.names = names
        self.span = span
        self.scope = Scope(names.program.functions)
        self.helpers: list[core.Rule] = []
        self.failed = self.has_alternatives = False

    def alternatives(self, term: tree.Term | None) -> list[core.Body]:
        if term is None:
            return [()]
        if isinstance(term, tree.Operation) and term.operator == ";":
            self.has_alternatives = True
            branches = [branch for arg in term.args for branch in self.alternatives(arg)]
            return apart_from_zero(apart_from_missing(branches))
        if isinstance(term, tree.Operation) and term.operator == ",":
            return self._conjunction([self.alternatives(arg) for arg in term.args])
        with self.names.gathering():
            return [tuple(_placed(literal, term.span) for literal in self._condition(term))]
        self.failed = True
        return [()]

    def _conjunction(self, parts: list[list[core.Body]]) -> list[core.Body]:
        if math.prod(map(len, parts)) > _MAX_SPREAD:
            parts = [self._as_one(part) if len(part) > 1 else part for part in parts]
        if math.prod(map(len, parts)) > MAX_ALTERNATIVES:
            message = (
                f"the `;` here multiply to more than the limit of {MAX_ALTERNATIVES:,} "
                "alternatives; give some of them a predicate of their own"
            )
            raise mistake("too-large", self.span, message)
        branches = [tuple(chain.from_iterable(picked)) for picked in product(*parts)]
        longest = max(branches, key=len)
        if len(longest) > MAX_OPEN_CONDITIONS and (
            sum(bool(core.variables(core.expressions_of(literal))) for literal in longest)
            > MAX_OPEN_CONDITIONS
        ):
            limit = f"{MAX_OPEN_CONDITIONS} conditions with variables"
            message = f"this body passes the limit of {limit}"
            raise mistake("too-large", self.span, f"{message}; split it into rules")
        return branches

    def _as_one(self, branches: list[core.Body]) -> list[core.Body]:
        literals = [literal for branch in branches for literal in branch]
        names = core.variables(e for literal in literals for e in core.expressions_of(literal))
        written = [name for name in names if "#" not in name]
        if (
            any(isinstance(literal, core.Negation | core.Aggregate) for literal in literals)
            or any(unbound(branch, ()) for branch in branches)
            or not set(written) <= set(bound_in_all(branches))
        ):
            return branches
        head = hidden_atom(core.Role.BODY, tuple(map(core.Var, written)), self.span)
        self.helpers += [
            core.Rule(head, branch, self.span, silent=True, has_alternatives=True)
            for branch in branches
        ]
        return [(head,)]

    def _condition(self, term: tree.Term) -> core.Body:
        scope = self.scope
        match term:
            case tree.Compound():
                return self._atom_or_built_in(term)
            case tree.Operation(operator="\\+", args=(inside,)):
                if isinstance(inside, tree.Compound) and self._is_test(inside):
                    return (self._test(inside, FALSE_VALUE),)
                return (core.Negation(tuple(self.alternatives(inside))),)
            case tree.Operation(operator="is" | "=", args=(result, tree.Aggregation() as folded)):
                return self._aggregate(result, folded)
            case tree.Operation(operator=operator, args=(left, right)):
                if (
                    operator == "is"
                    and right.args
                    and getattr(right, "name", "") in scope.functions
                ):
                    operator = "="  # a Python function may return any value
                if operator == "is" and right.args and getattr(right, "name", "") in OF_NAMES:
                    return (core.Comparison("is", scope.computed(left), scope.computed(right)),)
                if operator == "is" or operator in ORDERINGS:
                    side = scope.number if operator in ("is", "=:=", "=\\=") else scope.ordered
                    return (core.Comparison(operator, side(left), side(right)),)
                if operator in core.EQUALITIES:
                    sides = scope.expression(left), scope.expression(right)
                    return (core.Comparison(operator, *sides),)
                if operator == "in" and (table := self._keyed_table(right)):
                    key = scope.expression(left)
                    return self.flattened(key_atom(self.names.program, table, key, term.span))
                if operator == "in":
                    parts = tuple(map(self._member_part, tree.operands(right, "|")))
                    if not core.is_pattern(item := scope.expression(left)):
                        return (core.Member(item, parts),)
                    whole = scope.fresh(left.span)
                    return core.Member(whole, parts), core.Comparison("=", whole, item)
                if operator == "::":
                    message = "a probability belongs in a head, such as `0.3::a :- body.`"
                    raise mistake("syntax", term.span, message)
            case tree.Variable():
                message = f"`{term.name}` is a variable; a predicate's name begins in lower case"
                raise mistake("syntax", term.span, message)
        message = f"expected an atom or a comparison, found {term.span.quote}"
        raise mistake("syntax", term.span, message)

    def _keyed_table(self, written: tree.Term) -> str | None:
        program = self.names.program
        if not isinstance(written, tree.Compound) or written.args or written.name in program.types:
            return None
        is_type = written.name in program.headings and len(program.key_of(written.name)) == 1
        return written.name if is_type else None

    def _member_part(
        self, part: tree.Term
    ) -> core.Range | core.Elements | tuple[core.Expression, ...]:
        match part:
            case tree.Variable() | tree.Operation(operator="[]" | "[|]"):
                return core.Elements(self.scope.expression(part))
            case tree.Compound(args=(_, *_)) if part.name in self.scope.functions:
                return core.Elements(self.scope.expression(part))
            case tree.Compound(args=()):
                return self.names.named_type(part)
            case tree.Operation(operator="..", args=(low, high)):
                return core.Range(self.scope.bound(low), self.scope.bound(high))
            case tree.Operation(operator="{}"):
                return tuple(map(self.scope.expression, part.args))
        raise not_a_type(part)

    def _aggregate(self, result: tree.Term, folded: tree.Aggregation) -> core.Body:
        if folded.name not in AGGREGATES:
            advice = did_you_mean(folded.name, AGGREGATES, f"use {', '.join(AGGREGATES)}")
            message = f"unknown aggregate `{folded.name}`{advice}"
            raise mistake("undefined-predicate", folded.span, message)
        first, *others, body = folded.args
        scope, picks = self.scope, folded.name in ("min", "max")
        lower = (
            scope.expression if folded.name == "count" else scope.ordered if picks else scope.number
        )
        terms = (lower(first), *map(scope.expression, others))
        value = self.scope.fresh(result.span)
        return (
            core.Aggregate(folded.name, value, terms, tuple(self.alternatives(body))),
            core.Comparison("=", scope.computed(result), value)
            if picks
            else core.Comparison("is", scope.number(result), value),
        )

    def is_built_in(self, term: tree.Compound) -> bool:
        arities, own = _BUILT_INS.get(term.name, ()), self.names.arities(term.name)
        if term.name == core.KEY and term.args and len(term.args) not in own:
            inputs = self.names.program.inputs
            names_an_input = getattr(term.args[0], "name", None) in inputs
            return names_an_input or (not own and any(i.key_types for i in inputs.values()))
        if term.name in _TESTS and len(term.args) not in arities:
            return False
        return (
            bool(arities) and len(term.args) not in own and (len(term.args) in arities or not own)
        )

    def _is_test(self, term: tree.Compound) -> bool:
        return term.name in _TESTS and self.is_built_in(term)

    def _test(self, term: tree.Compound, outcome: Value) -> core.Comparison:
        lower = self.scope.expression if term.name == "missing" else self.scope.ordered
        return core.Comparison(
            "==", core.Application(term.name, tuple(map(lower, term.args))), outcome
        )

    def _atom_or_built_in(self, term: tree.Compound) -> core.Body:
        if not self.is_built_in(term):
            return self.flattened(self.atom(term))
        if term.name == core.KEY:
            return self.flattened(self.key(term))
        if len(term.args) not in (arities := _BUILT_INS[term.name]):
            counts = " or ".join(map(str, arities))
            message = f"`{term.name}` takes {counts} arguments, not {len(term.args)}"
            raise mistake("wrong-arity", term.name_span, message)
        if term.name in _TESTS:
            return (self._test(term, TRUE_VALUE),)
        if term.name == "between":
            low, high, item = map(self.scope.bound, term.args)
            return (core.Member(item, (core.Range(low, high),)),)
        if term.name == "size":
            return self.flattened(self.size(term))
        args = tuple(map(self.scope.expression, term.args))
        if term.name == "length":
            return (core.Comparison("=", args[1], core.Application(core.LENGTH, args[:1])),)
        if term.name == "append":
            return (core.Comparison("=", args[2], core.Application(core.JOINED, args[:2])),)
        if term.name == "composes":
            if not self.names.program.relations:
                self.names.predicate(term.name, 3, term.name_span)
            return self.flattened(core.Atom(core.COMPOSES, args, term.span))
        return () if term.name == "true" else (ALWAYS_FALSE,)

    def size(self, term: tree.Compound) -> core.Atom:
        inputs, args = self.names.program.inputs, tuple(map(self.scope.expression, term.args))
        name, axis = args[0], args[1] if len(args) == 3 else 0
        if name not in inputs:
            if self.names.is_doubtful(str(name)):
                return core.Atom(core.SIZE, (name, axis, args[-1]), term.span)
            advice = did_you_mean(str(name), inputs, "name a `neural` or `given` input")
            message = f"`size` needs an input, and {term.args[0].span.quote} is not one{advice}"
            raise mistake("wrong-type", term.args[0].span, message)
        if inputs[str(name)].key_types:
            message = f"`{name}` has keys and no size; list or count them with `key({name}, ...)`"
            raise mistake("wrong-type", term.span, message)
        axes = len(inputs[str(name)].axes)
        if not isinstance(axis, core.Var | core.Application) and axis not in range(axes):
            message = f"`{name}` has {axes} index axes, counted from 0, so it has no axis {axis}"
            raise mistake("wrong-type", term.span, message)
        return core.Atom(core.SIZE, (name, axis, args[-1]), term.span)

    def key(self, term: tree.Compound) -> core.Atom:
        keyed = {name: i for name, i in self.names.program.inputs.items() if i.key_types}
        name, *key = args = tuple(map(self.scope.expression, term.args))
        if not isinstance(name, str) or name not in keyed:
            if self.names.is_doubtful(str(name)):
                return core.Atom(core.Predicate(core.KEY, len(args)), args, term.span)
            stated = term.args[0].span
            cause = f"`key` needs an input with an `any` index, and {stated.quote} is not one"
            raise mistake("wrong-type", stated, cause + did_you_mean(stated.text, keyed))
        if len(key) != (count := len(keyed[name].key_types)):
            wanted = f"`key` takes {count + 1} arguments for `{name}`: its name and each index"
            raise mistake("wrong-arity", term.name_span, f"{wanted}, not {len(args)}")
        for position, allowed in listed_members(self.names.program, keyed[name].predicate).items():
            value = key[position] if position < count else None
            if value is not None and not isinstance(value, core.Var | core.Application):
                _check_member(value, allowed, term.args[1 + position].span, name)
        return core.Atom(keyed[name].key_predicate, args, term.span)

    def flattened(self, atom: core.Atom) -> core.Body:
        """Move the arithmetic and the patterns out of a body atom's arguments."""
        args, equations = list(atom.args), list[core.Literal]()
        for position, arg in enumerate(args):
            if isinstance(arg, core.Application):
                args[position] = self.scope.fresh(atom.span)
                is_arithmetic = (arg.function, len(arg.args)) in FUNCTIONS
                operator = "is" if is_arithmetic else "="
                equations.append(core.Comparison(operator, args[position], arg))
        return *equations, core.Atom(atom.predicate, tuple(args), atom.span)

    def atom(self, term: tree.Compound) -> core.Atom:
        """Resolve an atom, and check its constants against any declared types."""
        program = self.names.program
        predicate = self.names.predicate(term.name, len(term.args), term.name_span)
        args = tuple(map(self.scope.expression, term.args))
        for position, allowed in listed_members(self.names.program, predicate).items():
            value = args[position]
            if value is not None and not isinstance(value, core.Var | core.Application):
                _check_member(value, allowed, term.args[position].span, term.name)
        if predicate.arity == 3 and term.name in program.relations and isinstance(args[2], str):
            return core.Atom(core.Predicate(args[2], 2), args[:2], term.span)
        return core.Atom(predicate, args, term.span)


def _placed(literal: core.Literal, span: Span) -> core.Literal:
    return literal if isinstance(literal, core.Atom | core.Outcome) else replace(literal, span=span)


def _check_member(value: Value, allowed: Row | None, span: Span, predicate: str) -> None:
    if isinstance(value, int) and value >= 0 if allowed is None else value in allowed:
        return
    wanted = "an index from 0 up" if allowed is None else f"one of {show_some(allowed)}"
    advice = what_was_meant(value, allowed or ())
    message = f"`{predicate}` takes {wanted} here, not `{show(value)}`{advice}"
    raise mistake("wrong-type", span, message)


def what_was_meant(value: Value, members: Row) -> str:
    """Return the end of a message about a value that is none of the members."""
    if not isinstance(value, str):
        return ""
    variable = value[:1].upper() + value[1:]
    otherwise = f"for a variable write `{variable}`" if variable.isidentifier() else ""
    return did_you_mean(value, [each for each in members if isinstance(each, str)], otherwise)
