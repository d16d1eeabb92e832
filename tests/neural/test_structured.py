"""Structured prediction, lengths that share a compile, learned tables, lists and functions."""

import copy
import math
import pickle
from fractions import Fraction
from itertools import product

import pytest
import torch
from enumeration import gradients, log_weights, logits, problem

import ruleengine
from ruleengine import Error, Limits, Term, loads
from ruleengine._inference import exact
from ruleengine._inference.table import INFERENCES
from ruleengine.neural import NGS, Exact, Reasoner, WSNeSyL

TAGS = """neural tag(int) -> {o, b, i}.
never tag(I, i), \\+ tag(I - 1, b), \\+ tag(I - 1, i)."""


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("seed", range(12))
def test_log_prob_and_top_match_enumeration(seed, backend):
    kb, worlds = problem(seed)
    inputs, y = logits(seed, 1), seed % 3
    if not (worlds := [world for world in worlds if y in world[2]]):
        return
    posterior = Reasoner(kb, backend=backend)(**inputs).given([y])
    logs = log_weights(worlds, inputs).log_softmax(1)
    first, _, third, _ = worlds[0][0]
    found = posterior.log_prob(c=torch.tensor([[first, -100]]), b=torch.tensor([[third, -100]]))
    expected = logs[:, [(z[0], z[2]) == (first, third) for z, _, _ in worlds]].logsumexp(1)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(gradients(found, inputs), gradients(expected, inputs))
    best, scores = posterior.top(4)
    assert torch.equal(best["c"][0], posterior.mode()["c"]) and (scores.diff(dim=0) <= 1e-12).all()
    assert (posterior.log_prob(c=best["c"][0], b=best["b"][0]) >= scores[0] - 1e-9).all()


def valid_tags(length):
    every = product(range(3), repeat=length)
    return [z for z in every if all(k != 2 or (n and z[n - 1]) for n, k in enumerate(z))]


def test_top_lists_every_world_in_order_and_then_pads():
    tags, lengths = torch.randn(2, 4, 3, dtype=torch.float64), [4, 2]
    best, scores = Reasoner(loads(TAGS))(tag=tags, lengths={"tag": lengths}).given().top(9)
    for row, length in enumerate(lengths):
        worlds = torch.tensor(valid_tags(length))
        logs, order = tags[row, range(length), worlds].sum(1).log_softmax(0).sort(descending=True)
        expected = torch.full((9, 4), -100)
        expected[: len(order), :length] = worlds[order[:9]]
        assert torch.equal(best["tag"][:, row], expected)
        assert scores[:, row].tolist() == pytest.approx([*logs.tolist(), *[-math.inf] * 9][:9])


@pytest.mark.filterwarnings("ignore:no world derives")
@pytest.mark.parametrize("loss", [Exact, WSNeSyL, NGS])
def test_reductions_agree(loss):
    answers = Reasoner(ruleengine.load("arithmetic/addition"))(digit=torch.zeros(3, 2, 10))
    each, total, mean = (loss(reduction=r)(answers, [0, 99, 1]) for r in ("none", "sum", "mean"))
    assert each[1] == 0 and each[0] == pytest.approx(math.log(100))
    assert total == pytest.approx(each.sum()) and mean == pytest.approx(total / 2)


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        (TAGS, [3]),
        ("neural tag(int) -> 0..2. output s/1. s(S) :- S is sum(D, I : tag(I, D)).", [3]),
        ("neural tag(int). output s/2. s(N, I) :- size(tag, N), tag(I), \\+ tag(N - 1).", []),
        (
            "neural tag(int, int). output s/0. s :- size(tag, 1, N), tag(I, I), \\+ tag(0, N - 1).",
            [9],
        ),
    ],
)
def test_lengths_share_one_compile(text, classes, monkeypatch):
    compiles, compile_smooth = [], exact.compile_smooth
    monkeypatch.setattr(
        exact, "compile_smooth", lambda *a: compiles.append(1) or compile_smooth(*a)
    )
    kb, tag = loads(text), torch.randn(9, 9, *classes, dtype=torch.float64, requires_grad=True)
    together = Reasoner(kb)(tag=tag, lengths={"tag": list(range(1, 10))})
    assert len(compiles) == 1
    y = together.predict() if kb._program.output else None
    for row in range(9):
        alone = Reasoner(kb)(tag=tag, lengths={"tag": [row + 1] * 9})
        assert together._batch.groups[row].inference.answers == alone.values
        one, other = together.given(y), alone.given(y and [y[row]] * 9)
        torch.testing.assert_close(one.marginals["tag"][row], other.marginals["tag"][row])
        torch.testing.assert_close(one.entropy()[row], other.entropy()[row])
        assert str(one.explain(row)) == str(other.explain(row))


