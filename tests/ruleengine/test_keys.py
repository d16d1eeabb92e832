"""Rows are held to their keys, references and sums, and codes keep their spelling."""

import pickle
import random

import pandas as pd
import pytest

from ruleengine import Error, RulesError, loads

SHOP = "facts order(key id, total). facts item(key id, order: order, count: whole). "


@pytest.fixture(params=[3, 400], ids=["few", "many"])
def size(request):
    return request.param


@pytest.fixture(params=["file", "frame", "tuples"])
def shop(request, write, size):
    """Loads some right rows, and then the given ones. Also returns the first of their lines."""

    def source(name, columns, rows):
        frame = pd.DataFrame(rows, columns=columns, dtype=object)
        if request.param == "file":
            return write(frame.to_csv(index=False), f"{name}.csv")
        return frame if request.param == "frame" else rows

    def load(orders=(), items=()):
        orders = [*((n, 5) for n in range(size)), *orders]
        items = [*((f"i{n}", n, 1) for n in range(size)), *items]
        facts = {
            "order": source("order", ["id", "total"], orders),
            "item": source("item", ["id", "order", "count"], items),
        }
        return loads(SHOP, facts=facts)

    return load, size + 1 + (request.param != "tuples")


BROKEN = [
    ({"orders": [(1, 6)]}, "the key `id 1` is already at"),
    ({"orders": [(1, 5)]}, "the key `id 1` is already at"),
    ({"orders": [(None, 5)]}, "the column `id` is a key, so it cannot be empty"),
    ({"items": [("i1", 0, 1)]}, "the key `id i1` is already at"),
    ({"items": [("x", 999, 1)]}, "`999` in the column `order` is no key of `order`"),
    ({"items": [("x", 1, 1.5)]}, "expected a whole number in the column `count`, got `1.5`"),
]


@pytest.mark.parametrize(("rows", "words"), BROKEN)
def test_a_row_that_breaks_its_declaration_is_refused_with_its_line(shop, rows, words):
    load, line = shop
    with pytest.raises(RulesError, match=f"bad-table.*:{line}: {words}"):
        load(**rows)
    kb = pickle.loads(pickle.dumps(load()))
    with pytest.raises(Error, match=f"<added .*>:1: {words}"):
        kb.with_facts(add={name[:-1]: own for name, own in rows.items()})


def test_a_change_may_keep_the_references_whole(shop):
    kb = shop[0](items=[("open", None, 2.0)])
    with pytest.raises(Error, match="`1` in the column `order` is no key of `order`"):
        kb.with_facts(remove={"order": [(1, 5)]})
    other = kb.with_facts(
        remove={"order": [(1, 5), (2, 5)], "item": [("i2", 2, 1)]},
        add={"order": [(1, 9), (999, 1)], "item": [("x", 999, 1)]},
    )
    assert list(other.query("order(1, _)", "item(x, _, _)")) == ["order(1,9)", "item(x,999,1)"]


def test_several_columns_make_one_key():
    rules = "facts price(key shop, key item, amount)."
    rows = [("a", "x", 1), ("a", "y", 1), ("b", "x", 1)]
    assert len(loads(rules, facts={"price": rows}).rows("price(S, I, A)")) == 3
    with pytest.raises(RulesError, match=r":4: the key `shop a, item y` is already at .*:2"):
        loads(rules, facts={"price": [*rows, ("a", "y", 2)]})


def test_a_reference_is_read_as_its_key_is(write):
    write("id,boss\n12,\nA7,\n13,12\n", "staff.csv")
    kb = loads(
        'facts staff(key id, boss: staff?) from "staff.csv". p(B) :- staff(_, B), staff(B, _).'
    )
    assert list(kb.query("p(B)")) == ["p('12')"]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("order(7, 1). order(7, 2).", "the key `id 7`"),
        ("item(a, 7, 1).", "`7` in the column `order` is no key"),
        ("order(7, 1). item(a, 1, 1).", "`1` in the column `order` is no key"),
        ("item(a, 1, 0.5).", "expected a whole number"),
    ],
)
def test_the_rows_of_a_test_are_held_to_it_too(rows, words):
    for facts in {"order": [(1, 5)], "item": [("a", 1, 1)]}, {"order": [(1, 5)]}:
        with pytest.raises(RulesError, match=f"bad-table.*<string>:2: {words}"):
            loads(SHOP + f'\ntest "t" {{ {rows} expect order(_, _). }}', facts=facts)
        loads(SHOP + 'test "t" { order(7, 1). expect order(7, 1). }', facts=facts)


