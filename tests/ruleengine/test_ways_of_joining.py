"""Each way of running a plan, against clingo, SQLite, Python's fractions and the enumeration."""

import math
import random
import sqlite3
from datetime import date, datetime
from fractions import Fraction
from itertools import product

import clingo
import numpy as np
import pytest
from programs import RandomProgram
from ways import way  # noqa: F401

import ruleengine
from ruleengine import Limits, RulesError

pytestmark = pytest.mark.usefixtures("way")


def rows(kb, atom):
    return [tuple(row[:-1]) for row in kb.rows(atom)]


def random_datalog(dice):
    """Return the tables, and the same rules in our spelling and in clingo's."""
    nodes = [*range(-1, 4), *"abc"] if dice.random() < 0.5 else list(range(7))
    tables = {name: dice.sample(list(product(nodes, nodes)), 12) for name in ("e", "f")}
    tables["w"] = [(node, dice.randint(-3, 9)) for node in dice.choices(nodes, k=9)]
    tables["w"] = list(dict.fromkeys(tables["w"]))
    ours, theirs, lower = [], [], ["e", "f"]
    for head in ("p", "q", "r"):
        for number in range(3):
            a, b, c = dice.choices(lower + [head] * (2 if number else 0), k=3)
            low, k = dice.choice(lower), dice.choice(nodes)
            fold = dice.choice(["count", "sum", "max"])
            shapes = [
                f"(X, Z) :- {a}(X, Y), {b}(Y, Z)",
                f"(X, Z) :- {a}(X, Y), {b}(Y, Z), {c}(Z, X)",
                f"(Y, X) :- {a}(X, Y), {b}(Y, _), X \\= Y",
                f"(X, Y) :- {a}(X, X), {b}({k}, Y)",
                f"(X, Y) :- {a}(X, Y), \\+ {low}(Y, X)",
                f"(X, Y) :- {a}(X, Y), \\+ {low}(Y, _)",
                f"(X, (V * 3 + U + 20) mod 5) :- {a}(X, Y), w(X, U), w(Y, V), U =< V + 2",
                f"(X, N) :- {a}(_, X), w(X, V), N in 2..V",
                (
                    f"(X, N) :- {a}(X, _), N is {fold}(V, Y : {low}(X, Y), w(Y, V)), N > 0",
                    f"(X, N) :- {a}(X, _), N = #{fold}{{V, Y : {low}(X, Y), w(Y, V)}}, N > 0",
                ),
            ]
            shape = dice.choice(shapes)
            own, other = shape if isinstance(shape, tuple) else (shape, shape)
            for old, new in (
                ("\\+", "not"),
                ("\\=", "!="),
                ("=<", "<="),
                ("mod", "\\"),
                (" in ", "="),
            ):
                other = other.replace(old, new)
            ours.append(f"{head}{own}.")
            theirs.append(f"{head}{other}.")
        lower.append(head)
    return tables, ours, theirs


def clingo_model(tables, rules):
    facts = [f"{name}({x}, {y})." for name, own in tables.items() for x, y in own]
    control = clingo.Control(["--warn=none"])
    control.add("base", [], "\n".join([*facts, *rules]))
    control.ground([("base", [])])
    with control.solve(yield_=True) as models:
        return set(map(str, next(iter(models)).symbols(atoms=True)))


def leaves(proof):
    return [leaf for child in proof.children for leaf in leaves(child)] or [proof.atom]


@pytest.mark.parametrize("seed", range(14))
def test_datalog_matches_clingo(seed):
    tables, ours, theirs = random_datalog(dice := random.Random(seed))
    facts = "".join(f"{name}({x}, {y}).\n" for name, own in tables.items() for x, y in own)
    kb, model = ruleengine.loads(facts + "\n".join(ours)), clingo_model(tables, theirs)
    derived = sorted(atom for atom in model if atom[0] in "pqr")
    assert sorted(kb.query("p(_, _)", "q(_, _)", "r(_, _)")) == derived, ours
    for atom in dice.sample(derived, min(2, len(derived))):
        start = atom.partition(",")[0] + ","
        assert set(kb.query(f"{start} Y)")) == {a for a in derived if a.startswith(start)}, ours
        assert all(leaf in model or leaf[0] == "\\" for leaf in leaves(kb.explain(atom))), ours


