"""Turns a body into a relational plan, which `by_rows` and `by_arrays` both run."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from .._analysis.binding import schedule
from .._analysis.modes import Mode, mode_of
from .._core import program as core
from .._core.operations import BUILT_INS, ORDERINGS, SHIFT
from .._values import FUNCTIONS
from .sizes import Extent

Sizes = Callable[[core.Predicate], Extent]
UNEQUAL = ("\\=", "\\==")
_COMPUTED = {*FUNCTIONS, *BUILT_INS, ("missing", 1)}
_STEPS = (core.Var, int, Fraction)
_MAX_CONDITIONS = 60  # on arrays, where each is a call within the one before
# In a batch: the variable for the sample's number, and the predicate that lists those.
SAMPLE, SAMPLES = core.Var("#sample"), core.Predicate("#samples", 1, core.Role.DEMAND)


class Context(Protocol):
    """What a body's plan depends on besides the body."""

    @property
    def written(self) -> core.Rule:
        """The rule that proofs and errors name."""

    @property
    def is_tentative(self) -> bool:
        """Whether the body only looks ahead, so that a missing value is no error."""

    @property
    def sampled(self) -> Collection[core.Predicate]:
        """In a batch, the predicates that have the sample's number as one more, last, column."""

    def asked(self, atom: core.Atom, bound: set[str]) -> Mode | bool:
        """Return the mode in which to demand an atom before looking it up. Otherwise, say whether
        it can be looked up at all yet."""

    def takes_missing(self, predicate: core.Predicate) -> bool:
        """Tell whether a missing value may stand in a call, where else it matches nothing."""

    def branches(
        self, literal: core.Negation | core.Aggregate, sizes: Sizes | None = None
    ) -> "list[Join]":
        """Return the plans for what is under a negation or an aggregate."""

    def is_from_data(self, divisor: core.Expression) -> bool:
        """Tell whether a 0 there is an error, and does not just drop the instance."""


class Age(Enum):
    """Which of a relation's rows a scan reads in a round of a recursion."""

    ALL, NEW, OLD = range(3)


class Scan(NamedTuple):
    """Joins with a relation on the `known` positions, after demanding it in the mode `request`."""

    literal: core.Atom
    position: int
    known: Mode
    request: Mode | None
    age: Age
    takes_missing: bool


class Filter(NamedTuple):
    literal: core.Comparison
    position: int


class Extend(NamedTuple):
    """Adds a computed column, or one for each free variable of a pattern."""

    literal: core.Comparison
    position: int
    target: core.Expression
    source: core.Expression


class Among(NamedTuple):
    """Lists the members of a set or, if the item has a value, tests it."""

    literal: core.Member
    position: int


class AntiJoin(NamedTuple):
    literal: core.Negation
    position: int


class GroupBy(NamedTuple):
    literal: core.Aggregate
    position: int


class Choose(NamedTuple):
    literal: core.Outcome
    position: int


Operator = Scan | Filter | Extend | Among | AntiJoin | GroupBy | Choose


@dataclass(eq=False)
class Join:
    """Operators in running order. An instance is its `results`, and a literal for each premise."""

    context: Context
    given: tuple[str, ...]
    operators: list[Operator]
    results: Sequence[core.Expression]
    some_new: Sequence[int] = ()  # the positions of atoms of which one must be new
    made: dict[object, Any] = field(default_factory=dict)  # what each way makes of this plan

    @cached_property
    def premises(self) -> list[int]:
        """The positions of the conditions that a ground body has a literal for."""
        return sorted(each.position for each in self.operators if _is_premise(each))

    @cached_property
    def live(self) -> list[set[str]]:
        """For each operator, the variables that are read after it."""
        needed, live = set(core.variables(self.results)), []
        for operator in reversed(self.operators):
            live.append(needed)
            needed = needed.union(core.variables(core.expressions_of(operator.literal)))
        return live[::-1]

    @cached_property
    def is_distinct(self) -> bool:
        """Whether the results and the given values tell every two instances apart."""
        shown = {each.name for each in self.results if isinstance(each, core.Var)}.union(self.given)
        listing = (each.literal for each in self.operators if isinstance(each, Scan | Among))
        return all(shown.issuperset(core.variables(core.expressions_of(x))) for x in listing)


def _is_premise(operator: Operator) -> bool:
    if isinstance(operator, Scan):
        return operator.literal.predicate.role is not core.Role.DEMAND
    return isinstance(operator, AntiJoin | GroupBy | Choose)


