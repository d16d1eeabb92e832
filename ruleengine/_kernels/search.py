"""Kernels that search for a world with a given answer: back search, and one-symbol repair."""

import math

import numpy as np

from .._circuit.circuit import Circuit
from .._ground import arrays
from .._ground.arrays import HOLDS_ITSELF, NO_RULE, Floats, Ints, RuleArrays
from .jit import Flags, kernel
from .worlds import accepts

_derive = kernel(arrays.derive)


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
def _is_open(rules: RuleArrays, rule: int, column_starts: Ints, log_weights: Floats) -> bool:
    """False if the rule needs a class that this sample rules out, as a `given` input does."""
    for place in range(rules.literal_starts[rule], rules.literal_starts[rule + 1]):
        atom = rules.literals[place]
        if atom >= 0 and rules.variable[atom] >= 0:
            column = column_starts[rules.variable[atom]] + rules.value[atom]
            if log_weights[column] == -math.inf:
                return False
    return True


@kernel
def _instances(
    rules: RuleArrays, atom: int, column_starts: Ints, log_weights: Floats, sieve: bool, out: Ints
) -> int:
    """Return G(atom), the number of rule instances to choose from. With `sieve`, list them."""
    low, high = rules.rule_starts[atom], rules.rule_starts[atom + 1]
    count = 0 if sieve else high - low
    for rule in range(low, high if sieve else low):
        out[count] = rule
        count += _is_open(rules, rule, column_starts, log_weights)
    return count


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


@kernel
def _descend(
    rules: RuleArrays,
    starts: Ints,
    weights: Floats,
    goal: int,
    world: Ints,
    scratch: Ints,
    stamp: int,
) -> float:
    """Fill in the variables of one random proof of the goal, and return its log Q."""
    atoms = len(rules.variable)
    visited, stack, options = scratch[:atoms], scratch[atoms : 2 * atoms], scratch[2 * atoms :]
    sieve = False
    for weight in weights:
        sieve |= weight == -math.inf
    stack[0] = goal
    height, log_q = int(goal >= 0), 0.0
    while height > 0:
        height -= 1
        atom = stack[height]
        variable = rules.variable[atom]
        if variable >= 0:
            if world[variable] >= 0:
                return -math.inf
            world[variable] = rules.value[atom]
        elif rules.value[atom] == 0:
            ways = _instances(rules, atom, starts, weights, sieve, options)
            if ways == 0:
                return -math.inf
            log_q -= math.log(ways)
            choice = int(np.random.random() * ways)
            rule = options[choice] if sieve else rules.rule_starts[atom] + choice
            for place in range(rules.literal_starts[rule], rules.literal_starts[rule + 1]):
                premise = rules.literals[place]
                if premise >= 0 and visited[premise] != stamp:
                    visited[premise], stack[height] = stamp, premise
                    height += 1
    return log_q


@kernel
def propose_by_rules(
    rules: RuleArrays, starts: Ints, log_weights: Floats, goals: Ints, count: int, seed: int
) -> tuple[Ints, Floats]:
    """Go down from each goal, picking one instance of each head uniformly.

    Returns worlds `[count, sample, variable]` and log Q, which is -inf where two picks clash.
    Variables outside the proof are drawn from the network, and count in Q with that probability.
    """
    np.random.seed(seed)  # Numba's own generator, which is per thread
    worlds = np.full((count, len(goals), len(starts) - 1), -1, np.int32)
    log_q = np.empty((count, len(goals)))
    scratch = np.full(2 * len(rules.variable) + len(rules.literal_starts), -1, np.int32)
    for sample, goal in enumerate(goals):
        weights = log_weights[sample]
        for draw in range(count):
            world, stamp = worlds[draw, sample], sample * count + draw
            log_q[draw, sample] = _descend(rules, starts, weights, goal, world, scratch, stamp)
            for variable in range(len(world)):
                if world[variable] < 0:
                    own = weights[starts[variable] : starts[variable + 1]]
                    world[variable] = _pick(own, np.random.random())
                    log_q[draw, sample] += own[world[variable]]
    return worlds, log_q


@kernel
def proposal_chance(
    rules: RuleArrays, starts: Ints, log_weights: Floats, worlds: Ints, goals: Ints
) -> Floats:
    """Return the log Q with which `propose_by_rules` reaches each world by its first proof."""
    proofs, _ = trace(rules, worlds, goals.reshape(-1, 1))
    log_q, options = np.zeros(len(goals)), np.empty(len(rules.literal_starts), np.int32)
    for sample, world in enumerate(worlds):
        weights = log_weights[sample]
        picked = np.zeros(len(world), np.bool_)
        for atom, rule in enumerate(proofs[sample]):
            if rule >= 0:
                log_q[sample] -= math.log(_instances(rules, atom, starts, weights, True, options))
            elif rule == HOLDS_ITSELF and rules.variable[atom] >= 0:
                picked[rules.variable[atom]] = True
        for variable, value in enumerate(world):
            if value >= 0 and not picked[variable]:
                log_q[sample] += weights[starts[variable] + value]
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


@kernel
def _best_repair(circuit: Circuit, root: int, weights: Floats, world: Ints) -> bool:
    """Make the most probable change of one variable that reaches the root, if there is one."""
    starts = circuit.column_starts
    best_gain, best_variable, best_value = -math.inf, -1, 0
    for variable in range(len(world)):
        old = world[variable]
        for value in range(starts[variable + 1] - starts[variable]):
            gain = weights[starts[variable] + value] - weights[starts[variable] + old]
            world[variable] = value
            if gain > best_gain and accepts(circuit, root, world):
                best_gain, best_variable, best_value = gain, variable, value
        world[variable] = old
    if best_variable >= 0:
        world[best_variable] = best_value
    return best_variable >= 0


@kernel
def repair(
    circuit: Circuit, roots: Ints, formed: Circuit, log_weights: Floats, worlds: Ints, dice: Floats
) -> None:
    """Change each world in place until it reaches its root; one that cannot becomes all -1.

    Between tries it takes a random-walk step among the worlds under the root of `formed`.
    """
    starts = circuit.column_starts
    for sample, world in enumerate(worlds):
        weights, root = log_weights[sample], roots[sample]
        if len(world) == 0 or world[0] < 0:
            continue
        for step in range(len(dice) + 1):
            if accepts(circuit, root, world) or _best_repair(circuit, root, weights, world):
                break
            if step == len(dice):
                world[:] = -1
                break
            variable = int(dice[step, sample, 0] * len(world))
            old, own = world[variable], weights[starts[variable] : starts[variable + 1]]
            well_formed = np.full(len(own), -math.inf)
            for value in range(len(own)):
                world[variable] = value
                if value != old and accepts(formed, formed.roots[0], world):
                    well_formed[value] = 0.0
            new = _pick(well_formed, dice[step, sample, 1])
            moves = well_formed[new] == 0.0 and dice[step, sample, 2] < math.exp(
                own[new] - own[old]
            )
            world[variable] = new if moves else old
