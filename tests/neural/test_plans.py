"""Every form of call against enumeration, on its first and on repeated calls, and the torch back
end's ways through a circuit."""

import math
from itertools import product

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ruleengine import Error, Limits, load, loads
from ruleengine.neural import Exact, Reasoner
from ruleengine.neural._backends.torch import routes

BACKENDS = pytest.mark.parametrize("backend", ["numba", "torch"])
# Each digit counts if it is lit and its own coin says so. A `given` factor scales the sum.
RULES = """neural d(int) -> 0..2. neural lit(int). given factor -> 1..2. output s/1.
t(0.7)::counts(I) :- d(I, _).
s(F * S) :- factor(F), S is sum(D, I : d(I, D), lit(I), counts(I))."""


def enumerated(d, lit, coin, factor, length, known):
    """Return each answer's log weight, and its best world's weight and digits."""
    d, coin = d.log_softmax(-1), coin.log_softmax(0)
    lit = torch.nn.functional.logsigmoid(torch.stack([-lit, lit], -1))
    worlds = torch.tensor(list(product(product(range(3), range(2), range(2)), repeat=length)))
    digits, lights, coins = worlds.view(12**length, length, 3).long().unbind(2)
    logs = (d[range(length), digits] + lit[range(length), lights] + coin[coins]).sum(1)
    fits = ((digits == known[:length]) | (known[:length] == -100)).all(1)
    answers = (factor + 1) * (digits * lights * (1 - coins)).sum(1)
    return logs[fits], answers[fits], digits[fits]


@pytest.fixture(params=["chosen", "cones", "no folding"])
def route(request, monkeypatch):
    if request.param == "cones":
        monkeypatch.setattr(routes.Shared, "cost", lambda *_: 10**12)
    elif request.param == "no folding":
        monkeypatch.setattr(routes, "_STEP", 0)


@pytest.mark.parametrize("scale", [1, 300])
@pytest.mark.parametrize("shortest", [0, 3])
@BACKENDS
def test_lengths_given_inputs_weights_and_observations(backend, shortest, scale, route):
    torch.manual_seed(0)
    reasoner, size = Reasoner(loads(RULES), backend=backend).double(), 19
    [coin] = reasoner.parameters()
    for call in range(3):
        d, lit = (scale * torch.randn(size, 3, *rest).double() for rest in ([3], []))
        lengths, factor = torch.randint(shortest, 4, (size,)), torch.randint(2, (size,))
        d[torch.arange(3) >= lengths[:, None]] = math.nan
        known = torch.full((size, 3), -100)
        known[:, 0] = 1 if call == 2 else -100
        tensors = [d.requires_grad_(), lit.requires_grad_(), coin]
        answers = reasoner(
            d=d,
            lit=lit,
            factor=factor,
            lengths={"d": lengths, "lit": lengths.tolist()},
            observed={"d": known} if call == 2 else None,
        )
        y, expected, best, marginals = [], [], [], torch.zeros(size, 3, 3).double()
        for row, length in enumerate(lengths.tolist()):
            logs, found, digits = enumerated(
                d[row].nan_to_num(), lit[row], coin, factor[row], length, known[row]
            )
            y.append(int(found[torch.randint(len(found), ())]))
            own, digits = logs[found == y[-1]], digits[found == y[-1]]
            expected.append(own.logsumexp(0) - logs.logsumexp(0))
            best.append([*digits[own.argmax()].tolist(), -100, -100, -100][:3])
            classes = (digits[..., None] == torch.arange(3)).double()
            marginals[row, :length] = torch.einsum("w,wik->ik", own.detach().softmax(0), classes)
        ours, expected, seeds = answers.log_prob(y), torch.stack(expected), torch.randn(size)
        torch.testing.assert_close(ours, expected)
        slopes = [torch.autograd.grad(each @ seeds.double(), tensors) for each in (ours, expected)]
        torch.testing.assert_close(*slopes)
        torch.testing.assert_close(answers.given(y).marginals["d"], marginals)
        assert answers.given(y).mode()["d"].tolist() == best
        places = [answers.values.index(label) for label in y]
        torch.testing.assert_close(answers.log_probs[range(size), places], expected)


