"""Every inference, on both back ends, does what it declares. The oracle is enumeration."""

import warnings
from functools import cache

import pytest
import torch
from enumeration import gradients, log_total, log_weights, logits, problem

import ruleengine
from ruleengine._inference.protocol import Ability, Gives
from ruleengine._inference.table import INFERENCES
from ruleengine.neural import NGS, BackSearch, Reasoner, WSNeSyL

EACH = pytest.mark.parametrize("name", INFERENCES)
BACKENDS = pytest.mark.parametrize("backend", ["numba", "torch"])


@cache
def accepted_by(name, seed):
    able = INFERENCES[name].abilities
    return problem(seed, evidence=Ability.EVIDENCE in able, negation=Ability.NEGATION in able)


@pytest.fixture
def device(request):
    return request.config.getoption("--device") or "cpu"


def run(name, backend, seed, inputs, device="cpu"):
    torch.manual_seed(0)
    inputs = {key: tensor.to(device) for key, tensor in inputs.items()}
    answers = Reasoner(accepted_by(name, seed)[0], inference=name, backend=backend)(**inputs)
    return answers, answers.log_probs.cpu()


def enumerated(worlds, inputs):
    joint = [log_total(worlds, inputs, lambda found, k=k: k in found) for k in range(3)]
    exact = torch.stack(joint, 1) - log_total(worlds, inputs, lambda found: True)[:, None]
    return exact.masked_fill(exact.isnan(), -torch.inf)


@EACH
@BACKENDS
@pytest.mark.parametrize("seed", range(15))
def test_values_are_what_the_inference_gives(name, backend, seed, device):
    worlds, inputs, gives = accepted_by(name, seed)[1], logits(seed, 3), INFERENCES[name].gives
    exact = enumerated(worlds, inputs)
    try:
        answers, ours = run(name, backend, seed, inputs, device)
    except ruleengine.Error as error:
        assert name == "proofs" and "does not settle" in str(error)
        return
    assert answers.is_exact.tolist() == [name in ("exact", "auto")] * 3
    if answers.is_exact.all():
        torch.testing.assert_close(ours, exact)
        torch.testing.assert_close(gradients(ours, inputs), gradients(exact, inputs))
        assert answers.standard_error([0, 1, 2]).tolist() == [0, 0, 0]
    elif gives is Gives.ESTIMATE:
        errors = torch.stack([answers.standard_error([k] * 3) for k in range(3)], 1).cpu()
        assert ((ours.exp() - exact.exp()).abs() <= 4 * errors + 1e-12).all()
        assert (exact.isfinite() | ours.isneginf()).all()
    else:
        assert (ours.isfinite() | exact.isneginf()).all()
        assert gives is Gives.SCORE or (ours <= exact + 1e-9).all()
        with pytest.raises(ruleengine.Error, match="has no standard error"):
            answers.standard_error([0, 1, 2])
    other = run(name, "numba", seed, inputs)[1]
    torch.testing.assert_close(ours, other)
    torch.testing.assert_close(gradients(ours, inputs), gradients(other, inputs))


@EACH
@pytest.mark.parametrize("seed", range(15))
def test_the_mode_is_the_most_probable_world_and_can_be_explained(name, seed, device):
    (kb, worlds), inputs, y = accepted_by(name, seed), logits(seed, 3), [0, 1, 2]
    moved = {key: tensor.to(device) for key, tensor in inputs.items()}
    posterior = Reasoner(kb, inference=name)(**moved).given(y)
    mode, weights = posterior.mode(), log_weights(worlds, inputs)
    for sample, label in enumerate(y):
        fitting = [place for place, (_, _, answers) in enumerate(worlds) if label in answers]
        found = (*mode["c"][sample].tolist(), *mode["b"][sample].tolist())
        if Ability.EVIDENCE in INFERENCES[name].abilities:
            assert posterior.feasible[sample] == bool(fitting)
        if not fitting:
            assert found == (-100,) * 4
            continue
        best = max(weights[sample, place] for place in fitting)
        own = max(weights[sample, place] for place in fitting if worlds[place][0] == found)
        assert own.item() == pytest.approx(best.item())
        assert posterior.explain(sample).atom == f"out({label})"


@EACH
@pytest.mark.parametrize("seed", range(8))
def test_back_search_and_ngs_learn_from_worlds_that_derive_the_label(name, seed):
    (kb, worlds), inputs, y = accepted_by(name, seed), logits(seed, 3), [0, 1, 2]
    torch.manual_seed(seed)
    answers = Reasoner(kb, inference=name)(**inputs)
    z = BackSearch(draws=40, proposal="rules", shortcut=False)(answers, y)
    for sample, label in enumerate(y):
        fitting = {classes for classes, _, derived in worlds if label in derived}
        assert (*z["c"][sample].tolist(), *z["b"][sample].tolist()) in (fitting or {(-100,) * 4})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert WSNeSyL()(answers, y).isfinite() and NGS()(answers, y).isfinite()


PLR_RULES = """
neural a(0..1) -> 0..2. reasoned s -> 0..4. output s/1.
s(A + B) :- a(0, A), a(1, B).
"""


@EACH
@pytest.mark.parametrize("loss", [WSNeSyL(plr=0.5), NGS()])
def test_the_searching_losses_are_those_of_exact_inference(name, loss):
    generator = torch.Generator().manual_seed(0)
    inputs = {
        "a": torch.randn(4, 2, 3, generator=generator),
        "s": torch.randn(4, 5, generator=generator),
    }
    kb, y = ruleengine.loads(PLR_RULES), [0, 4, 0, 4]  # one world derives each
    found = [
        loss(Reasoner(kb, inference=each)(**inputs), y, generator=generator.manual_seed(1))
        for each in (name, "exact")
    ]
    assert found[0] > 0
    torch.testing.assert_close(*found)


BASE = "neural a. neural b. output y/0. c :- a, b. y :- c."
USES = {
    Ability.EVIDENCE: (BASE + " never a, \\+ b.", lambda answers: answers.log_prob([True])),
    Ability.NEGATION: (BASE + " y :- \\+ c.", lambda answers: answers.log_prob([True])),
    Ability.POSTERIOR: (BASE, lambda answers: answers.given([True]).marginals["a"]),
}


@EACH
@BACKENDS
@pytest.mark.parametrize("ability", Ability)
def test_it_refuses_what_it_does_not_declare_and_its_advice_works(name, backend, ability):
    text, use = USES[ability]

    def attempt(inference):
        reasoner = Reasoner(ruleengine.loads(text), inference=inference, backend=backend)
        assert use(reasoner(a=torch.zeros(1), b=torch.zeros(1))).isfinite().all()

    if ability in INFERENCES[name].abilities or INFERENCES[name].may_be_exact():
        attempt(name)
        return
    with pytest.raises(ruleengine.Error, match=f'with inference="{name}"; use') as refusal:
        attempt(name)
    advised = [n for n in INFERENCES if f'"{n}"' in str(refusal.value).rpartition("; ")[2]]
    assert advised
    for other in advised:
        attempt(other)
