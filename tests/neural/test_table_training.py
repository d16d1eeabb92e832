"""`ruleengine train my.rules --data table.csv`, and `predict` on a table."""

import csv
import io
import json
import random
import shutil
import struct
import zlib
from fractions import Fraction
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow
import pytest
import torch
from PIL import Image
from pyarrow import parquet

import ruleengine
from ruleengine.neural import Example, Task
from ruleengine.neural._samples.options import TableOptions
from ruleengine.neural._samples.task import TableTask
from ruleengine.neural.networks._picture_files import open_grey

SUM = "neural d(int) -> 0..2.\noutput total/1.\ntotal(S) :- S is sum(D, I : d(I, D)).\n"
WORDS = ["none at all", "just one", "a pair"]
TRAIN = ("train", "sum.rules", "--data", "table.csv", "--out", "run")


def table(cell, rows=240):
    """Return rows of one to three cells, each standing for 0, 1 or 2, and their sum."""
    dice, lines = random.Random(0), [["d_0", "d_1", "d_2", "answer"]]
    for _ in range(rows):
        numbers = dice.choices(range(3), k=dice.randint(1, 3))
        lines.append([*map(cell, numbers), *[""] * (3 - len(numbers)), sum(numbers)])
    return lines


def as_csv(rows, **options):
    csv.writer(file := io.StringIO(), **options).writerows(rows)
    return file.getvalue()


def metrics():
    return json.loads(Path("run/metrics.json").read_text())


@pytest.fixture
def features(write):
    write(SUM, "sum.rules")
    for number in range(3):
        np.save(f"{number}.npy", np.eye(3)[number])
    write(as_csv(rows := table("{}.npy".format)), "table.csv")
    return rows


def test_the_starter_learns_and_its_run_stands_alone(cli, write):
    assert cli("init", "my sums")[0] == 0
    assert cli("check", "--strict", "my sums/sum.rules")[0] == 0
    assert "already exists" in cli("init", "my sums")[2]
    train = ("train", "my sums/sum.rules", "--data", "my sums/table.csv", "--out", "run")
    assert cli(*train, "--epochs", 4)[0] == 0 and metrics()["test_accuracy"] >= 0.9
    Path("my sums/sum.rules").unlink()
    assert cli("predict", "run", "my sums/table.csv", "--out", "answers.csv")[0] == 0
    rows = list(csv.DictReader(Path("answers.csv").read_text().splitlines()))
    assert sum(row["predicted"] == row["answer"] for row in rows) >= 0.9 * len(rows) == 1350


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--method ws-nesyl",
        "--method gsm",
        "--method ngs",
        "--method deepproblog",
        "--inference sample --draws 256",
        "--inference fuzzy",
        "--inference auto",
    ],
)
def test_every_method_and_inference_learns_from_a_table(cli, features, options):
    status, _, errors = cli(*TRAIN, "--epochs", 3, *options.split())
    assert status == 0 and metrics()["test_accuracy"] == 1, errors


def test_the_baseline_without_rules_learns_from_a_table(cli, features):
    assert cli(*TRAIN, "--epochs", 12, "--method", "end-to-end")[0] == 0
    assert metrics()["test_accuracy"] >= 0.7


def test_texts_are_learnt_and_never_become_formulas(cli, write):
    write(SUM, "sum.rules")
    write(as_csv(table(WORDS.__getitem__)), "table.csv")
    assert cli(*TRAIN, "--epochs", 2)[0] == 0
    write('D_0;D_1;=note\r\nA pair;just one;"=HYPERLINK(""x"")"\r\n@a pair;;-3\r\n', "new.csv")
    header, *rows = csv.reader(io.StringIO(cli("predict", "run", "new.csv")[1]), delimiter=";")
    assert header == ["D_0", "D_1", "'=note", "predicted", "probability"]
    assert [row[:4] for row in rows] == [
        ["A pair", "just one", '\'=HYPERLINK("x")', "3"],
        ["'@a pair", "", "-3", "2"],
    ]


