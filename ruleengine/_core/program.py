"""The checked program: a small core of rules into which all syntax is lowered."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum
from functools import cached_property
from typing import Any, NamedTuple, TypeGuard

from .._diagnostics import Diagnostic
from .._source import Span
from .._syntax.imports import Parsed
from .._tables.headings import Heading
from .._tables.keys import Summed
from .._tables.store import Facts
from .._values import Number, Row, Value
from . import hidden
from .functions import Function


class Role(StrEnum):
    """What a predicate is for. Only PLAIN ones can be written; lowering makes the rest."""

    PLAIN = "plain"
    BODY = "body"  # an instance of a clause's body, or of a bracketed part
    STATED = "stated"  # `kin(X, Y, R)` in a head, on its way to the member R
    PICK = "pick"  # the network picks this class of a `reasoned` input
    GOAL = "goal"  # a query is asked, or evidence is broken
    ASKED = "asked"  # a built-in that a query is about
    DEMAND = "demand"  # some call asks for a predicate at these values
    STORED = "stored"  # the stored facts of a predicate that has rules too
    OFFER = "offer"  # a value that the rules give an index, of which only the best holds
    BEST = "best"  # that best value
    BUILT_IN = "built-in"
    CHOICE = "choice"


class Predicate(NamedTuple):
    name: str
    arity: int
    role: Role = Role.PLAIN

    def __str__(self) -> str:
        return f"{self.name}/{self.arity}"


@dataclass(frozen=True, slots=True)
class Var:
    name: str


@dataclass(frozen=True, slots=True)
class Application:
    """Arithmetic, a function of `operations.py`, or one of those named below."""

    function: str
    args: tuple["Expression", ...]


LIST = "[]"
CONS = "[|]"  # the last argument is the tail
JOINED = "++"  # two lists, one after the other
COMPOUND = "()"  # the first argument is the term's name
PYTHON = "@"  # the first argument is the function's name
LENGTH = "length"
# These can also take a value apart.
PATTERNS = (LIST, CONS, JOINED, COMPOUND)


# None stands for a variable that this alternative of a `;` leaves unbound.
Expression = Value | Var | Application | None


@dataclass(frozen=True, slots=True)
class Atom:
    """In a body the arguments are variables and values; in a head, any expression."""

    predicate: Predicate
    args: tuple[Expression, ...]
    span: Span = field(compare=False)


@dataclass(frozen=True, slots=True)
class Comparison:
    """`=` also binds the variables of a pattern; `is` binds one to a result."""

    operator: str
    left: Expression
    right: Expression
    span: Span | None = field(default=None, compare=False)


EQUALITIES = ("=", "\\=", "==", "\\==")


@dataclass(frozen=True, slots=True)
class Range:
    low: Expression
    high: Expression


@dataclass(frozen=True, slots=True)
class Elements:
    """The members of a list."""

    of: Expression


@dataclass(frozen=True, slots=True)
class Member:
    """`X in t` and `between/3`."""

    item: Expression
    parts: tuple[Range | Elements | tuple[Expression, ...], ...]
    span: Span | None = field(default=None, compare=False)

    def as_set(self) -> "Member":
        """A list that is written out says as much about its members as a set does."""
        match self.parts:
            case (Elements(of=tuple() as items),):
                return replace(self, parts=(items,))
        return self


@dataclass(frozen=True, slots=True)
class Negation:
    branches: tuple["Body", ...]
    shared: tuple[str, ...] = ()
    span: Span | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Aggregate:
    """Folds the first of `terms` over their distinct values."""

    function: str
    result: Var
    terms: tuple[Expression, ...]
    branches: tuple["Body", ...]
    shared: tuple[str, ...] = ()
    span: Span | None = field(default=None, compare=False)
    caps: tuple[Number, Number] | None = None  # a result beyond one may be given as that one


@dataclass(frozen=True, eq=False)
class AnnotatedDisjunction:
    """The weights of one probabilistic clause. A learnable weight of None has no first value."""

    span: Span
    labels: tuple[str, ...]
    weights: tuple[Expression, ...]
    learnable: tuple[bool, ...]

    @cached_property
    def computed_weights(self) -> dict[int, Expression]:
        """The weights that depend on the body, by head."""
        return {head: w for head, w in enumerate(self.weights) if isinstance(w, Var | Application)}


@dataclass(frozen=True, slots=True)
class Outcome:
    """True when the disjunction's choice for this binding is the head numbered `outcome`."""

    disjunction: AnnotatedDisjunction
    outcome: int
    binding: tuple[Expression, ...]


