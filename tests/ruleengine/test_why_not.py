"""Why an atom is false: `kb.why_not`, `query --explain`, and evidence that cannot be met."""

import json
import re
from textwrap import dedent

import pytest
from programs import RandomProgram

import ruleengine
from ruleengine import Limits, loads

POLICY = r"""facts applicant(name, income, rent) from "applicants.csv".
facts debt(id, name, amount) from "debts.csv".
facts paper(name, kind, status) from "papers.csv".
approved(N) :- applicant(N, _, _), affordable(N), \+ risky(N), \+ unknown(N).
affordable(N) :- applicant(N, Income, Rent), Income >= 3 * Rent.
owes(N, Sum) :- applicant(N, _, _), Sum is sum(A, I : debt(I, N, A)).
risky(N) :- owes(N, Sum), Sum > 10000.
unknown(N) :- applicant(N, _, _), \+ (paper(N, passport, valid) ; paper(N, licence, valid)).
documented(N) :- applicant(N, _, _), K is count(P : paper(N, P, S), S = valid), K >= 1.
"""


@pytest.fixture
def kb(write):
    people = "ann,5000,900\nbo,2000,900.5\ncy,6000,1000\ndi,7000,1000\nflo,9000,10\nanna,9000,10"
    write(f"name,income,rent\n{people}\n", "applicants.csv")
    write("id,name,amount\n1,di,9000\n2,di,2500.25\n3,ann,100\n", "debts.csv")
    papers = "ann,passport,valid\nbo,passport,valid\ncy,passport,expired\nfloe,licence,valid"
    write(f"name,kind,status\n{papers}\n", "papers.csv")
    return ruleengine.load(write(POLICY, "p.rules"))


def reasons(rules, atom, **options):
    return str(loads(rules).why_not(atom, **options)).replace("<string>", "line")


def tree(text):
    return dedent(text).strip()


def lines_of(proof):
    yield proof
    for child in proof.children:
        yield from lines_of(child)


def test_a_comparison_shows_its_values_and_their_row(kb):
    assert str(kb.why_not("approved(bo)")) == tree("""
        approved(bo)  p=0  fails
        └─ affordable(bo)  p.rules:4  fails
           └─ Income >= 3 * Rent  p.rules:5  fails with Income = 2000, Rent = 900.5: 3 * Rent is 2701.5
              └─ applicant(bo,2000,900.5)  p=1  applicants.csv:3
    """)  # noqa: E501


def test_a_negation_shows_what_holds_down_to_the_rows_of_an_aggregate(kb):
    assert str(kb.why_not("approved(di)")) == tree(r"""
        approved(di)  p=0  fails
        └─ \+ risky(di)  p.rules:4  fails
           └─ risky(di)  p=1  p.rules:7
              ├─ owes(di,11500.25)  p=1  p.rules:6
              │  ├─ applicant(di,7000,1000)  p=1  applicants.csv:5
              │  └─ Sum is sum(A, I : debt(I, N, A))  p.rules:6  holds with Sum = 11500.25, N = di
              │     ├─ debt(1,di,9000)  p=1  debts.csv:2
              │     └─ debt(2,di,2500.25)  p=1  debts.csv:3
              └─ Sum > 10000  p.rules:7  holds with Sum = 11500.25
    """)


@pytest.mark.parametrize(
    ("atom", "expected"),
    [
        ("approved(cy)", "paper(cy,passport,expired)  papers.csv:4  has expired in place of valid"),
        ("approved(cy)", r"\+ (paper(cy, passport, valid) ; paper(cy, licence, valid))  p.rules:8"),
        ("approved(flo)", "no row of papers.csv matches; did you mean `floe`?"),
        ("approved('Di')", "no row of applicants.csv matches; did you mean `di`?"),
        ("approved(dj)", "did you mean `di`?"),
        ("owes(di, 5)", "fails with Sum = 5, N = di: the sum is 11500.25"),
        ("documented(cy)", "K >= 1  p.rules:9  fails with K = 0"),
        ("documented(cy)", "S = valid  p.rules:9  fails with S = expired"),
    ],
)
def test_reasons_reach_the_tables(kb, atom, expected):
    assert expected in str(kb.why_not(atom))


def test_another_known_name_is_not_taken_for_a_slip(kb):
    assert "did you mean" not in str(kb.why_not("approved(anna)"))


def test_each_rule_gets_its_first_failing_condition_and_each_alternative_its_own():
    rules = "a(1). b(2). c(2).\nq(X) :- a(X), b(X), c(X).\nq(X) :- (b(X) ; X > 3), a(X)."
    first, second = loads(rules).why_not("q(1)").children
    assert (first.atom, first.location) == ("b(1)", "<string>:2")
    assert [line.atom for line in second.children] == ["b(1)", "X > 3"]


