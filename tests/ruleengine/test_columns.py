"""A column has one type, and the same data gives the same facts from every format."""

import gzip
import io
import pickle
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import ruleengine
from ruleengine import RulesError, loads
from ruleengine._tables.grid import Grid
from ruleengine._tables.numbers import read_numbers


@pytest.fixture
def ask(write):
    def ask(table, columns, rules="", atom=None, name="t.csv"):
        write(table, name)
        kb = loads(f'facts t({columns}) from "{name}". {rules}')
        every = f"t({', '.join('_' * (columns.split('{')[0].count(',') + 1))})"
        return [text[2:-1] for text in kb.query(atom or ("p(X)" if rules else every))]

    return ask


def column(*cells):
    return "n,v\n" + "".join(f'r{n},"{cell}"\n' for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("declared", "cells", "values"),
    [
        ("", ["02134", "10001"], ["'02134'", "'10001'"]),
        ("", ["192.168.100.200", "10.0.0.1"], ["'192.168.100.200'", "'10.0.0.1'"]),
        ("", ["192.168.100.200"], ["'192.168.100.200'"]),
        ("", ["1e-120", "-.5", "0"], [f"1/{10**120}", "-1/2", "0"]),
        ("", ["1.500", "1.234.567"], ["1500", "1234567"]),
        ("", ["1,500", "1,234.50"], ["1500", "2469/2"]),
        ("", ["1,500", "2,25"], ["3/2", "9/4"]),
        ("", ["1.500", "2"], ["3/2", "2"]),
        ("", ["5", "", "NA", "n/a", "NaN", "NULL"], ["5", *["<missing>"] * 5]),
        ("", ["NA", "DE", ""], ["'NA'", "'DE'", "<missing>"]),
        ("", ["TRUE", "False"], ["true", "false"]),
        ("", ["yes", "no"], ["yes", "no"]),
        ("", ["03/15/2024", "4/1/2024 2:30 PM"], ["2024-03-15", "2024-04-01T14:30:00"]),
        ("", ["15/03/24", "01/04/24"], ["2024-03-15", "2024-04-01"]),
        ("", ["01.04.2024", "2024/3/5"], ["2024-04-01", "2024-03-05"]),
        ("", ["15-Mar-24", "Friday, March 15, 2024", "15th March 2024"], ["2024-03-15"] * 3),
        ("", ["2024-03-15 00:00:00", "2024-03-15T01:00:00+01:00"], ["2024-03-15"] * 2),
        ("", ["1.2.24", "1.3.0"], ["'1.2.24'", "'1.3.0'"]),
        (": name", ["12", "true", "NA"], ["'12'", "true", "'NA'"]),
        (": number", ["09", "+5", "$1,200", "50%"], ["9", "5", "1200", "1/2"]),
        (": number", ["(30)", "-$4.50", "00", "0.5"], ["-30", "-9/2", "0", "1/2"]),
        (": number", ["1.200 €", "3,50 €"], ["1200", "7/2"]),
        (": boolean", ["Yes", "n", "1", "0.0"], ["true", "false", "true", "false"]),
        (": date", ["20240315"], ["2024-03-15"]),
        (": {light_red, blue}", ["Light Red", "BLUE", ""], ["light_red", "blue", "<missing>"]),
        (": 1..12", ["09", "12"], ["9", "12"]),
    ],
)
def test_a_column_has_one_type(ask, declared, cells, values):
    rows = ask(column(*cells), f"n, v{declared}")
    assert [row.split(",", 1)[1] for row in rows] == values


