import math
import sys
from functools import cache
from itertools import permutations, product

import pytest
import torch
from enumeration import logits
from programs import RandomProgram

import ruleengine
from ruleengine.neural import Exact, Reasoner

pytestmark = pytest.mark.parametrize("backend", ["numba", "torch"])
PATHS = "neural e(0..3, 0..3). output y/0. r(0). r(Y) :- r(X), e(X, Y), X \\= Y, Y > 0. y :- r(3)."
ROUTES = [
    list(zip((0, *via), (*via, 3), strict=True))
    for n in range(3)
    for via in permutations((1, 2), n)
]


def edges(seed, shift=0.0):
    return (
        torch.randn(1, 4, 4, generator=torch.Generator().manual_seed(seed)).double() + shift
    ).requires_grad_()


def agree(backend, inference, e, expected, **options):
    found = Reasoner(ruleengine.loads(PATHS), inference=inference, backend=backend, **options)(
        e=e
    ).log_prob([True])[0]
    torch.testing.assert_close(found, expected.log())
    torch.testing.assert_close(*(torch.autograd.grad(x, e) for x in (found, expected.log())))
    return found


@pytest.mark.parametrize("seed", range(5))
def test_best_is_the_most_probable_route_through_cycles(backend, seed):
    e = edges(seed)
    assert (
        agree(
            backend,
            "best",
            e,
            max(math.prod(e.sigmoid()[0][step] for step in route) for route in ROUTES),
        )
        < 0
    )


@pytest.mark.parametrize("seed", range(5))
def test_proofs_sums_every_walk(backend, seed):
    e = edges(seed, -2)
    step = e.sigmoid()[0] * (1 - torch.eye(4)) * (torch.arange(4) > 0)
    assert agree(backend, "proofs", e, torch.linalg.inv(torch.eye(4) - step)[0, 3]).isfinite()


@pytest.mark.parametrize("k", [1, 2, 5])
def test_top_k_is_the_probability_of_the_best_routes(backend, k):
    e = edges(k)
    p = e.sigmoid()[0]
    best = sorted(ROUTES, key=lambda route: -math.prod(p[step] for step in route).item())[:k]
    used = sorted({step for route in best for step in route})
    worlds = (dict(zip(used, bits, strict=True)) for bits in product((0, 1), repeat=len(used)))
    expected = sum(
        math.prod(p[s] if on else 1 - p[s] for s, on in world.items())
        for world in worlds
        if any(all(world[step] for step in route) for route in best)
    )
    assert agree(backend, "top-k", e, expected, k=k) < 0


def test_proofs_is_exact_when_they_exclude_each_other(backend):
    kb, symbol = ruleengine.load("arithmetic/formula"), torch.randn(3, 5, 13).double()
    exact, proofs = (
        Reasoner(kb, inference=i, backend=backend)(symbol=symbol) for i in ("exact", "proofs")
    )
    torch.testing.assert_close(proofs.log_probs, exact.log_probs)
    assert str(proofs.given([7] * 3).explain(1)) == str(exact.given([7] * 3).explain(1))


def test_scores_count_a_variable_twice_and_false_gets_the_rest(backend):
    kb = ruleengine.loads("neural a. neural b. output y/0. c :- a. y :- a, c, \\+ b.")
    answers = Reasoner(kb, inference="proofs", backend=backend)(a=torch.zeros(1), b=torch.zeros(1))
    assert answers.log_probs.exp()[0].tolist() == pytest.approx([7 / 8, 1 / 8])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PATHS + " never r(2).", "evidence"),
        (PATHS + " y :- \\+ r(2).", "`r\\(2\\)` is derived"),
        (PATHS, "does not settle"),
    ],
)
def test_what_a_score_cannot_express_is_refused(backend, text, words):
    with pytest.raises(ruleengine.Error, match=words):
        Reasoner(ruleengine.loads(text), inference="proofs", backend=backend)(
            e=edges(0, 5)
        ).log_prob([True])


def values(text, inference, backend, k=3, **inputs):
    tensors = {n: torch.tensor([x]).double().requires_grad_() for n, x in inputs.items()}
    reasoner = Reasoner(ruleengine.loads(text), inference=inference, backend=backend, k=k)
    return reasoner(**tensors), *tensors.values()


def logs(*probabilities):
    return [math.log(p) for p in probabilities]


def test_best_explains_by_the_proof_that_it_scored(backend):
    """The most probable world with the answer has the other proof, and a likelier class of `a`."""
    text = "neural a -> {p, q, r}. neural b. neural c. output y/0. y :- a(p). y :- b, c."
    answers, *_ = values(text, "best", backend, a=logs(0.3, 0.69, 0.01), b=-0.7, c=2.0)
    proof = answers.given([True]).explain(0)
    assert [child.atom for child in proof.children] == ["a(p)"]
    assert answers.log_prob([True]).exp().item() == pytest.approx(0.3)


