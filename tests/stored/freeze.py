"""Writes one of everything that users store, and the public surface: `freeze.py FOLDER`.

Run it once with a release installed, with `tests/support` on PYTHONPATH and the two rule files of
an earlier folder copied in. `test_stored_formats.py` then holds every later release to the result.
"""

import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import surface
import torch

import ruleengine
from ruleengine._cli.main import main
from ruleengine.neural import Adapter, BackSearch, Reasoner, WSNeSyL

os.chdir(sys.argv[1])
kb, expected = ruleengine.load("coins.rules"), {}
digit = torch.arange(6.0).sin().view(1, 2, 3)
for inference in ("proofs", "best", "top-k", "exact"):
    reasoner = Reasoner(kb, inference=inference, k=2, cache="cache")
    for place, weights in enumerate(reasoner.parameters()):
        weights.data[0] -= 0.5 + place
    expected[inference] = reasoner(digit=digit).log_probs[0].tolist()
    expected[f"{inference}, untrained"] = (
        Reasoner(kb, inference=inference, k=2)(digit=digit).log_probs[0].tolist()
    )
    reasoner.save(f"{inference}.circuits")
expected["probabilities"] = reasoner.probabilities()
torch.save(reasoner.state_dict(), "state_dict.pt")
pickled = {
    "reasoner": reasoner,
    "kb": kb,
    "problog": ruleengine.load("lists.pl"),
    "adapter": Adapter(kb, "digit", torch.nn.Identity()),
    "loss": WSNeSyL(search=BackSearch(steps=3)),
    "limits": ruleengine.Limits(seconds=5),
}
pickled["problog"]._source.path = None  # an absolute path
Path("objects.pickle").write_bytes(pickle.dumps(pickled))

main(["train", "toy_task:Toy", "--out", "run"])
expected["history"] = json.loads(Path("run/metrics.json").read_text())["history"]
shutil.rmtree("run")
os.environ["TOY_STOPS_AT"] = "100"
main(["train", "toy_task:Toy", "--out", "run"])

Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")
entries = {**surface.signatures(), **surface.flags()}.items()
lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries)
Path("surface.json").write_text(f"{{\n{lines}\n}}\n")
