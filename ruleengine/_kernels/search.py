"""Kernels for back search: proposals from the rules, and the chains that choose among them."""

import math
from typing import NamedTuple

import numpy as np

from .._ground import arrays
from .._ground.arrays import NO_RULE, Floats, Ints, RuleArrays
from .._ground.program import FALSE
from .jit import Flags, kernel

_derive = kernel(arrays.derive)
_UNSEEN, _PROVED = -1, -2
_ERASURES_PER_ATOM = 50


@kernel
def trace(rules: RuleArrays, worlds: Ints, goals: Ints) -> tuple[Ints, Flags]:
    """Follow the proofs of `goals[sample, :]`, which hold in `worlds[sample]`.

    Returns each atom's rule, or NO_RULE outside the proof, and which variables the proof uses.
    A negation uses every variable that could have derived its atom.
    """
    atoms = len(rules.variable)
    proofs, used = (
        np.full((len(worlds), atoms), NO_RULE, np.int32),
        np.zeros(worlds.shape, np.bool_),
    )
    reason, stack = np.empty(atoms, np.int32), np.empty(2 * atoms + goals.shape[1], np.int32)
    for sample in range(len(worlds)):
        if len(worlds[sample]) and worlds[sample, 0] < 0:
            continue
        _derive(rules, worlds[sample], reason)
        seen = np.zeros(2 * atoms, np.bool_)  # negative literals index it from the end
        height = goals.shape[1]
        stack[:height] = goals[sample]
        while height:
            height -= 1
            literal = stack[height]
            atom = max(literal, ~literal)
            low, high = rules.rule_starts[atom], rules.rule_starts[atom + 1]
            if rules.variable[atom] >= 0:
                used[sample, rules.variable[atom]] = True
            if literal >= 0:
                proofs[sample, atom] = reason[atom]
                low, high = reason[atom], reason[atom] + (reason[atom] >= 0)
            for place in range(rules.literal_starts[low], rules.literal_starts[high]):
                premise = rules.literals[place]
                premise = premise if literal >= 0 else min(premise, ~premise)
                if not seen[premise]:
                    seen[premise], stack[height] = True, premise
                    height += 1
    return proofs, used


@kernel
def _pick(log_weights: Floats, die: float) -> int:
    """Draw a position in proportion to its weight."""
    best, total = 0, 0.0
    for place in range(len(log_weights)):
        best = place if log_weights[place] > log_weights[best] else best
    for log_weight in log_weights:
        total += math.exp(log_weight - log_weights[best])
    remaining = die * total
    for place in range(len(log_weights)):
        remaining -= math.exp(log_weights[place] - log_weights[best])
        if remaining < 0.0:
            return place
    return best


class _Descent(NamedTuple):
    """A proof as it is picked from the top down. Each change is on the trail, to be taken back."""

    weights: Floats  # by column; -inf where the proof so far rules the class out
    depth: Ints  # by atom: _UNSEEN, _PROVED, or its place on the path
    path: Ints  # for each atom being proved: it, its rule, its next premise, the trail's length
    log_q: Floats  # as it was when each atom on the path was reached
    trail: Ints  # a column that was ruled out, or `~atom` for an atom that was reached
    options: Ints


@kernel
def _new_descent(rules: RuleArrays, starts: Ints) -> _Descent:
    atoms = len(rules.variable)
    return _Descent(
        np.empty(starts[-1]),
        np.full(atoms, _UNSEEN, np.int32),
        np.empty((atoms + 1, 4), np.int32),
        np.empty(atoms + 1),
        np.empty(atoms + starts[-1], np.int32),
        np.empty(len(rules.literal_starts), np.int32),
    )


@kernel
def _open_rules(rules: RuleArrays, atom: int, starts: Ints, weights: Floats, out: Ints) -> int:
    """List the atom's rule instances whose inputs can still take the classes that they need."""
    _, _, rule_starts, literal_starts, literals, variable, value = rules
    count = 0
    for rule in range(rule_starts[atom], rule_starts[atom + 1]):
        is_open = True
        for place in range(literal_starts[rule], literal_starts[rule + 1]):
            literal = literals[place]
            own = variable[max(literal, ~literal)]
            if own >= 0 and literal >= 0:
                is_open &= weights[starts[own] + value[literal]] > -math.inf
            elif own >= 0:
                has_other = False
                for column in range(starts[own], starts[own + 1]):
                    has_other |= (
                        column != starts[own] + value[~literal] and weights[column] > -math.inf
                    )
                is_open &= has_other
        out[count] = rule
        count += is_open
    return count


@kernel
def _take_back(state: _Descent, log_weights: Floats, length: int, kept: int) -> int:
    for entry in state.trail[kept:length]:
        if entry < 0:
            state.depth[~entry] = _UNSEEN
        else:
            state.weights[entry] = log_weights[entry]
    return kept


