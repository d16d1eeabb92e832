"""Joins that are large enough to run on arrays as they are."""

import ruleengine
from ruleengine import Limits

CHAIN = "facts e/2. p(X, Y) :- e(X, Y). p(X, Z) :- e(X, Y), p(Y, Z)."


def chain(length):
    return ruleengine.loads(CHAIN, facts={"e": [(n, n + 1) for n in range(length)]})


def test_the_answers_to_a_query_count_once_against_the_limit():
    found = chain(200).rows("p(X, Y)", limits=Limits(atoms=25_000))
    assert [row[:2] for row in found] == [(x, y) for x in range(201) for y in range(x + 1, 201)]


def test_a_deep_recursion_is_followed_ahead_and_still_has_its_proof():
    kb = chain(3000)
    assert kb.query("p(0, 3000)", "p(1, 0)") == {"p(0,3000)": 1, "p(1,0)": 0}
    proof, steps = kb.explain("p(0, 3000)"), []
    while proof.children:
        steps.append(proof.children[0].atom)
        proof = proof.children[-1]
    assert steps == [f"e({n},{n + 1})" for n in range(3000)]


def test_a_sum_is_solved_for_the_value_to_look_up():
    """Each of these would otherwise try every pair, which takes minutes."""
    game = "n(N) :- N in 0..20000. w(N) :- n(N), K in [1, 3, 4], M is N - K, M >= 0, \\+ w(M)."
    found = ruleengine.loads(game).rows("w(N)", limits=Limits(seconds=10))
    assert [row.N for row in found] == [n for n in range(20001) if n % 7 not in (0, 2)]
    pairs = "n(N) :- N in 1..200000. c(C) :- C is count(M : n(M), n(N), M =:= N + 7)."
    assert ruleengine.loads(pairs).query("c(C)", limits=Limits(seconds=10)) == {"c(199993)": 1}
