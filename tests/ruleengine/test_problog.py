import math
import pickle
import re
from itertools import product
from pathlib import Path

import pytest
from problog_oracle import problog_probabilities
from programs import RandomProgram, text_of
from pysdd.sdd import SddManager, Vtree

import ruleengine
from ruleengine._queries.results import Result
from ruleengine._values import show_atom

LISTS = """:- use_module(library(lists)).
0.5::on(f(X)) :- member(X, [a, b, 'c d']).
0.2::s(1); 0.7::s(2).
lit(L) :- findall(X, on(f(X)), L).
both([H|T]) :- on(f(H)), \\+ s(1), length(T, 1), T = [b], on(f(b)).
evidence(on(f(b))).
query(lit(_)). query(both([a, b])). query(s(3)). query(\\+ s(2)).
"""


def with_queries(seed, **options):
    program = RandomProgram(seed, **options)
    if program.probabilities() is None:
        program.evidence = []
    return program.text + "".join(
        f"query({text_of(a)}).\n" for a in program.atoms
    ), program.probabilities()


def test_full_problog_gives_problogs_answers(write, cli):
    kb = ruleengine.load(write(LISTS, "lists.pl"))
    ours = {atom.replace(" ", ""): p for atom, p in pickle.loads(pickle.dumps(kb)).query().items()}
    assert ours == pytest.approx(problog_probabilities(LISTS))
    assert kb.query("on(f(X))") == pytest.approx(
        {"on(f(a))": 0.5, "on(f(b))": 1, "on(f('c d'))": 0.5}
    )
    assert cli("check", "lists.pl")[0] == cli("query", "lists.pl", "--verify", "--explain")[0] == 0


@pytest.mark.parametrize("seed", range(8))
def test_random_programs_as_pl_files(write, seed):
    text, expected = with_queries(seed)
    assert ruleengine.load(write(text, "p.pl")).query() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("a.\nb :- a(.", "syntax", ""),
        ("a.\nb :- gone.\nquery(b).", "undefined-predicate", "gone"),
        ("a.\n1.5::b.\nquery(b).", "bad-probability", "1.5"),
        ("a.\nnn(net, [X], Y) :: embed(X, Y).", "syntax", "tensors"),
        ("a.\n?::umbrella.", "syntax", "decisions"),
        ("a.\n:- use_module('evil.py').", "syntax", "Python code"),
        ("a.\nb :- use_module('evil.py').\nquery(b).", "syntax", "Python code"),
        ("a.\n:- use_module(library(db)).", "syntax", "Python code"),
    ],
)
def test_what_cannot_be_done_is_named_with_its_line(write, text, code, words):
    write("open('ran', 'w')", "evil.py")
    [found] = ruleengine.check(write(text, "p.pl"))
    assert (found.code, found.file, found.line) == (code, "p.pl", 2)
    assert words in found.message and not Path("ran").exists()


def test_python_runs_when_allowed(write):
    write(
        "from problog.extern import problog_export\n"
        "@problog_export('+int', '-int')\ndef twice(n): return 2 * n",
        "mine.py",
    )
    path = write(":- use_module('mine.py').\nq(X) :- twice(4, X).", "p.pl")
    assert ruleengine.load(path, allow_python=True).query("q(X)") == {"q(8)": 1}


def test_problog_is_stopped_at_the_limit(write):
    kb = ruleengine.load(write("n(0). n(Y) :- n(X), Y is X + 1.", "p.pl"))
    with pytest.raises(ruleengine.RulesError, match="too-large"):
        kb.query("n(X)", limits=ruleengine.Limits(seconds=1))


@pytest.mark.parametrize("seed", range(12))
def test_problog_gives_the_same_answers_on_the_export(cli, write, seed):
    text, expected = with_queries(seed, aggregates=True)
    assert problog_probabilities(cli("export", write(text), "--to", "problog")[1]) == pytest.approx(
        expected, abs=1e-9
    )


