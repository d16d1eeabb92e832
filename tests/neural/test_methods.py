import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
from programs import RandomProgram

import ruleengine
from ruleengine._kernels.search import run_chains
from ruleengine.neural import NGS, BackSearch, Exact, Reasoner, WSNeSyL

PROPOSALS = pytest.mark.parametrize("proposal", ["circuit", "rules"])
# Each world has one proof. G(y) = 2, G(low) = 2, and one proof leaves d(1) free.
UNEVEN = """neural d(0..1) -> 0..2. output y/0.
low :- d(1, 0) ; d(1, 1).
y :- d(0, 0), low.
y :- d(0, 2)."""
UNEVEN_Z = [(0, 0), (0, 1), (2, 0), (2, 1), (2, 2)]
STEPS = """neural h(0..2) -> 0..1. reasoned s(0..1) -> 0..1. output y/1.
s(0, 1) :- h(0, 1), h(1, 1).
s(1, 1) :- s(0, 1), (h(2, 1) ; h(0, 1)).
y(V) :- s(1, V)."""


def dice(seed=0):
    return torch.Generator().manual_seed(seed)


def frequencies(z):
    return {world: count / len(z) for world, count in Counter(map(tuple, z.tolist())).items()}


@PROPOSALS
@pytest.mark.parametrize("seed", range(15))
def test_every_z_derives_y(proposal, seed):
    program = RandomProgram(seed, neural=True, aggregates=seed % 2)
    possible = {
        (z, k)
        for z, _, true, met in program.worlds()
        if met
        for k in range(3)
        if ("out", (k,)) in true
    }
    inputs = {
        "c": torch.randn(30, 2, 3, generator=dice(seed)),
        "b": torch.randn(30, 2, generator=dice(seed)),
    }
    y = [0, 1, 2] * 10
    search = BackSearch(steps=2, draws=2, proposal=proposal, shortcut=seed % 3 == 0)
    z = search(Reasoner(ruleengine.loads(program.text))(**inputs), y, generator=dice())
    for world, label in zip(torch.cat([z["c"], z["b"]], 1).tolist(), y, strict=True):
        feasible = any(k == label for _, k in possible)
        assert (tuple(world), label) in possible if feasible else world == [-100] * 4


@PROPOSALS
def test_z_agrees_with_given_inputs(proposal):
    left, right = torch.randn(2, 20, 3, 10, generator=dice())
    answers = Reasoner(ruleengine.load("arithmetic/long_addition"))(
        left=left, right=right, total=[[1, 2, 3, 1]] * 20
    )
    z = BackSearch(proposal=proposal)(answers, [True] * 20, generator=dice())
    assert ((z["left"] + z["right"]) @ torch.tensor([1, 10, 100]) == 1321).all()


@pytest.mark.parametrize(("proposal", "draws"), [("circuit", 1), ("circuit", 5), ("rules", 1)])
@pytest.mark.parametrize("scored", [False, True])
def test_the_chain_tends_to_the_posterior(proposal, draws, scored):
    p = torch.tensor([[0.5, 0.4, 0.1], [0.6, 0.1, 0.3]])
    # No logits can express this score: it ties the two variables together.
    joint = p[0][:, None] * p[1] * (1 + 3 * torch.eye(3) * scored)
    score = (lambda z: joint[z["d"][..., 0], z["d"][..., 1]].log()) if scored else None
    answers = Reasoner(ruleengine.loads(UNEVEN))(d=p.log().expand(6000, 2, 3))
    search = BackSearch(steps=40, draws=draws, proposal=proposal, shortcut=False)
    z = search(answers, [True] * 6000, generator=dice(), score=score)["d"]
    total = sum(joint[world] for world in UNEVEN_Z)
    assert frequencies(z) == pytest.approx(
        {w: float(joint[w] / total) for w in UNEVEN_Z}, abs=0.025
    )


def test_the_papers_ratio_by_hand():
    p = torch.tensor([[0.5, 0.4, 0.1], [0.6, 0.1, 0.3]])
    answers = Reasoner(ruleengine.loads(UNEVEN))(d=p.log().expand(20000, 2, 3))
    search = BackSearch(steps=1, draws=1, proposal="rules", shortcut=False)
    z = search(
        answers,
        [True] * 20000,
        generator=dice(),
        start={"d": torch.zeros(20000, 2, dtype=torch.long)},
    )
    # From (0, 0), with p = 0.3 and Q = 1/4. To (0, 1): proposed 1/4, accepted 0.05 / 0.3.
    # To (2, k): proposed 1/2, accepted (0.1 * 1/4) / (0.3 * 1/2) = 1/6, and k follows the network.
    moves = {(0, 1): 1 / 24, (2, 0): 0.6 / 12, (2, 1): 0.1 / 12, (2, 2): 0.3 / 12}
    assert frequencies(z["d"]) == pytest.approx(
        {(0, 0): 1 - sum(moves.values()), **moves}, abs=0.007
    )


