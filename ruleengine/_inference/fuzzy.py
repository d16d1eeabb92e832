"""`fuzzy`: a score that takes atoms as independent, in time linear in the ground program."""

from functools import cached_property

from .._circuit.circuit import Circuit, Semiring
from .._ground.arrays import prior_log_weights
from .._ground.program import TRUE
from .protocol import Ability, Compiled, Gives, SemiringCircuit, WithCircuit
from .scoring import CyclicScores, fuzzy_scores


class Fuzzy(WithCircuit):
    gives = Gives.SCORE
    abilities = frozenset({Ability.EVIDENCE, Ability.NEGATION})
    semiring = Semiring.FUZZY
    always_answers = grounds_together = True
    zero_means_impossible = False

    @property
    def joins_circuits(self) -> bool:
        return not self.circuit.cyclic

    def compile(self) -> Circuit:
        scores = fuzzy_scores(*self.ground.with_evidence([TRUE, *self.goal_literals.values()]))
        if not isinstance(scores, CyclicScores):
            return scores.circuit
        if self.settings.once:
            return scores.circuit_for(prior_log_weights(self.ground))
        self.evaluation, self.reads_logits = scores, True
        return scores.circuit

    def prepare(self) -> Compiled:
        circuit = self.compile()
        # The scores of a cycle have numbered their roots already, so none is dropped.
        return self.prepared([circuit.cyclic or bool(root) for root in circuit.roots[1:]], circuit)

    @cached_property
    def evaluation(self) -> SemiringCircuit:
        if self.circuit.cyclic:  # it comes from a file, which holds no rules
            return fuzzy_scores(*self.ground.with_evidence(self.literals.tolist()))
        return SemiringCircuit(self.circuit, self.semiring)