def test_best_joins_no_classes_that_exclude_each_other(backend):
    text = "neural d -> {a,b,c}. output o/1. o(both) :- d(a), d(b). o(c) :- d(c)."
    answers, _ = values(text, "best", backend, d=logs(0.45, 0.45, 0.1))
    assert answers.predict() == ["c"] and answers.log_prob(["both"]).isneginf()


def test_best_counts_a_variable_once_even_when_another_proof_looks_better(backend):
    text = "neural d -> {a,b}. neural x. output o/1. p :- d(a), q. q. o(a) :- d(a), p. o(a) :- x."
    answers, *_ = values(text, "best", backend, d=logs(0.6, 0.4), x=0.0)
    assert answers.log_prob(["a"]).exp().item() == pytest.approx(0.6)


def test_top_k_loses_no_answer(backend):
    text = "neural d -> 0..3. output o/1. any :- d(_). o(X) :- any, d(X)."
    answers, _ = values(text, "top-k", backend, d=logs(0.28, 0.26, 0.24, 0.22))
    assert answers.log_probs.exp()[0].tolist() == pytest.approx([0.28, 0.26, 0.24, 0.22])
    assert answers.given([1]).explain(0).atom == "o(1)"


@pytest.mark.parametrize("solver", [True, False])
def test_an_answer_whose_likely_proofs_all_clash_is_still_found(backend, solver, monkeypatch):
    if not solver:
        monkeypatch.setitem(sys.modules, "ortools", None)
    text = """neural d(0..11) -> 0..2. output o/1. low(0). high(0).
        low(I + 1) :- low(I), d(I, _). high(I + 1) :- high(I), d(I, 2).
        o(a) :- low(12), high(12). o(never) :- low(12), high(12), d(5, 0)."""
    answers, _ = values(text, "best", backend, d=[logs(0.5, 0.4, 0.1)] * 12)
    assert answers.log_probs[0].tolist() == pytest.approx([12 * math.log(0.1), -math.inf])
    assert answers.given(["a"]).explain(0).probability == pytest.approx(0.1**12)


@pytest.mark.parametrize("inference", ["proofs", "best", "top-k", "fuzzy"])
def test_false_is_not_lost_when_the_network_is_sure(backend, inference):
    answers, k = values(
        "neural d -> {x,z}. output ok/0. ok :- d(z).", inference, backend, d=[-40.0, 0.0]
    )
    (found := answers.log_prob([False])).backward()
    assert [found.item(), *k.grad[0].tolist()] == pytest.approx([-40, 1, -1])


def test_false_has_a_loss_when_the_sum_over_proofs_passes_one(backend):
    answers, a = values("neural a(0..2). output o/0. o :- a(_).", "proofs", backend, a=[0.0] * 3)
    Exact()(answers, [False]).backward()
    assert a.grad[0].tolist() == pytest.approx([0.5] * 3)


@pytest.mark.parametrize("logit", [5.0, 14.0])
def test_a_slow_series_gives_its_limit(backend, logit):
    text = "neural e(0..1). output o/1. o(a) :- e(0). o(a) :- o(a), e(1)."
    answers, e = values(text, "proofs", backend, e=[-6.0, logit])
    found, expected = answers.log_prob(["a"])[0], (e[0, 0].sigmoid() / (-e[0, 1]).sigmoid()).log()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, e) for x in (found, expected)))


def test_top_k_never_multiplies_out_a_long_body(backend):
    body = ", ".join(f"row({i})" for i in range(16))
    text = f"neural e(0..15, 0..2). output o/0. row(I) :- e(I, _). o :- {body}."
    answers, _ = values(text, "top-k", backend, e=[[0.0] * 3] * 16)
    assert 0.5**16 < answers.log_prob([True]).exp().item() <= 3 * 0.5**16


@cache
def without_negation(seed):
    program = RandomProgram(seed, True, False, False, False)
    return ruleengine.loads(program.text), list(program.partial_worlds())


def best_proof(worlds, inputs, label):
    """Of a program with no negation, a proof is a set of classes that derives the label alone."""
    c, b = inputs["c"][0].softmax(-1).tolist(), inputs["b"][0].sigmoid().tolist()
    return max(
        (
            weight
            * math.prod(c[i][k] for i, k in enumerate(classes) if k is not None)
            * math.prod(p for p, on in zip(b, flags, strict=True) if on)
            for classes, flags, weight, derived in worlds
            if label in derived
        ),
        default=0.0,
    )


@pytest.mark.parametrize("seed", range(30))
def test_best_top_k_and_exact_are_in_order_on_random_programs(backend, seed):
    (kb, partial), inputs = without_negation(seed), logits(seed, 1, scale=2)
    best, exact, *tops = (
        Reasoner(kb, inference=name, k=k, backend=backend)(**inputs).log_probs[0].exp()
        for name, k in [("best", 1), ("exact", 1), ("top-k", 1), ("top-k", 2), ("top-k", 200)]
    )
    assert best.tolist() == pytest.approx([best_proof(partial, inputs, k) for k in range(3)])
    torch.testing.assert_close([tops[0], tops[2]], [best, exact])
    assert (tops[0] <= tops[1] + 1e-12).all() and (tops[1] <= tops[2] + 1e-12).all()
