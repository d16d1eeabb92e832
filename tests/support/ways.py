"""Makes small programs reach each way of running a plan."""

import pytest

from ruleengine._ground import finish, grounder, keys, plan

WAYS = ["tuples", "arrays", "both"]


@pytest.fixture(params=WAYS)
def way(request, monkeypatch):
    """With "both", the ways take turns within one recursion, and the chunks are tiny."""
    steps = {"tuples": 10**9, "arrays": -1, "both": 12}[request.param]
    monkeypatch.setattr(grounder, "TRIAL_STEPS", steps)
    if request.param != "tuples":
        monkeypatch.setattr(finish, "_FEW_ANSWERS", 1)
        monkeypatch.setattr(plan, "LARGE_INPUT", 1)
    if request.param == "both":
        monkeypatch.setattr(grounder, "DEEP_ROUNDS", 1)
        monkeypatch.setattr(keys, "CHUNK", 7)
        monkeypatch.setattr(keys, "_DIRECT_SLOTS", 4)
        monkeypatch.setattr(keys, "_DIRECT_SLOTS_PER_ROW", 1)
    return request.param