def test_several_inputs_a_given_column_and_a_users_network(cli, features, write, monkeypatch):
    rules = "neural a -> 0..2. neural b -> 0..2. given how -> {add, keep}. output result/1.\n"
    rules += "result(A + B) :- how(add), a(A), b(B).\nresult(A) :- how(keep), a(A).\n"
    write(rules, "sum.rules")
    rows = [(a, b, how) for a in range(3) for b in range(3) for how in ("Add", "keep")] * 10
    rows = [(f"{a}.npy", f"{b}.npy", how, a + b * (how == "Add")) for a, b, how in rows]
    write(as_csv([("a", "b", "how", "result"), *rows]), "table.csv")
    code = "from torch.nn import Linear, Sequential\n"
    write(code + "def make(n): return Sequential(Linear(3, 512), Linear(512, n))", "own_network.py")
    monkeypatch.syspath_prepend(".")
    assert cli(*TRAIN, "--epochs", 8, "--network", "own_network:make")[0] == 0
    assert metrics()["test_accuracy"] == 1
    assert "add --network own_network:make" in cli("predict", "run", "table.csv")[2]
    assert cli("predict", "run", "table.csv", "--network", "own_network:make")[0] == 0


def test_a_learned_table_is_left_as_rules(cli, write):
    rules = "type k = {a, b}. given x -> k. learned maps(k) -> k. output y(k).\n"
    write(rules + "y(Y) :- x(X), maps(X, Y).\n", "sum.rules")
    write("x,answer\n" + "a,b\nb,a\n" * 20, "table.csv")
    assert cli(*TRAIN)[0] == 0
    text = Path("run/learned.rules").read_text()
    assert "maps(a, b)." in text and "maps(b, a)." in text and "maps(a, a)" not in text


def test_a_table_as_people_save_it_trains_the_same(cli, features, write):
    cli(*TRAIN, "--epochs", 1)
    clean, (header, *rows) = metrics()["history"], features
    shutil.rmtree("run")
    untidy = [["My sums"], [], [f" {name.upper()} " for name in header], [""] * 4, *rows, []]
    write("\ufeff" + as_csv(untidy, delimiter=";"), "table.csv")
    assert cli(*TRAIN, "--epochs", 1)[0] == 0 and metrics()["history"] == clean


def test_a_run_on_a_table_resumes_only_with_its_rules(cli, features, write, monkeypatch):
    cli(*TRAIN, "--epochs", 3)
    whole, save = metrics()["history"], torch.save
    shutil.rmtree("run")

    def save_once(saved, *arguments):
        if len(saved["progress"]["history"]) > 1:
            raise KeyboardInterrupt
        save(saved, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", save_once)
        assert cli(*TRAIN, "--epochs", 3)[0] == 130
    write(SUM + "total(9) :- d(0, 0), d(0, 1).\n", "sum.rules")
    assert cli(*TRAIN, "--epochs", 3, "--resume")[0] == 1
    write(SUM, "sum.rules")
    Path(f"run/.{'0' * 32}.partial").touch()
    assert cli(*TRAIN, "--epochs", 3, "--resume")[0] == 0 and metrics()["history"] == whole
    assert not list(Path("run").glob("*.partial"))


def test_every_bad_row_is_reported_before_training(cli, features, write):
    write("not an array", "broken.npy")
    np.save("wide.npy", np.zeros(4))
    bad = [
        (["gone.npy", "", "", 1], "gone.npy: no such file"),
        (["broken.npy", "", "", 1], "broken.npy is damaged"),
        (["wide.npy", "", "", 1], "expected the shape [3], got [4]"),
        (["1.npy", "", "", 3], "cannot derive the answer 3"),
        (["1.npy", "", "1.npy", 2], "`d_1` is empty"),
    ]
    write(as_csv([*features, *(row for row, _ in bad)]), "table.csv")
    status, _, errors = cli(*TRAIN)
    assert status == 1 and not Path("run/checkpoint.pt").exists()
    for number, (line, (_, words)) in enumerate(zip(errors.splitlines()[1:], bad, strict=True)):
        assert f"table.csv:{242 + number}:" in line and words in line


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("d_0,total_\n0.npy,0\n", "", "no column `answer`"),
        ("d_0,verdict\n0.npy,0\n", "", "--label names another column"),
        ("d_0,d_2,answer\n0.npy,0.npy,0\n", "", "no column `d_1`"),
        ("d_0,answer\n", "", "no rows"),
        ("d_0,answer,Total\n0.npy,0,0\n", "", "both `answer` and `Total` would be the label"),
        ("d_0,d1,answer\n0.npy,0.npy,0\n", "", "`d1`; did you mean `d_1`?"),
        ("dd_0,d_1,answer\n0.npy,0.npy,0\n", "", "`dd_0`; did you mean `d_0`?"),
        ("d_1,answer\n0.npy,0\n", "", "no column `d_0`"),
        ("d,d_1,answer\n0.npy,0.npy,0\n", "", "no column `d_0`"),
        ("d_0,answer\n0.npy,0\n", "", "too few labelled rows"),
        ("d_0,answer,split\n0.npy,0,later\n", "", "table.csv:2: expected `split`"),
        ("d_0,answer\nbroken.png,0\n", "", "table.csv:2: "),
        (None, "--device abacus", "cannot use --device abacus"),
        (None, "--digits 2", "does not apply to a table"),
        (None, "--out /proc/run", "/proc/run"),
    ],
)
def test_misuse_is_explained(cli, features, write, text, options, words):
    write("no picture", "broken.png")
    write(text or as_csv(features), "table.csv")
    status, out, errors = cli(*TRAIN, *options.split())
    assert status == 1 and words in errors and "epoch" not in out