def plan_body(
    context: Context,
    body: core.Body,
    results: Sequence[core.Expression],
    given: Sequence[str] = (),
    delta: int | None = None,
    recursive: Sequence[int] = (),
    sizes: Sizes | None = None,
) -> Join:
    """The `delta` atom runs over the newest rows, and `recursive` ones before it skip those.

    With no `delta`, some `recursive` atom must be new. With `sizes`, the atom that promises the
    fewest matches goes first, and otherwise the one that is written first.
    """

    def is_callable(position: int, bound: set[str]) -> bool:
        atom = body[position]
        return not isinstance(atom, core.Atom) or context.asked(atom, bound) is not False

    def matches(atom: core.Atom, bound: set[str]) -> float:
        known = tuple(n for n in mode_of(atom, bound) if n < atom.predicate.arity)
        return sizes(atom.predicate).matches(known) if sizes else 0

    written = len(body)
    # A missing value is an error only where its sum is computed, so then no sum is passed over.
    if sizes and not any(sizes(atom.predicate).may_have_gaps for atom, _ in core.atoms_of(body)):
        body = (*body, *_solved(body))
    order, _ = schedule(body, set(given), delta, is_callable, matches if sizes else None)
    bound, operators = set(given), list[Operator]()

    def list_samples() -> None:
        if SAMPLE.name not in bound:
            atom = core.Atom(SAMPLES, (SAMPLE,), context.written.span)
            operators.append(Scan(atom, len(body), (), None, Age.ALL, takes_missing=True))
            bound.add(SAMPLE.name)

    for position in order:
        if position >= written and bound.issuperset(_variables(body[position])):
            continue
        literal = _with_sample(body[position], context.sampled)
        if isinstance(literal, core.Atom):
            mode = context.asked(literal, bound)
            request = mode if isinstance(mode, tuple) else None
            if request is not None and literal.predicate in context.sampled:
                list_samples()
                request = (*request, literal.predicate.arity)
            is_old = delta is not None and position < delta and position in recursive
            age = Age.NEW if position == delta else Age.OLD if is_old else Age.ALL
            known = () if age is Age.NEW else mode_of(literal, bound)
            takes_missing = context.takes_missing(literal.predicate)
            operators.append(Scan(literal, position, known, request, age, takes_missing))
        else:
            if SAMPLE in core.expressions_of(literal):
                list_samples()
            operators.append(_operator(literal, position, bound))
        bound.update(_variables(literal))
    if SAMPLE in results:
        list_samples()
    return Join(context, tuple(given), operators, results, recursive if delta is None else ())


def _variables(literal: core.Literal) -> list[str]:
    return core.variables(core.expressions_of(literal))


def _solved(body: core.Body) -> Iterator[core.Comparison]:
    """Yield `N is M + K` for each `M is N - K`, so that `N` can be looked up once `M` is known."""
    for test in body:
        if not (isinstance(test, core.Comparison) and test.operator in ("is", "=", "=:=")):
            continue
        for result, sum_ in (test.left, test.right), (test.right, test.left):
            if not isinstance(result, core.Var):
                continue
            match sum_:
                case core.Application("-", (core.Var() as unknown, step)) if type(step) in _STEPS:
                    back = step
                case core.Application(
                    "+",
                    (core.Var() as unknown, int() | Fraction() as step)
                    | (int() | Fraction() as step, core.Var() as unknown),
                ):
                    back = -step
                case _:
                    continue
            shifted = core.Application(SHIFT, (result, back))
            yield replace(test, operator="is", left=unknown, right=shifted)


def _with_sample(literal: core.Literal, sampled: Collection[core.Predicate]) -> core.Literal:
    if not sampled or SAMPLE in core.expressions_of(literal):
        return literal
    if isinstance(literal, core.Negation | core.Aggregate):
        return replace(literal, shared=(*literal.shared, SAMPLE.name))
    if isinstance(literal, core.Atom) and literal.predicate in sampled:
        return replace(literal, args=(*literal.args, SAMPLE))
    return literal


def _operator(literal: core.Literal, position: int, bound: set[str]) -> Operator:
    match literal:
        case core.Comparison(operator, left, right):
            if operator in ORDERINGS or bound.issuperset(core.variables([left, right])):
                return Filter(literal, position)
            if bound.issuperset(core.variables([right])):
                return Extend(literal, position, left, right)
            return Extend(literal, position, right, left)
        case core.Member():
            return Among(literal.as_set(), position)
        case core.Negation():
            return AntiJoin(literal, position)
        case core.Aggregate():
            return GroupBy(literal, position)
    assert isinstance(literal, core.Outcome)
    return Choose(literal, position)


def divisor_of(call: core.Application) -> core.Expression:
    """Return the argument that a 0 makes this call fail at, if there is one."""
    if call.function in ("/", "//", "mod", "**"):
        return call.args[call.function != "**"]
    return None


def suits_arrays(body: core.Body, results: Sequence[core.Expression]) -> bool:
    """Terms, lists, Python functions and choices are left to tuples."""
    calls = core.calls_in([*results, *core.expressions_in(body)])
    is_computable = all((call.function, len(call.args)) in _COMPUTED for call in calls)
    return is_computable and len(body) <= _MAX_CONDITIONS and all(map(_suits_arrays, body))


def _suits_arrays(literal: core.Literal) -> bool:
    match literal:
        case core.Negation() | core.Aggregate():
            return all(suits_arrays(branch, ()) for branch in literal.branches)
        case core.Member(parts=(core.Range(),)):
            return True
        case core.Member():
            is_listed = all(isinstance(part, tuple) for part in literal.as_set().parts)
            return is_listed and not any(
                isinstance(each, core.Var | core.Application)
                for each in core.expressions_of(literal)[1:]
            )
    return not isinstance(literal, core.Outcome)
