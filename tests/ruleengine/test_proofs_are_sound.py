"""What the solver proves is compared with what the engine does on each input."""

import os
from datetime import date, timedelta
from itertools import product

import pytest
from claimed_programs import Generated, stated

import ruleengine
from ruleengine._values import Missing, show_decimal
from ruleengine._verify.claims import judged
from ruleengine._verify.examples import replayed
from ruleengine._verify.search import Search, Version
from ruleengine._verify.symbolic import dates
from ruleengine._verify.symbolic.unknowns import Bound

# Set SOUNDNESS_SEEDS to something like 0:5000 for a long run.
SEEDS = range(*map(int, os.environ.get("SOUNDNESS_SEEDS", "1:13").split(":")))
LIMITS = ruleengine.Limits(seconds=3, atoms=20_000)


def loaded(text):
    try:
        return ruleengine.loads(text)._program
    except ruleengine.RulesError:
        return None


def verdicts(program, sizes=None):
    """Return "proved", or the code that was reported, by the line of each assertion."""
    judgement = judged(Search([Version(program)], Bound(2, sizes or {}), LIMITS))
    found = {each.line: each for each in judgement.diagnostics}
    found |= {span.line: "proved" for span in judgement.proved}
    return {c.span.line: found[c.span.line] for c in program.claims if c.kind == "assert"}


def engine_rows(program, facts, rules, predicates):
    try:
        run = replayed(program, [facts], rules, predicates, [], LIMITS)
    except ruleengine.RulesError:
        return None
    return [list(run.rows(each)) for each in predicates]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_claim_is_proved_just_when_no_input_breaks_it(seed):
    made = Generated(seed, is_finite=True, has_choices=seed % 3 == 0)
    claims = [f"assert {' :- '.join(made.claim())}.\n" for _ in range(4)]
    claims = [each for each in claims if loaded(made.text + each)]
    text = made.text + "".join(claims)
    if "digit" in made.kinds:
        text += "assume N =< 2 :- size(digit, N).\n"
    if not claims or not (program := loaded(text)):
        return
    asserted = [claim for claim in program.claims if claim.kind == "assert"]
    found = verdicts(program)
    for claim in asserted:
        outcomes = [
            engine_rows(program, stated(made.inputs, states), claim.rules, [claim.violated])
            for states in product(*(each.states for each in made.inputs))
        ]
        verdict = found[claim.span.line]
        if any(rows and rows[0] for rows in outcomes):
            assert verdict != "proved", f"{text}\nline {claim.span.line}"
            assert verdict.code == "failed-assert" or None in outcomes, f"{text}\n{verdict}"
        elif None not in outcomes:
            assert verdict == "proved", f"{text}\n{verdict}"


@pytest.mark.parametrize("seed", SEEDS)
def test_two_versions_are_the_same_just_when_no_input_tells_them_apart(seed):
    made = Generated(seed, is_finite=True)
    old, bound = made.text, "assume N =< 2 :- size(digit, N)." * ("digit" in made.kinds)
    del made.lines[made.random.randrange(2, len(made.lines))]
    programs = [loaded(text + bound) for text in (old, made.text)]
    if not all(programs) or not all(name in programs[1].definitions for name in made.derived):
        return
    asked = [p for p in programs[0].by_head if p.name == made.derived[-1]]
    outcomes = [
        [engine_rows(p, stated(made.inputs, states), [], asked) for p in programs]
        for states in product(*(each.states for each in made.inputs))
    ]
    versions = [ruleengine.loads(text + bound) for text in (old, made.text)]
    found = ruleengine.diff(*versions, made.derived[-1], rows=2, limits=LIMITS)
    if any(None not in pair and pair[0] != pair[1] for pair in outcomes):
        assert found.verdict != "same", f"{old}\n{made.text}"
    elif all(None not in pair for pair in outcomes):
        assert found.verdict == "same", f"{old}\n{made.text}\n{found}"


def _exactly(keyword, name, arity, rows):
    """Return statements which say that a predicate has these rows and no others."""
    variables = [f"X{place}" for place in range(arity)]
    atom = f"{name}({', '.join(variables)})" if arity else name
    tests = [
        ", ".join(
            [
                f"missing({v})" if c == "_" else f"{v} == {c}"
                for v, c in zip(variables, row, strict=True)
            ]
        )
        or "true"
        for row in rows
    ]
    lines = [f"{keyword} ({' ; '.join(tests) or 'fail'}) :- {atom}."]
    return lines + [f"{keyword} ({atom}, {test})." for test in dict.fromkeys(tests)]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_formulas_give_the_engines_rows_on_any_one_input(seed):
    made = Generated(seed, is_finite=False)
    if not (program := loaded(made.text)):
        return
    states = [made.random.choice(each.states) for each in made.inputs]
    predicates = [p for name in made.derived for p in program.by_head if p.name == name]
    if (held := engine_rows(program, stated(made.inputs, states), [], predicates)) is None:
        return
    lines = []
    for each, rows in zip(made.inputs, states, strict=True):
        lines += _exactly("assume", each.name, len(each.kinds), rows)
    for predicate, rows in zip(predicates, held, strict=True):
        spelt = [["_" if isinstance(v, Missing) else show_decimal(v) for v in row] for row in rows]
        lines += _exactly("assert", predicate.name, predicate.arity, spelt)
    text = made.text + "\n".join(lines)
    if program := loaded(text):
        for verdict in verdicts(program).values():
            assert verdict == "proved", f"{text}\n{verdict}"


@pytest.mark.parametrize("days", [-400, -120, -31, -1, 0, 1, 29, 120, 400])
def test_the_calendar_is_pythons(days):
    for start in (date(year, month, 1) for year in (1900, 2000, 2023) for month in range(1, 13)):
        for day in (start - timedelta(1), start, start + timedelta(27)):
            end, known = day + timedelta(days), dates.from_parts((day.year, day.month, day.day))
            assert known.days == day.toordinal()
            assert dates.calendar_parts(dates.later(known, days)) == (end.year, end.month, end.day)
