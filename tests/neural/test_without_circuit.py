"""`sample`, `fuzzy`, `auto` and the solver, beyond what the contract test asks of all."""

import math
import re
import sys
import warnings
from pathlib import Path

import pytest
import torch
from enumeration import log_total, logits, problem

import ruleengine
from ruleengine import Limits, loads
from ruleengine.neural import BackSearch, Exact, Keyed, Reasoner, WSNeSyL

EXAMPLES = Path(__file__).parents[2] / "examples"
PATHS, SCENE = (ruleengine.load(EXAMPLES / f"{name}.rules") for name in ("paths", "scene"))
BACKENDS = pytest.mark.parametrize("backend", ["numba", "torch"])


def normal(*shape, scale=1.0):
    generator = torch.Generator().manual_seed(sum(shape))
    return (scale * torch.randn(shape, generator=generator).double()).requires_grad_()


def grid(side, batch=2):
    return {"across": normal(batch, side, side - 1), "down": normal(batch, side - 1, side)}


def gradient(values, inputs):
    parts = torch.autograd.grad(values.sum(), list(inputs.values()), materialize_grads=True)
    return torch.cat([part.flatten(1) for part in parts], 1)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("all_labels", [False, True])
def test_sampled_gradients_are_right_on_average(seed, all_labels):
    (kb, worlds), one, runs = problem(seed, evidence=False), logits(seed, 1), 400
    exact = gradient(log_total(worlds, one, lambda found: 1 in found).exp(), one)
    inputs = {n: x.detach().expand(runs, *x.shape[1:]).requires_grad_() for n, x in one.items()}
    torch.manual_seed(seed)
    answers = Reasoner(kb, inference="sample", draws=7)(**inputs)
    logs = answers.log_probs[:, 1] if all_labels else answers.log_prob([1] * runs)
    ours = gradient(logs.exp(), inputs)
    assert ((ours.mean(0) - exact).abs() <= 4.5 * ours.std(0) / runs**0.5 + 2e-3).all()


def test_the_standard_error_is_the_spread_over_seeds():
    kb = loads("neural a(0..3). output y/0. y :- a(0), a(1). never a(1), a(2). never a(3).")
    torch.manual_seed(0)
    answers = Reasoner(kb, inference="sample")(a=torch.zeros(500, 4))
    y = [True] * 500
    spread, stated = answers.log_prob(y).exp().std(), answers.standard_error(y).mean()
    assert stated.item() == pytest.approx(spread.item(), rel=0.1)
    assert answers.log_prob(y).exp().mean().item() == pytest.approx(1 / 6, abs=0.005)


def test_sampling_a_grid_follows_exact_inference_and_the_seed():
    inputs, y = grid(4), [True, False]
    exact = Reasoner(PATHS)(**inputs).log_prob(y)
    reasoner = Reasoner(PATHS, inference="sample", draws=50_000)
    runs = [(torch.manual_seed(s), reasoner(**inputs).log_prob(y))[1] for s in (0, 0, 1)]
    assert torch.equal(runs[0], runs[1]) and not torch.equal(runs[0], runs[2])
    torch.testing.assert_close(runs[0].exp(), exact.exp(), atol=0.01, rtol=0)
    assert torch.cosine_similarity(gradient(runs[0], inputs), gradient(exact, inputs)).min() > 0.95


@pytest.mark.parametrize("inference", ["sample", "fuzzy"])
def test_observed_classes_cost_no_draws(inference):
    kb = loads("neural d(0..39) -> 0..9. output y/1. y(D) :- d(0, D), d(1, 3).")
    d, known = normal(1, 40, 10), torch.full((1, 40), 3)
    exact, ours = (
        Reasoner(kb, inference=name)(d=d, observed={"d": known}) for name in ("exact", inference)
    )
    assert ours.log_prob([3]).item() == pytest.approx(0, abs=1e-12)
    torch.testing.assert_close(ours.log_evidence, exact.log_evidence)
    torch.testing.assert_close(*(gradient(a.log_evidence, {"d": d}) for a in (ours, exact)))


def test_a_label_without_a_draw_gets_advice_that_works():
    kb = loads("neural d(0..11) -> 0..9. output s/1. s(S) :- S is sum(D, I : d(I, D)).")
    d = normal(1, 12, 10)
    torch.manual_seed(0)
    answers = Reasoner(kb, inference="sample")(d=d)
    with pytest.warns(UserWarning, match='no draw derives.*"fuzzy".*back search') as caught:
        assert Exact()(answers, [3]) == 0
    assert len(caught) == 1 and answers.given([3]).feasible.all()
    assert BackSearch()(answers, [3])["d"].sum() == 3 and WSNeSyL()(answers, [3]) > 0
    assert Exact()(Reasoner(kb, inference="fuzzy")(d=d), [3]) > 0
    with pytest.warns(UserWarning, match="no world derives"):
        Exact()(answers, [200])