Literal = Atom | Comparison | Member | Negation | Aggregate | Outcome
Body = tuple[Literal, ...]


@dataclass(frozen=True, eq=False)
class Rule:
    """`span` is its clause. A `silent` rule is lowering's own, and stays out of proofs.

    `if_open` has an error for each variable of the head that the rule leaves to its callers.
    """

    head: Atom
    body: Body
    span: Span
    silent: bool = False
    if_open: Mapping[str, Diagnostic] = field(default_factory=dict)
    has_alternatives: bool = False  # its clause has a `;` in the body


class Index(Enum):
    ANY = "any"


@dataclass(frozen=True)
class Input:
    """A `neural`, `given`, `reasoned` or `learned` declaration.

    `axes` are those of its tensor, and one of None is `int`. An input with an `any` index is keyed:
    its tensor has one axis, which runs over a sample's keys, and `key_types` are its indices.
    """

    name: str
    kind: str
    axes: tuple[Row | None, ...]
    classes: Row | None
    span: Span
    key_types: tuple[Row | Index | None, ...] = ()
    is_number: bool = False  # each index has a number in place of a class, and is no variable
    is_optional: bool = False  # an instance that computes with a missing number is left out
    sources: tuple[str, ...] = ()  # the columns of a table that its network reads

    @property
    def indices(self) -> tuple[Row | Index | None, ...]:
        return self.key_types or self.axes

    @property
    def arity(self) -> int:
        return len(self.indices) + (self.classes is not None or self.is_number)

    @property
    def is_real(self) -> bool:
        """Whether a network gives a distribution over each of its numbers."""
        return self.is_number and self.kind == "neural"

    @property
    def awaits_data(self) -> bool:
        """Whether its atoms depend on more of a sample than its size."""
        return bool(self.key_types) or self.is_number

    @property
    def predicate(self) -> Predicate:
        """The predicate whose atoms the tensor decides."""
        if self.name == TESTS:
            return Predicate(TESTS, 1, Role.BODY)
        return Predicate(
            self.name, self.arity, Role.PICK if self.kind == "reasoned" else Role.PLAIN
        )

    @property
    def key_predicate(self) -> Predicate:
        """`key`, whose rows are an input's name and then a key."""
        return Predicate(KEY, 1 + len(self.key_types), Role.BUILT_IN)

    @property
    def width(self) -> int:
        return 2 if self.classes is None else len(self.classes)


KEY = "key"
# A hidden input: whether each comparison of `given` numbers holds. See `comparisons.py`.
TESTS = "#tests"


class Inputs(dict[str, Input]):
    """The declared inputs. Looking up also finds the hidden ones, which no listing shows."""

    def __missing__(self, name: str) -> Input:
        if (real := hidden.owner_of(name)) and real in self:
            classes = hidden.classes_of(name)
            return replace(self[real], name=name, classes=classes, is_number=False)
        if real != hidden.DRAWN and name not in (TESTS, hidden.SPANS, hidden.DRAWS):
            raise KeyError(name)
        span = next(each.span for each in self.values() if each.is_number)
        if real == hidden.DRAWN:
            return Input(name, "neural", (), hidden.classes_of(name), span)
        arity = 3 if name == hidden.SPANS else 1
        return Input(name, "given", (None,), None, span, (Index.ANY,) * arity)


@dataclass(frozen=True)
class Output:
    """Several outputs are one with `parts`. Its answers have a value or None for each of those."""

    predicate: Predicate
    types: tuple[Row, ...] | None
    span: Span
    parts: tuple["Output", ...] = ()

    @classmethod
    def of_several(cls, parts: Iterable["Output"]) -> "Output":
        parts = tuple(parts)
        return cls(Predicate("outputs", len(parts), Role.GOAL), None, parts[0].span, parts)


def outputs_in(output: Output | None) -> tuple[Output, ...]:
    return () if output is None else output.parts or (output,)


@dataclass(frozen=True)
class Query:
    """Asks about `predicate` at every row of `rows`."""

    predicate: Predicate
    rows: Predicate
    pattern: bool  # the rows are what the atom matches, so those that no world derives drop out


