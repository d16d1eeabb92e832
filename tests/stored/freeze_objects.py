"""Pickles the public networks and results: `freeze_objects.py FOLDER`. Run it as `freeze.py`.

Each weight repeats a few values, so that the file packs into little.
"""

import io
import json
import lzma
import sys
from pathlib import Path

import torch
from stored_cases import network_results, networks

import ruleengine

folder, model = Path(sys.argv[1]), networks()
for weights in model.parameters():
    weights.data.copy_((torch.arange(weights.numel()) % 13).sin().view(weights.shape) / 8)
kb = ruleengine.loads("0.5::born(ann, 1950-03-15). old(X) :- born(X, _).")
objects = {"model": model, "rows": kb.rows("born(Who, Day)"), "proof": kb.explain("old(ann)")}
torch.save(objects, packed := io.BytesIO())
(folder / "objects.pt.xz").write_bytes(lzma.compress(packed.getvalue()))
(folder / "objects.json").write_text(json.dumps(network_results(model)) + "\n")