@pytest.mark.parametrize(
    ("table", "columns", "words"),
    [
        (
            column("1", "ten"),
            "v: number",
            "t.csv:3: expected a number in the column `v`, got `ten`",
        ),
        (column("$1", "€2"), "v: number", "t.csv:3: .*different currencies"),
        (column("2024-02-30"), "v: date", "t.csv:2: expected a date"),
        (column("maybe"), "v: boolean", "t.csv:2: expected true or false"),
        (column("red", "gren"), "v: {red, green}", "t.csv:3: .*did you mean `green`"),
        (column("01/02/2024"), "v", "t.csv:2: .*2024-02-01 or 2024-01-02"),
        (column("13/02/2024", "02/13/2024"), "v", "t.csv:3: .*month first"),
        ("pen;1.500;2,50\n", "_, _, _", "t.csv:1: `1.500` may mean 1500"),
        ("n\tv\tprice\npen\t1.500\t2,50\n", "n, v", "t.csv:2: `1.500` may mean 1500"),
        ("n,v\na,10\nb,20\nTotal,30\n", "n, v", "t.csv:4: .*sums up"),
        ("n,v\na,10\nb,20\nTotal,30\n", "v", "t.csv:4: .*sums up"),
        ("n,v\na,$1.10\nb,$2.20\nNorth total,$3.30\nc,$1\n", "n, v: number", "t.csv:4: .*sums up"),
        ("n,v\na,1\nb,2\nc,1\nSum,4\n", "n, v", "t.csv:5: .*sums up"),
        ("n,v\na,1\nb,2\nTotal,3\nc,1\n", "n, v", "t.csv:4: .*sums up"),
        ("n,v\na,10\nb,20\n,30\n", "n, v", "t.csv:4: .*sums up"),
        ("n,v\na,10\nb,20\nTOTAL,=SUM(B2:B3)\n", "n, v", "t.csv:4: .*sums up"),
        ("n,v\na,10\n\nSource: our books,\n", "n, v", "t.csv:4: .*a note"),
        ("n,v\n,kg\na,10\nb,20\n", "n, v", "t.csv:2: .*units"),
        ("n,v\nitem,(EUR)\na,10\nb,20\n", "n, v", "t.csv:2: .*units"),
        ("name,kilos\na,1\nb,2\n", "_, _", "t.csv:1: .*header"),
        ("name,kilos\na,1\nb,2\n", "_, _: number", "t.csv:1: expected a number in column 2"),
        ('n,v\n"a\nb",1\nc,x\n', "v: number", "t.csv:4: expected a number"),
    ],
)
def test_what_does_not_fit_is_refused_with_its_line(ask, table, columns, words):
    with pytest.raises(RulesError, match=f"bad-table.*{words}"):
        ask(table, columns)


@pytest.mark.parametrize(
    ("table", "columns", "name", "rows"),
    [
        ("n,v\na,10\nTotal,7\nb,20\n", "n, v", "t.csv", ["'Total',7", "a,10", "b,20"]),
        ("n,v\nUp,2\nJaws,4\nMean Girls,3\nZ,9\n", "v", "t.csv", ["2", "3", "4", "9"]),
        ("n,v\na,1\nb,2\nAll-Bran,3\nTotal Recall,6\n", "v", "t.csv", ["1", "2", "3", "6"]),
        ("n,v\nnorth,10\nsouth,20\nall,30\n", "v", "t.csv", ["10", "20", "30"]),
        ('a,14,1.5\nb,"1,4",2.5\n', "_, _, _", "t.csv", ["a,'14',3/2", "b,'1,4',5/2"]),
        ('v\n"1,4"\n2.5\n', "v", "t.csv", ["'1,4'", "'2.5'"]),
        ("a|1,5\nb|2,5\n", "_, _", "t.txt", ["a,3/2", "b,5/2"]),
        ("a|b\n", "_", "t.txt", ["'a|b'"]),
        ("| n | v |\n|---|--:|\n| a, b | c |\n", "line, n, v", "t.md", ["3,'a, b',c"]),
        ("word\na\nword\n", "word", "t.csv", ["a", "word"]),
        ("id\nA7\n12\n13\n", "id", "t.csv", ["'12'", "'13'", "'A7'"]),
        ('t1\t"\nt2\tword\nt3\t"\n', "_, _", "t.tsv", ["t1,'\"'", "t2,word", "t3,'\"'"]),
        ('a\t"Weird Al" Yankovic\n', "_, _", "t.tsv", ["a,'\"Weird Al\" Yankovic'"]),
        ('a\t"x ""y"""\nb\t"1\n2"\nc\td\n', "_, _", "t.tsv", ["a,'x \"y\"'", "b,'1\\n2'", "c,d"]),
        ("1,red;green\n2,blue;black\n", "_, _", "t.csv", ["1,'red;green'", "2,'blue;black'"]),
        ("a;1,5\nb;2,5\n", "_, _", "t.csv", ["a,3/2", "b,5/2"]),
        ("ann,\nbo,\n", "_, _", "t.csv", ["ann,<missing>", "bo,<missing>"]),
        (f"n,long\na,{'x' * 140_000}\n", "n", "t.csv", ["a"]),
        ("n\n\na\nb\n", "line, n", "t.csv", ["3,a", "4,b"]),
        ("n,Line\na,red\n", "line, n", "t.csv", ["red,a"]),
    ],
    ids=lambda each: str(each)[:20],
)
def test_rows_that_are_data_are_kept(ask, table, columns, name, rows):
    assert ask(table, columns, name=name) == rows


