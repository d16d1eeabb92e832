"""Keeps a half-finished run of each kind: `freeze_runs.py FOLDER`.

Run it with a release installed, and `tests/support` on PYTHONPATH. A checkpoint has up to 25 MB, so
each large tensor is made to repeat its first values, and then packs into little. The expected
results are those of the changed weights.
"""

import contextlib
import io
import json
import lzma
import sys
import tempfile
from pathlib import Path
from unittest import mock

import tiny_data
import torch

from ruleengine._cli.main import main

STORY = "[Bo] called his mother [Ann]. [Ann] and her mother [Cy] baked bread."
EVENTS = ["Earlier they [ate]. Earlier they [slept]. Later they [won].", "--query"]
EVENTS += ["ate", "slept", "won"]
PICTURES = [f"hwf/Handwritten_Math_Symbols/{number}.png" for number in (0, 9, 1, 2)]
KINSHIP = "kinship --data stories --encoder bilstm"
TEMPORAL = "temporal --data events --encoder bilstm"
# For each run, the arguments of `train` and those of `predict`.
RUNS = {
    "own-task": ("order_task:Order", ["0", "0", "--task", "order_task:Order"]),
    "table": ("table/mixed.rules --data table/mixed.csv", ["table/mixed.csv"]),
    "table-learned": ("table/relatives.rules --data table/relatives.csv", ["table/relatives.csv"]),
    "addition": ("addition --data mnist.npz", PICTURES[:2]),
    "long-addition": ("addition --digits 2 --data mnist.npz", PICTURES),
    "formula": ("formula --data hwf --method ngs", PICTURES[:3]),
    "multihop": ("multihop-formula --data hwf --method ws-nesyl --plr 0.5", PICTURES[:3]),
    "story": (f"{KINSHIP} --method proofs", [STORY, "--query", "Bo", "Cy"]),
    "story-learned": (f"{KINSHIP} --rules learned", [STORY, "--query", "Bo", "Cy"]),
    "story-walker": (f"{KINSHIP} --method ws-nesyl --aid warm-up", [STORY, "--query", "Bo", "Cy"]),
    "story-chain": (f"{KINSHIP} --input path", [STORY, "--query", "Bo", "Ann", "Cy"]),
    "story-baseline": (f"{KINSHIP} --method end-to-end", None),
    "events": (TEMPORAL, EVENTS),
    "events-walker": (f"{TEMPORAL} --method gsm", EVENTS),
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


def frozen(name, folder):
    options, inputs = RUNS[name]
    train, path = ["train", *options.split(), "--epochs", "2"], Path(name, "checkpoint.pt")
    with mock.patch("torch.save", save_once):
        main([*train, "--out", name])
    saved = torch.load(path)
    repeat_first_values(saved["optimiser"], 1)
    repeat_first_values(saved, 13)
    save(saved, path)
    (folder / f"{name}.pt.xz").write_bytes(lzma.compress(path.read_bytes(), preset=8))
    shown = io.StringIO()
    if inputs:
        with contextlib.redirect_stdout(shown):
            main(["predict", name, *inputs])
    with mock.patch(
        "ruleengine.neural._training.trainer.Run.report", side_effect=KeyboardInterrupt
    ):
        main([*train, "--out", name, "--resume"])
    history = torch.load(path)["progress"]["history"]
    return {"train": train, "predict": inputs, "shown": shown.getvalue(), "history": history}


folder = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    tiny_data.write_all(Path(scratch))
    expected = {name: frozen(name, folder) for name in RUNS}
(folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
