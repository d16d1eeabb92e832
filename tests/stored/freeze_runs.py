"""Keeps a half-finished run of each kind: `freeze_runs.py FOLDER`.

Run it once with a release installed, `tests/support` on PYTHONPATH, and the last release's
`tables/` copied in. A checkpoint has up to 25 MB, so each large tensor is made to repeat its first
values, and then packs into little. The expected results are those of the changed weights.
"""

import contextlib
import io
import json
import lzma
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import tiny_data
import torch

from ruleengine._cli.main import main

STORY = "[Bo] called his mother [Ann]. [Ann] and her mother [Cy] baked bread."
ENDS, CHAIN = [STORY, "--query", "Bo", "Cy"], [STORY, "--query", "Bo", "Ann", "Cy"]
EVENTS = ["Earlier they [ate]. Earlier they [slept]. Later they [won].", "--query"]
EVENTS += ["ate", "slept", "won"]
PICTURES = [f"hwf/Handwritten_Math_Symbols/{number}.png" for number in (0, 9, 1, 2)]
KINSHIP = "kinship --data stories --encoder bilstm"
TEMPORAL = "temporal --data events --encoder bilstm"


def table(stem, options="", code=""):
    """`code` are the options that `predict` needs too."""
    train = f"{stem}.rules --data {stem}.csv {options} {code}"
    return train, [f"{stem}.csv", "--concepts", *code.split()]


# For each run, the arguments of `train` and those of `predict`.
RUNS = {
    "own-task": ("order_task:Order", ["0", "0", "--task", "order_task:Order"]),
    "own-sums": ("toy_task:Toy", ["3", "4", "--task", "toy_task:Toy"]),
    "digits": ("addition --method pretrained", PICTURES[:2]),
    "addition": ("addition --data mnist.npz --method deepproblog", PICTURES[:2]),
    "long-addition": ("addition --digits 2 --data mnist.npz", PICTURES),
    "formula": ("formula --data hwf --method ngs", PICTURES[:3]),
    "formula-gsm": ("formula --data hwf --method gsm", PICTURES[:3]),
    "multihop": ("multihop-formula --data hwf --method ws-nesyl --plr 0.5", PICTURES[:3]),
    "story": (KINSHIP, ENDS),
    "events-encoder": ("temporal --data events --encoder bert --tune", EVENTS),
    "story-ws-nesyl": (f"{KINSHIP} --method ws-nesyl", ENDS),
    "story-gsm": (f"{KINSHIP} --method gsm", ENDS),
    "formula-literal": ("formula --data hwf --method ws-nesyl --literal", PICTURES[:3]),
    "events-literal": (f"{TEMPORAL} --method gsm --literal", EVENTS),
    "story-path": (f"{KINSHIP} --input path", CHAIN),
    "story-baseline": (f"{KINSHIP} --method end-to-end", None),
    "events": (TEMPORAL, EVENTS),
    "events-gsm": (f"{TEMPORAL} --method gsm", EVENTS),
    "table": table("table/mixed"),
    "table-learned": table("tables/relatives"),
    "table-features": table("tables/risk"),
    "table-network": table("tables/risk", "--inference fuzzy", "--network tables/own.py:network"),
    "table-floors": table("tables/floors", code="--functions tables/own.py"),
    "table-pictures": table("tables/sum", "--method ws-nesyl"),
    "table-picture-encoder": table("tables/sum", "--encoder vit"),
    "table-texts": table("tables/notes"),
    "table-text-encoder": table("tables/notes", "--encoder bert"),
    "table-stories": table("tables/height"),
    "table-stories-proofs": table("tables/height", "--method proofs --window 2"),
    "table-stories-encoder": table("tables/height", "--encoder bert"),
}
save = torch.save


def repeat_first_values(part, period):
    if isinstance(part, torch.Tensor) and part.is_floating_point() and part.numel() > 16 * period:
        part.copy_(part.flatten()[torch.arange(part.numel()) % period].view(part.shape))
    for each in part.values() if isinstance(part, dict) else ():
        repeat_first_values(each, period)


def save_once(saved, *arguments):
    if len(saved["progress"]["history"]) > 1:
        raise KeyboardInterrupt
    save(saved, *arguments)


def without_folder(part):
    """A run names its model's folder by an absolute path."""
    if type(part) is dict:
        return {name: without_folder(each) for name, each in part.items()}
    return part.removeprefix(os.getcwd() + os.sep) if isinstance(part, str) else part


def frozen(name, folder):
    options, inputs = RUNS[name]
    train, out = ["train", *options.split(), "--epochs", "2"], f"runs/{name}"
    with mock.patch("torch.save", save_once):
        assert main([*train, "--out", out]) == 130
    saved = torch.load(path := Path(out, "checkpoint.pt"))
    repeat_first_values(saved["optimiser"], 1)
    repeat_first_values(saved, 13)
    save(without_folder(saved), path)
    (folder / f"{name}.pt.xz").write_bytes(lzma.compress(path.read_bytes(), preset=8))
    shown = io.StringIO()
    if inputs:
        with contextlib.redirect_stdout(shown), contextlib.redirect_stderr(shown):
            main(["predict", out, *inputs])
    save(saved, path)
    with mock.patch("ruleengine.neural._commands.train.finish"):
        assert main([*train, "--out", out, "--resume"]) == 0
    history = torch.load(path)["progress"]["history"]
    return {"train": train, "predict": inputs, "shown": shown.getvalue(), "history": history}


folder = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    os.environ["XDG_CACHE_HOME"] = scratch
    tiny_data.write_encoders(tiny_data.write_all(Path(scratch)))
    shutil.copytree(folder / "tables", "tables")
    expected = {name: frozen(name, folder / "runs") for name in RUNS}
lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in expected.items())
(folder / "runs/expected.json").write_text(f"{{\n{lines}\n}}\n")
