"""The warnings that need no declaration and no solver, and the right programs that look alike."""

import re
from pathlib import Path

import pytest

from ruleengine._diagnostics import ERROR_CODES
from ruleengine._lint.checker import check_parsed
from ruleengine._source import Source
from ruleengine._syntax.imports import files_in, open_source, parse_with_imports

ROOT = Path(__file__).parents[2]
CODES = (
    *("misspelt-name", "stray-head", "shared-name"),
    *("swapped-arguments", "missing-join", "merged-amounts"),
)
TABLES = {
    "orders.csv": "id,region,total\no1,north,5\no2,south,5\no3,north,9\n",
    "lines.csv": "id,order,count\nk1,o1,2\nk2,o1,2\nk3,o2,1\n",
    "regions.csv": "region\nnorth\nsouth\n",
    "owners.csv": "a,b\nann,golf\nbo,polo\n",
}
ORDERS = 'facts order(id, region, total) from "orders.csv". '
LINES = ORDERS + 'facts line(id, order, count) from "lines.csv". '
KEYED = "facts order(key id, total: number). facts line(key id, order: order, count: whole). "
TYPED = "type region = {north, south, islands}. facts order(id, region: region). "
AGES = "age(ann, 12). age(bo, 80). "
SALES = "sale(1, north, 5). sale(2, north, 5). "


def found_in(source, codes=CODES):
    return check_parsed(parse_with_imports(source), codes=codes, thorough=False)[1]


@pytest.fixture
def warnings(tmp_path):
    def of(text, **files):
        named = {f"{name}.rules": own for name, own in (files | {"main": text}).items()}
        for name, own in (TABLES | named).items():
            (tmp_path / name).write_text(own)
        return found_in(open_source(tmp_path / "main.rules"), CODES + ERROR_CODES)

    return of


SLIPS = {
    "misspelt-name": [
        (TYPED + "rate(ilnds, 8). r(R, F) :- rate(R, F). f(F) :- order(_, R), r(R, F).", "`isl"),
        ('facts r(key region) from "regions.csv". derived far(r). far(sout).', "`south`"),
        (TYPED + "far(R) :- R in {islnd, north}. f(O) :- order(O, R), \\+ far(R).", "`islands`"),
        (ORDERS + "rate(north, 9). rate(suoth, 8). "
         "f(O, F) :- order(O, R, _), rate(R, F).", "`south`"),
        (ORDERS + "f(O) :- order(O, R, _), R \\= sout.", "`south`"),
        (ORDERS + "f(O) :- order(O, R, _), R in {north, 'South'}.", "`south`"),
        (AGES + "s(X, minor) :- age(X, A), A < 18. f(X) :- age(X, _), \\+ s(X, mnior).", "`minor`"),
        (AGES + "s(X, minor) :- age(X, A), A < 18. "
         "f(X) :- age(X, _), \\+ s(X, child).", "only minor"),
        (
            AGES + "s(X, free) :- age(X, 12). s(X, fre) :- age(X, 80). f(X) :- s(X, free).",
            "`free`",
        ),
    ],
    "stray-head": [
        (AGES + "exempt(X, a) :- age(X, 12). exmept(X, b) :- age(X, 80). "
         "f :- exempt(_, _).", "exempt/2"),
        (AGES + "exempt(X, a) :- age(X, 12). exempt(X) :- age(X, 80). "
         "f :- exempt(_, _).", "exempt/2"),
        ("p(1). q(1). assert(p(X)) :- q(X).", "drop the brackets"),
        ("derived exempt(any). exempt(a). exempts(b).", "exempt/1"),
        ("offer(a). offer(b). offerr(c).", "offer/1"),
        ("edge(a, b). edge(b, c). egde(c, d).", "edge/2"),
        ("e(a, b). path(X, Y) :- e(X, Y). pth(X, Z) :- path(X, Y), e(Y, Z).", "path/2"),
    ],
    "swapped-arguments": [
        ("facts p/1. facts c/1. facts owner(person, car). "
         "f(Person, Car) :- p(Person), c(Car), \\+ owner(Car, Person).", "`Car` and `Person`"),
        ('facts owner(a, b) from "owners.csv". p(ann). c(polo). '
         "f(P, C) :- p(P), c(C), \\+ owner(C, P).", "`C` and `P`"),
        ("facts has/2. facts drives/2. owner(Person, Car) :- has(Person, Car). "
         "f(Person) :- drives(Person, Car), \\+ owner(Car, Person).", "`owner`"),
        ("p(1). p(2). c(1). c(2). has(1, 2). has(2, 1). owner(Person, Car) :- has(Person, Car). "
         "f(Person, Car) :- p(Person), c(Car), \\+ owner(Car, Person).", "`Car` and `Person`"),
        (LINES + "f(Order) :- order(Order, _, _), \\+ line(Order, _, _).", "`Order` and `_`"),
        ('facts order(key id) from "orders.csv". '
         'facts line(key id, order: order) from "lines.csv". '
         "n(O, N) :- order(O), N is count(L : line(O, L)).", "`O` and `L`"),
    ],
    "missing-join": [
        (KEYED + "due(O) :- order(O, T), T > 5. late(O) :- line(_, O, _), due(_).", "write `O`"),
        (LINES + "due(O) :- order(O, _, 9). late(O) :- line(_, O, _), \\+ due(_).", "write `O`"),
        (KEYED + "big(O) :- line(_, O, _), order(_, T), T > 5.", "the column `id` of `order`"),
        (KEYED + "n(O, N) :- order(O, _), N is sum(C : line(_, _, C)).", "the column `order`"),
        ("facts line/2. facts due(order). late(Order) :- line(_, Order), due(_).", "`Order`"),
    ],
    "merged-amounts": [
        (SALES + "t(S, A) :- sale(_, S, A). n(N) :- N is sum(A : t(_, A)).", "`t(S, A)`"),
        ("facts sale/3. t(S, A) :- sale(_, S, A). n(N) :- N is avg(A : t(_, A)).", "`avg`"),
        (KEYED + "t(O, C * 2) :- line(_, O, C). u(O, C) :- t(O, C). "
         "n(N) :- N is sum(C : u(_, C)).", "`t("),
        (LINES + "t(O, V) :- line(_, O, C), V is C * 2. n(N) :- N is sum(V : t(_, V)).", "`line("),
        (ORDERS + "t(R, T) :- order(_, R, T). n(N) :- N is sum(T + 1 : t(_, T)).", "`order("),
        ("neural d(int) -> 0..9. t(D) :- d(_, D). n(N) :- N is sum(D : t(D)).", "`d(_, D)`"),
        (KEYED + "n(O, N) :- order(O, _), N is sum(C, O : line(_, O, C)).", "the amount alone"),
    ],
}  # fmt: skip