@pytest.mark.parametrize("lengths", [None, {"d": [3, 1]}])
def test_second_derivatives_match_finite_differences(lengths, route):
    kb = loads("neural d(int) -> 0..2. output s/1. s(S) :- S is sum(D, I : d(I, D)).")
    reasoner, d = Reasoner(kb, backend="torch"), torch.randn(2, 3, 3).double().requires_grad_()

    def log_prob(d):
        return reasoner(d=d, lengths=lengths).log_prob([3, 1])

    assert torch.autograd.gradcheck(log_prob, d, check_batched_grad=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(log_prob, d, fast_mode=True)


def test_a_long_sequence_takes_few_operations_and_agrees_with_the_kernels():
    class Counter(TorchDispatchMode):
        count = 0

        def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
            self.count += 1
            return operation(*args, **kwargs or {})

    kb = loads("neural t(int) -> 0..8. never t(I, K), K > 4, \\+ t(I - 1, K - 4).")
    tag = (3 * torch.randn(32, 128, 9)).double().requires_grad_()

    def step(reasoner):
        evidence = reasoner(t=tag).log_evidence
        return evidence, torch.autograd.grad(evidence.sum(), tag)

    on_torch = Reasoner(kb, backend="torch")
    torch.testing.assert_close(step(on_torch), step(Reasoner(kb)))
    with Counter() as counter:
        step(on_torch)
    assert counter.count <= 600


@BACKENDS
def test_each_call_keeps_its_own_logits(backend):
    reasoner, buffer = Reasoner(load("arithmetic/addition"), backend=backend), torch.zeros(1, 2, 10)
    calls = []
    for digit in (1, 2, 3):
        buffer.numpy()[:] = 9 * torch.eye(10)[digit].numpy()
        calls.append(reasoner(digit=buffer))
    assert [answers.predict() for answers in calls] == [[2], [4], [6]]
    assert calls[0].given([2]).explain(0).children[0].atom == "digit(0,1)"


@BACKENDS
def test_logits_that_change_in_the_graph_keep_their_values_and_refuse_a_gradient(backend):
    digit = torch.randn(1, 2, 10, requires_grad=True) * 1
    answers = Reasoner(load("arithmetic/addition"), backend=backend)(digit=digit)
    before = answers.log_prob([3])
    digit.mul_(2)
    assert answers.log_prob([3]) == before
    with pytest.raises(Error, match="changed in place"):
        Exact()(answers, [3]).backward()
    before += 1
    before.backward()


@BACKENDS
def test_a_repeated_call_makes_the_checks_that_depend_on_values(backend):
    reasoner = Reasoner(loads(RULES), backend=backend)
    good = {
        "d": torch.randn(2, 2, 3),
        "lit": torch.full((2, 2), 2.0),
        "factor": torch.tensor([0, 1]),
    }
    good["lengths"] = {"d": [1, 2], "lit": [1, 2]}
    for change, words in [
        ({"d": good["d"] * math.nan}, "`d`: expected logits, but some are NaN"),
        ({"factor": torch.tensor([0, 2])}, "`factor`: expected class indices from 0 to 1, got 2"),
        ({"lengths": {"d": [1.0, 2.0], "lit": [1, 2]}}, "expected whole numbers"),
        ({"lengths": {"d": [1, 3], "lit": [1, 2]}}, "expected sizes from 0 up to"),
        ({"lengths": {"d": [1], "lit": [1, 2]}}, "one length for each"),
    ]:
        assert reasoner(**good).log_prob([0, 0]).isfinite().all()
        with pytest.raises(Error, match=words):
            reasoner(**good | change)


@BACKENDS
def test_results_after_a_call_without_gradients_still_have_them(backend):
    reasoner, d = Reasoner(loads(RULES), backend=backend), torch.randn(2, 2, 3, requires_grad=True)
    inputs = {"d": d, "lit": torch.full((2, 2), 2.0), "factor": [0, 1]}
    inputs["lengths"] = {"d": [1, 2], "lit": [1, 2]}
    with torch.inference_mode():
        posterior = reasoner(**inputs).given([0, 2])
        assert posterior.marginals and posterior.mode() and posterior.sample(1) and posterior.top(1)
    answers = reasoner(**inputs)
    with torch.no_grad():
        answers.given([0, 2]).top(1)
    for result in (answers.log_prob([0, 2], only=True), answers.given([0, 2]).entropy()):
        assert torch.autograd.grad(result.sum(), d, retain_graph=True)[0].any()


def test_torch_func_takes_the_posterior_and_labels_of_two_columns():
    kb = loads("neural d(0..1) -> 0..2. output p(0..4, {a, b}). p(X + Y, a) :- d(0, X), d(1, Y).")
    reasoner, d = Reasoner(kb), torch.randn(3, 2, 2, 3).double()
    y = torch.tensor([[[1, 0], [2, 0]], [[3, 0], [0, -100]], [[2, 0], [2, 1]]])

    def quantities(d, y):
        answers = reasoner(d=d)
        return answers.log_prob(y), answers.given(y).marginals["d"], answers.given(y).entropy()

    expected = [torch.stack(each) for each in zip(*map(quantities, d, y), strict=True)]
    torch.testing.assert_close(list(torch.vmap(quantities)(d, y)), expected)
    slope = torch.func.grad(lambda d: quantities(d, y[0])[2].sum())(d[0])
    leaf = d[0].clone().requires_grad_()
    torch.testing.assert_close(slope, torch.autograd.grad(quantities(leaf, y[0])[2].sum(), leaf)[0])
    for refused in ("predict", "explain"):
        with pytest.raises(Error, match=r"`torch\.func` does not allow"):
            torch.vmap(
                lambda d, r=refused: (
                    reasoner(d=d).predict() if r == "predict" else reasoner(d=d).given().explain(0)
                )
            )(d)


def test_sigmoids_as_logits_warn():
    reasoner = Reasoner(loads("neural on(int). output s/0. s :- on(_)."))
    with pytest.warns(
        UserWarning, match=r"from a sigmoid, leave that out or pass `on\.logit\(\)`"
    ) as caught:
        reasoner(on=torch.randn(4, 3).sigmoid())
    assert caught[0].filename == __file__


def test_an_estimate_needs_draws_that_meet_the_evidence():
    kb = loads("0.001::a. neural b. evidence(a). output b/0.")
    answers = Reasoner(kb, inference="sample")(b=torch.zeros(1))
    for ask in (answers.predict, lambda: answers.log_prob([True]), lambda: answers.log_probs):
        with pytest.raises(Error, match=r"only \d of a sample's 1,024 drawn worlds"):
            ask()
    chance = Reasoner(kb, inference="sample", draws=200_000)(b=torch.zeros(1)).log_prob([True])
    assert chance.exp().item() == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("inference", ["sample", "auto"])
@pytest.mark.filterwarnings("ignore:no small circuit")
def test_a_question_without_a_circuit_is_saved_and_loaded(inference, tmp_path):
    options, d = {"limits": Limits(nodes=5)}, torch.randn(1, 2, 10)
    reasoner = Reasoner(load("arithmetic/addition"), inference=inference, **options)
    torch.manual_seed(0)
    expected = reasoner(digit=d).log_probs
    reasoner.save(tmp_path / "saved")
    loaded = Reasoner.load(tmp_path / "saved")
    torch.manual_seed(0)
    torch.testing.assert_close(loaded(digit=d).log_probs, expected)
    with pytest.raises(Error, match=f'inference="{inference}"'):
        _ = loaded(digit=d).given().marginals