LEARNED = """learned next(0..2) -> 0..2 | {none}.
learned 'is on'.
given x -> 0..2.
output y(0..2).
y(B) :- x(A), next(A, B), B \\= none, 'is on'.
"""


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("inference", "loss"),
    [
        *((name, Exact()) for name in INFERENCES),
        ("exact", WSNeSyL()),
        ("fuzzy", WSNeSyL()),
        ("exact", NGS()),
    ],
)
def test_a_table_is_learned_and_can_replace_its_declaration(inference, loss, write):
    torch.manual_seed(0)
    reasoner, x = Reasoner(loads(LEARNED), inference=inference), torch.arange(3)
    optimiser = torch.optim.Adam(reasoner.parameters(), 0.3)
    for _ in range(20):
        optimiser.zero_grad()
        loss(reasoner(x=x), (x + 1) % 3).backward()
        optimiser.step()
    text = reasoner.learned_rules()
    atoms = [line.partition(".  % 0.9")[0] for line in text.replace("1.000", "0.999").split("\n")]
    assert atoms == ["next(0, 1)", "next(1, 2)", "next(2, 0)", "", "'is on'", ""]
    assert reasoner.probabilities()["next(2,0)"] > 0.9
    path = write(text + LEARNED.split("\n", 2)[2])
    assert ruleengine.check(path) == []
    assert Reasoner(ruleengine.load(path))(x=x).predict() == [1, 2, 0]


def test_learned_tables_are_stored(tmp_path):
    reasoner, other = Reasoner(loads(LEARNED)), Reasoner(loads(LEARNED))
    assert other.probabilities() != reasoner.probabilities()
    other.load_state_dict(reasoner.state_dict())
    reasoner.save(tmp_path / "r")
    for each in (other, Reasoner.load(tmp_path / "r"), pickle.loads(pickle.dumps(reasoner))):
        assert copy.deepcopy(each).probabilities() == reasoner.probabilities()
    assert loads(reasoner.learned_rules(1)).query("next(A, B)") == {}


def test_a_table_without_inputs_takes_any_number_of_labels():
    reasoner = Reasoner(loads("learned c -> {a, b}. output c/1."))
    chances = reasoner().log_prob(["a", "b", "a"]).exp().tolist()
    assert chances == pytest.approx([reasoner.probabilities()[f"c({k})"] for k in "aba"])


BOX = """neural d(int) -> 0..2. function f/1. facts unit/1. output v/1. t(0.7)::works.
rest(N, []) :- size(d, N).
rest(I - 1, [S | R]) :- rest(I, R), d(I - 1, S).
v(of(V, U)) :- rest(0, L), V is f(L), unit(U), works.
never d(0, 2), d(1, 2)."""


def box():
    return loads(BOX, functions={"f": lambda ds: sum(ds) / 2}, facts={"unit": [[["m"]]]})


def test_a_saved_circuit_holds_terms_and_facts_but_no_code(tmp_path):
    reasoner, d = Reasoner(box()), torch.randn(1, 2, 3)
    values, expected = reasoner(d=d).values, reasoner(d=d).log_prob([Term("of", (0.5, ["m"]))])
    assert values[1] == Term("of", (Fraction(1, 2), ("m",))) and expected.isfinite()
    reasoner.save(path := tmp_path / "r")
    assert Reasoner.load(path)(d=d).log_prob(values[1:2]) == expected
    with pytest.raises(Error, match="`f` was not given"):
        Reasoner.load(path)(d=torch.zeros(1, 3, 3))
    assert len(Reasoner.load(path, functions={"f": len})(d=torch.zeros(1, 3, 3)).values) == 1
    with pytest.raises(Error, match="other rules or facts"):
        Reasoner.load(path, loads(BOX, facts={"unit": ["km"]}))


def test_a_cache_folder_tells_tables_apart(tmp_path):
    for rows in ([1], [2]):
        kb = loads("neural on. facts n/1. output o/1. o(X) :- n(X), on.", facts={"n": rows})
        assert Reasoner(kb, cache=tmp_path)(on=torch.zeros(1)).values == rows


def test_a_program_too_large_to_ground_is_sampled_world_by_world():
    torch.manual_seed(0)
    d, y = torch.randn(1, 4, 3, dtype=torch.float64, requires_grad=True), [Term("of", (2, ("m",)))]
    with pytest.raises(Error, match='inference="sample" if each world'):
        Reasoner(box(), limits=Limits(atoms=60))(d=d)
    found = []
    for options in ({}, {"inference": "sample", "draws": 4000, "limits": Limits(atoms=60)}):
        reasoner = Reasoner(box(), **options)
        answers = reasoner(d=d, observed={"d": [[-100, -100, -100, 1]]})
        slopes = torch.autograd.grad(log := answers.log_prob(y), [d, *reasoner.parameters()])
        found.append((log.exp().item(), torch.cat([slope.flatten() for slope in slopes])))
    assert abs(found[0][0] - found[1][0]) < 4 * answers.standard_error(y) < 0.05
    assert (found[0][1] - found[1][1]).abs().max() < 0.07 and not answers.is_exact
    with pytest.raises(Error, match="needs the whole ground program"):
        answers.given(y).mode()


def test_lists_are_labels(shared):
    reasoner = Reasoner(ruleengine.load(shared / "examples/sort.rules"))
    answers = reasoner(digit=torch.zeros(2, 3, 10))
    for y in ([[1, 2, 3], (4, 4, 5)], torch.tensor([[1, 2, 3], [4, 4, 5]])):
        assert answers.log_prob(y).exp().tolist() == pytest.approx([0.006, 0.003])
