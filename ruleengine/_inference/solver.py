"""Finds the most probable world with OR-Tools' CP-SAT, where no circuit holds the worlds."""

import importlib.util
import warnings
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .._diagnostics import Error
from .._ground.arrays import Floats
from .._ground.program import GroundProgram
from .._limits import Limits
from .clauses import Clauses

# The solver takes whole numbers. Costs count in billionths of a nat, unless that would overflow.
_PER_NAT, _MAX_TOTAL = 1e9, 1e17
_MAX_MODELS = 32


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
        self._weigh(model.proto, costs := tops - log_weights)
        parameters = solver.parameters
        if clauses.ranks:
            clauses.guide(model.proto, costs)
            parameters.linearization_level, parameters.add_lp_constraints_lazily = 2, False
        else:
            # Plain weighted clauses are solved soonest in the way of MaxSAT solvers.
            parameters.linearization_level, parameters.optimize_with_core = 0, True
        # One worker, so that runs repeat.
        parameters.num_workers, parameters.max_time_in_seconds = 1, self.seconds
        parameters.cp_model_presolve, parameters.cp_model_probing_level = False, 0
        parameters.symmetry_level, parameters.catch_sigint_signal = 0, False
        status = solver.solve(model)
        if status == cp_model.INFEASIBLE:
            return None
        passed = f"the solver passed the limit of {self.seconds:,} seconds"
        if status != cp_model.OPTIMAL and status != cp_model.FEASIBLE:
            raise Error(f"{passed} before it found any world; raise `Limits(seconds=...)`")
        if status == cp_model.FEASIBLE:
            warnings.warn(f"{passed}, so this world is only the best so far", stacklevel=2)
        taken = list(solver.response_proto.solution)
        return [taken.index(1, low, high) - low for low, high in pairwise(self.starts)]

    def _weigh(self, model: Any, costs: Floats) -> None:
        possible = np.isfinite(costs)
        ruled_out = (~np.flatnonzero(~possible)).tolist()
        model.constraints.add().bool_and.literals.extend(ruled_out)
        scale = min(_PER_NAT, _MAX_TOTAL / max(costs[possible].sum(), 1.0))
        paying = np.flatnonzero(possible & (costs * scale >= 1))
        model.objective.vars.extend(paying.tolist())
        model.objective.coeffs.extend((costs[paying] * scale).round().astype(np.int64).tolist())
