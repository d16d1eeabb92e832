"""`proofs`: the sum over an answer's proofs of the product of their choices."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from .._circuit.circuit import Circuit
from .._ground.arrays import Floats, ints
from .._ground.finish import JOINT
from .._ground.program import FALSE, TRUE, Draft, GroundProgram
from .proof_search import denials, label_of, proofs_of, world_of
from .protocol import Array, CircuitBackend, Gives, Numbers, SemiringCircuit, WithCircuit
from .scoring import fuzzy_scores, proofs_circuit
from .solver import has_solver


class Proofs(WithCircuit):
    gives = Gives.SCORE
    grounds_together = True

    @property
    def goal_literals(self) -> Mapping[Any, int]:
        """One joint label also needs both answers of each output that it says is false."""
        goals, literals = self.question.goals, super().goal_literals
        if not goals.is_joint or self.question.exactly is None:
            return literals
        found = dict(literals)
        for place in (n for n, answer in enumerate(label_of(self)) if answer is False):
            true = self.ground.find(goals.outputs[place].predicate)
            found |= {
                goals.answer_alone(place, True): true,
                goals.answer_alone(place, False): ~true,
            }
        return found

    def compile(self) -> Circuit:
        literals = self.goal_literals
        if not self.question.goals.is_joint:
            roots = [FALSE if answer is False else x for answer, x in literals.items()]
            return self.circuit_of(self.ground, [TRUE, *roots])
        draft = self.ground.draft()
        roots = [_with_proofs(draft, literal) for literal in literals.values()]
        return self.circuit_of(draft, [TRUE, *roots])

    def circuit_of(self, ground: GroundProgram, roots: Sequence[int]) -> Circuit:
        return proofs_circuit(ground, roots)

    def log_values(self, backend: CircuitBackend[Array], numbers: Numbers) -> Array:
        if self.question.goals.is_joint:
            return self._joint_values(backend, numbers)
        if not self.question.goals.is_yes_or_no:
            return backend.log_values(self.evaluation, numbers)
        # Root 1 is False, which has no proofs. It gets what the score of True, root 2, leaves.
        is_false = numbers == 1
        scores = backend.log_values(self.evaluation, numbers + is_false)
        return backend.complement(scores, is_false, lambda: self._fuzzy_values(backend, numbers))

    def _joint_values(self, backend: CircuitBackend[Array], numbers: Numbers) -> Array:
        """Each output that is to be false multiplies the score by what its True leaves."""
        total: Any = backend.log_values(self.evaluation, numbers)
        for denial in self.derived(denials):
            is_false = denial.applies[backend.on_host(numbers)]
            trues, falses = ints(is_false * denial.true), ints(is_false * denial.false)
            spare = partial(self._fuzzy_values, backend, falses)
            total = total + backend.complement(
                backend.log_values(self.evaluation, trues), is_false, spare
            )
        found: Array = total
        return found

    def _fuzzy_values(self, backend: CircuitBackend[Array], numbers: Numbers) -> Array:
        return backend.log_values(self._fuzzy, numbers)

    @cached_property
    def _fuzzy(self) -> SemiringCircuit:
        return fuzzy_scores(self.ground, self.literals.tolist())

    def explains_by_proof(self) -> bool:
        """Without the solver, the best proof stands in for the most probable world."""
        return not has_solver()

    def world_to_explain(self, log_weights: Floats, number: int) -> list[int] | None:
        if not self.explains_by_proof() or number == 0 or self.literals[number] < FALSE:
            return super().world_to_explain(log_weights, number)
        [proofs] = proofs_of(self, log_weights, ints([number]), 1)
        return world_of(self, log_weights, proofs[0]) if proofs else None


def _with_proofs(draft: Draft, literal: int) -> int:
    """Leave out of a joint answer the outputs that are false. `denials` lists those."""
    if literal < FALSE:
        return TRUE
    if literal == FALSE or draft.predicates[literal] != JOINT:
        return literal
    return draft.define([tuple(x for x in draft.bodies[literal][0] if x >= 0)])
