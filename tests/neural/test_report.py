"""`report.html`, which every run leaves."""

import base64
import io
import json
import sys
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest
import torch
from PIL import Image

import ruleengine
from ruleengine.neural import Adapter, Example, Keyed, Task
from ruleengine.neural._runs import results
from ruleengine.neural._runs.report import gallery, page, plots
from ruleengine.neural._runs.report.finding import Finding
from ruleengine.neural._runs.report.views import view
from ruleengine.neural._training.concepts import concepts_in

HOSTILE = "</td></pre><script>alert(1)</script><img src=x onerror=\"'&amp;{{7*7}}"


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()
        self.handle_data, self.handle_endtag = self.tree.data, self.tree.end

    def handle_starttag(self, tag, attributes):
        self.tree.start(tag, dict(attributes))
        if tag in ("meta", "link", "img"):
            self.tree.end(tag)


def report():
    (parser := Page()).feed(Path("run/report.html").read_text())
    return parser.tree.close()


def text(element):
    return " ".join("".join(element.itertext()).split())


def shelves(root):
    return {text(shelf.find("h4/b")): shelf for shelf in root.iterfind(".//div[@class='shelf']")}


def bar(place):
    picture = torch.zeros(10, 10)
    picture[3 * place] = 1
    return picture


class Bars(Task):
    """Three pictures of a bar, and the sum of their heights. Two test labels are wrong."""

    rules = ruleengine.loads(
        "neural d(0..2) -> 0..2. output s/1. s(S) :- S is sum(D, I : d(I, D))."
    )
    epochs, learning_rate = 4, 0.1

    def examples(self, data):
        rows = torch.randint(3, (240, 3)).tolist()
        examples = [Example(torch.stack(list(map(bar, r))), sum(r), 3, {"d": r}) for r in rows]
        mislabelled = [Example(e.x, e.y + 1, 3, e.symbols) for e in examples[:2]]
        return examples[:200], [*examples[200:], *mislabelled]

    def network(self):
        layers = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(100, 3))
        return Adapter(self.rules, "d", layers)


@pytest.fixture
def train(cli, write, monkeypatch):
    def train(task, *options):
        monkeypatch.setitem(sys.modules, "own_tasks", SimpleNamespace(task=task))
        status, output, errors = cli("train", "own_tasks:task", "--out", "run", *options)
        assert status == 0, errors
        return output, errors

    return train


@pytest.mark.usefixtures("drawing")
def test_it_shows_the_figures_each_class_and_the_errors(train):
    output, errors = train(Bars)
    assert "warning" not in errors
    root, metrics = report(), json.loads(Path("run/metrics.json").read_text())
    torch.manual_seed(0)
    labels = [example.y for example in Bars().examples(None)[1]]
    baseline = max(map(labels.count, labels)) / 42
    assert metrics["majority_accuracy"] == baseline and f"baseline {baseline:.1%}" in output
    tiles = [text(tile[1]) for tile in root.find(".//dl[@class='tiles']")]
    assert tiles[:2] == [f"{40 / 42:.1%}", f"{baseline:.1%}"]
    assert list(shelves(root)) == ["0", "1", "2"]
    for name, shelf in shelves(root).items():
        [picture] = shelf.iterfind(".//img")  # equal samples are shown once
        pixels = Image.open(io.BytesIO(base64.b64decode(picture.get("src").partition(",")[2])))
        assert np.array_equal(pixels, 255 * bar(int(name)))
    wrong = root.findall(".//article")
    assert sorted(text(each.find("h3/bdi")) for each in wrong) == sorted(map(str, labels[-2:]))
    for each in wrong:
        answer = int(text(each.find("h3/bdi"))) - 1
        assert text(each.find(".//pre")).startswith(f"s({answer}) ")
        assert len(each.findall(".//img")) == 3
    matrix = root.find(".//table[@class='matrix']")
    counts = [
        sum(int(c.text) for c in matrix.iterfind(f".//td[@class='{k}']")) for k in ("hit", "miss")
    ]
    assert counts == [40, 2]
    curve = root.find(".//section[@id='curves']/img").get("src").partition(",")[2]
    assert base64.b64decode(curve) == Path("run/learning_curve.png").read_bytes()