ONE_ROUTE = [
    "y(1) :- b(0), \\+ b(1). y(1) :- b(2), d(0, 2).",
    "y(A + B) :- d(0, A), d(1, B).",
    "p :- d(0, 0). p :- d(0, 1). y(1) :- p, b(0). y(1) :- \\+ p, b(1).",
    "y(N) :- N is count(I : b(I)).",
    "p(I) :- b(I), d(I, 0). y(1) :- N is count(I : p(I)), N > 1.",
    "y(S) :- S is sum(D, I : d(I, D)).",
    "y(M) :- M is max(D, I : d(I, D)).",
    "y(M) :- M is min(I : b(I)).",
    "y(1) :- b(0). y(2) :- b(1). y(1) :- y(2). y(2) :- y(1). y(1) :- y(1), b(2).",
    "r(1). r(I + 1) :- r(I), b(I). r(I) :- r(I + 1), b(I), I in 0..2. y(I) :- r(I).",
    "y(1) :- b(0). never b(1), d(0, 1). never b(2), \\+ d(1, 1).",
]


@BACKENDS
@pytest.mark.parametrize("rules", ONE_ROUTE)
@pytest.mark.parametrize("scale", [1, 300])
def test_fuzzy_is_exact_when_no_variable_has_two_routes(rules, backend, scale):
    kb = loads(f"neural b(0..2). neural d(0..2) -> 0..2. output y/1. {rules}")
    inputs = {"b": normal(2, 3, scale=scale), "d": normal(2, 3, 3, scale=scale)}
    exact, ours = Reasoner(kb)(**inputs), Reasoner(kb, inference="fuzzy", backend=backend)(**inputs)
    torch.testing.assert_close(ours.log_evidence, exact.log_evidence)
    for y in ([answer] * 2 for answer in exact.values):
        torch.testing.assert_close(ours.log_prob(y), exact.log_prob(y))
        torch.testing.assert_close(*(gradient(a.log_prob(y), inputs) for a in (ours, exact)))


def test_fuzzy_takes_a_heads_bodies_as_independent():
    kb = loads("0.5::a. 0.4::b. 0.2::c. y :- a, b. y :- a, c.")
    assert kb.query("y", inference="fuzzy")["y"] == pytest.approx(1 - 0.8 * 0.9)


@pytest.mark.parametrize("seed", range(12))
def test_fuzzy_gradients_are_finite_differences(seed):
    reasoner, inputs = Reasoner(problem(seed)[0], inference="fuzzy"), logits(seed, 1)
    assert (reasoner(**inputs).log_probs <= 1e-12).all()
    scores = lambda c, b: reasoner(c=c, b=b).log_probs.exp()  # noqa: E731
    assert torch.autograd.gradcheck(scores, tuple(inputs.values()))


@BACKENDS
def test_fuzzy_stays_in_range_on_a_deep_grid_and_every_edge_has_a_gradient(backend):
    inputs = {name: (x.detach().float() - 2).requires_grad_() for name, x in grid(24).items()}
    answers = Reasoner(PATHS, inference="fuzzy", backend=backend)(**inputs)
    torch.testing.assert_close(answers.log_probs.logsumexp(1), torch.zeros(2), atol=1e-5, rtol=0)
    assert (gradient(answers.log_prob([True] * 2), inputs) >= -1e-6).all()
    inside = loads((EXAMPLES / "paths.rules").read_text().replace("(N - 1, N - 1)", "(N - 3, 2)"))
    inputs = grid(5)
    logs = Reasoner(inside, inference="fuzzy", backend=backend)(**inputs).log_prob([True] * 2)
    assert (gradient(logs, inputs) > 0).all()


@BACKENDS
def test_fuzzy_gives_a_mixed_batch_what_each_sample_gets_alone(backend, monkeypatch):
    steps = [[(1, 0, "shape", "cube")], [(1, 0, "colour", "red"), (2, 1, "side", "left")]]
    steps, asks = [*steps, steps[0]], [[("count", 1)], [("exists", 2)], [("count", 1)]]
    inputs = {"colour_of": normal(3, 4, 8), "shape_of": normal(3, 4, 3), "left_of": normal(3, 4, 4)}
    known = torch.tensor([[0, -100, -100, 1]] * 3)
    reasoner, y = Reasoner(SCENE, inference="fuzzy", backend=backend), [2, "no", 1]

    def log_prob(rows):
        own = {name: x[rows] for name, x in inputs.items()}
        facts = {"step": steps[rows], "ask": asks[rows]}
        return reasoner(**own, **facts, observed={"shape_of": known[rows]}).log_prob(y[rows])

    alone = torch.cat([log_prob(slice(row, row + 1)) for row in range(3)])
    kind, calls = type(reasoner(**inputs, step=steps, ask=asks)._batch.groups[0].backend), []
    original = kind.log_values
    monkeypatch.setattr(kind, "log_values", lambda *all: calls.append(1) or original(*all))
    together = log_prob(slice(3))
    assert len(calls) == 2  # the labels, and the evidence
    torch.testing.assert_close(together, alone)
    torch.testing.assert_close(gradient(together, inputs), gradient(alone, inputs))


