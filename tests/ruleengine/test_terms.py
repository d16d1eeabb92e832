"""Lists, compound terms, demand and Python functions."""

import pickle
import random
import re
from dataclasses import replace
from fractions import Fraction
from itertools import permutations

import numpy as np
import pytest
from problog_oracle import problog_probabilities
from programs import RandomProgram, text_of

import ruleengine
from ruleengine import Limits, RulesError, Term, loads
from ruleengine._ground.grounder import ground
from ruleengine._ground.question import Question
from ruleengine._queries.results import results
from ruleengine._values import from_json, show, show_atom, sort_key, to_json

FIB = "fib(0, 0). fib(1, 1). fib(N, A + B) :- N > 1, fib(N - 1, A), fib(N - 2, B)."
LISTS = """
app([], L, L).
app([H | T], L, [H | R]) :- app(T, L, R).
pick(X, [X | T], T).
pick(X, [H | T], [H | R]) :- pick(X, T, R).
perm([], []).
perm(L, [H | T]) :- pick(H, L, R), perm(R, T).
"""


@pytest.mark.parametrize(
    ("text", "query", "expected"),
    [
        (FIB, "fib(90, X)", ["fib(90,2880067194370816120)"]),
        (LISTS, "app([1], [a], X)", ["app([1],[a],[1,a])"]),
        (LISTS, "app(X, Y, [1])", ["app([],[1],[1])", "app([1],[],[1])"]),
        (LISTS, "perm([1,2,3], X)", [f"perm([1,2,3],{show(p)})" for p in permutations((1, 2, 3))]),
        ("p(X) :- X in [b, 1, b, [a]].", "p(X)", ["p(1)", "p(b)", "p([a])"]),
        ("p(B) :- e(a, B) in [e(a, 1), e(b, 2), f(a, 3), 4].", "p(X)", ["p(1)"]),
        ("l([a, b]). l(c). p(N) :- l(L), length(L, N).", "p(X)", ["p(2)"]),
        ("p(L) :- append([1], [2 | [3]], L).", "p(X)", ["p([1,2,3])"]),
        ("p(A) :- append(A, [_], [1, 2, 3]).", "p(X)", ["p([1,2])"]),
        ("t(pair(1, 1)). t(pair(1, 2)). t([2, 2]). p(X) :- t(pair(X, X)).", "p(X)", ["p(1)"]),
        ("n(1). n(2). t([2, a]). p(X) :- t([X + 1, _]), n(X).", "p(X)", ["p(1)"]),
        ("t([1]). t(2). t(f(3)). p(X + 1) :- t(X).", "p(X)", ["p(3)"]),
        ("t([1]). t(2). p(S) :- S is sum(X : t(X)).", "p(X)", ["p(2)"]),
        ("length(road, 5). p(N) :- length(road, N).", "p(X)", ["p(5)"]),
        ("big(X) :- X > 3. n(2). n(5). p(X) :- \\+ big(X), n(X).", "p(X)", ["p(2)"]),
        ("n(1). n(2). n(3). p(3). p(X) :- Y is X + 1, p(Y), n(X).", "p(1)", ["p(1)"]),
        ("p(max(1, 2)). p(top(1, 2)).", "p(X)", ["p(2)", "p(top(1,2))"]),
    ],
)
def test_what_is_derived(text, query, expected):
    assert list(loads(text).query(query)) == expected


def test_probabilities_on_demand_are_problogs():
    text = """
    0.6::coin(X).
    0.3::e(a, b). 0.5::e(b, c). 0.4::e(a, c). 0.9::e(c, a).
    has(X, [X | _]). has(X, [_ | T]) :- has(X, T).
    walk(X, X, Seen, [X]).
    walk(X, Z, Seen, [X | P]) :- e(X, Y), \\+ has(Y, Seen), walk(Y, Z, [Y | Seen], P).
    all([]). all([H | T]) :- coin(H), all(T).
    lucky(P) :- walk(a, c, [a], P), all(P).
    some :- lucky(_).
    query(lucky(_)). query(some). query(all([a, a, b])).
    """
    assert loads(text).query() == pytest.approx(problog_probabilities(text))


