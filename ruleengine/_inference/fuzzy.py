"""`fuzzy`: a score that takes atoms as independent, in time linear in the ground program."""

from .._circuit.circuit import Circuit, Semiring
from .._circuit.fuzzy import compile_fuzzy
from .._ground.program import TRUE
from .protocol import Ability, Gives, WithCircuit


class Fuzzy(WithCircuit):
    gives = Gives.SCORE
    abilities = frozenset({Ability.EVIDENCE, Ability.NEGATION})
    semiring = Semiring.FUZZY
    always_answers = joins_circuits = True
    zero_means_impossible = False

    def compile(self) -> Circuit:
        return compile_fuzzy(*self.ground.with_evidence([TRUE, *self.goal_literals.values()]))
