"""`best`: the probability of an answer's most probable proof."""

from functools import cached_property

import numpy as np

from .._circuit.circuit import Semiring
from .._circuit.walk import is_decomposable
from .proof_search import as_program, denials
from .proofs import Proofs
from .protocol import Array, CircuitBackend, Gives, Numbers
from .scoring import fuzzy_scores


class Best(Proofs):
    gives = Gives.LOWER_BOUND
    reads_logits = True
    semiring = Semiring.MAX

    @cached_property
    def _needs_no_search(self) -> bool:
        """If no proof can use a variable twice, the largest product is the best proof's."""
        may_be_false = self.question.goals.is_yes_or_no or self.derived(denials)
        return is_decomposable(self.circuit) and not may_be_false

    def explains_by_proof(self) -> bool:
        """The proof that is shown must be the one whose probability was given."""
        return True

    def log_values(self, backend: CircuitBackend[Array], numbers: Numbers) -> Array:
        if self._needs_no_search:
            return backend.log_values(self.evaluation, numbers)
        wanted = backend.on_host(numbers)
        program, roots = as_program(self, backend.log_weights(), wanted, 1)
        # Of a single proof, the fuzzy score is the probability.
        evaluation = fuzzy_scores(program, roots)
        return backend.log_values(evaluation, np.arange(len(roots)).reshape(wanted.shape))
