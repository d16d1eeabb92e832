"""Works out which arguments a predicate needs from its callers.

A mode is the set of positions that have a value in a call. A predicate is open if it cannot run
with none, as `insert(X, [], [X]).` cannot. So is one that builds ever deeper terms, wherever all
its callers can give it the term.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial

from .._core import program as core
from .._diagnostics import Diagnostic, RulesError, diagnose, mistake
from .binding import schedule, unbound
from .dependencies import Rules, dependencies
from .growth import Growth, growing_groups
from .memo import once_per_program

Mode = tuple[int, ...]
MAX_CALL_DEPTH, _MAX_TRIES = 60, 100_000


def mode_of(atom: core.Atom, bound: set[str]) -> Mode:
    return tuple(
        position
        for position, arg in enumerate(atom.args)
        if not isinstance(arg, core.Var) or arg.name in bound
    )


def given_by(head: core.Atom, mode: Mode) -> set[str]:
    return {name for position in mode for name in core.matched_variables(head.args[position])}


class Modes:
    def __init__(
        self, rules: Rules, groups: Iterable[list[core.Predicate]], growth: Growth | None = None
    ) -> None:
        """`groups` are the predicates' strongly connected components, callees first."""
        self.rules, self.depth, self.tries = rules, 0, 0
        self.growth = growth or {}
        self._known: dict[tuple[core.Predicate, Mode], bool] = {}
        self.doubtful: set[core.Predicate] = set()  # those with a rule that is open, or calls one
        for group in groups:
            own = [rule for predicate in group for rule in rules.get(predicate, ())]
            used = (atom.predicate for rule in own for atom, _ in core.atoms_of(rule.body))
            has_needs = any(rule.if_open or rule in self.growth for rule in own)
            if has_needs or (self.doubtful and self.doubtful & set(used)):
                self.doubtful.update(group)
                self.doubtful -= {predicate for predicate in group if self.runs(predicate, ())}

    def is_open(self, predicate: core.Predicate) -> bool:
        return predicate in self.doubtful

    def runs(self, predicate: core.Predicate, mode: Mode) -> bool:
        """A recursive call is taken to run. If that proves wrong, what followed is forgotten."""
        if predicate not in self.doubtful:
            return True
        if (key := (predicate, mode)) not in self._known:
            rules, before = self.rules[predicate], len(self._known)
            self.depth, self.tries = self.depth + 1, self.tries + 1
            if self.depth > MAX_CALL_DEPTH or self.tries > _MAX_TRIES:
                cause = (
                    f"calls that leave variables to their callers nest over {MAX_CALL_DEPTH} deep"
                )
                raise mistake("too-large", rules[0].span, f"{cause}, or in too many ways")
            self._known[key] = True
            if not all(self._rule_runs(rule, mode) for rule in rules):
                for later in [k for k, runs in list(self._known.items())[before:] if runs]:
                    del self._known[later]
                self._known[key] = False
            self.depth -= 1
        return self._known[key]

    def _rule_runs(self, rule: core.Rule, mode: Mode) -> bool:
        if rule in self.growth and self.growth[rule].isdisjoint(mode):
            return False
        return self._is_safe(rule.body, given_by(rule.head, mode), rule.head.args)

    def is_callable(self, body: core.Body, position: int, bound: set[str]) -> bool:
        atom = body[position]
        return not isinstance(atom, core.Atom) or self.runs(atom.predicate, mode_of(atom, bound))

    def _is_safe(
        self, body: core.Body, bound: set[str], results: Iterable[core.Expression]
    ) -> bool:
        _, stuck = schedule(body, bound, None, partial(self.is_callable, body))
        inner = (self._is_safe(*each) for each in _nested(body))
        return not stuck and bound.issuperset(core.variables(results)) and all(inner)

    def problem(self, predicate: core.Predicate, mode: Mode = ()) -> Diagnostic:
        """Follow a call that cannot run down to a variable that stays without a value."""
        calls: list[core.Atom] = []
        pending, seen = [(predicate, mode, calls)], {(predicate, mode)}
        for predicate, mode, calls in pending:
            for rule in self.rules[predicate]:
                bound = given_by(rule.head, mode)
                if self._is_safe(rule.body, set(bound), rule.head.args):
                    continue
                for name in unbound(rule.body, rule.head.args, bound):
                    return _with_calls(
                        rule.if_open.get(name) or next(iter(rule.if_open.values())), calls
                    )
                for atom, own in self._stuck(rule.body, bound):
                    if (atom.predicate, own) not in seen:
                        seen.add((atom.predicate, own))
                        pending.append((atom.predicate, own, [*calls, atom]))
        span = calls[-1].span if calls else self.rules[predicate][0].head.span
        return diagnose("unbound-variable", span, f"nothing gives all of {span.quote} a value")

    def _stuck(self, body: core.Body, bound: set[str]) -> Iterator[tuple[core.Atom, Mode]]:
        for position in schedule(body, bound, None, partial(self.is_callable, body))[1]:
            if isinstance(atom := body[position], core.Atom):
                yield atom, mode_of(atom, bound)
        for branch, shared, _ in _nested(body):
            yield from self._stuck(branch, shared)


