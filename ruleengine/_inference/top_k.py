"""`top-k`: the probability that one of an answer's `k` most probable proofs holds."""

import numpy as np

from .._circuit.exact import compile_exact
from .proof_search import as_program
from .proofs import Proofs
from .protocol import Array, CircuitBackend, Gives, Numbers, SemiringCircuit


class TopK(Proofs):
    gives = Gives.LOWER_BOUND
    reads_logits = True

    def log_values(self, backend: CircuitBackend[Array], numbers: Numbers) -> Array:
        weights, wanted = backend.log_weights(), backend.on_host(numbers)
        program, roots = as_program(self, weights, wanted, self.settings.k)
        circuit = compile_exact(program, roots, self.settings.limits)
        return backend.log_values(
            SemiringCircuit(circuit), np.arange(len(roots)).reshape(wanted.shape)
        )
