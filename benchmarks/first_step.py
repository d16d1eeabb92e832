"""Prints the seconds from a `.rules` file to the first gradient, and the peak memory in MB.

Usage: first_step.py NAME SIZE [INFERENCE]. It is a process of its own, so nothing is warm.
"""

import sys
import time

import torch
from problems import random_inputs, source_of

import ruleengine
from ruleengine._circuit.process import _own
from ruleengine.neural import Reasoner


def peak_megabytes(process: int | str = "self") -> float:
    """Unlike `ru_maxrss`, this is not inherited from the parent."""
    with open(f"/proc/{process}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


name, size, inference = sys.argv[1], int(sys.argv[2]), (sys.argv[3:] or ["exact"])[0]
torch.set_num_threads(1)
inputs = random_inputs(name, size, 64)
label = {"chain": "sibling", "formula": 5}.get(name, True)
before = peak_megabytes()
started = time.perf_counter()
reasoner = Reasoner(ruleengine.load(source_of(name)), inference=inference)
log_prob = reasoner(**inputs).log_prob([label] * 64)
log_prob.sum().backward()
seconds = time.perf_counter() - started
assert log_prob.isfinite().all()
compiler = _own().process
peak = peak_megabytes() + (peak_megabytes(compiler.pid) if compiler else 0)
print(seconds, peak, peak - before)
