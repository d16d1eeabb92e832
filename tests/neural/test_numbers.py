"""A `given` number means what the same number means as a fact."""

import math

import numpy as np
import pytest
import torch
from second_device import second_device

from ruleengine import Error, loads
from ruleengine._inference.table import INFERENCES
from ruleengine.neural import NGS, Exact, Keyed, Reasoner, WSNeSyL

NUMBERS = "given a -> number. given b -> number. given cost(int) -> number."
FACTS = "facts a/1. facts b/1. facts cost/2."
COMMON = "neural c -> 0..2. output out/1. out(none) :- c(2)."
COMPARED = [
    "out(K) :- c(K), a(A), A > 0.3.",
    "out(K) :- c(K), a(A), b(B), A + B =:= 0.3.",
    "out(K) :- c(K), a(A), b(B), A * (K + 1) >= B - 0.1.",
    "ratio(A / B) :- a(A), b(B). out(K) :- c(K), ratio(R), R =< 2. out(some) :- ratio(_).",
    "out(K) :- c(K), a(A), b(B), D is abs(A - B), E = D, max(E, 0.1) < 0.2.",
    "out(zero) :- a(0), c(0). out(other) :- b(B), B \\= 0.1, c(1). out(is) :- b(B), B = 0.2.",
    "out(I) :- cost(I, C), \\+ (cost(_, D), D < C), c(0).",
    "out(N) :- N is count(I : cost(I, C), a(A), C > A, c(1)), size(cost, 3).",
    "out(K) :- c(K), a(A), floor(A * 10) mod 2 =:= 1.",
    "0.3::out(I) :- cost(I, C), C > 0.1. never a(A), A > 0.25, c(1).",
    "v(X) :- a(X) ; b(X). out(K) :- c(K), v(X), X > 0.1.",
    "out(one) :- c(0), a(A), A > 0.1. out(one) :- c(1). out(one) :- c(0), b(B), B > 0.1.",
]
STATED = [
    "out(A) :- a(A), c(0).",
    "out(K) :- c(K), S is sum(C, I : cost(I, C)), a(A), S > A.",
    "P::out(hit) :- a(P), b(B), B > 0.1.",
    "out(I) :- a(X), cost(I, X).",
    "v(X) :- a(X) ; b(X). 0.5::out(hit) :- v(X), X > 0.1.",
    "out(N) :- N is count(C : cost(_, C)).",
    "over(X, Y) :- X > Y. out(K) :- c(K), a(A), over(A, 0.1).",
    "n(0). n(N + 1) :- n(N), a(A), N < A * 10. out(N) :- n(N), c(0).",
    "out(K) :- c(K), a(A), X is A * 10, X in 1..2.",
]


def batch(dtype=torch.float32, size=12):
    torch.manual_seed(0)
    values = torch.tensor([0, 0.1, 0.2, 0.3, 0.4], dtype=dtype)
    a, b, cost = (values[torch.randint(5, shape)] for shape in [(size,), (size,), (size, 3)])
    a[0], b[0], b[1] = 0.1, 0.2, a[1]
    return {"a": a, "b": b, "cost": cost, "c": torch.randn(size, 3).double().requires_grad_()}


def as_facts(inputs):
    facts = {name: [[x] for x in inputs[name].numpy()] for name in "ab"}
    return inputs | facts | {"cost": [list(enumerate(row)) for row in inputs["cost"].numpy()]}


def chances(answers):
    rows = answers.log_probs.exp().tolist()
    return {
        (n, value): p
        for n, row in enumerate(rows)
        for value, p in zip(answers.values, row, strict=True)
        if p
    }


def both(rule, inputs, **options):
    reasoner = Reasoner(loads(NUMBERS + COMMON + rule), **options)
    stated = Reasoner(loads(FACTS + COMMON + rule.replace("size(cost, 3)", "true")), **options)
    return reasoner, reasoner(**inputs), stated(**as_facts(inputs))


@pytest.mark.parametrize("rule", COMPARED + STATED)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_numbers_mean_what_facts_do(rule, dtype):
    inputs = batch(dtype)
    reasoner, found, wanted = both(
        rule, inputs, backend="numba" if dtype.itemsize == 4 else "torch"
    )
    assert chances(found) == pytest.approx(chances(wanted))
    y = wanted.predict()
    gradients = [torch.autograd.grad(Exact()(each, y), inputs["c"]) for each in (found, wanted)]
    torch.testing.assert_close(*gradients)
    assert reasoner.decode(**inputs) == [list(own) for own in decoded(rule, inputs)]
    assert (len(reasoner._preparer.inferences) == 1) == (rule in COMPARED)


def decoded(rule, inputs):
    stated = Reasoner(loads(FACTS + COMMON + rule.replace("size(cost, 3)", "true")))
    return stated.decode(**as_facts(inputs))


