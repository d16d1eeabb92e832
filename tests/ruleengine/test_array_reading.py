"""Reading a table in array operations gives just what reading it cell by cell gives."""

import csv
import io
import random

import pandas as pd
import pytest

from ruleengine import RulesError, loads
from ruleengine._tables.vectors import Scaled

PLAIN = [
    lambda rng: str(rng.randrange(-50, 10 ** rng.randrange(1, 12))),
    lambda rng: f"{rng.uniform(-9, 900):.2f}",
    lambda rng: f"{rng.uniform(0, 900):.2f}".replace(".", ","),
    lambda rng: f"{rng.uniform(1, 900):.3f}",
    lambda rng: str(round(rng.uniform(-1, 90), rng.randrange(5))),
    lambda rng: f"n{rng.randrange(40)}",
    lambda rng: f"2024-03-{rng.randrange(1, 29):02}",
]
ODD = ["", "", "NA", "007", "-0", "1e3", "1.500", "1,5", "2.50", ".5", "5.", "-", "1-2", "9" * 19]
ODD += ["1.2.3", " 7 ", "\u00a07", "Zoë", 'a "b"', "a\nb", "a,b;c", "+5", "a", "0.000000000000001"]


def outcome(rules, source):
    try:
        facts = loads(rules, facts={"t": source})._program.tables["t"]
    except RulesError as error:
        return str(error)
    columns = [(c.type, c.kinds, c.stray, c.twins) for c in facts.columns]
    return list(facts.rows.items()), facts.repeats, columns


@pytest.mark.parametrize("seed", range(4))
def test_random_tables(write, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr("ruleengine._tables.splitting._CHUNK_BYTES", 60)
    for _ in range(60):
        makers = rng.choices(PLAIN, k=rng.randint(1, 3))
        rows = [[make(rng) for make in makers] for _ in range(12)]
        for row in rng.sample(rows, rng.randrange(3)):
            row[rng.randrange(len(row))] = rng.choice(ODD)
        header = list("abc"[: len(makers)])
        rows += rng.choice([[], [], [rows[0]], [header, rows[1]], [[]], [[""] * len(header), []]])
        csv.writer(
            text := io.StringIO(),
            delimiter=rng.choice(",;\t|"),
            lineterminator=rng.choice(["\n", "\r\n"]),
            quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        ).writerows([header, *rows])
        types = rng.choices(["", "", "", ": number", ": name", ": whole"], k=3)
        declared = rng.sample([a + b for a, b in zip(header, types, strict=False)], len(header))
        rules, path = f"facts t({', '.join(declared[:2])}).", write(text.getvalue(), "t.csv")
        with monkeypatch.context() as patch:
            patch.setattr("ruleengine._tables.delimited.split_columns", lambda *_: None)
            expected = outcome(rules, path)
        with monkeypatch.context() as patch:
            for module in "columns", "reading":
                patch.setattr(f"ruleengine._tables.{module}.FEW_ROWS", 0)
            assert outcome(rules, path) == expected, text.getvalue()


def test_large_tables_of_numbers_are_machine_integers(write):
    frame = pd.DataFrame({"a": range(-500, 500), "b": [n / 100 for n in range(1000)]})
    for source in frame, write(frame.to_csv(index=False), "t.csv"):
        a, b = loads("facts t(a, b).", facts={"t": source})._program.tables["t"].vectors
        assert isinstance(a, Scaled) and isinstance(b, Scaled)
        assert a.tolist() == list(frame["a"])
        assert (b.numerators.tolist(), b.denominator) == (list(range(1000)), 100)
