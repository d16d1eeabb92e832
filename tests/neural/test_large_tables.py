"""A large `learned` table is read only where a circuit needs it, and gives the same results."""

import math

import pytest
import torch
from second_device import second_device

from ruleengine import Error, loads
from ruleengine._calls import placement
from ruleengine.neural import Exact, Keyed, Reasoner

RULES = """type rel = {a, b, c}. neural edge(any, any) -> rel. learned two(rel, rel, rel).
learned like(rel) -> rel. given extra -> rel. facts asked/2. output answer/1.
t(0.7)::trusted(X) :- asked(X, _).
answer(Z) :- asked(X, H), edge(X, Y, R), edge(Y, Z, S), two(H, R, S), trusted(X).
answer(Y) :- asked(X, H), edge(X, Y, R), extra(R), like(R, H)."""
KEYS = [[("p", "q"), ("q", "r"), ("p", "r")], [("v", "u"), ("w", "v")], []]


def results(inference, backend, size, is_narrow, monkeypatch):
    monkeypatch.setattr(placement, "_LARGE", 1 if is_narrow else 10**9)
    torch.manual_seed(0)
    reasoner = Reasoner(loads(RULES), inference=inference, backend=backend).double()
    edge, y = torch.randn(size, 3, 3).double().requires_grad_(), ["r", "u", "u"][:size]
    asked = [[("p", "a")], [("w", "c")], [("w", "b")]][:size]
    answers = reasoner(edge=Keyed(KEYS[:size], edge), asked=asked, extra=[0, 2, 1][:size])
    assert (answers._batch.widened is not None) == is_narrow
    values = [Exact()(answers, y), answers.log_probs, answers.log_prob(y)]
    if inference == "fuzzy":
        values.append(answers.log_prob([{label} for label in y]))
    total = sum(each[each.isfinite()].sum() for each in values)
    slopes = torch.autograd.grad(total, [edge, *reasoner.parameters()])
    reasoner.reset_parameters()  # which must not change the answers that were given
    return [*values, *slopes], answers.predict(), str(answers.given(y).explain(0))


@pytest.mark.filterwarnings("ignore:no world derives")
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("inference", ["fuzzy", "proofs"])
def test_it_gives_what_the_whole_table_does(inference, backend, size, monkeypatch):
    narrow, whole = (results(inference, backend, size, own, monkeypatch) for own in (True, False))
    torch.testing.assert_close(narrow[0], whole[0])
    assert narrow[1:] == whole[1:]


def test_a_million_entries_of_which_one_is_read():
    rules = """learned w(0..999, 0..999). neural on. facts at/2. output o/0.
    o :- at(X, Y), w(X, Y), on."""
    reasoner, at = Reasoner(loads(rules), inference="fuzzy"), [[(3, 4)], [(999, 0)]]
    [table] = reasoner.parameters()
    scores = reasoner(at=at, on=torch.zeros(2)).log_prob([True, True])
    torch.testing.assert_close(scores.exp(), table[[3, 999], [4, 0]].sigmoid() / 2)
    assert torch.autograd.grad(scores.sum(), table)[0].nonzero().tolist() == [[3, 4], [999, 0]]
    with pytest.raises(Error, match="`on`: expected logits, but some are NaN"):
        reasoner(at=at, on=torch.tensor([0, math.nan]))
    with second_device(float64=False) as fake:
        found = reasoner.to(fake.device)(at=at, on=torch.zeros(2).to(fake.device))
        torch.testing.assert_close(found.log_prob([True, True]).cpu(), scores)