DEBTS = column("500", "$90,000", "", "N/A")


@pytest.mark.parametrize(
    "rules",
    [
        "p(N) :- t(N, D), D > 10000.",
        "p(D * 2) :- t(_, D).",
        "p(round(D)) :- t(_, D).",
        "p(S) :- S is sum(D : t(_, D)).",
        "p(S) :- S is max(D : t(_, D)).",
        "p(N) :- t(N, D), t(_, E), D > E.",
        "owes(N, D) :- t(N, D). p(N) :- owes(N, D), E = D, \\+ E > 10000.",
        "p(N) :- t(N, 500).",
        "p(N) :- t(N, D), D \\= 500.",
        "p(N) :- t(N, D), D in 1..900.",
        "n(500). p(N) :- t(N, D), n(D).",
        "D::p(N) :- t(N, D).",
    ],
)
def test_a_column_of_names_is_never_taken_as_numbers(ask, rules):
    with pytest.raises(RulesError, match=r"wrong-type.*`\$90,000` at t.csv:3.*`v: number`"):
        ask(DEBTS, "n, v", rules)


@pytest.mark.parametrize("use", ["p(X) :- w(f(X)), X > 1.", "p(S) :- S is sum(X : w(f(X)))."])
def test_nor_is_one_that_came_by_way_of_a_term(ask, use):
    with pytest.raises(RulesError, match=r"wrong-type.*is used as a number"):
        ask(column("500", "$90,000"), "n, v", "w(f(D)) :- t(_, D). " + use)


@pytest.mark.parametrize("cells", [("yes", "no"), ("1", "0"), ("TRUE", "FALSE", "?")])
def test_true_is_never_matched_with_a_column_that_spells_it_otherwise(ask, cells):
    rules = "p(N) :- t(N, _), \\+ t(N, true)."
    with pytest.raises(RulesError, match=r"wrong-type.*`v: boolean`"):
        ask(column(*cells), "n, v", rules)
    assert ask(column(*cells[:2]), "n, v: boolean", rules) == ["r1"]
    assert ask(column("true", "false", "unknown"), "n, v", rules) == ["r1", "r2"]


def test_a_declared_type_mends_that(ask):
    assert ask(DEBTS, "n, v: number?", "p(N) :- t(N, D), D > 10000.") == ["r1"]
    months, rule = column("09", "10", "11"), "p(M) :- t(M), M >= 9."
    assert ask(months, "v: number", rule) == ["9", "10", "11"]
    assert ask(months, "v: name", "p(M) :- t(M), t(N), M < N.") == ["'09'", "'10'"]
    with pytest.raises(RulesError, match=r"wrong-type.*`09` at t.csv:2"):
        ask(months, "v", rule)


