import math
import pickle

import pytest

import ruleengine
from ruleengine import Limits, RulesError
from ruleengine._queries.asking import Asking

CASES = {
    "contradiction in a body": (r"0.2::a. 0.6::c. q :- (\+ c, c), a. query(q).", {"q": 0}),
    "repeated variable": ("e(1,2). e(3,3). loop(X) :- e(X,X). query(loop(_)).", {"loop(3)": 1}),
    "overlapping negations": (r"0.5::a. 0.5::b. q :- \+ a. q :- not b. query(q).", {"q": 0.75}),
    "probabilistic cycle": (
        "0.4::rain. 0.1::snow. 0.2::rain :- snow. 0.1::snow :- rain. query(rain). query(snow).",
        {"rain": 0.412, "snow": 0.136},
    ),
    "exclusive": (
        "0.2::s(1); 0.8::s(2). 0.8::go :- s(1). 0.3::go :- s(2). query(go).",
        {"go": 0.4},
    ),
    "independent": (
        "0.2::s(1). 0.8::s(2). 0.8::go :- s(1). 0.3::go :- s(2). query(go).",
        {"go": 0.3616},
    ),
    "rounded thirds": (
        "0.3333334::a; 0.3333333::b; 0.3333334::c. q :- a ; b ; c. query(q).",
        {"q": 1},
    ),
    "division": (
        "p(1). p(0). q(7 / X) :- p(X). h :- 7 / 2 =:= 3.5. query(q(_)). query(h).",
        {"q(7)": 1, "h": 1},
    ),
    "arithmetic": (
        "v(-7 // 2, -7 mod 2, -2 ** 2, 2 ** -1, abs(-3), "
        "min(1, 2) + max(1, 2) * 2). query(v(_,_,_,_,_,_)).",
        {"v(-4,1,-4,1/2,3,5)": 1},
    ),
    "a name is no number": ("p(a). p(1). q(X * 3) :- p(X). query(q(_)).", {"q(3)": 1}),
    "one choice for each binding": ("b(1). b(2). 0.5::a :- b(_). query(a).", {"a": 0.75}),
    "one choice for both alternatives": ("b. c. 0.5::a :- b ; c. query(a).", {"a": 0.5}),
    "weights from the body": ("w(a, 1/6). P::f(X) :- w(X, P). query(f(_)).", {"f(a)": 1 / 6}),
    "certain and impossible weights": ("1.0::a. 0::b. query(a). query(b).", {"a": 1, "b": 0}),
    "possible conclusions": (
        "0.5::c. a ; b :- c. d, e :- c. q :- a, b, d, e. query(q).",
        {"q": 0.5},
    ),
    "equivalence": (
        "0.3::p(1). 0.4::q(2). p(X) <-> q(X). query(p(2)). query(q(1)).",
        {"p(2)": 0.4, "q(1)": 0.3},
    ),
    "never": ("0.5::a. 0.5::b. never a, b. query(a).", {"a": 1 / 3}),
    "negative evidence": (r"0.5::a. 0.5::b. c :- a, b. evidence(\+c). query(a).", {"a": 1 / 3}),
    "evidence with a body": (
        "n(1). 0.5::a(1). q :- a(1). evidence(a(X)) :- n(X). query(q).",
        {"q": 1},
    ),
    "query with a body": ("n(1). n(2). 0.5::a(1). query(a(X)) :- n(X).", {"a(1)": 0.5, "a(2)": 0}),
    "existential under negation": (
        r"n(1). n(2). top(X) :- n(X), \+ (n(Y), Y > X). query(top(_)).",
        {"top(2)": 1},
    ),
    "negation inside recursion": (
        r"e(1,2). e(2,3). b(3). r(1). r(Y) :- r(X), e(X,Y), \+ (b(Z), Z =< Y). query(r(_)).",
        {"r(1)": 1, "r(2)": 1},
    ),
    "types": (
        "type t = 1..2 | {a}. p(X) :- X in t | 2..3. query(p(_)).",
        dict.fromkeys(["p(1)", "p(2)", "p(3)", "p(a)"], 1),
    ),
    "between": (
        "p(X) :- between(1, 3, X), between(2, 10 ** 30, X). query(p(_)).",
        {"p(2)": 1, "p(3)": 1},
    ),
    "relations": (
        "relations k = {m, g}. m(a,b). k(b,c,m). g(X,Z) :- m(X,Y), m(Y,Z). "
        "query(k(a,c,_)). query(composes_(_)). composes_(C) :- composes(m,m,C).",
        {"k(a,c,g)": 1, "composes_(g)": 1},
    ),
    "members negate each other": (
        r"relations k = {m, g}. m(a,b). g(X,Y) :- m(X,Y), \+ m(Y,X). query(k(a,b,g)).",
        {"k(a,b,g)": 1},
    ),
    "keywords as names": (
        "type(a). size(box, 3). test. never. is(in). "
        "q :- type(a), size(box, 3), test, never, is(in). query(q).",
        {"q": 1},
    ),
    "quotes and Unicode": (
        "père('Zoë 100%', 'it''s', 'x', माता). /* a. */ query(père(_, _, _, _)).",
        {"père('Zoë 100%','it\\'s',x,माता)": 1},
    ),
    "sum counts equal addends": (
        "v(a,2). 0.5::v(b,2). t(S) :- S is sum(X : v(_,X)). query(t(_)).",
        {"t(2)": 0.5, "t(4)": 0.5},
    ),
    "count is of distinct values": (
        "v(a,2). v(b,2). t(N) :- N is count(X : v(_,X)). query(t(_)).",
        {"t(1)": 1},
    ),
    "min of nothing": ("0.5::v(3). t(M) :- M is min(X : v(X)). query(t(_)).", {"t(3)": 0.5}),
    "many brackets": (
        "0.5::a. 0.5::b. q :- " + ", ".join(["(a ; b)"] * 40) + ". query(q).",
        {"q": 0.75},
    ),
    "long join": (
        "e(I, I + 1) :- I in 0..49. q(X0, X50) :- "
        + ", ".join(f"e(X{i}, X{i + 1})" for i in range(50))
        + ". query(q(_, _)).",
        {"q(0,50)": 1},
    ),
    "code in a name stays text": (
        "p('\"); import os #'). q(X) :- p(X), X \\= '{}'. query(q(_)).",
        {"q('\"); import os #')": 1},
    ),
    "empty": ("", {}),
    "only a comment": ("% nothing", {}),
}


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=CASES)
def test_meaning(text, expected):
    assert ruleengine.loads(text).query() == pytest.approx(expected, abs=1e-12)


