"""Keeps a half-finished run of each paper's method on stories: `freeze_text_runs.py FOLDER`.

Run it with a release installed, and `stories/` copied in. A checkpoint has 16 MB, so each large
tensor is made to repeat its first values, and then packs into little. The expected results are
those of the changed weights.
"""

import contextlib
import io
import json
import lzma
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch

from ruleengine._cli.main import main

STORY = "[Bo] called his mother [Ann]. [Ann] and her mother [Cy] baked bread."
PERIOD = 61


def repeat_first_values(part):
    if isinstance(part, torch.Tensor) and part.is_floating_point() and part.numel() > PERIOD:
        part.copy_(part.flatten()[torch.arange(part.numel()) % PERIOD].view(part.shape))
    for each in part.values() if isinstance(part, dict) else ():
        repeat_first_values(each)


folder, expected, save = Path(sys.argv[1]).resolve(), {}, torch.save
for method in ("ws-nesyl", "gsm"):
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        shutil.copytree(folder / "stories", "stories")
        train = f"train kinship --data stories --method {method} --epochs 2 --out run".split()

        def save_once(saved, *arguments):
            if len(saved["progress"]["history"]) > 1:
                raise KeyboardInterrupt
            save(saved, *arguments)

        with mock.patch("torch.save", save_once):
            main(train)
        repeat_first_values(saved := torch.load("run/checkpoint.pt"))
        save(saved, "run/checkpoint.pt")
        packed = lzma.compress(Path("run/checkpoint.pt").read_bytes())
        (folder / f"{method}.pt.xz").write_bytes(packed)
        with contextlib.redirect_stdout(io.StringIO()) as shown:
            main(["predict", "run", STORY, "--query", "Bo", "Cy"])
        main([*train, "--resume"])
        history = json.loads(Path("run/metrics.json").read_text())["history"]
        expected[method] = {"story": STORY, "shown": shown.getvalue(), "history": history}
(folder / "text_runs.json").write_text(json.dumps(expected, indent=1) + "\n")
