"""Writes a relational plan as a Python function of nested loops over indexes, for small joins.

The generated text holds only names made here. Every value from a rule file reaches the
function as an argument, so rules of one shape share one function and none can inject code.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

from .._analysis.modes import Mode
from .._core import program as core
from .._core.operations import NUMBER, ORDERINGS, QUANTITY, apply, compare
from .._source import Span
from .._values import FUNCTIONS, Missing, Term, bounded, exact, splits
from .meter import LONG_VALUE
from .relational import (
    UNEQUAL,
    Age,
    Among,
    Context,
    Extend,
    Filter,
    Join,
    Scan,
    divisor_of,
    plan_body,
)

# Python allows 20 nested blocks; a longer join is cut into stages.
_MAX_LOOPS = 16
_INFIX = {"+": "+", "-": "-", "*": "*", "//": "//", "mod": "%"}
_TESTS = {"<": "<", "=<": "<=", ">": ">", ">=": ">=", "=:=": "==", "=\\=": "!="}


class Lookup(NamedTuple):
    """An index of a predicate on some positions. With all of them, it maps a row to its atom."""

    predicate: core.Predicate
    positions: tuple[int, ...] | None


class Request(NamedTuple):
    """Makes a predicate's table complete for some values at these positions."""

    predicate: core.Predicate
    mode: Mode


@dataclass(eq=False)
class Remainder:
    """What is left of a body when a condition meets a missing value, or divides by 0.

    The order of a body does not matter, so that is an error only if the rest of it can hold.
    """

    context: Context
    span: Span | None
    body: core.Body
    given: tuple[str, ...]
    divisor: core.Expression

    @cached_property
    def join(self) -> Join:
        return plan_body(self.context, self.body, (), self.given)

    @cached_property
    def is_error(self) -> bool:
        if self.context.is_tentative:
            return False
        return self.divisor is None or self.context.is_from_data(self.divisor)


@dataclass
class Loops:
    """`run(resources, by_rows, meter, out, delta, first_new, *given)` appends each instance to
    `out`, as its row and its ground body.

    `resources` are constants, but for the places that the other lists name. The caller fills those.
    """

    resources: list[object] = field(default_factory=list)
    lookups: list[tuple[int, Lookup]] = field(default_factory=list)
    requests: list[tuple[int, Request]] = field(default_factory=list)
    nested: list[tuple[int, core.Negation | core.Aggregate]] = field(default_factory=list)
    functions: list[tuple[int, str]] = field(default_factory=list)
    run: Callable[..., None] = field(init=False)


def loops_of(join: Join) -> Loops:
    if Loops not in join.made:
        join.made[Loops] = _written(join)
    loops: Loops = join.made[Loops]
    return loops


def _written(join: Join) -> Loops:
    writer = _LoopWriter(join)
    for operator in join.operators:
        writer.make_room()
        writer.span = getattr(writer.to_come.pop(), "span", None)
        match operator:
            case Scan():
                writer.scan(operator)
            case Filter(test):
                writer.filter(test)
            case Extend(test, _, target, source):
                writer.match(target, writer.operand(test, source))
            case Among(member):
                writer.member(member)
            case _:
                writer.nested(operator.literal, operator.position)
    if join.some_new:
        writer.line(f"if max({_tuple([f'a{i}' for i in join.some_new])}) < first_new: continue")
    writer.span = None
    row = _tuple([writer.value(result) for result in join.results])
    writer.line(f"out.append(({row}, {_tuple([f'a{i}' for i in join.premises])}))")
    given = ", ".join(writer.parameters)
    header = [
        f"def join(resources, by_rows, meter, out, delta, first_new, {given}):",
        f" {_tuple([f'k{i}' for i in range(len(writer.resources))])} = resources",
        " fuel = meter.fuel",
        " for _ in (0,):",
    ]
    writer.loops.run = _function("\n".join(header + writer.lines))
    return writer.loops


@lru_cache(maxsize=4096)
def _function(source: str) -> Callable[..., None]:
    namespace: dict[str, Any] = {
        each.__name__: each for each in (exact, bounded, splits, Term, Fraction, Missing)
    }
    exec(compile(source, "<join>", "exec"), namespace)
    join: Callable[..., None] = namespace["join"]
    return join


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