def following_terms(
    rules: Rules, groups: list[list[core.Predicate]], goals: Collection[core.Predicate]
) -> Modes:
    """Return the modes in which each growing recursion waits for its term, if the goals give one.

    Any other is grounded whole, which ends if the rules bound it.
    """
    modes = Modes(rules, groups)
    closed = [goal for goal in goals if not modes.is_open(goal)]
    for growth in growing_groups(rules, groups):
        try:
            stricter = Modes(rules, groups, {**modes.growth, **growth})
        except RulesError:  # its calls would nest too deep
            continue
        if not any(map(stricter.is_open, closed)):
            modes = stricter
    return modes


def _nested(body: core.Body) -> Iterator[tuple[core.Body, set[str], tuple[core.Expression, ...]]]:
    for literal in body:
        if isinstance(literal, core.Negation | core.Aggregate):
            terms = literal.terms if isinstance(literal, core.Aggregate) else ()
            yield from ((branch, set(literal.shared), terms) for branch in literal.branches)


def _with_calls(problem: Diagnostic, calls: list[core.Atom]) -> Diagnostic:
    written = [call for call in calls if call.predicate.role is core.Role.PLAIN][-3:]
    related = tuple((call.span, "this call leaves it open") for call in reversed(written))
    where = f"; the call {written[-1].span.quote} gives it none either" if written else ""
    return replace(problem, message=problem.message + where, _related=related)


def open_calls(
    program: core.Program, rules: Rules, groups: list[list[core.Predicate]]
) -> list[Diagnostic]:
    """Report the calls that leave a variable open, whatever their own callers give them."""
    try:
        modes = Modes(rules, groups)
        asked: list[tuple[core.Predicate, Mode]] = [(o.predicate, ()) for o in program.outputs]
        asked += [(predicate, tuple(range(predicate.arity))) for predicate in rules]
        asked += [(query.rows, ()) for query in program.queries]
        return [modes.problem(*call) for call in asked if not modes.runs(*call)]
    except RulesError as error:
        return error.diagnostics


@once_per_program
def open_predicates(program: core.Program) -> set[core.Predicate]:
    goals = [query.rows for query in program.queries] + [each.broken for each in program.evidence]
    goals += [output.predicate for output in program.outputs]
    return following_terms(program.by_head, dependencies(program).groups, goals).doubtful


def stray_variables(program: core.Program) -> Iterator[Diagnostic]:
    """Where nothing calls a rule, a head variable that it never uses is most likely a slip."""
    candidates = [rule for rule in program.rules if rule.if_open]
    rules = [*program.rules, *(rule for test in program.tests for rule in test.rules)]
    called = {
        atom.predicate
        for rule in (rules if candidates else ())
        for atom, _ in core.atoms_of(rule.body)
    }
    called |= {query.predicate for query in program.queries}
    called |= {output.predicate for output in program.outputs}
    for rule in (rule for rule in candidates if rule.head.predicate not in called):
        others = [e for literal in rule.body for e in core.expressions_of(literal)]
        others += [arg for arg in rule.head.args if isinstance(arg, core.Application)]
        for name, problem in rule.if_open.items():
            is_alone = rule.head.args.count(core.Var(name)) == 1
            if is_alone and name[0] != "_" and name not in core.variables(others):
                yield problem
