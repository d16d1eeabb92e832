"""`proofs`: the sum over an answer's proofs of the product of their choices."""

from .._circuit.circuit import Circuit
from .._circuit.proofs import compile_proofs
from .._ground.arrays import Floats
from .._ground.program import FALSE, TRUE
from .proof_search import ProofSearch
from .protocol import Array, Backend, Gives, Inference, Numbers
from .solver import has_solver


class Proofs(Inference):
    gives = Gives.SCORE

    def compile(self) -> Circuit:
        goals = self.goal_literals.items()
        return compile_proofs(self.ground, [TRUE, *(FALSE if a is False else x for a, x in goals)])

    def log_values(self, backend: Backend[Array], numbers: Numbers) -> Array:
        output = self.question.goals.output
        if output is None or output.predicate.arity:
            return self.scores(backend, numbers)
        # Root 1 is False, which has no proofs. It gets what the score of True, root 2, leaves.
        return backend.complement(self.scores(backend, numbers + (numbers == 1)), numbers == 1)

    def scores(self, backend: Backend[Array], numbers: Numbers) -> Array:
        return backend.log_values(self.evaluation, numbers)

    def world_to_explain(self, log_weights: Floats, number: int) -> list[int] | None:
        if has_solver() or number == 0 or self.literals[number] < FALSE:
            return super().world_to_explain(log_weights, number)
        return self.derived(ProofSearch).best_world(log_weights, int(self.literals[number]))