@pytest.mark.parametrize("inference", INFERENCES)
@pytest.mark.parametrize("rule", COMPARED[-2:])
def test_every_inference_scores_them_as_facts(inference, rule):
    _, found, wanted = both(rule, batch(), inference=inference, draws=20_000)
    assert chances(found) == pytest.approx(
        chances(wanted), abs=0.02 if inference == "sample" else 1e-9
    )
    y = wanted.predict()
    assert WSNeSyL()(found, y).isfinite()
    assert NGS()(found, y).isfinite()


def test_nan_is_missing():
    inputs = batch()
    inputs["a"][::3] = math.nan
    guarded = "out(gap) :- a(A), missing(A). out(K) :- c(K), a(A), \\+ missing(A), A > 0.1."
    reasoner, found, wanted = both(guarded, inputs)
    assert chances(found) == pytest.approx(chances(wanted))
    assert len(reasoner._preparer.inferences) == 1
    rule = "out(K) :- c(K), b(B), B > 0.35, a(A), A / B > 0.1."
    inputs["b"][::3] = 0
    reasoner, found, wanted = both(rule, inputs)
    assert chances(found) == pytest.approx(chances(wanted))
    inputs["b"][3] = 0.4
    with pytest.raises(Error, match="`a` is NaN in some sample"):
        reasoner(**inputs)
    optional = Reasoner(loads(NUMBERS.replace("number", "number?") + COMMON + rule))
    assert optional(**inputs).predict()[3] == "none"


def test_a_proof_shows_the_samples_own_numbers():
    rule = "ratio(A / B) :- a(A), b(B). out(low) :- ratio(R), R < 1, c(0)."
    _, found, wanted = both(rule, batch())
    proofs = [str(each.given(["low"] * 12).explain(0)) for each in (found, wanted)]
    assert proofs[0] == proofs[1]
    assert "ratio(0.5)" in proofs[0]


def test_numbers_go_with_lengths_keys_scorers_and_numpy():
    rules = "given cost(int) -> number. output n/1. n(N) :- N is count(I : cost(I, C), C > 1)."
    costs, lengths = [[2, 0.5, math.inf], [2, 3, 4]], {"cost": [2, 3]}
    assert Reasoner(loads(rules))(cost=costs, lengths=lengths).predict() == [1, 3]
    found = loads(rules).answers(cost=np.array(costs), lengths=lengths)
    assert [max(own, key=own.get) for own in found] == [1, 3]
    rules = """given price(any) -> number. neural likes(any). output buy/1.
        buy(X) :- price(X, P), P < 5, likes(X)."""
    price = Keyed([["tea", "jam"], ["oil"]], [torch.tensor([9.0, 4.9]), [1]])
    answers = Reasoner(loads(rules))(price=price, likes=lambda _, keys: torch.ones(len(keys)))
    assert answers.given().keys == {"likes": [[("jam",)], [("oil",)]]}
    assert answers.predict() == ["jam", "oil"]


def test_a_saved_circuit_serves_new_numbers_on_a_second_device(tmp_path, monkeypatch):
    reasoner, _, _ = both(COMPARED[2], batch(size=2))
    reasoner.save(tmp_path / "numbers.circuits")
    inputs = batch() | {"c": torch.zeros(12, 3)}
    wanted = both(COMPARED[2], inputs)[2].log_prob([1] * 12)
    monkeypatch.setattr(INFERENCES["exact"], "compile", None)
    with second_device(float64=False) as fake:
        loaded = Reasoner.load(tmp_path / "numbers.circuits")
        found = loaded(**{n: x.to(fake.device) for n, x in inputs.items()}).log_prob([1] * 12)
        torch.testing.assert_close(found.cpu(), wanted)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (torch.tensor([math.inf]), "finite numbers"),
        (torch.ones(1, requires_grad=True), "no gradient reaches it"),
        (["high"], "a tensor of numbers"),
        (torch.ones(1, 2), r"numbers of shape \[batch\]"),
    ],
)
def test_mistakes_are_named(value, message):
    with pytest.raises(Error, match=message):
        Reasoner(loads("given a -> number. output o/0. o :- a(A), A > 1."))(a=value)


def test_a_bfloat16_means_its_shortest_decimal():
    rules = "given w -> number. output a/0. a :- w(W), W =:= 0.1."
    answers = Reasoner(loads(rules))(w=torch.tensor([0.1, 0.102]).bfloat16())
    assert answers.predict() == [True, False]


def test_a_single_precision_label_matches_in_any_container():
    rules = "given m -> number. neural e. output a/1. a(M) :- e, m(M)."
    mass = torch.tensor([162.357])
    answers = Reasoner(loads(rules))(m=mass, e=torch.zeros(1))
    for y in (mass, mass.tolist(), [mass[0]], [{mass[0]}], list(mass.numpy())):
        assert answers.log_prob(y).exp().item() == pytest.approx(0.5)
    assert answers.log_prob([162.35701]).exp().item() == 0


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="needs extended precision")
def test_a_long_whole_number_keeps_its_digits_beside_a_float():
    rules = "given n -> number?. output o/0. o :- n(N), N =:= 9007199254740993. o :- n(0.1)."
    numbers = [9007199254740993, 9007199254740992, 0.1, None]
    assert Reasoner(loads(rules))(n=numbers).predict() == [True, False, True, False]
