"""An empty cell is no person and no event, and a test for one settles its alternative."""

import pytest

from ruleengine import RulesError, loads

FAMILY = [("a", "m", None), ("b", "m", "f"), ("m", None, None), (None, "m", None)]


@pytest.mark.parametrize("declared", ["", ": name?"])
def test_kinship_passes_over_an_unknown_parent(declared):
    rules = f"""import "kinship". facts p(name, mother{declared}, father{declared}).
        mother(X, M) :- p(X, M, _). father(X, F) :- p(X, _, F)."""
    kb = loads(rules, facts={"p": FAMILY})
    known = loads('import "kinship". mother(a, m). mother(b, m). father(b, f).')
    for atom in ("kin(X, Y, R)", "gendered(X, Y, R)", "possible(X, Y, R)", "contradiction"):
        assert kb.query(atom) == known.query(atom)
    assert "contradiction" in str(kb.why_not("contradiction"))


@pytest.mark.parametrize(
    ("name", "stated", "asked", "more"),
    [
        ("kinship", "grandparent", "kin", ()),
        ("kinship", "kin", "related", ("sibling",)),
        ("temporal", "before", "time", ()),
        ("temporal/allen", "allen", "allen", ("meets",)),
    ],
)
def test_a_table_of_relations_may_have_gaps(name, stated, asked, more):
    rows = [(*pair, *more) for pair in [("a", "b"), ("a", None), (None, "b"), ("b", None)]]
    rules = f'import "{name}". facts {stated}/{len(rows[0])}.'
    kb, known = (loads(rules, facts={stated: own}) for own in (rows, rows[:1]))
    for atom in (f"{asked}(X, Y, R)", "possible(X, Y, R)", "contradiction"):
        assert kb.query(atom) == known.query(atom)


@pytest.mark.parametrize("test", ["missing(V) ; V > 9", "V + 1 > 10 ; missing(V)"])
def test_an_alternative_beside_missing_needs_no_value(test):
    rows = [("x", None), ("y", 5), ("z", 10)]
    kb = loads(f"facts a/2. p(K) :- a(K, V), ({test}).", facts={"a": rows})
    assert list(kb.query("p(K)")) == ["p(x)", "p(z)"]
    assert "p(y)" in str(kb.why_not("p(y)"))


def test_the_floor_of_a_time_is_its_day_and_concat_keeps_decimals():
    rules = """t(2024-03-15T10:00). p(floor(T)) :- t(T), floor(T) = 2024-03-15, floor(T) < T.
        p(X) :- X is concat(a, 2.50)."""
    assert list(loads(rules).query("p(X)")) == ["p('a2.5')", "p(2024-03-15)"]


def test_the_facts_of_a_sample_may_have_gaps():
    rules = """import "kinship/certain". facts row/2. output answer/2.
        father(X, Y) :- row(X, Y). answer(X, Y) :- spouse(X, Y). mother(a, m)."""
    with_gap, filled = loads(rules).answers(row=[[("a", None)], [("a", "f")]])
    assert not any(with_gap.values())
    assert filled[("m", "f")] == 1


@pytest.mark.parametrize("guard", ["B = 0", "B =:= 0", "B =< 0", "B < 0.5"])
def test_an_alternative_that_takes_a_zero_spares_the_others_from_dividing_by_it(guard):
    rows = {"t": [("zero", 5, 0), ("high", 20, 2), ("low", 4, 2)]}
    text = "facts t/3. r(N) :- t(N, A, B), ({} ; A / B > 9)."
    assert set(loads(text.format(guard), facts=rows).query("r(N)")) == {
        "r(zero)",
        "r(high)",
    }
    with pytest.raises(RulesError, match="divides by 0"):
        loads(text.format("B = 1"), facts=rows).query("r(N)")
