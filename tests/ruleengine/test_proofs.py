"""What a proof shows of negations and of numbers."""

import pytest

from ruleengine import loads

FACTS = "user(ann). age(ann, 2.5). banned(bo). owns(bo, car). size(9). "


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("user(U), \\+ banned(U)", ["user(ann)", "\\+ banned(ann)"]),
        ("\\+ banned(U), user(U)", ["\\+ banned(ann)", "user(ann)"]),
        (
            "user(U), \\+ banned(U), \\+ owns(U, _), age(U, _)",
            ["user(ann)", "\\+ banned(ann)", "\\+ owns(ann,_)", "age(ann,2.5)"],
        ),
        ("age(U, A), \\+ size(A + 1)", ["age(ann,2.5)", "\\+ size(3.5)"]),
        ("age(U, A), B is 2 * A, \\+ size(B)", ["age(ann,2.5)", "\\+ size(5)"]),
        ("age(U, A), \\+ (size(S), S < A)", ["age(ann,2.5)", "\\+ (size(S), S < 2.5)"]),
        (
            "user(U), \\+ (banned(U) ; owns(U, 'U'))",
            ["user(ann)", "\\+ (banned(ann) ; owns(ann, 'U'))"],
        ),
    ],
)
@pytest.mark.parametrize("chance", ["", "0.1::banned(ann). 0.1::size(5). "])
@pytest.mark.parametrize("head", ["allow(U)", "0.9::allow(U)"])
def test_each_negation_is_one_line_in_its_place(body, lines, chance, head):
    proof = loads(f"{FACTS}{chance}{head} :- {body}.").explain("allow(ann)")
    assert [child.atom for child in proof.children] == lines


def test_a_value_that_the_proof_has_lost_is_not_shown_as_any_value():
    proof = loads("size(1). gap :- N in 1..2, \\+ size(N).").explain("gap")
    assert str(proof.children[0]) == "\\+ size(N)  no proof, for some N"


def test_decimals_print_as_decimals(cli, write):
    rules = write("price('1/2', 1569.29). third(1 / 3). total(P, T) :- price(_, P), third(T).")
    out = cli("query", rules, "total(P, T)", "--explain")[1]
    assert out.count("total(1569.29,1/3)") == 2 and "price('1/2',1569.29)" in out


def test_why_not_follows_a_relation_that_is_named_by_a_variable():
    kb = loads('import "kinship". child(me, you). answer(R) :- kin(me, them, R).')
    assert "uncle(me,them)" in str(kb.why_not("answer(pibling)"))


def test_why_not_names_the_better_value():
    kb = loads(
        "road(home, a, 2). road(a, b, 1.5). road(home, b, 7). derived cost(any) -> min."
        "cost(home, 0). cost(Y, C + W) :- cost(X, C), road(X, Y, W)."
    )
    [reason] = kb.why_not("cost(b, 7)").children
    assert reason.atom == "only the least value holds"
    assert reason.children[0].atom == "cost(b,3.5)" and "road(a,b,1.5)" in str(reason)
