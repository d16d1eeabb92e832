"""Booleans, dates, missing values, the order of names and the built-in functions."""

import pickle
import statistics
from datetime import date, datetime
from fractions import Fraction
from itertools import product
from operator import not_
from pathlib import Path

import pytest
import torch

import ruleengine
from ruleengine import RulesError, loads
from ruleengine._lsp.symbols import mentions
from ruleengine._syntax.highlight import RulesLexer
from ruleengine.neural import Reasoner

STORED = Path(__file__).parents[1] / "stored/language1"


def found(rules, atom="p(X)", **given):
    return [text[2:-1] for text in loads(rules, **given).query(atom)]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("2024-03-15 - 2024-02-15", "29"),
        ("2024-02-28 + 2", "2024-03-01"),
        ("2 + 2023-2-28", "2023-03-02"),
        ("2024-03-15 - 1 / 2", "2024-03-14T12:00:00"),
        ("2024-03-15T18:00 - 2024-03-15", "3/4"),
        ("2024-03-15T18:00 + 0.25", "2024-03-16"),
        ("2024 - 03 - 15", "2006"),
        ("max(2024-03-15, 2024-03-15T00:01)", "2024-03-15T00:01:00"),
        ("year(2024-03-15) * 10000 + month(2024-03-15) * 100 + day(2024-03-15)", "20240315"),
        ("round(2.5)", "3"),
        ("round(-2.5)", "-3"),
        ("round(2.675, 2)", "67/25"),
        ("round(1250, -2)", "1300"),
        ("floor(-7 / 2)", "-4"),
        ("min(pear, apple)", "apple"),
        ("max('Z', a)", "a"),
        ("lower('ÉCOLE')", "école"),
        ("concat(lower('A'), concat('-', 1))", "'a-1'"),
    ],
)
def test_a_value_is_the_same_when_folded_and_when_computed(expression, value):
    assert found(f"p(X) :- X is {expression}.") == [value]
    if "(" in expression and "*" not in expression and expression.count("(") == 1:
        name, inside = expression[:-1].split("(")
        variables = ", ".join("AB"[: inside.count(",") + 1])
        call, fact = f"{name}({variables})", f"v({inside})."
        assert found(f"{fact} p(X) :- v({variables}), X is {call}.") == [value]
        assert found(f"{fact} p(X) :- v({variables}), X = {call}.") == [value]
        assert found(f"{fact} p({call}) :- v({variables}).") == [value]


def test_dates_compare_and_compute_in_rules():
    facts = "d(a, 2024-03-15). d(b, 2023-12-31T23:59). d(c, 2025-01-01). "
    assert found(facts + "p(X) :- d(X, D), D < 2024-03-15.") == ["b"]
    assert found(facts + "p(X) :- d(X, D), d(a, A), D - A > 200.") == ["c"]
    assert found(facts + "p(X) :- d(X, D + 1), D =:= 2024-03-14.") == ["a"]
    assert found(facts + "p(X) :- X is max(D : d(_, D)).") == ["2025-01-01"]
    assert found(facts + "p(year(D)) :- d(_, D).") == ["2023", "2024", "2025"]
    run = "".join(f"e({n}, 2024-03-15, true). " for n in range(250))
    assert found(run + "p(D + 1) :- e(7, D, true).") == ["2024-03-16"]


def test_names_have_an_order_and_tests():
    facts = "w(pear). w(apple). w('Plum'). "
    assert found(facts + "p(X) :- w(X), X < b.") == ["'Plum'", "apple"]
    assert found(facts + "p(X) :- X is min(W : w(W)).") == ["'Plum'"]
    assert found(facts + "p(X) :- w(X), contains(X, ea).") == ["pear"]
    assert found(facts + "p(X) :- w(X), \\+ starts_with(lower(X), p).") == ["apple"]
    assert found("v(1). v(2). v(a). p(X) :- X is max(V : v(V)).") == ["2"]


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("p(2024-02-30).", "syntax.*is no date"),
        ("d(2024-03-15). p(D) :- d(D), D > 2024.", "wrong-type.*a date with a number"),
        ("d(2024-03-15). p(D * 2) :- d(D).", "wrong-type.*the date `2024-03-15`"),
        ("d(2024-03-15). p(S) :- S is sum(D : d(D)).", "wrong-type.*`sum` needs numbers"),
        ("d(2024-03-15). p(D + 10 ** 9) :- d(D).", "wrong-type.*outside the calendar"),
        ("n(1). p(X) :- n(X), X < limit.", "wrong-type.*for a variable write `Limit`"),
        ("n(1). p(Y) :- n(X), Y is year(X).", "wrong-type.*`year` needs a date"),
        ("n(12). p(X) :- n(X), contains(X, '1').", "wrong-type.*`contains` needs a name"),
        ("p(a). p(Y) :- p(X), Y is concat(X, X).", "too-large.*1,000,000 characters"),
    ],
)
def test_a_value_of_the_wrong_kind_is_an_error(rules, words):
    with pytest.raises(RulesError, match=words):
        found(rules)


