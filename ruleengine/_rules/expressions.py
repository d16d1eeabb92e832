"""Lowers arithmetic terms, and folds those that are constant."""

from .._diagnostics import did_you_mean, mistake
from .._source import Span
from .._syntax import tree
from .._values import FUNCTIONS, InexactPowerError, Value, arithmetic_problem, exact, show
from .program import Call, Expression, Var

AGGREGATES = ("count", "sum", "min", "max")
_NAMED_FUNCTIONS = {name: arity for name, arity in FUNCTIONS if name.isalpha()}


class Scope:
    """The variables of one clause, and where each first appears."""

    def __init__(self) -> None:
        self.places: dict[str, Span] = {}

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
            case tree.Compound():
                _check_function(term)
                return self._call(term.name, term)
            case tree.Operation() if (term.operator, len(term.args)) in FUNCTIONS:
                return self._call(term.operator, term)
            case tree.Aggregation():
                message = f"an aggregate stands alone, as in `N is {term.name}(X : body)`"
                raise mistake("syntax", term.span, message)
        message = f"expected a name, a number or arithmetic, found {term.span.quote}"
        raise mistake("wrong-type", term.span, message)

    def number(self, term: tree.Term) -> Expression:
        value = self.expression(term)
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


def _check_function(term: tree.Compound) -> None:
    arity = _NAMED_FUNCTIONS.get(term.name)
    if term.name in AGGREGATES and arity != len(term.args):
        message = f"write the aggregate as `N is {term.name}(X : body)`"
        raise mistake("wrong-arity", term.name_span, message)
    if arity is None:
        otherwise = "arguments are names, numbers or arithmetic, so give it a predicate of its own"
        advice = did_you_mean(term.name, _NAMED_FUNCTIONS, otherwise)
        raise mistake(
            "undefined-predicate", term.name_span, f"unknown function `{term.name}`{advice}"
        )
    if arity != len(term.args):
        message = f"`{term.name}` takes {arity} argument{'s' * (arity != 1)}, not {len(term.args)}"
        raise mistake("wrong-arity", term.name_span, message)
