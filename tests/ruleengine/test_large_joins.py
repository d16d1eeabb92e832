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
