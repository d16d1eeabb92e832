"""`ruleengine diff`, and its call in Python."""

import json

import pytest

import ruleengine

SALES = 'facts sale(key id, amount: number) from "sales.csv".\nderived big(sale).\n'
BIG = SALES + "big(S) :- sale(S, A), A > 10.\n"
LINKS = "facts link(a: name, b: name). query(path(X, Y)). path(X, Y) :- link(X, Y).\n"
RAIN = "given cold. query(wet). wet :- rain, cold.\n"
SAME = [
    (BIG, SALES + "big(S) :- sale(S, A), \\+ 2 * A =< 20."),
    (
        BIG,
        SALES
        + "derived low(sale). low(S) :- sale(S, A), A =< 10. big(S) :- sale(S, _), \\+ low(S).",
    ),
    (
        BIG,
        BIG.replace("key id, amount: number", "amount: number, key id").replace("(S, A)", "(A, S)"),
    ),
    (BIG + "assume A mod 1 =:= 0 :- sale(_, A).", SALES + "big(S) :- sale(S, A), A >= 11."),
    (
        LINKS + "path(X, Z) :- path(X, Y), link(Y, Z).",
        LINKS + "path(X, Z) :- path(X, Y), path(Y, Z).",
    ),
    (RAIN + "0.3::rain.", "0.3::rain.\n" + RAIN.replace("rain, cold", "cold, rain")),
]
# (old, new, an atom that changes)
DIFFERENT = [
    (BIG, BIG.replace(">", ">="), "big(sale1)"),
    (
        LINKS + "path(X, Z) :- path(X, Y), link(Y, Z).",
        LINKS + "path(X, Z) :- link(X, Y), link(Y, Z).",
        "path(",
    ),
    (RAIN + "0.3::rain.", RAIN + "0.4::rain.", "wet"),
    (RAIN + "0.3::rain.", RAIN + "0.3::rain. never cold.", "evidence"),
    (
        "neural d(int) -> 0..9. output top/1. top(M) :- M is max(D : d(_, D)).",
        "neural d(int) -> 0..9. output top/1. top(M) :- M is max(D : d(I, D), I < 4).",
        "top(",
    ),
    (
        SALES + "big(S) :- sale(S, A), A \\= 0, 1 / A < 0.1.",
        SALES + "big(S) :- sale(S, A), 1 / A < 0.1.",
        "error",
    ),
]


@pytest.fixture(autouse=True)
def sales(write):
    write("id,amount\ns1,5\ns2,50\n", "sales.csv")


@pytest.mark.parametrize(("old", "new"), SAME)
def test_a_harmless_rewrite_is_proved_the_same(write, cli, old, new):
    status, out, _ = cli("diff", write(old, "old.rules"), write(new, "new.rules"))
    assert status == 0 and out.startswith("The versions agree on every input")


@pytest.mark.parametrize(("old", "new", "atom"), DIFFERENT)
def test_the_example_passes_the_old_version_and_fails_the_new(write, old, new, atom):
    found = ruleengine.diff(ruleengine.loads(old), ruleengine.loads(new))
    assert found.verdict == "different" and atom in found.example_changes[0].atom
    errors = [
        [
            each
            for each in ruleengine.check(write(f"{text}\n{found.example}"))
            if each.severity == "error"
        ]
        for text in (old, new)
    ]
    assert not errors[0] and errors[1]


def test_todays_changes_are_listed_in_every_format(write, cli):
    files = write(BIG, "old.rules"), write(BIG.replace("10", "1"), "new.rules")
    status, out, _ = cli("diff", *files)
    assert status == 1 and out.startswith("On today's tables, 1 answer changes:\n  + big(s1)\n")
    plain = json.loads(cli("diff", *files, "--format", "json")[1])
    assert plain["changes"] == [{"atom": "big(s1)", "old": 0, "new": 1}]
    assert cli("diff", *files, "--format", "github")[1].startswith("::error file=new.rules,line=2")


def test_only_the_named_atoms_are_compared(write, cli):
    text = "given n -> 0..9. low :- n(N), N < 3. size(big) :- n(N), N > 6. size(small) :- low."
    files = write(text, "old.rules"), write(text.replace("6", "7"), "new.rules")
    asked = ["low", "size(small)", "size(X)", "size", "size/1", "nothing"]
    assert [cli("diff", *files, atom)[0] for atom in asked] == [0, 0, 1, 1, 1, 2]
    assert cli("diff", *files)[0] == cli("diff", files[0], "absent.rules")[0] == 2


def test_an_asked_value_shows_what_an_untyped_column_holds():
    old, new = (ruleengine.loads(f"facts t/1. p(X) :- t(X){more}.") for more in ("", ", fail"))
    assert ruleengine.diff(old, new, "p(3)").verdict == "different"


@pytest.mark.parametrize(
    ("old", "new", "verdict", "words"),
    [
        ("output o/1", "output p/1", "different", "the output is `p/1`"),
        ("output o/1", "output o({a})", "same", "apart from the output's type"),
        ("key id,", "key id: name,", "same", "fits the tables"),
        ("{a, b}", "{b, a}", "different", "another order"),
        ("number?", "number", "different", "stop with an error"),
        ("0.5::c :- t(X, _).", "some :- t(_, _). 0.5::c :- some.", "different", "0.75 -> 0.5"),
        ("number?", "whole?", "same", "that fits the tables of both"),
        ("query(c).", "query(c). assume V > 1 :- t(_, V).", "same", "the assumptions of both"),
        ("derived g(t). g(X) :- t(X, _).", "", "same", "apart from `g/1`"),
    ],
)
def test_a_changed_declaration_is_never_passed_over(old, new, verdict, words):
    text = """neural d -> {a, b}. facts t(key id, v: number?). output o/1. query(c). query(f(X)).
    o(X) :- d(X). p(a) :- d(_). f(X) :- t(X, V), V > 0. 0.5::c :- t(X, _).
    derived g(t). g(X) :- t(X, _)."""
    found = ruleengine.diff(
        ruleengine.loads(text), ruleengine.loads(text.replace(old, new)), rows=2
    )
    assert found.verdict == verdict and words in str(found)


def test_an_undecided_comparison_gives_its_reason(write, cli):
    text = "function f/1. facts t(v: number). query(p(V)). p(V) :- t(V), f(V) > 0."
    status, out, _ = cli("diff", write(text, "a.rules"), write(text.replace("0", "1"), "b.rules"))
    assert status == 3 and "Python function `f`" in out


def test_a_renamed_choice_is_undecided_and_a_tiny_probability_keeps_its_digits():
    old, renamed, doubled = (
        ruleengine.loads(f"query(wet). {chance}::{name}. wet :- {name}.")
        for chance, name in (("1e-8", "rain"), ("1e-8", "storm"), ("2e-8", "rain"))
    )
    assert "other probabilistic choices" in ruleengine.diff(old, renamed).reason
    assert "expect wet = 1e-08." in ruleengine.diff(old, doubled).example


def test_the_bound_limits_what_is_found():
    old, new = map(ruleengine.loads, DIFFERENT[1][:2])
    found = ruleengine.diff(old, new, rows=2)
    assert (found.verdict, found.bound) == ("same", "up to 2 rows")