def test_an_instance_found_in_two_modes_counts_once():
    kb = loads(f"{LISTS} 0.5::ok. q(L) :- app([1], [2], L), app(_, [2], L), ok.")
    assert kb.query("q(X)", inference="proofs") == pytest.approx({"q([1,2])": 0.5})


@pytest.mark.parametrize("seed", range(300, 400))
def test_demand_changes_no_answer(seed):
    program = RandomProgram(seed, aggregates=seed % 2)
    if (expected := program.probabilities()) is None:
        return
    kb, dice = loads(program.text), random.Random(seed)
    for name, args in dice.sample(program.atoms[12:], 4):
        goals = kb._goals([text_of((name, [dice.choice([a, a, "_"]) for a in args]))])
        found = []
        for question in (Question(goals), Question(replace(goals, on_demand=False))):
            logs = results(question, ground(question, Limits()), Limits())
            found.append({r.atom: np.exp(r.log_probability) for r in logs})
        assert found[0] == pytest.approx(found[1])
        assert found[0] == pytest.approx({atom: expected[atom] for atom in found[0]})


def test_a_query_grounds_only_what_it_reaches():
    text = """facts e/3. P::edge(X, Y) :- e(X, Y, P).
    path(X, Y) :- edge(X, Y). path(X, Z) :- edge(X, Y), path(Y, Z).
    end(X) :- e(_, X, _), \\+ path(X, _).
    q(X, N) :- e(X, _, _), N is count(Y : path(X, Y), end(Y))."""
    kb = loads(text, facts={"e": [(n, n + 1, 0.5) for n in range(5000)]})
    found = kb.query("q(4998, N)", limits=Limits(atoms=200))
    assert found == pytest.approx({"q(4998,0)": 0.5, "q(4998,1)": 0.5})
    proof = str(kb.explain("path(4998, 5000)"))
    assert "#" not in proof and "e(4999,5000,0.5)  p=1  <facts e>:5000" in proof


def test_a_long_chain_of_calls_needs_no_deep_stack():
    text = "p0(1). p0(2).\n" + "".join(f"p{n + 1}(X) :- p{n}(X).\n" for n in range(2000))
    assert loads(text).query("p2000(1)") == {"p2000(1)": 1}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{FIB}\nq(N) :- fib(_, N).", "the call `fib(_, N)` gives it none"),
        ("same(X, X).\noutput same/2.", "nothing gives `X`"),
        ("same(X, X). two(X, Y) :- same(X, Y).\nquery(two(_, _)).", "the call `same(X, Y)`"),
    ],
)
def test_a_call_that_leaves_a_variable_open_is_named(text, words):
    with pytest.raises(RulesError, match="unbound-variable") as caught:
        loads(text)
    assert words in str(caught.value)
    with pytest.raises(RulesError, match="unbound-variable"):
        loads(FIB).query("fib(N, 5)")


@pytest.mark.parametrize("grown", ["s(X)", "[a | X]", "[X]", "f(X, X)"])
def test_a_term_that_grows_without_end_names_its_rule(grown):
    with pytest.raises(RulesError, match="too-large") as caught:
        loads(f"n([]).\nn({grown}) :- n(X).").query("n(X)")
    assert caught.value.diagnostics[0].line == 2


def random_value(dice, depth=2):
    names = ["a", "not", "is", "in", "", "A b", "it's", "\\", "[]", "é", "_", "never", "1"]
    kind = dice.randrange(5 if depth else 3)
    parts = tuple(random_value(dice, depth - 1) for _ in range(dice.randint(1, 3) * (kind > 2)))
    simple = [dice.randint(-9, 9), Fraction(dice.choice([-1, 1]), 3), dice.choice(names)]
    return [*simple, parts[1:], parts and Term(dice.choice(names), parts)][kind]


