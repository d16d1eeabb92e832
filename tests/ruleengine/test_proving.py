"""`check` on all inputs: claims, the lints that ask the solver, and coverage."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import ruleengine

AGE = "given age -> 0..120.\nfare(child) :- age(A), A < 16.\nfare(adult) :- age(A), A > 16.\n"
SCORE = (
    "given score -> number.\nrisk(low) :- score(S), S >= 600.\nrisk(high) :- score(S), S =< 650.\n"
)
CHAIN = """facts boss(key who: name, over: name).
above(X, Y) :- boss(X, Y).
above(X, Z) :- above(X, Y), boss(Y, Z).
"""
NO_SHORT_CYCLE = CHAIN + "assume \\+ boss(Y, X) :- boss(X, Y).\nassert \\+ above(X, X).\n"
SALES = 'facts sale(key id, amount: number, day: date) from "sales.csv".\n'
GAME = "facts move(a: name, b: name).\nwin(X) :- move(X, Y), \\+ win(Y).\n"

# (rules, the one code, words of the message)
REFUTED = [
    (AGE + "output fare/1.", "no-answer", "age(16)."),
    (AGE + "derived fare -> {child, adult}.", "no-value", "age(16)."),
    (SCORE + "output risk/1.", "overlapping-answers", "both `risk(high)` and `risk(low)`"),
    (SCORE + "derived risk -> {low, high}.", "several-values", "`risk` is both"),
    ("given n -> 0..3. derived half -> whole. half(N / 2) :- n(N).", "no-value", "not in `whole`"),
    (
        "facts t(key id, v: number?). derived v(t) -> number. v(I, V) :- t(I, V).",
        "no-value",
        "empty",
    ),
    (
        SALES + "derived f(sale) -> number. f(S, 1) :- sale(S, A, _), A =< 0.\n"
        "f(S, 1) :- sale(S, A, _), 1 / A > 0.",
        "no-value",
        "by 0",
    ),
    *(
        (
            f"facts t(key id, v: {column}). derived f(t) -> {wanted}. f(I, V) :- t(I, V).",
            "no-value",
            words,
        )
        for column, wanted, words in [
            ("number", "whole | {none}", "which is not in"),
            ("0..3 | {none}", "number", "is `none`"),
            ("0..3 | {none}", "number?", "is `none`"),
            ("{2024-01-01, never, soon}", "date | {never}", "is `soon`"),
            ("name", "t | {nobody}", "which is not in"),
            ("name", "boolean", "which is not in"),
            ("name?", "name", "an empty cell"),
        ]
    ),
    (
        'facts t(key id, amount: 5..6 | {none}) from "sales.csv".\n'
        "derived f(t) -> number. f(I, V) :- t(I, V).",
        "no-value",
        "is `none`",
    ),
    ("facts t(v: number). assert not (t(V), V > 3).", "failed-assert", "not (t(V), V > 3)."),
    (
        "facts t(v: number). assert (V + 1) * 2 > -(V) :- t(V), (V < 0 ; V > 9).",
        "failed-assert",
        "t(",
    ),
    (
        "facts t(key v: number). derived f(t) -> number. f(V, X) :- t(V), X is 2 / (V - 1).",
        "no-value",
        "(V - 1)`",
    ),
    (NO_SHORT_CYCLE, "failed-assert", "boss("),
    (GAME + "assume X < Y :- move(X, Y).\nassert win(X) :- move(X, _).", "failed-assert", "X = "),
    (SALES + "assert T < 900 :- T is sum(A : sale(_, A, _), A < 400).", "failed-assert", "sale3"),
    (SALES + "assert month(D + 1) >= month(D) :- sale(_, _, D).", "failed-assert", "-12-31"),
    (SALES + "derived per(sale) -> number. per(S, 1 / A) :- sale(S, A, _).", "no-value", "by 0"),
    ("facts t(key id, v: number?). assert (V > 1 ; V =< 1) :- t(_, V).", "failed-assert", ", _)"),
    ("facts t(v: name). assert V = a :- t(V), lower(V) = a.", "failed-assert", "t('A')"),
    (
        "facts t(v: name). assert \\+ contains(V, ab) :- t(V), starts_with(V, b).",
        "failed-assert",
        "t(b",
    ),
    ("0.3::rain. 0.5::hose. wet :- rain ; hose. assert rain :- wet.", "failed-assert", "0.35"),
    ("neural on(int). assert on(0) :- size(on, N), N > 1.", "failed-assert", "size(on, 2)."),
    ("neural a(int) -> 0..1. assert \\+ a(7, 1).", "failed-assert", "a(7, 1)."),
    ("neural near(any). assert near(X) :- key(near, X).", "failed-assert", "key(near, key1)."),
    (
        "given cost(int) -> number. assert M = N :- M is max(C : cost(_, C)), cost(2, N).",
        "failed-assert",
        "cost(2, ",
    ),
]
# (rules, the end of the last line)
PROVED = [
    (AGE + "assume A \\= 16 :- age(A). derived fare -> {child, adult}.", "1 claim proved"),
    (CHAIN + "assert boss(X, _) :- above(X, _).", "1 claim proved up to 3 rows"),
    (GAME + "assume X < Y :- move(X, Y). assert move(X, _) :- win(X).", "proved up to 3 rows"),
    (SALES + "assert day(D) =< 29 :- sale(_, _, D), month(D) = 2.", "on dates without a time"),
    (
        "facts t(key id, v: 0..3 | {none}). derived f(t) -> whole | {none}. f(I, V) :- t(I, V).",
        "1 claim proved up to 3 rows",
    ),
    ("0.5::a; 0.5::b. assert (a ; b). assert \\+ a :- b.", "2 claims proved"),
    ("0.3::rain. evidence(rain). assert rain.", "1 claim proved"),
    ("given d(int) -> 0..9. assert S =< 45 :- S is sum(D, I : d(I, D)).", "at sizes up to d=5"),
    (
        "facts a(key id). facts b(key id, of: a). assert a(X) :- b(_, X).",
        "1 claim proved up to 3 rows",
    ),
]
# (rules, words of the reason)
UNDECIDED = [
    ("function f/1. facts t(v: number). assert f(V) > 0 :- t(V).", "Python function `f`"),
    ("given x -> number. assume X > 1, X < 0 :- x(X). assert fail.", "all that is assumed"),
    ("facts t(v: number). assume V > V :- t(V). assert V = 7 :- t(V).", "no row of `t`"),
    (GAME + "assert move(X, _) :- win(X).", "its own absence"),
    ("given n -> number. assert X < 50 :- n(N), N < 60, between(0, N, X).", None),
    ("facts t/1. first(H) :- t([H | _]). assert \\+ first(_).", "lists or terms"),
]


@pytest.fixture(autouse=True)
def sales(write):
    write("id,amount,day\ns1,5,2024-03-01\n", "sales.csv")


def example_in(diagnostic):
    return re.search(r'(?ms)^test ".*^}', diagnostic.message)[0]


@pytest.mark.parametrize(("text", "code", "words"), REFUTED)
def test_a_counterexample_fails_as_a_test_when_it_is_pasted(write, text, code, words):
    [found] = ruleengine.check(write(text))
    assert found.code == code and words in found.message
    assert "<test>" not in found.message and "Index1" not in found.message
    pasted = ruleengine.check(write(f"{text}\n{example_in(found)}"))
    assert {each.code for each in pasted} - {code} in ({"failed-test"}, {"missing-value"})


def test_the_pasted_test_passes_once_the_rules_are_mended(write):
    text = AGE + "derived fare -> {child, adult}.\n"
    [found] = ruleengine.check(write(text))
    assert ruleengine.check(write(text.replace("A > 16", "A >= 16") + example_in(found))) == []


@pytest.mark.parametrize(("text", "ending"), PROVED)
def test_a_proof_states_its_bound(write, cli, text, ending):
    status, out, _ = cli("check", write(text))
    assert status == 0 and "no mistakes" in out and out.endswith(f"{ending}.\n")


@pytest.mark.parametrize(("text", "words"), UNDECIDED)
def test_what_the_solver_cannot_follow_is_never_proved(write, cli, text, words):
    _, out, _ = cli("check", write(text), "--ignore", "never-fires")
    assert "no mistakes" not in out and "claim proved" not in out
    assert words is None or ("not-proved" in out and words in out)


def test_an_ignored_warning_still_keeps_the_last_line_honest(write, cli):
    _, out, _ = cli("check", write(UNDECIDED[0][0]), "--ignore", "not-proved")
    assert out == "Checked 1 file: 0 errors, 0 warnings; some checks were not finished.\n"


def test_a_time_limit_is_named(write, cli):
    text = "neural in_hole(0..14, 0..13).\nassume in_hole(P, _) :- P in 0..14.\n"
    text += "assert in_hole(P, H), in_hole(Q, H), P < Q."
    _, out, _ = cli("check", write(text), "--max-seconds", "0.3", "--select", "not-proved")
    assert "not-proved" in out and "time limit of 0.3 s" in out


def test_rows_come_from_the_flag_or_the_project(write, cli):
    path = write(NO_SHORT_CYCLE)
    assert cli("check", path)[0] == 1
    assert cli("check", path, "--rows", 2)[1].endswith("proved up to 2 rows.\n")
    assert cli("check", path, "--rows", 0)[0] == 2
    write("[tool.ruleengine]\nrows = 2\n", "pyproject.toml")
    assert cli("check", path)[0] == 0 and cli("check", path, "--rows", 3)[0] == 1
    write("[tool.ruleengine]\nrows = 0\n", "pyproject.toml")
    assert cli("check", path)[0] == 2


@pytest.mark.parametrize("more", ["", "given limit -> 3..4. "])
def test_todays_rows_are_tried_beyond_the_bound(write, more):
    write("id,amount,day\n" + "".join(f"s{n},1,2024-03-01\n" for n in range(4)), "sales.csv")
    limit = "limit(L)" if more else "L = 3"
    text = f"{SALES}{more}assert N =< L :- N is count(S : sale(S, _, _)), {limit}."
    [found] = ruleengine.check(write(text))
    assert found.code == "failed-assert" and "on today's tables" in found.message


def test_todays_rows_that_break_an_assumption_are_named(write):
    [found] = ruleengine.check(write(SALES + "assume A > 5 :- sale(_, A, _)."))
    assert found.code == "failed-assert" and "sales.csv:2" in found.message


def test_times_are_tried_if_the_table_has_them(write):
    text = SALES + "assert (D =< 2024-03-31 ; D >= 2024-04-01) :- sale(_, _, D)."
    assert ruleengine.check(write(text)) == []
    write("id,amount,day\ns1,5,2024-03-01 09:30\n", "sales.csv")
    assert "2024-03-31T" in ruleengine.check(write(text))[0].message


@pytest.mark.parametrize(
    ("body", "codes"),
    [
        ("sale(_, A, _), A > 10000", []),
        ("N is count(S : sale(S, _, _)), N > 50", []),
        ("sale(_, A, _), A > 10, A < 5", ["never-fires"]),
        ("sale(_, A, _), sale(_, B, _), sale(_, C, _), sale(_, D, _), A < B, B < C, C < D", []),
        ("N is count(S : sale(S, _, _)), N > 50, N < 20", ["never-fires"]),
    ],
)
def test_never_fires_judges_all_rows_and_not_todays(write, body, codes):
    assert [each.code for each in ruleengine.check(write(f"{SALES}odd :- {body}."))] == codes


def test_one_answer_for_each_row_is_no_overlap(write):
    text = SALES + "output size/2. size(S, big) :- sale(S, A, _), A > 9.\n"
    assert ruleengine.check(write(text + "size(S, low) :- sale(S, A, _), A =< 9.")) == []
    [found] = ruleengine.check(write(text + "size(S, low) :- sale(S, A, _), A < 20."))
    assert found.code == "overlapping-answers"


def test_inputs_too_wide_to_ground_are_judged_by_the_solver(write):
    text = "given a -> 0..3000. given b -> 0..3000. output r/1.\n"
    text += "r(low) :- a(A), b(B), A + B < 3000. r(high) :- a(A), b(B), A + B > 3000."
    assert {each.code for each in ruleengine.check(write(text))} == {"no-answer", "cut-short"}


def test_a_claim_of_an_imported_file_is_reported_once(write, cli):
    write(AGE + "derived fare -> {child, adult}.", "rules/fares.rules")
    write('import "./fares.rules".', "rules/main.rules")
    assert cli("check", "rules")[1].count("error[no-value]") == 1


def test_the_billing_policy_is_proved(cli):
    _, out, _ = cli("check", Path(__file__).parents[1] / "policies/billing/billing.rules")
    assert "no mistakes" in out and "claims proved up to 3 rows" in out


def test_coverage_counts_the_tests_of_every_file(write, cli):
    write(AGE + "twice(X, 2 * X) :- X > 0.\nunused(X, X) :- X < 0.\n", "rules/fares.rules")
    test = 'import "./fares.rules". test "t" { age(3). expect fare(child), twice(1, 2). }'
    assert [each.line for each in ruleengine.coverage(write(test, "rules/main.rules"))] == [3, 5]
    status, out, _ = cli("check", "rules", "--coverage", "--format", "github")
    assert status == 0 and re.findall(r"line=(\d),.*untested-rule", out) == ["3", "5"]
    assert cli("check", "rules", "--coverage", "--strict")[0] == 1


def test_z3_is_imported_only_for_a_question_that_needs_it(write):
    code = "import sys, ruleengine; ruleengine.check('main.rules'); sys.exit('z3' in sys.modules)"
    write("edge(a, b). path(X, Y) :- edge(X, Y). assert path(a, b).")
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
