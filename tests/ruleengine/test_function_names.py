"""A built-in function's name always computes, and stored rules keep what it meant for them."""

import pickle
import shutil
from pathlib import Path

import pytest
import torch

import ruleengine
from ruleengine import KnowledgeBase, RulesError, loads
from ruleengine.neural import Reasoner

DATE = "d(2024-03-15). "


def found(kb):
    return [atom[2:-1] for atom in kb.query("p(X)")]


def stored_in(language, text, **functions):
    """Return rules as a pickle of that language held them."""
    sources = [{"name": "old.rules", "text": text, "imports": {}, "language": language}]
    kb = KnowledgeBase.__new__(KnowledgeBase)
    kb.__setstate__({"version": language + 1, "sources": sources, "functions": functions})
    return kb


@pytest.mark.parametrize(
    "other",
    ["", "at(floor(3)).", "type floor = 1..3.", "floor(1).", "q(N) :- at('floor'(N)). at(a)."],
)
def test_no_other_statement_changes_what_a_function_means(other):
    assert found(loads(f"p(floor(X)) :- X is 5 / 2. {other}")) == ["2"]


def test_a_function_computes_in_a_type_and_in_a_query():
    kb = loads("type t = {floor(2.5), 'floor'(3)}. p(X) :- X in t.")
    assert found(kb) == ["2", "floor(3)"]
    assert kb.query("p(floor(2.5))", "p('floor'(3))") == {"p(2)": 1, "p(floor(3))": 1}


@pytest.mark.parametrize(
    "rules",
    [
        "p(day(3)).",
        "p(floor(top)).",
        "p(round([X])) :- X = 1.",
        "type t = {month(march)}. p(1).",
        "p(day(N)) :- N in 1..2.",
        "n(top). p(floor(N)) :- n(N).",
        "n(top). n(1). p(floor(N)) :- n(N).",
        "at(3). p(N) :- at(floor(N)).",
        "at(3). p(1) :- at(floor(_)).",
        "at(3). p(N) :- at(X), X = lower(N).",
        "p(concat(A, B)) :- p(A).",
    ],
)
def test_where_it_cannot_compute_the_error_says_to_quote_it(rules):
    with pytest.raises(RulesError, match=r"quote its name: `'\w+'\(\.\.\.\)`"):
        found(loads(rules))


@pytest.mark.parametrize(
    ("term", "count"),
    [("floor(3)", 1), ("[concat(a, b)]", 1), ("'floor'(3)", 0), ("round(2.5)", 0)],
)
def test_check_warns_of_a_call_that_looks_like_data(write, term, count):
    messages = [each.message for each in ruleengine.check(write(f"at({term}). query(at(_))."))]
    assert sum("quote its name" in each for each in messages) == count


def test_learned_rules_read_back():
    text = "type place = {'floor'(1), ['day'(2)]}. learned p(place)."
    assert found(loads(Reasoner(loads(text)).learned_rules(0))) == ["[day(2)]", "floor(1)"]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("p(floor(X)) :- X is 5 / 2.", ["2"]),
        ("p(floor(X)) :- X is 5 / 2. at(floor(3)).", ["floor(5/2)"]),
        ("p(day(monday)). p(floor(3)).", ["day(monday)", "floor(3)"]),
        ("at(floor(N)) :- N in 1..2. p(N) :- at(floor(N)).", ["1", "2"]),
        ("n(1). n(X) :- d(X). p(day(N)) :- n(N).", ["15", "day(1)"]),
        ("at(round(1)). p(X) :- X is round(2.5).", ["3"]),
        ("s(a, 0). s(concat(A, A), 1) :- s(A, 0). p(X) :- s(X, 1).", ["concat(a,a)"]),
        ("type month = 1..12. p(M) :- M in month, 1 is count(D : d(D), month(D) = M).", ["3"]),
        ("year(2024). p(Y) :- d(D), year(Y), year(D) \\= Y.", []),
        ("holiday(day(25)). p(day(D)) :- d(D).", ["15"]),
        ("p(round(V, 2)) :- V = 2.567. p(round(1234, -2)).", ["257/100", "1200"]),
        ("at(round(1)). p(round(V, 1)) :- V = 2.25.", ["23/10"]),
        ("type floor = 1..2. p(floor(N)) :- N in floor.", ["floor(1)", "floor(2)"]),
        ("floor(1). p(floor(N)) :- floor(N).", ["floor(1)"]),
        ("type day = {day(1), day(2)}. p(X) :- X in day.", ["day(1)", "day(2)"]),
        ("on(day(D)) :- d(D). p(D) :- on(day(D)).", ["2024-03-15"]),
        ("p('max'(1, 2)).", ["2"]),
        ("assert (a). p(X) :- assert (X).", ["a"]),
        ("given s -> {on, off}. q :- s(S), S \\= of. p(1).", ["1"]),
    ],
)
def test_rules_of_language_2_keep_their_meaning(rules, expected):
    kb = stored_in(2, DATE + rules)
    assert found(kb) == found(pickle.loads(pickle.dumps(kb))) == expected


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("n(a). n(b). n(1). n(2). p(X) :- n(X), n(Y), X < Y.", ["1"]),
        ("n(a). n(1). p(max(X, X)) :- n(X).", ["1"]),
        ("max(a, b). p(X) :- max(X, _).", ["a"]),
        ("p(floor(X)) :- X is 5 / 2.", ["floor(5/2)"]),
        ("function f/1. p(Y) :- Y is f(3).", ["1"]),
    ],
)
def test_rules_of_language_1_keep_their_meaning(rules, expected):
    kb = stored_in(1, rules, f=bool)
    assert found(kb) == found(pickle.loads(pickle.dumps(kb))) == expected


def test_stored_rules_are_asked_in_their_own_terms():
    kb = stored_in(2, "at(floor(3)).")
    assert kb.query("at(floor(3))") == {"at(floor(3))": 1}
    assert "at(floor(4))" in str(kb.why_not("at(floor(4))"))


def test_old_circuits_are_stale_for_a_text_that_now_means_something_else(tmp_path, monkeypatch):
    stored = Path(__file__).parents[1] / "stored/0.3/respelt"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))
    kb, digit = ruleengine.load("halves.rules"), torch.zeros(1, 2)
    assert Reasoner.load("halves.circuits")(digit=digit).values[0].name == "floor"
    with pytest.raises(ruleengine.Error, match="stale"):
        Reasoner.load("halves.circuits", kb)
    with pytest.warns(UserWarning, match="stale"):
        assert Reasoner(kb, cache="cache")(digit=digit).values == [1, 2]


def test_stored_rules_keep_the_bound_that_their_best_proof_of_a_count_gave():
    kb = stored_in(2, "neural p(0..4). output o/0. o :- N is count(I : p(I)), N >= 2.")
    answers = Reasoner(kb, inference="best")(p=torch.arange(5.0).sin()[None])
    assert answers.log_prob([True]).exp().item() == pytest.approx(0.0907346, rel=1e-5)
