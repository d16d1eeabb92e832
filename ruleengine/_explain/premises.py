"""Proves what a trial's condition found, and notes the rule and the values behind each line."""

from typing import NamedTuple

import numpy as np

from .._circuit.exact import compile_smooth
from .._circuit.walk import best_world
from .._core.program import Predicate, Rule
from .._ground.arrays import ints, prior_log_weights, rule_arrays
from .._ground.instances import bindings_of
from .._ground.program import GroundBody
from .._ground.proof import prove
from .._proof_tree import Proof
from .._values import Row
from .trial import Attempt, Trial
from .written import Bindings


class Derivation(NamedTuple):
    predicate: Predicate
    row: Row
    rule: Rule
    bindings: Bindings


def proofs_of(trial: Trial, attempt: Attempt, derivations: dict[Proof, Derivation]) -> list[Proof]:
    """Prove the attempt's last condition in its most probable world, and add to `derivations`."""
    ground, literal = trial.ground, trial.own_literal(attempt)
    world, chances = [0] * len(ground.widths), np.ones(len(ground.widths))
    if literal not in ground.certain:
        weights = prior_log_weights(ground)
        circuit = compile_smooth(*ground.with_evidence([literal]), trial.limits)
        if (best := best_world(circuit, weights, int(circuit.roots[0]))) is None:
            return []
        world, chances = best, np.exp(weights[circuit.column_starts[:-1] + ints(best)])

    def note(proof: Proof, atom: int, rule: Rule, body: GroundBody) -> None:
        if rule.body:
            bindings = bindings_of(ground, atom, rule, body)
            derivations[proof] = Derivation(
                ground.predicates[atom], ground.rows[atom], rule, bindings
            )

    rules = rule_arrays(ground, ground.needed([literal]))
    return prove(ground, rules, world, literal, chances, lambda _: "", note)
