"""Several outputs of one program, checked against an enumeration of its worlds."""

import copy
import itertools
import math
import pickle
import warnings
from fractions import Fraction

import numpy as np
import pytest
import torch

import ruleengine
from ruleengine import Error, Limits
from ruleengine._calls import outputs
from ruleengine._inference import exact
from ruleengine.neural import (
    GSM,
    NGS,
    Adapter,
    BackSearch,
    Exact,
    Keyed,
    Reasoner,
    ShortcutCheck,
    WSNeSyL,
)

RULES = """
neural digit(0..1) -> 0..3.
t(0.3)::lucky.
output total/1.
output largest(0..4).
output prize/0.
total(A + B) :- digit(0, A), digit(1, B).
largest(max(A, B)) :- digit(0, A), digit(1, B).
prize :- lucky, digit(0, A), A > 1.
"""
KB = ruleengine.loads(RULES)
Y = {
    "total": [3, 4, None, None, 2, 6],
    "largest": [2, None, 3, None, 1, 0],
    "prize": [False, True, None, None, False, None],
}
FEASIBLE = {name: own[:5] for name, own in Y.items()}


def logits_for(size, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(size, 2, 4, generator=generator, dtype=torch.double, requires_grad=True)


def answers_of(a, b, lucky):
    return {"total": a + b, "largest": max(a, b), "prize": bool(lucky and a > 1)}


def enumerated(logits, y, allowed=lambda a, b: True):
    chances, found = logits.softmax(-1), []
    for row in range(len(logits)):
        total = logits.new_zeros(())
        for a, b, lucky in itertools.product(range(4), range(4), range(2)):
            own = answers_of(a, b, lucky)
            if allowed(a, b) and all(y[name][row] in (None, own[name]) for name in y):
                total = total + chances[row, 0, a] * chances[row, 1, b] * (0.3 if lucky else 0.7)
        found.append(total)
    return torch.stack(found)


@pytest.fixture(params=["one circuit", "a circuit for each label"])
def either_way(request, monkeypatch):
    if request.param != "one circuit":
        monkeypatch.setattr(outputs, "_MOST_COMBINATIONS", 0)
        monkeypatch.setattr(outputs, "_MOST_FOR_A_SAMPLE", 0)


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_joint_values_and_gradients(backend, either_way):
    logits, reasoner = logits_for(6), Reasoner(KB, backend=backend).double()
    found, wanted = reasoner(digit=logits).log_prob(Y).exp(), enumerated(logits, Y)
    torch.testing.assert_close(found, wanted)
    assert found[3].item() == pytest.approx(1) and found[5] == 0
    torch.testing.assert_close(
        *(torch.autograd.grad(p[:5].log().sum(), logits) for p in (found, wanted))
    )


@pytest.mark.parametrize("inference", ["exact", "auto", "fuzzy", "proofs", "best", "top-k"])
def test_each_output_answers_as_it_would_alone(inference):
    logits = logits_for(6)
    answers = Reasoner(KB, inference=inference).double()(digit=logits)
    for name in Y:
        alone = Reasoner(KB, output=name, inference=inference).double()(digit=logits)
        assert answers[name].values == alone.values
        assert answers.predict()[name] == alone.predict()
        torch.testing.assert_close(answers[name].log_probs, alone.log_probs)
        torch.testing.assert_close(answers.log_prob({name: Y[name]}), alone.log_prob(Y[name]))


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"inference": "top-k", "k": 20}, 1e-6),
        ({"inference": "sample", "draws": 20_000}, 0.02),
        ({"inference": "auto"}, 1e-6),
    ],
)
def test_other_inferences_come_near_the_joint_probability(options, tolerance, either_way):
    torch.manual_seed(0)
    logits = logits_for(6)
    found = Reasoner(KB, **options).double()(digit=logits).log_prob(Y).exp()
    torch.testing.assert_close(found, enumerated(logits, Y), atol=tolerance, rtol=0)


