"""Reads a circuit of fuzzy scores off a ground program without cycles, in linear time.

Each atom becomes a test of some subject. Written for both Python and Numba.
"""

import heapq
from typing import NamedTuple

import numpy as np

from .._ground.arrays import Ints, RuleTable
from .circuit import ONE, ZERO, Sketch
from .class_sets import (
    ALWAYS,
    NEVER,
    NO_VARIABLE,
    Tests,
    intersection,
    new_subject,
    no_tests,
    one_class,
    union,
)
from .scores import every, mix, score_of
from .sketching import UNSET, Nodes, atoms_under, finished, no_nodes

_MAX_SPLITS = 8  # how deep bodies are split by class; a bound keeps the time linear


class AtomBodies(NamedTuple):
    """The bodies of one atom. Each has at most one test of a subject."""

    tests: list[int]
    starts: list[int]  # by body
    places: list[int]  # by subject: scratch room, for its place in some list


class Branch(NamedTuple):
    """Some of an atom's bodies, given that a test passes. They are a range of a list."""

    parent: int
    test: int
    splits: int
    low: int
    high: int


def fuzzy_sketch(rules: RuleTable, leaders: Ints, widths: Ints, roots: Ints) -> tuple[Sketch, bool]:
    """The atoms of a partition have one leader. At a cycle, return nothing and True.

    The nodes that a root needs come before those that only later roots do.
    """
    order, is_cyclic = atoms_under(rules, leaders, roots)
    tests, nodes, bodies = no_tests(), no_nodes(), AtomBodies([ALWAYS], [0], [0])
    if is_cyclic:
        return finished(nodes, order[:0], 2), True
    by_atom, subjects = [UNSET] * len(leaders), np.zeros(len(widths), np.int64)
    variables, values, slots = rules.variable, rules.value, [ZERO][:0]
    for atom in order:
        end = atom + 1
        while end < len(leaders) and leaders[end] == atom:
            end += 1
        for own in range(atom, end):
            variable, value = variables[own], values[own]
            if variable >= 0:
                if not subjects[variable]:
                    subjects[variable] = new_subject(tests, variable, widths[variable])
                subject = int(subjects[variable])
                if widths[variable] == 2:  # the commonest case needs no search
                    by_atom[own] = 2 * subject + 1 - value
                else:
                    by_atom[own] = one_class(tests, subject, value)
            elif value:
                by_atom[own] = ALWAYS
            else:
                _read_bodies(rules, own, by_atom, tests, bodies)
                by_atom[own] = _either(tests, nodes, bodies)
        if end > atom + 1:
            _as_partition(tests, nodes, by_atom, atom, end)
        while len(slots) < len(roots):
            root = roots[len(slots)]
            if by_atom[max(root, ~root)] == UNSET:
                break
            slots.append(score_of(tests, nodes, by_atom[max(root, ~root)] ^ int(root < 0)))
    return finished(nodes, slots, 2), False


def _as_partition(tests: Tests, nodes: Nodes, by_atom: list[int], first: int, end: int) -> None:
    subject = new_subject(tests, NO_VARIABLE, end - first)
    for atom in range(first, end):
        score = score_of(tests, nodes, by_atom[atom])
        by_atom[atom] = test = one_class(tests, subject, atom - first)
        tests.slots[test >> 1] = score ^ (test & 1)


def _read_bodies(
    rules: RuleTable, atom: int, by_atom: list[int], tests: Tests, bodies: AtomBodies
) -> None:
    """Leave out the tests that always pass, and the bodies that never do."""
    rule_starts, literal_starts, literals, _, _ = rules
    own, starts, places = bodies
    patterns = tests.patterns
    own.clear()
    starts.clear()
    starts.append(0)
    while len(places) < len(patterns):
        places.append(0)
    for rule in range(rule_starts[atom], rule_starts[atom + 1]):
        start, test = len(own), ALWAYS
        for position in range(literal_starts[rule], literal_starts[rule + 1]):
            literal = literals[position]
            test = by_atom[literal] if literal >= 0 else by_atom[~literal] ^ 1
            if test > ALWAYS:
                subject = patterns[test >> 1][0]
                place = places[subject]
                if start <= place < len(own) and patterns[own[place] >> 1][0] == subject:
                    own[place] = test = intersection(tests, own[place], test)
                else:
                    places[subject] = len(own)
                    own.append(test)
            if test == NEVER:
                break
        if test != NEVER:
            starts.append(len(own))
        while len(own) > starts[-1]:
            own.pop()


def _either(tests: Tests, nodes: Nodes, bodies: AtomBodies) -> int:
    """Return the test that some body passes."""
    own, starts, patterns = bodies.tests, bodies.starts, tests.patterns
    for body in range(len(starts) - 1):
        if starts[body] == starts[body + 1]:
            return ALWAYS
    for test in own:
        if patterns[test >> 1][0] != patterns[own[0] >> 1][0]:
            score, subject = _any(tests, nodes, bodies), new_subject(tests, NO_VARIABLE, 2)
            tests.slots[subject] = score
            return 2 * subject
    whole = NEVER
    for test in own:
        whole = union(tests, whole, test)
    return whole


