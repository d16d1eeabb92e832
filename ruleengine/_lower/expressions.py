"""Lowers arithmetic, lists and terms, and folds those that are constant."""

from collections.abc import Collection, Mapping
from datetime import date

from .._core.functions import Function
from .._core.operations import NAMED_FUNCTIONS, apply
from .._core.program import (
    CALL_OR_TERM,
    COMPOUND,
    CONS,
    LIST,
    PYTHON,
    Call,
    Expression,
    Var,
    is_pattern,
)
from .._diagnostics import did_you_mean, mistake
from .._source import Span
from .._syntax import tree
from .._values import (
    FUNCTIONS,
    Row,
    Term,
    Value,
    WrongKindError,
    arithmetic_problem,
    boolean,
    bounded,
    kind_of,
    show,
)
from .own_terms import is_own_term

AGGREGATES = ("count", "sum", "avg", "min", "max")
OF_NAMES = ("min", "max", "lower", "concat")  # the functions that take and give names
_NAMED = [(name, arity) for name, arity in [*FUNCTIONS, *NAMED_FUNCTIONS] if name.isalpha()]
FUNCTION_NAMES = tuple(dict.fromkeys(name for name, _ in _NAMED))


class Scope:
    """The variables of one clause, and where each first appears.

    Outside arithmetic, a built-in function that is among `own_terms` builds a term.
    """

    def __init__(
        self,
        functions: Mapping[str, Function] | None = None,
        own_terms: Collection[str] = FUNCTION_NAMES,
    ) -> None:
        self.own_terms = own_terms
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
                is_boolean = (
                    term.span.text in ("true", "false") and term.span.source.has_typed_values
                )
                return boolean(term.name == "true") if is_boolean else term.name
            case tree.Compound() if term.name in self.functions:
                _check_arity(term, [self.functions[term.name].arity])
                return Call(PYTHON, (term.name, *map(self.expression, term.args)))
            case tree.Compound() if (term.name, len(term.args)) in FUNCTIONS and _is_computed(term):
                return self._call(term.name, term)
            case tree.Compound() if self._may_compute(term):
                return self._call_or_term(term)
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

    def _may_compute(self, term: tree.Compound) -> bool:
        return _is_built_in(term) and not is_own_term(term.name, len(term.args), self.own_terms)

    def _call_or_term(self, term: tree.Compound) -> Expression:
        args = tuple(map(self.expression, term.args))
        takes = NAMED_FUNCTIONS[term.name, len(args)].takes
        if any(not isinstance(arg, Var | Call) and kind_of(arg) not in takes for arg in args):
            return _built(COMPOUND, (term.name, *args), term.span)
        return Call(CALL_OR_TERM, (term.name, *args))

    def computed(self, term: tree.Term) -> Expression:
        """Lower a place where a name with arguments is a function."""
        if not isinstance(term, tree.Compound) or not term.args or term.name in self.functions:
            return self.expression(term)
        _check_function(term, self.functions)
        return self._call(term.name, term)

    def ordered(self, term: tree.Term) -> Expression:
        """Lower a number, a date or a name. In language 1, only numbers had an order."""
        if not term.span.source.has_typed_values:
            value = self.number(term)
            return Call("+", (value,)) if isinstance(value, Var | Call) else value
        return self._flat(term)

    def number(self, term: tree.Term) -> Expression:
        """Lower an operand of arithmetic, which may also be a date."""
        value = self._flat(term)
        if isinstance(value, str):
            variable = value[:1].upper() + value[1:]
            advice = f"; for a variable write `{variable}`" if variable.isidentifier() else ""
            message = f"`{show(value)}` is a name, but a number is needed here{advice}"
            raise mistake("wrong-type", term.span, message)
        return value

    def bound(self, term: tree.Term) -> Expression:
        """Lower an end of a range."""
        if isinstance(value := self.number(term), date):
            message = "a range runs between numbers; compare dates with `=<`"
            raise mistake("wrong-type", term.span, message)
        return value

    def _flat(self, term: tree.Term) -> Expression:
        value = self.computed(term)
        if isinstance(value, tuple | Term) or is_pattern(value):
            raise mistake("wrong-type", term.span, f"expected a number, found {term.span.quote}")
        return value

    def _call(self, function: str, term: tree.Term) -> Expression:
        args = tuple(map(self.ordered if function in OF_NAMES else self.number, term.args))
        if any(isinstance(arg, Var | Call) for arg in args):
            return Call(function, args)
        try:
            value = apply(function, *args)
        except (OverflowError, WrongKindError) as error:
            code, message = arithmetic_problem(error)
            raise mistake(code, term.span, message) from None
        return Call(function, args) if value is None else value  # grounding drops the instance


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
    return term.name in FUNCTION_NAMES and not term.span.source.is_generated


def _is_built_in(term: tree.Compound) -> bool:
    """In quotes, the name of a function such as `round` is a term's."""
    is_plain = term.name_span.text == term.name and term.span.source.has_typed_values
    return is_plain and (term.name, len(term.args)) in NAMED_FUNCTIONS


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
    arities = [arity for name, arity in _NAMED if name == term.name]
    if term.name in AGGREGATES and len(term.args) not in arities:
        message = f"write the aggregate as `N is {term.name}(X : body)`"
        raise mistake("wrong-arity", term.name_span, message)
    if not arities:
        otherwise = f"declare one of Python's with `function {show(term.name)}/{len(term.args)}.`"
        advice = did_you_mean(term.name, [*FUNCTION_NAMES, *declared], otherwise)
        raise mistake(
            "undefined-predicate", term.name_span, f"unknown function `{term.name}`{advice}"
        )
    _check_arity(term, arities)


def _check_arity(term: tree.Compound, arities: list[int]) -> None:
    if len(term.args) not in arities:
        counts = "1 argument" if arities == [1] else f"{' or '.join(map(str, arities))} arguments"
        message = f"`{term.name}` takes {counts}, not {len(term.args)}"
        raise mistake("wrong-arity", term.name_span, message)