@pytest.mark.parametrize("inference", ["fuzzy", "proofs", "best", "top-k"])
def test_scores_of_independent_outputs_multiply(inference, either_way):
    kb = ruleengine.loads("neural f(0..3). a :- f(0), f(1). b :- f(2). c :- f(3).")
    logits = torch.randn(2, 4, dtype=torch.double)
    answers = Reasoner(kb, output=["a", "b", "c"], inference=inference)(f=logits)
    found = answers.log_prob({"a": [False, True], "b": [True, None], "c": [False, False]})
    p, q = logits.sigmoid()
    wanted = [(1 - p[0] * p[1]) * p[2] * (1 - p[3]), q[0] * q[1] * (1 - q[3])]
    torch.testing.assert_close(found.exp(), torch.stack(wanted))


@pytest.mark.parametrize("inference", ["fuzzy", "proofs", "best", "top-k", "sample"])
@pytest.mark.parametrize("loss", [Exact(), NGS(), WSNeSyL(), GSM(steps=5)])
def test_every_loss_under_every_inference(inference, loss):
    torch.manual_seed(0)
    logits = logits_for(5)
    with warnings.catch_warnings(action="ignore"):
        value = loss(Reasoner(KB, inference=inference).double()(digit=logits), FEASIBLE)
    value.backward()
    assert 0 < value < math.inf and logits.grad.abs().sum() > 0


def test_worlds_that_are_drawn_without_grounding():
    rules = """
    neural digit(int) -> 0..3.
    output code/1. output first/1.
    upto(0, 0).
    upto(I + 1, 4 * S + D) :- upto(I, S), digit(I, D).
    code(S mod 2) :- upto(8, S).
    first(D) :- digit(0, D).
    """
    torch.manual_seed(0)
    options = {"inference": "sample", "draws": 200, "limits": Limits(atoms=500)}
    logits = torch.randn(1, 8, 4)
    answers = Reasoner(ruleengine.loads(rules), **options)(digit=logits)
    chances = logits[0].softmax(-1).numpy()
    joint = answers.log_prob({"code": [1], "first": [2]}).exp().item()
    assert joint == pytest.approx(chances[0, 2] * chances[7, 1::2].sum(), abs=0.1)
    assert answers["first"].log_prob([2]).exp().item() == pytest.approx(chances[0, 2], abs=0.1)


def test_the_posterior_and_its_proof(either_way):
    logits = logits_for(6)
    answers = Reasoner(KB).double()(digit=logits)
    posterior = answers.given(Y)
    assert posterior.feasible.tolist() == answers.may_derive(Y) == [True] * 5 + [False]
    first_is_two = enumerated(logits, Y, lambda a, b: a == 2) / enumerated(logits, Y)
    torch.testing.assert_close(posterior.marginals["digit"][:5, 0, 2], first_is_two[:5])
    for worlds in posterior.mode(), BackSearch()(answers, Y):
        assert sorted(worlds["digit"][0].tolist()) == [1, 2]
    proof = posterior.explain(0)
    assert [each.atom for each in proof.children] == ["total(3)", "largest(2)", "\\+ prize"]
    assert answers["total"].given(Y["total"][:2] * 3).explain(0).atom == "total(3)"
    assert len(answers.given().explain(0).children) >= 2


@pytest.mark.parametrize("inference", ["exact", "sample"])
def test_the_proof_of_a_row_with_no_label_shows_each_answer_once(inference, either_way):
    logits = torch.eye(4)[torch.tensor([[1, 2], [1, 2]])] * 20
    answers = Reasoner(KB, inference=inference)(digit=logits)
    proof = answers.given({"total": [3, None]}).explain(1)
    assert [each.atom for each in proof.children][:2] == ["total(3)", "largest(2)"]
    assert len(proof.children) <= 3