def test_whatever_is_printed_or_stored_reads_back():
    dice = random.Random(0)
    values = sorted({random_value(dice) for _ in range(300)}, key=sort_key)
    assert from_json(to_json(values)) == tuple(values)
    for name in ("p", "not", "A b"):
        kb = loads(f"facts '{name}'/1.", facts={name: [(value,) for value in values]})
        printed = list(kb.query(f"'{name}'(X)"))
        assert printed == [show_atom(name, [value]) for value in values]
        assert kb.query(*printed) == dict.fromkeys(printed, 1)


def test_a_function_is_called_once_for_each_argument_that_the_body_allows():
    calls = []

    def half(number):
        calls.append(number)
        return None if number == 3 else Term("is", [number / 2, [np.int64(1)], True])

    text = (
        "function half/1. n(1). n(2). n(3). n(0). ok(1). ok(3). p(Y) :- n(X), Y is half(X), ok(X)."
    )
    kb = loads(text, functions={"half": half})
    assert kb.query("p(Y)") == kb.query("p(Y)") == {"p(is(1/2,[1],true))": 1}
    assert sorted(calls) == [1, 3]


def test_a_function_is_usable_in_any_expression():
    text = "function f/1. function g/1. n(1). p(f(X) + 1, [f(2)], Y) :- n(X), f(X) < 1, Y in g(X)."
    kb = loads(text, functions={"f": lambda n: n / 10, "g": lambda n: ["a"]})
    assert list(kb.query("p(A, B, C)")) == ["p(11/10,[1/5],a)"]


@pytest.mark.parametrize(
    ("functions", "words", "cause"),
    [
        ({"f": lambda n: 1 / n}, "`f(0)` raised ZeroDivisionError", ZeroDivisionError),
        ({"f": lambda n: {}}, "`f(0)` returned {}", type(None)),
        ({"f": lambda n: float("nan")}, "returned nan", type(None)),
        ({}, "was not given", type(None)),
    ],
)
def test_a_failing_function_names_the_rule_and_the_arguments(functions, words, cause):
    with pytest.raises(ruleengine.Error, match=f"<string>:2: .*{re.escape(words)}") as caught:
        loads("function f/1. n(0).\np(f(X)) :- n(X).", functions=functions).query("p(X)")
    assert type(caught.value.__cause__) is cause


def test_the_commands_take_functions(cli, write):
    write("def twice(n):\n    return 2 * n", "helpers.py")
    path = write('function twice/1.\np(twice(2)).\ntest "t" {\n    expect p(5).\n}\n')
    status, out, _ = cli("check", path, "--strict")
    assert status == 0 and "add --functions" in out
    assert "the rules give p(4)" in cli("check", path, "--functions", "helpers.py")[1]
    assert cli("query", path, "p(X)", "--functions", "helpers.py")[1] == "p(4): 1\n"
    assert "cannot import nothing" in cli("query", path, "p(X)", "--functions", "nothing")[2]
    kb = pickle.loads(pickle.dumps(ruleengine.load(path, functions={"twice": str})))
    assert kb.query("p(X)") == {"p('2')": 1}


def test_the_new_forms_are_formatted_and_exported(cli, write):
    write("a,b\n", "e.csv")
    messy = 'facts e / 2 from"e.csv".\nfunction f / 1.\n0.5::p( [ X|[ Y ] ] ,t(X,- 1) ):-e(X,Y).\n'
    path = write(messy)
    assert cli("fmt", path)[0] == 0
    tidy = 'facts e/2 from "e.csv".\nfunction f/1.\n0.5::p([X | [Y]], t(X, -1)) :- e(X, Y).\n'
    assert ruleengine.load(path)._program.parsed.main.text == tidy
    exported = cli("export", path, "p(_, _)", "--to", "problog")[1]
    assert problog_probabilities(exported) == {"p([a,b],t(a,-1))": 0.5}
