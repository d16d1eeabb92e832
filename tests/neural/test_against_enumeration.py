"""Every quantity, on both back ends, against the enumerated worlds of random programs."""

import math
from collections import Counter

import pytest
import torch
from enumeration import gradients, log_total, log_weights, logits, problem

import ruleengine
from ruleengine.neural import Reasoner

pytestmark = pytest.mark.parametrize("backend", ["numba", "torch"])
SEEDS = pytest.mark.parametrize("seed", range(25))


@SEEDS
# One sample, a ragged number of SIMD lanes, and logits that force the rescue in log space.
@pytest.mark.parametrize(("size", "scale"), [(1, 1), (37, 1), (37, 400)])
def test_log_probs_and_gradients(backend, seed, size, scale):
    (kb, worlds), inputs = problem(seed), logits(seed, size, scale)
    answers = Reasoner(kb, backend=backend)(**inputs)
    evidence = log_total(worlds, inputs, lambda found: True)
    joint = torch.stack(
        [log_total(worlds, inputs, lambda found, k=k: k in found) for k in range(3)], 1
    )
    alone = torch.stack(
        [log_total(worlds, inputs, lambda found, k=k: found == {k}) for k in range(3)], 1
    )
    joint, alone = (
        (x - evidence[:, None]).masked_fill(x.isinf(), -math.inf) for x in (joint, alone)
    )
    y = torch.arange(size) % 3
    for ours, theirs in [
        (answers.log_evidence, evidence),
        (answers.log_probs, joint),
        (Reasoner(kb, backend=backend)(**inputs).log_prob(y), joint[range(size), y]),
        (Reasoner(kb, backend=backend)(**inputs).log_prob(y, only=True), alone[range(size), y]),
    ]:
        torch.testing.assert_close(ours, theirs, atol=1e-8, rtol=1e-9)
        torch.testing.assert_close(
            gradients(ours, inputs), gradients(theirs, inputs), atol=1e-8, rtol=1e-7
        )


@SEEDS
def test_posterior(backend, seed):
    (kb, worlds), inputs = problem(seed), logits(seed, 3)
    posterior = Reasoner(kb, backend=backend)(**inputs).given([0, 1, 2])
    marginals, mode, entropy = posterior.marginals, posterior.mode(), posterior.entropy()
    with torch.no_grad():
        torch.testing.assert_close(posterior.marginals, marginals)
    draws = posterior.sample(4000, generator=torch.Generator().manual_seed(0))
    for y in range(3):
        own = [world for world in worlds if y in world[2]]
        assert posterior.feasible[y] == bool(own)
        if not own:
            assert (mode["c"][y] == -100).all() and (draws["b"][:, y] == -100).all()
            assert not marginals["c"][y].any() and entropy[y] == 0
            continue
        chance = Counter()
        for (z, _, _), p in zip(own, log_weights(own, inputs)[y].softmax(0).tolist(), strict=True):
            chance[z] += p
        expected = [
            sum(p for z, p in chance.items() if z[i] == k) for i in (0, 1) for k in range(3)
        ]
        assert marginals["c"][y].flatten().tolist() == pytest.approx(expected)
        assert marginals["b"][y, 1].item() == pytest.approx(
            sum(p for z, p in chance.items() if z[3])
        )
        seen = Counter(map(tuple, torch.cat([draws["c"][:, y], draws["b"][:, y]], 1).tolist()))
        assert set(seen) <= set(chance)
        assert max(abs(seen[z] / 4000 - p) for z, p in chance.items()) < 0.035
        assert (*mode["c"][y].tolist(), *mode["b"][y].tolist()) in chance
        assert posterior.explain(y).atom == f"out({y})"


@pytest.mark.parametrize("seed", range(4))
def test_mode_and_entropy_with_observations(backend, seed):
    kb = ruleengine.loads(
        "neural c(0..2) -> 0..2. 0.3::x. output y/0. y :- c(0, A), c(1, A) ; x, c(2, 1)."
    )
    c = torch.randn(1, 3, 3, generator=torch.Generator().manual_seed(seed)).double()
    p = c[0].softmax(-1)
    weights = {
        (i, 2, k, x): (p[0, i] * p[1, 2] * p[2, k]).item() * (0.3 if x else 0.7)
        for i in range(3)
        for k in range(3)
        for x in (0, 1)
        if i == 2 or (x and k == 1)
    }
    answers = Reasoner(kb, backend=backend)(c=c, observed={"c": torch.tensor([[-100, 2, -100]])})
    total, posterior = sum(weights.values()), answers.given([True])
    assert answers.log_evidence.exp().item() == pytest.approx(p[1, 2].item())
    assert answers.log_prob([True]).exp().item() == pytest.approx(total / p[1, 2].item())
    assert posterior.mode()["c"][0].tolist() == list(max(weights, key=weights.get)[:3])
    assert posterior.entropy().item() == pytest.approx(
        -sum(w / total * math.log(w / total) for w in weights.values())
    )


def test_gradients_match_finite_differences(backend):
    reasoner = Reasoner(ruleengine.load("arithmetic/formula"), backend=backend)

    def quantities(symbol):
        answers = reasoner(symbol=symbol, lengths={"symbol": [3, 1]})
        posterior = answers.given([6, 2])
        return (
            answers.log_prob([6, 2]),
            answers.log_probs[0, :5],
            posterior.marginals["symbol"][0, 1],
            posterior.entropy(),
        )

    symbol = (
        torch.randn(2, 3, 13, generator=torch.Generator().manual_seed(0)).double().requires_grad_()
    )
    assert torch.autograd.gradcheck(quantities, symbol, fast_mode=True)
