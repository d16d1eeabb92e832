import math
import random
from itertools import count

import pytest
import torch

from ruleengine import Error, Limits, RulesError, loads
from ruleengine.neural import Reasoner

PARITY = "even(0). odd(X) :- even(X-1), X < 10. even(X) :- odd(X-1), X < 10."


def test_a_sum_in_a_body_atom_binds_its_variable():
    kb = loads(PARITY)
    assert list(kb.query("odd(X)")) == [f"odd({n})" for n in (1, 3, 5, 7, 9)]
    assert kb.query("odd(7)", "odd(4)") == {"odd(7)": 1, "odd(4)": 0}


@pytest.mark.parametrize(
    ("rules", "found"),
    [
        ("n(3). p(X) :- n(X + 1).", [2]),
        ("n(3). p(X) :- n(10 - X).", [7]),
        ("n(3). p(X) :- n(Y), Y is -X + 1.", [-2]),
        ("n(3). m(1). p(X) :- m(D), n(D + X).", [2]),
        ("n(3). p(1) :- n(X - 1), X > 3. p(2) :- n(X - 1), X > 4.", [1]),
        ("n(3). n(4). p(S) :- S is sum(X : n(X - 1)).", [9]),
        ("p(3). p(X) :- p(X + 1), X > 0.", [1, 2, 3]),
        ("p(0). p(X) :- X > 0, 3 > X, p(X - 1).", [0, 1, 2]),
        ("p(0). 0.5::p(X) :- p(X - 2), X =< 4.", [0, 2, 4]),
    ],
)
def test_other_sums_are_solved(rules, found):
    assert list(loads(rules).query("p(X)")) == [f"p({n})" for n in found]


def test_a_recursion_that_ends_going_down_still_runs_from_its_call():
    kb = loads("f(0, 0). f(1, 1). f(N, A + B) :- N > 1, N < 10 ** 9, f(N - 1, A), f(N - 2, B).")
    assert kb.query("f(10, X)") == {"f(10,55)": 1}
    with pytest.raises(RulesError, match="unbound-variable"):
        loads("p(0). p(X) :- p(X - 1).").query("p(X)")


def test_deriving_a_certain_atom_again_counts_towards_no_limit():
    ring = " ".join(f"r({n}, {(n + 1) % 30})." for n in range(30))
    kb = loads(ring + "r(X, Z) :- r(X, Y), r(Y, Z).")
    assert len(kb.query("r(X, Y)", limits=Limits(rules=3000))) == 900


def test_a_large_learned_table_loads():
    assert loads("type rel = 1..92. learned two(rel, rel, rel).").classes("two") == [False, True]
    with pytest.raises(RulesError, match="100,000,000 weights"):
        loads("type rel = 1..1000. learned two(rel, rel, rel).")


def test_a_name_is_normalised_in_a_long_run_of_facts():
    facts = " ".join(f"a\u212b({n})." for n in range(250))
    assert loads(facts + " q :- a\u212b(7), a\u00c5(8).").query("q") == {"q": 1}


def formula(dice, numbers, depth, joint):
    """Return a body in which no fact is used twice, the facts, and its probability."""
    if not depth or dice.random() < 0.2:
        name, chance = f"f{next(numbers)}", dice.choice([0.2, 0.5, 0.7, 1])
        fact = f"{chance}::{name}. " if chance < 1 else f"{name}. "
        return (name, fact, chance) if dice.random() < 0.8 else (f"\\+ {name}", fact, 1 - chance)
    parts = [formula(dice, numbers, depth - 1, ",;"[joint == ","]) for _ in range(2)]
    texts, facts, chances = zip(*parts, strict=True)
    chance = math.prod(chances) if joint == "," else 1 - math.prod(1 - c for c in chances)
    return f"({f' {joint} '.join(texts)})", "".join(facts), chance


def test_fuzzy_counts_a_condition_once_as_written():
    kb = loads("0.5::a. 0.5::b. 0.5::c. o :- a, (b ; c). two :- a, b. two :- a, c.")
    assert kb.query("o", "two", inference="fuzzy") == pytest.approx({"o": 0.375, "two": 0.4375})
    for seed in range(40):
        body, facts, chance = formula(random.Random(seed), count(), 4, ",")
        kb = loads(f"{facts} o :- {body}. n :- \\+ {body}. 0.5::h :- {body}.")
        expected = {"o": chance, "n": 1 - chance, "h": chance / 2}
        assert kb.query("o", "n", "h", inference="fuzzy") == pytest.approx(expected), body


def test_fuzzy_factors_each_instance_of_a_rule():
    facts = "".join(f"0.5::{name}(X) :- X in 1..2. " for name in "abc")
    kb = loads(facts + "o :- a(X), (b(X) ; c(X)).")
    assert kb.query("o", inference="fuzzy") == pytest.approx(kb.query("o"))


@pytest.mark.parametrize(
    "fact",
    [
        (0.9, ("a", "b")),
        (torch.tensor(0.9), ("a", "b")),
        ("a", torch.tensor(0.9, requires_grad=True)),
    ],
)
def test_a_weight_inside_a_fact_is_refused(fact):
    rules = "facts edge/2. output hit/0. hit :- edge(a, b)."
    with pytest.raises(Error, match=r"`neural` input.*P::edge"):
        Reasoner(loads(rules))(edge=[[fact]])
    with pytest.raises(Error, match=r"`neural` input.*P::edge"):
        loads(rules, facts={"edge": [fact]})


def test_a_function_cannot_return_a_tensor_that_needs_a_gradient():
    weight = torch.tensor(0.9, requires_grad=True)
    kb = loads("function w/1. P::a :- P is w(1).", functions={"w": lambda _: weight})
    with pytest.raises(RulesError, match=r"failed-function.*`neural` input"):
        kb.query("a")