@pytest.mark.parametrize("step", ["e(X, Y), p(Y, Z)", "p(X, Y), e(Y, Z)", "p(X, Y), p(Y, Z)"])
def test_recursion_follows_a_cycle_once(step):
    rules = f"e(a, b). e(b, c). e(c, a). e(x, z). p(X, Y) :- e(X, Y). p(X, Z) :- {step}."
    text = reasons(rules, "p(a, z)")
    assert all(re.search(rf"e\({start},z\)  line:1  fails", text) for start in "abc")
    assert "..." not in text


def test_a_long_chain_and_a_large_aggregate_are_cut_short():
    chain = "e(I, I + 1) :- I in 0..999. p(X, Y) :- e(X, Y). p(X, Z) :- e(X, Y), p(Y, Z)."
    text = reasons(chain, "p(0, 5000)")
    assert "ask about this line for more" in text and text.count("\n") < 400
    many = "n(I) :- I in 1..500. q :- S is sum(I : n(I)), S < 3."
    assert "values that count: 492 more" in reasons(many, "q")


@pytest.mark.parametrize(
    ("rules", "atom", "expected"),
    [
        ("d(1). s(A + 1) :- d(A).", "s(7)", "A + 1 = 7  line:1  fails with A = 1: A + 1 is 2"),
        (
            "l([], 0). l([_|T], N + 1) :- l(T, N).",
            "l([a], 3)",
            "N + 1 = 3  line:1  fails with N = 0",
        ),
        ("d(1). g(X, gold) :- d(X).", "g(1, glod)", "no rule's head matches; did you mean `gold`?"),
        ("d(0). q :- d(X), (1 + 1) / X > 0.", "q", "(1 + 1) / X has no value"),
        ("d(1). q :- M is min(X : d(X), X > 1), M > 0.", "q", "the min has no value"),
        ("d(1). q :- X > 1, % why\n d(X).", "q", "X > 1  line:1  fails with X = 1"),
        ("e(a, b).", "e(X, X)", "e(a,b)  p=1"),
        ("a(1). b. c(2). q :- (a(X) ; b), c(X), X > 2.", "q", "X > 2  line:1  fails with X = 2"),
        ("a(1). b(X) <-> c(X). c(X) :- a(X).", "b(2)", "a(2)  line:1  fails"),
        ("a(1). b(X), c(X) :- a(X).", "c(2)", "a(2)  line:1  fails"),
        ("relations r = {p, q}. s(p). r(a, b, R) :- s(R).", "q(a, b)", "s(q)  line:1  fails"),
        ("relations r = {p, q}. p(a, b). q(X, Y) :- p(Y, X).", "r(a, b, q)", "p(b,a)  line:1"),
        ("0::a. q :- a.", "q", "0::a  line:1  has no chance"),
        ("0.3::a; 0.7::b. q :- a, b.", "q", "b  line:1  cannot hold together with"),
        (
            "0.5::a(1). 0.5::b.\nnever a(X), b.\nq :- b, a(1).",
            "q",
            "line:2  would be broken with X = 1",
        ),
        ("0.5::a.\nevidence(a, false).", "a", "evidence(a, false).  line:2"),
    ],
)
def test_every_form_of_rule_is_explained(rules, atom, expected):
    assert expected in reasons(rules, atom)


TYPED = "name,amount,due,active\nann,,2024-03-15,TRUE\nbo,5,2024-01-02,FALSE\n"


@pytest.mark.parametrize(
    ("mark", "body", "name", "expected"),
    [
        ("?", "A > 1", "ann", "A > 1  line:1  fails with A = <missing>"),
        ("?", "A + 1 > 1", "ann", "A + 1 has no value"),
        ("", "A > 1, N \\= ann", "ann", "fails with A = <missing>"),
        ("", "\\+ missing(A), A > 1", "ann", "missing(A)  line:1  holds with A = <missing>"),
        ("?", "D + 30 > 2024-03-01", "bo", "fails with D = 2024-01-02: D + 30 is 2024-02-01"),
        ("?", "year(D) = 2023", "bo", "year(D) is 2024"),
        ("?", "B = true", "bo", "fails with B = false"),
        ("?", "starts_with(N, a), A > 0", "bo", "starts_with(N, a)  line:1  fails with N = bo"),
        ("?", "M is avg(V : t(_, V, _, _)), A > M", "bo", "fails with A = 5, M = 5"),
    ],
)
def test_typed_values_are_shown_with_their_row(mark, body, name, expected, write):
    table = f'facts t(name, amount: number{mark}, due, active) from "{write(TYPED, "t.csv")}".'
    text = reasons(f"{table} q(N) :- t(N, A, D, B), {body}.", f"q({name})")
    assert expected in text
    assert "t.csv:" in text or "starts_with" in body


