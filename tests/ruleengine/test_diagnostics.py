import contextlib
import random
import re
from pathlib import Path

import pytest

import ruleengine
from ruleengine._diagnostics import CODES
from ruleengine._lint import checker
from ruleengine._lint.manual import all_pages, page
from ruleengine._source import Source
from ruleengine._syntax.formatter import formatted
from ruleengine._syntax.imports import bundled
from ruleengine._syntax.parser import grammar

DIGITS = "neural d(0..1) -> 0..9. "
# (text, code, the text that it points at, words of the message)
MISTAKES = [
    ("a\nb.", "syntax", "a", "missing full stop"),
    ("b.\na :- b\nc :- a.", "syntax", "b", "missing full stop"),
    ("a.\nb :- a", "syntax", "a", "missing full stop"),
    ("a.\nb :- a\n    a.", "syntax", "a", "expected `,` or a full stop"),
    ("p(1). q :- p(X), X != 2.", "syntax", "!=", "`\\=`"),
    ("p(1). q :- p(X), X <= 2.", "syntax", "<=", "`=<`"),
    ("a. a -> b.", "syntax", "->", ":-"),
    ("a. b <- a.", "syntax", "b <- a", ":-"),
    ("a. b :- a and a.", "syntax", "and", "`,`"),
    ("a. b :- !a.", "syntax", "!", "\\+"),
    ("p(1). q :- p(X), X not in 1..2.", "syntax", "not in", "\\+ X in t"),
    ("p(‘a’).", "syntax", "‘", "straight quotes"),
    ("# note. more\na.", "syntax", "#", "`%`"),
    ("p([| T]).", "syntax", "[| T]", "needs a member"),
    ("a. /* open", "syntax", "/*", "never ends"),
    ("p('a).", "syntax", "'", "not closed"),
    ("p(a.", "syntax", ".", "`)`"),
    ("nueral d -> 0..9.\nq :- d(1).", "syntax", "nueral", "`neural`"),
    ("Parent(a, b).\nq :- parent(a, b).", "syntax", "Parent", "`parent`"),
    ('a. test "t" { expect a.', "syntax", 'test "t" {', "never ends"),
    ("p(\u200b1).", "syntax", "\u200b", "U+200B"),
    ("p(1). q(Y) :- p(X), Y is abz(X).", "undefined-predicate", "abz", "`abs`"),
    ("parent(a). q :- parnet(a).", "undefined-predicate", "parnet", "`parent`"),
    ("output gone/1.", "undefined-predicate", "gone", "not defined"),
    ("p(1, 2). q :- p(1).", "wrong-arity", "p", "takes 2 arguments"),
    (DIGITS + "q :- d(0, 10).", "wrong-type", "10", "one of 0, 1"),
    (DIGITS + "d(0, 1).", "wrong-type", "d(0, 1)", "`never"),
    ("p(1). q(Y) :- p(_), Y is x + 1.", "wrong-type", "x", "`X`"),
    ("p(a). q(X + 1) :- p(X).", "wrong-type", "p(X)", "always a name"),
    (
        "neural a(0..1) -> {x, y}. " + DIGITS + "q :- a(0, X), d(0, X).",
        "wrong-type",
        "d(0, X)",
        "misplaced",
    ),
    ("type digit = 0..9. neural d -> digt. q :- d(1).", "wrong-type", "digt", "`digit`"),
    ("p(a). q(X) :- p(x).", "unbound-variable", "X", "`x` in the body is a constant"),
    ("p(a). q(X) :- \\+ p(X). r :- q(_).", "unbound-variable", "X", "positive atom"),
    ("p(a). q(X) :- p(X) ; p(a).", "unbound-variable", "X", "every alternative"),
    ("q(Y) :- Y is X + 1.", "unbound-variable", "X", "nothing gives"),
    ("p(N) :- N is count(X : p(X)).", "negative-cycle", "p(X)", "aggregates"),
    ('import "kinshp". q :- mother(a, b).', "missing-import", '"kinshp"', "`kinship`"),
    (DIGITS + DIGITS + "q :- d(0, 0).", "duplicate-declaration", "d", "already declared"),
    ("0.6::a; 0.5::b.", "bad-probability", "0.6::a; 0.5::b.", "sum to 1.1"),
    ("1.5::a.", "bad-probability", "1.5", "from 0 to 1"),
    ("w(2). P::a :- w(P). query(a).", "bad-probability", "P::a :- w(P).", "not 2"),
    ("p(9 ** 9 ** 9).", "too-large", "9 ** 9 ** 9", "1,000 digits"),
    ("p(1e99999).", "too-large", "1e99999", "1,000 digits"),
    ("type t = 0..10 ** 12.", "too-large", "0..10 ** 12", "100,000 members"),
    ("p(" + "-(" * 5000 + "1" + ")" * 5001 + ".", "too-large", None, "100 deep"),
    ("n(0). n(X + 1) :- n(X). query(n(X)).", "too-large", "n(X + 1) :- n(X).", "1,000,000 atoms"),
    (
        "0.5::a. b :- a.\nevidence(a).\n0.5::c. evidence(c).\nevidence(b, false).",
        "impossible-evidence",
        "evidence(b, false).",
        "(main.rules:4) together with `evidence(a).` (main.rules:2);",
    ),
    ('0.5::a. test "t" { expect a = 0.25. }', "failed-test", "expect a = 0.25.", "0.5, not 0.25"),
    ('p(1). test "t" { expect p(2). }', "failed-test", "expect p(2).", "the rules give p(1)"),
    ("p(1). q :- p(Item).", "singleton-variable", "Item", "`_Item`"),
    (
        "p(1). r(1). q(X) :- p(X), r(X). q(Y) :- r(Y), p(Y).",
        "duplicate-rule",
        "q(Y) :- r(Y), p(Y).",
        "repeats",
    ),
    (
        "p(1, 1). q(X) :- p(X, X). q(A) :- p(A, B), p(B, _).",
        "subsumed-rule",
        "q(X) :- p(X, X).",
        "A = X, B = X",
    ),
    ("0.5::a. q :- a, \\+ a.", "never-fires", "q :- a, \\+ a.", "contradict"),
    ("p(X) :- p(X). q :- p(1).", "never-fires", "p(X) :- p(X).", "no rule to start from"),
    (
        DIGITS + "output odd/0. odd :- d(0, A), d(1, B), (A + B) mod 2 =:= 1.",
        "reasoning-shortcut",
        DIGITS.strip(),
        "swapping 0 and 2",
    ),
    (
        "neural d(0..1) -> 0..4. output gap/1. gap((A - B) mod 5) :- d(0, A), d(1, B).",
        "reasoning-shortcut",
        None,
        "reading 0 as 1, 1 as 2",
    ),
]


