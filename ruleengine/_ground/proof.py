"""Builds the proof of an atom in one world."""

from collections.abc import Callable, Sequence

import numpy as np

from .._core.program import Role, Rule
from .._proof_tree import Proof
from .._values import Row, show_atom
from .arrays import Floats, RuleArrays, derive, ints
from .program import TRUE, GroundBody, GroundProgram


def prove(
    ground: GroundProgram,
    rules: RuleArrays,
    world: Sequence[int],
    goal: int,
    chosen: Floats,
    note: Callable[[int], str],
    spell: Callable[[str, Row], str] = show_atom,
    on_rule: Callable[[Proof, int, Rule, GroundBody], None] | None = None,
) -> list[Proof]:
    """Return the proofs of a literal that holds in the world; a hidden one gives its premises.

    `chosen` is the probability of each variable's class; `note` remarks on an input's variable.
    `on_rule` is told of each line that a rule derives: its atom, the rule and the instance's body.
    """
    reason = np.empty(len(ground.rows), np.int32)
    derive(rules, ints(world), reason)
    # For each literal: what it shows its user, and the variables under it as bits.
    done: dict[int, tuple[list[Proof], int]] = {TRUE: ([], 0)}
    pending = [goal]
    while pending:
        literal = pending[-1]
        if literal in done:
            pending.pop()
        elif literal < 0:
            done[literal] = _absence(ground, ~literal), 0
        elif literal in ground.leaves:
            variable = ground.leaves[literal][0]
            leaf = Proof(ground.label(literal), float(chosen[variable]), _note=note(variable))
            done[literal] = [leaf] * (ground.predicates[literal].role is Role.PLAIN), 1 << variable
        else:
            number = reason[literal] - rules.rule_starts[literal]
            number = 0 if literal in ground.certain else number
            body, origin = ground.bodies[literal][number], ground.origins[literal][number]
            if missing := [premise for premise in body if premise not in done]:
                pending += missing
                continue
            children = [proof for premise in body for proof in done[premise][0]]
            under = 0
            for premise in body:
                under |= done[premise][1]
            role = ground.predicates[literal].role
            is_hidden = ground.predicates[literal].name.startswith("#")
            if is_hidden or (origin and origin.silent):
                done[literal] = children, under
                continue
            label = spell(ground.predicates[literal].name, ground.rows[literal])
            if role is Role.STATED:
                *pair, member = ground.rows[literal]
                label = spell(str(member), tuple(pair))
            place = origin.span.place if origin else None
            if facts := ground.stored.get(ground.predicates[literal]):
                place = facts.place(ground.rows[literal])
            proof = Proof(label, _product(chosen, under), place, children)
            done[literal] = [proof], under
            if on_rule and origin:
                on_rule(proof, literal, origin, body)
    return done[goal][0]


def _product(probabilities: Floats, variables: int) -> float:
    packed = np.frombuffer(variables.to_bytes(len(probabilities) // 8 + 1, "little"), np.uint8)
    bits = np.unpackbits(packed, bitorder="little")[: len(probabilities)]
    return float(probabilities[bits == 1].prod())


def _absence(ground: GroundProgram, atom: int) -> list[Proof]:
    """Show a negation as the named atoms that are missing."""
    named, seen = [], {atom}
    for current in (queue := [atom]):
        if ground.predicates[current].role is Role.PLAIN:
            named.append(current)
        else:
            fresh = sorted(ground.children(current) - seen - ground.certain)
            seen.update(fresh)
            queue += fresh
    labels = ", ".join(map(ground.label, named[:4])) + ", ..." * (len(named) > 4)
    text = labels if named == [atom] else f"(a body over {labels})"
    return [Proof(f"\\+ {text}", None, _note="no proof in this world")] if named else []