@pytest.mark.parametrize(
    ("code", "text", "words"),
    [(code, *case) for code, cases in SLIPS.items() for case in cases],
    ids=lambda part: part[-50:],
)
def test_a_slip_gets_one_warning(warnings, code, text, words):
    [warning] = warnings(text)
    assert warning.code == code and words in warning.message


@pytest.mark.parametrize(
    "text",
    [
        KEYED + "n(O, N) :- order(O, _), N is sum(T, O : order(O, T)).",
        KEYED + "n(O, N) :- order(O, _), N is sum(C, C : line(_, O, C)).",
        TYPED + "rate(north, 9). rate(west, 8). f(O, F) :- order(O, R), rate(R, F).",
        "neural seen -> {horse, hut}. b(house). b(barn). b(hut). f :- seen(X), b(X).",
        ORDERS + "f(O) :- order(O, R, _), R \\= east, O \\= o4.",
        ORDERS + 'f(O) :- order(O, sought, _). test "t" { order(o, sought, 1). }',
        "parent(mark, john). parent(eve, joan). female(mary). female(eve). "
        "f :- parent(X, _), female(X).",
        AGES + "s(X, mother) :- age(X, 80). s(X, other) :- age(X, 12). f(X) :- s(X, mother).",
        AGES + "s(X, tier_a) :- age(X, 80). s(X, tier_b) :- age(X, 12). f(X) :- s(X, tier_a).",
        "e(a, b). p(X, Y, [Y]) :- e(X, Y). p(X, Y) :- p(X, Y, _).",
        "parent(a, b). parents(X, Y) :- parent(X, Z), parent(Y, Z).",
        "w(a, b). employer(X) :- w(_, X). employee(X) :- w(X, _). f :- employer(_).",
        "facts edge(from, to). linked(From, To) :- edge(From, To) ; edge(To, From).",
        "facts likes(fan, idol). mutual(Fan, Idol) :- likes(Fan, Idol), likes(Idol, Fan).",
        "parent(ann, bo). older(ann, bo). odd :- parent(X, Y), older(Y, X).",
        KEYED + "due(O) :- order(O, T), T > 5. late(O) :- line(_, O, _), due(_Any).",
        KEYED + "share(O, T / All) :- order(O, T), All is sum(C : line(_, _, C)).",
        KEYED + "both(O, All) :- order(O, _), All is sum(T : order(_, T)).",
        KEYED + "facts strike(day). late(O) :- order(O, _), strike(_).",
        SALES + "t(I, A) :- sale(I, _, A). n(N) :- N is sum(A : t(_, A)).",
        SALES + "t(S, A) :- sale(_, S, A). n(N) :- N is count(A : t(_, A)).",
        KEYED + "t(L, C * T) :- line(L, O, C), order(O, T). n(N) :- N is sum(V : t(_, V)).",
        ORDERS + "r(north, 1). r(south, 1). at(O, R) :- order(O, R, _). "
        "t(O, F) :- at(O, R), r(R, F). n(N) :- N is sum(F : t(_, F)).",
        KEYED
        + "t(O, S) :- order(O, _), S is sum(C : line(_, O, C)). n(N) :- N is sum(S : t(_, S)).",
    ],
    ids=lambda text: text[-50:],
)
def test_a_right_program_gets_none(warnings, text):
    assert not warnings(text)


def test_one_name_in_two_files_is_reported_once_unless_declared(warnings):
    files = {"loans": "limit(gold, 900).", "roads": "limit(town, 50)."}
    both = 'import "./loans.rules".\nimport "./roads.rules".\n'
    [warning] = warnings(both, **files)
    assert (warning.code, warning.line) == ("shared-name", 2) and "loans.rules:1" in warning.message
    [warning] = warnings('import "./loans.rules".\n\nlimit(a, 1).', **files)
    assert warning.line == 3
    assert not warnings(both + "derived limit(any, any).", **files)
    assert not warnings('import "./both.rules".', both=both, **files)
    assert not warnings('import "kinship". male(al). mother(al, bea).')


def test_our_own_rules_get_none():
    folders = ("kb", "examples", "benchmarks", "neural", "tests/policies")
    sources = [open_source(path) for folder in folders for path in files_in(ROOT / folder)]
    for page in {ROOT / "README.md", *ROOT.glob("docs/*.md")} - {ROOT / "docs/diagnostics.md"}:
        blocks = re.findall(r"```rules.*\n([^`]*)```", page.read_text())
        sources += [Source(page.name, block) for block in blocks]
    assert len(sources) > 60
    assert not [str(warning) for source in sources for warning in found_in(source)]
