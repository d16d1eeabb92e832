"""`proofs`: the sum over an answer's proofs of the product of their choices."""

from functools import cached_property

from .._circuit.circuit import Circuit
from .._ground.arrays import Floats, ints
from .._ground.program import FALSE, TRUE
from .proof_search import proofs_of, world_of
from .protocol import Array, CircuitBackend, Gives, Numbers, SemiringCircuit, WithCircuit
from .scoring import fuzzy_scores, proofs_circuit
from .solver import has_solver


class Proofs(WithCircuit):
    gives = Gives.SCORE
    grounds_together = True

    def compile(self) -> Circuit:
        goals = self.goal_literals.items()
        return proofs_circuit(self.ground, [TRUE, *(FALSE if a is False else x for a, x in goals)])

    def log_values(self, backend: CircuitBackend[Array], numbers: Numbers) -> Array:
        if not self.question.goals.is_yes_or_no:
            return backend.log_values(self.evaluation, numbers)
        # Root 1 is False, which has no proofs. It gets what the score of True, root 2, leaves.
        is_false = numbers == 1
        scores = backend.log_values(self.evaluation, numbers + is_false)
        return backend.complement(
            scores, is_false, lambda: backend.log_values(self._fuzzy, numbers)
        )

    @cached_property
    def _fuzzy(self) -> SemiringCircuit:
        return fuzzy_scores(self.ground, self.literals.tolist())

    def world_to_explain(self, log_weights: Floats, number: int) -> list[int] | None:
        """Without the solver, the best proof stands in for the most probable world."""
        if has_solver() or number == 0 or self.literals[number] < FALSE:
            return super().world_to_explain(log_weights, number)
        [proofs] = proofs_of(self, log_weights, ints([number]), 1)
        return world_of(self, log_weights, proofs[0]) if proofs else None
