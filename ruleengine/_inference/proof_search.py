"""Finds the most probable proofs of some roots, and lays them out as a small ground program."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._circuit.circuit import ZERO
from .._diagnostics import Error
from .._ground.arrays import Floats, Ints, ints
from .._ground.program import UNNAMED, Draft
from .protocol import UNDERIVABLE, WithCircuit

if TYPE_CHECKING:
    from .._kernels.proofs import SearchIndex

# The search is made wider while that is cheap, until its result is sure to be the best.
_CHEAP_STEPS, _WIDENING = 100_000, 4
_STEPS_FOR_ANY_PROOF = 4_000_000  # what it may take while some root has no proof at all
_STEPS_PER_RULE = 20  # turns `Limits.rules` into steps of the search


class Denial(NamedTuple):
    """A true/false output among several. False has no proofs: it holds where True does not."""

    true: int  # the root numbers of its two answers
    false: int
    applies: NDArray[np.bool_]  # by root number: whether that answer says that it is false


def denials(inference: WithCircuit) -> list[Denial]:
    goals, found = inference.question.goals, []
    if not goals.is_joint:
        return []
    # The question of one joint label calls that label True.
    answers: list[Any] = [label_of(inference) if a is True else a for a in inference.answers]
    for place in (n for n, output in enumerate(goals.outputs) if not output.predicate.arity):
        alone = (goals.answer_alone(place, answer) for answer in (True, False))
        true, false = (inference.root_numbers.get(each, UNDERIVABLE) for each in alone)
        applies = [False, *(answer[place] is False for answer in answers), False]
        found.append(Denial(true, false, np.array(applies)))
    return found


def label_of(inference: WithCircuit) -> tuple[Any, ...]:
    """Return the joint label that a question is about."""
    pairs: Any = inference.question.exactly
    return tuple(map(dict(pairs).get, range(len(inference.question.goals.outputs))))


def proofs_of(
    inference: WithCircuit, weights: Floats, numbers: Ints, count: int
) -> list[list[Ints]]:
    """Return up to `count` proofs of each root, the best first. A possible root gets some."""
    from .._kernels.proofs import best_proofs  # here, so that exact queries start without Numba

    index, roots = inference.derived(_index), inference.evaluation.slots[numbers]
    limit, width = int(min(inference.settings.limits.rules * _STEPS_PER_RULE, 1e18)), count
    found, is_sure, steps = best_proofs(index, weights, roots, count, width, limit)
    if steps > limit:
        raise Error(
            f"the search for {count:,} proofs passed the limit of {limit:,} steps; "
            "use a smaller `k` or smaller inputs, or raise `Limits(rules=...)`"
        )
    while not is_sure:
        lacks_some = any(root != ZERO and not own for root, own in zip(roots, found, strict=True))
        if steps * _WIDENING > (budget := _STEPS_FOR_ANY_PROOF if lacks_some else _CHEAP_STEPS):
            break
        width *= _WIDENING
        wider, is_sure, steps = best_proofs(index, weights, roots, count, width, budget)
        found = wider if steps <= budget else found
    for place, number in enumerate([] if is_sure else numbers.tolist()):
        if not found[place] and roots[place] != ZERO:
            # The proofs that were kept all clash. Within one world, no two proofs can.
            [world], [exists] = inference.worlds.best(weights[None], ints([number]))
            if exists:
                within, own = np.full(len(weights), -np.inf), world + inference.column_starts[:-1]
                within[own] = weights[own]
                [found[place]] = best_proofs(index, within, roots[[place]], 1, 1, limit)[0]
    return found


def _index(inference: WithCircuit) -> "SearchIndex":
    from .._kernels.proofs import index_of

    return index_of(inference.circuit)


def world_of(inference: WithCircuit, weights: Floats, proof: Ints) -> list[int]:
    """Return a world with only the classes that a proof needs; the other variables are -1."""
    starts, variable = inference.column_starts, inference.derived(_index).variable
    world, left = [-1] * (len(starts) - 1), weights.copy()
    left[proof >> 1] = np.where(proof & 1, -np.inf, np.inf)
    for own in variable[proof >> 1]:
        world[own] = int(left[starts[own] : starts[own + 1]].argmax())
    return world


def as_program(
    inference: WithCircuit, weights: Floats, numbers: Ints, count: int
) -> tuple[Draft, list[int]]:
    """Return a program with a literal for each sample's roots: one of its best proofs holds."""
    starts, variable = inference.column_starts, inference.derived(_index).variable
    draft, atoms, literals = Draft(widths=np.diff(starts).tolist()), dict[int, int](), []

    def literal_of(demand: int) -> int:
        if (column := demand >> 1) not in atoms:
            atoms[column], own = draft.add(UNNAMED, (), [], None), int(variable[column])
            draft.leaves[atoms[column]] = own, column - int(starts[own])
        return ~atoms[column] if demand & 1 else atoms[column]

    def any_proof(own: Floats, wanted: Ints) -> list[int]:
        return [
            draft.define(tuple(map(literal_of, proof.tolist())) for proof in proofs)
            for proofs in proofs_of(inference, own, wanted, count)
        ]

    # Of an output of arity 0, root 1 is False. It holds where no proof of True, root 2, does.
    negated = (numbers == 1) & inference.question.goals.is_yes_or_no
    for own, wanted, negations in zip(weights, numbers + negated, negated, strict=True):
        found = [~x if no else x for x, no in zip(any_proof(own, wanted), negations, strict=True)]
        for denial in inference.derived(denials):
            for place in np.flatnonzero(denial.applies[wanted]):
                [true] = any_proof(own, ints([denial.true]))
                found[place] = draft.define([(found[place], ~true)])
        literals += found
    return draft, literals
