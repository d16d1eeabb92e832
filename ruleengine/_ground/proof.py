"""Builds the proof of an atom in one world."""

from collections.abc import Callable, Sequence

import numpy as np

from .._core.program import Negation, Role, Rule
from .._proof_tree import Proof
from .arrays import Floats, RuleArrays, derive, ints
from .instances import bindings_of, premises_of
from .negations import spelt, with_computed
from .program import FALSE, TRUE, GroundBody, GroundProgram
from .spelling import Interval, Unmeasured, atom_in_decimals

Premises = list[tuple[int, list[Proof]]]  # each literal of a body, and its lines
_ABSENT = "no proof in this world"


def prove(
    ground: GroundProgram,
    rules: RuleArrays,
    world: Sequence[int],
    goal: int,
    chosen: Floats,
    note: Callable[[int], str],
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
            leaf = Proof(label_of(ground, literal), float(chosen[variable]), _note=note(variable))
            done[literal] = [leaf] * (ground.predicates[literal].role is Role.PLAIN), 1 << variable
        else:
            number = reason[literal] - rules.rule_starts[literal]
            number = 0 if literal in ground.certain else number
            body, origin = ground.bodies[literal][number], ground.origins[literal][number]
            if missing := [premise for premise in body if premise not in done]:
                pending += missing
                continue
            shown = [(premise, done[premise][0]) for premise in body]
            if origin and origin.head.predicate == ground.predicates[literal]:
                shown = _with_negations(ground, literal, origin, body, shown)
            children = [proof for _, proofs in shown for proof in proofs]
            under = 0
            for premise in body:
                under |= done[premise][1]
            role = ground.predicates[literal].role
            children = [] if role is Role.BEST else children
            is_hidden = ground.predicates[literal].name.startswith("#")
            # The fact that names a real number says nothing that its interval does not.
            is_name = not origin and Unmeasured in map(type, ground.rows[literal])
            if is_hidden or is_name or (origin and origin.silent):
                done[literal] = children, under
                continue
            label = label_of(ground, literal)
            if role is Role.STATED:
                *pair, member = ground.rows[literal]
                label = atom_in_decimals(str(member), pair)
            place = origin.span.place if origin else None
            if facts := ground.stored.get(ground.predicates[literal]):
                place = facts.place(ground.rows[literal])
            proof = Proof(label, _product(chosen, under), place, children)
            done[literal] = [proof], under
            if on_rule and origin:
                on_rule(proof, literal, origin, body)
    return done[goal][0]


def label_of(ground: GroundProgram, atom: int) -> str:
    row = ground.rows[atom]
    if row and isinstance(row[-1], Interval):
        return str(row[-1])
    return atom_in_decimals(ground.predicates[atom].name, row)


def _with_negations(
    ground: GroundProgram, head: int, rule: Rule, body: GroundBody, shown: Premises
) -> Premises:
    """Give each negation of the rule a line, after the atoms that are written before it."""
    negations = {n: x for n, x in enumerate(rule.body) if isinstance(x, Negation) and x.span}
    if not negations:
        return shown
    bindings = with_computed(rule.body, bindings_of(ground, head, rule, body))
    lost = {n: sorted(set(x.shared) - bindings.keys()) for n, x in negations.items()}
    is_by_chance = min(body, default=0) < 0
    if is_by_chance and any(lost.values()):
        return shown  # the ground atoms say more
    shown, premises = [each for each in shown if each[0] >= 0], premises_of(ground, rule, body)
    for position, negation in reversed(negations.items()):
        before = {atom for own, atom in premises.items() if own < position}
        place = max((n + 1 for n, (atom, _) in enumerate(shown) if atom in before), default=0)
        note = _ABSENT if is_by_chance else "no proof"
        note += f", for some {' and '.join(lost[position])}" if lost[position] else ""
        shown.insert(place, (FALSE, [Proof(spelt(negation, bindings), None, _note=note)]))
    return shown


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
    labels = ", ".join(label_of(ground, each) for each in named[:4]) + ", ..." * (len(named) > 4)
    text = labels if named == [atom] else f"(a body over {labels})"
    return [Proof(f"\\+ {text}", None, _note=_ABSENT)] if named else []