@pytest.mark.parametrize("seed", range(300, 308))
def test_probabilities_match_enumeration(seed):
    program = RandomProgram(seed, aggregates=seed % 2)
    if program.probabilities() is None:
        program.evidence = []
    expected = program.probabilities()
    assert ruleengine.loads(program.text).query(*expected) == pytest.approx(expected, abs=1e-9)


def test_tables_with_decimals_and_gaps_match_sqlite():
    dice = random.Random(0)
    shops = [(f"s{n}", dice.choice(["north", "south", "west", None])) for n in range(20)]
    cents = [dice.choice([None, *range(-50, 900, 35)]) for _ in range(300)]
    sales = [(n, dice.choice([*dict(shops), None]), amount) for n, amount in enumerate(cents)]
    base = sqlite3.connect(":memory:")
    base.executescript("create table sale(id, shop, cents); create table shop(shop, region);")
    base.executemany("insert into sale values (?, ?, ?)", sales)
    base.executemany("insert into shop values (?, ?)", shops)
    sales = [(n, shop, None if amount is None else amount / 100) for n, shop, amount in sales]
    kb = ruleengine.loads(
        """facts sale(id, shop, amount: number?). facts shop(shop, region).
        total(R, 100 * T, 100 * M, N) :- shop(_, R), \\+ missing(R),
            T is sum(A, I : sale(I, S, A), shop(S, R)), M is min(B : sale(_, Z, B), shop(Z, R)),
            N is count(J : sale(J, Y, C), shop(Y, R), C / 3 > 1.25).
        peers(S, N) :- shop(S, R), N is count(T : shop(T, R)).
        stray(I) :- sale(I, S, _), \\+ sale(_, S, 0.2).""",
        facts={"sale": sales, "shop": shops},
    )
    totals = "select region, sum(cents), min(cents), sum(cents > 375) from sale natural join shop"
    peers = "select shop, (select count(*) from shop b where b.region = a.region) from shop a"
    absent = "not exists (select 1 from sale b where b.shop = a.shop and cents = 20)"
    for atom, query in {
        "total(R, T, M, N)": f"{totals} where region not null group by 1",
        "peers(S, N)": peers,
        "stray(I)": f"select id from sale a where {absent}",
    }.items():
        assert rows(kb, atom) == sorted(base.execute(query)), atom
    base.close()


def rounded(number, digits):
    size = Fraction(math.floor(abs(number) * 10**digits + Fraction(1, 2)), 10**digits)
    return size if number >= 0 else -size


@pytest.mark.parametrize(
    "numbers",
    [
        [-7, -1, 2, 3, 12],
        [-2, 5, Fraction("0.25"), Fraction("-1.995"), Fraction("1234.5678")],
        [3, 2**31, -(2**40), 2**58 + 1, 2**59, -(2**62), 2**63, 10**30],
        [1, Fraction(1, 3), Fraction("1e-7"), Fraction("576460752303.423487"), 576460752304],
    ],
)
def test_arithmetic_is_exact(numbers):
    formulas = {
        "A + B": lambda a, b: a + b,
        "A * B - A": lambda a, b: a * b - a,
        "A / B + B / A": lambda a, b: Fraction(a, b) + Fraction(b, a),
        "A // B": lambda a, b: a // b,
        "A mod B": lambda a, b: a % b,
        "max(A, -abs(B)) / 8": lambda a, b: Fraction(max(a, -abs(b)), 8),
        "round(A / B, 2) + floor(A)": lambda a, b: rounded(Fraction(a, b), 2) + math.floor(a),
    }
    text = "".join(f"f({n}, A, B, V) :- n(A), n(B), V is {f}.\n" for n, f in enumerate(formulas))
    text += (
        "below(A, B) :- n(A), n(B), A / 3 < B. all(S, M) :- S is sum(A : n(A)), M is avg(B : n(B))."
    )
    kb = ruleengine.loads(f"facts n/1. {text}", facts={"n": [(number,) for number in numbers]})
    pairs = sorted(product(numbers, numbers))
    expected = [(n, a, b, f(a, b)) for n, f in enumerate(formulas.values()) for a, b in pairs]
    assert rows(kb, "f(N, A, B, V)") == expected
    assert rows(kb, "below(A, B)") == [(a, b) for a, b in pairs if Fraction(a, 3) < b]
    assert rows(kb, "all(S, M)") == [(sum(numbers), Fraction(sum(numbers), len(numbers)))]


