"""Stores reasoners in every way that users can, and the public surface: `freeze.py FOLDER`.

Run it once with a release installed, `tests/support` on PYTHONPATH, and the rules of the last
release's `reasoners/` copied in. `test_stored_formats.py` holds every later release to the result.
"""

import json
import os
import pickle
import sys
from pathlib import Path

import surface
import torch
from stored_cases import CASES

import ruleengine

os.chdir(Path(sys.argv[1], "reasoners"))
expected = {}
for name, case in CASES.items():
    reasoner = case.trained()
    expected[name] = {"results": case.results(reasoner), "weights": reasoner.probabilities()}
    case.results(case.reasoner(cache="cache"))
    reasoner.save(f"{name}.circuits")
    Path(f"{name}.pickle").write_bytes(pickle.dumps(reasoner))
    if name in ("exact", "problog"):
        torch.save(reasoner.state_dict(), f"{name}.state_dict.pt")
problog = ruleengine.load("digits.pl")
problog._problog.source.path = None  # an absolute path
Path("problog-kb.pickle").write_bytes(pickle.dumps(problog))
Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")

entries = {**surface.signatures(), **surface.flags()}.items()
lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries)
Path("../surface.json").write_text(f"{{\n{lines}\n}}\n")