def test_auto_samples_only_what_is_too_large_and_says_so_once(tmp_path):
    inputs, sides = grid(7, 3), torch.tensor([[2], [6], [7]])
    lengths = {"across": sides - torch.tensor([0, 1]), "down": sides - torch.tensor([1, 0])}
    reasoner = Reasoner(PATHS, inference="auto", limits=Limits(nodes=3000), draws=99)
    with pytest.warns(UserWarning, match="estimates them by sampling") as caught:
        answers = reasoner(**inputs, lengths=lengths)
    assert len(caught) == 1 and answers.is_exact.tolist() == [True, False, False]
    assert (answers.standard_error([True] * 3) > 0).tolist() == [False, True, True]
    reasoner.save(tmp_path / "saved")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        runs = [
            (torch.manual_seed(0), each(**inputs, lengths=lengths).log_probs)[1]
            for each in (reasoner, Reasoner.load(tmp_path / "saved"))
        ]
    torch.testing.assert_close(*runs)


@pytest.mark.filterwarnings("ignore:no small circuit")
@pytest.mark.parametrize("first", ["exact", "top-k", "proofs", "best"])
def test_advice_on_a_program_too_large_to_compile_can_be_followed(first):
    kb = loads((EXAMPLES / "paths.rules").read_text() + "never across(0, 0), \\+ reached(1, 1).")

    def attempt(name):
        return Reasoner(kb, inference=name, limits=Limits(nodes=3000))(**grid(7)).log_evidence

    with pytest.raises(ruleengine.Error) as refusal:
        attempt(first)
    advised = re.findall(r'"([a-z-]+)"', str(refusal.value).split("\n")[0].rpartition("; ")[2])
    assert advised and all(attempt(name).isfinite().all() for name in advised)


def test_the_mode_of_a_grid_opens_the_cheapest_path():
    from scipy.sparse.csgraph import dijkstra

    inputs, side = {name: x.detach() - 1 for name, x in grid(7, 1).items()}, 7
    mode = (
        Reasoner(PATHS, inference="sample", limits=Limits(nodes=1))(**inputs).given([True]).mode()
    )
    costs, cells = torch.zeros(side**2, side**2).double(), torch.arange(side**2).view(side, side)
    costs[cells[:, :-1], cells[:, 1:]] = (-inputs["across"][0]).clamp(min=1e-7)
    costs[cells[:-1], cells[1:]] = (-inputs["down"][0]).clamp(min=1e-7)
    paid = sum(((x > 0) != mode[name]).mul(x.abs()).sum() for name, x in inputs.items())
    assert paid.item() == pytest.approx(dijkstra(costs.numpy(), False, 0)[-1], abs=1e-5)


def test_back_search_finds_paths_through_cycles():
    inputs = {name: x.detach() - 6 for name, x in grid(8, 4).items()}
    reasoner = Reasoner(PATHS, inference="sample")
    torch.manual_seed(0)
    z = BackSearch(steps=2, draws=2)(reasoner(**inputs), [True] * 4)
    assert reasoner.decode(**{name: x - 0.5 for name, x in z.items()}) == [[True]] * 4


def test_the_solver_stops_at_its_time_with_its_best_so_far():
    clash = "(I * I * 31 + J * J * J * 17 + I * J) mod 23 < 2"
    kb = loads(f"neural a(0..399). never a(I), a(J), I < J, {clash}.")
    reasoner = Reasoner(kb, inference="fuzzy", limits=Limits(seconds=1))
    with pytest.warns(UserWarning, match="best so far"):
        mode = reasoner(a=normal(1, 400).abs()).given().mode()["a"]
    assert reasoner(a=(mode - 0.5) * math.inf).log_evidence == 0


def test_without_the_solver_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ortools", None)
    inputs = {name: x.detach().abs() for name, x in grid(3, 1).items()}
    answers = Reasoner(PATHS, inference="sample", limits=Limits(nodes=1))(**inputs)
    assert answers.given([True]).mode()["down"].all()
    with pytest.raises(ruleengine.Error, match="install the `solve` extra"):
        answers.given([False]).mode()


@pytest.mark.parametrize("pairs", ["ab bc cd ac", "ab ba bc cd"])
def test_the_fallbacks_answer_on_a_cycle_that_the_solver_finds_hard(pairs):
    words = "son daughter father mother brother sister husband wife grandson uncle aunt nephew"
    rules = "".join(
        f"{w}(X, Y) :- says(X, Y, {w}). answer({w}) :- {w}(a, d).\n" for w in words.split()
    )
    classes = ", ".join(words.split())
    kb = loads(
        f'import "kinship/certain". neural says(any, any) -> {{{classes}}}.output answer/1. {rules}'
    )
    says = Keyed([list(map(tuple, pairs.split()))], normal(1, 4, 12))
    exact, *others = (
        Reasoner(kb, inference=name, limits=Limits(seconds=5))(says=says)
        for name in ("exact", "best", "top-k", "fuzzy")
    )
    for bound in others[:2]:
        logs = torch.cat([bound.log_prob([y]) for y in exact.values])
        assert logs.isfinite().all() and (logs <= exact.log_probs[0] + 1e-9).all()
    for y in exact.values:
        assert others[2].given([y]).mode()["says"].equal(exact.given([y]).mode()["says"])