@pytest.mark.parametrize(
    ("cells", "atom"),
    [(["02134", "10001"], "t(10001)"), (["2024-03-15"], "t('2024-03-15')"), (["TRUE"], "t(1)")],
)
def test_a_query_that_cannot_match_a_column_is_an_error(ask, cells, atom):
    with pytest.raises(RulesError, match="wrong-type"):
        ask(column(*cells), "v", atom=atom)


def test_equal_rows_do_not_fall_together_in_a_sum(ask):
    pay = "c,a\nann,10\nann,10\nann,5\n"
    for rules in (
        "p(S) :- S is sum(A : t(ann, A)).",
        "p(S) :- S is avg(A, C : t(C, A)).",
        "paid(C, A) :- t(C, A). p(S) :- S is sum(A : paid(_, A)).",
        "price(10, 3). p(S) :- S is sum(P : t(_, A), price(A, P)).",
    ):
        with pytest.raises(RulesError, match=r"t.csv:2 and again at t.csv:3.*t\(line, c, a\)"):
            ask(pay, "c, a", rules)
    assert ask(pay, "line, c, a", "p(S) :- S is sum(A : t(_, ann, A)).") == ["25"]
    assert ask(pay, "c, a", "p(S) :- S is count(A : t(_, A)).") == ["2"]


CSV = (
    "id,day,amount,share,ok,zip\n"
    "Zoë,2024-03-15,10,0.1,TRUE,02134\n"
    "bo,2024-03-16 10:30:00,,1.125,FALSE,10001\n"
)
DATA = {
    "id": ["Zoe\u0308", " bo"],
    "day": [date(2024, 3, 15), datetime(2024, 3, 16, 10, 30)],
    "amount": [10, None],
    "share": [0.1, 1.125],
    "ok": [True, False],
    "zip": ["02134", "10001"],
}


def frame():
    made = pd.DataFrame(DATA).astype({"share": "float32"})
    return made.assign(day=pd.to_datetime(made["day"]))


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


