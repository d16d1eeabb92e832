"""What `train` says of shortcuts. Most networks here are fixed, so that their reading is known."""

import json
import random
import sys
from itertools import product
from pathlib import Path

import pytest
import torch

import ruleengine
from ruleengine.neural import Example, Task
from ruleengine.neural._runs.other_readings import analysis

EIGHT_PAIRS = [(0, 6), (2, 8), (4, 6), (4, 8), (1, 5), (3, 7), (1, 9), (3, 9)]
ALL_PAIRS = list(product(range(10), repeat=2))
RIGHT = list(range(10))
SWAPPED = [5, 6, 7, 8, 9, 0, 1, 2, 3, 4]
MERGED = [3, 3, 5, 5, 7, 3, 3, 5, 5, 7]
MERGED_ON_EVENS = [3, 1, 5, 3, 7, 5, 3, 7, 5, 9]


class Fixed(Task):
    """An `x` has each digit, how sure the network is of it, and its label or -100."""

    rules, epochs, learning_rate, batch_size = "arithmetic/addition", 1, 0.0, 200
    pairs, reading, labelled, flukes = EIGHT_PAIRS, RIGHT, (), ()

    def examples(self, data):
        dice, examples = random.Random(0), []
        for number, pair in enumerate([*self.flukes, *self.pairs * (800 // len(self.pairs))]):
            sureness = 2.0 if number < len(self.flukes) else dice.uniform(6, 9)
            labels = pair if f"example {number}" in self.labelled else (-100, -100)
            examples.append(Example(torch.tensor([pair, [sureness] * 2, labels]), sum(pair)))
        return examples, examples[-8:]

    def network(self):
        return torch.nn.Linear(1, 1)

    def inputs(self, network, xs):
        digits, sureness, labels = torch.stack(list(xs)).unbind(1)
        classes = torch.eye(10, device=digits.device)
        read = classes[self.reading][digits.long()] * sureness[..., None]
        logits = read + 0.3 * classes[digits.long()] + 0 * network.bias
        return {"digit": logits, "observed": {"digit": labels.long()}}


class Crossing(Fixed):
    rules = ruleengine.loads("neural red. neural person. output stop/0. stop :- red ; person.")

    def examples(self, data):
        worlds = list(product((-5.0, 5.0), repeat=2)) * 20
        examples = [Example(torch.tensor(world), max(world) > 0) for world in worlds]
        return examples, examples

    def inputs(self, network, xs):
        red, person = (torch.stack(list(xs)) + 0 * network.bias).T
        return {"red": red, "person": person}


@pytest.fixture
def train(cli, tmp_path, monkeypatch):
    """Return the last lines and the metrics. Each run's pictures would take most of the time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ruleengine.neural._runs.report.page.galleries", lambda *_: [])
    monkeypatch.setitem(sys.modules, "own_tasks", sys.modules[__name__])

    def train(*arguments, task=Fixed, **attributes):
        own = type("Own", (task,), attributes)
        monkeypatch.setattr(sys.modules[__name__], "Own", own, raising=False)
        out = Path(f"run{len(list(Path().glob('run*')))}")
        status, printed, errors = cli("train", *arguments or ["own_tasks:Own"], "--out", out)
        assert status == 0 and "could not make" not in errors, errors
        metrics = json.loads((out / "metrics.json").read_text())
        return printed.rpartition("\n\n")[2], metrics.get("shortcuts")

    return train


def classes_in(names):
    return {digit for name in names for digit in EIGHT_PAIRS[int(name.split()[1]) % 8]}


@pytest.mark.parametrize("reading", [SWAPPED, MERGED, MERGED_ON_EVENS])
def test_a_wrong_reading_is_reported_until_the_named_rows_are_labelled_and_read(train, reading):
    lines, found = train(reading=reading)
    assert lines.startswith("Shortcuts: the right answers may come from wrong concepts.")
    assert found["risk"] and found["rows_that_fit"] == found["rows"] == 760
    unused = [str(digit) for digit in range(10) if digit not in reading]
    assert found["unused_classes"].get("digit", []) == unused
    assert found["other_readings"] or unused
    named = found["rows_to_label"]
    assert classes_in(named) == set(range(10)) and len(named) <= 22 and named[0] in lines
    assert named[0] in Path("run0/report.html").read_text()
    lines, found = train(reading=RIGHT, labelled=named)
    assert lines.startswith("Shortcuts: none found.") and "cannot show" in lines
    assert found["risk"] is False and found["concept_labels"] == 2 * len(named)


def test_all_pairs_leave_no_risk(train):
    _, found = train(pairs=ALL_PAIRS)
    assert (found["risk"], found["other_readings"], found["rows_to_label"]) == (False, [], [])


def test_labels_count_only_for_what_they_settle(train):
    _, found = train(labelled=[f"example {n}" for n in (0, 8, 16)])
    assert found["risk"] and found["concept_labels"]
    for reading in found["other_readings"]:
        assert not any(f"{even} as" in reading for even in (0, 2, 4, 6, 8))
    lines, found = train(reading=SWAPPED, labelled=[f"example {n}" for n in range(8)])
    assert found["risk"] and found["concept_labels_misread"] == found["concept_labels"] > 0
    assert "It misreads" in lines


def test_rows_that_are_right_by_chance_hide_no_shortcut(train):
    assert train(flukes=[(2, 2), (3, 3), (4, 4), (5, 5)])[1]["other_readings"]


def test_classes_that_the_data_lacks_are_no_risk_once_the_others_are_labelled(train):
    pairs = list(product(range(4), repeat=2))
    _, found = train(pairs=pairs)
    assert found["risk"] and not found["other_readings"]
    lines, found = train(pairs=pairs, labelled=found["rows_to_label"])
    assert found["risk"] is False and "classes of `digit`: 4, 5, 6, 7, 8, 9." in lines


def test_inputs_trade_places_only_if_they_share_their_data(train):
    lines, found = train(task=Crossing)
    assert "swapping `red` and `person`" in lines
    assert any(int(name.split()[1]) % 4 in (1, 2) for name in found["rows_to_label"])
    assert train(task=Crossing, shared_sources=())[1]["risk"] is False


def test_it_says_when_it_cannot_tell(train, monkeypatch):
    lines, found = train(reading=[0] * 10)
    assert found["risk"] is None and "too early to tell" in lines and not found["rows_to_label"]
    monkeypatch.setattr(analysis, "_SECONDS", 1e-6)
    lines, found = train()
    assert found["risk"] is None and "cannot tell, since the search passed its limit" in lines


def test_a_table_with_numbers_mixed_lengths_and_concept_labels(train, write):
    rules = write(
        "neural item(int) -> {pen, ink, cap}. given most -> number. output fits/0. "
        "fits :- most(M), N is count(I : item(I, pen) ; item(I, ink)), N =< M."
    )
    dice, rows = random.Random(0), []
    for number in range(120):
        items, most = dice.choices(["pen", "ink", "cap"], k=dice.choice([1, 2])), number % 2 + 0.5
        cells = [f"a {item} {dice.choice('abcdefgh')}" for item in items] + [""] * (2 - len(items))
        rows.append(([*cells, str(most), str(len(items) - items.count("cap") <= most)], items))

    def trained(named):
        lines = ["item_0,item_1,most,fits,item_0_label,item_1_label"]
        for line, (cells, items) in enumerate(rows, 2):
            labels = items if f"line {line}" in named else []
            lines.append(",".join([*cells, *labels, "", ""][:6]))
        return train(rules, "--data", write("\n".join(lines), "items.csv"), "--epochs", 15)

    lines, found = trained([])
    assert "fill in `item_0_label`, `item_1_label` for these rows" in lines
    assert found["risk"] and len(found["rows_to_label"]) <= 8
    lines, found = trained(found["rows_to_label"])
    assert found["risk"] is False and found["concept_labels"] >= 3
    assert "can learn so few by heart" in lines
