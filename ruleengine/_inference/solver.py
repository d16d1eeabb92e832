"""Finds the most probable world with OR-Tools' CP-SAT, where no circuit holds the worlds."""

import importlib.util
import time
import warnings
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .._diagnostics import Error
from .._ground.arrays import Floats
from .._ground.program import GroundProgram
from .._limits import Limits, count_delegated, work_seconds
from .clauses import Clauses

# The solver takes whole numbers of so many bits. Costs count in billionths of a nat.
_PER_NAT, _OBJECTIVE_BITS = 10**9, 56
_MAX_MODELS = 32
_MAX_HINTED_COST = 1e30  # so that the costs along a path can be added


def has_solver() -> bool:
    return importlib.util.find_spec("ortools") is not None


class Solver:
    def __init__(self, ground: GroundProgram, limits: Limits) -> None:
        self.ground, self.seconds = ground, limits.seconds
        self.starts = list(accumulate(ground.widths, initial=0))
        self.models: dict[int, Clauses] = {}

    def best(self, log_weights: Floats, literal: int) -> list[int] | None:
        """Return the most probable world that has the literal and the evidence, if there is one."""
        if not has_solver():
            raise Error(
                "without a circuit, the most probable world comes from a solver; "
                "install the `solve` extra"
            )
        from ortools.sat.python import cp_model

        if (clauses := self.models.get(literal)) is None:
            clauses = Clauses(cp_model.CpModel(), self.ground, self.starts, literal)
            if len(self.models) < _MAX_MODELS:
                self.models[literal] = clauses
        model, solver = clauses.model.clone(), cp_model.CpSolver()
        # A class costs what it is less probable than its variable's best.
        tops = np.maximum.reduceat(log_weights, self.starts[:-1]).repeat(self.ground.widths)
        costs = tops - log_weights
        parameters = solver.parameters
        if clauses.ranks:
            clauses.guide(model.proto, costs.clip(max=_MAX_HINTED_COST))
            parameters.linearization_level, parameters.add_lp_constraints_lazily = 2, False
        else:
            # Plain weighted clauses are solved soonest in the way of MaxSAT solvers.
            parameters.linearization_level, parameters.optimize_with_core = 0, True
        parameters.num_workers = 1  # so that runs repeat
        parameters.cp_model_presolve, parameters.cp_model_probing_level = False, 0
        parameters.symmetry_level, parameters.catch_sigint_signal = 0, False
        taken = self._cheapest(solver, model, _Objective(model.proto, costs))
        if taken is None:
            return None
        return [taken.index(1, low, high) - low for low, high in pairwise(self.starts)]

    def _cheapest(self, solver: Any, model: Any, objective: "_Objective") -> list[int] | None:
        """Return the value of each of the model's variables, or None if nothing satisfies it."""
        from ortools.sat.python import cp_model

        deadline, taken = work_seconds() + self.seconds, None
        while True:
            status = _solve(solver, model, deadline - work_seconds())
            if status == cp_model.INFEASIBLE:
                return None
            if status in (cp_model.OPTIMAL, cp_model.FEASIBLE):
                taken = list(solver.response_proto.solution)
            if taken is None or status != cp_model.OPTIMAL:
                break
            if not objective.refine(taken):
                return taken
        passed = f"the solver passed the limit of {self.seconds:,} seconds"
        if taken is None:
            raise Error(f"{passed} before it found any world; raise `Limits(seconds=...)`")
        warnings.warn(f"{passed}, so this world is only the best so far", stacklevel=3)
        return taken


def _solve(solver: Any, model: Any, seconds: float) -> Any:
    """The solver runs on another thread, since this one could not see Ctrl-C from inside it.

    It is stopped from here, because its own limit is on the time of day.
    """
    started = time.process_time()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(solver.solve, model)
        try:
            while not running.done() and time.process_time() - started < seconds:
                wait([running], timeout=0.01)
        finally:
            while not running.done():
                solver.stop_search()
                wait([running], timeout=0.01)
    count_delegated(time.process_time() - started)
    return running.result()


class _Objective:
    """Hands the solver costs of any size: their leading bits first, and then what those left out.

    Scaling them down would let one masked logit round all the other costs to nothing.
    """

    def __init__(self, proto: Any, costs: Floats) -> None:
        self.proto, possible = proto, np.isfinite(costs)
        proto.constraints.add().bool_and.literals.extend((~np.flatnonzero(~possible)).tolist())
        paying = np.flatnonzero(possible & (costs > 0))
        # In two parts, since a large float times a billion may be no float.
        self.costs: dict[int, int] = {
            column: int(cost) * _PER_NAT + round(cost % 1 * _PER_NAT)
            for column, cost in zip(paying.tolist(), costs[paying].tolist(), strict=True)
        }
        self.highs: dict[int, int] = {}  # of the variables that are no Booleans
        self._state()

    def _state(self) -> None:
        total = sum(cost * self.highs.get(variable, 1) for variable, cost in self.costs.items())
        self.shift = shift = max(0, total.bit_length() - _OBJECTIVE_BITS)
        self.leading = {v: cost >> shift for v, cost in self.costs.items() if cost >> shift}
        objective = self.proto.objective
        objective.vars.clear()
        objective.coeffs.clear()
        objective.vars.extend(list(self.leading))
        objective.coeffs.extend(list(self.leading.values()))

    def refine(self, taken: list[int]) -> bool:
        """Given the best values by the leading bits, go on to the next bits, if there are any."""
        if not self.shift:
            return False
        paid = sum(cost * taken[variable] for variable, cost in self.costs.items())
        least = sum(cost * taken[variable] for variable, cost in self.leading.items())
        # A world that is cheaper in all may be dearer in its leading bits, by this much.
        room, excess = (paid >> self.shift) - least, len(self.proto.variables)
        self.proto.variables.add().domain.extend([0, room])
        self._require({**self.leading, excess: -1}, least)
        self._require({variable: 1 for variable, cost in self.costs.items() if cost > paid}, 0)
        unit = 1 << self.shift
        self.costs = {v: cost % unit for v, cost in self.costs.items() if cost <= paid}
        if room:
            self.costs[excess], self.highs[excess] = unit, room
        self._state()
        return True

    def _require(self, coefficients: dict[int, int], total: int) -> None:
        equation = self.proto.constraints.add().linear
        equation.vars.extend(list(coefficients))
        equation.coeffs.extend(list(coefficients.values()))
        equation.domain.extend([total, total])