def test_a_gap_in_a_pandas_column_is_an_unknown_label():
    pd = pytest.importorskip("pandas")
    answers = Reasoner(KB)(digit=logits_for(2))
    y = {"total": pd.Series([3, None], dtype="Int64"), "prize": pd.array([None, False], "boolean")}
    wanted = answers.log_prob({"total": [3, None], "prize": [None, False]})
    torch.testing.assert_close(answers.log_prob(y), wanted)
    torch.testing.assert_close(answers.log_prob(y | {"total": pd.Series([3, None])}), wanted)
    named = Reasoner(ruleengine.loads("neural wear -> {low, high}. output wear/1."))
    for dtype in None, "category", object:
        found = named(wear=torch.zeros(2, 2)).log_prob(pd.Series([None, "low"], dtype=dtype))
        assert found.exp().tolist() == pytest.approx([1, 0.5])


def test_evidence_and_observed_classes(either_way):
    kb = ruleengine.loads(RULES + "never digit(0, A), digit(1, A).")
    logits, observed = logits_for(6), torch.tensor([[-100, 1]] * 6)
    answers = Reasoner(kb).double()(digit=logits, observed={"digit": observed})
    allowed = lambda a, b: a != b == 1  # noqa: E731
    evidence = enumerated(logits, {}, allowed)
    torch.testing.assert_close(answers.log_prob(Y).exp(), enumerated(logits, Y, allowed) / evidence)
    torch.testing.assert_close(answers.log_evidence.exp(), evidence)


def test_one_weight_serves_every_output():
    kb = ruleengine.loads("t(0.5)::heads. win :- heads. lose :- \\+ heads.")
    reasoner = Reasoner(kb, output=["win", "lose"])
    optimiser = torch.optim.Adam(reasoner.parameters(), 0.1)
    y = {"win": [True, True, None, None], "lose": [None, False, False, True]}
    for _ in range(120):
        optimiser.zero_grad()
        Exact()(reasoner(), y).backward()
        optimiser.step()
    assert reasoner.probabilities() == {"heads": pytest.approx(0.75, abs=0.01)}


def test_labels_in_every_form(either_way):
    kb = ruleengine.loads("""
    type side = {left, right}.
    neural digit(0..1) -> 0..3.
    output third/1. output high(side). output tie/0.
    third(A / 3) :- digit(0, A).
    high(left) :- digit(0, A), A > 0.
    high(right) :- digit(1, B), B > 0.
    tie :- digit(0, A), digit(1, A).
    """)
    logits = logits_for(2)
    chances, answers = logits.softmax(-1), Reasoner(kb).double()(digit=logits)
    plain = {"third": [Fraction(1, 3), 1], "high": ["left", None], "tie": [True, None]}
    wanted = torch.stack([chances[0, 0, 1] * chances[0, 1, 1], chances[1, 0, 3]])
    as_arrays = {
        "third": torch.tensor([1 / 3, 1.0]),
        "high": torch.tensor([0, -100]),
        "tie": np.array([1, -100]),
    }
    by_sample = [{"third": 0.3333333, "high": "left", "tie": True}, {"third": 1}]
    for y in plain, as_arrays, by_sample:
        torch.testing.assert_close(answers.log_prob(y).exp(), wanted)
    alone = torch.stack([chances[0, 0, 1] * chances[0, 1, 0], chances[1, 0, 3]])
    y = {"third": plain["third"], "high": ["left", None]}
    torch.testing.assert_close(answers.log_prob(y, only=True).exp(), alone)
    torch.testing.assert_close(answers.log_prob(y | {"high": [{"left"}, None]}).exp(), alone)


def test_samples_of_different_lengths(either_way):
    kb = ruleengine.loads("""
    neural bit(int) -> 0..1.
    output ones/1. output first/1.
    ones(N) :- N is count(I : bit(I, 1)).
    first(B) :- bit(0, B).
    """)
    logits, lengths = torch.randn(7, 7, 2, dtype=torch.double), list(range(1, 8))
    answers = Reasoner(kb)(bit=logits, lengths={"bit": lengths})
    zeros = logits.log_softmax(-1)[..., 0].tril().sum(1)
    only_first = zeros + logits[:, 0, 1] - logits[:, 0, 0]
    torch.testing.assert_close(answers.log_prob({"ones": [1] * 7, "first": [1] * 7}), only_first)
    torch.testing.assert_close(answers["ones"].log_prob([0] * 7), zeros)


