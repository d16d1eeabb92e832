"""Stores a trained `Reasoner` in every way that users can: `freeze_reasoner.py FOLDER`.

Run it once with a release installed, and `weights.rules` in the folder.
"""

import json
import operator
import os
import pickle
import sys
from functools import partial
from pathlib import Path

import torch

import ruleengine
from ruleengine.neural import Exact, Reasoner

os.chdir(sys.argv[1])
torch.manual_seed(0)
kb = ruleengine.load("weights.rules", functions={"twice": partial(operator.mul, 2)})
inputs = {"digit": torch.arange(12.0).sin().view(2, 2, 3), "facing": [0, 1]}
reasoner = Reasoner(kb)
optimiser = torch.optim.Adam(reasoner.parameters(), 0.3)


def step():
    optimiser.zero_grad()
    Exact()(reasoner(**inputs), [2, 3]).backward()
    optimiser.step()


step()
expected = {
    "probabilities": reasoner.probabilities(),
    "log_prob": reasoner(**inputs).log_prob([2, 3]).tolist(),
}
torch.save({"model": reasoner.state_dict(), "optimiser": optimiser.state_dict()}, "state.pt")
Path("reasoner.pickle").write_bytes(pickle.dumps(reasoner))
reasoner.save("exact.circuits")
sampling = Reasoner(kb, inference="sample")
sampling.load_state_dict(reasoner.state_dict())
sampling(**inputs)
sampling.save("sample.circuits")
step()
expected["after another step"] = reasoner.probabilities()
Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")
