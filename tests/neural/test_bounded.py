"""`inference="bounded"`, against sums of walks that are written out with matrices."""

import math

import pytest
import torch

import ruleengine
from ruleengine.neural import Keyed, Reasoner

HEAD = "neural e(0..3, 0..3). output y/1. y(Y) :- r(0, Y). r(X, Y) :- e(X, Y). "
LINEAR, DOUBLED = "r(X, Z) :- r(X, Y), e(Y, Z).", "r(X, Z) :- r(X, Y), r(Y, Z)."
TRIPLED = "r(X, W) :- r(X, Y), r(Y, Z), r(Z, W)."
IN_TURNS = "s(X, Z) :- r(X, Y), e(Y, Z). r(X, Y) :- s(X, Y)."
SYMMETRIC = "r(X, Y) :- r(Y, X). " + DOUBLED


def edges(seed):
    dice = torch.Generator().manual_seed(seed)
    return torch.randn(2, 4, 4, generator=dice).double().requires_grad_()


def scores(text, e, **options):
    answers = Reasoner(ruleengine.loads(HEAD + text), inference="bounded", **options)(e=e)
    return torch.stack([answers.log_prob([y, y]) for y in range(4)], 1).exp()


def assert_same(found, expected, e):
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), e) for x in (found, expected)))


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("k", [1, 2, 5])
@pytest.mark.parametrize(
    ("text", "bracketings"),
    [
        (LINEAR, [1, 1, 1, 1, 1]),
        (IN_TURNS, [1, 1, 1, 1, 1]),
        (DOUBLED, [1, 1, 2, 5, 14]),
        (TRIPLED, [1, 0, 1, 0, 3]),
    ],
)
def test_each_proof_of_at_most_k_hops_counts_once(text, bracketings, k, backend):
    e = edges(k)
    walks = [e.sigmoid().matrix_power(hops)[:, 0] for hops in range(1, k + 1)]
    expected = sum(count * own for count, own in zip(bracketings, walks, strict=False))
    assert_same(scores(text, e, k=k, backend=backend), expected, e)


def test_a_rule_that_only_restates_an_atom_takes_no_hop():
    e = edges(0)

    def either_way(table):
        return table + table.mT * (1 - torch.eye(4))

    one = either_way(e.sigmoid())
    assert_same(scores(SYMMETRIC, e, k=2), (one + either_way(one @ one))[:, 0], e)


def test_a_recursion_without_a_cycle_is_not_cut():
    text = "neural a(int). output y/0. r(0). r(I + 1) :- r(I), a(I). y :- size(a, N), r(N)."
    answers = Reasoner(ruleengine.loads(text), inference="bounded", k=2)(a=torch.zeros(1, 9))
    assert answers.log_prob([True]).item() == pytest.approx(9 * math.log(0.5))


def test_a_query_takes_three_hops():
    text = "0.5::e(a, b). 0.5::e(b, a). r(X, Y) :- e(X, Y). " + LINEAR
    assert ruleengine.loads(text).query("r(a, b)", inference="bounded") == {
        "r(a,b)": pytest.approx(0.5 + 0.5**3)
    }


def test_each_k_has_its_own_circuits(tmp_path):
    e = edges(1)
    for k in (2, 3, 2):
        torch.testing.assert_close(scores(LINEAR, e, k=k, cache=tmp_path), scores(LINEAR, e, k=k))
    first = Reasoner(ruleengine.loads(HEAD + LINEAR)).with_inference("bounded", k=2)
    expected = first(e=e).log_probs
    first.save(tmp_path / "saved")
    torch.testing.assert_close(Reasoner.load(tmp_path / "saved")(e=e).log_probs, expected)
    torch.testing.assert_close(expected.exp(), scores(LINEAR, e, k=2))


@pytest.mark.parametrize("text", [LINEAR, DOUBLED, TRIPLED])
def test_too_many_hops_are_refused(text):
    with pytest.raises(ruleengine.RulesError, match="use a smaller `k`"):
        scores(text, edges(0), k=10**9)


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_samples_that_differ_in_their_names_keep_their_own_scores(backend):
    text = "neural e(any, any). facts start/1. output y/1. y(Y) :- start(X), r(X, Y). "
    kb = ruleengine.loads(text + "r(X, Y) :- e(X, Y). " + LINEAR)
    reasoner = Reasoner(kb, inference="bounded", backend=backend)
    rings = [["ab", "bc", "ca"], ["zx", "xy", "yz"], ["pq", "qp"], ["ca", "ab", "bc"]]
    logits = torch.randn(4, 3, generator=torch.Generator().manual_seed(0)).double().requires_grad_()
    keyed = Keyed([list(map(tuple, ring)) for ring in rings], logits)
    found = reasoner(e=keyed, start=[["a"], ["y"], ["p"], ["a"]]).log_prob(list("cxpb"))
    p = logits.sigmoid()
    expected = torch.stack([p[0, 0] * p[0, 1], p[1, 2] * p[1, 0], p[2, 0] * p[2, 1], p[3, 1]])
    assert_same(found.exp(), expected, logits)
