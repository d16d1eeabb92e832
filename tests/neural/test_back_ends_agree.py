"""The two back ends give the same for generated programs whose samples differ in structure."""

import random

import pytest
import torch
from programs import NEURAL, RandomProgram

from ruleengine import Term, loads
from ruleengine.neural import Exact, Keyed, Reasoner
from ruleengine.neural._backends.torch import routes

BACKENDS = pytest.mark.parametrize("backend", ["numba", "torch"])
# A sample without `ok` facts has no answer, and one with `stop` has no world at all.
DECLARATIONS = """neural c(int) -> 0..2. neural b(any). facts ok/1. facts stop/1. output tag/1.
tag(X) :- out(X), ok(X). never stop(_). never c(0, 1), b(1).\n"""


def generated_call(dice, size):
    lengths = [dice.choice([0, 1, 2, 2]) for _ in range(size)]
    keys = [dice.sample([0, 1], dice.choice([0, 1, 2, 2])) for _ in range(size)]
    c, b = (torch.randn(size, 2, *rest).double().requires_grad_() for rest in ([3], []))
    facts = {
        "ok": [dice.choice([[], [0, 1, 2], [0, 1, 2]]) for _ in range(size)],
        "stop": [[1] if dice.random() < 0.15 else [] for _ in range(size)],
    }
    return {"c": c, "b": Keyed(keys, b), "lengths": {"c": lengths}, **facts}, (c, b)


def quantities(answers, y, logits):
    posterior = answers.given(y)
    values = [answers.log_prob(y), answers.log_probs, answers.log_evidence, Exact()(answers, y)]
    values += [posterior.entropy(), *posterior.marginals.values()]
    total = sum(each[each.isfinite()].square().sum() for each in values)
    slopes = torch.autograd.grad(total, logits, materialize_grads=True)
    scores = posterior.log_prob(**posterior.mode())
    return answers.predict(), [*values, *slopes, scores, posterior.feasible, posterior.top(2)[1]]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(8))
def test_every_quantity_at_every_small_batch(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(routes.Shared, "cost", lambda *_: 10**12)
    dice = random.Random(seed)
    torch.manual_seed(seed)
    kb = loads(RandomProgram(seed, neural=True).text.replace(NEURAL, DECLARATIONS))
    reasoners = [Reasoner(kb, backend=backend) for backend in ("numba", "torch")]
    for size in (1, 1, 1, 2, 3):
        (arguments, logits), y = generated_call(dice, size), dice.choices(range(3), k=size)
        first, second = (quantities(each(**arguments), y, logits) for each in reasoners)
        assert first[0] == second[0]
        torch.testing.assert_close(first[1], second[1])
        drawn = reasoners[1](**arguments).given(y).sample(2)
        assert drawn["c"].shape == (2, size, 2)


@BACKENDS
def test_a_batch_of_one_keeps_its_axis(backend):
    kb = loads("neural d(int) -> 0..2. output s/1. s(S) :- S is sum(D, I : d(I, D)).")
    d = torch.zeros(1, 3, 3, requires_grad=True)
    answers = Reasoner(kb, backend=backend)(d=d, lengths={"d": [2]})
    torch.testing.assert_close(answers.log_prob([2]).exp(), torch.tensor([1 / 3]))
    assert Exact()(answers, [2]).exp().item() == pytest.approx(3)


@BACKENDS
def test_a_sample_with_no_answer(backend):
    rules = """neural on(any). facts ok/1. output tag/1.
    tag(X) :- on(X), ok(X). never on(a), on(b)."""
    on = Keyed([["a", "b"]] * 2, torch.zeros(2, 2))
    assert Reasoner(loads(rules), backend=backend)(on=on, ok=[["a"], []]).predict() == ["a", None]


@pytest.mark.parametrize("key", ["e\u0301", "\u00e9"])
@pytest.mark.parametrize("name", ["e\u0301", "\u00e9"])
def test_a_key_and_its_label_are_normalised_alike(key, name):
    rules = "neural on(any). output tag/1. tag(X) :- on(X). pair([X, f(X)]) :- on(X)."
    on = Keyed([[key]], torch.zeros(1, 1))
    for output, label in [("tag", name), ("tag", {name}), ("pair", (name, Term("f", (name,))))]:
        answers = Reasoner(loads(rules), output=output)(on=on)
        assert answers.log_prob([label]).exp().item() == pytest.approx(0.5)


@BACKENDS
def test_an_empty_batch_with_padding(backend):
    reasoner = Reasoner(loads("neural on(any). output tag/1. tag(X) :- on(X)."), backend=backend)
    answers = reasoner(on=Keyed([], torch.zeros(0, 3)))
    assert answers.predict() == [] and answers.log_probs.shape == (0, 0)


@BACKENDS
@pytest.mark.parametrize("inference", ["exact", "fuzzy", "sample"])
def test_a_call_ignores_the_default_device(backend, inference):
    rules = """neural on(any). given k -> 0..1. given x -> number. output o/0. t(0.5)::luck.
    o :- on(_), k(1), x(X), X > 0, luck."""
    on, x, y = Keyed([["a", "b"], []], [torch.zeros(2), []]), torch.ones(2).bfloat16(), [True] * 2

    def results(device):
        torch.manual_seed(0)
        reasoner = Reasoner(loads(rules), backend=backend, inference=inference)
        with torch.device(device):
            answers = reasoner(on=on, k=[1, 0], x=x, observed={"on": [[1, -100], []]})
            return answers.log_prob(y), answers.log_probs, answers.given(y).mode()

    torch.testing.assert_close(results("meta"), results("cpu"))
