"""Real numbers from a network, learnt on a table."""

import csv
import random
import statistics

import pytest
from second_device import second_device

SPEEDING = """\
neural speed -> number from (x).
given limit -> number.
output fast/0.
fast :- speed(V), limit(L), V > L.
"""
LOADS = """\
neural load(int) -> number from (x).
output heavy/0.
heavy :- load(_, W), W > 5000.
"""
TRAIN = ("train", "main.rules", "--data", "table.csv", "--out", "run")


def save(rows):
    with open("table.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)


def predicted(cli):
    assert cli("predict", "run", "table.csv", "--concepts", "--out", "out.csv")[0] == 0
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_quantity_is_learnt_from_its_comparisons_alone(write, cli):
    write(SPEEDING)
    dice, rows = random.Random(0), [["x", "limit", "fast"]]
    for _ in range(1500):
        x, limit = dice.uniform(-1, 1), dice.uniform(600, 1400)
        rows.append([f"{x:.3f}", f"{limit:.0f}", dice.gauss(1000 + 200 * x, 50) > limit])
    save(rows)
    assert cli(*TRAIN, "--epochs", "5")[0] == 0
    found = predicted(cli)
    errors = [abs(float(row["speed_mean"]) - 1000 - 200 * float(row["x"])) for row in found]
    assert statistics.mean(errors) < 25
    assert statistics.mean(float(row["speed_spread"]) for row in found) == pytest.approx(50, abs=20)
    for answer, shown in [("true", "─ speed > "), ("false", "─ speed is ")]:
        line = 2 + [row["predicted"] for row in found].index(answer)
        assert shown in cli("predict", "run", "table.csv", "--explain", str(line))[1]


def test_measured_values_teach_what_one_threshold_cannot(write, cli):
    write(LOADS)
    dice, rows = random.Random(0), [["x_0", "x_1", "heavy", "load_0_label", "load_1_label"]]
    for number in range(600):
        xs = [round(dice.uniform(-1, 1), 3) for _ in range(1 + number % 2)]
        loads, gaps = [dice.gauss(4800 + 900 * x, 100) for x in xs], [""] * (2 - len(xs))
        measured = [f"{load:.0f}" if dice.random() < 0.3 else "" for load in loads]
        rows.append([*xs, *gaps, max(loads) > 5000 if number % 10 else "", *measured, *gaps])
    save(rows)
    assert cli(*TRAIN, "--epochs", "5")[0] == 0
    found = predicted(cli)
    errors = [abs(float(row["load_0_mean"]) - 4800 - 900 * float(row["x_0"])) for row in found]
    assert statistics.mean(errors) < 60
    assert [bool(row["load_1_spread"]) for row in found[:2]] == [False, True]
    rows[3][3] = "much"
    save(rows)
    code, _, problems = cli(*TRAIN[:-1], "again")
    assert code and "table.csv:4" in problems and "much" in problems


def test_it_trains_on_a_second_device(write, cli):
    write(SPEEDING + "fast :- speed(V), V > 20.")
    rows = [[n, n % 7, n > n % 7, n if n % 3 else ""] for n in range(30)]
    save([["x", "limit", "fast", "speed_label"], *rows])
    with second_device():
        status, _, errors = cli(*TRAIN, "--epochs", 1, "--device", "sim")
    assert status == 0, errors
