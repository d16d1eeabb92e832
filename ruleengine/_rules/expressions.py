"""Lowers arithmetic, lists and terms, and folds those that are constant."""

from collections.abc import Mapping

from .._diagnostics import did_you_mean, mistake
from .._source import Span
from .._syntax import tree
from .._values import (
    FUNCTIONS,
    InexactPowerError,
    Row,
    Term,
    Value,
    arithmetic_problem,
    bounded,
    exact,
    show,
)
from .functions import Function
from .program import COMPOUND, CONS, LIST, PYTHON, Call, Expression, Var, is_pattern

AGGREGATES = ("count", "sum", "min", "max")
_NAMED_FUNCTIONS = {name: arity for name, arity in FUNCTIONS if name.isalpha()}


class Scope:
    """The variables of one clause, and where each first appears."""

    def __init__(self, functions: Mapping[str, Function] | None = None) -> None:
        self.places: dict[str, Span] = {}
        self.functions = functions or {}

    def fresh(self, span: Span) -> Var:
        # No written variable can hold a `#`.
        name = f"_#{len(self.places)}"
        self.places[name] = span
        return Var(name)

    def expression(self, term: tree.Term) -> Expression:
        match term:
            case tree.Numeral():
                return term.value
            case tree.Variable(name="_"):
                return self.fresh(term.span)
            case tree.Variable():
                self.places.setdefault(term.name, term.span)
                return Var(term.name)
            case tree.Compound(args=()):
                return term.name
            case tree.Compound() if term.name in self.functions:
                _check_arity(term, self.functions[term.name].arity)
                return Call(PYTHON, (term.name, *map(self.expression, term.args)))
            case tree.Compound() if (term.name, len(term.args)) in FUNCTIONS and _is_computed(term):
                return self._call(term.name, term)
            case tree.Compound():
                return _built(COMPOUND, (term.name, *map(self.expression, term.args)), term.span)
            case tree.Operation(operator="[]" | "[|]"):
                return _built(term.operator, tuple(map(self.expression, term.args)), term.span)
            case tree.Operation() if (term.operator, len(term.args)) in FUNCTIONS:
                return self._call(term.operator, term)
            case tree.Aggregation():
                message = f"an aggregate stands alone, as in `N is {term.name}(X : body)`"
                raise mistake("syntax", term.span, message)
        message = f"expected a name, a number, a list or arithmetic, found {term.span.quote}"
        raise mistake("wrong-type", term.span, message)

    def number(self, term: tree.Term) -> Expression:
        if isinstance(term, tree.Compound) and term.args and term.name not in self.functions:
            _check_function(term, self.functions)
        value = self.expression(term)
        if isinstance(value, tuple | Term) or is_pattern(value):
            raise mistake("wrong-type", term.span, f"expected a number, found {term.span.quote}")
        if isinstance(value, str):
            variable = value[:1].upper() + value[1:]
            advice = f"; for a variable write `{variable}`" if variable.isidentifier() else ""
            message = f"`{show(value)}` is a name, but a number is needed here{advice}"
            raise mistake("wrong-type", term.span, message)
        return value

    def _call(self, function: str, term: tree.Term) -> Expression:
        args = tuple(map(self.number, term.args))
        if any(isinstance(arg, Var | Call) for arg in args):
            return Call(function, args)
        try:
            return exact(FUNCTIONS[function, len(args)](*args))
        except ZeroDivisionError:
            return Call(function, args)  # grounding drops the instance
        except (OverflowError, InexactPowerError) as error:
            code, message = arithmetic_problem(error)
            raise mistake(code, term.span, message) from None


def constant(term: tree.Term) -> Value:
    value = Scope().expression(term)
    if value is None or isinstance(value, Var | Call):
        advice = "; a name begins in lower case" if isinstance(value, Var) else ""
        raise mistake(
            "wrong-type", term.span, f"expected a constant, found {term.span.quote}{advice}"
        )
    return value


def _is_computed(term: tree.Compound) -> bool:
    """In rules generated from a `.pl` file, `max(1, 2)` is the term that ProbLog left alone."""
    return term.name in _NAMED_FUNCTIONS and not term.span.source.is_generated


def _built(function: str, args: tuple[Expression, ...], span: Span) -> Expression:
    """Return a list or a term as a value, or as a pattern if it has variables."""
    if function == CONS and not isinstance(args[-1], Var | Call | tuple):
        raise mistake("wrong-type", span, "what follows `|` is a list, as in `[1 | [2, 3]]`")
    if any(isinstance(arg, Var | Call) for arg in args):
        return Call(function, args)
    values: Row = args  # type: ignore[assignment]
    try:
        if function == COMPOUND:
            return Term(str(values[0]), bounded(values[1:]))
        return bounded(values if function == LIST else (*values[:-1], *values[-1]))  # type: ignore[misc]
    except OverflowError as error:
        code, message = arithmetic_problem(error)
        raise mistake(code, span, message) from None


def _check_function(term: tree.Compound, declared: Mapping[str, Function]) -> None:
    arity = _NAMED_FUNCTIONS.get(term.name)
    if term.name in AGGREGATES and arity != len(term.args):
        message = f"write the aggregate as `N is {term.name}(X : body)`"
        raise mistake("wrong-arity", term.name_span, message)
    if arity is None:
        otherwise = f"declare one of Python's with `function {show(term.name)}/{len(term.args)}.`"
        advice = did_you_mean(term.name, [*_NAMED_FUNCTIONS, *declared], otherwise)
        raise mistake(
            "undefined-predicate", term.name_span, f"unknown function `{term.name}`{advice}"
        )
    _check_arity(term, arity)


def _check_arity(term: tree.Compound, arity: int) -> None:
    if arity != len(term.args):
        message = f"`{term.name}` takes {arity} argument{'s' * (arity != 1)}, not {len(term.args)}"
        raise mistake("wrong-arity", term.name_span, message)