@pytest.mark.parametrize(
    ("text", "code", "at", "words"), MISTAKES, ids=[m[0][:50] for m in MISTAKES]
)
def test_one_mistake_gives_one_diagnostic(write, text, code, at, words):
    [found] = ruleengine.check(write(text))
    assert (found.code, found.file) == (code, "main.rules")
    assert words in found.message
    line = text.split("\n")[found.line - 1]
    assert at in (None, line[found.column - 1 : found.end_column - 1])


@pytest.mark.parametrize(
    "text",
    [
        "0.5::a. 0.5::a.",
        "p(1). r(2). q(X) :- p(X), \\+ r(X).",
        "facts edge/2. output path/2. path(X, Y) :- edge(X, "
        "Y). path(X, Z) :- path(X, Y), edge(Y, Z).",
        "neural h(int). q :- h(9).",
        "relations r = {a}. a(X, Z) :- a(X, Y), a(Y, Z).",
        "p(1). q :- p(X).  % ignore: singleton-variable (any will do)",
        "p(1).\n% ignore: duplicate-rule, singleton-variable\nq :- p(X).",
    ],
)
def test_what_is_meant_passes(write, text):
    assert ruleengine.check(write(text)) == []


NEED_MORE_THAN_RULES = ("shared-name", "failed-function", "missing-value", "untested-rule")


@pytest.mark.parametrize("code", [code for code in CODES[:-1] if code not in NEED_MORE_THAN_RULES])
def test_each_manual_page_shows_its_own_code(write, code):
    example = re.search(r"```rules\n(.*?)```", page(code), re.DOTALL)[1]
    assert code in [found.code for found in ruleengine.check(write(example))]


def test_the_docs_page_is_the_manual():
    assert (Path(__file__).parents[2] / "docs/diagnostics.md").read_text() == all_pages()


def test_one_run_reports_every_mistake_and_no_more(write):
    text = (
        "edge(a b).\npath(X, Y) :- edge(X, Y)\nq(Z) :- path(a, "
        "_).\nr :- missing.\n1.2::s.\nt :- s, r.\n"
    )
    found = [(d.line, d.code) for d in ruleengine.check(write(text))]
    assert found == [
        (1, "syntax"),
        (2, "syntax"),
        (3, "unbound-variable"),
        (4, "undefined-predicate"),
        (5, "bad-probability"),
    ]


