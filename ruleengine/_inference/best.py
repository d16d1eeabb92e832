"""`best`: the probability of an answer's most probable proof."""

from .._circuit.circuit import Semiring
from .proofs import Proofs


class Best(Proofs):
    semiring = Semiring.MAX
