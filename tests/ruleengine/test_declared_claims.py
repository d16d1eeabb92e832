"""Keys, `derived`, `assert` and `assume` are read, and each claim breaks just where it should."""

import pytest

from ruleengine import RulesError, loads
from ruleengine._ground.grounder import ground
from ruleengine._ground.question import Goals, Question
from ruleengine._limits import Limits

ORDERS = """
facts order(key id, total: number).
facts line(key id, order: order, count: whole).
"""
ROWS = {"order": [("a", 5), ("b", 20), ("c", 10)], "line": [("x", "a", 2), ("y", "b", 0)]}


def violations(text):
    program = loads(ORDERS + text, facts=ROWS)._program
    found = {}
    for claim in program.claims:
        goals = Goals(program, extra_rules=claim.rules, extra_predicates=(claim.violated,))
        rows = ground(Question(goals), Limits()).tables.get(claim.violated, ())
        found[claim.kind.value] = sorted(rows)
    return found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("assert T < 15 :- order(O, T).", {"assert": [("b", 20)]}),
        ("assume line(_, O, _) :- O in order.", {"assume": [("c",)]}),
        ("assert \\+ line(L, _, 0).", {"assert": [("y",)]}),
        ("assert order(_, 7).", {"assert": [()]}),
        ("assert (T < 6 ; T > 15) :- order(_, T).", {"assert": [(10,)]}),
        ("assert N is count(L : line(L, O, _)), N > 0 :- order(O, _).", {"assert": [("c",)]}),
        (
            "derived size(order) -> {big, small}."
            "size(O, big) :- order(O, T), T >= 10. size(O, small) :- order(O, 10).",
            {"has-value": [("a",)], "one-value": [("c", "big", "small"), ("c", "small", "big")]},
        ),
        (
            "derived half(any) -> whole. half(O, T / 2) :- order(O, T).",
            {"has-value": [("a",)], "one-value": []},
        ),
        (
            "derived first(order) -> line | {none}. first(O, L) :- line(L, O, _). first(c, none).",
            {"has-value": [], "one-value": []},
        ),
        ("derived first(order) -> number?. first(O, N) :- line(_, O, N).", {"one-value": []}),
        ("derived has(order, line). has(O, L) :- line(L, O, _).", {}),
    ],
)
def test_a_claim_is_violated_by_just_these_values(text, expected):
    assert violations(text) == expected


def test_the_new_words_are_still_free_for_a_programs_own_use():
    kb = loads(
        """
        type whole = {all}. type min = {least}.
        facts t(key, derived: whole).
        derived low(whole) -> min.
        assert(a). assume(b). derived(c). key(d). assert.
        low(W, least) :- t(_, W), assert(a), assume(b), derived(c), key(d), assert.
        """,
        facts={"t": [(1, "all")]},
    )
    assert kb.query("low(W, M)") == {"low(all,least)": 1.0}


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("facts t(o: ordr).", "wrong-type", "did you mean `order`"),
        ("facts s(a, b). facts t(x: s).", "wrong-type", "has none"),
        ("facts s(key a, key b). derived p(s). p(1).", "wrong-type", "has 2"),
        ("facts s(key a: s).", "wrong-type", "itself"),
        ("facts s(key a: name?).", "wrong-type", "cannot be missing"),
        ("derived fee(order) -> number. fee(a).", "wrong-arity", "2 arguments, not 1"),
        ("derived fee(order) -> number. fees(a, 1).", "undefined-predicate", "`fees`"),
        ("derived p(order). derived p(line). p(a).", "duplicate-declaration", "`p`"),
        ("derived order(any, any).", "duplicate-declaration", "`order`"),
        ("assert X > 0.", "unbound-variable", "`X`"),
        ("assert ordr(a, _).", "undefined-predicate", "`order`"),
    ],
)
def test_a_faulty_declaration_is_one_error(text, code, words):
    with pytest.raises(RulesError) as caught:
        loads(ORDERS + text, facts=ROWS)
    [error] = caught.value.diagnostics
    assert error.code == code and words in error.message