def test_two_thousand_facts_do_not_underflow():
    facts = "".join(f"0.5::f{i}. " for i in range(2000))
    kb = ruleengine.loads(facts + "q :- " + ", ".join(f"f{i}" for i in range(2000)) + ".")
    assert kb._results(Asking(("q",)))[0].log_probability == pytest.approx(-2000 * math.log(2))


def test_deep_recursion_is_grounded_compiled_and_explained():
    kb = ruleengine.loads("0.999::e(I) :- I in 0..2999. r(0). r(I + 1) :- r(I), e(I).")
    [result] = kb._results(Asking(("r(3000)",)), explain=True)
    assert result.log_probability == pytest.approx(3000 * math.log(0.999))
    assert str(result.proofs[0]).count("e(") == 3000


def test_the_order_pairs_up_variables_that_the_rules_use_together():
    text = "".join(f"0.5::{name}{i}. " for name in "abcd" for i in range(40))
    text += "".join(f"v{i} :- a{i}, b{i}. w{i} :- c{i}, d{i}. q :- v{i}, w{i}. " for i in range(40))
    found = ruleengine.loads(text).query("q", limits=Limits(nodes=100_000))
    assert found["q"] == pytest.approx(1 - (15 / 16) ** 40)


def test_imports_are_read_once_and_travel_with_a_pickle(write, tmp_path):
    write('import "../main.rules". 0.5::a.', "lib/a.rules")
    write('import "a.rules".', "lib/b.rules")
    kb = ruleengine.load(write('import "./lib/a.rules". import "lib/b.rules". q :- a.'))
    (tmp_path / "lib/a.rules").unlink()
    assert kb.query("q") == pickle.loads(pickle.dumps(kb)).query("q") == {"q": 0.5}


