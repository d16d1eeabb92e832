"""Run with release 0.2 in this folder, to store rules whose text now means something else."""

import operator
import pickle
from pathlib import Path

import torch

import ruleengine
from ruleengine.neural import Reasoner

RULES = """
facts cell/1.
function not_/1.
neural d(int) -> 0..1 | {a, b}.
output kept/1.

ends(2024-03-15). quoted('2024-03-15').
level(floor(N)) :- N in 1..2.
zero(X) :- X in 0..1, not_(X) =:= 1.
big(X) :- cell(X), X > 1.

kept(X) :- ends(X).
kept(true).
kept(rising) :- d(0, X), d(1, Y), X < Y.
kept(M) :- M is max(X : d(_, X)).
"""
kb = ruleengine.loads(RULES, facts={"cell": [1, 2, "n/a"]}, functions={"not_": operator.not_})
Path("kb.pickle").write_bytes(pickle.dumps(kb))
reasoner = Reasoner(kb)
reasoner(d=torch.zeros(1, 2, 4))
reasoner.save("kept.circuits")
