"""A recursion that builds ever deeper terms runs only for the terms that it is given."""

import random

import pytest
from problog_oracle import problog_probabilities

from ruleengine import Limits, RulesError, Term, loads

OBJ = "obj(scene, 0). obj(left(E), O) :- obj(E, O). obj(right(E), O) :- obj(E, O)."
SMALL = Limits(atoms=2_000)
SETS = """
0.7::red(0). 0.4::red(1). 0.5::red(2). 0.6::near(0, 1). 0.3::near(1, 2). 0.8::near(2, 0).
set(all, 0). set(all, 1). set(all, 2).
set(red(E), O) :- set(E, O), red(O).
set(other(E), O) :- \\+ red(O), set(E, O).
set(near(E), O) :- set(E, P), near(P, O).
set(and(A, B), O) :- set(A, O), set(B, O).
set(or(A, B), O) :- set(A, O) ; set(B, O).
set(twice(E), O) :- set(near(near(E)), O).
set(each([]), O) :- set(all, O).
set(each([E | Rest]), O) :- set(E, O), set(each(Rest), O).
0.9::set(seen(E), O) :- set(E, O).
"""


@pytest.mark.parametrize(
    "source",
    [
        "question(left(scene)). answer(O) :- question(E), obj(E, O).",
        "question(left(scene)). answer(O) :- obj(E, O), question(E).",
        "answer(O) :- obj(left(right(scene)), O).",
        "answer(O) :- E = left(scene), obj(E, O).",
        "answer(O) :- E in [left(scene), up(scene)], obj(E, O).",
        "part(scene). question(left(E)) :- part(E). answer(O) :- question(E), obj(E, O).",
        "via(E, O) :- obj(E, O). answer(O) :- via(left(scene), O).",
        "answer(0) :- \\+ obj(left(up), _).",
        "answer(N - 1) :- N is count(O : obj(left(scene), O)).",
        "q(0, scene). q(N + 1, left(E)) :- q(N, E), N < 3. answer(O) :- obj(E, O), q(_, E).",
        "next(a, b). q(a, scene). q(M, left(E)) :- q(N, E), next(N, M). "
        "answer(O) :- q(_, E), obj(E, O).",
    ],
)
def test_the_term_may_come_from_any_rule(source):
    kb = loads(f"{OBJ} {source}")
    assert kb.query("answer(O)", limits=SMALL) == {"answer(0)": 1}


def test_the_term_may_come_from_a_query_or_a_table():
    assert loads(OBJ).query("obj(left(scene), O)") == {"obj(left(scene),0)": 1}
    text = f"{OBJ} facts question/1. answer(O) :- obj(E, O), question(E)."
    kb = loads(text, facts={"question": [(Term("left", ("scene",)),)]})
    assert kb.query("answer(O)", limits=SMALL) == {"answer(0)": 1}
    assert "obj(left(scene),0)" in str(kb.explain("answer(0)"))


@pytest.mark.parametrize(
    ("text", "query", "expected"),
    [
        ("nat(z). nat(s(N)) :- nat(N).", "nat(s(s(z)))", ["nat(s(s(z)))"]),
        ("n(z, 0). n(T, K + 1) :- T = s(U), n(U, K).", "n(s(s(z)), K)", ["n(s(s(z)),2)"]),
        ("e(z). e(s(N)) :- o(N). o(s(N)) :- e(N).", "o(s(s(s(z))))", ["o(s(s(s(z))))"]),
        (
            "f(a, b). m([], []). m([X | S], [Y | T]) :- f(X, Y), m(S, T).",
            "m([a], L)",
            ["m([a],[b])"],
        ),
        (
            "f(a, b). m([], []). m([X | S], [Y | T]) :- f(X, Y), m(S, T).",
            "m(L, [b])",
            ["m([a],[b])"],
        ),
        ("w([]). w(L) :- append(S, [a], L), w(S).", "w([a, a])", ["w([a,a])"]),
        ("v(1, 1). v(add(A, B), X + Y) :- v(A, X), v(B, Y).", "v(add(1, 1), V)", ["v(add(1,1),2)"]),
        ("c(z, 0). c(s(T, N + 1), N + 1) :- c(T, N).", "c(s(z, 1), N)", ["c(s(z,1),1)"]),
        # These end when they are grounded whole.
        ("e(a, b). p(b, []). p(X, [X | P]) :- e(X, Y), p(Y, P).", "p(a, P)", ["p(a,[a])"]),
        (
            "p([]). p([a | L]) :- p(L), length(L, N), N < 2. p(L) :- p([a | L]).",
            "p([a])",
            ["p([a])"],
        ),
    ],
)
def test_what_is_derived(text, query, expected):
    assert list(loads(text).query(query, limits=SMALL)) == expected


def test_a_recursion_that_is_given_no_term_is_still_refused():
    with pytest.raises(RulesError, match="too-large"):
        loads(OBJ).query("obj(E, 0)", limits=SMALL)


def random_term(dice, depth):
    if not depth:
        return "all"
    one, other = (random_term(dice, dice.randrange(depth)) for _ in range(2))
    unary = [f"{name}({one})" for name in ("red", "other", "near", "twice", "seen")]
    return dice.choice(
        [*unary, f"and({one},{other})", f"or({one},{other})", f"each([{one},{other}])"]
    )


@pytest.mark.parametrize("seed", range(8))
def test_an_interpreter_gives_problogs_probabilities(seed):
    dice = random.Random(seed)
    asked = " ".join(f"question({n}, {random_term(dice, 4)})." for n in range(4))
    text = f"{SETS} {asked} answer(N, O) :- question(N, E), set(E, O). query(answer(_, _))."
    # ProbLog runs a body in its order, so there the negation must come last.
    in_order = text.replace("\\+ red(O), set(E, O)", "set(E, O), \\+ red(O)")
    expected = {atom: p for atom, p in problog_probabilities(in_order).items() if p}
    assert loads(text).query(limits=SMALL) == pytest.approx(expected)


def test_check_and_why_not_follow_the_term(write, cli):
    text = f"{OBJ} question(left(scene)). answer(O) :- question(E), obj(E, O). query(answer(_))."
    assert cli("check", write(text))[0] == 0
    assert "obj(up,0)" in str(loads(text).why_not("obj(left(up), 0)", limits=SMALL))