def test_export_keeps_negation_and_keeps_names_as_text(cli, write):
    out = cli("export", write("0.1::a. 0.1::b. q :- a, \\+ b. query(q)."), "--to", "problog")[1]
    assert problog_probabilities(out) == pytest.approx({"q": 0.09})
    odd = (
        "0.5::length(is, 7 / 2). aux(é). 'a\\'. query(x). \\\\'. "
        "'X y'(X) :- length(_, X), aux(_), 'a\\'. query(x). \\\\'."
    )
    status, _, errors = cli("query", write(odd), "'X y'(_)", "length(a, b)", "--verify")
    assert status == 0 and "agrees on all 2." in errors and "grounding is not checked" in errors


def test_verify_reports_a_disagreement(cli, write, monkeypatch):
    monkeypatch.setattr("ruleengine._knowledge.results", lambda *_: [Result("a", 0.0)])
    status, _, errors = cli("query", write("0.3::a."), "a", "--verify")
    assert status == 1 and "it gives 0.3, not 1" in errors


CYCLE = "0.4::rain. 0.1::snow. 0.2::rain :- snow. 0.1::snow :- rain. query(rain)."


def test_dimacs_has_the_same_weighted_count(cli, write):
    text = cli("export", write(CYCLE), "--to", "dimacs")[1]
    manager, formula = SddManager.from_cnf_string(re.sub(r"(?m)^c .*\n", "", text))
    [query] = re.findall(r"c query (\d+) rain", text)
    counter = (formula & manager.literal(int(query))).wmc(log_mode=False)
    for literal, weight in re.findall(r"c p weight (\S+) (\S+)", text):
        counter.set_literal_weight(int(literal), float(weight))
    assert counter.propagate() == pytest.approx(0.412)


def test_pysdd_reads_the_sdd_back(cli, write):
    assert cli("export", write(CYCLE), "--to", "sdd", "--out", "rain.sdd")[0] == 0
    manager = SddManager.from_vtree(Vtree.from_file(b"rain.vtree"))
    formula = manager.read_sdd_file(b"rain.sdd")
    weights = re.findall(
        r"variables (\d+)\n.* weight (\S+).*\n.* weight (\S+)", Path("rain.sdd").read_text()
    )
    total = 0
    for bits in product((0, 1), repeat=len(weights)):
        left = formula
        for (variable, *_), bit in zip(weights, bits, strict=True):
            left = manager.condition(int(variable) if bit else -int(variable), left)
        total += left.is_true() * math.prod(
            float(w[1 + bit]) for w, bit in zip(weights, bits, strict=True)
        )
    assert total == pytest.approx(0.412)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('0.2::p("a b"). 0.7::p("ab"). query(p(_)).', {'p("a b")': 0.2, 'p("ab")': 0.7}),
        ("0.2::p(a mod b). 0.7::p(amodb). query(p(_)).", {"p(a mod b)": 0.2, "p(amodb)": 0.7}),
        ("shape(box(_)). query(shape(_)).", None),
    ],
)
def test_terms_keep_their_identity(write, text, expected):
    found = ruleengine.load(write(text, "p.pl")).query()
    assert found == pytest.approx(expected or problog_probabilities(text))


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("a.\ntypo(X) :- bitt(X, 1).", "undefined-predicate", "`bitt/2`"),
        ("a.\nnn(net, X, Y, [u, v]) :: kind(X, Y).", "syntax", "inputs as a list"),
        ("a.\nq :- X is [1] + foo, X > 1.\nquery(q).", "wrong-type", ""),
        ("a.\nq :- X is 2.0 << 1.\nquery(q).", "syntax", "ProbLog cannot run this"),
    ],
)
def test_mistakes_in_a_pl_file_are_found_at_their_line(write, text, code, words):
    [found] = ruleengine.check(write(text, "p.pl"))
    assert (found.code, found.line) == (code, 2) and words in found.message


def test_export_renames_every_built_in_of_problog(cli, write):
    from problog.engine import DefaultEngine

    built_in = [name.rpartition("/") for name in DefaultEngine().get_builtins()]
    atoms = [show_atom(name, range(int(arity))) for name, _, arity in built_in]
    text = "".join(f"0.5::{atom}. query({atom}).\n" for atom in atoms)
    chances = problog_probabilities(cli("export", write(text), "--to", "problog")[1])
    assert list(chances.values()) == [0.5] * len(atoms)
