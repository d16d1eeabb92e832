"""Calls that could give a wrong result without a word."""

import warnings
from datetime import date

import numpy as np
import pytest
import torch

from ruleengine import Error, Term, loads
from ruleengine.neural import NGS, Exact, Reasoner, WSNeSyL


@pytest.mark.parametrize("loss", [Exact(), WSNeSyL(), NGS()])
@pytest.mark.parametrize(
    ("rules", "y"),
    [
        ("output s/1. s(X) :- d(X).", ["1", "2"]),
        ("output s/1. s(X) :- d(X).", [1, "two"]),
        ("output s/1. s(X) :- d(X).", [[1], [2]]),
        ("output s/1. s('1') :- d(1). s('2') :- d(2).", [1, 2]),
        ("output s({a, b}). s(a) :- d(1). s(b) :- d(2).", [0, 1]),
        ("output s/0. s :- d(1).", ["True", "False"]),
        ("output s/2. s(X, X) :- d(X).", [("1", "1"), (2, 2)]),
        ("output s/2. s(X, X) :- d(X).", [1, 2]),
        ("output s/1. s([X, 2]) :- d(X).", ["[1,2]", "[2,2]"]),
        ("output s/1. s(f(X)) :- d(X).", [Term("f", ("1",)), None]),
    ],
)
def test_labels_of_the_wrong_kind_are_refused(rules, y, loss):
    reasoner = Reasoner(loads("neural d -> 0..2. " + rules))
    for _ in range(2):
        with pytest.raises(Error, match="labels of the same kind as the answers"):
            loss(reasoner(d=torch.randn(2, 3, requires_grad=True)), y)


def test_a_kind_that_only_other_facts_give_is_just_underivable():
    reasoner = Reasoner(loads("facts n/1. neural on. output s/1. s(X) :- n(X), on."))
    answers = reasoner(on=torch.tensor([2.0]), n=[[(3,)]])
    assert answers.log_prob(["none"]).isneginf().all()
    with pytest.raises(Error, match="same kind"):
        answers.log_prob(["3"])


@pytest.mark.parametrize("constraint", ["never d(0).", "ok :- \\+ d(0). evidence(ok)."])
def test_decode_gives_no_answer_where_the_classes_break_the_evidence(constraint):
    reasoner = Reasoner(loads("neural d -> 0..2. output s/1. s(X) :- d(X). " + constraint))
    assert reasoner.decode(d=torch.tensor([[5.0, 0, 1], [0, 5, 1]])) == [[], [1]]


def test_a_saved_circuit_follows_its_function(tmp_path, monkeypatch):
    rules = "neural d(int) -> 0..1. function f/1. output s/1. s(f(D)) :- d(0, D)."
    reasoner, d = Reasoner(loads(rules, functions={"f": abs})), torch.zeros(1, 1, 2)
    assert reasoner(d=d).values == [0, 1]
    reasoner.save(path := tmp_path / "saved")
    for function, answers in [(lambda x: x + 100, [101]), (lambda x: 1 - x, [0])]:
        kb = loads(rules, functions={"f": function})
        for loaded in (Reasoner.load(path, functions={"f": function}), Reasoner.load(path, kb)):
            assert loaded(d=d + torch.tensor([0, 3])).predict() == answers
    monkeypatch.setattr("ruleengine._circuit.exact.run_job", None)
    Reasoner.load(path).save(path)
    assert Reasoner.load(path, functions={"f": abs})(d=d).values == [0, 1]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tracing_is_refused():
    reasoner = Reasoner(loads("neural d -> 0..2. output s/1. s(X) :- d(X)."))
    with pytest.raises(Error, match="apply it to the network alone"):
        torch.jit.trace(lambda d: reasoner(d=d).log_probs, torch.randn(2, 3))


def test_a_warning_names_the_callers_line_after_a_compile_too():
    reasoner = Reasoner(loads("neural d -> 0..2. output s/1. s(X) :- d(X)."))
    torch.compile(lambda d: reasoner(d=d).log_probs, backend="eager")(torch.randn(2, 3))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        Exact()(reasoner(d=torch.randn(1, 3)), [7])
    assert [warning.filename for warning in caught] == [__file__]


def test_booleans_and_dates_are_answers_and_labels_as_python_has_them():
    kb = loads("neural d -> {false, true}. output s/1. s(B) :- d(B).")
    reasoner, d = Reasoner(kb), torch.tensor([[0.0, 2.0], [2.0, 0.0]])
    answers = reasoner(d=d)
    assert answers.predict() == [True, False] and reasoner.decode(d=d) == [[True], [False]]
    assert answers.values == kb.classes("d") == list(kb.answers(d=d.numpy())[0]) == [False, True]
    for y in ([True, False], ["true", "false"], torch.tensor([True, False])):
        torch.testing.assert_close(answers.log_prob(y), d.log_softmax(1).amax(1))
    counted = Reasoner(loads("neural d -> 0..1. output s/1. s(B) :- d(B)."))(d=d)
    torch.testing.assert_close(counted.log_prob([True, False]), d.log_softmax(1).amax(1))
    dated = Reasoner(loads("neural d -> 0..1. output s/1. s(2024-02-28 + N) :- d(N)."))(d=d)
    days = [date(2024, 2, 29), date(2024, 2, 28)]
    assert dated.predict() == days
    for y in (days, np.array(days, "datetime64[ns]")):
        torch.testing.assert_close(dated.log_prob(y), d.log_softmax(1).amax(1))


def test_weights_among_a_samples_facts_are_refused():
    reasoner = Reasoner(loads("facts edge/2. output hit/0. hit :- edge(a, b)."))
    weight = torch.tensor(0.9, requires_grad=True)
    for facts in ([(0.9, ("a", "b"))], [("a", weight)], weight.expand(1, 2)):
        with pytest.raises(Error, match="pass weights as the logits of a `neural` input"):
            reasoner(edge=[facts])


def test_a_mask_is_not_taken_for_lengths():
    reasoner = Reasoner(loads("neural d(int). output d/1."))
    with pytest.raises(Error, match=r"one length for each sample.*mask\.sum\(1\)"):
        reasoner(d=torch.zeros(2, 2), lengths={"d": torch.ones(2, 2).long()})


def test_weights_are_loaded_in_the_precision_that_they_were_saved_in(tmp_path):
    reasoner = Reasoner(loads("learned on. output on/0.")).double()
    next(reasoner.parameters()).data.fill_(0.1)
    reasoner.save(tmp_path / "on.circuits")
    assert next(Reasoner.load(tmp_path / "on.circuits").parameters()).item() == 0.1