@kernel
def _descend(
    rules: RuleArrays, starts: Ints, log_weights: Floats, goal: int, proof: Ints, state: _Descent
) -> float:
    """Rule out the classes that break one random proof of the goal, and return its log Q.

    A pick that leads back to an atom on the path is erased up to that atom. With a `proof`,
    its rules are followed instead.
    """
    _, _, _, literal_starts, literals, variable, value = rules
    weights, depth, path, earlier, trail, options = state
    weights[:] = log_weights
    literal, height, length, log_q, erasures = goal, 0, 0, 0.0, 0
    while True:
        atom = max(literal, ~literal)
        if variable[atom] >= 0:
            low = starts[variable[atom]]
            for column in range(low, starts[variable[atom] + 1]):
                if (column == low + value[atom]) != (literal >= 0) and weights[column] > -math.inf:
                    weights[column], trail[length] = -math.inf, column
                    length += 1
        elif literal >= 0 and value[atom] == 0 and depth[atom] != _PROVED:
            if depth[atom] >= 0:
                height, erasures = depth[atom], erasures + 1
                length, log_q = (
                    _take_back(state, log_weights, length, path[height, 3]),
                    earlier[height],
                )
            ways = _open_rules(rules, atom, starts, weights, options)
            if ways == 0 or erasures > _ERASURES_PER_ATOM * len(depth):
                log_q = -math.inf
                break
            rule = proof[atom] if len(proof) else options[int(np.random.random() * ways)]
            path[height, 0], path[height, 1], path[height, 2], path[height, 3] = (
                atom,
                rule,
                0,
                length,
            )
            earlier[height], depth[atom], trail[length] = log_q, height, ~atom
            height, length, log_q = height + 1, length + 1, log_q - math.log(ways)
        # A body is read twice, for its inputs first, so that the picks below it agree with them.
        is_due = False
        while height and not is_due:
            head, rule, turn, _ = path[height - 1]
            size = literal_starts[rule + 1] - literal_starts[rule]
            if turn == 2 * size:
                depth[head], height = _PROVED, height - 1
                continue
            literal, path[height - 1, 2] = literals[literal_starts[rule] + turn % size], turn + 1
            is_due = (variable[max(literal, ~literal)] >= 0) == (turn < size)
        if not is_due:
            break
    for entry in trail[:length]:
        if entry < 0:
            depth[~entry] = _UNSEEN
    return log_q


@kernel
def _complete(starts: Ints, weights: Floats, world: Ints, draws: bool) -> float:
    """Return the log probability of a world among the classes that are left; first draw it."""
    log_q = 0.0
    for variable in range(len(world)):
        own = weights[starts[variable] : starts[variable + 1]]
        top, last, left, total = -math.inf, 0, 0, 0.0
        for place, weight in enumerate(own):
            if weight > -math.inf:
                top, last, left = max(top, weight), place, left + 1
        if draws:
            world[variable] = _pick(own, np.random.random()) if left > 1 else last
        for weight in own[: len(own) * (left > 1)]:
            total += math.exp(weight - top)
        if left != 1:
            log_q += own[world[variable]] - top - math.log(total) if left else -math.inf
    return log_q


@kernel
def propose_by_rules(
    rules: RuleArrays, starts: Ints, log_weights: Floats, goals: Ints, count: int, seed: int
) -> tuple[Ints, Floats]:
    """Go down from each goal, picking one instance of each head uniformly.

    Returns worlds `[count, sample, variable]` and log Q, which is -inf at a dead end.
    Variables outside the proof are drawn from the network, and count in Q with that probability.
    """
    np.random.seed(seed)  # Numba's own generator, which is per thread
    worlds = np.zeros((count, len(goals), len(starts) - 1), np.int32)
    log_q, state = np.full((count, len(goals)), -math.inf), _new_descent(rules, starts)
    for sample, goal in enumerate(goals):
        for draw in range(count if goal != FALSE else 0):
            picks = _descend(rules, starts, log_weights[sample], goal, goals[:0], state)
            log_q[draw, sample] = picks + _complete(
                starts, state.weights, worlds[draw, sample], True
            )
    return worlds, log_q


@kernel
def proposal_chance(
    rules: RuleArrays, starts: Ints, log_weights: Floats, worlds: Ints, goals: Ints
) -> Floats:
    """Return the log Q with which `propose_by_rules` reaches each world by its first proof."""
    proofs, _ = trace(rules, worlds, goals.reshape(-1, 1))
    log_q, state = np.zeros(len(goals)), _new_descent(rules, starts)
    for sample, world in enumerate(worlds):
        if len(world) and world[0] >= 0 and goals[sample] != FALSE:
            picks = _descend(
                rules, starts, log_weights[sample], goals[sample], proofs[sample], state
            )
            log_q[sample] = picks + _complete(starts, state.weights, world, False)
    return log_q


@kernel
def run_chains(log_p: Floats, log_q: Floats, dice: Floats, multiple_try: bool) -> Ints:
    """Return the row at which each sample's Metropolis-Hastings chain ends, or -1 for none.

    Row 0 is the start, and each step has an equal share of the rest. A row whose log Q is -inf
    is empty; a chain with an empty start accepts its first proposal.
    """
    steps, samples = dice.shape[0], dice.shape[1]
    draws = (len(log_p) - 1) // steps
    ends, log_w = np.full(samples, -1, np.int32), np.empty(len(log_p))
    for sample in range(samples):
        for row in range(len(log_p)):
            is_empty = log_q[row, sample] == -math.inf
            log_w[row] = -math.inf if is_empty else log_p[row, sample] - log_q[row, sample]
        current = 0 if log_w[0] > -math.inf else -1
        for step in range(steps):
            low, high = 1 + step * draws, 1 + (step + 1) * draws
            proposed = low + _pick(log_w[low:high], dice[step, sample, 0])
            for row in range(low, low if multiple_try else high):
                if log_w[row] > -math.inf and log_p[row, sample] > log_p[proposed, sample]:
                    proposed = row
            if log_w[proposed] == -math.inf:
                continue
            scale, others = max(log_w[proposed], log_w[max(current, 0)]), 0.0
            for row in range(low, high if multiple_try else low):
                others += math.exp(log_w[row] - scale) if row != proposed else 0.0
            forward = others + math.exp(log_w[proposed] - scale)
            backward = others + math.exp(log_w[max(current, 0)] - scale)
            if current < 0 or dice[step, sample, 1] * backward < forward:
                current = proposed
        ends[sample] = current
    return ends