def _any(tests: Tests, nodes: Nodes, bodies: AtomBodies) -> int:
    """Bodies that need different classes of one subject add. The rest count as independent."""
    own, starts, slots = bodies.tests, bodies.starts, tests.slots
    members = list(range(len(starts) - 1))
    owners, cases = [0] * len(members), [Branch(-1, ALWAYS, 0, 0, len(members))]
    number = 0
    while number < len(cases):
        if cases[number].high - cases[number].low > 1 and cases[number].splits < _MAX_SPLITS:
            _split(tests, bodies, cases, number, members, owners)
        number += 1
    scores, child = [ZERO] * len(cases), len(cases) - 1
    failures, factors, weighted = [ONE], [ONE][:0], [(ZERO, ZERO)]
    for number in range(len(cases) - 1, -1, -1):
        while cases[child].parent == number:
            weighted.append((score_of(tests, nodes, cases[child].test), scores[child]))
            if cases[child].low == cases[child].high:
                failures.append(mix(nodes.edges, weighted) ^ 1)
                weighted.clear()
            child -= 1
        for member in range(cases[number].low, cases[number].high):
            body = members[member]
            if owners[body] != number:
                continue
            score = ONE
            for place in range(starts[body], starts[body + 1]):
                score = slots[own[place] >> 1] ^ (own[place] & 1)
                if score >= UNSET:
                    score = score_of(tests, nodes, own[place])
                if starts[body + 1] - starts[body] > 1:
                    factors.append(score)
            failures.append((every(nodes.edges, factors) if len(factors) > 0 else score) ^ 1)
        scores[number] = every(nodes.edges, failures) ^ 1
    return scores[0]


def _split(
    tests: Tests,
    bodies: AtomBodies,
    cases: list[Branch],
    number: int,
    members: list[int],
    owners: list[int],
) -> None:
    """Hand a case's bodies on to new cases, which differ in the class of a subject.

    The cases of one subject begin with the one for its other classes, which has no bodies.
    """
    _, _, splits, low, high = cases[number]
    uses, end = _contested(tests, bodies, members, low, high), 0
    while end < len(uses):
        start, first_case, first_member, taken = end, len(cases), len(members), NEVER
        cases.append(Branch(number, NEVER, 0, 0, 0))
        places = [0][:0]
        while end < len(uses) and uses[end][0] == uses[start][0]:
            test, before = uses[end][1], len(members)
            is_apart = intersection(tests, taken, test) == NEVER
            while end < len(uses) and uses[end][1] == test:
                _, _, body, place = uses[end]
                if is_apart and owners[body] == number:
                    members.append(body)
                    places.append(place)
                end += 1
            if len(members) > before:
                cases.append(Branch(number, test, splits + 1, before, len(members)))
                taken = union(tests, taken, test)
        if len(cases) <= first_case + 2:
            while len(cases) > first_case:
                cases.pop()
            continue
        cases[first_case] = Branch(number, taken ^ 1, 0, 0, 0)
        for child in range(first_case + 1, len(cases)):
            for member in range(cases[child].low, cases[child].high):
                owners[members[member]] = child
                bodies.tests[places[member - first_member]] = ALWAYS


def _contested(
    tests: Tests, bodies: AtomBodies, members: list[int], low: int, high: int
) -> list[tuple[int, int, int, int]]:
    """List the uses of each subject that some bodies test in different ways.

    Each has its subject's rank, its test, its body and its place. The subjects with the most uses
    come first, and among those the narrowest.
    """
    own, starts, places = bodies
    patterns, tallies = tests.patterns, [(0, ALWAYS, 0, False)]  # subject, a test, uses, verdict
    has_any = False
    for member in range(low, high):
        for place in range(starts[members[member]], starts[members[member] + 1]):
            test = own[place]
            subject = patterns[test >> 1][0]
            entry = places[subject]
            if entry < len(tallies) and tallies[entry][0] == subject:
                _, first, count, differs = tallies[entry]
                tallies[entry] = subject, first, count + 1, differs or test != first
                has_any |= test != first
            else:
                places[subject] = len(tallies)
                tallies.append((subject, test, 1, False))
    uses = [(0, 0, 0, 0)][:0]
    for member in range(low, high if has_any else low):
        for place in range(starts[members[member]], starts[members[member] + 1]):
            subject, _, width, _, _ = patterns[own[place] >> 1]
            _, _, count, differs = tallies[places[subject]]
            if differs:
                rank = (-count << 38) + (min(width, 1023) << 28) + places[subject]
                heapq.heappush(uses, (rank, own[place], members[member], place))
    # Numba takes seconds longer to compile a sort.
    return [heapq.heappop(uses) for _ in range(len(uses))]
