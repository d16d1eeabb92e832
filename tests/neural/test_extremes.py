"""Huge costs, wide inputs, time limits, interrupts, forks and a cache that cannot be written."""

import itertools
import os
import signal
import threading
import warnings

import pytest
import torch

import ruleengine
from ruleengine import Limits, loads
from ruleengine.neural import Reasoner

APART = "neural d(0..2) -> 0..2. never d(0, X), d(1, X)."


def mode(rules, logits):
    """With room for no circuit, the solver must answer."""
    reasoner = Reasoner(loads(rules), inference="fuzzy", limits=Limits(nodes=1))
    return reasoner(d=logits[None]).given().mode()["d"][0].tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_masked_logit_leaves_the_other_costs_as_they_are(dtype):
    least = torch.finfo(dtype).min
    assert mode(APART, torch.tensor([[5, 0, 1], [3, 0, 2], [0, 9, least]], dtype=dtype)) == [
        0,
        2,
        1,
    ]


@pytest.mark.parametrize("seed", range(20))
def test_the_solver_is_exact_with_costs_of_any_size_even_those_that_must_be_paid(seed):
    dice = torch.Generator().manual_seed(seed)
    sizes = torch.tensor([1, 1, 2.0**40, 2.0**70, 2.0**120], dtype=torch.float64)
    costs = torch.randint(1, 4, (4, 4), generator=dice)
    costs = costs * sizes[torch.randint(5, (4, 4), generator=dice)]
    costs[:, 0] = 0

    def cost(world):
        return sum(int(costs[index, value]) for index, value in enumerate(world))

    found = mode("neural d(0..3) -> 0..3. never d(I, X), d(J, X), I < J.", -costs)
    assert cost(found) == min(map(cost, itertools.permutations(range(4))))


@pytest.mark.parametrize(
    ("body", "holds"),
    [
        ("d(0, X), d(1, X)", torch.eq),
        ("d(0, X), d(1, X + 7)", lambda x, y: x + 7 == y),
        ("d(0, X), d(1, Y), X < Y", torch.lt),
    ],
)
def test_wide_inputs_are_exact(body, holds):
    logits = torch.randn(1, 2, 150, generator=torch.Generator().manual_seed(0)).double()
    answers = Reasoner(loads(f"neural d(0..1) -> 0..149. output s/0. s :- {body}."))(d=logits)
    joint, classes = torch.outer(*logits[0].softmax(1)), torch.arange(150)
    is_true = holds(classes[:, None], classes)
    expected = torch.stack([joint[~is_true].sum(), joint[is_true].sum()])
    torch.testing.assert_close(answers.log_probs[0].exp(), expected)
    best = divmod(int((joint * ~is_true).argmax()), 150)
    assert answers.given([False]).mode()["d"][0].tolist() == list(best)


@pytest.mark.parametrize("inference", ["exact", "fuzzy"])
def test_the_circuit_of_wide_inputs_grows_about_as_the_classes_do(inference, tmp_path):
    from ruleengine._storage import saved

    kb = loads("neural d(0..1) -> 0..999. output s/0. s :- d(0, X), d(1, X).")
    reasoner, logits = Reasoner(kb, inference=inference), torch.randn(1, 2, 1000).double()
    same = logits[0].softmax(1).prod(0).sum()
    torch.testing.assert_close(reasoner(d=logits).log_probs[0].exp(), torch.stack([1 - same, same]))
    reasoner.save(tmp_path / "saved")
    [(_, circuit, *_)] = saved.read(tmp_path / "saved").entries
    assert len(circuit.leaf_columns) + len(circuit.left) < 100 * 1000


def test_sampling_what_is_too_large_to_ground_stops_at_the_time_limit():
    kb = loads("neural d(0..7) -> 0..9. output n/1. n(N) :- N is sum(D * 10 ** I, I : d(I, D)).")
    limits = Limits(rules=1000, seconds=0.2)
    reasoner = Reasoner(kb, inference="sample", draws=100_000, limits=limits)
    with pytest.raises(ruleengine.Error, match=r"0.2 seconds after [\d,]+ of 100,000 worlds"):
        reasoner(d=torch.zeros(1, 8, 10)).predict()


def test_ctrl_c_stops_the_solver(monkeypatch):
    from ortools.sat.python.cp_model import OPTIMAL, CpSolver

    solve, statuses = CpSolver.solve, []

    def interrupted(solver, model):
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        statuses.append(solve(solver, model))

    monkeypatch.setattr(CpSolver, "solve", interrupted)
    clash = "(I * I * 31 + J * J * J * 17 + I * J) mod 23 < 2"
    kb = loads(f"neural a(0..399). never a(I), a(J), I < J, {clash}.")
    logits = torch.randn(1, 400, generator=torch.Generator().manual_seed(0)).abs()
    answers = Reasoner(kb, inference="fuzzy", limits=Limits(seconds=10**6))(a=logits)
    with pytest.raises(KeyboardInterrupt):
        answers.given().mode()
    assert len(statuses) == 1 and statuses[0] != OPTIMAL


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_while_another_thread_compiles_answers():
    parent, entered, release = os.getpid(), threading.Event(), threading.Event()

    def same(value):
        if os.getpid() == parent:
            entered.set()
            release.wait()
        return value

    rules = "function same/1. neural d(0..0) -> 0..2. output s/1. s(same(D)) :- d(0, D)."
    reasoner, logits = Reasoner(loads(rules, functions={"same": same})), torch.randn(1, 1, 3)
    thread = threading.Thread(target=reasoner, kwargs={"d": logits})
    thread.start()
    assert entered.wait(60)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if not child:
        status = 1
        try:
            signal.alarm(120)
            status = int(reasoner(d=logits).values != [0, 1, 2])
        finally:
            os._exit(status)
    release.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("trouble", ["a file in its place", "a full disk"])
def test_a_cache_that_cannot_be_written_warns_once_and_answers(trouble, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    if trouble == "a full disk":
        monkeypatch.setattr("zipfile.ZipFile.writestr", full)
    else:
        (tmp_path / "cache").write_text("")
    kb = loads("neural b(int). output n/1. n(N) :- N is count(I : b(I)).")
    reasoner = Reasoner(kb, cache=tmp_path / "cache")
    with pytest.warns(UserWarning, match="compiled, but not saved") as caught:
        assert [reasoner(b=torch.full((1, n), 9.0)).predict() for n in (1, 2)] == [[1], [2]]
    assert len(caught) == 1 and not list(tmp_path.glob("cache/*"))
