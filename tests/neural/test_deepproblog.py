import pickle
import subprocess
import sys
from fractions import Fraction
from itertools import product
from pathlib import Path

import pytest
import torch

import ruleengine
from ruleengine.neural import Adapter, Reasoner

DIGITS = Path(__file__).parents[2] / "benchmarks/rules/digits.pl"


def test_two_digit_addition_with_lists_matches_enumeration():
    kb, network = ruleengine.load(DIGITS), torch.nn.Linear(3, 10).double()
    reasoner = Reasoner(kb, output="addition([0, 1], [2, 3], Z)")
    inputs = Adapter(kb, "digit", network)(torch.randn(1, 4, 3).double())
    p = inputs["digit"][0].softmax(-1)
    ways = [z for z in product(range(10), repeat=4) if 10 * (z[0] + z[2]) + z[1] + z[3] == 107]
    ours, expected = (
        reasoner(**inputs).log_prob([107])[0],
        sum(p[range(4), z].prod() for z in ways).log(),
    )
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(x, network.weight, retain_graph=True) for x in (ours, expected))
    )
    assert reasoner(**inputs).values == list(range(199))


def test_neural_facts_and_weights_that_instances_share(write):
    text = (
        "nn(net, [X]) :: lit(X).\nt(0.3)::works(X).\nt(_)::mood(a); "
        "t(_)::mood(b).\nok :- lit(0), works(0), works(1), mood(a)."
    )
    reasoner = Reasoner(ruleengine.load(write(text, "p.pl")), output="ok")
    assert reasoner.probabilities() == pytest.approx(
        {"works(X)": 0.3, "mood(a)": 1 / 3, "mood(b)": 1 / 3}
    )
    assert reasoner(lit=torch.zeros(1, 1)).log_prob([True]).exp().item() == pytest.approx(
        0.5 * 0.09 / 3
    )


@pytest.mark.parametrize(
    ("output", "words"), [(None, "expected the query"), ("addition([a], [b], Z)", "positions")]
)
def test_the_query_is_asked_for(output, words):
    with pytest.raises(ruleengine.Error, match=words):
        Reasoner(ruleengine.load(DIGITS), output=output)


def test_numpy_answers_match_and_import_no_torch():
    kb, symbol, lengths = (
        ruleengine.load("arithmetic/formula"),
        torch.randn(2, 3, 13),
        {"symbol": [3, 1]},
    )
    answers = Reasoner(kb)(symbol=symbol, lengths=lengths)
    for found, row in zip(
        kb.answers(symbol=symbol.numpy(), lengths=lengths), answers.log_probs.exp(), strict=True
    ):
        assert [found.get(value, 0) for value in answers.values] == pytest.approx(
            row.tolist(), abs=1e-6
        )
    code = (
        "import sys, ruleengine; "
        "ruleengine.load('arithmetic/addition').answers(digit=[[[0] * 10] * 2]); "
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


TWO = "nn(net, [X], Y, [1, 2]) :: d(X, Y).\n"


@pytest.mark.parametrize(
    ("rule", "value", "labels"),
    [
        ("o(H) :- d(0, N), H is N / 2.", Fraction(1, 2), [0.5]),
        ("o(H) :- d(0, N), H is N / 3.", Fraction(1, 3), [1 / 3]),
        ("o([N, 2]) :- d(0, N).", (1, 2), [[1, 2]]),
        ("o(N - a) :- d(0, N).", ruleengine.Term("-", (1, "a")), []),
        ("o(max(N, 3)) :- d(0, N).", ruleengine.Term("max", (1, 3)), []),
        ('o("a b") :- d(0, 1). o(ab) :- d(0, 2).', '"a b"', []),
        ("o(X) :- d(0, N), member(N - X, [1 - '1', 2 - 1]).", "1", []),
    ],
)
def test_answers_are_values_and_serve_as_labels(write, rule, value, labels):
    reasoner = Reasoner(ruleengine.load(write(TWO + rule, "p.pl")), output="o(A)")
    d = torch.tensor([[[0.0, 1.0], [5, 5], [7, 0]]]).expand(1 + len(labels), -1, -1)
    answers = pickle.loads(pickle.dumps(reasoner))(d=d)
    assert value in answers.values and answers.given().marginals["d"].shape == d.shape
    assert answers.log_prob([value, *labels]).exp() == pytest.approx(0.26894142)


def test_an_answer_with_a_variable_is_refused(write):
    with pytest.raises(ruleengine.Error, match="an answer with a variable"):
        Reasoner(ruleengine.load(write("shape(box(_)).", "p.pl")), output="shape(S)")


def test_two_networks_for_one_predicate_are_two_inputs(write):
    text = "nn(a, [X], Y, [h, t]) :: c(1, X, Y).\nnn(b, [X], Y, [h, t]) :: c(2, X, Y).\n"
    kb = ruleengine.load(write(text + "same(X) :- c(1, X, S), c(2, X, S).", "p.pl"))
    a, b = torch.tensor([[[0.9, 0.1]]]).log(), torch.tensor([[[0.3, 0.7]]]).log()
    assert Reasoner(kb, output="same(0)")(a=a, b=b).log_prob([True]).exp() == pytest.approx(0.34)