def test_an_input_gets_atoms_only_where_it_is_read():
    kb = ruleengine.loads(
        """neural on({a, b, c}, 1..3). neural kind({a, b, c}) -> {x, y}. output o/1.
        link(a, 2). link(c, 3). link(c, 1). link(d, 1).
        o(K) :- link(X, N), on(X, N), kind(X, K), \\+ on(b, _)."""
    )
    on, kind = np.random.default_rng(0).normal(size=(1, 3, 3)), np.log([[[1, 3], [1, 1], [4, 1]]])
    p = 1 / (1 + np.exp(-on[0]))
    by_a, by_c = p[0, 1] * 0.25, (1 - (1 - p[2, 0]) * (1 - p[2, 2])) * 0.8
    expected = (1 - (1 - by_a) * (1 - by_c)) * (1 - p[1]).prod()
    assert kb.answers(on=on, kind=kind)[0]["x"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("body", "holds"),
    [
        ("t(A, B), 0 is count(C : t(C, B))", True),
        ("t(A, B), t(_, B)", False),
        ("t(A, B), copy(A, B)", False),
        ("t(A, B), \\+ t(_, B)", True),
        ("t(A, B), t(A, C), B = C", False),
        ("t(A, B), t(A, C), B \\= C", True),
        ("t(A, B), C = B, t(_, C)", False),
        ("t(A, B), t(A, C), B in {C, x}", False),
        ("twice(A, B, B)", False),
        ("t(A, B), is_empty(B)", True),
        ("copy(A, B), missing(B)", True),
    ],
)
def test_an_empty_cell_joins_with_nothing(body, holds):
    text = "facts t/2. copy(A, B) :- t(A, B). twice(A, B, B) :- t(A, B). is_empty(B) :- missing(B)."
    table = [("ann", None), ("bo", "x"), ("cy", "x")]
    kb = ruleengine.loads(f"{text} p(A) :- {body}.", facts={"t": table})
    assert (("ann",) in rows(kb, "p(A)")) == holds


DEBTS = "name,debt,income\nbo,10,100\nann,90000,0\n"


@pytest.mark.parametrize(
    "rule",
    [
        "risky(N) :- a(N, D, I), D / I > 0.4.",
        "risky(N) :- a(N, D, I), \\+ D / I < 0.4.",
        "risky(N) :- a(N, D, I), R is D // (I * 12), R > 0.",
        "risky(N) :- a(N, D, I), D mod I = 0, D > 50.",
        "earns(N, I) :- a(N, _, I). risky(N) :- a(N, D, _), earns(N, I), D / I > 0.4.",
        "share(N, D / I) :- a(N, D, I). risky(N) :- share(N, S), S > 0.4.",
        "ratio(A, B, R) :- R is A / B. risky(N) :- a(N, D, I), ratio(D, I, R), R > 0.4.",
        "risky(N) :- a(N, D, _), T is sum(I : a(N, _, I)), D / T > 0.4.",
    ],
)
def test_a_zero_from_the_data_is_no_divisor(rule, write):
    write(DEBTS, "a.csv")
    text = f'facts a(name, debt, income) from "a.csv". ok(N) :- a(N, _, _), \\+ risky(N). {rule}'
    with pytest.raises(RulesError, match="divides by 0") as caught:
        ruleengine.loads(text).query("ok(N)")
    assert "a.csv:3" in str(caught.value) or "ratio" in rule


def test_another_condition_can_rule_a_zero_out(write):
    write(DEBTS, "a.csv")
    kb = ruleengine.loads(
        """facts a(name, debt, income) from "a.csv". low(N) :- a(N, D, I), D / I < 0.4, I \\= 0.
        part(K, D / K) :- a(bo, D, _), K in 0..1."""
    )
    assert rows(kb, "low(N)") == [("bo",)] and rows(kb, "part(K, P)") == [(1, 10)]
    assert "I" in str(kb.why_not("low(ann)"))


