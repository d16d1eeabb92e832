"""`top-k`: the probability that one of an answer's `k` most probable proofs holds."""

from functools import cache

import numpy as np

from .._circuit.circuit import set_bits
from .._circuit.exact import compile_exact
from .._ground.program import FALSE, UNNAMED, Draft
from .proof_search import ProofSearch
from .proofs import Proofs
from .protocol import Array, Backend, Evaluation, Gives, Numbers


class TopK(Proofs):
    gives = Gives.LOWER_BOUND

    def scores(self, backend: Backend[Array], numbers: Numbers) -> Array:
        union = Draft(widths=list(self.ground.widths))

        @cache
        def literal_for(variable: int, classes: int) -> int:
            if classes.bit_count() > 1:
                return union.define([(literal_for(variable, 1 << c),) for c in set_bits(classes)])
            atom = union.add(UNNAMED, (), [], None)
            union.leaves[atom] = variable, classes.bit_length() - 1
            return atom

        literals, roots = [*self.literals.tolist(), FALSE], []
        for weights, wanted in zip(backend.log_weights(), backend.on_host(numbers), strict=True):
            proofs = self.derived(ProofSearch)(weights, self.settings.k)
            for found in (proofs.get(literals[number], []) for number in wanted):
                roots.append(union.define(tuple(map(literal_for, p, p.values())) for p in found))
        circuit = compile_exact(union, roots, self.settings.limits)
        return backend.log_values(Evaluation(circuit), np.arange(len(roots)).reshape(numbers.shape))
