"""Kernels that run a ground program on 64 worlds at once, one in each bit of a word."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._ground.arrays import Feedback, Floats, Ints, RuleArrays
from .jit import Flags, kernel
from .scalar import softmax

Words = NDArray[np.uint64]
_NONE, _ALL, _FIRST = np.uint64(0), np.uint64(2**64 - 1), np.uint64(1)


class WordProgram(NamedTuple):
    rules: RuleArrays
    feedback: Feedback
    column_starts: Ints
    variables: Ints  # those that the rules read
    evidence: int


@kernel
def _truth(truths: Words, literal: int) -> np.uint64:
    word: np.uint64 = truths[literal] if literal >= 0 else ~truths[~literal]
    return word


@kernel
def _body(starts: Ints, literals: Ints, rule: int, truths: Words) -> np.uint64:
    word = _ALL
    for place in range(starts[rule], starts[rule + 1]):
        word &= _truth(truths, literals[place])
    return word


@kernel
def _derive(
    program: WordProgram, columns: Words, truths: Words, queue: Ints, queued: Flags
) -> None:
    """Set the worlds in which each needed atom holds, from those in which each column does.

    On a cycle an atom is visited again only when it gains a world, so at most 64 times.
    """
    order, group_starts, rule_starts, starts, literals, variable, value = program.rules
    user_starts, users, heads = program.feedback
    for atom in order:
        if variable[atom] >= 0:
            truths[atom] = columns[program.column_starts[variable[atom]] + value[atom]]
        else:
            truths[atom] = _ALL if value[atom] else _NONE
    for group in range(len(group_starts) - 1):
        low, size = group_starts[group], group_starts[group + 1] - group_starts[group]
        front = back = waiting = 0
        for place in range(low, low + size):
            atom = order[place]
            for rule in range(rule_starts[atom], rule_starts[atom + 1]):
                truths[atom] |= _body(starts, literals, rule, truths)
            if size > 1 and truths[atom]:
                queue[back], queued[atom] = atom, True
                back, waiting = back + 1, waiting + 1
        while waiting:
            atom = queue[front]
            front, waiting, queued[atom] = 0 if front == size else front + 1, waiting - 1, False
            for place in range(user_starts[atom], user_starts[atom + 1]):
                head = heads[place]
                gained = _body(starts, literals, users[place], truths) & ~truths[head]
                truths[head] |= gained
                if gained and not queued[head]:
                    queue[back], queued[head] = head, True
                    back, waiting = 0 if back == size else back + 1, waiting + 1


@kernel
def _scratch(program: WordProgram) -> tuple[Words, Words, Ints, Flags]:
    atoms = len(program.rules.variable)
    columns, truths = np.zeros(program.column_starts[-1], np.uint64), np.zeros(atoms, np.uint64)
    return columns, truths, np.empty(atoms + 1, np.int32), np.zeros(atoms, np.bool_)


@kernel
def _count(word: np.uint64) -> int:
    """LLVM turns this loop into one instruction."""
    count = 0
    while word:
        word &= word - _FIRST
        count += 1
    return count


@kernel
def _coins(chance: float, undecided: np.uint64, state: Words) -> np.uint64:
    """Toss a coin for each set bit, by comparing random binary digits with those of the chance."""
    heads = undecided if chance >= 1.0 else _NONE
    while undecided and 0.0 < chance < 1.0:
        # SplitMix64.
        state[0] += np.uint64(0x9E3779B97F4A7C15)
        digits = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        digits = (digits ^ (digits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        digits ^= digits >> np.uint64(31)
        is_one = chance >= 0.5
        heads |= undecided & digits if is_one else _NONE
        undecided &= ~digits
        chance = 2 * chance - is_one
    return heads


@kernel
def tally(
    program: WordProgram, logits: Floats, goals: Ints, draws: int, seeds: Words, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Draw worlds for each sample, and count those that have each goal and the evidence.

    With `weights` for the goals, also return by column the weighted count of such worlds, and the
    count of all worlds, that have the column.
    """
    starts, shape = program.column_starts, (len(weights), logits.shape[1])
    hits, with_goals, overall = np.zeros(goals.shape), np.zeros(shape), np.zeros(shape)
    columns, truths, queue, queued = _scratch(program)
    chances = np.empty(len(columns))
    for sample in range(len(logits)):
        state = seeds[sample : sample + 1].copy()
        softmax(starts, logits[sample], chances, False)
        possible = _ALL
        for variable in range(len(starts) - 1):
            # Each class gets its chance given that no earlier one is taken.
            rest = 0.0
            for column in range(starts[variable + 1] - 1, starts[variable] - 1, -1):
                rest += chances[column]
                chances[column] = chances[column] / rest if rest else 0.0
            possible = possible if rest else _NONE
        for done in range(0, draws, 64):
            worlds = possible >> np.uint64(max(0, done + 64 - draws))
            for variable in program.variables:
                undecided = worlds
                for column in range(starts[variable], starts[variable + 1]):
                    columns[column] = _coins(chances[column], undecided, state)
                    undecided &= ~columns[column]
                    if len(weights):
                        overall[sample, column] += _count(columns[column])
            _derive(program, columns, truths, queue, queued)
            worlds &= _truth(truths, program.evidence)
            for place, goal in enumerate(goals[sample]):
                found = worlds & _truth(truths, goal)
                hits[sample, place] += _count(found)
                for column in range(len(columns) if found and len(weights) else 0):
                    with_goals[sample, column] += weights[sample, place] * _count(
                        found & columns[column]
                    )
    return hits, with_goals, overall


@kernel
def satisfied(program: WordProgram, goals: Ints, worlds: Ints) -> Flags:
    """Test worlds `[draws, sample, variable]` for each sample's goal and the evidence."""
    draws, samples, _ = worlds.shape
    verdicts = np.zeros((draws, samples), np.bool_)
    columns, truths, queue, queued = _scratch(program)
    for done in range(0, draws * samples, 64):
        columns[:] = _NONE
        for bit in range(min(64, draws * samples - done)):
            world = worlds[(done + bit) // samples, (done + bit) % samples]
            for variable in program.variables:
                column = program.column_starts[variable] + world[variable]
                columns[column] |= _FIRST << np.uint64(bit)
        _derive(program, columns, truths, queue, queued)
        for bit in range(min(64, draws * samples - done)):
            draw, sample = divmod(done + bit, samples)
            word = _truth(truths, goals[sample]) & _truth(truths, program.evidence)
            verdicts[draw, sample] = word >> np.uint64(bit) & _FIRST
    return verdicts