@pytest.fixture
def reviews(cli, write):
    """A run on two columns of reviews. Returns what `predict` makes of a table."""
    write(
        "neural review(int) -> {bad, good}. output liked/0. liked :- \\+ review(_, bad).",
        "sum.rules",
    )
    rows = "fine,,al,yes\nfine,dull,bo,no\ndull,fine,al,no\nfine,fine,bo,yes\n" * 3
    write("review_0,review_1,reviewer,answer\n" + rows, "table.csv")
    assert cli(*TRAIN, "--epochs", 1)[0] == 0
    return lambda text, *options: cli("predict", "run", write(text, "new.csv"), *options)


def test_a_misspelt_column_never_makes_a_shorter_sample(reviews):
    for header, meant in [
        ("review_0,reveiw_1", "review_1"),
        ("review_0,Review1", "review_1"),
        ("review_0,review_l", "review_1"),
        ("reveiw_0,review_1", "review_0"),
        ("review,reviews_1", "review_1"),
    ]:
        status, _, errors = reviews(f"{header}\nfine,dull\n")
        assert status == 1 and f"did you mean `{meant}`" in errors, header
    assert "no column `review_0`" in reviews("review_1\nfine\n")[2]
    for header in ("review_0,reviewer", "review_0,notes"):
        assert reviews(f"{header}\nfine,dull\n")[0] == 0


def test_predict_keeps_the_users_cells(reviews):
    lines = ["Review_0 ,probability, note", " fine ,0.25,  a  b ", "dull,high,"]
    header, *rows = reviews("\n".join(lines))[1].splitlines()
    assert header == f"{lines[0]},predicted_2,probability_2"
    assert [row.rsplit(",", 2)[0] for row in rows] == lines[1:]
    for text, out, start in [
        ("review_0\nfine\n", "one.csv", "review_0,predicted,"),
        ("review_0\tn\nfine\t1\n", "two.csv", "review_0,n,predicted,"),
        ("review_0;n\nfine;1\n", "two.csv", "review_0;n;predicted;"),
        ("review_0,n\nfine,1\n", "two.tsv", "review_0\tn\tpredicted\t"),
    ]:
        assert reviews(text, "--out", out)[0] == 0 and Path(out).read_text().startswith(start)
    assert "name a .csv" in reviews("review_0\nfine\n", "--out", "answers.xlsx")[2]


def labelled(write, rules, cells, header="x,answer"):
    """Return the labels of a table with these cells in its last column, or the error."""
    rows = [header.split(","), *(["a text", cell] for cell in cells)]
    write(as_csv(rows), "table.csv")
    task = TableTask(ruleengine.loads(rules), Path("table.csv"), TableOptions())
    try:
        examples = [example for part in task.split_examples(None) for example in part]
    except ruleengine.Error as error:
        return str(error)
    labels = {example.x.line: example.y for example in examples}
    return [labels.get(line) for line in range(2, len(cells) + 2)]


def copying(classes, output="y/1"):
    return f"neural x -> {classes}. type t = {classes}. output {output}. y(X) :- x(X)."


