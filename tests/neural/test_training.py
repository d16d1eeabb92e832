import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import toy_task
from PIL import Image, ImageDraw

from ruleengine.neural._training import checkpoint

TOY = ("train", "toy_task:Toy", "--out", "run")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def metrics(folder="run"):
    return json.loads(Path(folder, "metrics.json").read_text())


@pytest.mark.usefixtures("drawing")
def test_the_demo_learns_and_reads_a_users_pictures(cli):
    status, out, _ = cli("train", "addition", "--epochs", 3)
    assert status == 0 and "└─ digit(1," in out
    assert metrics("runs/addition")["test_accuracy"] >= 0.94
    assert all(
        Image.open(f"runs/addition/{name}.png").width > 300
        for name in ("learning_curve", "confusion_matrix")
    )
    zero, seven = Image.new("RGB", (640, 480), "ivory"), Image.new("L", (60, 90), 0)
    ImageDraw.Draw(zero).ellipse((100, 50, 300, 400), outline="navy", width=14)
    ImageDraw.Draw(seven).line([(10, 10), (50, 10), (25, 80)], 255, 5)
    ImageDraw.Draw(seven).line([(15, 45), (58, 45)], 255, 5)  # the training sevens are crossed
    zero.save("zero.JPG")
    seven.save("seven.png")
    out = cli("predict", "runs/addition", "zero.JPG", "seven.png")[1]
    assert "answer: 7\n" in out and "digit(0,0)" in out
    Image.new("L", (9, 9)).save("blank.png")
    for name, words in [
        ("gone.png", "no such file"),
        ("runs/addition/metrics.json", "not a PNG"),
        ("blank.png", "blank"),
    ]:
        status, _, errors = cli("predict", "runs/addition", "seven.png", name)
        assert status == 1 and name in errors and words in errors


@pytest.mark.parametrize("method", ["exact", "ws-nesyl", "ngs", "pretrained"])
def test_a_users_task_learns_with_each_method(cli, method):
    assert cli(*TOY, "--method", method)[0] == 0
    assert metrics()["test_accuracy"] > 0.9 and metrics()["symbol_accuracy"] > 0.9


def test_a_checkpoint_never_chooses_what_is_imported(cli):
    cli(*TOY)
    assert "--task toy_task:Toy" in cli("predict", "run", 3, 4)[2]
    assert "answer: 7" in cli("predict", "run", 3, 4, "--task", "toy_task:Toy")[1]


def test_a_resumed_run_ends_as_an_unbroken_one(cli, monkeypatch):
    cli("train", "toy_task:Toy", "--method", "ws-nesyl", "--out", "whole")
    monkeypatch.setenv("TOY_STOPS_AT", "100")
    assert cli(*TOY, "--method", "ws-nesyl")[0] == 130
    monkeypatch.delenv("TOY_STOPS_AT")
    assert "--resume" in cli(*TOY)[2]
    assert "method ws-nesyl" in cli(*TOY, "--resume")[2]
    out = cli(*TOY, "--method", "ws-nesyl", "--resume")[1]
    assert "epoch 2:" not in out and "epoch 3:" in out
    assert metrics()["history"] == metrics("whole")["history"]


def test_stops_early_when_validation_stalls(cli, monkeypatch):
    monkeypatch.setattr(toy_task.Toy, "learning_rate", 0.0)
    assert "stopping early" in cli(*TOY, "--epochs", 9, "--patience", 2)[1]
    assert len(metrics()["history"]) == 3


def test_bad_checkpoints_are_named_and_run_nothing(cli):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    cli(*TOY, "--epochs", 1)
    path = Path("run", checkpoint.NAME)
    path.write_bytes(path.read_bytes()[:-100])
    assert "checkpoint.pt is damaged" in cli(*TOY, "--resume")[2]
    torch.save({"format": "ruleengine-checkpoint", "version": 1, "settings": Trap()}, path)
    assert "damaged" in cli("predict", "run", 1)[2] and not Path("sprung").exists()
    torch.save({"format": "ruleengine-checkpoint", "version": 2}, path)
    assert "parts of the run are missing" in cli("predict", "run", 1)[2]
    torch.save({"format": "ruleengine-checkpoint", "version": 99}, path)
    assert "format version 99" in cli("predict", "run", 1)[2]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["formla"], "did you mean `formula`"),
        (["formula"], "github.com/liqing-ustc/NGS"),
        (["formula", "--digits", 2], "does not apply"),
        (["addition", "--data", "gone"], "gone: no such file or folder"),
        (["addition", "--data", "."], "neither mnist.npz"),
        (["toy_task:Tyo"], "did you mean `Toy`"),
        (["toy_task:Toy", "--plr", 0.5], "`reasoned`"),
    ],
)
def test_misuse_is_explained(cli, arguments, words):
    status, _, errors = cli("train", *arguments)
    assert status and words in errors


def test_two_processes_get_the_gradients_of_one(cli):
    assert "1 examples left out" in cli("train", "toy_task:Uneven", "--out", "one")[1]
    environment = os.environ | {
        "PYTHONPATH": str(Path(toy_task.__file__).parent),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    command = [
        sys.executable,
        *launch,
        "-m",
        "ruleengine",
        "train",
        "toy_task:Uneven",
        "--out",
        "two",
    ]
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=200, check=False
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("test accuracy") == 1
    # Adam's first moment is a running mean of the gradients themselves.
    one, two = (
        checkpoint.load(Path(run))["optimiser"]["state"][0]["exp_avg"] for run in ("one", "two")
    )
    torch.testing.assert_close(one, two)
    assert one.abs().max() > 1e-3 and metrics("two")["test_examples"] == 6
