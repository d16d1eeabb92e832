"""Runs one rule on an unknown input: each way to meet its body, and the condition for that."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, Protocol

from ..._analysis.binding import schedule
from ..._core import program as core
from ..._core.functions import Function
from ..._core.operations import NUMBER, ORDERINGS, QUANTITY
from ..._values import Missing, Term, splits
from . import arithmetic, operations
from .aggregates import aggregated
from .budget import Budget
from .formulas import Truth, all_of, any_of, both, negated
from .members import Members, members_of
from .operations import DROPPED, Computed, UnsupportedError, in_each_case
from .relations import Caveats, Guarded, SymbolicRelation
from .values import Symbolic, SymbolicRow, cases_of, equal, is_known, kind, same

# So many members of a range with an unknown end are tried.
_MOST_OPEN_MEMBERS = 32
_MOST_MEMBERS = 100_000


class Surroundings(Protocol):
    """What a rule needs of the rest of its program."""

    budget: Budget
    functions: dict[str, Function]

    def is_open(self, predicate: core.Predicate) -> bool: ...

    def is_callable(self, body: core.Body, position: int, bound: set[str]) -> bool: ...

    def rows(
        self, predicate: core.Predicate, given: dict[int, Symbolic], is_nested: bool
    ) -> SymbolicRelation: ...

    def chooses(
        self, outcome: core.Outcome, binding: SymbolicRow, weights: SymbolicRow
    ) -> Truth: ...

    def loosened(self, aggregate: core.Aggregate, shared: SymbolicRow) -> Computed | None: ...


class Instance(NamedTuple):
    """The values of the variables so far, and the condition under which the body got this far."""

    values: dict[str, Symbolic]
    condition: Truth = True

    def given(self, condition: Truth) -> "Instance":
        return Instance(self.values, both(self.condition, condition))

    def bound(self, name: str, value: Symbolic) -> "Instance":
        return Instance({**self.values, name: value}, self.condition)

    def knows(self, expression: core.Expression) -> bool:
        return all(name in self.values for name in core.variables([expression]))


class BodyRun:
    """One use of a rule, or of the inside of a negation or an aggregate. It gathers `caveats`."""

    def __init__(self, around: Surroundings, caveats: Caveats, is_nested: bool = False) -> None:
        self.around, self.caveats, self.is_nested = around, caveats, is_nested
        self._nested: dict[tuple[int, SymbolicRow], tuple[Computed, Caveats]] = {}
        self._failures: list[Instance] = []  # where the current condition raises an error

    def derived(self, rule: core.Rule, asked: Mapping[int, Symbolic]) -> list[Guarded]:
        """Return the rows of the head. Only those with the `asked` values need be among them."""
        starts = [Instance({})]
        for position, value in asked.items():
            pattern = rule.head.args[position]
            starts = [new for old in starts for new in self._match(pattern, value, old, True)]
        return self.results(rule.body, rule.head.args, starts)

    def results(
        self, body: core.Body, terms: Iterable[core.Expression], starts: list[Instance]
    ) -> list[Guarded]:
        found = []
        for instance in self._instances(body, starts):
            try:
                row, instance = self._values(terms, instance)
                found.append((row, instance.condition))
            except UnsupportedError as error:
                self.caveats.doubt(str(error), instance.condition)
        self._note_failures(())
        return [each for each in found if each[1] is not False]

    def _instances(
        self, body: core.Body, instances: list[Instance], is_remainder: bool = False
    ) -> list[Instance]:
        if not instances or not body:
            return instances
        is_callable = partial(self.around.is_callable, body)
        order, stuck = schedule(body, set(instances[0].values), None, is_callable)
        if stuck and not is_remainder:
            raise UnsupportedError("a call that leaves a variable open")
        for done, position in enumerate(order, 1):
            earlier, instances = instances, []
            for instance in earlier:
                self.around.budget.step()
                try:
                    met = self._meet(body[position], instance)
                    instances += [each for each in met if each.condition is not False]
                except UnsupportedError as error:
                    self.caveats.doubt(str(error), instance.condition)
            if self._failures and not is_remainder:
                self._note_failures(tuple(body[later] for later in order[done:]))
        return instances

    def _note_failures(self, rest: core.Body) -> None:
        """The engine raises an error only if the rest of the body can hold."""
        failures, self._failures = self._failures, []
        rest = tuple(literal for literal in rest if not isinstance(literal, core.Outcome))
        for failure in failures:
            met = BodyRun(self.around, Caveats(), self.is_nested)._instances(rest, [failure], True)
            self.caveats.error(any_of(instance.condition for instance in met))

    def _after(self, result: Computed, instance: Instance) -> Instance:
        if result.fails is not False:
            self._failures.append(instance.given(result.fails))
        return instance.given(result.holds)

    def _values(
        self, expressions: Iterable[core.Expression], instance: Instance
    ) -> tuple[SymbolicRow, Instance]:
        values = []
        for expression in expressions:
            if isinstance(expression, core.Application):
                args, instance = self._values(expression.args, instance)
                result = DROPPED if instance.condition is False else self._call(expression, args)
                instance = self._after(result, instance)
                values.append(result.value)
            elif isinstance(expression, core.Var):
                if expression.name not in instance.values:
                    raise UnsupportedError("a call that leaves a variable open")
                values.append(instance.values[expression.name])
            else:
                values.append(expression)
        return tuple(values), instance

    def _call(self, call: core.Application, args: SymbolicRow) -> Computed:
        match call.function:
            case core.PYTHON:
                return operations.called(self.around.functions[args[0]], list(args[1:]))
            case core.LIST:
                return Computed(args)
            case core.COMPOUND:
                return Computed(Term(args[0], args[1:]))
            case core.CONS:
                return in_each_case(_joined, (args[:-1], args[-1]))
            case core.JOINED:
                return in_each_case(_joined, args)
            case core.LENGTH:
                return in_each_case(_length, args)
        return operations.applied(call.function, list(args))

    def _meet(self, literal: core.Literal, instance: Instance) -> Iterable[Instance]:
        match literal:
            case core.Atom():
                return self._look_up(literal, instance)
            case core.Comparison():
                return self._compare(literal, instance)
            case core.Member():
                return self._member(literal, instance)
            case core.Outcome():
                binding, instance = self._values(literal.binding, instance)
                computed = literal.disjunction.computed_weights.values()
                weights, instance = self._values(computed, instance)
                if instance.condition is False:
                    return []
                return [instance.given(self.around.chooses(literal, binding, weights))]
        shared = tuple(instance.values[name] for name in literal.shared)
        if (key := (id(literal), shared)) not in self._nested:
            self._nested[key] = self._inside(literal, shared)
        result, caveats = self._nested[key]
        self.caveats.include(caveats, instance.condition)
        instance = self._after(result, instance)
        if isinstance(literal, core.Negation) or instance.condition is False:
            return [instance]
        return self._match(literal.result, result.value, instance)

    def _inside(
        self, literal: core.Negation | core.Aggregate, shared: SymbolicRow
    ) -> tuple[Computed, Caveats]:
        run = BodyRun(self.around, Caveats(), is_nested=True)
        if isinstance(literal, core.Aggregate) and (loose := self.around.loosened(literal, shared)):
            return loose, run.caveats
        start = Instance(dict(zip(literal.shared, shared, strict=True)))
        terms = literal.terms if isinstance(literal, core.Aggregate) else ()
        found = SymbolicRelation(
            each for branch in literal.branches for each in run.results(branch, terms, [start])
        )
        if isinstance(literal, core.Negation):
            return Computed(holds=negated(found.has_a_row)), run.caveats
        return aggregated(literal.function, found, self.around.budget), run.caveats

    def _look_up(self, atom: core.Atom, instance: Instance) -> Iterator[Instance]:
        given = {
            position: instance.values[arg.name] if isinstance(arg, core.Var) else arg
            for position, arg in enumerate(atom.args)
            if not isinstance(arg, core.Var) or arg.name in instance.values
        }
        relation = self.around.rows(atom.predicate, given, self.is_nested)
        self.caveats.include(relation.caveats, instance.condition)
        # A predicate that takes values from its caller gives back the very ones that it got.
        passed = given if self.around.is_open(atom.predicate) else {}
        for row, condition in relation.candidates(given):
            values, conditions = dict(instance.values), [instance.condition, condition]
            for position, (arg, value) in enumerate(zip(atom.args, row, strict=True)):
                if isinstance(arg, core.Var) and arg.name not in values:
                    values[arg.name] = value
                    continue
                own = values[arg.name] if isinstance(arg, core.Var) else arg
                conditions.append((same if position in passed else equal)(own, value))
                if conditions[-1] is False:
                    break
                if isinstance(arg, core.Var) and is_known(value):
                    values[arg.name] = value  # later lookups can then use an index
            else:
                yield Instance(values, all_of(conditions))

    def _compare(self, test: core.Comparison, instance: Instance) -> Iterable[Instance]:
        if test.operator in ORDERINGS:
            (left, right), instance = self._values((test.left, test.right), instance)
            if instance.condition is False:
                return []
            is_strict = isinstance(test.left, str) or isinstance(test.right, str)
            result = operations.compared(test.operator, is_strict, left, right)
            return [self._after(result, instance)]
        pattern, source = test.left, test.right
        if not instance.knows(source):
            pattern, source = source, pattern
        elif test.operator == "is" and isinstance(source, core.Var):
            source = core.Application(QUANTITY, (source,))
        (value,), instance = self._values((source,), instance)
        if instance.condition is False:
            return []
        if test.operator in ("\\=", "\\=="):
            (other,), instance = self._values((pattern,), instance)
            return [instance.given(negated(equal(value, other)))]
        return self._match(pattern, value, instance)

    def _match(
        self, pattern: core.Expression, value: Symbolic, instance: Instance, is_head: bool = False
    ) -> Iterator[Instance]:
        """Bind the pattern's free variables, and test the rest. A head's caller does that test."""
        if isinstance(pattern, core.Var) and pattern.name not in instance.values:
            yield instance.bound(pattern.name, value)
        elif core.is_pattern(pattern) and (is_head or not instance.knows(pattern)):
            for condition, plain in cases_of(value):
                for parts in _taken_apart(pattern, plain):
                    found = [instance.given(condition)]
                    for arg, part in zip(pattern.args, parts, strict=True):
                        found = [
                            new for old in found for new in self._match(arg, part, old, is_head)
                        ]
                    yield from (each for each in found if each.condition is not False)
        elif is_head and isinstance(pattern, core.Application):
            yield instance
        else:
            (own,), instance = self._values((pattern,), instance)
            instance = instance.given(equal(own, value))
            if instance.condition is not False:
                yield instance

    def _member(self, member: core.Member, instance: Instance) -> Iterator[Instance]:
        listed: list[tuple[Truth, Symbolic]] = []
        ranges: list[SymbolicRow] = []
        types: list[Members] = []
        for part in member.parts:
            if isinstance(part, core.Range):
                ends = [core.Application(NUMBER, (end,)) for end in (part.low, part.high)]
                values, instance = self._values(ends, instance)
                ranges.append(values)
            elif isinstance(part, core.Elements):
                (whole,), instance = self._values((part.of,), instance)
                lists = [case for case in cases_of(whole) if type(case[1]) is tuple]
                instance = instance.given(any_of(condition for condition, _ in lists))
                listed += [(condition, item) for condition, items in lists for item in items]
            elif members := members_of(part):
                types.append(members)
            else:
                values, instance = self._values(part, instance)
                listed += [(True, item) for item in values]
        if instance.condition is False:
            return
        if isinstance(member.item, core.Var) and member.item.name not in instance.values:
            listed += [(True, item) for members in types for item in members.values]
            for low, high in ranges:
                listed += self._listed_range(low, high, instance)
            for condition, item in listed:
                yield instance.given(condition).bound(member.item.name, item)
            return
        (item,), instance = self._values((member.item,), instance)
        ways = [both(condition, equal(item, other)) for condition, other in listed]
        ways += [members.includes(item) for members in types]
        for condition, plain in cases_of(item) if ranges else ():
            if isinstance(plain, Missing):
                is_refused = not plain.is_optional and condition
                instance = self._after(Computed(None, negated(condition), is_refused), instance)
            elif kind(plain) == "number":
                is_inside = any_of(arithmetic.within(low, plain, high) for low, high in ranges)
                ways.append(all_of((condition, arithmetic.has_no_fraction(plain), is_inside)))
        yield instance.given(any_of(ways))

    def _listed_range(
        self, low: arithmetic.Numeric, high: arithmetic.Numeric, instance: Instance
    ) -> list[tuple[Truth, Symbolic]]:
        least, most = arithmetic.bounds(low)[0], arithmetic.bounds(high)[1]
        if most - least <= _MOST_MEMBERS:
            members = range(math.ceil(least), math.floor(most) + 1)
            return [(arithmetic.within(low, each, high), each) for each in members]
        first = arithmetic.times(-1, arithmetic.floor(arithmetic.times(-1, low)))
        *tried, next_one = (arithmetic.plus(first, n) for n in range(_MOST_OPEN_MEMBERS + 1))
        is_longer = both(instance.condition, arithmetic.at_most(next_one, high))
        self.caveats.doubt(f"a range that may have over {_MOST_OPEN_MEMBERS} members", is_longer)
        return [(arithmetic.at_most(each, high), each) for each in tried]


def _joined(first: Symbolic, rest: Symbolic) -> Computed:
    return Computed(first + rest) if type(first) is tuple and type(rest) is tuple else DROPPED


def _length(items: Symbolic) -> Computed:
    return Computed(len(items)) if type(items) is tuple else DROPPED


def _taken_apart(pattern: core.Application, value: Symbolic) -> list[SymbolicRow]:
    """Return each way to give the pattern's arguments the parts of a value."""
    count = len(pattern.args)
    if pattern.function == core.COMPOUND:
        fits = type(value) is Term and len(value.arguments) == count - 1
        return [(value.name, *value.arguments)] if fits else []
    if type(value) is not tuple:
        return []
    if pattern.function == core.JOINED:
        return list(splits(value))
    if pattern.function == core.CONS:
        return [(*value[: count - 1], value[count - 1 :])] if len(value) >= count - 1 else []
    return [value] if len(value) == count else []