def test_so_are_the_facts_of_a_sample():
    rules = SHOP + "output n/1. n(N) :- N is count(I : item(I, O, _), order(O, _))."
    kb = loads(rules)
    assert kb.answers(order=[[(1, 5)]], item=[[("a", 1, 1)]]) == [{1: 1}]
    for reasoner, orders in (
        (kb, {"order": [[(1, 5)]] * 2}),
        (kb.with_facts(add={"order": [(1, 5)]}), {}),
    ):
        for items, words in [
            ([("a", 2, 1)], ":1: `2` in"),
            ([("a", 1, 1), ("a", 1, 2)], ":2: the key"),
        ]:
            with pytest.raises(Error, match=f"sample 1>{words}"):
                reasoner.answers(item=[[], items], **orders)


@pytest.mark.parametrize("rule", ["bought(_, P)", "paid(_, P)"])
def test_the_equal_facts_of_a_sample_do_not_merge_in_a_sum(rule):
    rules = f"output total/1. total(S) :- S is sum(P : {rule}). paid(I, P) :- bought(I, P)."
    kb, basket = loads("facts bought/2. " + rules), [("tea", 5), ("tea", 5), ("jam", 3)]
    assert kb.answers(bought=[basket[1:]]) == [{8: 1}]
    with pytest.raises(Error, match=r"`sum` would take bought\(tea,5\) once.*`line`"):
        kb.answers(bought=[basket])
    with_lines = "facts bought(line, _, _). output t/1. t(S) :- S is sum(P : bought(_, _, P))."
    assert loads(with_lines).answers(bought=[basket]) == [{13: 1}]
    counted = "facts bought/2. output n/1. n(N) :- N is count(I : bought(I, _))."
    assert loads(counted).answers(bought=[basket]) == [{2: 1}]


@pytest.fixture
def joined(write):
    def joined(a, b, declared="", more="", size=0):
        filler = "".join(f"{n + 9000}.5,z\n" for n in range(size))
        write(f"code,who\n{a}\n{filler}".replace(" / ", "\n"), "a.csv")
        write(f"code,what\n{b}".replace(" / ", "\n"), "b.csv")
        kb = loads(
            f'facts a(code{declared}, who) from "a.csv".'
            f'facts b(code{declared}, what) from "b.csv".'
            f"own(C, W) :- a(C, W). p(W, X) :- own(C, W), b(C, X). {more}"
        )
        return list(kb.query("p(W, X)"))

    return joined


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("250.1,a / 250.10,b", "250.10,x"),
        ("2019E3,a / 20190E2,b", "20190E2,x"),
        ("250,a / 250.0,b", "250.0,x"),
        ("3.1,a / 3.9,b", "3.10,x / 3.9,x"),
    ],
)
def test_codes_that_are_one_number_need_a_type(joined, size, a, b):
    with pytest.raises(RulesError, match=r"wrong-type.*one number.*`code: name` or `code: number`"):
        joined(a, b, size=size)
    assert joined(a, b, ": name", size=size) == ["p(b,x)"]
    for declared, more in (": number", ""), ("", "big(W) :- own(C, W), C > 1."):
        assert joined(a, b, declared, more, size) == ["p(a,x)", "p(b,x)"]


def test_numbers_that_are_spelt_alike_or_by_pandas_join(joined, size):
    assert joined("2.50,a", "2.50,x", size=size) == ["p(a,x)"]
    assert joined("1001.0,a / ,b", "1001,x", size=size) == ["p(a,x)"]


def test_a_declared_name_keeps_its_text(joined):
    assert joined("250.0,ann", "250.0,a / 250.1,b", ": name") == ["p(ann,a)"]
    assert joined("250.0,ann / ,bo", "250.0,a / 250,b", ": name") == ["p(ann,a)"]
    vips = "q(W) :- own(C, W), vip(C). "
    for b, more in ("1001,x", ""), ("7,x", vips + "vip('1001')."), ("7,x", vips + "facts vip/1."):
        with pytest.raises(RulesError, match=r"wrong-type.*`1001.0`.*does not match `1001`"):
            joined("1001.0,a / ,b", b, ": name", more)
    with pytest.raises(RulesError, match=r"wrong-type.*`'1001'`.*`1001.0`"):
        loads('facts a(code: name, who) from "a.csv".').query("a('1001', W)")


def test_many_changes_leave_the_rows_that_a_set_would_have():
    rng = random.Random(0)

    def some(count):
        return {(rng.randrange(900), rng.choice([0.5, 2, "x", 10**30])) for _ in range(count)}

    rows = some(600)
    kb = loads("facts t/2.", facts={"t": list(rows)})
    for count in [1, 3, 400, 2, 0, 5]:
        add, remove = some(count), rng.sample(sorted(rows, key=str), count)
        before, old = kb, rows
        kb, rows = kb.with_facts(add={"t": add}, remove={"t": remove}), (rows - {*remove}) | add
        for each, expected in (kb, rows), (before, old):
            facts = each._program.tables["t"]
            assert set(zip(*(vector.tolist() for vector in facts.vectors), strict=True)) == expected
            assert set(facts.matching((1,), (2,))) == {row for row in expected if row[1] == 2}
            assert facts.count == len(each.rows("t(A, B)")) == len(expected)