ROWS = [list(DATA), *zip(*DATA.values(), strict=True)]
SOURCES = {
    "tsv": lambda write: write(CSV.replace(",", "\t"), "t.tsv"),
    "workbook": lambda write: write(workbook(notes=[["Read me"]], data=ROWS), "t.xlsx"),
    "sheet": lambda write: write(workbook(old=ROWS[:1], new=ROWS), "t.xlsx") + "#new",
    "parquet": lambda write: write(frame().to_parquet(), "t.parquet"),
    "pandas": lambda write: frame(),
    "nullable": lambda write: frame().convert_dtypes(),
    "indexed": lambda write: frame().set_index("id"),
    "arrow": lambda write: pa.Table.from_pandas(frame()),
    "dict": lambda write: DATA | {"share": [Decimal("0.1"), Decimal("1.125")]},
    "nested": lambda write: pd.DataFrame(DATA).to_dict(),
    "numpy": lambda write: {name: cells.to_numpy() for name, cells in frame().items()},
    "records": lambda write: [dict(zip(DATA, row, strict=True)) for row in ROWS[1:]],
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_format_gives_the_facts_of_the_csv_file(write, source):
    rules = "facts t(line, id, day, amount, share, ok, zip)."
    for given in (write(CSV, "t.csv"), SOURCES[source](write)):
        stored = pickle.dumps(loads(rules, facts={"t": given}))
        assert b"_values" not in stored
        kb = pickle.loads(stored)
        assert list(kb.query("t(_, _, _, _, _, _, _)")) == [
            "t(2,'Zoë',2024-03-15,10,1/10,true,'02134')",
            "t(3,bo,2024-03-16T10:30:00,<missing>,9/8,false,'10001')",
        ]


def test_frames_with_unusual_columns(write):
    twins = pd.DataFrame([["a", "b"]], columns=["a", "a"])
    assert list(loads("facts e/2.", facts={"e": twins}).query("e(_, _)")) == ["e(a,b)"]
    lists = pd.DataFrame({"a": [(1, 2), (3,)], "b": np.array([1, 2])})
    assert list(loads("facts e/2.", facts={"e": lists}).query("e(_, 2)")) == ["e([3],2)"]
    for source, words in [
        (twins, "two columns are called `a`"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        (write(workbook(x=[["a"], [1]], y=[["a"], [2]]), "t.xlsx"), "t.xlsx#x or t.xlsx#y"),
        (write(b"no", "bad.xlsx"), "cannot read bad.xlsx"),
        (write(b"no", "bad.parquet"), "cannot read bad.parquet"),
    ]:
        with pytest.raises(RulesError, match=words):
            loads("facts e(a).", facts={"e": source})


def test_tuples_are_typed_by_the_declaration_and_else_by_python():
    kb = loads("facts t(line, a: number, b).", facts={"t": [("$5", "12"), (np.float32(0.1), 12)]})
    assert list(kb.query("t(_, _, _)")) == ["t(1,5,'12')", "t(2,1/10,12)"]
    with pytest.raises(RulesError, match=r"wrong-type.*`ten` at <facts t>:2"):
        loads("facts t/1. p(X) :- t(X), X > 1.", facts={"t": [5, "ten"]})


def test_a_table_fills_an_imported_predicate(write):
    write("relations kin = {parent, child}. child(Y, X) :- parent(X, Y). facts age/2.", "k.rules")
    write("child,parent,r,age\nann,bo,Parent,7\n", "f.csv")
    for declaration in ("parent(child, parent)", "kin(child, parent, r)"):
        tables = f'facts {declaration} from "f.csv". facts age(child, age) from "f.csv".'
        kb = loads(f'import "./k.rules". {tables}')
        assert list(kb.query("child(X, Y)", "age(X, Y)")) == ["child(bo,ann)", "age(ann,7)"]
        assert "f.csv:2" in str(kb.explain("child(bo, ann)"))


def test_the_rows_of_a_table_do_not_count_towards_the_limits():
    facts = {"sale": [(n, n % 10) for n in range(500)], "shop": [(n, n % 2) for n in range(10)]}
    rules = """facts sale/2. facts shop/2. odd(I) :- sale(I, S), shop(S, 1).
        p(A, B) :- A is count(I : sale(I, S), shop(S, 1)), B is count(I : odd(I)),
            \\+ sale(_, 10)."""
    limits = ruleengine.Limits(atoms=50, rules=50)
    assert loads(rules, facts=facts).query("p(A, B)", limits=limits) == {"p(250,250)": 1}


def test_a_long_file_keeps_its_lines(ask):
    rows = [f"r{n},{n}\n" for n in range(1000)]
    rows[300], rows[600], rows[900] = "\n", "n,v\n", '"two\nlines",900\n'
    rules = "p([C, L]) :- C is count(N : t(_, N, _)), t(L, _, 999)."
    assert ask("n,v\n" + "".join(rows), "line, n, v", rules) == ["[998,1002]"]


def test_a_file_that_swells_is_refused(write):
    write(gzip.compress(b"a" * 10_000_000, 1) * 200, "t.csv.gz")
    with pytest.raises(RulesError, match=r"too-large.*unpacks to more than"):
        loads('facts t/1 from "t.csv.gz".')


def test_a_table_is_surveyed_once_however_many_cells_are_in_doubt():
    readings = []

    class Counted(Grid):
        def blocks(self):
            readings.append(self.name)
            return super().blocks()

    grid = Counted("t.csv", [["1.250", "0.5"], ["2.750", "1.5"]], separator=",")
    values = [read_numbers([cell], grid, is_declared=True)[cell] for cell in ("1.250", "2.750")]
    assert values == [1.25, 2.75]
    assert readings == ["t.csv"]
