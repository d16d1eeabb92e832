"""Keys, `derived`, `assert` and `assume` are read, and each claim breaks just where it should."""

import pytest

from ruleengine import RulesError, check, loads
from ruleengine._ground.grounder import ground
from ruleengine._ground.question import Goals, Question
from ruleengine._interop.pictures import dependency_graph
from ruleengine._limits import Limits
from ruleengine._lsp.analysis import Analysis
from ruleengine._source import Source
from ruleengine._syntax.formatter import formatted
from ruleengine._syntax.highlight import RulesLexer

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
        ("derived p/1. p(1).", "syntax", "its types alone"),
        ("assert X > 0.", "unbound-variable", "`X`"),
        ("assert ordr(a, _).", "undefined-predicate", "`order`"),
    ],
)
def test_a_faulty_declaration_is_one_error(text, code, words):
    with pytest.raises(RulesError) as caught:
        loads(ORDERS + text, facts=ROWS)
    [error] = caught.value.diagnostics
    assert error.code == code and words in error.message


TIDY = """facts order(key id: whole, total: number?).
facts line(key 'line no', order: order).
derived fee(order, any) -> number | {none}?.
derived cost(any) -> min.
fee(O, a, 1) :- O in order.
cost(a, 1).
assert (F > -1 ; F = none) :- fee(_, _, F).
assume \\+ order(_, 0).
test "t" {
    no line.
    order(1, _).
}
"""


def test_fmt_spaces_the_new_forms():
    cramped = TIDY.replace(", ", ",").replace(" -> ", "->").replace(": ", " : ")
    assert formatted(Source("", cramped.replace("key ", "key   "))) == TIDY


def test_the_new_words_are_highlighted_only_where_they_are_keywords():
    def keywords(text):
        return {word for kind, word in RulesLexer().get_tokens(text) if "Keyword" in str(kind)}

    assert keywords(TIDY) >= {"key", "whole", "derived", "min", "assert", "assume", "no"}
    assert not keywords("assert(key). derived(no) :- assume, key in t, X is min(1, 2).")


def test_the_editor_finds_a_table_wherever_it_is_a_type():
    analysis = Analysis(Source("a.rules", TIDY), {})
    lines = {
        name: [each.span.line for each in analysis.of(analysis.at(TIDY.index(f"{name}(")).symbol)]
        for name in ("order", "line", "fee")
    }
    assert lines == {"order": [1, 2, 3, 5, 8, 11], "line": [2, 10], "fee": [3, 5, 7]}
    assert "derived fee(" in analysis.description(analysis.at(TIDY.index("fee(O")).symbol)


def test_the_graph_shows_claims_and_references():
    graph = dependency_graph(loads(TIDY)._program)
    assert '"fee/3" -> "assert (F > -1 ; F = none) :- fee(_, _, F).";' in graph
    assert '"line/2" -> "order/2" [style=dotted' in graph


def test_a_lone_variable_is_reported_only_in_a_claims_condition(write):
    text = "p(1, 2). assert \\+ p(X, 3). assert B > 0 :- p(A, B). assert p(Itme, _) :- p(Item, _)."
    [warning] = [each for each in check(write(text)) if each.code == "singleton-variable"]
    assert "`Itme`" in warning.message
