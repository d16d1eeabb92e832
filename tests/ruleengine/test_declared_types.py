"""Declared types catch a misspelt constant and a misplaced argument, also through helpers."""

import pytest

from ruleengine import RulesError, loads

USERS = """
type standing = {active, banned}.
facts user(name, status: standing, level: 1..3).
status(U, S) :- user(U, S, _).
same(U, S) :- status(U, S).
"""
CARS = """
type colour = {red, blue}.
facts person(key id, age: number).
facts car(key id, colour: colour).
facts owner(person: person, car: car).
owns(P, C) :- owner(P, C).
"""


@pytest.mark.parametrize(
    "rule",
    [
        "ok(U) :- user(U, S, _), S \\= baned.",
        "ok(U) :- user(U, S, _), baned \\== S.",
        "ok(U) :- user(U, _, _), \\+ user(U, baned, _).",
        "ok(U) :- same(U, S), S \\= baned.",
        "ok(U) :- same(U, S), T = S, \\+ T = baned.",
        "ok(U) :- user(U, _, _), \\+ same(U, baned).",
        "ok(U) :- same(U, S), \\+ S in {active, baned}.",
        "ok(U) :- same(U, S), S in [baned].",
        "ok(U) :- (same(U, active) ; same(U, baned)).",
        "ok(S) :- S in standing, S \\= baned.",
        "n(N) :- N is count(U : same(U, baned)).",
        "s(U, S) :- same(U, S). s(bo, guest). ok(U) :- s(U, S), S \\= baned.",
        "r(U, S) :- same(U, S). r(U, S) :- r(V, S), user(U, _, _), V < U. ok :- r(_, baned).",
        "ok(U) :- same(U, S), Bad = baned, S \\= Bad.",
        "bad(baned). ok(U) :- same(U, S), \\+ bad(S).",
        "bad(S) :- S in {baned}. worse(S) :- bad(S). ok(U) :- same(U, S), \\+ worse(S).",
        "never same(_, baned).",
        "query(same(ann, baned)).",
        "assert \\+ same(_, baned).",
        "derived fine(standing) -> number. fine(active, 0). fine(baned, 5).",
        "derived bad(standing). bad(S) :- S in {baned}.",
        "derived last(any) -> standing. last(U, baned) :- user(U, _, 3).",
        'test "t" { user(ann, baned, 1). }',
        'test "t" { expect \\+ user(_, baned, _). }',
        "neural seen -> standing. now(S) :- seen(S). ok :- now(S), S \\= baned.",
        "derived s(standing, whole)."
        + "".join(f"s(active, {n})." for n in range(200))
        + "s(baned, 1).",
    ],
    ids=lambda rule: rule[:60],
)
def test_a_misspelt_constant_is_an_error_with_the_near_name(rule):
    with pytest.raises(RulesError) as caught:
        loads(USERS + rule)
    [error] = caught.value.diagnostics
    assert error.code == "wrong-type" and "did you mean `banned`?" in error.message
    assert error._span.text == "baned"


def test_a_table_with_rows_and_a_query_are_checked_too():
    rows = {"user": [("ann", "active", 1)]}
    with pytest.raises(RulesError, match="did you mean `banned`"):
        loads(USERS + 'test "t" { user(bo, baned, 1). }', facts=rows)
    kb = loads(USERS, facts=rows)
    with pytest.raises(RulesError, match="did you mean `banned`"):
        kb.query("user(ann, baned, 1)")
    assert kb.query("same(ann, guest)") == {"same(ann,guest)": 0.0}


@pytest.mark.parametrize(
    "text",
    [
        USERS + "top(U) :- user(U, _, L), L = 4.",
        USERS + "derived n(any) -> whole. n(U, 2.5) :- user(U, _, _).",
        USERS + "derived n(any) -> number. n(U, S) :- same(U, S).",
        USERS + "derived n(any) -> standing. n(U, L + 1) :- user(U, _, L).",
        USERS + "derived n(any) -> date. n(U, L + 1) :- user(U, _, L).",
        CARS + 'test "t" { person(ann, old). }',
        CARS + "free(P, C) :- person(P, _), car(C, _), \\+ owner(C, P).",
        CARS + "free(P, C) :- person(P, _), car(C, _), \\+ owns(C, P).",
        CARS + "walks(P) :- person(P, _), \\+ owns(_, P).",
        CARS + "two(P) :- owns(P, C), owns(P, _D), P \\= C.",
        CARS + "derived drives(person, car). drives(C, P) :- owns(P, C).",
        CARS + "derived paint(car) -> colour. paint(K, C) :- car(C, K).",
        CARS + "derived age(person) -> number. age(A, P) :- person(P, A).",
    ],
    ids=lambda text: text.splitlines()[-1],
)
def test_a_value_of_another_type_is_an_error(text):
    with pytest.raises(RulesError) as caught:
        loads(text)
    assert {error.code for error in caught.value.diagnostics} == {"wrong-type"}


@pytest.mark.parametrize(
    "text",
    [
        USERS + "s(U, S) :- same(U, S). s(bo, guest). ok(U) :- s(U, S), S \\= guest.",
        USERS + "facts note(name, word). s(U, S) :- same(U, S) ; note(U, S). ok :- s(_, guest).",
        USERS + "derived good(any, {active}). good(U, S) :- same(U, S), S \\= banned.",
        USERS + "facts old(s: {active}). ok(U) :- same(U, S), old(S), S \\= banned.",
        USERS + "s(U, lower(S)) :- same(U, S). ok :- s(_, guest).",
        USERS + "derived n(any) -> number | {none}. n(a, none). n(b, 2). ok :- n(_, none).",
        "relations kin = {child, parent}. neural hop -> {child}. kin(a, b, R) :- hop(R).",
        USERS + "fee(active, 1). fee(guest, 2). ok(F) :- same(_, S), fee(S, F).",
        "neural e({a}, {b}). p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z).",
        "neural d -> 0..2. neural e -> 5..6. ok :- d(D), e(E), D \\= E.",
        "neural d -> 0..2. ok :- d(D), D \\= 5.",
        CARS + "facts stolen(key id). ok(P) :- owns(P, C), \\+ stolen(C).",
        CARS + "facts racer(key id: car). derived f(racer). f(C) :- owns(_, C), racer(C).",
        CARS + "facts profile(key id, mentor: person). ok(M) :- owns(P, _), profile(P, M).",
        CARS + "neural seen -> {ann, bo}. ok(C) :- seen(P), owns(P, C).",
        CARS + "derived thing(person | car). thing(X) :- owns(X, _) ; owns(_, X).",
        CARS + "ok :- owns(ann, beetle).",
    ],
    ids=lambda text: text.splitlines()[-1],
)
def test_a_right_program_loads(text):
    assert loads(text)._program.rules
