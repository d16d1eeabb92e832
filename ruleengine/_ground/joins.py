"""Generates a Python function for each body: nested loops over indexes.

The generated text holds only names made here. Every value from a rule file reaches the
function as an argument, so rules of one shape share one function and none can inject code.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any, NamedTuple

from .._analysis.binding import schedule
from .._analysis.modes import Mode
from .._core import program as core
from .._core.operations import NUMBER, ORDERINGS, QUANTITY, apply, apply_or_build, compare
from .._source import Span
from .._values import FUNCTIONS, Missing, Term, bounded, exact, splits

# Python allows 20 nested blocks; a longer join is cut into stages.
_MAX_LOOPS = 16
_INFIX = {"+": "+", "-": "-", "*": "*", "//": "//", "mod": "%"}
_TESTS = {"<": "<", "=<": "<=", ">": ">", ">=": ">=", "=:=": "==", "=\\=": "!="}
_EQUALITIES = {"=": "==", "is": "==", "==": "==", "\\=": "!=", "\\==": "!="}


class Lookup(NamedTuple):
    """An index of a predicate on some positions. With all of them, it maps a row to its atom."""

    predicate: core.Predicate
    positions: tuple[int, ...] | None


class Request(NamedTuple):
    """Makes a predicate's table complete for some values at these positions."""

    predicate: core.Predicate
    mode: Mode


class Callee(NamedTuple):
    """A Python function."""

    name: str


class Scan(NamedTuple):
    """The rows of a large table at some values, read without making atoms of them."""

    predicate: core.Predicate
    positions: tuple[int, ...]


Asked = Callable[[core.Atom, set[str]], Mode | bool]


class Remainder(NamedTuple):
    """What is left of a body when a condition meets a missing value.

    The order of a body does not matter, so that is an error only if the rest of it can hold.
    """

    span: Span | None
    body: core.Body
    given: tuple[str, ...]
    asked: Asked


class Join(NamedTuple):
    """`run(resources, meter, out, delta, first_new, *given)` appends (row, ground body) to `out`.

    The grounder turns the resources of the classes above into functions, and likewise each
    `Negation`, `Aggregate` and `Outcome`. The rest are constants.
    """

    run: Callable[..., None]
    resources: tuple[object, ...]


def build_join(
    body: core.Body,
    results: Sequence[core.Expression],
    asked: Asked,
    given: Sequence[str] = (),
    delta: int | None = None,
    recursive: Sequence[int] = (),
    scanned: Collection[core.Predicate] = (),
) -> Join:
    """The `delta` atom runs over the newest rows, and `recursive` ones before it skip those.

    With no `delta`, some `recursive` atom must be new. `asked` gives the mode in which an atom is
    demanded, True if it need not be, and False if it must wait for more values. The rows of a
    `scanned` table are left out of the ground body.
    """

    def is_callable(position: int, bound: set[str]) -> bool:
        atom = body[position]
        return not isinstance(atom, core.Atom) or asked(atom, bound) is not False

    writer = _Writer(given, asked)
    order, _ = schedule(body, set(given), delta, is_callable)
    writer.to_come = [body[position] for position in reversed(order)]
    for position in order:
        writer.make_room()
        literal = writer.to_come.pop()
        writer.span = getattr(literal, "span", None)
        match literal:
            case core.Atom() if literal.predicate in scanned:
                writer.scan(literal)
            case core.Atom():
                if isinstance(mode := asked(literal, set(writer.bound)), tuple):
                    writer.request(literal, mode)
                writer.atom(literal, position, position == delta)
                if delta is not None and position < delta and position in recursive:
                    writer.line(f"if a{position} >= first_new: continue")
            case core.Comparison():
                writer.comparison(literal)
            case core.Member():
                writer.member(literal)
            case _:
                writer.nested(literal, position)
    if delta is None and recursive:
        writer.line(f"if max({_tuple([f'a{i}' for i in recursive])}) < first_new: continue")
    writer.span = None
    premises = [i for i in sorted(writer.atoms) if not _is_demand(body[i])]
    row = _tuple([writer.value(result) for result in results])
    writer.line(f"out.append(({row}, {_tuple([f'a{i}' for i in premises])}))")
    header = [
        f"def join(resources, meter, out, delta, first_new, {', '.join(writer.parameters)}):",
        f" {_tuple([f'k{i}' for i in range(len(writer.resources))])} = resources",
        " fuel = 100_000",
        " for _ in (0,):",
    ]
    return Join(_function("\n".join(header + writer.lines)), tuple(writer.resources))


def _is_demand(literal: core.Literal) -> bool:
    return isinstance(literal, core.Atom) and literal.predicate.role is core.Role.DEMAND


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