def test_a_table_of_relations_and_a_solved_sum_are_explained(write):
    write("a,b,p\n", "r.csv")
    text = reasons('relations r = {p, q}. facts r/3 from "r.csv".', "q(a, b)")
    assert "r(a,b,p)  r.csv:1  has p in place of q" in text
    rules = "even(0). odd(X) :- even(X - 1), X < 2. q :- odd(X), X > 5. r :- even(Y - 1), Y > 1."
    assert "fails with X = 1" in reasons(rules, "q") and "fails with Y = 1" in reasons(rules, "r")


def test_a_probabilistic_rule_that_cannot_apply_blames_no_choice():
    rules = "0.1::rare. n(1).\n0.8::q(X) :- rare, n(X)."
    assert [line.atom for line in loads(rules).why_not("q(2)").children] == ["n(2)"]
    assert reasons(rules, "q(1)") == tree("""
        q(1)  p=0.08  may fail
        ├─ rare  p=0.1  line:2  may fail
        │  └─ 0.1::rare  line:1  is left to chance
        └─ 0.8::q(1)  line:2  is left to chance
    """)


def test_conditions_run_in_a_cheaper_order_where_the_written_one_fails():
    rules = "n(I) :- I in 1..60. e(1, 2). q :- n(X), n(Y), e(X, Y), X > Y."
    assert "fails with X = 1, Y = 2" in reasons(rules, "q", limits=Limits(atoms=1000))
    kb = loads(
        "function inverse/1. n(0). n(1). ok(1). q :- n(X), Y is inverse(X), ok(X), Y > 1.",
        functions={"inverse": lambda x: 1 / x},
    )
    assert "Y > 1  <string>:1  fails with Y = 1" in str(kb.why_not("q"))


@pytest.mark.parametrize("seed", range(25))
def test_what_it_says_of_random_programs_is_true(seed):
    program = RandomProgram(seed, aggregates=True, evidence=seed % 2 == 0)
    if not (chances := program.probabilities()):
        return
    kb = loads(program.text)
    for atom in [atom for atom, chance in chances.items() if chance < 1 - 1e-9][::2]:
        root = kb.why_not(atom)
        assert root.probability == pytest.approx(chances[atom]) and root.children
        for line in lines_of(root):
            assert line.atom != "..." or "more" in line._note
            if line.atom in chances and line._note.startswith("fails"):
                assert chances[line.atom] == 0
            if line.atom in chances and not line._note:
                assert chances[line.atom] > 0


def test_refusals_say_what_to_do(kb, write):
    for atom, message in [
        ("approved(ann)", "holds in every world; `explain` gives its proof"),
        ("aproved(bo)", "did you mean `approved`?"),
    ]:
        with pytest.raises(ruleengine.Error, match=re.escape(message)):
            kb.why_not(atom)
    with pytest.raises(ruleengine.Error, match="`why_not` gives the reasons"):
        kb.explain("approved(bo)")
    with pytest.raises(ruleengine.Error, match="depends on the input `a`"):
        loads("neural a. q :- a.").why_not("q")


def test_names_stay_text_in_a_notebook():
    page = loads("n('<b>x'). q(X) :- n(X), X = a.").why_not("q('<b>x')")._repr_html_()
    assert page.startswith("<pre") and "&lt;b&gt;x" in page and "<b>x" not in page


def test_the_command_explains_false_atoms(kb, cli):
    expected = str(kb.why_not("approved(bo)"))
    indented = "".join(f"  {line}\n" for line in expected.split("\n"))
    assert (
        cli("query", "p.rules", "approved(bo)", "--explain")[1] == f"approved(bo): 0\n{indented}\n"
    )
    [entry] = json.loads(cli("query", "p.rules", "approved(bo)", "--explain", "--format=json")[1])
    assert (entry["proof"], entry["why_not"]) == (None, expected)
    shown = cli("query", "p.rules", "owes(dee, X)", "--explain")[1]
    assert shown.startswith("no answers\n") and "no row of applicants.csv matches" in shown


def test_impossible_evidence_names_the_instance_and_its_rows(kb, write, cli):
    write(POLICY + "never risky(N), affordable(N).", "p.rules")
    with pytest.raises(ruleengine.RulesError) as refusal:
        ruleengine.load("p.rules").why_not("approved(bo)")
    status, _, errors = cli("query", "p.rules", "approved(bo)", "--explain")
    for message in (str(refusal.value), errors):
        assert "it is broken with N = di by `risky(di)` (p.rules:7)" in message
        assert "`debt(2,di,2500.25)` (debts.csv:3)" in message
    assert status == 1
    with pytest.raises(ruleengine.RulesError, match=r"<string>:3 is broken with X = 2 by `n\(2\)`"):
        loads("0.5::n(X) :- X in 1..3.\nevidence(n(2)).\nnever n(X).").query("n(1)")
