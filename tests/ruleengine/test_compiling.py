"""Programs that only a good variable order compiles. Budgets are in nodes, so nothing is timed."""

import math
import random

import numpy as np
import pytest

from ruleengine import Limits, loads

SMALL = Limits(nodes=1_000_000)


@pytest.mark.parametrize("numbering", ["breadth first", "shuffled"])
def test_a_hierarchy_compiles_however_it_is_numbered(numbering):
    count, names = 1500, list(range(1500))
    if numbering == "shuffled":
        random.Random(0).shuffle(names)
    facts = sorted(f"under({names[c]}, {names[(c - 1) // 4]})." for c in range(1, count))
    rules = f"0.5::label(C) :- C in 0..{count - 1}. never label(C), under(C, P), \\+ label(P)."
    ways = [1] * count  # the labellings under each class, given that it holds
    for child in reversed(range(1, count)):
        ways[(child - 1) // 4] *= ways[child] + 1
    atom = f"label({names[5]})"
    found = loads(" ".join([*facts, rules])).query(atom, limits=SMALL)[atom]
    assert found == pytest.approx(math.prod(ways[c] / (ways[c] + 1) for c in (5, 1, 0)))


@pytest.mark.parametrize("steps", [6, 50])
def test_a_hidden_markov_model_is_the_forward_algorithm(steps):
    start = "; ".join(f"0.1::at(0, {place})" for place in range(10))
    kb = loads(f"""{start}.
        0.3::at(T + 1, (S + 1) mod 10); 0.7::at(T + 1, (S + 9) mod 10) :- at(T, S), T < {steps}.
        P::beep(T) :- at(T, S), P is (S + 1) / 11.
        evidence(beep(0)). evidence(beep(1), false). evidence(beep(2)). query(at({steps}, 0)).""")
    belief, beep = np.full(10, 0.1), np.arange(1, 11) / 11
    for step in range(steps):
        belief *= {0: beep, 1: 1 - beep, 2: beep}.get(step, 1)
        belief = 0.3 * np.roll(belief, 1) + 0.7 * np.roll(belief, -1)
    assert [*kb.query(limits=SMALL).values()] == pytest.approx([belief[0] / belief.sum()])


def test_soft_transitivity_is_what_problog_gives():
    kb = loads(r"""town(T) :- between(1, 4, T). 0.5::road(A, B) :- town(A), town(B).
        0.6::wanted(A, C) :- road(A, B), road(B, C).
        gap :- wanted(A, C), \+ road(A, C). evidence(gap, false).""")
    assert kb.query("road(1,2)", limits=SMALL)["road(1,2)"] == pytest.approx(0.35887504)


def test_a_rule_that_always_holds_does_not_spoil_the_order():
    rules = r"""object(O) :- O in 0..4.
        0.3::colour(O, red); 0.7::colour(O, blue) :- object(O).
        0.3::shape(O, ball); 0.3::shape(O, can) :- object(O).
        0.5::left(O, P) :- object(O), object(P).
        member(O) :- {}.
        found(O) :- member(P), shape(P, can), left(O, P), O \= P, shape(O, ball).
        total(N) :- N is count(O : found(O))."""
    plain, roundabout = (
        loads(rules.format(body)).query("total(N)", limits=Limits(nodes=100_000))
        for body in ("object(O)", "colour(O, _)")
    )
    assert roundabout == pytest.approx(plain) and sum(plain.values()) == pytest.approx(1)


def test_constraints_are_conjoined_across_statements():
    kb = loads(r"""0.25::c(R, C, 1); 0.25::c(R, C, 2); 0.25::c(R, C, 3); 0.25::c(R, C, 4) :-
            R in 0..3, C in 0..3.
        never c(R, A, D), c(R, B, D), A < B. never c(A, C, D), c(B, C, D), A < B.
        same :- c(0, 0, D), c(1, 1, D).""")
    assert kb.query("same", limits=Limits(nodes=40_000))["same"] == pytest.approx(1 / 3)
