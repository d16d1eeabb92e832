"""Rewrites the rules so that one ground program serves any values of their `given` numbers.

A number is replaced by a term that names it, and arithmetic on it builds a larger term. Each
comparison then asks the hidden input TESTS whether its term holds. That is sound only for an input
whose numbers reach nothing but comparisons, so the others are found first, and stay plain facts.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from .._analysis.binding import bound_by
from .._analysis.dependencies import Dependencies
from .._core import program as core
from .._core.hidden import ALWAYS, SPANS, owner_of
from .._core.operations import ORDERINGS
from .._values import FALSE_VALUE, FUNCTIONS

# The name of such a term is MARK, and then a function, an operator or one of these words.
MARK = "#"
NUMBER, DEFINED, MISSING, PRESENT = "number", "defined", "missing", "present"
EQUAL, UNEQUAL = "==", "\\=="
_EQUALITIES = {"=": EQUAL, "==": EQUAL, "\\=": UNEQUAL, "\\==": UNEQUAL}
_ARITHMETIC = {*FUNCTIONS, ("round", 1), ("round", 2), ("floor", 1)}
# With real numbers, the comparisons ask this in place of TESTS. See `rules_for_reals`.
HOLDS = core.Predicate("#holds", 1, core.Role.BODY)

Sources = frozenset[str]  # the inputs that a value may be computed from
Variables = dict[str, Sources]
_NONE = Sources()


class HiddenComparisons(NamedTuple):
    names: Sources  # the inputs whose numbers reach only comparisons
    program: core.Program  # with their rules rewritten
    carriers: dict[core.Predicate, dict[int, Sources]]  # the arguments that hold such terms


class _EscapeError(Exception):
    """Some numbers reach more than a comparison."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources


def compared_numbers(
    program: core.Program, reached: Collection[core.Predicate], goals: Collection[core.Predicate]
) -> HiddenComparisons:
    names = Sources(name for name, declared in program.inputs.items() if declared.is_number)
    rules = [rule for rule in program.rules if rule.head.predicate in reached]
    counting = _counting(rules) if names else set()
    while names:
        rewriter = _Rewriter(program, names, counting)
        try:
            rewritten = rewriter.settled(rules)
            for goal in goals:
                _refuse(_NONE.union(*rewriter.carriers.get(goal, {}).values()))
        except _EscapeError as escape:
            names -= escape.sources
        else:
            return HiddenComparisons(names, replace(program, rules=rewritten), rewriter.carriers)
    return HiddenComparisons(names, program, {})


def rules_for_reals(program: core.Program, scored: Collection[str]) -> list[core.Rule]:
    """Return the rules by which a test holds: as TESTS says, or in a class of a hidden input."""
    tests, spans = program.inputs[core.TESTS], program.inputs[SPANS].predicate
    test, row, condition, span = core.Var("Test"), core.Var("Row"), core.Var("If"), tests.span
    bodies: list[core.Body] = [(core.Atom(tests.predicate, (test,), span),)]
    for name in sorted(filter(lambda name: owner_of(name) is not None, scored)):
        classes = program.inputs[name].predicate
        args = tuple(core.Var(f"A{position}") for position in range(classes.arity))
        matched = core.Comparison("=", row, core.Application(core.LIST, args), span)
        within = matched, core.Atom(classes, args, span)
        is_met = core.Atom(tests.predicate, (condition,), span)
        bodies.append((core.Atom(spans, (test, row, ALWAYS), span), *within))
        bodies.append((core.Atom(spans, (test, row, condition), span), *within, is_met))
    return [core.Rule(core.Atom(HOLDS, (test,), span), body, span, silent=True) for body in bodies]


def _counting(rules: list[core.Rule]) -> set[core.Rule]:
    """Return the recursive rules that compute a value for their head, from no table's index."""
    graph, found = Dependencies(core.by_head(rules)), set()
    for group in graph.groups:
        for rule in graph.rules_of(group):
            atoms = [literal for literal in rule.body if isinstance(literal, core.Atom)]
            listed = {arg for atom in atoms if atom.predicate not in group for arg in atom.args}
            copied = {arg for atom in atoms for arg in atom.args}
            computed = [arg for arg in rule.head.args if arg not in copied]
            counters = {arg for atom in atoms if atom.predicate in group for arg in atom.args}
            if counters and core.variables(computed) and counters.isdisjoint(listed):
                found.add(rule)
    return found