@dataclass(frozen=True)
class Evidence:
    """Worlds that derive `broken` are ruled out."""

    broken: Predicate
    span: Span


@dataclass(frozen=True)
class ArgumentType:
    """A type as it was written: some listed values, the keys of some tables, and whole kinds.

    A kind is "any", "name", "number", "whole" or "date".
    """

    text: str = field(compare=False)
    members: Row = ()
    tables: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()

    @cached_property
    def member_set(self) -> frozenset[Value]:
        return frozenset(self.members)

    @property
    def is_finite(self) -> bool:
        return not self.kinds


@dataclass(frozen=True)
class Derived:
    """A `derived` declaration. If it has an arrow, its last argument is the value of the others."""

    predicate: Predicate
    types: tuple[ArgumentType, ...]  # one for each argument
    span: Span
    has_value: bool = False
    best: str | None = None  # "min" or "max": only that one of an index's values holds
    is_optional: bool = False  # an index may have no value

    @property
    def indices(self) -> tuple[ArgumentType, ...]:
        return self.types[:-1] if self.has_value else self.types


class ClaimKind(StrEnum):
    ASSERT = "assert"
    ASSUME = "assume"
    HAS_VALUE = "has-value"  # an index of a `derived` predicate has a value of the declared type
    ONE_VALUE = "one-value"  # it has no second value


@dataclass(frozen=True, eq=False)
class Claim:
    """What must hold. It is broken wherever `rules`, added to the program's, derive `violated`.

    The arguments of `violated` are the values of `variables`. For a claim that comes of a
    `derived` declaration they are the index, and for ONE_VALUE then two of its values.
    """

    kind: ClaimKind
    span: Span
    violated: Predicate
    variables: tuple[str, ...]
    rules: tuple[Rule, ...]
    derived: Derived | None = None

    @property
    def text(self) -> str:
        return " ".join(self.span.text.split())


@dataclass(frozen=True)
class Expectation:
    holds: Predicate
    probability: Number
    tolerance: float
    span: Span


@dataclass(frozen=True)
class Test:
    """`tables` take the place of the program's own. `sizes` are by input and axis."""

    name: str
    span: Span
    rules: list[Rule] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    input_facts: list[Atom] = field(default_factory=list)
    tables: dict[str, Facts] = field(default_factory=dict)
    sizes: dict[tuple[str, int], int] = field(default_factory=dict)
    expectations: list[Expectation] = field(default_factory=list)


class Supplied(NamedTuple):
    """What comes from outside the rule files, by the name that they declare."""

    facts: Mapping[str, object] = {}
    functions: Mapping[str, Callable[..., object]] = {}


NOTHING = Supplied()


@dataclass(eq=False)
class Program:
    parsed: Parsed
    types: dict[str, Row] = field(default_factory=dict)
    relations: dict[str, Span] = field(default_factory=dict)
    inputs: Inputs = field(default_factory=Inputs)
    facts: dict[str, Predicate] = field(default_factory=dict)  # those that differ by sample
    tables: dict[str, Facts] = field(default_factory=dict)  # the other declared facts
    stored: dict[Predicate, Facts] = field(default_factory=dict)  # those, and long runs of facts
    headings: dict[str, tuple[Heading, ...]] = field(default_factory=dict)  # of all declared facts
    sums: list[Summed] = field(default_factory=list)  # they cannot take a row that is there twice
    functions: dict[str, Function] = field(default_factory=dict)
    kinds: dict[Predicate, list[Any]] = field(default_factory=dict)  # see `kinds.py`
    output: Output | None = None
    definitions: dict[str, dict[int, Span]] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)
    disjunctions: list[AnnotatedDisjunction] = field(default_factory=list)
    queries: list[Query] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    tests: list[Test] = field(default_factory=list)
    derived: dict[Predicate, Derived] = field(default_factory=dict)
    claims: list[Claim] = field(default_factory=list)  # their rules are not among `rules`

    @property
    def outputs(self) -> tuple[Output, ...]:
        return outputs_in(self.output)

    def key_of(self, table: str) -> tuple[int, ...]:
        """Return the positions of the `key` columns of some declared facts."""
        return tuple(each.position for each in self.headings[table] if each.is_key)

    def with_tables(self, tables: Mapping[str, Facts]) -> "Program":
        """Return the same rules, with other rows in some of the tables."""
        new = {self.tables[name]: facts for name, facts in tables.items()}
        stored = {predicate: new.get(facts, facts) for predicate, facts in self.stored.items()}
        return replace(self, tables={**self.tables, **tables}, stored=stored) if new else self

    @cached_property
    def by_head(self) -> dict[Predicate, list[Rule]]:
        return by_head(self.rules)

    @property
    def awaits_data(self) -> bool:
        """Whether some rules cannot run until they get facts, keys, numbers or a function."""
        lacks_code = any(each.code is None for each in self.functions.values())
        return bool(self.facts) or self.has_structured_inputs or lacks_code

    @cached_property
    def has_structured_inputs(self) -> bool:
        return any(each.awaits_data for each in self.inputs.values())


