"""Time limits are on processor time, so waiting for a busy machine does not count."""

import os
import signal
import threading
import time

import pytest

import ruleengine
from ruleengine import Limits
from ruleengine._circuit import process


def test_waiting_does_not_count_against_grounding():
    def slow(number):
        time.sleep(0.3)
        return number

    kb = ruleengine.loads("function slow/1. p(X) :- X is slow(1).", functions={"slow": slow})
    assert kb.query("p(X)", limits=Limits(seconds=0.2)) == {"p(1)": 1}


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs to suspend a process")
def test_waiting_does_not_count_against_compiling():
    kb = ruleengine.loads("0.5::a. 0.5::b. c :- a, b.")
    assert kb.query("c") == pytest.approx({"c": 0.25})
    child = process._own().process.pid
    os.kill(child, signal.SIGSTOP)
    threading.Timer(0.4, os.kill, (child, signal.SIGCONT)).start()
    assert kb.query("c", limits=Limits(seconds=0.2)) == pytest.approx({"c": 0.25})
