"""Times `ruleengine.shortcuts`, and checks its counts."""

from functools import partial
from itertools import product

import numpy as np
from shortcut_digits import EIGHT_PAIRS, RULES
from timing import Table, cold_seconds, shown

import ruleengine

BITS = "neural a. neural b. neural c. output y/0. "
AND = BITS + "y :- a, b, c."
XOR = BITS + "on(1) :- a. on(2) :- b. on(3) :- c. y :- N is count(I : on(I)), N mod 2 =:= 1."
TOTAL = "neural digit(int) -> 0..9. output sum/1. sum(S) :- S is sum(D, I : digit(I, D))."
ODD = "neural digit(0..1) -> 0..9. output y/0. y :- digit(0, A), digit(1, B), (A + B) mod 2 =:= 1."


def _one_world(*bits: bool) -> dict[str, list[bool]]:
    return {name: [bit] for name, bit in zip("abc", bits, strict=True)}


def _count(rules: str, support: dict[str, object] | None) -> int | None:
    return ruleengine.shortcuts(ruleengine.loads(rules), support).count


def counting_shortcuts() -> Table:
    """Each call loads its rules, and also finds the examples and the classes to label."""
    digits = np.random.default_rng(0).integers(10, size=(3_000, 15))
    cases = [
        ("AND of three inputs", "all worlds", AND, None, 6),
        ("XOR of three inputs", "all worlds", XOR, None, 24),
        ("XOR of three inputs", "one world", XOR, _one_world(True, False, True), 192),
        ("AND of three inputs", "one world, all true", AND, _one_world(True, True, True), 48),
        ("AND of three inputs", "one world, one false", AND, _one_world(True, False, True), 336),
        ("sum of two digits", "the eight pairs", RULES, {"digit": EIGHT_PAIRS}, 36),
        ("sum of two digits", "all pairs", RULES, {"digit": list(product(range(10), repeat=2))}, 1),
        ("whether that sum is odd", "all worlds", ODD, None, 2 * 5**10),
        ("sum of four digits", "random, 3,000 samples", TOTAL, {"digit": digits[:, :4]}, 1),
        ("sum of 15 digits", "random, 3,000 samples", TOTAL, {"digit": digits}, 1),
    ]
    table = [["rules", "support", "count", "time"]]
    for label, worlds, rules, support, expected in cases:
        count = partial(_count, rules, support)
        seconds = cold_seconds(f"{label}, {worlds}", count)
        assert count() == expected
        table.append([label, worlds, f"{expected:,}", shown(seconds)])
    return table


SECTIONS = [counting_shortcuts]