def test_a_value_by_keyword_is_data():
    kb = ruleengine.loads("risky(D, I) :- D / I > 0.4. ok(D, I) :- \\+ risky(D, I).")
    with pytest.raises(RulesError, match="divides by 0, with I = 0"):
        kb.holds("ok(D, I)", D=9, I=0)


def test_a_zero_from_a_sample_is_an_error_and_one_from_a_network_is_not():
    kb = ruleengine.loads(
        """neural d -> 0..1. given income -> number. facts debt/2. output risky/0.
        risky :- income(I), debt(D, N), d(K), D / I / N / K > 0.4."""
    )
    logits = np.zeros((1, 2))
    assert kb.answers(d=logits, income=[1.0], debt=[[(9, 1)]])[0][True] == pytest.approx(0.5)
    for income, months in (0.0, 1), (1.0, 0):
        with pytest.raises(RulesError, match="divides by 0"):
            kb.answers(d=logits, income=[income], debt=[[(9, months)]])


@pytest.mark.parametrize(
    "rule",
    [
        "p(M) :- long(L), N in 1..100000, M is concat(L, N).",
        "p([N | L]) :- listed(L), N in 1..100000.",
    ],
)
def test_many_long_values_are_too_large(rule):
    tables = {"long": [("x" * 500_000,)], "listed": [(list(range(4000)),)]}
    kb = ruleengine.loads(f"facts long/1. facts listed/1. {rule} q :- p(X), X \\= a.", facts=tables)
    with pytest.raises(RulesError, match=r"too-large.*long names and lists"):
        kb.query("q", limits=Limits(atoms=100_000))


@pytest.mark.parametrize(
    "values",
    [
        ["b", "B", "", "é", "ab", "a"],
        [10**30, -(10**30), 3, Fraction(1, 3), Fraction(1, 2)],
        [date(1, 1, 1), date(2024, 3, 1), datetime(2024, 2, 29, 23, 59), date(9999, 12, 31)],
    ],
)
def test_any_values_of_one_kind_are_ordered(values):
    text = "facts v(at, x). p(I, J) :- v(I, X), v(J, Y), X =< Y, I \\= 2."
    kb = ruleengine.loads(text, facts={"v": list(enumerate(values))})
    keys = [datetime.fromisoformat(str(x)) if isinstance(x, date) else x for x in values]
    pairs = product(range(len(keys)), repeat=2)
    assert rows(kb, "p(I, J)") == [(i, j) for i, j in pairs if keys[i] <= keys[j] and i != 2]


def test_the_days_between_dates_with_one_missing():
    days = [None, date(2024, 2, 28), datetime(2024, 3, 1, 6), date(2023, 2, 28)]
    text = "facts v(at, x: date?). p(I, J, X - Y) :- v(I, X), v(J, Y), X > Y."
    kb = ruleengine.loads(text, facts={"v": list(enumerate(days))})
    expected = [(1, 3, 365), (2, 1, Fraction(9, 4)), (2, 3, 365 + Fraction(9, 4))]
    assert rows(kb, "p(I, J, D)") == expected


def test_a_sum_that_is_solved_keeps_its_answers_and_errors():
    text = """facts b(at, x). a(3). a(1/2). a(x). a(true). a(2024-03-01).
        c(2). c(-1/2). c(y). c(2024-02-29). c(9). c(10). c(11). c(12). c(2024-03-03).
        p(N) :- a(M), c(N), M = N + 1. q(N) :- a(M), c(N), M is N - 2.
        r(I) :- a(M), b(I, N), M is N + 1."""
    kb = ruleengine.loads(text, facts={"b": [*enumerate(range(20)), (20, None)]})
    assert rows(kb, "p(N)") == [(Fraction(-1, 2),), (2,), (date(2024, 2, 29),)]
    assert rows(kb, "q(N)") == [(date(2024, 3, 3),)]
    with pytest.raises(RulesError, match="missing-value"):
        kb.rows("r(I)")