def test_a_negative_cycle_over_two_files_shows_each_step(write):
    write("\nb :- \\+ a.", "other.rules")
    with pytest.raises(ruleengine.RulesError) as caught:
        ruleengine.load(write('import "./other.rules".\n\na :- \\+ b.')).query("a")
    [found] = caught.value.diagnostics
    assert "(main.rules:3)" in found.message and "(other.rules:2)" in found.message
    assert "3 | a :- \\+ b." in str(found) and "2 | b :- \\+ a." in str(found)


def test_too_large_says_how_a_rule_grows(write):
    text = (
        "neural d(int) -> 0..9. output n/1.\nr(0, 0).\nr(I + 1, "
        "10 * V + D) :- r(I, V), d(I, D).\nn(V) :- size(d, N), r(N, V)."
    )
    [found] = ruleengine.check(write(text), sizes={"d": 9})
    assert (found.code, found.line) == ("too-large", 3)
    assert re.search(r"at d=9, .* at size \d to [\d,]+ at size \d, 10(\.1)? times", found.message)


def test_checks_say_when_they_were_cut_short(write, monkeypatch):
    monkeypatch.setattr(checker, "BUDGET_SECONDS", 0.2)
    [note] = ruleengine.check(write("n(0). n(X + 1) :- n(X)."))
    assert (note.code, note.severity) == ("cut-short", "note")
    assert "n(X + 1)" in note.message


@pytest.mark.parametrize(
    "saved",
    [
        lambda t: "\ufeff" + t,
        lambda t: t.replace("\n", "\r\n"),
        lambda t: t.replace(" ", "\t"),
        str.rstrip,
    ],
)
def test_how_a_file_was_saved_changes_nothing(write, saved):
    text = "q :- p(X). % c\np(1).\nr :- gone.\n"
    assert ruleengine.check(write(saved(text))) == ruleengine.check(write(text)) != []


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_other_encodings_are_named(write, encoding):
    [found] = ruleengine.check(write("a.\np(é).".encode(encoding)))
    assert "not UTF-8" in found.message


def test_an_oversized_file_is_refused(write):
    [found] = ruleengine.check(write("a. " * 4_000_000))
    assert found.code == "too-large"


def test_the_grammar_has_no_conflict():
    from lark import Lark
    from lark.parsers.lalr_analysis import LALR_Analyzer

    conf = Lark(grammar(), parser="lalr").parser.parser_conf
    LALR_Analyzer(conf, strict=True).compute_lalr()
    assert conf.rules


@pytest.mark.parametrize("seed", range(8))
def test_mutated_files_never_raise(write, seed, monkeypatch):
    monkeypatch.setattr(checker, "BUDGET_SECONDS", 0.2)
    dice = random.Random(seed)
    names = ["arithmetic/addition", "arithmetic/long_addition", "temporal", "kinship/clutrr"]
    texts = [bundled()[name].read_text() for name in names] + [
        m[0][:200] for m in MISTAKES if "n(X + 1)" not in m[0]
    ]
    texts += [
        "t(_)::a; t(0.2)::b. facts e/2. reasoned s(int) -> 0..2. s(I, 1) :- e(I, _) ; a, "
        "I = 0.\nq(N) :- N is sum(X : e(X, Y), \\+ b). "
        'output q/1. test "t" { e(1, 2). expect q(1) = 0.8. }'
    ] * 12
    pieces = [re.findall(r"\w+|\s+|:-|::|\\\+|.", text) for text in texts]
    words = [word for text in pieces for word in text]
    for _ in range(150):
        mutant = list(dice.choice(pieces))
        for _ in range(dice.choice([1, 1, 2, 4])):
            at = dice.randrange(len(mutant) + 1)
            mutant[at : at + dice.choice([0, 1, 1, 3])] = dice.choices(
                words, k=dice.choice([0, 1, 1, 2])
            )
        text = "".join(mutant)
        for found in ruleengine.check(write(text)):
            assert found.code in CODES and found.line >= 1 and str(found), text
        with contextlib.suppress(ruleengine.RulesError):
            once = formatted(Source("", text))
            assert formatted(Source("", once)) == once, text
            assert re.sub(r"\s", "", once) == re.sub(r"\s", "", text)
