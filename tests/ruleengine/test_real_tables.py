"""Tables as people keep them give the right answer, or a message that says what to do."""

import io
import pickle
from datetime import date, timedelta
from fractions import Fraction

import openpyxl
import pandas as pd
import pytest

from ruleengine import RulesError, loads

A, B = 'facts a(k, v) from "a.csv". ', 'facts b(k, v) from "b.csv". '


@pytest.fixture
def load(write):
    def load(rules, **tables):
        for name, text in tables.items():
            write(text.replace(" / ", "\n"), f"{name}.csv")
        return loads(rules)

    return load


def found(kb, atom="p(X)"):
    return [text[2:-1] for text in kb.query(atom)]


def values(kb):
    return [row.V for row in kb.rows("a(K, V)")]


@pytest.mark.parametrize(
    ("rules", "cells", "words"),
    [
        ("p(round(V)) :- a(_, V).", "2024-03-15", "`round` needs a number.*holds dates"),
        ("p(round(V, 2)) :- a(_, V).", "$5", "`round` needs a number.*`\\$5` at a.csv:2"),
        ("p(lower(V)) :- a(_, V).", "2.5", "`lower` needs a name.*'lower'"),
        ("p(K) :- a(K, V), year(V) = 2024.", "20240315", "`year` needs a date.*`v: date`"),
        ("p(K) :- a(K, V), \\+ V in [0101, 0202].", "0101", "holds names"),
        (B + "p(K) :- a(K, V), \\+ b(K, V).", "yes", "`yes` at a.csv:2.*`v: boolean`"),
        (B + "p(K) :- b(K, V), \\+ a(K, V).", "yes", "`yes` at a.csv:2.*`v: boolean`"),
        ("p(K) :- a(K, V), V < '10:00'.", "9:30 / y,10:15", "`9:30` at a.csv:2.*time"),
        ("p(M) :- M is max(V : a(_, V)).", "Mar 2024 / y,Apr 2024", "not that of time"),
        ("p(M) :- M is max(V : a(_, V)).", "Q4 2023 / y,Q1 2024", "not that of time"),
        ("p(K) :- a(K, 001).", "001", "write the name `'001'`"),
        ("p(K) :- a(K, '2024-03-15').", "2024-03-15", "write `2024-03-15`, with no quotes"),
        ("p(K) :- a(K, yes).", "TRUE", "write `true`"),
        (B + "p(K) :- a(_, K), b(K, _).", "1", "`v` of `a`.*`k` of `b`"),
        ("V::p(K) :- a(K, V).", "0.5 / y,50", "a.csv:3: a probability .* not 50"),
    ],
)
def test_a_column_that_cannot_fit_its_use_is_an_error(load, rules, cells, words):
    with pytest.raises(RulesError, match=words):
        load(A + rules, a=f"k,v / x,{cells}", b="k,v / x,TRUE")


def test_a_column_may_fill_a_term_and_padded_times_have_an_order(load):
    assert found(load(A + "p('day'(V)) :- a(_, V).", a="k,v / x,3")) == ["day(3)"]
    assert found(load(A + "p('lower'(V)) :- a(_, V).", a="k,v / x,3")) == ["lower(3)"]
    assert found(load(A + "p(K) :- a(K, V), V < '10:00'.", a="k,v / x,09:30 / y,10:15")) == ["x"]


def test_related_states_facts_as_kin_does(load):
    assert loads('import "kinship". related(a, b, parent).').query("child(b, a)") == {
        "child(b,a)": 1
    }
    rules = 'import "kinship". facts related(x, y, r) from "a.csv".'
    kb = load(rules, a="x,y,r / a,b,parent / b,a,Parent")
    assert kb.query("contradiction") == {"contradiction": 1}


def test_a_row_with_an_unknown_relation_is_not_dropped_unseen(load):
    rules = 'import "kinship". facts row(x, y, r) from "a.csv". kin(X, Y, R) :- row(X, Y, R)'
    for cell, advice in ("mother", "one of `gendered`"), ("Sibling", "did you mean `sibling`"):
        with pytest.raises(RulesError, match=f"a.csv:3: .*no member of `kin`.*{advice}"):
            load(rules + ".", a=f"x,y,r / a,b,parent / c,b,{cell}")
    table = "x,y,r / a,b,parent / c,b,mother"
    both = load(rules + ". gendered(X, Y, R) :- row(X, Y, R).", a=table)
    assert [row.X for row in both.rows("child(b, X)")] == ["a", "c"]
    assert [row.X for row in load(rules + ", R in kin.", a=table).rows("child(b, X)")] == ["a"]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("x,3/15/85 / y,3/15/55", "a.csv:3: `3/15/55` may be in 1955 or 2055"),
        ("x,15-Mar-30 9:00", "may be in 1930 or 2030"),
        ("Total,65 / ann,10 / bo,20 / cy,35", "a.csv:2: .*rows below"),
        ("ann,10 / bo,20 / Totals,64", "a.csv:4: .*rows above"),
        ("x,10% / y,20% / Total,12%", "a.csv:4: .*rows above"),
        ("albumin,4 / globulin,3 / Total protein,7", r"`name \| {'Total protein'}`"),
    ],
)
def test_a_doubtful_year_and_a_total_are_refused(load, table, words):
    with pytest.raises(RulesError, match=f"bad-table.*{words}"):
        load(A, a=f"k,v / {table}")


