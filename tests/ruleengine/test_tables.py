import gzip
import pickle
from pathlib import Path

import pytest

import ruleengine
from ruleengine import RulesError, loads

CLEAN = "name,year,share\nAnn Lee,1990,0.5\n007,-3,1.25\nZoë,1e3,2\n"
FACTS = ["p(1/2,'Ann Lee',1990)", "p(5/4,'007',-3)", "p(2,'Zoë',1000)"]


def read(write, data, declaration="p(share, name, year)", name="t.csv"):
    write(data, f"sub/{name}")
    kb = ruleengine.load(write(f'facts {declaration} from "{name}".', "sub/main.rules"))
    [predicate] = kb._program.stored
    return list(kb.query(f"p({', '.join('_' * predicate.arity)})"))


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("0.5", '"0,5"').replace("1.25", '"1,25"'),
        "sep=|\n" + CLEAN.replace(",", "|"),
        "People, by year\n\n" + CLEAN,
        "People;;\n;;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace(",", " ,  "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("name,year", '" NAME",Year'),
        CLEAN.replace("ë", "e\u0308"),
        CLEAN.replace("-3", "\u22123").replace("0.5", "０．５"),
        CLEAN + CLEAN,
        CLEAN.replace("1990", '"1,990.00"'),
    ],
)
def test_a_table_as_people_save_it(write, saved):
    assert read(write, saved) == FACTS


@pytest.mark.parametrize("separator", ",;\t")
def test_a_gzipped_table_without_a_header(write, separator):
    data = gzip.compress(f"a{separator}1\n\nb c{separator}00260\n".encode())
    assert read(write, data, "p/2", "t.tsv.gz") == ["p(a,'1')", "p('b c','00260')"]


@pytest.mark.parametrize(
    ("data", "declaration", "words"),
    [
        ("nmae,year\na,1\n", "p(name, year)", "t.csv:1: no column `name`; did you mean `nmae`"),
        ("name,Name\na,b\n", "p(name)", "t.csv:1: two columns"),
        ("name,year\na,1\n\nb,1,5\n", "p(name)", "t.csv:4: expected 2 columns, got 3"),
        ("name;year\na;2\nb;1,234\n", "p(year)", "t.csv:3: `1,234` may mean 1234 or 1.2340"),
        ("year;n\n1,5;a\n1.234;b\n", "p(year)", "t.csv:3: `1.234` may mean"),
        ('name,year\n"a,1\nb,2\n', "p(name)", "t.csv:2: .*quote left open"),
        ("Edges\na,b\nb,c\n", "p/2", "t.csv:1: .*if it is a title"),
        ("Edges,\na,b\n", "p/2", "t.csv:1: .*if it is a title"),
        ("a,b\n", "p/1", "t.csv:1: expected 1 column, got 2"),
        ("", "p(name)", "t.csv:1: no header"),
        ("name".encode("utf-16"), "p(name)", "t.csv is not UTF-8"),
    ],
)
def test_a_bad_table_is_named_with_its_line(write, data, declaration, words):
    with pytest.raises(RulesError, match=rf"bad-table.*{words}"):
        read(write, data, declaration)


def test_too_many_rows_are_refused(write):
    with pytest.raises(RulesError, match=r"too-large.*10,000,000 rows"):
        read(write, gzip.compress(b"a\n" * 10_000_002, 1), "p/1", "t.csv.gz")


class Frame(dict):
    columns = property(list)


def test_facts_from_python_and_from_the_command_line(write, cli):
    text, table = "facts e(from, to). q(X) :- e(a, X).", write("TO,From\n0.1,a\n2,b\n", "e.csv")
    frame = Frame(To=[0.1, 2], From=["a", "b"])
    for source in (table, Path(table), iter([("a", 0.1), ["b", 2]]), frame):
        kb = pickle.loads(pickle.dumps(loads(text, facts={"e": source})))
        assert kb.query("q(X)") == {"q(1/10)": 1}
    assert cli("query", write(text), "q(X)", "--facts", "e=e.csv")[1] == "q(1/10): 1\n"
    assert "e.csv:2" in cli("query", "main.rules", "q(X)", "--facts=e=e.csv", "--explain")[1]
    for facts, words in [({"f": []}, "no `facts` called `f`"), ({"e": [(1,)]}, "row 1 of `e`")]:
        with pytest.raises(ruleengine.Error, match=words):
            loads(text, facts=facts)


def test_the_checks_of_meaning_use_the_tables_types(write):
    write("a,b\n", "e.csv")
    text = 'facts e/2 from "e.csv".\nq(X) :- e(X, Y), Y = c, Y = b.\nr(X) :- e(X, c).'
    assert [(d.code, d.line) for d in ruleengine.check(write(text))] == [("never-fires", 2)]
    [found] = ruleengine.check(write('facts e/2 from "e.csv".\nq(X + 1) :- e(X, _).'))
    assert found.code == "wrong-type"


def test_a_long_run_of_facts_means_what_short_runs_do(write):
    facts = [f"e({n}, {value})." for n in range(100) for value in ("a", "'B c'", "-1.50", "é")]
    rules = "e(X, Y) :- f(X, Y). f(7, z). relations r = {s}. q(X, Y) :- e(X, Y), X < 9 ; s(X, Y)."
    facts += ["s(1, 2).", "r(3, 4, s).  % of a declared type", "e(0, a)."]
    long, short = ("\n".join([rules, gap.join(facts)]) for gap in ("\n", " /**/\n"))
    kbs = loads(long.replace("é", "e")), loads(short.replace("é", "e"))
    assert kbs[0]._program.stored and not kbs[1]._program.stored
    assert kbs[0].query("q(X, Y)") == kbs[1].query("q(X, Y)")
    assert str(kbs[0].explain("q(3, a)")) == str(kbs[1].explain("q(3, a)"))
    [found] = ruleengine.check(write(long.replace("é", "e")))
    assert (found.code, found.line) == ("duplicate-rule", 404)