def test_samples_with_their_own_names_and_numbers(either_way):
    kb = ruleengine.loads("""
    neural guilty(any).
    given age -> number.
    output culprit/1. output alarm/0.
    culprit(X) :- guilty(X).
    alarm :- guilty(_), age(A), A > 17.
    """)
    logits = torch.randn(5, 2, dtype=torch.double)
    keys = [[f"zed{n}", f"ann{n}"] for n in range(5)]
    answers = Reasoner(kb)(guilty=Keyed(keys, logits), age=torch.tensor([20.0, 30, 40, 50, 5]))
    y = {"culprit": [own[0] for own in keys], "alarm": [True, True, None, False, False]}
    wanted = logits[:, 0].sigmoid() * torch.tensor([1, 1, 1, 0, 1])
    torch.testing.assert_close(answers.log_prob(y).exp(), wanted)
    assert answers["culprit"].predict() == [
        k[n] for k, n in zip(keys, logits.argmax(1), strict=True)
    ]
    assert answers.given(y).explain(1).children[0].atom == "culprit(zed1)"


def test_saved_circuits_cached_ones_and_pickles(tmp_path, monkeypatch, either_way):
    def values(reasoner):
        answers = reasoner(digit=logits_for(6))
        return answers.log_prob({n: Y[n] for n in names}), answers["prize"].log_probs

    names = ["prize", "total"]
    reasoner = Reasoner(KB, output=names, cache=tmp_path / "cache")
    wanted = values(reasoner)
    reasoner.save(tmp_path / "saved")
    monkeypatch.setattr(exact, "compile_smooth", None)
    cached = pickle.loads(pickle.dumps(reasoner))
    for other in Reasoner.load(tmp_path / "saved"), cached, copy.deepcopy(reasoner):
        torch.testing.assert_close(values(other), wanted)


def test_answers_without_torch_and_decoding():
    logits = logits_for(2).detach()
    [found, _] = KB.answers(digit=logits.numpy())
    assert list(KB.outputs) == list(found) == list(Y) and KB.output is None
    assert list(found["largest"]) == [0, 1, 2, 3, 4]
    for name, chances in found.items():
        for answer, chance in chances.items():
            assert chance == pytest.approx(enumerated(logits[:1], {name: [answer]}).item())
    wanted = [answers_of(*own, False) for own in logits.argmax(-1).tolist()]
    decoded = Reasoner(KB).decode(digit=logits)
    assert decoded == [{name: [answer] for name, answer in own.items()} for own in wanted]


def test_why_no_world_has_a_joint_label():
    y = {"total": [3, 6, 9], "largest": [2, 0, None]}
    fits, clash, too_large = Reasoner(KB).why_not(y, digit=logits_for(3))
    assert (fits, clash) == ("", "no world has these answers together")
    assert "total(9)" in too_large or "A + B" in too_large


def test_a_second_output_rules_a_shortcut_out():
    kb = ruleengine.loads("""
    neural bit(0..1) -> 0..1.
    output same/0. output first/1.
    same :- bit(0, A), bit(1, A).
    first(A) :- bit(0, A).
    """)
    assert ruleengine.shortcuts(kb, output="same").count == 2
    assert ruleengine.shortcuts(kb).count == 1
    bits = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]] * 5)
    y = {"same": (bits[:, 0] == bits[:, 1]).tolist(), "first": bits[:, 0].tolist()}
    check = ShortcutCheck(Reasoner(kb))
    check.add(y, bit=9.0 * torch.nn.functional.one_hot(bits))
    assessment = check.assess()
    assert (assessment.fitting, assessment.others) == (20, [])