@pytest.mark.parametrize(
    ("rules", "cells", "labels"),
    [
        (
            copying("{good, so_so}"),
            "Good|GOOD|So so|NA|so-so",
            ["good"] * 2 + ["so_so", None, "so_so"],
        ),
        (copying("{good, na}", "y(t)"), "Good|NA|N/A|'good'", ["good", "na", None, "good"]),
        ("neural x. output x/0.", "Y|n|1.0|0.0|TRUE|nan", [True, False] * 2 + [True, None]),
        (copying("{yes, no}"), "Y|No|1|FALSE|", ["yes", "no", "yes", "no", None]),
        (copying("0..12"), "1.0|0.0|+5|09|NaN|#N/A", [1, 0, 5, 9, None, None]),
        (copying("0..1999"), "1|1,234|2", [1, 1234, 2]),
        (copying("0..2 | {none}"), "None|1.0|2|NULL", ["none", 1, 2, None]),
        (copying("{'007', '7'}"), "007|7|7", ["007", "7", "7"]),
        (copying("{a, 'A'}"), "a|A|a", ["a", "A", "a"]),
        (
            "neural x -> 0..3. output y/1. y(X / 3) :- x(X).",
            "0,333333|2/3|1",
            [0.333333, Fraction(2, 3), 1],
        ),
        (
            "neural x -> 0..1. output y/2. y(X, a) :- x(X).",
            "0, a|(1, 'a')|NA|[1,a]",
            [(0, "a"), (1, "a"), None, (1, "a")],
        ),
    ],
)
def test_labels_are_read_as_people_and_pandas_write_them(write, rules, cells, labels):
    assert labelled(write, rules, cells.split("|")) == labels


@pytest.mark.parametrize(
    ("rules", "cells", "words"),
    [
        (copying("{good, bad}"), "good|godo|godo", [":3: ", ":4: ", "did you mean `good`"]),
        (copying("0..2"), "1|two|7", [":3: expected a number", ":4: the rules cannot derive"]),
        (copying("0..2"), "1|[1]|f(a)", [":3: the rules cannot", ":4: the rules cannot"]),
        (copying("0..1999"), "1|1,234 €|2", [":3: ", "1234"]),
        ("neural x. output x/0.", "yes|maybe|2", [":3: expected true or false", ":4: "]),
    ],
)
def test_each_bad_label_is_named_with_its_line(write, rules, cells, words):
    message = labelled(write, rules, cells.split("|"))
    assert all(word in message for word in words), message


def test_labels_are_read_for_rules_that_are_too_large_to_ground(cli, features, write):
    write(as_csv(features[:20]), "table.csv")
    options = "--inference sample --draws 16 --max-atoms 10 --epochs 1"
    status, _, errors = cli(*TRAIN, *options.split())
    assert status == 0, errors


@pytest.mark.parametrize("output", ["y/1", "y(t)"])
def test_the_answers_true_and_false_are_learnt_and_written(cli, features, write, output):
    write(copying("{true, false}", output), "sum.rules")
    write("x,answer\n" + "0.npy,TRUE\n1.npy,False\n0.npy,Y\n1.npy,0.0\n" * 5, "table.csv")
    assert cli(*TRAIN, "--epochs", 10)[0] == 0 and metrics()["test_accuracy"] == 1
    rows = list(csv.DictReader(cli("predict", "run", "table.csv")[1].splitlines()))
    assert [row["predicted"] for row in rows] == ["true", "false"] * 10


def test_labels_are_checked_for_rules_with_no_input(cli, write):
    write("t(_)::c(heads); t(_)::c(tails). output c/1.", "sum.rules")
    write("answer\n" + "Heads\ntails\n" * 5 + "tials\n", "table.csv")
    assert "table.csv:12: the rules cannot derive the answer tials" in cli(*TRAIN)[2]
    write("answer\n" + "Heads\ntails\n" * 5, "table.csv")
    assert cli(*TRAIN, "--epochs", 1)[0] == cli("predict", "run", "table.csv")[0] == 0


