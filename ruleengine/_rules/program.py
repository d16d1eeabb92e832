"""The checked program: a small core of rules into which all syntax is lowered."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from .._source import Span
from .._syntax.imports import Parsed
from .._values import Number, Row, Value


class Role(StrEnum):
    """What a predicate is for. Only PLAIN ones can be written; lowering makes the rest."""

    PLAIN = "plain"
    BODY = "body"  # an instance of a clause's body, or of a bracketed part
    STATED = "stated"  # `kin(X, Y, R)` in a head, on its way to the member R
    PICK = "pick"  # the network picks this class of a `reasoned` input
    GOAL = "goal"  # a query is asked, or evidence is broken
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
class Call:
    function: str
    args: tuple["Expression", ...]


# None stands for a variable that this alternative of a `;` leaves unbound.
Expression = Value | Var | Call | None


@dataclass(frozen=True, slots=True)
class Atom:
    """In a body the arguments are variables and values; in a head, any expression."""

    predicate: Predicate
    args: tuple[Expression, ...]
    span: Span = field(compare=False)


@dataclass(frozen=True, slots=True)
class Comparison:
    """`=` also binds a variable; `is` does so only with a number."""

    operator: str
    left: Expression
    right: Expression


@dataclass(frozen=True, slots=True)
class Range:
    low: Expression
    high: Expression


@dataclass(frozen=True, slots=True)
class Member:
    """`X in t` and `between/3`."""

    item: Expression
    parts: tuple[Range | tuple[Expression, ...], ...]


@dataclass(frozen=True, slots=True)
class Negation:
    branches: tuple["Body", ...]
    shared: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Aggregate:
    """Folds the first of `terms` over their distinct values."""

    function: str
    result: Var
    terms: tuple[Expression, ...]
    branches: tuple["Body", ...]
    shared: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class AnnotatedDisjunction:
    """The weights of one probabilistic clause. A learnable weight of None has no first value."""

    span: Span
    labels: tuple[str, ...]
    weights: tuple[Expression, ...]
    learnable: tuple[bool, ...]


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
    """`span` is its clause. A `silent` rule is lowering's own, and stays out of proofs."""

    head: Atom
    body: Body
    span: Span
    silent: bool = False


@dataclass(frozen=True)
class Input:
    """A `neural`, `given` or `reasoned` declaration. An axis of None is `int`."""

    name: str
    kind: str
    axes: tuple[Row | None, ...]
    classes: Row | None
    span: Span

    @property
    def arity(self) -> int:
        return len(self.axes) + (self.classes is not None)

    @property
    def predicate(self) -> Predicate:
        """The predicate whose atoms the tensor decides."""
        return Predicate(
            self.name, self.arity, Role.PICK if self.kind == "reasoned" else Role.PLAIN
        )

    @property
    def width(self) -> int:
        return 2 if self.classes is None else len(self.classes)


@dataclass(frozen=True)
class Output:
    predicate: Predicate
    types: tuple[Row, ...] | None
    span: Span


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
class Expectation:
    holds: Predicate
    probability: Number
    tolerance: float
    span: Span


@dataclass(frozen=True)
class Test:
    name: str
    span: Span
    rules: list[Rule]
    input_facts: list[Atom]
    evidence: list[Evidence]
    expectations: list[Expectation]


@dataclass(eq=False)
class Program:
    parsed: Parsed
    types: dict[str, Row] = field(default_factory=dict)
    relations: dict[str, Span] = field(default_factory=dict)
    inputs: dict[str, Input] = field(default_factory=dict)
    facts: dict[str, Predicate] = field(default_factory=dict)
    output: Output | None = None
    definitions: dict[str, dict[int, Span]] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)
    disjunctions: list[AnnotatedDisjunction] = field(default_factory=list)
    queries: list[Query] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    tests: list[Test] = field(default_factory=list)


COMPOSES = Predicate("composes", 3, Role.BUILT_IN)
SIZE = Predicate("size", 3, Role.BUILT_IN)


def variables(expressions: Iterable[Expression]) -> list[str]:
    """Return the variables' names in order of first use."""
    names: list[str] = []
    for expression in expressions:
        if isinstance(expression, Var):
            names.append(expression.name)
        elif isinstance(expression, Call):
            names += variables(expression.args)
    return list(dict.fromkeys(names))


def expressions_of(literal: Literal) -> tuple[Expression, ...]:
    """Return what a literal shows to the body around it."""
    match literal:
        case Atom():
            return literal.args
        case Comparison():
            return literal.left, literal.right
        case Member():
            parts = [(p.low, p.high) if isinstance(p, Range) else p for p in literal.parts]
            return literal.item, *(item for part in parts for item in part)
        case Negation():
            return tuple(map(Var, literal.shared))
        case Aggregate():
            return literal.result, *map(Var, literal.shared)
        case Outcome():
            return *literal.binding, *literal.disjunction.weights


def atoms_of(body: Body, nested: bool = False) -> Iterator[tuple[Atom, bool]]:
    """Yield every atom in a body, and whether it is under a negation or an aggregate."""
    for literal in body:
        if isinstance(literal, Atom):
            yield literal, nested
        elif isinstance(literal, Negation | Aggregate):
            for branch in literal.branches:
                yield from atoms_of(branch, True)


def by_head(rules: Iterable[Rule]) -> dict[Predicate, list[Rule]]:
    grouped: dict[Predicate, list[Rule]] = {}
    for rule in rules:
        grouped.setdefault(rule.head.predicate, []).append(rule)
    return grouped


def used_by(rules: Mapping[Predicate, list[Rule]], predicate: Predicate) -> list[Predicate]:
    bodies = (rule.body for rule in rules.get(predicate, ()))
    return list(dict.fromkeys(atom.predicate for body in bodies for atom, _ in atoms_of(body)))
