"""The syntax tree: statements made of terms, each with its place in the source."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

from .._source import Span
from .._values import Number, Row

QUOTED = "''"


@dataclass(frozen=True, slots=True)
class Numeral:
    """A number or a date."""

    span: Span
    value: Number | date
    args: tuple[()] = ()


@dataclass(frozen=True, slots=True)
class Variable:
    span: Span
    name: str
    args: tuple[()] = ()


@dataclass(frozen=True, slots=True)
class Compound:
    """A name with any arguments: an atom, a constant or a function call.

    `read_as` stands in for the name's spelling, where that decides between a function and a term.
    """

    span: Span
    name: str
    args: tuple["Term", ...]
    name_span: Span
    read_as: str = ""

    @property
    def spelling(self) -> str:
        """In quotes, no name is a function's or a Boolean. Nor is one from a `.pl` file."""
        return QUOTED if self.span.source.is_generated else self.read_as or self.name_span.text


@dataclass(frozen=True, slots=True)
class Operation:
    """An operator with its operands; `,`, `;`, `|`, `{}` and `[]` take any number.

    `[|]` is a list whose last operand is its tail. `:` gives a column a type, `?` makes it
    optional, and `key` makes it a key.
    """

    span: Span
    operator: str
    args: tuple["Term", ...]


@dataclass(frozen=True, slots=True)
class Aggregation:
    """`name(terms : body)`; the body is the last of `args`."""

    span: Span
    name: str
    args: tuple["Term", ...]


Term = Numeral | Variable | Compound | Operation | Aggregation


@dataclass(frozen=True, slots=True)
class Clause:
    span: Span
    head: Term
    body: Term | None


@dataclass(frozen=True, slots=True)
class Equivalence:
    span: Span
    left: Term
    right: Term


@dataclass(frozen=True, slots=True)
class Never:
    span: Span
    body: Term


@dataclass(frozen=True, slots=True)
class ClaimStatement:
    """`assert` or `assume`."""

    span: Span
    keyword: str
    condition: Term
    body: Term | None


@dataclass(frozen=True, slots=True)
class Declaration:
    """A statement that begins with a keyword and a name.

    After `from`, `table` is the file of some `facts`, and `sources` are the columns of an input.
    """

    span: Span
    keyword: str
    name: Compound
    axes: tuple[Term, ...] = ()
    domain: Term | None = None
    arity: int | None = None
    table: str | None = None
    sources: tuple[str, ...] = ()
    is_optional: bool = False


@dataclass(frozen=True, slots=True)
class FactRun:
    """A long run of facts about names and numbers, each as its predicate, row and place."""

    span: Span
    items: list[tuple[str, Row, Span]]


@dataclass(frozen=True, slots=True)
class Import:
    span: Span
    target: str
    target_span: Span


@dataclass(frozen=True, slots=True)
class ExpectStatement:
    span: Span
    claim: Term


@dataclass(frozen=True, slots=True)
class NoRows:
    """`no table.` in a test."""

    span: Span
    table: Compound


TestItem = Clause | ExpectStatement | NoRows


@dataclass(frozen=True, slots=True)
class TestBlock:
    span: Span
    name: str
    items: tuple[TestItem, ...] = ()


@dataclass(frozen=True, slots=True)
class TestEnd:
    span: Span


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A statement with a syntax error. Its words may be what other statements refer to."""

    span: Span


Statement = (
    Clause
    | Equivalence
    | Never
    | ClaimStatement
    | Declaration
    | FactRun
    | Import
    | ExpectStatement
    | NoRows
    | TestBlock
    | TestEnd
    | Unreadable
)


def is_operation(term: Term, operator: str) -> bool:
    return isinstance(term, Operation) and term.operator == operator


def operands(term: Term, operator: str) -> list[Term]:
    """Flatten a run of one operator, through any brackets."""
    if isinstance(term, Operation) and term.operator == operator:
        return [leaf for arg in term.args for leaf in operands(arg, operator)]
    return [term]


class ColumnParts(NamedTuple):
    header: Term
    type: Term | None
    is_optional: bool
    is_key: bool


def column_parts(column: Term) -> ColumnParts:
    is_key = is_operation(column, "key")
    if is_key:
        [column] = operands(column, "key")
    is_optional = is_operation(column, "?")
    if is_optional:
        [column] = operands(column, "?")
    if is_operation(column, ":"):
        return ColumnParts(column.args[0], column.args[1], is_optional, is_key)
    return ColumnParts(column, None, is_optional, is_key)


def terms_of(statement: Statement) -> list[Term]:
    match statement:
        case Clause(head=head, body=body) | ClaimStatement(condition=head, body=body):
            return [head] if body is None else [head, body]
        case Equivalence(left=left, right=right):
            return [left, right]
        case Never(body=term) | ExpectStatement(claim=term):
            return [term]
        case Declaration(name=name, axes=axes, domain=domain):
            return [name, *axes] if domain is None else [name, *axes, domain]
        case TestBlock(items=items):
            return [term for item in items for term in terms_of(item)]
    return []


def as_data(term: Term) -> Term:
    """Read a value as it is printed, where `floor(3)` is a term."""
    if isinstance(term, Numeral | Variable) or not term.args:
        return term
    term = replace(term, args=tuple(map(as_data, term.args)))
    return replace(term, read_as=QUOTED) if isinstance(term, Compound) else term


def walk(terms: list[Term]) -> Iterator[Term]:
    """Yield the terms and everything inside them, in reading order."""
    pending = terms[::-1]
    while pending:
        term = pending.pop()
        yield term
        pending += term.args[::-1]
