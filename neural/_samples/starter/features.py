"""The starter on columns of features: decisions on made-up loans."""

import random

RULES = """\
% Each row of table.csv is a made-up loan with its decision. No column holds the risk:
% the network learns it from the decisions, through the rules.
neural risk -> {low, high} from (age, job, savings, late_payments).
given income -> number.
given amount -> number.
type verdict = {approve, review, refuse}.
output decision(verdict).

affordable :- income(I), amount(A), A < I / 2.

decision(approve) :- risk(low), affordable.
decision(review) :- risk(low), \\+ affordable.
decision(review) :- risk(high), affordable.
decision(refuse) :- risk(high), \\+ affordable.

test "a large loan at a low risk" {
    risk(low). income(40000). amount(30000).
    expect decision(review).
}
"""
_ROWS = 2_000
_RISK_BY_JOB = {"employed": -1.0, "retired": -0.5, "self-employed": 0.5, "student": 1.0}
_DECISIONS = ("refuse", "review", "approve")  # by how many of the two conditions hold


def rows() -> list[list[object]]:
    dice = random.Random(0)
    table: list[list[object]] = [
        ["age", "job", "savings", "late_payments", "income", "amount", "decision"]
    ]
    for _ in range(_ROWS):
        job = dice.choices(list(_RISK_BY_JOB), [5, 2, 2, 1])[0]
        age = dice.randint(*{"student": (18, 28), "retired": (62, 85)}.get(job, (22, 64)))
        savings, late = 100 * dice.randint(0, 300), dice.choices(range(6), [8, 4, 3, 2, 1, 1])[0]
        income, amount = 1_000 * dice.randint(15, 90), 500 * dice.randint(2, 80)
        # Some of the risk is in no column, so a few errors remain for the report to show.
        risk = 1 + _RISK_BY_JOB[job] + late - savings / 10_000 - age / 100 + dice.gauss(0, 0.15)
        decision = _DECISIONS[(risk < 0) + (amount < income / 2)]
        table.append([age, job, savings, late, income, amount, decision])
    return table
