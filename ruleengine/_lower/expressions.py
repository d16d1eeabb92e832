"""Lowers arithmetic, lists and terms, and folds those that are constant."""

from collections.abc import Mapping
from datetime import date

from .._core.functions import Function
from .._core.operations import NAMED_FUNCTIONS, apply, quoting_advice
from .._core.program import (
    COMPOUND,
    CONS,
    LIST,
    PYTHON,
    Application,
    Expression,
    Var,
    is_pattern,
    variables,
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

AGGREGATES = ("count", "sum", "avg", "min", "max")
OF_NAMES = ("min", "max", "lower", "concat")  # the functions that take and give names
_NAMED = [(name, arity) for name, arity in [*FUNCTIONS, *NAMED_FUNCTIONS] if name.isalpha()]
FUNCTION_NAMES = tuple(dict.fromkeys(name for name, _ in _NAMED))


class Scope:
    """The variables of one clause, and where each first appears."""

    def __init__(self, functions: Mapping[str, Function] | None = None) -> None:
        self.places: dict[str, Span] = {}
        self.functions = functions or {}
        self.computed_by: dict[str, str] = {}  # the function around a variable, in an argument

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
                is_boolean = term.spelling in ("true", "false")
                return boolean(term.name == "true") if is_boolean else term.name
            case tree.Compound() if term.name in self.functions:
                _check_arity(term, [self.functions[term.name].arity])
                return Application(PYTHON, (term.name, *map(self.expression, term.args)))
            case tree.Compound() if (term.spelling, len(term.args)) in FUNCTIONS:
                return self._call(term.name, term)
            case tree.Compound() if (term.spelling, len(term.args)) in NAMED_FUNCTIONS:
                return self._named_call(term)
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

    def _named_call(self, term: tree.Compound) -> Expression:
        """Lower a function such as `floor` where a term could stand too."""
        args = tuple(map(self.expression, term.args))
        takes = NAMED_FUNCTIONS[term.spelling, len(args)].takes
        for arg, written in zip(args, term.args, strict=True):
            if isinstance(arg, Var | Application) and not is_pattern(arg):
                continue
            if ("term" if is_pattern(arg) else kind_of(arg)) not in takes:
                cause = f"`{term.name}` is a function of a {takes[0]}, not of {written.span.quote}"
                raise mistake("wrong-type", term.span, f"{cause}; {quoting_advice(term.name)}")
        self.computed_by |= dict.fromkeys(variables(args), term.name)
        return _applied(term.spelling, args, term.span)

    def computed(self, term: tree.Term) -> Expression:
        """Lower a place where a name with arguments is a function."""
        if not isinstance(term, tree.Compound) or not term.args or term.name in self.functions:
            return self.expression(term)
        _check_function(term, self.functions)
        return self._call(term.name, term)

    def ordered(self, term: tree.Term) -> Expression:
        """Lower a number, a date or a name."""
        value = self.computed(term)
        if isinstance(value, tuple | Term) or is_pattern(value):
            raise mistake("wrong-type", term.span, f"expected a number, found {term.span.quote}")
        return value

    def number(self, term: tree.Term) -> Expression:
        """Lower an operand of arithmetic, which may also be a date."""
        value = self.ordered(term)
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

    def _call(self, function: str, term: tree.Term) -> Expression:
        args = tuple(map(self.ordered if function in OF_NAMES else self.number, term.args))
        return _applied(function, args, term.span)


def _applied(function: str, args: tuple[Expression, ...], span: Span) -> Expression:
    if any(isinstance(arg, Var | Application) for arg in args):
        return Application(function, args)
    try:
        value = apply(function, *args)
    except (OverflowError, WrongKindError) as error:
        code, message = arithmetic_problem(error)
        raise mistake(code, span, message) from None
    return Application(function, args) if value is None else value  # grounding drops the instance


def constant(term: tree.Term) -> Value:
    value = Scope().expression(term)
    if value is None or isinstance(value, Var | Application):
        advice = "; a name begins in lower case" if isinstance(value, Var) else ""
        raise mistake(
            "wrong-type", term.span, f"expected a constant, found {term.span.quote}{advice}"
        )
    return value


def _built(function: str, args: tuple[Expression, ...], span: Span) -> Expression:
    """Return a list or a term as a value, or as a pattern if it has variables."""
    if function == CONS and not isinstance(args[-1], Var | Application | tuple):
        raise mistake("wrong-type", span, "what follows `|` is a list, as in `[1 | [2, 3]]`")
    if any(isinstance(arg, Var | Application) for arg in args):
        return Application(function, args)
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
