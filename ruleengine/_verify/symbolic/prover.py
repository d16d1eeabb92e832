"""Asks Z3 whether formulas can hold, and for which values."""

import threading
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import count
from typing import Any

from ..._values import exact
from .budget import Budget, UndecidedError
from .formulas import Sort, Truth, Unknown, any_of, identical, parts_of
from .script import Script

Assignment = dict[Unknown, Any]
# Effort is in Z3's own count of its steps, which no other load on the machine changes.
_FIRST_EFFORT = 1_500_000
_SMALL_EFFORT = 300_000
_MOST_EFFORT = 2**32 - 1
_GOALS_AT_ONCE = 100
_DIGITS_OF_A_ROOT = 12
_local = threading.local()


class _SolverRun:
    """One solver, which has read a script. Z3 is imported here, since most commands need none."""

    def __init__(self, script: Script, budget: Budget, seed: int = 0, is_relaxed: bool = False):
        import z3

        if not hasattr(_local, "context"):
            _local.context = z3.Context()
        self.z3, self.script, self.budget = z3, script, budget
        known, *self.roots = z3.parse_smt2_string(script.text(is_relaxed), ctx=_local.context)
        self.solver = z3.SimpleSolver(ctx=_local.context)
        self.solver.set(random_seed=seed, ctrl_c=False)
        self.solver.add(known, self.roots[0])

    def allow(self, effort: int) -> None:
        """The timeout is for the few of Z3's methods that do not count their steps."""
        milliseconds = max(1, int(min(self.budget.left, 1e6) * 1000))
        self.solver.set(rlimit=min(effort, _MOST_EFFORT), timeout=milliseconds)

    def check(self, *assumed: Any) -> bool | None:
        verdict = self.solver.check(*assumed)
        return None if verdict == self.z3.unknown else bool(verdict == self.z3.sat)

    def preferred(self) -> Assignment:
        """Return values for the first root that meet as many later ones as they can, in order."""
        model = self.solver.model()
        for wish in self.roots[1:]:
            if not self.z3.is_true(model.eval(wish, model_completion=True)):
                self.allow(_SMALL_EFFORT)
                if self.budget.left <= 0 or not self.check(wish):
                    continue
                model = self.solver.model()
            self.solver.add(wish)
        values = {unknown: self._value(model, unknown) for unknown in self.script.unknowns}
        if self.script.has_strings:
            return values
        codes = {unknown: code for unknown, code in values.items() if unknown.sort is Sort.NAME}
        return values | self.script.spelt(codes)

    def _value(self, model: Any, unknown: Unknown) -> Any:
        z3, is_string = self.z3, unknown.sort is Sort.NAME and self.script.has_strings
        declare = {Sort.BOOLEAN: z3.Bool, Sort.REAL: z3.Real}.get(unknown.sort, z3.Int)
        constant = (z3.String if is_string else declare)(self.script.symbols[unknown], model.ctx)
        value = model.eval(constant, model_completion=True)
        if unknown.sort is Sort.BOOLEAN:
            return z3.is_true(value)
        if is_string:
            length = model.eval(z3.Length(value)).as_long()
            codes = (model.eval(z3.StrToCode(value.at(place))) for place in range(length))
            return "".join(chr(code.as_long()) for code in codes)
        if z3.is_algebraic_value(value):
            value = value.approx(_DIGITS_OF_A_ROOT)
        return exact(Fraction(value.as_string()))


def _settled(script: Script, budget: Budget) -> _SolverRun | None:
    """Return a solver that has values for the first root, if there are any.

    Solving times are erratic, so it starts afresh with another seed and twice the effort.
    """
    may_relax = script.has_hard_parts
    for seed in count():
        for is_relaxed in (True, False) if may_relax else (False,):
            budget.check()
            attempt = _SolverRun(script, budget, seed, is_relaxed)
            attempt.allow(_FIRST_EFFORT << seed)
            holds = attempt.check()
            if holds is False or (holds and not is_relaxed):
                return attempt if holds else None
            may_relax = may_relax and not holds
        if _FIRST_EFFORT << seed > _MOST_EFFORT:
            break
    raise UndecidedError("the solver gave up on its arithmetic")


def can_hold(goal: Truth, budget: Budget) -> bool:
    """Raises `UndecidedError` past the budget."""
    return goal if isinstance(goal, bool) else _settled(Script([goal]), budget) is not None


def satisfying(goal: Truth, wishes: Sequence[Truth], budget: Budget) -> Assignment | None:
    """Return values for which the goal holds, and each wish that earlier ones leave room for."""
    if goal is False:
        return None
    wishes = [*_real_lower_cases(goal), *wishes]
    attempt = _settled(Script([goal, *(w for w in wishes if not isinstance(w, bool))]), budget)
    return attempt.preferred() if attempt else None


def _real_lower_cases(goal: Truth) -> Iterator[Truth]:
    """Wish each argument of `lower` to be one whose result the solver knows."""
    parts = parts_of([goal])
    names = {arg: None for part in parts for arg in part.args if isinstance(arg, str)}
    for part in (part for part in parts if part.operator == "lower"):
        spellings = [part, *(name.upper() for name in names)]
        yield any_of(identical(part.args[0], spelling) for spelling in spellings)


def is_plainly_impossible(goal: Truth, budget: Budget, tries_hard: bool = False) -> bool:
    """Whether a limited effort shows that the goal cannot hold."""
    if isinstance(goal, bool):
        return not goal
    script = Script([goal])
    for is_relaxed in (True, False) if script.has_hard_parts else (False,):
        attempt = _SolverRun(script, budget, is_relaxed=is_relaxed)
        attempt.allow(_FIRST_EFFORT if tries_hard else _SMALL_EFFORT)
        if attempt.check() is False:
            return True
    return False


def each_can_hold(goals: Sequence[Truth], context: Truth, budget: Budget) -> Iterator[bool | None]:
    """Say of each goal whether it can hold in the context, or None if that is hard to tell."""
    for start in range(0, len(goals), _GOALS_AT_ONCE):
        budget.check()
        some = goals[start : start + _GOALS_AT_ONCE]
        if all(isinstance(goal, bool) for goal in (context, *some)):
            yield from (goal is True and context is True for goal in some)
            continue
        attempt = _SolverRun(Script([context, *some]), budget)
        attempt.allow(_FIRST_EFFORT)
        for goal in attempt.roots[1:]:
            budget.check()
            yield attempt.check(goal)
