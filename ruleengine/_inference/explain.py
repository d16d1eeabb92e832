"""Proves a root in the world that its inference finds most probable."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.program import Role
from .._ground.arrays import NO_RULE, Floats, derive, ints
from .._ground.proof import label_of, prove
from .._proof_tree import Proof
from .._values import Row
from .protocol import UNDERIVABLE, Inference

# Remarks on one index of an input, given the input's name and the index's row-major position.
Note = Callable[[str, int], str]


def explain(
    inference: Inference,
    log_weights: Floats,
    number: int,
    note: Note | None = None,
    spelling: Callable[[Row], Row] | None = None,
) -> list[Proof] | None:
    """Return None if no world has the root. For root 0, prove the answer of the best world.

    `spelling` turns a row of a shared question into the sample's own.
    """
    world = None if number == UNDERIVABLE else inference.world_to_explain(log_weights, number)
    if world is None:
        return None
    ground, literal = inference.ground, int(inference.literals[number])
    if spelling:
        ground = ground.with_rows(list(map(spelling, ground.rows)))
    chances = np.exp(log_weights[inference.column_starts[:-1] + ints(world)])

    def remark(variable: int) -> str:
        runs = inference.variables.items()
        own = (
            note(n, variable - r.start) for n, r in runs if note and r.start <= variable < r.stop
        )
        return next(own, "")

    if number == 0 and not (derived := answers_in(inference, world)):
        leaves = [
            Proof(label_of(ground, atom), float(chances[variable]), _note=remark(variable))
            for atom, variable in inputs_in(inference, world).items()
        ]
        return [Proof("evidence", math.prod(chances.tolist()), None, leaves)]
    goals = inference.question.goals
    if number == 0 and goals.is_joint and derived[1:]:
        if goals.combines:  # each answer once, and not again in every combination
            keys: list[Any] = inference.answers
            roots = zip(keys, inference.literals[1:].tolist(), strict=True)
            derived = [x for key, x in roots if key.count(None) == len(key) - 1 and x in derived]
        proofs = [
            p for x in derived for p in prove(ground, inference.rules, world, x, chances, remark)
        ]
        if goals.combines:
            proofs = [answer for proof in proofs for answer in proof.children]
        return [Proof("outputs", None, None, proofs)]
    return prove(ground, inference.rules, world, literal if number else derived[0], chances, remark)


def answers_in(inference: Inference, world: list[int]) -> list[int]:
    """Return the atoms of the answers that a world derives."""
    reason = np.empty(len(inference.ground.rows), np.int32)
    derive(inference.rules, ints(world), reason)
    return [a for a in inference.literals[1:].tolist() if a >= 0 and reason[a] != NO_RULE]


def inputs_in(inference: Inference, world: list[int]) -> dict[int, int]:
    """Return the input atoms that hold in a world, each with its variable."""
    ground = inference.ground
    return {
        atom: variable
        for atom, (variable, value) in ground.leaves.items()
        if world[variable] == value and ground.predicates[atom].role is Role.PLAIN
    }