@pytest.mark.parametrize(
    ("text", "limits", "line", "words"),
    [
        ("n(0).\nn(X + 1) :- n(X).\nquery(n(X)).", Limits(atoms=5000), 2, "Limits(atoms="),
        ("n(2).\nn(X * X) :- n(X).\nquery(n(X)).", Limits(), 2, "1,000 digits"),
        ("q(X) :- between(1, 10 ** 30, X).\nquery(q(X)).", Limits(), 1, "Limits(rules="),
        (
            "n(X) :- X in 1..999.\nq :- n(A), n(B), n(C), n(D), A + B + C + D < 0.\nquery(q).",
            Limits(seconds=0.3),
            2,
            "0.3 seconds",
        ),
    ],
)
def test_grounding_stops_at_its_limits(text, limits, line, words):
    with pytest.raises(RulesError) as caught:
        ruleengine.loads(text).query(limits=limits)
    [problem] = caught.value.diagnostics
    assert (problem.code, problem.line) == ("too-large", line)
    assert words in problem.message


@pytest.mark.parametrize("limits", [Limits(nodes=5000), Limits(seconds=0.5)])
def test_compiling_stops_at_its_limits_and_the_next_one_works(limits):
    kb = ruleengine.loads("0.5::e(X, Y) :- X in 1..14, Y in 1..14.\nr(1).\nr(Y) :- r(X), e(X, Y).")
    with pytest.raises(RulesError, match=r"compiling passed the limit of .* at `r\(Y\)"):
        kb.query("r(14)", limits=limits)
    assert kb.query("e(1, 2)") == {"e(1,2)": 0.5}


def test_a_query_cannot_depend_on_an_input():
    with pytest.raises(ruleengine.Error, match="input `digit`"):
        ruleengine.load("arithmetic/addition").query("sum(3)")


def test_built_in_predicates_can_be_asked():
    assert "composes(parent,parent,grandparent)" in ruleengine.load("kinship").query(
        "composes(A,B,C)"
    )
    kb = ruleengine.loads("a.")
    assert list(kb.query("between(1, 2, X)")) == ["between(1,2,1)", "between(1,2,2)"]
    assert kb.query("append([1], [2], X)", "length([a], 2)") == {
        "append([1],[2],[1,2])": 1,
        "length([a],2)": 0,
    }


def test_wide_choices_and_long_recursive_bodies_are_planned_within_the_limits():
    heads = "; ".join(f"1/5000::h({n})" for n in range(5000))
    found = ruleengine.loads(f"{heads}.").query("h(7)", limits=ruleengine.Limits(seconds=10))
    assert found == pytest.approx({"h(7)": 1 / 5000})
    body = ", ".join(f"p(X{n}, X{n + 1})" for n in range(200))
    kb = ruleengine.loads(f"p(N, N + 1) :- N in 0..200. p(X0, X200) :- {body}.")
    assert len(kb.query("p(_, _)", limits=ruleengine.Limits(seconds=10))) == 203


def test_an_atom_that_is_one_token_reads_as_the_same_atom_with_spaces():
    text = "p(a,007, true).\nq(X, _Y) :- p(X, _Y, _), not(p(b, 7, false)).\nquery(q(A, B))."
    spaced = text.replace("(", "( ")
    assert ruleengine.loads(text).query() == ruleengine.loads(spaced).query() == {"q(a,7)": 1.0}
