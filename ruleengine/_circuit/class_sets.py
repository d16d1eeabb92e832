"""Tests of which class a subject takes. A subject is a variable, a partition or a derived atom.

A test is a number. Halved, it names a pattern: the classes at which the verdict changes. Its last
bit is the verdict on class 0, so `test ^ 1` is the opposite test. Written for Python and Numba.
"""

from typing import NamedTuple

from .circuit import ZERO
from .sketching import UNSET

NEVER, ALWAYS = 0, 1
NO_VARIABLE = -1
_HASH_FACTOR, _HASH_MASK = 1_000_003, (1 << 40) - 1
# A subject, that subject's variable and width, and a range of `Tests.cuts`.
Pattern = tuple[int, int, int, int, int]


class Tests(NamedTuple):
    """A subject is known by its first pattern, which tells class 0 from the others."""

    patterns: list[Pattern]
    cuts: list[int]
    known: dict[int, int]  # patterns by their hash, which is never negative
    slots: list[int]  # by pattern: the score of its even test, or UNSET


def no_tests() -> Tests:
    return Tests([(0, NO_VARIABLE, 1, 0, 0)], [1], {0: 0}, [ZERO])


def new_subject(tests: Tests, variable: int, width: int) -> int:
    subject = len(tests.patterns)
    tests.patterns.append((subject, variable, width, 0, 1))
    tests.slots.append(UNSET)
    return subject


def one_class(tests: Tests, subject: int, value: int) -> int:
    width, start = tests.patterns[subject][2], len(tests.cuts)
    if value > 0:
        tests.cuts.append(value)
    if value + 1 < width:
        tests.cuts.append(value + 1)
    return 2 * _pattern(tests, subject, start) + int(value == 0)


def intersection(tests: Tests, one: int, other: int) -> int:
    """The two are about the same subject, unless one is a constant."""
    if one == NEVER or other in (one, ALWAYS):
        return one
    if one == ALWAYS or other == NEVER:
        return other
    subject, _, width, i, i_end = tests.patterns[one >> 1]
    _, _, _, j, j_end = tests.patterns[other >> 1]
    cuts, start, in_one, in_other = tests.cuts, len(tests.cuts), one & 1, other & 1
    while i < i_end or j < j_end:
        first, second = cuts[i] if i < i_end else width, cuts[j] if j < j_end else width
        before = in_one & in_other
        if first <= second:
            i, in_one = i + 1, in_one ^ 1
        if second <= first:
            j, in_other = j + 1, in_other ^ 1
        if in_one & in_other != before:
            cuts.append(min(first, second))
    return 2 * _pattern(tests, subject, start) + (one & other & 1)


def union(tests: Tests, one: int, other: int) -> int:
    return intersection(tests, one ^ 1, other ^ 1) ^ 1


def class_range(cuts: list[int], pattern: Pattern, place: int) -> tuple[int, int]:
    """Return the classes from one cut to the next. A test passes every second such range, from
    the place `start - (test & 1)` on."""
    _, _, width, start, end = pattern
    return cuts[place] if place >= start else 0, cuts[place + 1] if place + 1 < end else width


def _pattern(tests: Tests, subject: int, start: int) -> int:
    """Return the pattern with the cuts from `start` on, which stay only if it is new."""
    patterns, cuts, known, slots = tests
    mark = found = subject
    if len(cuts) == start:
        return 0
    if len(cuts) > start + 1 or cuts[start] > 1:
        for place in range(start, len(cuts)):
            mark = (mark * _HASH_FACTOR + cuts[place]) & _HASH_MASK
        while mark in known:
            found = known[mark]
            owner, _, _, low, high = patterns[found]
            if owner == subject and cuts[low:high] == cuts[start:]:
                break
            mark += 1
        else:
            known[mark] = len(patterns)
            patterns.append((subject, patterns[subject][1], patterns[subject][2], start, len(cuts)))
            slots.append(UNSET)
            return len(patterns) - 1
    while len(cuts) > start:
        cuts.pop()
    return found
