"""Values by keyword, `holds`, and the rows of atoms that are false."""

from datetime import date
from fractions import Fraction

import pytest

from ruleengine import Error, RulesError, Term, load, loads
from ruleengine._ground.plan import Plan
from ruleengine._syntax import parser

NAMES = ["ann", "Bob", "O'Neil", "_", "X), can(_, _", "a\\b", "", "12", "true"]
ACCESS = """
facts role(user: name, role: name).
may(admin, pay). may(admin, view). may(guest, view).
can(U, A) :- role(U, R), may(R, A).
"""


def access():
    return loads(ACCESS, facts={"role": [("root", "admin"), *((n, "guest") for n in NAMES if n)]})


@pytest.mark.parametrize("name", NAMES)
def test_a_value_is_never_read_as_rules(name):
    kb = access()
    expected = [(name, "view", 1.0)] if name else []
    assert kb.rows("can(User, Action)", User=name) == expected
    assert kb.holds("can(User, view)", User=name) is bool(name)
    assert kb.holds("can(User, pay)", User=name) is False
    assert list(kb.query("can(User, pay)", User=name).values()) == [0]
    assert "may(guest,pay)" in str(kb.why_not("can(User, pay)", User=name)) or not name
    assert not name or "may(guest,view)" in str(kb.explain("can(User, _)", User=name))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (3, "3"),
        (2.5, "2.5"),
        (Fraction(1, 3), "1/3"),
        (date(2024, 2, 29), "2024-02-29"),
        (True, "true"),
        ("e\u0301", "'\u00e9'"),
        ([1, "a"], "[1, a]"),
        (Term("pair", ("A", 1)), "pair('A', 1)"),
    ],
)
def test_a_value_gives_what_it_gives_when_written_in(value, text):
    kb = loads(f"0.3::p({text}, a). p(other, b). q(f({text})).")
    for atom in ["p(V, W)", "p(V, a)", "p(V, b)", "q(f(V))"]:
        assert kb.query(atom, V=value) == kb.query(atom.replace("V", text))


def test_a_value_reaches_arithmetic_built_ins_and_rules_that_need_it():
    kb = loads("double(N, M) :- M is 2 * N. n(3).")
    assert kb.rows("double(N, M)", N=21) == [(21, 42, 1.0)]
    assert kb.holds("n(N + 1)", N=2) and not kb.holds("n(N + 1)", N=3)
    assert [row.X for row in kb.rows("between(1, N, X)", N=3)] == [1, 2, 3]
    assert kb.query("n(A)", "double(B, 4)", A=3, B=2) == {"n(3)": 1, "double(2,4)": 1}


def test_a_new_value_is_neither_parsed_nor_planned(monkeypatch):
    kb = access()
    assert kb.holds("can(User, pay)", User="root")
    monkeypatch.setattr(Plan, "__init__", None)
    monkeypatch.setattr(parser, "parse", None)
    monkeypatch.setattr("ruleengine._lower.checker.parse", None)
    assert not kb.holds("can(User, pay)", User="ann")


@pytest.mark.parametrize("inference", ["exact", "sample", "fuzzy", "proofs"])
@pytest.mark.parametrize("atom", ["can(bo, pay)", "can(bo, _)", "odd", "can(ann, X)"])
def test_a_false_atom_has_no_row(atom, inference):
    kb = loads("can(cy, pay). 0.5::a. odd :- a, \\+ a. can(ann, view) :- odd.")
    if inference != "proofs" or "bo" in atom:
        assert kb.rows(atom, inference=inference) == []


def test_holds_follows_the_evidence_and_refuses_chance():
    kb = loads("0.5::a. 0.5::b. 0.5::c. either :- c ; \\+ c. evidence(a). never a, b.")
    assert [kb.holds(atom) for atom in ("a", "b", "either")] == [True, False, True]
    with pytest.raises(Error, match="`c` is left to chance"):
        kb.holds("c")
    assert loads("0.5::p(1); 0.5::p(2).").holds("p(_)")
    with pytest.raises(RulesError, match="no world satisfies"):
        loads("0.5::a. b. evidence(a). never a.").holds("b")


