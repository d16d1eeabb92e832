import functools
import gzip
import hashlib
import http.server
import json
import random
import threading
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

from ruleengine import Error
from ruleengine.neural._recipes import multihop_formula
from ruleengine.neural._recipes.addition import mnist
from ruleengine.neural._recipes.addition.task import addition
from ruleengine.neural._recipes.formula.hwf import SYMBOLS, load_hwf
from ruleengine.neural._recipes.formula.task import DisjointFormula
from ruleengine.neural._recipes.multihop_formula.task import MultihopFormula

IDX_NAMES = [
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
]


def printed(text, side, number):
    picture = Image.new("L", (side, side), 255)
    font = ImageFont.load_default(side * 0.8)
    ImageDraw.Draw(picture).text(
        (side / 2 + number % 3, side / 2 + number // 3), text, 0, font, "mm"
    )
    return picture


@pytest.fixture(scope="module")
def hwf(tmp_path_factory):
    """A small data set in HWF's layout, with printed symbols."""
    root, dice = tmp_path_factory.mktemp("hwf"), random.Random(0)
    for index, symbol in enumerate(SYMBOLS):
        (folder := root / f"Handwritten_Math_Symbols/s{index}").mkdir(parents=True)
        for number in range(9):
            printed(symbol, 45, number).save(folder / f"{number}.jpg")
    for name, count in [("train", 90), ("test", 45)]:
        texts = [
            "".join(dice.choice("+-*/" if i % 2 else "123456789") for i in range(1 + n % 3 * 2))
            for n in range(count)
        ]
        entries = [
            {
                "expr": t,
                "res": eval(t),
                "img_paths": [f"s{SYMBOLS.index(s)}/{dice.randrange(9)}.jpg" for s in t],
            }
            for t in texts
        ]
        (root / f"expr_{name}.json").write_text(json.dumps(entries))
    return root


@pytest.fixture
def digits(tmp_path):
    labels = (np.arange(3060) % 10).astype(np.uint8)
    pictures = np.stack(
        [255 - np.asarray(printed(str(d), 28, n % 9)) for n, d in enumerate(labels)]
    )
    arrays = {
        "x_train": pictures[:3000],
        "y_train": labels[:3000],
        "x_test": pictures[3000:],
        "y_test": labels[3000:],
    }
    np.savez(tmp_path / "mnist.npz", **arrays)
    return arrays


@pytest.mark.parametrize(
    ("arguments", "least"),
    [
        ("formula --epochs 12", 0.5),
        ("formula --split disjoint --method ngs --epochs 12", 0.5),
        ("formula --method end-to-end --epochs 40", 0.25),
        ("multihop-formula --method ws-nesyl --plr 0.5 --epochs 2", 0.5),
        ("multihop-formula --method deepproblog --epochs 2", 0.5),
    ],
)
def test_the_formula_tasks_learn(cli, hwf, tmp_path, monkeypatch, arguments, least):
    """Guessing reads one symbol in 13, and the commonest answer is right for one formula in 8."""
    monkeypatch.setattr(multihop_formula.task, "_TEST_HOPS", range(2, 6))
    monkeypatch.setattr(
        "ruleengine.neural._recipes.multihop_formula.task._TRAINING_HOPS", [1, 1, 2]
    )
    monkeypatch.setattr(MultihopFormula, "curriculum", [3] * 50)
    options = ["--data", hwf, "--patience", 40, "--out", tmp_path]
    assert cli("train", *arguments.split(), *options)[0] == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["symbol_accuracy"] or metrics["test_accuracy"]) >= least
    if "end-to-end" not in arguments:
        pictures = [hwf / f"Handwritten_Math_Symbols/s{index}/0.jpg" for index in (0, 9, 1)]
        assert "symbol(2," in cli("predict", tmp_path, *pictures)[1]


def test_long_addition_learns_from_sums_alone(cli, digits, tmp_path):
    assert (
        cli(
            "train",
            "addition",
            "--digits",
            3,
            "--data",
            tmp_path,
            "--epochs",
            1,
            "--out",
            tmp_path / "run",
        )[0]
        == 0
    )
    assert json.loads((tmp_path / "run/metrics.json").read_text())["test_accuracy"] >= 0.8


def test_each_mnist_picture_is_in_one_sum():
    examples = addition(3)._sums((torch.arange(100), torch.arange(100) % 10))
    assert len({int(picture) for e in examples for picture in e.x}) == 96 == 6 * len(examples)
    assert all(e.y == (e.x % 10).view(2, 3).sum(0) @ torch.tensor([100, 10, 1]) for e in examples)


def test_the_disjoint_split_shares_no_picture(hwf):
    train, validation, test = (
        {p.numpy().tobytes() for e in part for p in e.x}
        for part in DisjointFormula().split_examples(hwf)
    )
    assert not train & test and not train & validation and not validation & test


def test_multihop_formulas_run_from_the_left_through_whole_numbers(hwf):
    train, test = MultihopFormula().examples(hwf)
    assert ({e.size // 2 for e in train}, {e.size // 2 for e in test}) == (
        {2, 3, 4},
        set(range(2, 11)),
    )
    for example in train + test:
        text = "".join(SYMBOLS[s] for s in example.symbols["symbol"])
        values = [Fraction(text[0])]
        for i in range(1, len(text), 2):
            values.append(eval(f"values[-1] {text[i : i + 2]}"))
        assert values[-1] == example.y and all(v in range(100) for v in values)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[{", "expr_train.json is damaged"),
        ('[{"expr": "1"}]', "formula 1"),
        ('[{"expr": "1", "res": 1, "img_paths": ["x.jpg"]}]', "x.jpg: no such"),
    ],
)
def test_damaged_hwf_is_named(tmp_path, text, words):
    (tmp_path / "expr_train.json").write_text(text)
    with pytest.raises(Error, match=words):
        load_hwf(tmp_path)


def test_idx_files_read_as_the_archive_does(digits, tmp_path):
    (folder := tmp_path / "idx").mkdir()
    for name, array in zip(IDX_NAMES, digits.values(), strict=True):
        raw = (
            bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
        )
        (folder / f"{name}.gz").write_bytes(gzip.compress(raw))
    torch.testing.assert_close(mnist.load_mnist(folder), mnist.load_mnist(tmp_path / "mnist.npz"))
    (folder / f"{name}.gz").write_bytes(gzip.compress(raw[:-1]))
    with pytest.raises(Error, match=f"{name}.gz is damaged"):
        mnist.load_mnist(folder)


def test_downloads_are_checked_and_cached(digits, tmp_path, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(mnist, "URL", f"http://127.0.0.1:{server.server_port}/mnist.npz")
        with pytest.raises(Error, match="checksum"):
            mnist.load_mnist(None)
        assert not Path(tmp_path / "cache/mnist.npz").exists()
        monkeypatch.setattr(
            mnist, "SHA256", hashlib.sha256((tmp_path / "mnist.npz").read_bytes()).hexdigest()
        )
        assert len(mnist.load_mnist(None)[0][0]) == 3000
        (tmp_path / "mnist.npz").unlink()
        assert len(mnist.load_mnist(None)[0][0]) == 3000
        (tmp_path / "cache/mnist.npz").write_bytes(b"damaged")
        with pytest.raises(Error, match=r"cannot download .* --data"):
            mnist.load_mnist(None)
        server.shutdown()


def test_the_tasks_rules_pass_strict(cli):
    assert cli("check", Path(mnist.__file__).parents[1], "--strict")[0] == 0
