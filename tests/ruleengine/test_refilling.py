"""`with_facts` gives what loading the same rows gives, without checking the rules each time."""

import gc
import random
import weakref

import pytest

from ruleengine import Error, RulesError, loads
from ruleengine._lower import refilling

RULES = """import "kinship". facts debt(who, amount). facts row(x, y, r). facts odds(k, p).
    owes(W, S) :- debt(W, _), S is sum(A : debt(W, A)).
    kin(X, Y, R) :- row(X, Y, R). P::wins(K) :- odds(K, P)."""
CELLS = {
    "debt": [["a", "b", None], [1, 1, 2.5, 2.5, "x", None]],
    "row": [["a", "b", None], ["c", "d"], ["parent", "parent", "parent", "mum"]],
    "odds": [["a", "b"], [0.5, 0.25, 1, 7]],
}


def outcome(make):
    try:
        return make().query("owes(W, S)", "child(X, Y)", "wins(K)")
    except RulesError as error:
        return error.diagnostics[0].code


@pytest.mark.parametrize("is_filled", [False, True])
def test_random_rows(is_filled):
    rng = random.Random(0)
    usual = {"debt": [("a", 5)], "row": [("a", "b", "parent")], "odds": [("z", 1)]}
    kb = loads(RULES, facts=usual if is_filled else None)
    seen = set()
    for _ in range(16):
        name = rng.choice(list(CELLS))
        rows = [tuple(map(rng.choice, CELLS[name])) for _ in range(2)]
        facts = usual | {name: usual[name] + rows}
        expected = outcome(lambda: loads(RULES, facts=facts))  # noqa: B023
        add = {name: rows} if is_filled else facts
        assert outcome(lambda: kb.with_facts(add=add)) == expected, add  # noqa: B023
        seen.add(expected if isinstance(expected, str) else "answers")
    assert seen >= {"answers", "wrong-type", "bad-probability"}


@pytest.mark.parametrize("facts", [{}, {"person": []}])
def test_the_rules_are_checked_once_and_keep_no_caller_s_rows(monkeypatch, facts):
    checks, check = [], refilling.check_program
    monkeypatch.setattr(refilling, "check_program", lambda *a: checks.append(1) or check(*a))
    kb = loads("facts person(key name, age). adult(N) :- person(N, A), A >= 18.", facts=facts)
    first = kb.with_facts(add={"person": [("secret", 30)]})
    assert first.holds("adult(secret)")
    rows = weakref.ref(first._program.tables["person"])
    for age in range(16, 20):
        other = kb.with_facts(add={"person": [("bo", age)]})
        assert list(other.query("adult(N)")) == ["adult(bo)"] * (age >= 18)
        assert not other.holds("adult(secret)")
    assert "person(bo,19)" in str(other.explain("adult(bo)"))
    assert checks == [1]
    with pytest.raises(RulesError, match="wrong-type") as raised:
        other.query("person(5, _)")
    assert "secret" not in str(raised.value)
    with pytest.raises(Error, match="the key `name bo`"):
        kb.with_facts(add={"person": [("bo", 1), ("bo", 2)]})
    del first
    gc.collect()
    assert rows() is None


def test_a_row_that_is_there_twice_is_still_refused_in_a_sum():
    kb = loads("facts t/2. s(S) :- S is sum(A : t(_, A)).", facts={"t": [("a", 1)]})
    assert kb.with_facts(add={"t": [("b", 1)]}).holds("s(2)")
    with pytest.raises(RulesError, match=r"bad-table.*`sum` would take"):
        kb.with_facts(add={"t": [("a", 1)]})