def test_the_multiple_try_ratio_by_hand():
    # The start weighs 6 and the draws 1 and 2, so the second is accepted with 3 / (3 - 2 + 6).
    log_p = np.log([[6.0, 6.0], [1.0, 1.0], [2.0, 2.0]])
    throws = np.array([[[0.9, 3 / 7 - 1e-9], [0.9, 3 / 7 + 1e-9]]])
    assert run_chains(log_p, np.zeros((3, 2)), throws, True).tolist() == [2, 0]


@PROPOSALS
def test_shortcut_start_and_generator(proposal):
    digit = torch.randn(50, 2, 10, generator=dice())
    answers, best = Reasoner(ruleengine.load("arithmetic/addition"))(digit=digit), digit.argmax(-1)
    search, other = BackSearch(proposal=proposal), BackSearch(proposal=proposal, shortcut=False)
    assert torch.equal(search(answers, best.sum(1))["digit"], best)
    assert torch.equal(
        search(answers, best.sum(1), start={"digit": best.flip(1)})["digit"], best.flip(1)
    )
    first, again, different = (
        other(answers, [9] * 50, generator=dice(s))["digit"] for s in (1, 1, 2)
    )
    assert torch.equal(first, again) and not torch.equal(first, different)


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_plr_and_cross_entropy_by_hand(backend):
    h = torch.tensor([[[0.1, 0.9], [0.2, 0.8], [0.7, 0.3]]]).double().log().requires_grad_()
    s = torch.tensor([[[0.4, 0.6], [0.45, 0.55]]]).double().log().requires_grad_()
    answers = Reasoner(ruleengine.loads(STEPS), backend=backend)(h=h, s=s)
    p, q = h.softmax(-1)[0, :, 1], s.softmax(-1)[0, :, 1]
    # In the second body s(0, 1) counts with the network's 0.6, and the `;` as a union.
    penalty = (p[0] * p[1] - q[0]) ** 2 + (q[0] * (1 - (1 - p[2]) * (1 - p[0])) - q[1]) ** 2
    assert penalty.item() == pytest.approx(0.12**2 + 0.008**2)
    # The proof does not use h(2).
    expected = 0.2 * -(p[0] * p[1] * q[0] * q[1]).log() + 0.8 * penalty
    for loss in (WSNeSyL(plr=0.8)(answers, [1]), Exact(plr=0.8)(answers, [1])):
        torch.testing.assert_close(loss, expected)
        torch.testing.assert_close(
            *(torch.autograd.grad(x, [h, s], retain_graph=True) for x in (loss, expected))
        )


def test_plr_needs_a_reasoned_tensor():
    with pytest.raises(ruleengine.Error, match="`reasoned`"):
        WSNeSyL(plr=0.5)(Reasoner(ruleengine.loads(STEPS))(h=torch.zeros(1, 3, 2)), [1])


def test_ngs_repairs_the_best_well_formed_formula():
    logits = torch.randn(1, 3, 13, generator=dice())
    logits[0, 0, 9], logits[0, 0, 1], logits[0, 1, 9], logits[0, 2, 2] = (
        9,
        6,
        6,
        6,
    )  # "+" or "2", "+", "3"
    log_p = logits[0].log_softmax(-1)
    repairs = [(2, 9, 2), (1, 9, 3), (1, 11, 2)]  # 3+3, 2+4, 2*3
    answers = Reasoner(ruleengine.load("arithmetic/formula"))(symbol=logits)
    torch.testing.assert_close(NGS()(answers, [6]), -max(log_p[range(3), z].sum() for z in repairs))


def test_ngs_walks_on_when_one_change_is_not_enough():
    answers = Reasoner(ruleengine.load("arithmetic/addition"))(digit=torch.zeros(200, 2, 10))
    losses, found = NGS().terms(answers, [18] * 200, generator=dice())
    assert 0 < found.sum() < 200
    assert losses[found].tolist() == pytest.approx([math.log(100)] * int(found.sum()))


@pytest.mark.parametrize("method", [Exact(), WSNeSyL(), NGS()])
def test_an_underivable_label_is_reported_and_left_out(method):
    reasoner = Reasoner(ruleengine.load("arithmetic/addition"))
    digit = torch.zeros(2, 2, 10, requires_grad=True)
    for y, expected in [([0, 99], math.log(100)), ([99, 99], 0)]:
        with pytest.warns(UserWarning, match="left out"):
            loss = method(reasoner(digit=digit), y)
        (gradient,) = torch.autograd.grad(loss, digit)
        assert loss.item() == pytest.approx(expected)
        assert gradient.isfinite().all() and not gradient[1].any()


def test_exact_counts_the_evidence_of_unlabelled_samples():
    kb = ruleengine.loads("neural d(0..1) -> 0..2. never d(0, X), d(1, X).")
    allowed = sum(a != b for a, b in product(range(3), repeat=2)) / 9
    assert Exact()(Reasoner(kb)(d=torch.zeros(2, 2, 3))).item() == pytest.approx(-math.log(allowed))