class _LoopWriter:
    def __init__(self, join: Join) -> None:
        self.context = join.context
        self.to_come = [each.literal for each in reversed(join.operators)]  # the last is the next
        self.span: Span | None = None  # of the condition that is being written
        self.lines: list[str] = []
        self.loops = Loops()
        self.resources = self.loops.resources
        self.atoms: list[int] = []
        self.depth = 1
        self.made = 0
        self.numbers: set[str] = set()
        self.present: set[str] = set()  # known not to be missing
        self.bound = {name: self.fresh() for name in join.given}
        self.parameters = list(self.bound.values())

    def line(self, text: str) -> None:
        self.lines.append(" " * (self.depth + 1) + text)

    def fresh(self) -> str:
        self.made += 1
        return f"v{self.made}"

    def resource(self, resource: object) -> str:
        self.resources.append(resource)
        return f"k{len(self.resources) - 1}"

    def need(self, needs: list[tuple[int, Any]], need: object) -> str:
        needs.append((len(self.resources), need))
        return self.resource(None)

    def loop(self, targets: str, source: str) -> None:
        self.line(f"rows = {source}")
        self.line("fuel -= len(rows)")
        self.line("if fuel < 0: fuel = meter.sift(out)")
        self.line(f"for {targets} in rows:")
        self.depth += 1

    def make_room(self) -> None:
        if self.depth >= _MAX_LOOPS:
            stage = self.fresh()
            live = _tuple([*dict.fromkeys(self.bound.values()), *(f"a{i}" for i in self.atoms)])
            self.lines.insert(0, f"  {stage} = []")
            self.line(f"{stage}.append({live})")
            self.line(f"meter.refuel(len({stage}))")
            self.depth = 1
            self.loop(live, stage)

    def is_free(self, expression: core.Expression) -> bool:
        return isinstance(expression, core.Var) and expression.name not in self.bound

    def bind(self, variable: core.Expression, local: str) -> str:
        assert isinstance(variable, core.Var)
        self.bound[variable.name] = local
        return local

    def value(self, expression: core.Expression) -> str:
        if isinstance(expression, core.Var):
            return self.bound[expression.name]
        if not isinstance(expression, core.Application):
            local = self.resource(expression)
            if isinstance(expression, int | Fraction):
                self.numbers.add(local)
            return local
        if (expression.function, len(expression.args)) not in FUNCTIONS:
            return self.built(expression)
        function, result = expression.function, self.fresh()
        args = [self.value(arg) for arg in expression.args]
        if len(args) == 2 and function in _INFIX:
            code = f"{args[0]} {_INFIX[function]} {args[1]}"
        else:
            code = f"{self.resource(FUNCTIONS[function, len(args)])}{_tuple(args)}"
        if self.numbers.issuperset(args) or function not in ("+", "-", "min", "max"):
            self.numbers.add(result)
        with self.unless_numbers(args):
            self.applied(partial(apply, function), args, result)
        self.line("else:")
        self.line(f" try: {result} = exact({code})")
        divisor = divisor_of(expression)
        meet = f"{self.remainder('None', divisor)}; " if core.variables([divisor]) else ""
        self.line(f" except ZeroDivisionError: {meet}continue")
        return result

    @contextmanager
    def unless_numbers(self, args: list[str]) -> Iterator[None]:
        """Write the block for other values. Numbers are quicker without a call."""
        tests = [
            f"type({arg}) is not int and type({arg}) is not Fraction"
            for arg in args
            if arg not in self.numbers
        ]
        self.line(f"if {' or '.join(tests) or False}:")
        self.depth += 1
        yield
        self.depth -= 1

    def applied(self, function: Callable[..., object], args: list[str], result: str) -> str:
        self.line(f"{result} = {self.resource(function)}{_tuple(args)}")
        self.line(f"if {result} is None or {result} is False: continue")
        self.refuse_missing(result)
        return result

    def refuse_missing(self, local: str) -> None:
        self.line(f"if type({local}) is Missing: {self.remainder(local)}; continue")

    def remainder(self, missing: str, divisor: core.Expression = None) -> str:
        """Return the call that raises an error, if the rest of the body can hold."""
        rest = tuple(x for x in reversed(self.to_come) if not isinstance(x, core.Outcome))
        left = self.resource(Remainder(self.context, self.span, rest, tuple(self.bound), divisor))
        return f"by_rows.meet({left}, {missing}, {_tuple(list(self.bound.values()))})"

    def count_size(self, local: str) -> None:
        is_long = f"type({local}) in (str, tuple) and len({local}) > {LONG_VALUE}"
        self.line(f"if {is_long}: meter.count_value({local})")

    def built(self, call: core.Application) -> str:
        """Write what is not arithmetic. A value of the wrong kind drops the instance."""
        args, result = [self.value(arg) for arg in call.args], self.fresh()
        if call.function not in (*core.PATTERNS, core.PYTHON, core.LENGTH):
            self.count_size(self.applied(partial(apply, call.function), args, result))
            return result
        lists = {core.CONS: args[-1:], core.JOINED: args, core.LENGTH: args}
        for local in lists.get(call.function, ()):
            self.line(f"if type({local}) is not tuple: continue")
        if call.function == core.PYTHON:
            function = self.need(self.loops.functions, call.args[0])
            self.line(f"{result} = {function}[{_tuple(args[1:])}]")
            self.line(f"if {result} is None: continue")
            return result
        code = {
            core.LIST: f"bounded({_tuple(args)})",
            core.CONS: f"bounded({_tuple(args[:-1])} + {args[-1]})",
            core.JOINED: f"bounded({' + '.join(args)})",
            core.COMPOUND: f"Term({args[0]}, bounded({_tuple(args[1:])}))",
            core.LENGTH: f"len({args[0]})",
        }
        self.line(f"{result} = {code[call.function]}")
        if call.function in (core.CONS, core.JOINED):
            self.count_size(result)
        return result

    def match(self, pattern: core.Expression, local: str) -> None:
        """Bind the pattern's free variables to the parts of a value, and test the rest."""
        if self.is_free(pattern):
            self.bind(pattern, local)
            return
        if self.is_known(pattern):
            self.line(f"if {local} != {self.value(pattern)}: continue")
            return
        assert isinstance(pattern, core.Application)
        args, parts = pattern.args, [self.fresh() for _ in pattern.args]
        kind = "Term" if pattern.function == core.COMPOUND else "tuple"
        self.line(f"if type({local}) is not {kind}: continue")
        if pattern.function == core.JOINED:
            self.loop(_tuple(parts), f"splits({local})")
        else:
            whole = f"({local}.name, *{local}.arguments)" if kind == "Term" else local
            has_tail = pattern.function == core.CONS
            count = len(args) - has_tail
            self.line(f"if len({whole}) {'<' if has_tail else '!='} {count}: continue")
            whole = f"(*{local}[:{count}], {local}[{count}:])" if has_tail else whole
            self.line(f"{_tuple(parts)} = {whole}")
        for arg, part in zip(args, parts, strict=True):
            self.match(arg, part)

    def is_known(self, expression: core.Expression) -> bool:
        return all(name in self.bound for name in core.variables([expression]))

    def number(self, expression: core.Expression, function: str = NUMBER) -> str:
        local = self.value(expression)
        with self.unless_numbers([local]):
            self.applied(partial(apply, function), [local], self.fresh())
        return local

    def scan(self, scan: Scan) -> None:
        atom, own = scan.literal, f"a{scan.position}"
        key = [self.value(atom.args[position]) for position in scan.known]
        for name in () if scan.takes_missing else core.variables(atom.args):
            if name in self.bound:
                self.drop_missing(self.bound[name])
        if scan.request is not None:
            asked = _tuple([self.value(atom.args[position]) for position in scan.request])
            requests = self.need(self.loops.requests, Request(atom.predicate, scan.request))
            self.line(f"if not {requests}.relation.is_whole: {requests}[{asked}]")
        self.atoms.append(scan.position)
        if scan.age is Age.NEW:
            self.rows(scan, "delta")
        elif len(key) == len(atom.args):
            lookup = self.need(self.loops.lookups, Lookup(atom.predicate, None))
            self.line(f"{own} = {lookup}({_tuple(key)})")
            self.line(f"if {own} is None: continue")
        else:
            lookup = self.need(self.loops.lookups, Lookup(atom.predicate, scan.known))
            self.rows(scan, f"{lookup}({key[0] if len(key) == 1 else _tuple(key)}, ())")
        if scan.age is Age.OLD:
            self.line(f"if {own} >= first_new: continue")

    def rows(self, scan: Scan, source: str) -> None:
        """Loop over rows that have the right values at the known positions."""
        targets, checks = list[str](), []
        for position, arg in enumerate(scan.literal.args):
            targets.append("_" if position in scan.known else self.fresh())
            if self.is_free(arg):
                self.bind(arg, targets[-1])
            elif position not in scan.known:
                checks.append((targets[-1], arg))
        self.loop(f"{_tuple(targets)}, a{scan.position}", source)
        for local, arg in checks:
            self.line(f"if {local} != {self.value(arg)}: continue")
            if isinstance(arg, core.Var) and not scan.takes_missing:
                self.drop_missing(local)

    def drop_missing(self, local: str) -> None:
        if local not in self.numbers and local not in self.present:
            self.line(f"if type({local}) is Missing: continue")
            self.present.add(local)

    def operand(self, test: core.Comparison, side: core.Expression) -> str:
        is_copy = test.operator == "is" and isinstance(side, core.Var)
        return self.number(side, QUANTITY) if is_copy else self.value(side)

    def filter(self, test: core.Comparison) -> None:
        if test.operator in ORDERINGS:
            self.ordering(test)
            return
        right, left = self.operand(test, test.right), self.value(test.left)
        equal = f"{left} == {right}"
        if isinstance(test.left, core.Var) and isinstance(test.right, core.Var):
            equal += f" and type({left}) is not Missing"
        self.line(f"if {'' if test.operator in UNEQUAL else 'not'} ({equal}): continue")

    def ordering(self, test: core.Comparison) -> None:
        sides = [self.value(test.left), self.value(test.right)]
        # Against a number, a name that is written out is most likely meant as a variable.
        is_strict = isinstance(test.left, str) or isinstance(test.right, str)
        with self.unless_numbers(sides):
            self.applied(partial(compare, test.operator, is_strict), sides, self.fresh())
        self.line(f"elif not {sides[0]} {_TESTS[test.operator]} {sides[1]}: continue")

    def member(self, member: core.Member) -> None:
        parts = []
        for part in member.parts:
            if isinstance(part, core.Range):
                parts.append(f"meter.between({self.number(part.low)}, {self.number(part.high)})")
            elif isinstance(part, core.Elements):
                self.line(f"if type({(items := self.value(part.of))}) is not tuple: continue")
                parts.append(f"dict.fromkeys({items})")
            elif any(isinstance(item, core.Var | core.Application) for item in part):
                parts.append(f"dict.fromkeys({_tuple([self.value(item) for item in part])})")
            else:
                parts.append(self.resource(dict.fromkeys(part)))
        if self.is_free(member.item):
            self.loop(self.bind(member.item, self.fresh()), f"meter.members({_tuple(parts)})")
            return
        item = self.value(member.item)
        if any(isinstance(part, core.Range) for part in member.parts):
            self.refuse_missing(item)
        self.drop_missing(item)
        # `in` would walk a whole range to look for a name or a fraction.
        tests = [
            f"(type({item}) is int and {item} in {code})"
            if isinstance(part, core.Range)
            else f"{item} in {code}"
            for part, code in zip(member.parts, parts, strict=True)
        ]
        self.line(f"if not ({' or '.join(tests)}): continue")

    def nested(self, literal: core.Negation | core.Aggregate | core.Outcome, position: int) -> None:
        if isinstance(literal, core.Outcome):
            args = [
                [self.value(e) for e in part]
                for part in (literal.binding, literal.disjunction.computed_weights.values())
            ]
            for weight in args[1]:
                self.refuse_missing(weight)
            call = f"by_rows.choose({self.resource(literal)}, {_tuple(args[0])}, {_tuple(args[1])})"
        else:
            shared = _tuple([self.bound[name] for name in literal.shared])
            call = f"{self.need(self.loops.nested, literal)}[{shared}]"
        self.atoms.append(position)
        if not isinstance(literal, core.Aggregate):
            self.line(f"a{position} = {call}")
            self.line(f"if a{position} is None: continue")
        elif self.is_free(literal.result):
            self.loop(f"{self.bind(literal.result, self.fresh())}, a{position}", call)
        else:
            self.loop(f"{(result := self.fresh())}, a{position}", call)
            self.line(f"if {result} != {self.value(literal.result)}: continue")
