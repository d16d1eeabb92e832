"""Answers as data: `kb.rows`, `query --format csv` and `kb.with_facts`."""

import csv
import io
import operator
import pickle
from datetime import date
from fractions import Fraction
from functools import partial

import pytest
from programs import RandomProgram

import ruleengine
from ruleengine import Term, loads

PAY = "pay(bo, 1, 0.1). pay(ann, 2, 10). pay(ann, 3, 2.5). total(C, S) :- pay(C, _, _), "
PAY += "S is sum(A, I : pay(C, I, A))."


def table(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def test_rows_are_sorted_named_tuples_that_pandas_takes():
    pandas = pytest.importorskip("pandas")
    rows = loads(PAY).rows("total(Customer, Sum)")
    assert rows == [("ann", Fraction(25, 2), 1), ("bo", Fraction(1, 10), 1)]
    assert list(pandas.DataFrame(rows).columns) == ["Customer", "Sum", "probability"]
    assert pickle.loads(pickle.dumps(rows))[1].Customer == "bo"


@pytest.mark.parametrize(
    ("atom", "expected"),
    [
        ("e(X, _)", [{"X": "a", "probability": 0.75}, {"X": "b", "probability": 0.5}]),
        ("e(a, _Any)", [{"probability": 0.75}]),
        ("e(X, X)", [{"X": "b", "probability": 0.5}]),
        ("e(c, c)", []),
        ("e(c, X)", []),
        ("t(f(A, [B | C]))", [{"A": Term("g", (1,)), "B": 2, "C": (3,), "probability": 1}]),
        ("between(1, 2, N)", [{"N": 1, "probability": 1}, {"N": 2, "probability": 1}]),
    ],
)
def test_each_named_variable_is_a_field(atom, expected):
    kb = loads("0.5::e(a, b). 0.5::e(a, c). 0.5::e(b, b). t(f(g(1), [2, 3])).")
    rows = [row._replace(probability=round(row.probability, 9)) for row in kb.rows(atom)]
    assert [row._asdict() for row in rows] == expected


@pytest.mark.parametrize("seed", range(10))
def test_rows_have_the_probabilities_of_enumeration(seed):
    program = RandomProgram(seed, aggregates=True, evidence=False)
    kb, expected, found = loads(program.text), program.probabilities(), {}
    for name, arity in {(a.split("(")[0], a.count(",") + 1) for a in expected if "(" in a}:
        for *values, chance in kb.rows(f"{name}({','.join('XYZW'[:arity])})"):
            found[f"{name}({','.join(map(str, values))})"] = chance
    assert found == pytest.approx({a: p for a, p in expected.items() if p and "(" in a})


def test_a_score_has_a_field_of_its_own_name(cli, write):
    rules = "0.9::a. 0.9::b. q(1) :- a. q(1) :- b."
    assert loads(rules).rows("q(X)", inference="proofs")[0].score == pytest.approx(1.8)
    shown = cli("query", write(rules), "q(X)", "--format=csv", "--inference=best")[1]
    assert shown == "X,lower_bound\n1,0.9\n"


def test_rows_of_a_problog_file(write):
    kb = ruleengine.load(write("0.5::e(a, b). 0.5::e(a, c). 0.2::e(b, 1).", "p.pl"))
    assert [row._asdict() for row in kb.rows("e(From, _)")] == [
        {"From": "a", "probability": pytest.approx(0.75)},
        {"From": "b", "probability": pytest.approx(0.2)},
    ]


def test_csv_has_decimals_where_they_are_finite(cli, write):
    write("v(-1 / 8). v(1 / 3). v(10 ** 20 + 0.5). v([0.5, a]). query(v(X)).")
    assert cli("query", "main.rules", "--format", "csv")[1].splitlines() == [
        "X,probability",
        "-0.125,1",
        "0.33333333333333333,1",
        "100000000000000000000.5,1",
        '"[0.5,a]",1',
    ]


def test_names_stay_text_in_csv_and_in_a_spreadsheet(cli, write):
    plain = ["'a,b'", "'say \"hi\"'", "'two\\nlines'", "'a\\rb'", "'Zoë'"]
    risky = ["'=1+1'", "'+1'", "'-a'", "'@x'", "' =1'", "'\\t1'", "'＝1'"]
    kb = ruleengine.load(
        write(" ".join(f"n({i}, {name})." for i, name in enumerate(plain + risky)))
    )
    names = [row.N for row in kb.rows("n(I, N)")]
    _, *rows = table(cli("query", "main.rules", "n(I, N)", "--format", "csv")[1])
    assert [row[1] for row in rows] == names[:5] + [f"'{name}" for name in names[5:]]


def test_several_queries_share_one_table(cli, write):
    write("0.5::a(1). b(1, x). n(1). n(2). query(a(N)) :- n(N). query(b(N, V)).")
    assert table(cli("query", "main.rules", "--format", "csv")[1]) == [
        ["query", "N", "V", "probability"],
        ["query(a(N)) :- n(N)", "1", "", "0.5"],
        ["query(a(N)) :- n(N)", "2", "", "0"],
        ["query(b(N, V))", "1", "x", "1"],
    ]


def test_csv_with_no_answers_has_its_header_and_misuse_is_refused(cli, write):
    assert cli("query", write("a(1, 2)."), "a(2, X)", "--format", "csv")[1] == "X,probability\n"
    assert cli("query", "main.rules", "--format", "csv")[0] == 2
    assert cli("query", "main.rules", "a(2, X)", "--format", "csv", "--explain")[0] == 2
    with pytest.raises(ruleengine.Error, match="`None` cannot name a field"):
        loads("a(1).").rows("a(None)")


def test_typed_cells_come_out_as_python_and_spreadsheets_have_them(cli, write):
    write("day,paid,amount\n2024-03-15,TRUE,\n2024-03-15,TRUE,NA\n2024-01-02,FALSE,1.5\n", "t.csv")
    kb = ruleengine.load(write('facts t(day, paid, amount: number) from "t.csv".'))
    first, *others = kb.rows("t(Day, Paid, Amount)")
    assert first == (date(2024, 1, 2), False, 1.5, 1) and first.Paid is False
    assert others == [(date(2024, 3, 15), True, None, 1)] * 2
    shown = cli("query", "main.rules", "t(Day, Paid, Amount)", "--format", "csv")[1]
    assert shown.splitlines()[1:] == ["2024-01-02,false,1.5,1", *["2024-03-15,true,,1"] * 2]


TABLES = """facts pay(line, name, amount: number) from "pay.csv". facts vip/1. function twice/1.
total(N, twice(S)) :- vip(N), S is sum(A, L : pay(L, N, A))."""


@pytest.fixture
def kb(write):
    write("name,amount\nann,10\nann,10\nbo,5\n", "pay.csv")
    return loads(
        TABLES, facts={"vip": ["ann", "bo"]}, functions={"twice": partial(operator.mul, 2)}
    )


def totals(kb):
    return {row.N: row.S for row in kb.rows("total(N, S)")}


def test_with_facts_changes_a_copy_and_reads_no_file(kb, write):
    assert totals(kb) == {"ann": 40, "bo": 10}
    write("", "pay.csv")
    new = kb.with_facts(add={"pay": [("bo", "$1,000")]}, remove={"pay": [("ann", 10)]})
    newer = new.with_facts(add={"vip": ["cy"]}, remove={"vip": ["ann"]})
    assert totals(new) == {"ann": 20, "bo": 2010}
    assert totals(newer) == totals(pickle.loads(pickle.dumps(newer.with_facts())))
    assert totals(newer) == {"bo": 2010, "cy": 0}
    assert totals(kb) == {"ann": 40, "bo": 10}
    assert newer._program.tables["pay"] is new._program.tables["pay"]
    assert "<added pay>:1" in str(new.why_not("total(bo, 0)"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"add": {"pai": []}}, "no table called `pai`; did you mean `pay`"),
        ({"add": {"total": []}}, "no table called `total`; declare it"),
        ({"add": [("bo", 1)]}, "expected `add` as a dict"),
        ({"add": {"pay": [("bo", "much")]}}, "much"),
        ({"remove": {"pay": [("bo", 6)]}}, "no such row"),
    ],
)
def test_with_facts_refuses_what_does_not_fit(kb, change, message):
    with pytest.raises(ruleengine.Error, match=message):
        kb.with_facts(**change)


def test_with_facts_fills_a_declaration_that_has_no_table():
    assert loads("facts e/2.").with_facts(add={"e": [(1, 2)]}).rows("e(1, X)") == [(2, 1)]