class _Writer:
    def __init__(self, given: Sequence[str], asked: Asked) -> None:
        self.asked = asked
        self.to_come: list[core.Literal] = []  # the last is the next
        self.span: Span | None = None  # of the condition that is being written
        self.lines: list[str] = []
        self.resources: list[object] = []
        self.atoms: list[int] = []
        self.depth = 1
        self.made = 0
        self.numbers: set[str] = set()
        self.bound = {name: self.fresh() for name in given}
        self.parameters = list(self.bound.values())

    def line(self, text: str) -> None:
        self.lines.append(" " * (self.depth + 1) + text)

    def fresh(self) -> str:
        self.made += 1
        return f"v{self.made}"

    def resource(self, resource: object) -> str:
        self.resources.append(resource)
        return f"k{len(self.resources) - 1}"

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
        if not isinstance(expression, core.Call):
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
        self.line(" except ZeroDivisionError: continue")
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
        rest = tuple(x for x in reversed(self.to_come) if not isinstance(x, core.Outcome))
        meet = self.resource(Remainder(self.span, rest, tuple(self.bound), self.asked))
        values = _tuple(list(self.bound.values()))
        self.line(f"if type({local}) is Missing: {meet}({local}, {values}); continue")

    def built(self, call: core.Call) -> str:
        """Write what is not arithmetic. A value of the wrong kind drops the instance."""
        args, result = [self.value(arg) for arg in call.args], self.fresh()
        if call.function == core.CALL_OR_TERM:
            return self.applied(apply_or_build, args, result)
        if call.function not in (*core.PATTERNS, core.PYTHON, core.LENGTH):
            return self.applied(partial(apply, call.function), args, result)
        lists = {core.CONS: args[-1:], core.JOINED: args, core.LENGTH: args}
        for local in lists.get(call.function, ()):
            self.line(f"if type({local}) is not tuple: continue")
        if call.function == core.PYTHON:
            self.line(f"{result} = {self.resource(Callee(str(call.args[0])))}[{_tuple(args[1:])}]")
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
        return result

    def match(self, pattern: core.Expression, local: str) -> None:
        """Bind the pattern's free variables to the parts of a value, and test the rest."""
        if self.is_free(pattern):
            self.bind(pattern, local)
            return
        if self.is_known(pattern):
            self.line(f"if {local} != {self.value(pattern)}: continue")
            return
        assert isinstance(pattern, core.Call)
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

    def request(self, atom: core.Atom, mode: Mode) -> None:
        key = _tuple([self.value(atom.args[position]) for position in mode])
        self.line(f"{self.resource(Request(atom.predicate, mode))}[{key}]")

    def atom(self, atom: core.Atom, position: int, over_delta: bool) -> None:
        self.atoms.append(position)
        known = tuple(i for i, a in enumerate(atom.args) if not (over_delta or self.is_free(a)))
        key = [self.value(atom.args[i]) for i in known]
        if len(known) == len(atom.args) and not over_delta:
            self.line(f"a{position} = {self.resource(Lookup(atom.predicate, None))}({_tuple(key)})")
            self.line(f"if a{position} is None: continue")
            return
        source = "delta"
        if not over_delta:
            lookup = self.resource(Lookup(atom.predicate, known))
            source = f"{lookup}({key[0] if len(key) == 1 else _tuple(key)}, ())"
        self.rows(atom, known, source, f", a{position}")

    def scan(self, atom: core.Atom) -> None:
        known = tuple(i for i, arg in enumerate(atom.args) if not self.is_free(arg))
        key = _tuple([self.value(atom.args[i]) for i in known])
        self.rows(atom, known, f"{self.resource(Scan(atom.predicate, known))}({key})")

    def rows(self, atom: core.Atom, known: tuple[int, ...], source: str, more: str = "") -> None:
        """Loop over rows that have the right values at the `known` positions."""
        targets, checks = [], []
        for index, arg in enumerate(atom.args):
            targets.append("_" if index in known else self.fresh())
            if self.is_free(arg):
                self.bind(arg, targets[-1])
            elif index not in known:
                checks.append(f"if {targets[-1]} != {self.value(arg)}: continue")
        self.loop(_tuple(targets) + more, source)
        for check in checks:
            self.line(check)

    def comparison(self, test: core.Comparison) -> None:
        if test.operator in ORDERINGS:
            self.ordering(test)
        elif not self.is_known(test.right):
            self.match(test.right, self.value(test.left))
        else:
            is_copy = test.operator == "is" and isinstance(test.right, core.Var)
            right = self.number(test.right, QUANTITY) if is_copy else self.value(test.right)
            if self.is_known(test.left):
                left = self.value(test.left)
                self.line(f"if not {left} {_EQUALITIES[test.operator]} {right}: continue")
            else:
                self.match(test.left, right)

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
            elif any(isinstance(item, core.Var | core.Call) for item in part):
                parts.append(f"dict.fromkeys({_tuple([self.value(item) for item in part])})")
            else:
                parts.append(self.resource(dict.fromkeys(part)))
        if self.is_free(member.item):
            self.loop(self.bind(member.item, self.fresh()), f"meter.members({_tuple(parts)})")
            return
        item = self.value(member.item)
        if any(isinstance(part, core.Range) for part in member.parts):
            self.refuse_missing(item)
        # `in` would walk a whole range to look for a name or a fraction.
        tests = [
            f"(type({item}) is int and {item} in {code})"
            if isinstance(part, core.Range)
            else f"{item} in {code}"
            for part, code in zip(member.parts, parts, strict=True)
        ]
        self.line(f"if not ({' or '.join(tests)}): continue")

    def nested(self, literal: core.Negation | core.Aggregate | core.Outcome, position: int) -> None:
        self.atoms.append(position)
        if isinstance(literal, core.Outcome):
            args = [
                [self.value(e) for e in part]
                for part in (literal.binding, literal.disjunction.computed_weights.values())
            ]
            for weight in args[1]:
                self.refuse_missing(weight)
        else:
            args = [[self.bound[name] for name in literal.shared]]
        call = f"{self.resource(literal)}{_tuple([_tuple(arg) for arg in args])}"
        if not isinstance(literal, core.Aggregate):
            self.line(f"a{position} = {call}")
            self.line(f"if a{position} is None: continue")
        elif self.is_free(literal.result):
            self.loop(f"{self.bind(literal.result, self.fresh())}, a{position}", call)
        else:
            self.loop(f"{(result := self.fresh())}, a{position}", call)
            self.line(f"if {result} != {self.value(literal.result)}: continue")