@pytest.mark.parametrize(
    ("rules", "values"),
    [
        ("at('floor'(3)). p(N) :- at('floor'(N)).", ["3"]),
        ("p('round'(N)) :- N in 1..1.", ["round(1)"]),
        ("p('max'(1, 2)). p(floor(1, 2)).", ["floor(1,2)", "max(1,2)"]),
        ("missing(a). contains(a, b). p(X) :- missing(X), contains(X, _).", ["a"]),
        ("type date = {today}. year(1). p(X) :- X in date, year(1).", ["today"]),
    ],
)
def test_a_name_of_the_users_own_keeps_its_meaning(rules, values):
    assert found(rules) == values


def test_python_has_booleans_and_dates_of_its_own():
    seen = []
    rules = "facts e/2. function f/2. p(Y) :- e(true, D), f(false, D) = true, Y is year(D)."
    given = {"e": [(True, date(2024, 3, 15)), (False, datetime(2020, 1, 1))]}
    functions = {"f": lambda *args: seen.append(args) or True}
    assert found(rules, facts=given, functions=functions) == ["2024"]
    assert seen == [(False, date(2024, 3, 15))] and seen[0][0] is False
    rules = "facts word/1. function size/1. p(N) :- word(W), N is size(W)."
    assert found(rules, facts={"word": ["true"]}, functions={"size": len}) == ["4"]
    with pytest.raises(RulesError, match=r"wrong-type.*the boolean `true`"):
        found("function f/1. p(1) :- f(0) =:= 1.", functions={"f": not_})


DEBTS = {"debt": [("ann", 500), ("bo", None), ("cy", float("nan"))], "active": ["ann"]}


@pytest.mark.parametrize(
    "rule",
    [
        "p(N) :- debt(N, D), D > 100.",
        "p(D + 1) :- debt(_, D).",
        "p(X) :- debt(_, D), X is round(D).",
        "p(N) :- debt(N, D), between(1, 900, D).",
        "p(N) :- debt(N, _), \\+ (debt(N, D), D > 900).",
        "p(S) :- S is sum(D : debt(_, D)).",
        "p(S) :- S is avg(D : debt(_, D)).",
        "p(S) :- S is max(D : debt(_, D)).",
        "p(S) :- S is count(D : debt(_, D)).",
        "D / 1000::p(N) :- debt(N, D).",
    ],
)
def test_computing_with_a_missing_value_is_an_error_unless_it_is_optional(rule):
    rules = f"facts debt(name, debt: number{{}}). facts active/1. {rule}"
    with pytest.raises(RulesError, match=r"missing-value.*<facts debt>:2: `debt`.*number\?"):
        found(rules.format(""), facts=DEBTS)
    without = found(rules.format(""), facts=DEBTS | {"debt": DEBTS["debt"][:1]})
    left_out = found(rules.format("?"), facts=DEBTS)
    assert left_out == (["ann", "bo", "cy"] if "\\+" in rule else without)


@pytest.mark.parametrize("guard", ["\\+ missing(D)", "active(N)", "N \\= bo, N \\= cy"])
def test_a_guard_against_a_missing_value_may_stand_anywhere(guard):
    for body in (f"debt(N, D), D > 100, {guard}", f"{guard}, D > 100, debt(N, D)"):
        assert found(f"facts debt/2. facts active/1. p(N) :- {body}.", facts=DEBTS) == ["ann"]