def test_every_format_trains_and_predicts_alike(cli, features, write):
    """Here the columns count from 1, and the labels are floats, since one is unknown."""
    write(SUM.replace("output", "given sure. output").replace(":- ", ":- sure, "), "sum.rules")
    header = ["d_1", "d_2", "d_3", "sure", "answer"]
    rows = [[*(cell or None for cell in row[:3]), True, float(row[3])] for row in features[1:60]]
    rows[0][-1] = None
    write(as_csv([header, *rows]), "table.csv")
    as_r_writes = [["NA" if cell is None else cell for cell in row] for row in [header, *rows]]
    write(as_csv(as_r_writes, delimiter="\t"), "table.tsv")
    parquet.write_table(
        pyarrow.table(dict(zip(header, zip(*rows, strict=True), strict=True))), "table.parquet"
    )
    book = openpyxl.Workbook()
    for row in [["My sums"], header, *rows]:
        book.active.append(row)
    book.save("table.xlsx")
    results = []
    for number, name in enumerate(["table.csv", "table.tsv", "table.parquet", "table.xlsx#Sheet"]):
        status, _, errors = cli(
            "train", "sum.rules", "--data", name, "--epochs", 1, "--out", number
        )
        assert status == 0, errors
        assert cli("predict", number, name, "--out", "answers.csv")[0] == 0
        answers = [row[-2:] for row in csv.reader(Path("answers.csv").read_text().splitlines())]
        results.append((json.loads(Path(f"{number}/metrics.json").read_text())["history"], answers))
    assert results == [results[0]] * 4 and len(answers) == 60


def colour_png(path, values):
    """Pillow writes no colour picture of 16 bits."""
    rows = b"".join(b"\0" + row.astype(">u2").repeat(3).tobytes() for row in values)
    header = struct.pack(">IIBBBBB", *values.shape[::-1], 16, 2, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    parts = [struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks]
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))


def grey(dtype):
    return lambda path, values: Image.fromarray(values.astype(dtype)).save(path)


def picture_task(stored=None):
    kb = ruleengine.loads("neural d -> 0..2. output s/1. s(D) :- d(D).")
    return TableTask(kb, Path("table.csv"), TableOptions(), stored)


@pytest.mark.parametrize(
    ("ending", "save", "low", "high"),
    [
        ("png", grey(np.uint16), 0, 240),
        ("png", grey(np.uint16), 0, 4_095),
        ("tif", grey(np.uint16), 32_768, 33_008),
        ("tif", grey(np.int32), -1_000, 3_000_000),
        ("tif", grey(np.float32), 0, 1),
        ("png", colour_png, 0, 15 * 256),
    ],
)
def test_deep_pictures_are_scaled_by_the_range_of_them_all(write, ending, save, low, high):
    shares = np.arange(64).reshape(8, 8) % 16 / 15
    for name, brightness in [("bright", 1), ("dim", 0.4), ("beyond", 9)]:
        save(f"{name}.{ending}", low + (high - low) * brightness * shares)
    write(f"d,answer\ndim.{ending},0\nbright.{ending},1\n", "table.csv")
    pictures = picture_task(picture_task().reader.state()).feeds["d"].pictures
    paths = [Path(f"dim.{ending}"), Path(f"bright.{ending}")]
    dim, bright = pictures.batch(paths, "cpu", None)[:, 0].numpy()
    assert bright == pytest.approx(shares, abs=0.07) and dim.max() == pytest.approx(0.4, abs=0.01)
    with pytest.raises(ruleengine.Error, match="was trained on values from"):
        pictures.check(Path(f"beyond.{ending}"))
    assert np.asarray(open_grey(Path(f"bright.{ending}"))) / 255 == pytest.approx(shares, abs=0.07)


def test_a_deep_picture_of_unknown_scale_is_refused(write):
    values = np.arange(64).reshape(8, 8)
    grey(np.uint8)("plain.png", values)
    grey(np.uint16)("faint.png", values)
    grey(np.uint16)("full.png", values * 1_040)
    colour_png("colour.png", values)
    write("d,answer\nplain.png,0\n", "table.csv")
    pictures = picture_task().feeds["d"].pictures
    [[full]] = pictures.batch([Path("full.png")], "cpu", None).numpy()
    assert full == pytest.approx(values / 63, abs=0.01)
    with pytest.raises(ruleengine.Error, match="trained on no such picture"):
        pictures.check(Path("faint.png"))
    write("d,answer\ncolour.png,0\n", "table.csv")
    with pytest.raises(ruleengine.Error, match="only the upper 8"):
        picture_task()


def test_the_default_task_pads_and_passes_lengths():
    xs = [Example(torch.ones(length, 3), 0).x for length in (1, 3)]
    network = torch.nn.Module()
    network.forward = lambda x: {"d": x}
    inputs = Task().inputs(network, xs)
    assert inputs["lengths"] == {"d": [1, 3]} and inputs["d"].sum(2).tolist() == [
        [3, 0, 0],
        [3] * 3,
    ]
