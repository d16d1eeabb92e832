"""A count or a sum that is only compared with constants keeps few running values."""

import math
import random
from fractions import Fraction
from itertools import product

import pytest

from ruleengine import Limits, loads

TESTS = {
    "N >= 3": lambda n: n >= 3,
    "N > 2.5": lambda n: n > 2.5,
    "N < 2": lambda n: n < 2,
    "N =< 1": lambda n: n <= 1,
    "N = 3": lambda n: n == 3,
    "N =\\= 2": lambda n: n != 2,
    "4 > N, N > 1": lambda n: 1 < n < 4,
    "N in 2..3": lambda n: n in (2, 3),
    "N in {1, 4}": lambda n: n in (1, 4),
    "\\+ N >= 2": lambda n: n < 2,
    "10 - 2 * N >= 5": lambda n: n <= 2.5,
    "M is N / 6, M > 0.5": lambda n: n > 3,
    "(N < 1 ; N > 4)": lambda n: not 1 <= n <= 4,
    "N >= 2, N * N < 10": lambda n: n >= 2 and n * n < 10,
    "N >= 2, even(N)": lambda n: n in (2, 4, 6),
}


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("amounts", [[1] * 6, [0, 0.5, 1, 2, 3, 0.25], [3, -2, 1, 4, -1.5, 2]])
def test_a_capped_total_gives_what_the_worlds_give(test, amounts):
    dice = random.Random(test)
    chances = [dice.choice([0.2, 0.5, 0.9, 1]) for _ in amounts]
    facts = "".join(f"{p}::a({n}, {amounts[n]}). " for n, p in enumerate(chances))
    total = "count(I : a(I, _))" if set(amounts) == {1} else "sum(A, I : a(I, A))"
    kb = loads(f"{facts} even(2). even(4). even(6). ok :- N is {total}, {test}.")
    expected = sum(
        math.prod(p if there else 1 - p for p, there in zip(chances, world, strict=True))
        for world in product([0, 1], repeat=len(amounts))
        if TESTS[test](sum(Fraction(a) * there for a, there in zip(amounts, world, strict=True)))
    )
    assert kb.query("ok")["ok"] == pytest.approx(expected)


def test_a_total_that_is_shown_is_not_capped():
    kb = loads("0.5::a(I) :- I in 1..4. many(N) :- N is count(I : a(I)), N >= 3.")
    assert kb.query("many(N)") == pytest.approx({"many(3)": 4 / 16, "many(4)": 1 / 16})


@pytest.mark.parametrize(("test", "counts"), [("N >= 3", [0, 1, 2]), ("N < 299", [299, 300])])
@pytest.mark.parametrize("inference", ["exact", "fuzzy"])
def test_the_work_is_linear_near_either_end(test, counts, inference):
    chance = 0.01 if counts[0] == 0 else 0.99
    kb = loads(f"{chance}::a(I) :- I in 1..300. ok :- N is count(I : a(I)), {test}.")
    rest = sum(math.comb(300, n) * chance**n * (1 - chance) ** (300 - n) for n in counts)
    found = kb.query("ok", inference=inference, limits=Limits(rules=5000))
    assert found["ok"] == pytest.approx(1 - rest)
