"""Decides which predicates are grounded only for the values that they are called with.

Each such predicate has a demand predicate for each of its modes, which guards its rules. These are
magic sets, except that a call into a lower stratum is not rewritten: the grounder adds the demand
and runs that stratum at once. So negation and aggregates always read finished tables.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial

from .._analysis.binding import schedule
from .._analysis.modes import MAX_CALL_DEPTH, Mode, Modes, given_by, mode_of
from .._core import program as core
from .._diagnostics import RulesError

# Every call tries every rule, so a predicate with more than this many is cheaper to ground whole.
_MANY_RULES = 200


@lru_cache(maxsize=1024)
def demand_predicate(predicate: core.Predicate, mode: Mode) -> core.Predicate:
    return core.Predicate(
        f"#{predicate.name}/{predicate.arity}{predicate.role}{mode}", len(mode), core.Role.DEMAND
    )


class Demand:
    """`modes` lists the modes of each predicate that is grounded on demand.

    An open predicate has one for each way that it is called. Any other has at most one: the
    positions that all its calls bind. Unless `is_selective`, only the open ones are on demand.
    """

    def __init__(
        self,
        needs: Modes,
        groups: list[list[core.Predicate]],
        goals: Collection[core.Predicate],
        is_selective: bool,
        only: Mapping[core.Predicate, Mode],
    ) -> None:
        """`only` has, for some predicates, the positions that a mode must keep to."""
        rules = needs.rules
        self.rules, self.needs, self.only = rules, needs, only
        self.stratum = {predicate: n for n, group in enumerate(groups) for predicate in group}
        self.modes: dict[core.Predicate, list[Mode]] = {}
        for goal in filter(self.needs.is_open, goals):
            raise RulesError([self.needs.problem(goal)])
        if not is_selective and not self.needs.doubtful:
            return
        depths = dict.fromkeys(self.stratum, 0)  # of the calls in progress, which use the stack
        self.modes |= {goal: [()] for goal in goals}
        for group in reversed(groups):
            depth = max(map(depths.__getitem__, group))
            self._settle(group, is_selective and depth < MAX_CALL_DEPTH)
            depth = depth + 1 if any(self.modes.get(p) != [()] for p in group) else 0
            for predicate in group:
                for used in core.used_by(rules, predicate):
                    depths[used] = max(depths[used], depth)
        self.modes = {p: modes for p, modes in self.modes.items() if modes != [()] and p in rules}

    def _settle(self, group: list[core.Predicate], is_selective: bool) -> None:
        """Given the calls from above, find those within a stratum, and then those that leave it."""
        inside = set(group)
        closed = [p for p in group if not self.needs.is_open(p)]
        useful = {p: self._useful(p) if is_selective else () for p in closed}
        open_from_above = {p: list(self.modes.get(p, ())) for p in inside.difference(closed)}
        while True:
            self.modes |= {p: list(modes) for p, modes in open_from_above.items()}
            for predicate in filter(self.modes.__contains__, closed):
                self._note(predicate, useful[predicate])
            pending, done = (
                [(p, m) for p in group for m in self.modes.get(p, ())],
                set[tuple[core.Predicate, Mode]](),
            )
            below = []
            while pending:
                if (call := pending.pop()) in done or call[1] not in self.modes[call[0]]:
                    continue
                done.add(call)
                for callee, mode in self._calls(*call):
                    if callee not in inside:
                        below.append((call, callee, mode))
                        continue
                    self._note(callee, mode)
                    if callee in useful:
                        self._note(callee, useful[callee])
                    pending += [(callee, each) for each in self.modes[callee]]
            # A mode that was narrowed on the way may have left calls of open predicates behind.
            stale = any(mode not in self.modes[caller] for caller, mode in done)
            if not (stale and open_from_above):
                break
        for (caller, own), callee, mode in below:
            if own in self.modes[caller]:
                self._note(callee, mode)

    def _note(self, predicate: core.Predicate, mode: Mode) -> None:
        modes = self.modes.setdefault(predicate, [])
        if not self.needs.is_open(predicate) and modes:
            modes[0] = tuple(position for position in modes[0] if position in mode)
        elif mode not in modes:
            modes.append(mode)

    def _useful(self, predicate: core.Predicate) -> Mode:
        """Return the positions at which a value saves every rule some work."""
        rules = self.rules.get(predicate, [])
        kept = set(self.only.get(predicate, range(predicate.arity)))
        for rule in rules if len(rules) <= _MANY_RULES else ():
            looked_up = {
                arg
                for literal in rule.body
                if isinstance(literal, core.Atom | core.Member)
                for arg in (literal.args if isinstance(literal, core.Atom) else [literal.item])
            }
            kept -= {
                position
                for position, arg in enumerate(rule.head.args)
                if isinstance(arg, core.Var | core.Application) and arg not in looked_up
            }
        return tuple(sorted(kept)) if len(rules) <= _MANY_RULES else ()

    def _calls(self, caller: core.Predicate, mode: Mode) -> Iterator[tuple[core.Predicate, Mode]]:
        for rule in self.rules.get(caller, ()):
            for atom, own, _ in self._walk(rule.body, given_by(rule.head, mode), caller):
                yield atom.predicate, own

    def _walk(
        self, body: core.Body, bound: set[str], caller: core.Predicate, goes_inside: bool = True
    ) -> Iterator[tuple[core.Atom, Mode, core.Body]]:
        """Yield each atom in running order, with its mode and the conditions before it.

        A closed predicate that calls its own stratum gets no computed values. It could otherwise
        ask for ever more of them, where grounding it whole would end.
        """
        order, _ = schedule(body, set(bound), None, partial(self._runs, body))
        bound, found = set(bound), set(bound)
        for done, literal in enumerate(body[position] for position in order):
            names = core.variables(core.expressions_of(literal))
            if isinstance(literal, core.Atom):
                callee = literal.predicate
                is_own = self.stratum[callee] == self.stratum[caller]
                known = found if is_own and not self.needs.is_open(callee) else bound
                yield literal, mode_of(literal, known), tuple(body[n] for n in order[:done])
                found.update(names)
            elif goes_inside and isinstance(literal, core.Negation | core.Aggregate):
                for branch in literal.branches:
                    yield from self._walk(branch, set(literal.shared), caller)
            bound.update(names)

    def _runs(self, body: core.Body, position: int, bound: set[str]) -> bool:
        return self.needs.is_callable(body, position, bound)

    def mode_for(self, atom: core.Atom, bound: Mode) -> Mode | None:
        """Return the fullest mode in which a call can be made, or None if there is none."""
        fitting = [m for m in self.modes.get(atom.predicate, [()]) if set(m) <= set(bound)]
        return max(fitting, key=len, default=None)

    def rewritten(
        self, rule: core.Rule, lists_parts: bool
    ) -> Iterator[tuple[core.Rule, core.Rule]]:
        """Yield the rule as it runs in each mode, and the demands that it makes of its stratum.

        Each comes with the rule that the user wrote. With `lists_parts`, a term that is asked for
        is taken apart once, by a rule of its own.
        """
        head = rule.head
        for mode in self.modes.get(head.predicate, [()]):
            guard = _guard(head, mode) if head.predicate in self.modes else ()
            result = head
            if lists_parts and len(guard) > 1:
                result = _as_asked(head, mode, guard)
                parts, guard = _taken_apart_once(rule, guard)
                yield parts, rule
            yield (replace(rule, head=result, body=(*guard, *rule.body)) if guard else rule), rule
            for call in self.calls_of(rule.body, given_by(head, mode), head.predicate):
                if (call.head,) != guard:
                    yield (
                        core.Rule(call.head, _runnable((*guard, *call.body)), rule.span, True),
                        rule,
                    )

    def calls_of(
        self, body: core.Body, given: Iterable[str], caller: core.Predicate
    ) -> Iterator[core.Rule]:
        """Yield the demands that a body makes of its own stratum, each after what precedes it."""
        for atom, bound, before in self._walk(body, set(given), caller, goes_inside=False):
            callee = atom.predicate
            if callee in self.modes and self.stratum[callee] == self.stratum[caller]:
                wanted = self.mode_for(atom, bound) or ()
                args = tuple(atom.args[position] for position in wanted)
                asked = core.Atom(demand_predicate(callee, wanted), args, atom.span)
                yield core.Rule(asked, before, atom.span, silent=True)


def _guard(head: core.Atom, mode: Mode) -> core.Body:
    """Return the conditions by which the head is one that was asked for."""
    args, matches = [head.args[position] for position in mode], list[core.Literal]()
    for place, arg in enumerate(args):
        if isinstance(arg, core.Application):
            args[place] = core.Var(f"asked#{place}")
            matches += _matched(args[place], arg)
    return core.Atom(demand_predicate(head.predicate, mode), tuple(args), head.span), *matches


def _as_asked(head: core.Atom, mode: Mode, guard: core.Body) -> core.Atom:
    """Return the head with the values that were asked for, so that it need not build them again."""
    asked = dict(zip(mode, core.expressions_of(guard[0]), strict=True))
    return replace(head, args=tuple(asked.get(n, arg) for n, arg in enumerate(head.args)))


def _taken_apart_once(rule: core.Rule, guard: core.Body) -> tuple[core.Rule, core.Body]:
    """Return a rule that lists the parts of the terms asked for, and a guard that reads that list.

    A new result for a part then finds its term by an index, where it would have to build it.
    """
    asked, matches = guard[0], _runnable(guard)
    assert isinstance(asked, core.Atom)
    names = core.variables(e for literal in matches for e in core.expressions_of(literal))
    predicate = core.Predicate(f"{asked.predicate.name}#{id(rule)}", len(names), core.Role.DEMAND)
    parts = core.Atom(predicate, tuple(map(core.Var, names)), asked.span)
    tests = (literal for literal in guard if literal not in matches)
    return core.Rule(parts, matches, rule.span, silent=True), (parts, *tests)


def _matched(whole: core.Expression, expression: core.Application) -> list[core.Literal]:
    """Take a pattern apart now, and test its computed parts once their variables are bound."""
    assert isinstance(whole, core.Var)
    tests: list[core.Literal] = []

    def loosened(part: core.Expression) -> core.Expression:
        if core.is_pattern(part):
            return core.Application(part.function, tuple(map(loosened, part.args)))
        if isinstance(part, core.Application):
            tests.append(
                core.Comparison("==", stand_in := core.Var(f"{whole.name}.{len(tests)}"), part)
            )
            return stand_in
        return part

    return [core.Comparison("=", whole, loosened(expression)), *tests]


def _runnable(body: core.Body) -> core.Body:
    """Leave out the tests whose variables only later conditions would bind."""
    _, stuck = schedule(body, set())
    return tuple(literal for position, literal in enumerate(body) if position not in stuck)
