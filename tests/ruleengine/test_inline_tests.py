"""What a `test` block can state: rows in place of a table's, empty cells, inputs and sizes."""

import pytest

from ruleengine import check

RULES = """
facts txn(id, amount: number?) from "txn.csv".
facts rate(percent: number) from "rate.csv".
total(T) :- T is sum(A : txn(_, A)).
tax(T * P / 100) :- total(T), rate(P).
blank(I) :- txn(I, A), missing(A).
"""


@pytest.fixture
def errors(tmp_path):
    (tmp_path / "txn.csv").write_text("id,amount\n1,100\n2,20\n")
    (tmp_path / "rate.csv").write_text("percent\n10\n")

    def of(text):
        (tmp_path / "a.rules").write_text(text)
        return [(d.code, d.message) for d in check(tmp_path / "a.rules") if d.severity == "error"]

    return of


@pytest.mark.parametrize(
    "test",
    [
        "txn(8, 1). txn(9, 2). expect total(3). expect tax(0.3).",
        "expect total(120).",
        "rate(50). expect tax(60).",
        "no txn. expect total(0). expect \\+ txn(_, _).",
        "txn(I, 5) :- I in 1..3. expect total(15).",
        "txn(1, _). txn(2, _). txn(3, 4). expect blank(1), blank(2), \\+ blank(3), total(4).",
        "txn(1, _). txn(2, _). expect \\+ (txn(1, A), txn(2, A)).",
        "0.5::txn(1, 7). expect total(7) = 0.5.",
    ],
)
def test_a_test_sees_only_the_rows_that_it_states(errors, test):
    assert not errors(f'{RULES} test "t" {{ {test} }} test "after" {{ expect total(120). }}')


def test_a_test_that_counts_on_the_real_rows_too_fails(errors):
    [(code, message)] = errors(RULES + 'test "t" { txn(8, 1). expect total(121). }')
    assert code == "failed-test" and "total(1)" in message


@pytest.mark.parametrize(
    "text",
    [
        'given x -> number?. big :- x(X), X > 1. gap :- x(X), missing(X). test "t" { x(_). '
        "expect gap, \\+ big. }",
        'neural on(int). n(N) :- size(on, N). test "t" { on(0). size(on, 3). expect n(3). }',
        'neural on(int, int). n(N) :- size(on, 1, N). test "t" { size(on, 1, 2). expect n(2). }',
        'facts f/1. none :- \\+ f(_). test "t" { no f. expect none. }',
        'facts f/1. gap :- f(X), missing(X). test "t" { f(_). expect gap. }',
        '0.5::coin. test "t" { evidence(coin). expect coin. }',
        'no. no(a). test "t" { no(b). expect no, no(b). }',
    ],
)
def test_a_test_can_state_any_input(errors, text):
    assert not errors(text)


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (RULES + 'test "t" { no txns. }', "undefined-predicate", "did you mean `txn`"),
        (RULES + "no txn.", "syntax", "belongs to a test"),
        ('neural d -> 0..9. test "t" { d(_). }', "wrong-type", "can be missing"),
        ('neural on(int). test "t" { on(4). size(on, 2). }', "wrong-type", "its index 4"),
    ],
)
def test_a_faulty_statement_in_a_test_is_named(errors, text, code, words):
    [(found, message)] = errors(text)
    assert found == code and words in message