def test_a_missing_value_equals_no_other_and_is_none_in_python():
    rules = "facts debt/2. facts active/1. function f/1. "
    given = {"facts": DEBTS, "functions": {"f": lambda debt: debt is None}}
    assert found(rules + "p(A) :- debt(A, D), debt(B, D), A \\= B.", **given) == []
    assert found(rules + "p(N) :- debt(N, D), missing(D).", **given) == ["bo", "cy"]
    assert found(rules + "p(N) :- debt(N, D), f(D) = true.", **given) == ["bo", "cy"]
    kb = loads(rules + "0.5::p(D) :- debt(_, D).", **given)
    assert kb.query("p(X)") == pytest.approx({"p(500)": 0.5, "p(<missing>)": 0.75})


@pytest.mark.parametrize("inference", ["exact", "auto", "sample", "fuzzy"])
def test_an_average_and_the_first_name_against_enumeration(inference):
    items = [("a", 1, 0.5), ("b", 3, 0.3), ("c", 2, 0.8), ("d", 2, 0.6)]
    expected = {}
    for world in product((0, 1), repeat=len(items)):
        weight, there = 1, [item for item, is_in in zip(items, world, strict=True) if is_in]
        for (_, _, chance), is_in in zip(items, world, strict=True):
            weight *= chance if is_in else 1 - chance
        if there:
            mean = statistics.mean(Fraction(value) for _, value, _ in there)
            for atom in (f"mean({mean})", f"first({there[0][0]})"):
                expected[atom] = expected.get(atom, 0) + weight
    facts = " ".join(f"{chance}::v({name}, {value})." for name, value, chance in items)
    kb = loads(facts + "mean(A) :- A is avg(V, I : v(I, V)). first(M) :- M is min(I : v(I, _)).")
    got = kb.query("mean(A)", "first(M)", inference=inference, draws=20_000)
    assert got == pytest.approx(expected, abs=0.015 if inference == "sample" else 1e-9)


def test_the_tools_know_the_new_values(write, cli):
    write("day,ok,debt\n2024-03-15,TRUE,\n2024-03-16,false,\n", "t.csv")
    text = (
        'facts t(day: date, ok: boolean, debt: number?) from "t.csv".\n'
        "0.5::p(D - 1, X) :- t(D, _, X), D >= 2024-03-15.\n"
        "query(p(D, X)).\nquery(p(2020-01-01, a)).\n"
    )
    cramped = text.replace(": ", " :").replace("?", " ?").replace(" >= ", ">=")
    assert cli("fmt", write(cramped))[0] == 0 and Path("main.rules").read_text() == text
    assert ruleengine.check("main.rules") == []
    status, out, errors = cli("export", "main.rules", "--to", "problog")
    assert status == 0 and "'<date>'('2024-03-14')" in out, errors
    theirs = ruleengine.load(write(out, "t.pl")).query()
    assert sorted(theirs.values()) == pytest.approx([0, 0.5, 0.5])
    kb = ruleengine.load("main.rules")
    assert pickle.loads(pickle.dumps(kb)).query() == kb.query()


def test_the_editors_know_the_new_values():
    text = "type size = {s}. facts t(a: size, b: date?). p(2024-03-15, true)."
    kinds = {word: str(kind) for kind, word in RulesLexer().get_tokens(text)}
    assert [kinds[word] for word in ("date", "?", "2024-03-15", "true")] == [
        *("Token.Keyword.Type", "Token.Operator", "Token.Literal.Date", "Token.Keyword.Constant")
    ]
    named = [m.symbol.name for m in mentions(loads(text)._program) if m.symbol.kind == "type"]
    assert named == ["size", "size"]


def test_stored_rules_keep_the_meaning_that_they_were_stored_with():
    kb = pickle.loads((STORED / "kb.pickle").read_bytes())
    for each in (kb, pickle.loads(pickle.dumps(kb))):
        assert list(each.query("ends(X)", "quoted(X)", "level(X)", "zero(X)", "big(X)")) == [
            *("ends(2006)", "quoted('2024-03-15')", "level(floor(1))", "level(floor(2))"),
            *("zero(0)", "big(2)"),
        ]
    reasoner = Reasoner.load(STORED / "kept.circuits", functions={"not_": not_})
    for size in (2, 3):  # the first is stored, and the second is compiled now
        answers = reasoner(d=torch.zeros(1, size, 4))
        assert answers.values == [0, 1, 2006, "rising", "true"]
        assert answers.log_probs.exp()[0, 3].item() == pytest.approx(1 / 16)