@pytest.mark.usefixtures("drawing")
def test_users_text_stays_text_and_nothing_is_fetched(cli, write, monkeypatch):
    quoted = HOSTILE.replace("'", "")
    write(f"neural x -> {{'{quoted}', b}} from (words, n). output x/1.", "a.rules")
    cell = '"' + HOSTILE.replace('"', '""') + '"'
    label = '"' + quoted.replace('"', '""') + '"'
    rows = [f"{cell},{n},{label}," for n in range(200)] + [f"{cell},5,b,test"]
    write("\n".join(["words,n,answer,split", *rows]), "<b>.csv")
    finding = Finding(HOSTILE, HOSTILE, [HOSTILE], [[HOSTILE], [HOSTILE]])
    monkeypatch.setattr(results, "ANALYSES", [lambda run: finding])
    status, output, errors = cli("train", "a.rules", "--data", "<b>.csv", "--out=run", "--epochs=1")
    assert status == 0 and "could not" not in errors and output.endswith(f"{HOSTILE}\n")
    root = report()
    assert [each.get("class") for each in root.iter() if each.tag in ("script", "img")] == ["plot"]
    assert HOSTILE in text(root.find(".//section[@id='classes']")) and "<b>.csv" in text(root)
    assert quoted in text(root.find(".//article//pre"))
    assert all(each.get("href", "#").startswith(("#", "data:")) for each in root.iter())
    assert "url(" not in root.find(".//style").text


def test_it_stays_small_with_many_classes_and_large_pictures(train):
    class Many(Task):
        rules = ruleengine.loads("neural c -> 0..399. output c/1.")
        epochs = 1

        def examples(self, data):
            examples = [Example(torch.tensor(n), (7 * n + 1) % 400) for n in range(1_200)]
            return examples[:9], examples

        def network(self):
            return torch.nn.Linear(1, 1)

        def inputs(self, network, xs):
            return {"c": 9 * torch.eye(400)[torch.stack(xs) % 400] + network.bias}

        def show(self, example, name=None, position=0):
            return Image.effect_noise((30, 30), 40).resize((200, 150)).rotate(int(example.x))

    train(Many)
    root = report()
    assert Path("run/report.html").stat().st_size < 2 << 20
    assert len(shelves(root)) == 200 and "rarest classes are left out" in text(root)
    assert len(root.findall(".//article")) == 10


def test_a_failure_to_draw_loses_nothing(train, cli, monkeypatch):
    def fail(*arguments):
        raise ZeroDivisionError("a slip")

    monkeypatch.setattr(results, "ANALYSES", [fail])
    monkeypatch.setattr(plots, "learning_curve", fail)
    monkeypatch.setattr(Bars, "show", fail)
    assert "ZeroDivisionError: a slip" in train(Bars, "--epochs=1")[1]
    assert text(report()).count("This report could not make") == 4
    Path("run/report.html").unlink()
    monkeypatch.setattr(page, "_template", fail)
    output, errors = train(Bars, "--epochs=1", "--resume")
    assert "could not make report.html" in errors and "report.html" not in output
    assert {path.name for path in Path("run").iterdir()} == {"checkpoint.pt", "metrics.json"}


def test_concepts_leave_out_the_padding():
    kb = ruleengine.loads("neural e(int, {a, b}). neural k(any) -> {x, y}. o :- e(_, _), k(_, x).")
    edges = torch.tensor([[[9.0, -9], [0, 9]], [[-9, torch.inf], [9, 9]]])
    keyed = Keyed([["p"], []], torch.tensor([[[0.0, 9], [9, 0]]] * 2))
    arguments = {"e": edges, "k": keyed, "lengths": {"e": [2, 1]}}
    first, second = (concepts_in(kb.inputs, arguments, row) for row in (0, 1))
    assert [(c.subject, c.value) for c in second] == [("e(0, a)", False), ("e(0, b)", True)]
    assert (first[-1].subject, first[-1].value, len(first)) == ("k(p)", "y", 5)
    assert (first[2].probability, second[1].probability) == (0.5, 1)


def test_a_typical_row_has_the_median_of_amounts_and_dates():
    rows = [
        {"pay": "$9,000.00", "day": "3 May 2021", "size": "1e-3", "town": "Ely"},
        {"pay": "$100.00", "day": "1 April 2022", "size": "NA", "town": "Rye"},
        {"pay": "$850.00", "day": "9 June 2020", "size": "7", "town": "Rye"},
    ]
    expected = {"pay": "$850.00", "day": "3 May 2021", "size": "1e-3", "town": "Rye"}
    assert gallery._typical(list(map(view, rows))) == expected