def _refuse(sources: Sources) -> None:
    if sources:
        raise _EscapeError(sources)


def _sources(expressions: Iterable[core.Expression], variables: Variables) -> Sources:
    return _NONE.union(*(variables.get(name, _NONE) for name in core.variables(expressions)))


def _marked(name: str, *args: core.Expression) -> core.Application:
    return core.Application(core.COMPOUND, (MARK + name, *args))


def _as_term(expression: core.Expression, variables: Variables) -> core.Expression:
    """Turn arithmetic on the numbers into the building of a term."""
    sources = _sources([expression], variables)
    if not (sources and isinstance(expression, core.Application)):
        return expression
    if (expression.function, len(expression.args)) not in _ARITHMETIC:
        raise _EscapeError(sources)
    return _marked(expression.function, *(_as_term(arg, variables) for arg in expression.args))


class _Rewriter:
    def __init__(self, program: core.Program, names: Sources, counting: set[core.Rule]) -> None:
        self.counting = counting
        inputs = [program.inputs[name] for name in names]
        self.carriers = {each.predicate: {each.arity - 1: Sources([each.name])} for each in inputs}
        has_reals = any(each.is_real for each in inputs)
        self.tests = HOLDS if has_reals else program.inputs[core.TESTS].predicate
        self.has_grown, self.count = False, 0
        self.rule: core.Rule

    def settled(self, rules: list[core.Rule]) -> list[core.Rule]:
        """Rewrite until no more arguments turn out to carry the numbers."""
        while True:
            self.has_grown = False
            rewritten = list(map(self._rule, rules))
            if not self.has_grown:
                return rewritten

    def _rule(self, rule: core.Rule) -> core.Rule:
        self.rule = rule
        body, variables = self._body(rule.body, {}, rule.if_open)
        if not variables and body == rule.body:
            return rule
        if rule in self.counting:
            # Only the numbers' values may end this recursion.
            _refuse(_NONE.union(*variables.values()))
        args = [_as_term(arg, variables) for arg in rule.head.args]
        for position, arg in enumerate(rule.head.args):
            if not (sources := _sources([arg], variables)):
                continue
            known = self.carriers.setdefault(rule.head.predicate, {})
            self.has_grown |= not sources <= known.get(position, _NONE)
            known[position] = known.get(position, _NONE) | sources
            if isinstance(arg, core.Application):
                body += self._test(DEFINED, args[position])
        return replace(rule, head=replace(rule.head, args=tuple(args)), body=body)

    def _body(
        self, body: core.Body, outer: Variables, given: Collection[str]
    ) -> tuple[core.Body, Variables]:
        """Return the new body, and the variables that carry numbers. `given` have a value."""
        variables, definitions = self._carrying(body, outer, given)
        rewritten: list[core.Literal] = []
        for position, literal in enumerate(body):
            sources = _sources(core.expressions_of(literal), variables)
            if isinstance(literal, core.Atom):
                rewritten += self._atom(literal)
            elif isinstance(literal, core.Negation | core.Aggregate):
                rewritten.append(self._nested(literal, variables))
            elif position in definitions:
                rewritten += self._definition(*definitions[position], variables)
            elif sources and isinstance(literal, core.Comparison):
                rewritten += self._comparison(literal, variables)
            else:
                if isinstance(literal, core.Outcome):
                    sources = _sources(literal.disjunction.computed_weights.values(), variables)
                _refuse(sources)
                rewritten.append(literal)
        return tuple(rewritten), variables

    def _carrying(
        self, body: core.Body, outer: Variables, given: Collection[str]
    ) -> tuple[Variables, dict[int, tuple[core.Var, core.Expression]]]:
        """Return the variables that carry numbers and, by position, the conditions that set one."""
        variables, bound = dict(outer), list(given)
        for literal in body:
            if isinstance(literal, core.Atom):
                for position, arg in enumerate(literal.args):
                    if isinstance(arg, core.Var):
                        bound.append(arg.name)
                        if sources := self.carriers.get(literal.predicate, {}).get(position):
                            variables[arg.name] = variables.get(arg.name, _NONE) | sources
        for name, sources in variables.items():
            # A join would compare two terms, where it must compare their values.
            if bound.count(name) > 1:
                raise _EscapeError(sources)
        # What has a value without the numbers can only be compared with them.
        plain = tuple(x for x in body if not _sources(core.expressions_of(x), variables))
        bound += bound_by(plain, [name for name in bound if name not in variables])
        definitions: dict[int, tuple[core.Var, core.Expression]] = {}
        while found := _next_definition(body, variables, bound):
            position, target, value = found
            variables[target.name] = _sources([value], variables)
            bound.append(target.name)
            definitions[position] = target, value
        return variables, definitions

    def _atom(self, atom: core.Atom) -> core.Body:
        args, tests = list(atom.args), list[core.Literal]()
        for position in self.carriers.get(atom.predicate, ()):
            if not isinstance(stated := args[position], core.Var):
                args[position] = self._fresh()
                tests += self._test(EQUAL, args[position], stated)
        return (replace(atom, args=tuple(args)), *tests) if tests else (atom,)

    def _nested(self, literal: core.Negation | core.Aggregate, outer: Variables) -> core.Literal:
        shared, branches = {n: outer[n] for n in literal.shared if n in outer}, []
        for branch in literal.branches:
            rewritten, variables = self._body(branch, shared, literal.shared)
            branches.append(rewritten)
            if isinstance(literal, core.Aggregate):
                _refuse(_sources(literal.terms, variables) | _sources([literal.result], outer))
        return replace(literal, branches=tuple(branches))

    def _definition(
        self, target: core.Var, value: core.Expression, variables: Variables
    ) -> core.Body:
        """Arithmetic may fail, as a division by 0 does, and that drops the instance."""
        binding = core.Comparison("=", target, _as_term(value, variables), self.rule.span)
        return (
            (binding, *self._test(DEFINED, target))
            if isinstance(value, core.Application)
            else (binding,)
        )

    def _comparison(self, test: core.Comparison, variables: Variables) -> core.Body:
        left, right = test.left, test.right
        if isinstance(left, core.Application) and left.function == "missing":
            name = PRESENT if right == FALSE_VALUE else MISSING
            return self._test(name, _as_term(left.args[0], variables))
        is_matched = test.operator == "=" and (core.is_pattern(left) or core.is_pattern(right))
        if test.operator == "is" or is_matched:
            _refuse(_sources([left, right], variables))
        name = test.operator if test.operator in ORDERINGS else _EQUALITIES[test.operator]
        return self._test(name, _as_term(left, variables), _as_term(right, variables))

    def _test(self, name: str, *operands: core.Expression) -> core.Body:
        term, span = self._fresh(), self.rule.span
        built = core.Comparison("=", term, _marked(name, *operands), span)
        return built, core.Atom(self.tests, (term,), span)

    def _fresh(self) -> core.Var:
        self.count += 1
        return core.Var(f"test#{self.count}")


def _next_definition(
    body: core.Body, variables: Variables, bound: Collection[str]
) -> tuple[int, core.Var, core.Expression] | None:
    """Find a condition that computes a new variable from some that carry numbers."""
    for position, literal in enumerate(body):
        if not isinstance(literal, core.Comparison) or literal.operator not in ("is", "="):
            continue
        sides = [(literal.left, literal.right), (literal.right, literal.left)]
        for target, value in sides if literal.operator == "=" else sides[:1]:
            if not isinstance(target, core.Var) or target.name in bound:
                continue
            if _sources([value], variables):
                if literal.operator == "is" and isinstance(value, core.Var):
                    value = core.Application("+", (value,))  # unlike `=`, it needs a number
                return position, target, value
    return None
