"""Every public call on a second device: a fake one, or the one that `--device` names."""

import contextlib
import copy
import math
import pickle

import pytest
import torch
from enumeration import logits, problem
from second_device import second_device

import ruleengine
from ruleengine import Error, loads
from ruleengine._inference.table import INFERENCES
from ruleengine.neural import NGS, Adapter, BackSearch, Exact, Guide, Reasoner, WSNeSyL

RULES = """neural d(int) -> 0..2. given extra -> 0..1. learned on. reasoned s -> 0..7.
output s(0..7). t(0.7)::trusted.
upto(0, E) :- extra(E), on, trusted.
upto(I + 1, S + D) :- upto(I, S), d(I, D).
s(S) :- size(d, N), upto(N, S)."""
NAMES = "neural d(int) -> 0..1. given g -> 0..1. output a({no, yes}). a(yes) :- d(_, 1), g(1)."


class Accelerator:
    def __init__(self, device, fake=None):
        self.device, self.fake = torch.device(device), fake

    @contextlib.contextmanager
    def without_reads(self):
        if self.fake:
            self.fake.reads.clear()
            yield
            assert not self.fake.reads
        elif self.device.type == "cuda":
            torch.cuda.set_sync_debug_mode("error")
            try:
                yield
            finally:
                torch.cuda.set_sync_debug_mode("default")
        else:
            yield


@pytest.fixture
def second(request):
    torch.manual_seed(0)
    if real := request.config.getoption("--device"):
        yield Accelerator(real)
    else:
        with second_device(float64=False) as fake:
            yield Accelerator(fake.device, fake)


def every_call(reasoner, device, lengths, inference):
    """Return each call's result, and the gradients of those that have them."""
    dice = torch.Generator().manual_seed(0)
    tensors = {"d": torch.randn(3, 3, 3, generator=dice), "s": torch.randn(3, 8, generator=dice)}
    tensors = {name: x.to(device).requires_grad_() for name, x in tensors.items()}
    inputs = {**tensors, "extra": torch.tensor([0, 1, 1]).to(device), "lengths": lengths}
    if inference in ("exact", "auto", "sample", "fuzzy"):
        inputs["observed"] = {"d": torch.tensor([[1, -100, -100]] * 3).to(device)}
    torch.manual_seed(0)
    answers, y = reasoner(**inputs), torch.tensor([2, 2, 3]).to(device)
    posterior = answers.given(y)

    def score(z):
        return -z["d"].clamp(min=0).sum(-1).float()

    found = [answers.log_prob(y), answers.log_prob([2, 2, 3]), answers.log_probs]
    found += [answers.log_evidence, Exact()(answers, y), Exact(plr=0.5)(answers, y)]
    found += [loss(answers, y, generator=dice) for loss in (WSNeSyL(plr=0.5), NGS())]
    others = [answers.is_exact, posterior.feasible, *posterior.mode().values()]
    others += BackSearch()(answers, y, generator=dice, start=posterior.mode(), score=score).values()
    if inference in ("exact", "auto", "sample"):
        others.append(answers.standard_error(y))
    if inference == "exact":
        found += [posterior.marginals["d"], posterior.entropy(), answers.log_prob(y, only=True)]
        found += [posterior.log_prob(d=posterior.mode()["d"]), posterior.top(2)[1]]
        assert posterior.log_prob(d=posterior.sample(1)["d"][0]).isfinite().all()
    total = sum(each.exp().sum() for each in found)
    others += torch.autograd.grad(total, [*tensors.values(), *reasoner.parameters()])
    assert {each.device.type for each in found + others} == {torch.device(device).type}
    plain = answers.predict(), reasoner.decode(**inputs), posterior.explain(0).atom
    return [each.detach().cpu() for each in found + others], plain


@pytest.mark.parametrize("lengths", [None, {"d": [3, 1, 2]}])
@pytest.mark.parametrize(
    ("inference", "backend"), [*((name, "auto") for name in INFERENCES), ("exact", "numba")]
)
def test_every_call_gives_what_it_gives_on_the_cpu(second, inference, backend, lengths):
    reasoner = Reasoner(loads(RULES), inference=inference, backend=backend)
    expected = every_call(reasoner, "cpu", lengths, inference)
    found = every_call(reasoner.to(second.device), second.device, lengths, inference)
    torch.testing.assert_close(found[0], expected[0], atol=1e-4, rtol=1e-4)
    assert found[1] == expected[1]


