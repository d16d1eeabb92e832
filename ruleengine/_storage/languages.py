"""Gives rules that an earlier release stored the meaning that they had there.

Release 0.2 wrote language 1, and release 0.3 language 2. Their statements are changed after
parsing, so that proofs still quote the text, and the names of weights still follow from it.
"""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from .._core.operations import BUILT_INS, NAMED_FUNCTIONS, BuiltIn, apply
from .._diagnostics import Error
from .._syntax import tree
from .._syntax.builder import DATE
from .._syntax.parser import COMMENT
from .._values import Boolean, Term, Value, bounded, from_python, kind_of
from .own_terms import FUNCTIONS_OF_LANGUAGE_2, is_own_term

LANGUAGE = 3
Statement = TypeVar("Statement", bound=tree.Statement)

_TOKEN = re.compile(
    rf"""{COMMENT}|'(?:[^'\\\n]|\\.)*'|"[^"\n]*"|(?P<date>{DATE})"""
    r"|(?P<claim>assert|assume)(?P<gap>\s+)\(|\w+"
)
_ORDERINGS = ("<", "=<", ">", ">=")
_AROUND_ATOMS = (",", ";", "\\+")
_ANY_KIND = ("number", "name", "boolean", "date", "term")


def upgraded_text(text: str, language: int) -> str:
    """Respell what today's grammar would read as something else."""

    def respelt(token: re.Match[str]) -> str:
        if token["claim"]:  # `assert (a)` was an atom
            return f"{token['claim']}({token['gap']}"
        # In language 1, `2024-03-15` was arithmetic.
        return token[0].replace("-", " - ") if token["date"] and language == 1 else token[0]

    return _TOKEN.sub(respelt, text) if re.search(rf"{DATE}|assert|assume", text) else text


@dataclass
class Upgrade:
    """Changes the statements of one language to today's.

    Attributes:
        own_terms: The names of built-in functions that the program was taken to use for terms.
        builds_terms: Whether some name that would now compute was made a term's.
        may_differ: Whether a Boolean or an ordering was changed, which matters for some values.
    """

    language: int
    own_terms: Collection[str]
    builds_terms: bool = False
    may_differ: bool = False

    def statement(self, old: Statement) -> Statement:
        new: Any = old
        match new:
            case tree.Clause():
                new = replace(new, head=self._condition(new.head))
                new = replace(new, body=new.body and self._condition(new.body))
            case tree.Equivalence():
                new = replace(new, left=self._condition(new.left), right=self._condition(new.right))
            case tree.Never():
                new = replace(new, body=self._condition(new.body))
            case tree.ExpectStatement():
                new = replace(new, claim=self._condition(new.claim))
            case tree.TestBlock():
                new = replace(new, items=tuple(map(self.statement, new.items)))
            case tree.Declaration():
                # No function of language 2 computed in a type.
                constant = partial(self._term, in_a_type=True)
                domain = new.domain and constant(new.domain)
                new = replace(new, axes=tuple(map(constant, new.axes)), domain=domain)
            case tree.FactRun() if self.language == 1:
                items = [(name, tuple(map(_as_name, row)), span) for name, row, span in new.items]
                new = replace(new, items=items)
        return new  # type: ignore[no-any-return]

    def _condition(self, term: tree.Term) -> tree.Term:
        """Take an atom or a comparison, or several. An atom's own name is never a function's."""
        match term:
            case tree.Operation(operator="::", args=(weight, atom)):
                return replace(term, args=(self._term(weight), self._condition(atom)))
            case tree.Operation() if term.operator in _AROUND_ATOMS:
                return replace(term, args=tuple(map(self._condition, term.args)))
            case tree.Compound(name="query" | "evidence"):
                return replace(term, args=tuple(map(self._condition, term.args)))
            case tree.Operation() if term.operator in _ORDERINGS:
                return replace(term, args=tuple(map(self._ordered, term.args)))
            case tree.Compound() | tree.Operation():
                return replace(term, args=tuple(map(self._term, term.args)))
        return term

    def _term(self, term: tree.Term, in_a_type: bool = False) -> tree.Term:
        inner = partial(self._term, in_a_type=in_a_type)
        match term:
            case tree.Compound(args=()):
                is_name = self.language == 1 and term.name in ("true", "false")
                self.may_differ |= is_name
                return replace(term, read_as=tree.QUOTED) if is_name else term
            case tree.Compound(name="abs" | "min" | "max"):  # these computed in quotes too
                args = map(inner if term.name == "abs" else self._ordered, term.args)
                return replace(term, args=tuple(args), read_as=term.name)
            case tree.Compound():
                read_as = self._reading(term, in_a_type)
                return replace(term, args=tuple(map(inner, term.args)), read_as=read_as)
            case tree.Aggregation(args=(first, *others, body)):
                first = self._ordered(first) if term.name in ("min", "max") else inner(first)
                return replace(term, args=(first, *map(inner, others), self._condition(body)))
            case tree.Operation():
                return replace(term, args=tuple(map(inner, term.args)))
        return term

    def _reading(self, term: tree.Compound, in_a_type: bool) -> str:
        """Return what a name with arguments stands for outside arithmetic."""
        name, arity = term.name, len(term.args)
        if (name, arity) not in FUNCTIONS_OF_LANGUAGE_2 or term.name_span.text != name:
            return tree.QUOTED
        if self.language == 1 or in_a_type or is_own_term(name, arity, self.own_terms):
            self.builds_terms = True
            return tree.QUOTED
        return _or_term(name)

    def _ordered(self, operand: tree.Term) -> tree.Term:
        """In language 1 only numbers had an order, and `+X` drops an instance with a name."""
        operand = self._term(operand)
        if self.language > 1 or not isinstance(operand, tree.Variable | tree.Compound):
            return operand
        self.may_differ = True
        return tree.Operation(operand.span, "+", (operand,))


def _as_name(value: Value) -> Value:
    return str.__str__(value) if type(value) is Boolean else value


def _or_term(name: str) -> str:
    """Name a function that no text can call."""
    return f"{name}?"


def _computed_or_built(name: str, *args: Any) -> Any:
    """In language 2, `day(X)` in an argument was a term unless `X` was what the function takes."""
    if all(kind_of(arg) in NAMED_FUNCTIONS[name, len(args)].takes for arg in args):
        return apply(name, *args)
    return Term(name, bounded(args))


_COMPUTED_OR_BUILT = {
    (_or_term(name), arity): BuiltIn(partial(_computed_or_built, name), _ANY_KIND, (*gives, "term"))
    for (name, arity), (_, _, gives) in NAMED_FUNCTIONS.items()
    if (name, arity) in FUNCTIONS_OF_LANGUAGE_2
}
NAMED_FUNCTIONS.update(_COMPUTED_OR_BUILT)
BUILT_INS.update(_COMPUTED_OR_BUILT)


@dataclass(frozen=True)
class TrueAsOne:
    """A Python function as language 1 read it."""

    code: Callable[..., object]

    def __call__(self, *args: object) -> object:
        result = self.code(*args)
        with suppress(Error, ValueError):  # the caller reports what is no value
            if type(value := from_python(result)) is Boolean:
                return int(value == "true")
        return result