def test_mistakes_are_named():
    kb = access()
    with pytest.raises(Error, match="`holds` needs a value for `User`"):
        kb.holds("can(User, pay)")
    with pytest.raises(Error, match="no variable `user`; did you mean `User`"):
        kb.rows("can(User, pay)", user="ann")
    with pytest.raises(Error, match="for `User`, got None"):
        kb.holds("can(User, pay)", User=None)
    with pytest.raises(RulesError, match="wrong-type"):
        kb.holds("can(User, view)", User=12)


def test_a_problog_file_takes_values(write):
    pytest.importorskip("problog")
    kb = load(write("0.5::can('Bob', pay). can(ann, view).", "main.pl"))
    assert kb.rows("can(User, Action)", User="Bob") == [("Bob", "pay", 0.5)]


def test_the_command_line_takes_values(cli, write):
    rules = write("p('O\\'Neil', 1). p('Bob', 2.5). p('555-1234', 3). p('7', 4).")

    def found(value):
        return cli("query", rules, "p(N, X)", "--value", value, "--format", "csv")[1].split()[1:]

    assert found("N=O'Neil") == ["O'Neil,1,1"] and found("X=2.5") == ["Bob,2.5,1"]
    assert found("N=555-1234") == ["555-1234,3,1"] and found("N='7'") == ["7,4,1"]
    assert found("N=Zoe") == []
    assert "no fact matches" in cli("query", rules, "p(N, X)", "--value", "N=Zoe", "--explain")[1]


@pytest.mark.parametrize(
    "atoms",
    [
        ["t(A, B, C)"],
        ["t(_, B, C)"],
        ["t(A, _, A)"],
        ["t(_, _, _)"],
        ["t(A, 'a,b', C)", "t(A, B, C)", "t(none, B, C)"],
    ],
)
def test_many_certain_answers_are_given_as_few_are(atoms, cli, write, monkeypatch):
    odd = "{'a,b', 'Bob', '=1', '\\n', 2.5, -3, 1/3, 2024-02-29, true, f(x), [1, 2]}"
    rules = write(f"t(A, B, C) :- A in 1..20, B in {odd}, C in 1..20, (A + C) mod 3 > 0.")

    def everything():
        kb, forms = load(rules), ("text", "json", "csv")
        shown = [cli("query", rules, *atoms, "--format", form) for form in forms]
        return shown, list(kb.query(*atoms).items()), list(map(kb.rows, atoms))

    monkeypatch.setattr("ruleengine._ground.finish._FEW_ANSWERS", 0)
    by_columns = everything()
    monkeypatch.setattr("ruleengine._ground.finish._FEW_ANSWERS", 10**6)
    assert by_columns == everything() and by_columns[1]


@pytest.mark.parametrize("text", ["9000", "", "NaN", "2024-04-01"])
@pytest.mark.parametrize(
    "test", ["A > 1000", "2 * A > 1000", "A < 2024-05-01", "between(1, A, 5)", "B is A, B > 1"]
)
def test_text_is_refused_where_a_number_or_a_date_is_needed(test, text):
    kb = loads(f"risky(A) :- {test}. allowed(A) :- \\+ risky(A).")
    with pytest.raises(RulesError, match="is used as a number or a date, but it is text"):
        kb.holds("allowed(A)", A=text)


def test_a_name_that_the_rules_know_may_stand_among_numbers():
    rules = "facts age(who, years: 0..120 | {unknown}). old(A) :- A > 65. cap(none). cap(70)."
    kb = loads(rules, facts={"age": [("ann", "unknown")]})
    assert not kb.holds("old(A)", A="unknown") and not kb.holds("old(A)", A="none")
    [row] = loads("before(A) :- A < m.").rows("before(A)", A="b")
    assert type(row.A) is str