def test_diff_compares_every_output():
    old = ruleengine.loads("given n -> 0..3. output a/1. output b/1. a(N) :- n(N). b(N) :- n(N).")
    new = ruleengine.loads("given n -> 0..3. output a/1. output b/1. a(N) :- n(N). b(0) :- n(_).")
    assert ruleengine.diff(old, old).verdict == "same"
    assert ruleengine.diff(old, new).verdict == "different"


def test_check_judges_each_output(tmp_path):
    (path := tmp_path / "two.rules").write_text(
        RULES + "output size/1.\nsize(small) :- total(T), T =< 3.\nsize(big) :- total(T), T >= 3.\n"
    )
    found = {each.code: each.message for each in ruleengine.check(path)}
    assert found.keys() == {"overlapping-answers", "unreachable-answer"}
    assert "`size(big)` and `size(small)`" in found["overlapping-answers"]
    assert "largest(4)" in found["unreachable-answer"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a["totl"], "`totl` is not an output; did you mean `total`"),
        (lambda a: a.log_prob({"totl": [1]}), "`totl` is not an output"),
        (lambda a: a.log_prob([1]), "expected `y` as a dict"),
        (lambda a: Exact()(a, torch.tensor([1])), "expected `y` as a dict"),
        (lambda a: a.log_prob({"total": [1, 2]}), "`total`: expected 1 labels"),
        (lambda a: a.log_prob({"total": ["one"]}), "same kind as the answers"),
        (lambda a: a.log_probs, r'answers\["total"\].log_probs'),
        (lambda a: Reasoner(KB, output=["total", "total/1"]), "each name once"),
        (lambda a: Reasoner(KB, output=[]), "one name at least"),
        (lambda a: ruleengine.loads(RULES + "output total/1."), "`output total` is already"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(Error, match=message):
        call(Reasoner(KB)(digit=logits_for(1)))


class Backbone(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.calls = torch.nn.Linear(5, 4), 0

    def forward(self, x):
        self.calls += 1
        shape, shiny = self.layer(x).split([3, 1], -1)
        return {"shape": shape, "shiny": shiny, "features": x}


def test_one_backbone_with_a_dict_of_heads():
    kb = ruleengine.loads("neural shape(int) -> {a, b, c}. neural shiny(int).")
    backbone, x = Backbone(), torch.randn(2, 6, 5)
    found = Adapter(kb, ["shape", "shiny"], backbone)(x)
    assert backbone.calls == 1 and list(found) == ["shape", "shiny"]
    torch.testing.assert_close(found["shape"], backbone.layer(x)[..., :3])
    torch.testing.assert_close(found["shiny"], backbone.layer(x)[..., 3])
    torch.testing.assert_close(Adapter(kb, "shiny", backbone)(x), {"shiny": found["shiny"]})
    with pytest.raises(Error, match="or a module that returns a dict with a head for each"):
        Adapter(kb, ["shape", "shiny"], backbone.layer)(x)


def test_heads_for_keyed_inputs():
    kb = ruleengine.loads("neural shape(any) -> {a, b, c}. neural shiny(any).")
    backbone, x = Backbone(), torch.randn(2, 2, 5)
    found = Adapter(kb, ["shape", "shiny"], backbone)(Keyed([["p", "q"], ["r"]], x))
    assert backbone.calls == 1
    torch.testing.assert_close(found["shiny"].logits[1][0], backbone.layer(x)[1, 0, 3])
    torch.testing.assert_close(found["shape"].logits[0][1], backbone.layer(x)[0, 1, :3])


def test_one_output_takes_the_same_forms():
    answers = Reasoner(KB, output=["total"])(digit=logits_for(6))
    wanted = answers.log_prob(Y["total"])
    torch.testing.assert_close(answers.log_prob({"total": Y["total"]}), wanted)
    torch.testing.assert_close(answers["total"].log_prob(Y["total"]), wanted)