@pytest.mark.parametrize("seed", range(6))
def test_random_programs(second, seed):
    kb, inputs = problem(seed)[0], {n: x.detach().float() for n, x in logits(seed, 5).items()}
    found = Reasoner(kb)(**{name: x.to(second.device) for name, x in inputs.items()}).log_probs
    torch.testing.assert_close(found.cpu(), Reasoner(kb)(**inputs).log_probs, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("labels_move", [False, True])
@pytest.mark.parametrize("lengths", [None, {"d": [3, 1, 2]}])
@pytest.mark.parametrize("inference", ["exact", "fuzzy", "proofs"])
def test_a_training_step_reads_nothing_back(second, inference, lengths, labels_move):
    kb, device = loads(RULES), second.device
    reasoner = Reasoner(kb, inference=inference).to(device)
    model, y = Adapter(kb, "d", torch.nn.Linear(4, 3)).to(device), torch.tensor([2, 2, 3])
    x, extra = torch.randn(3, 3, 4).to(device), torch.tensor([0, 1, 1]).to(device)
    y = y.to(device) if labels_move else y

    def step():
        answers = reasoner(**model(x), extra=extra, lengths=lengths)
        Exact()(answers, y).backward()
        if inference == "exact":
            assert answers.given(y).marginals and answers.given(y).mode()

    step()
    with second.without_reads():
        step()
    assert model.module.weight.grad.cpu().any()


@pytest.mark.parametrize("loss", [Exact(), WSNeSyL(), NGS()])
@pytest.mark.parametrize("inference", ["exact", "fuzzy", "sample", "top-k"])
@pytest.mark.parametrize("mistake", ["logits", "given", "observed", "label"])
def test_what_the_cpu_refuses_never_gives_a_finite_loss(second, mistake, inference, loss):
    d, g, y = torch.randn(2, 2, 2), torch.tensor([1, 1]), torch.tensor([1, 1])
    known = torch.full((2, 2), -100)
    if mistake == "logits":
        d[1, 0, 0] = math.nan
    else:
        {"given": g, "observed": known, "label": y}[mistake][1] = 2
    d, g, y, known = (x.to(second.device) for x in (d, g, y, known))
    reasoner = Reasoner(loads(NAMES), inference=inference)
    observed = {"d": known} if mistake == "observed" and inference != "top-k" else None
    if mistake == "observed" and observed is None:
        return
    try:
        assert loss(reasoner(d=d, g=g, observed=observed), y).isnan().item()
    except Error as error:
        assert ("NaN" if mistake == "logits" else "indices") in str(error)
    if mistake != "label":
        with pytest.raises(Error, match="NaN" if mistake == "logits" else "from 0 to 1"):
            reasoner(d=d, g=g, observed=observed).predict()


def test_padding_is_no_mistake_and_spoils_no_gradient(second):
    d = torch.randn(2, 2, 2)
    d[1, 1] = math.nan
    d, reasoner = d.to(second.device).requires_grad_(), Reasoner(loads(NAMES))
    for y in (["yes", "yes"], torch.tensor([1, 1]).to(second.device)):
        loss = Exact()(reasoner(d=d, g=[1, 1], lengths={"d": [2, 1]}), y)
        assert loss.isfinite().item() and torch.autograd.grad(loss, d)[0].isfinite().all().item()
    with pytest.raises(Error, match="from 0 to 1, got 5"):
        reasoner(d=d, g=[1, 5])


def test_a_reasoner_is_stored_and_copied(second, tmp_path):
    reasoner = Reasoner(loads(RULES)).to(second.device)
    reasoner.save(tmp_path / "saved")
    other = Reasoner(loads(RULES))
    other.load_state_dict(reasoner.state_dict())
    copies = [other, Reasoner.load(tmp_path / "saved"), pickle.loads(pickle.dumps(reasoner))]
    for each in [*copies, copy.deepcopy(reasoner)]:
        assert each.probabilities() == pytest.approx(reasoner.probabilities())
        assert each.learned_rules(0) == reasoner.learned_rules(0)


def test_a_guide(second):
    reasoner = Reasoner(ruleengine.loads("neural w(int) -> {a, b}. never w(0, a).")).to(
        second.device
    )
    classes = torch.tensor([0, 1]).to(second.device)
    guide = Guide(reasoner, "w", classes=classes, length=2, end=2, prompt_length=1)
    scores = guide(torch.tensor([[0]]).to(second.device), torch.zeros(1, 3).to(second.device))
    assert scores.device.type == second.device.type and scores.tolist() == [[-math.inf, 0, 0]]
