"""Every inference, on both back ends, does what it declares. The oracle is enumeration."""

from functools import cache

import pytest
import torch
from enumeration import gradients, log_total, logits, problem

import ruleengine
from ruleengine._inference.protocol import Ability, Gives
from ruleengine._inference.table import INFERENCES
from ruleengine.neural import Reasoner

EACH = pytest.mark.parametrize("name", INFERENCES)
BACKENDS = pytest.mark.parametrize("backend", ["numba", "torch"])


@cache
def accepted_by(name, seed):
    able = INFERENCES[name].abilities
    return problem(seed, evidence=Ability.EVIDENCE in able, negation=Ability.NEGATION in able)


def run(name, backend, seed, inputs):
    torch.manual_seed(0)
    answers = Reasoner(accepted_by(name, seed)[0], inference=name, backend=backend)(**inputs)
    return answers, answers.log_probs


@EACH
@BACKENDS
@pytest.mark.parametrize("seed", range(15))
def test_values_are_what_the_inference_gives(name, backend, seed):
    worlds, inputs, gives = accepted_by(name, seed)[1], logits(seed, 3), INFERENCES[name].gives
    joint = [log_total(worlds, inputs, lambda found, k=k: k in found) for k in range(3)]
    exact = torch.stack(joint, 1) - log_total(worlds, inputs, lambda found: True)[:, None]
    exact = exact.masked_fill(exact.isnan(), -torch.inf)
    try:
        _, ours = run(name, backend, seed, inputs)
    except ruleengine.Error as error:
        assert name == "proofs" and "does not settle" in str(error)
        return
    if gives is Gives.EXACT:
        torch.testing.assert_close(ours, exact)
        torch.testing.assert_close(gradients(ours, inputs), gradients(exact, inputs))
    elif gives is Gives.LOWER_BOUND:
        assert (ours <= exact + 1e-9).all()
    else:
        assert (ours.isfinite() | exact.isneginf()).all()
    other = run(name, "numba", seed, inputs)[1]
    torch.testing.assert_close(ours, other)
    torch.testing.assert_close(gradients(ours, inputs), gradients(other, inputs))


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

    if ability in INFERENCES[name].abilities:
        attempt(name)
        return
    with pytest.raises(ruleengine.Error, match=f'with inference="{name}"; use') as refusal:
        attempt(name)
    advised = [n for n in INFERENCES if f'"{n}"' in str(refusal.value).rpartition("; ")[2]]
    assert advised
    for other in advised:
        attempt(other)