COMPOSES = Predicate("composes", 3, Role.BUILT_IN)
SIZE = Predicate("size", 3, Role.BUILT_IN)


def variables(expressions: Iterable[Expression]) -> list[str]:
    """Return the variables' names in order of first use."""
    names: list[str] = []
    for expression in expressions:
        if isinstance(expression, Var):
            names.append(expression.name)
        elif isinstance(expression, Application):
            names += variables(expression.args)
    return list(dict.fromkeys(names))


def is_pattern(expression: Expression) -> TypeGuard[Application]:
    return isinstance(expression, Application) and expression.function in PATTERNS


def is_call(expression: Expression, function: str) -> bool:
    return isinstance(expression, Application) and expression.function == function


def matched_variables(expression: Expression) -> list[str]:
    """Return the variables that get a value when the expression is matched with one."""
    if is_pattern(expression):
        return [name for arg in expression.args for name in matched_variables(arg)]
    return [expression.name] if isinstance(expression, Var) else []


def computed_parts(expression: Expression) -> list[Application]:
    """Return the parts of an expression that can be computed, but not matched."""
    if is_pattern(expression):
        return [part for arg in expression.args for part in computed_parts(arg)]
    return [expression] if isinstance(expression, Application) else []


def calls_in(expressions: Iterable[Expression]) -> Iterator[Application]:
    for expression in expressions:
        if isinstance(expression, Application):
            yield expression
            yield from calls_in(expression.args)


def expressions_of(literal: Literal) -> tuple[Expression, ...]:
    """Return what a literal shows to the body around it."""
    match literal:
        case Atom():
            return literal.args
        case Comparison():
            return literal.left, literal.right
        case Member():
            parts = [
                (p.low, p.high)
                if isinstance(p, Range)
                else (p.of,)
                if isinstance(p, Elements)
                else p
                for p in literal.parts
            ]
            return literal.item, *(item for part in parts for item in part)
        case Negation():
            return tuple(map(Var, literal.shared))
        case Aggregate():
            return literal.result, *map(Var, literal.shared)
        case Outcome():
            return *literal.binding, *literal.disjunction.computed_weights.values()


def atoms_of(body: Body, nested: bool = False) -> Iterator[tuple[Atom, bool]]:
    """Yield every atom in a body, and whether it is under a negation or an aggregate."""
    for literal in body:
        if isinstance(literal, Atom):
            yield literal, nested
        elif isinstance(literal, Negation | Aggregate):
            for branch in literal.branches:
                yield from atoms_of(branch, True)


def literals_in(body: Body) -> Iterator[Literal]:
    """Yield every condition in a body, with those under a negation or an aggregate."""
    for literal in body:
        yield literal
        if isinstance(literal, Negation | Aggregate):
            for branch in literal.branches:
                yield from literals_in(branch)


def expressions_in(body: Body) -> Iterator[Expression]:
    for literal in literals_in(body):
        yield from expressions_of(literal)
        if isinstance(literal, Aggregate):
            yield from literal.terms


def by_head(rules: Iterable[Rule]) -> dict[Predicate, list[Rule]]:
    grouped: dict[Predicate, list[Rule]] = {}
    for rule in rules:
        grouped.setdefault(rule.head.predicate, []).append(rule)
    return grouped


def used_by(rules: Mapping[Predicate, list[Rule]], predicate: Predicate) -> list[Predicate]:
    bodies = (rule.body for rule in rules.get(predicate, ()))
    return list(dict.fromkeys(atom.predicate for body in bodies for atom, _ in atoms_of(body)))
