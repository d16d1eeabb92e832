"""Turns Lark's reductions into syntax tree nodes."""

import re
import unicodedata
from dataclasses import replace
from datetime import date, datetime
from fractions import Fraction

from lark import Token, Transformer, v_args

from .._diagnostics import mistake
from .._limits import MAX_DIGITS
from .._source import Span
from .._values import ESCAPES, Number, arithmetic_problem, exact, is_variable, plain_date
from . import tree
from .tree import Compound, Declaration, Operation, Term, Variable

_UNESCAPED = {escape: character for character, escape in ESCAPES.items()} | {"''": "'"}
_WORD = re.compile(r"\w+")
_FILE_NAME = re.compile(r"'?([^\s']+\.[a-z]\w*)")
# As in `rules.lark`.
DATE = (
    r"(?:[0-9]{4}-[0-9]{2}-[0-9]{2}|(?:19|20)[0-9]{2}-[0-9]{1,2}-[0-9]{1,2})"
    r"(?:T[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?)?(?![0-9]|\.[0-9])"
)


def date_in(text: str) -> date:
    """Raises ValueError if the calendar has no such date."""
    return plain_date(datetime.fromisoformat(re.sub(r"-([0-9])(?![0-9])", r"-0\1", text)))


@v_args(inline=True)
class Builder(Transformer[Token, tree.Statement]):
    """One method for each name in `rules.lark`. `statement` is the text being parsed."""

    statement: Span
    _bracketed: dict[Span, Span]  # a term's span, and that span with the brackets around it

    def begin(self, statement: Span) -> None:
        self.statement, self._bracketed = statement, {}

    def _covering(self, first: Span, last: Span) -> Span:
        """An operation includes the brackets of its operands, so that it can be quoted."""
        return self._bracketed.get(first, first).through(self._bracketed.get(last, last))

    def _run_of(self, operator: str, terms: tuple[Term, ...]) -> Term:
        return Operation(self._covering(terms[0].span, terms[-1].span), operator, terms)

    def _span(self, token: Token) -> Span:
        start = self.statement.start + (token.start_pos or 0)
        return Span(self.statement.source, start, start + len(token))

    def _value(self, token: Token) -> Number:
        digits, _, exponent = token.lower().partition("e")
        try:
            if len(digits) > MAX_DIGITS + 1 or len(exponent) > 5:
                raise OverflowError
            return exact(int(token) if token.isdigit() else Fraction(token))
        except OverflowError as error:
            code, message = arithmetic_problem(error)
            raise mistake(code, self._span(token), message) from None

    def _require(self, token: Token, text: str) -> None:
        if token != text:
            raise mistake("syntax", self._span(token), f"expected `{text}`, found `{token}`")

    def number(self, token: Token) -> Term:
        return tree.Numeral(self._span(token), self._value(token))

    def date(self, token: Token) -> Term:
        try:
            return tree.Numeral(self._span(token), date_in(token))
        except ValueError:
            advice = "write year-month-day or, to subtract, put spaces around each `-`"
            raise mistake("syntax", self._span(token), f"`{token}` is no date; {advice}") from None

    def name(self, token: Token) -> Term:
        span, text = self._span(token), unicodedata.normalize("NFC", token.value)
        if token.type == "QUOTED":
            text = re.sub(r"\\.|''", lambda found: _UNESCAPED.get(found[0], found[0]), text[1:-1])
        elif is_variable(text):
            return Variable(span, text)
        return Compound(span, text, (), span)

    def arguments(self, *terms: Term) -> tuple[Term, ...]:
        return terms

    axes = columns = sources = items = arguments

    def column(
        self, key: Token | None, header: Term, domain: Term | None, optional: Token | None
    ) -> Term:
        column = header if domain is None else self._run_of(":", (header, domain))
        if optional:
            column = Operation(column.span.through(self._span(optional)), "?", (column,))
        if key:
            column = Operation(self._span(key).through(column.span), "key", (column,))
        return column

    def list_of(
        self, opening: Token, items: tuple[Term, ...], tail: Term | None, closing: Token
    ) -> Term:
        span = self._span(opening).through(self._span(closing))
        if tail and not items:
            raise mistake("syntax", span, "a list needs a member before `|`, as in `[H | T]`")
        return Operation(span, "[|]", (*items, tail)) if tail else Operation(span, "[]", items)

    def compound(self, name: Term, args: tuple[Term, ...], close: Token) -> Term:
        return Compound(name.span.through(self._span(close)), _named(name).name, args, name.span)

    def plain_atom(self, token: Token) -> Term:
        whole = self._span(token)
        source, terms = whole.source, list[Term]()
        for found in _WORD.finditer(source.text, whole.start, whole.end):
            span, text = Span(source, *found.span()), found[0]
            if text.isdigit():
                terms.append(tree.Numeral(span, int(text)))
            else:
                terms.append(
                    Variable(span, text) if is_variable(text) else Compound(span, text, (), span)
                )
        return Compound(whole, terms[0].span.text, tuple(terms[1:]), terms[0].span)

    def aggregation(self, name: Term, args: tuple[Term, ...], body: Term, close: Token) -> Term:
        span = name.span.through(self._span(close))
        return tree.Aggregation(span, _named(name).name, (*args, body))

    def brackets(self, opening: Token, inside: Term, close: Token) -> Term:
        self._bracketed[inside.span] = self._span(opening).through(self._span(close))
        return inside

    def binary(self, left: Term, operator: Token, right: Term) -> Term:
        return Operation(self._covering(left.span, right.span), operator.value, (left, right))

    def unary(self, operator: Token, operand: Term) -> Term:
        return Operation(
            self._covering(self._span(operator), operand.span), operator.value, (operand,)
        )

    def negation(self, operator: Token, operand: Term) -> Term:
        return Operation(self._covering(self._span(operator), operand.span), "\\+", (operand,))

    def body(self, *terms: Term) -> Term:
        return self._run_of(";", terms)

    def conjunction(self, *terms: Term) -> Term:
        return self._run_of(",", terms)

    def domain(self, *terms: Term) -> Term:
        return self._run_of("|", terms)

    def members(self, opening: Token, *rest: Term | Token) -> Term:
        closing = rest[-1]
        assert isinstance(closing, Token)
        terms = tuple(term for term in rest if not isinstance(term, Token))
        return Operation(self._span(opening).through(self._span(closing)), "{}", terms)

    def fact(self, head: Term) -> tree.Statement:
        return tree.Clause(self.statement, head, None)

    def rule(self, head: Term, body: Term) -> tree.Statement:
        return tree.Clause(self.statement, head, body)

    def equivalence(self, left: Term, right: Term) -> tree.Statement:
        return tree.Equivalence(self.statement, left, right)

    def never(self, body: Term) -> tree.Statement:
        return tree.Never(self.statement, body)

    def claim(self, keyword: Token, condition: Term, body: Term | None) -> tree.Statement:
        return tree.ClaimStatement(self.statement, keyword.value, condition, body)

    def derived(
        self, name: Term, axes: tuple[Term, ...], value: Term | None, optional: Token | None
    ) -> tree.Statement:
        return Declaration(
            self.statement, "derived", _named(name), axes, value, is_optional=optional is not None
        )

    def named_type(self, name: Term, equals: Token, domain: Term) -> tree.Statement:
        self._require(equals, "=")
        return Declaration(self.statement, "type", _named(name), domain=domain)

    def relations(self, name: Term, equals: Token, domain: Term) -> tree.Statement:
        self._require(equals, "=")
        return Declaration(self.statement, "relations", _named(name), domain=domain)

    def input(
        self,
        kind: Token,
        name: Term,
        axes: tuple[Term, ...],
        classes: Term | None,
        optional: Token | None,
        sources: tuple[Compound | Variable, ...],
    ) -> tree.Statement:
        return Declaration(
            self.statement,
            kind.value,
            _named(name),
            axes,
            classes,
            sources=tuple(column.name for column in sources),
            is_optional=optional is not None,
        )

    def signature(
        self, keyword: Token, name: Term, slash: Token, arity: Token, origin: Token | Term | None
    ) -> tree.Statement:
        self._require(slash, "/")
        if not arity.isdigit() or len(arity) > 3:
            message = "expected the number of arguments here, such as `/2`"
            raise mistake("syntax", self._span(arity), message)
        declared = Declaration(self.statement, keyword.value, _named(name), arity=int(arity))
        return self._with_origin(declared, origin)

    def typed_signature(
        self, keyword: Token, name: Term, axes: tuple[Term, ...], origin: Token | Term | None
    ) -> tree.Statement:
        if keyword == "function" or not axes:
            message = f"give the number of arguments, as in `{keyword} {name.span.text}/1.`"
            raise mistake("syntax", name.span, message)
        for column in axes:
            axis = tree.column_parts(column).header
            if keyword != "facts" and axis is not column:
                message = "an output lists its types alone, as in `output answer(kin).`"
                raise mistake("syntax", column.span, message)
            if keyword == "facts" and (axis.args or not isinstance(axis, Compound | Variable)):
                message = (
                    f"expected a column's header, such as `'first name'`, not {axis.span.quote}"
                )
                raise mistake("syntax", axis.span, message)
        declared = Declaration(self.statement, keyword.value, _named(name), axes)
        return self._with_origin(declared, origin)

    def _with_origin(self, declared: Declaration, origin: Token | Term | None) -> Declaration:
        """After `from`, a file stands in double quotes, and a column of questions does not."""
        if origin is None:
            return declared
        if declared.keyword != "facts":
            span = self._span(origin) if isinstance(origin, Token) else origin.span
            raise mistake("syntax", span, "only `facts` are read `from` a file or a column")
        if isinstance(origin, Token):
            return replace(declared, table=origin.value[1:-1])
        assert isinstance(origin, Compound | Variable)
        # Without its quotes, `people.csv.` would be a column and the fact `csv`.
        if file := _FILE_NAME.match(origin.span.source.text, origin.span.start):
            message = f'a file stands in double quotes, as in `from "{file[1]}"`'
            raise mistake("syntax", origin.span, message)
        return replace(declared, sources=(origin.name,))

    def import_file(self, target: Token) -> tree.Statement:
        return tree.Import(self.statement, target.value[1:-1], self._span(target))

    def test_opening(self, name: Token, brace: Token) -> tree.Statement:
        return tree.TestBlock(self.statement, name.value[1:-1])

    def expectation(self, claim: Term) -> tree.Statement:
        return tree.ExpectStatement(self.statement, claim)

    def no_rows(self, table: Term) -> tree.Statement:
        return tree.NoRows(self.statement, _named(table))

    def test_closing(self, brace: Token) -> tree.Statement:
        return tree.TestEnd(self.statement)


def _named(term: Term) -> Compound:
    if isinstance(term, Compound):
        return term
    text = term.span.text
    lowered = text.lstrip("_")[:1].lower() + text.lstrip("_")[1:] or "name"
    message = f"`{text}` reads as a variable, but a name is needed; write `{lowered}` or `'{text}'`"
    raise mistake("syntax", term.span, message)