@pytest.mark.parametrize(
    ("columns", "table", "expected"),
    [
        ("k, v", "k,v / x,3/15/69 / y,3/15/29", [date(1969, 3, 15), date(2029, 3, 15)]),
        ("k, v", "k,v / x,3/15/2055", [date(2055, 3, 15)]),
        ("k: name | {'total protein'}, v", "k,v / a,4 / b,3 / Total protein,7", [7, 4, 3]),
        ("k: {a, total}, v", "k,v / a,4 / Total,4", [4, 4]),
        ("k, v", "k,v / all,some / total,whole", ["some", "whole"]),
        ("k, v", "k;v;rate / x;1,200;0,5", [Fraction(6, 5)]),
        ("k, v: number", "k;v;rate / x;1.200;0,5", [1200]),
        ("k, v: number", 'k,v / x,"1,200"', [1200]),
        ("k, v: number", "k,v / x, $ -   / y,$5", [0, 5]),
        ("k, v: name", "k,v / x,1.0 / y,2.0", ["1.0", "2.0"]),
    ],
)
def test_what_the_table_settles_is_read(load, columns, table, expected):
    assert values(load(f'facts a({columns}) from "a.csv".', a=table)) == expected


@pytest.mark.parametrize(
    ("declared", "column", "expected"),
    [
        (": whole", [1001, None], [1001, None]),
        (": date", [20240315, None], [date(2024, 3, 15), None]),
        ("", [timedelta(hours=36), timedelta(hours=-3)], [Fraction(3, 2), Fraction(-1, 8)]),
        (": number", [timedelta(days=2), None], [2, None]),
    ],
)
def test_every_format_of_a_frame_gives_the_same(tmp_path, declared, column, expected):
    frame = pd.DataFrame({"k": ["x", "y"], "v": column})
    paths = [tmp_path / name for name in ("t.csv", "t.parquet", "t.xlsx")]
    frame.to_csv(paths[0], index=False)
    frame.to_parquet(paths[1])
    book = openpyxl.Workbook()
    for row in [("k", "v"), *zip("xy", column, strict=True)]:
        book.active.append(row)
    book.save(paths[2])
    for source in [frame, *paths]:
        assert values(loads(f"facts a(k, v{declared}).", facts={"a": source})) == expected, source


@pytest.mark.parametrize(
    ("own", "added", "expected"),
    [
        ("3/15/2024", "3/4/2024", date(2024, 3, 4)),
        ("15/3/2024", "3/4/2024", date(2024, 4, 3)),
        ("2,5", "1,200", Fraction(6, 5)),
        ("2,5", "1.200", 1200),
        ("1,234,567", "1,200", 1200),
        ("2.5", "1.200", Fraction(6, 5)),
    ],
)
def test_added_rows_follow_the_habits_of_their_table(load, own, added, expected):
    kb = pickle.loads(pickle.dumps(load(A, a=f"k;v / x;{own}")))
    more = kb.with_facts(add={"a": [("y", added)]})
    assert values(more)[1] == expected
    assert values(more.with_facts(remove={"a": [("y", added)]})) == values(kb)


def test_a_header_is_suggested_as_it_must_be_written(load):
    with pytest.raises(RulesError, match=r"did you mean `'Gross Pay \(\$\)'`"):
        load('facts a(gross_pay) from "a.csv".', a="Gross Pay ($) / 1")


def test_a_column_of_answers_has_one_type_in_pandas(write, cli):
    rules = "p(700723 / 650, 2024-03-15). p(2.5, 2024-03-15T09:30)."
    assert pd.DataFrame(loads(rules).rows("p(N, T)"))["T"].dtype.kind == "M"
    written = cli("query", write(rules), "p(N, _)", "--format", "csv")[1]
    assert list(pd.read_csv(io.StringIO(written))["N"]) == pytest.approx([2.5, 700723 / 650])


def test_a_pattern_with_no_answers_is_explained_beside_others(write, cli):
    rules = write("n(1). big(X) :- n(X), X > 5.")
    out = cli("query", rules, "n(X)", "big(X)", "--explain")[1]
    assert "n(1): 1" in out and "big(X): no answers" in out and "> 5" in out


def test_why_not_goes_through_bundled_rules_only_to_what_is_stated():
    kb = loads('import "kinship". mother(al, eve). mother(eve, flo). daughter(eve, cy).')
    tree = str(kb.why_not("grandparent(al, fly)"))
    assert "has flo in place of fly" in tree and tree.count("\n") < 60
