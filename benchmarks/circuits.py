"""The speed of exact inference: beside its peers, from a cold start, and on two threads."""

import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import peers
import torch
from problems import Problem, problem
from timing import Run, Table, best_of_each, best_seconds, kept

from ruleengine.neural import BackSearch, Exact

TIMEOUT = 60
LARGE = [("chain", 10, 64), ("formula", 7, 64), ("long_addition", 15, 64)]
SMALL = [
    ("digits", 2, 4),
    ("digits", 1, 64),
    ("chain", 4, 64),
    ("chain", 2, 64),
    ("chain", 2, 1),
    ("addition", 2, 64),
    ("addition", 2, 1),
]
Case = tuple[str, int, int]


def label_of(case: Case) -> str:
    return case[0] if case[0] == "addition" else f"{case[0]} {case[1]}"


def checked_step(task: Problem, theirs: peers.LogProb) -> Run:
    """Return a peer's step, once it has shown the same values and gradients as ours."""
    torch.testing.assert_close(theirs(), task.ours(), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(task.step(theirs), task.step(task.ours), atol=1e-4, rtol=1e-4)
    return partial(task.step, theirs)


def against_klay() -> Table:
    setups = ["log", "real", "log, compiled", "real, compiled"]
    table = [["program", "batch", "ours", "torch back end", *(f"KLay {s}" for s in setups), "lead"]]
    leads = []
    for case in LARGE + SMALL:
        torch.compiler.reset()
        task = problem(*case)
        on_torch = task.on_backend("torch")
        runs = {"ours": partial(task.step, task.ours), "torch": checked_step(task, on_torch.ours)}
        marks = dict.fromkeys([*runs, *setups], "")
        for setup in setups:
            theirs = peers.klay(task, setup.split(",")[0])
            runs[setup] = checked_step(task, theirs)
            if "compiled" in setup:
                compiled = torch.compile(theirs)
                runs[setup] = partial(task.step, compiled)
                try:
                    checked_step(task, compiled)
                except AssertionError:
                    marks[setup] = "†"
        times = best_of_each(f"{label_of(case)}, batch {case[2]}", runs)
        leads.append(min(times[2:]) / times[0])
        cells = [f"{t / case[2] * 1e6:,.1f}{marks[n]}" for n, t in zip(runs, times, strict=True)]
        table.append([label_of(case), str(case[2]), *cells, f"{leads[-1]:.1f}×"])
    return [*table, ["geometric mean", *[""] * 7, f"{statistics.geometric_mean(leads):.1f}×"]]


@cache
def _with_deepproblog(case: Case) -> tuple[Problem, peers.LogProb]:
    torch.set_num_threads(1)
    task = problem(*case)
    return task, peers.deepproblog(task)


def _first_call(case: Case) -> None:
    task, theirs = _with_deepproblog(case)
    task.step(theirs)


def _both(case: Case) -> list[float]:
    task, theirs = _with_deepproblog(case)
    runs = {"ours": partial(task.step, task.ours), "theirs": checked_step(task, theirs)}
    return best_of_each("", runs, rounds=1)


def against_deepproblog() -> Table:
    table = [["program", "batch", "ours", "DeepProbLog", "lead"]]
    for case in [LARGE[0], *(case for case in SMALL if case[2] > 1)]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            try:
                pool.apply_async(_first_call, [case]).get(TIMEOUT)
            except multiprocessing.TimeoutError:
                table.append([label_of(case), str(case[2]), "", f"over {TIMEOUT} s", ""])
                continue
            ours, theirs = pool.apply(_both, [case])
        kept(f"{label_of(case)}: ours", [ours])
        kept(f"{label_of(case)}: DeepProbLog", [theirs])
        cells = [f"{ours / case[2] * 1e6:.1f}", f"{theirs / case[2] * 1e6:,.0f}"]
        table.append([label_of(case), str(case[2]), *cells, f"{theirs / ours:,.0f}×"])
    return table


class _Empty(torch.autograd.Function):
    """Returns tensors that were made beforehand."""

    @staticmethod
    def forward(ctx: Any, logits: torch.Tensor, made: list[torch.Tensor]) -> torch.Tensor:
        ctx.gradient = made[1]
        return made[0].clone()

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor, None]:
        return ctx.gradient * upstream, None


def fixed_cost() -> Table:
    task = problem("addition", 2, 1)
    [logits] = task.logits
    empty = partial(_Empty.apply, logits, [torch.zeros(1), torch.zeros_like(logits)])
    runs = {"ours": partial(task.step, task.ours), "empty": partial(task.step, empty)}
    pairs = {"`addition` at batch 1, and an empty `autograd.Function`": runs}

    task, x = problem("addition", 2), torch.randn(64, 2, 784)
    layers = torch.nn.Linear(784, 256), torch.nn.GELU(), torch.nn.Linear(256, 10)
    network = torch.nn.Sequential(*layers)

    def loss() -> torch.Tensor:
        return Exact()(task.reasoner(digit=network(x)), task.y)

    def alone() -> torch.Tensor:
        return network(x).logsumexp(-1).mean()

    for label, own in [("and `addition`", loss), ("with no rules", alone)]:
        ways = {"compiled": torch.compile(own), "eager": own}
        runs = {name: lambda way=way: way().backward() for name, way in ways.items()}
        pairs[f"a perceptron {label} at batch 64, with `torch.compile` and without"] = runs
    table = [["step", "first, µs", "second, µs", "ratio"]]
    for label, runs in pairs.items():
        one, other = best_of_each(label, runs, rounds=10)
        table.append([label, f"{one * 1e6:,.0f}", f"{other * 1e6:,.0f}", f"{one / other:.2f}"])
    return table


def first_step() -> Table:
    table = [["program", "seconds", "peak MB", "of which after the imports"]]
    quick = ["addition 2", "chain 10", "formula 7", "long_addition 15", "long_addition 100"]
    script = [sys.executable, Path(__file__).with_name("first_step.py")]

    def row(label: str, program: str, rounds: int, **environment: str) -> None:
        run = partial(subprocess.check_output, env=os.environ | environment)
        runs = [[*map(float, run([*script, *program.split()]).split())] for _ in range(rounds)]
        seconds, (_, peak, added) = kept(label, [each[0] for each in runs]), min(runs)
        table.append([label, f"{seconds:.2f}", f"{peak:,.0f}", f"{added:,.0f}"])

    for program in [*quick, "long_addition 1000", "formula 9 proofs"]:
        row(program, program, 2 if program in quick else 1)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty:
        row("addition 2, after a fresh install", quick[0], 1, NUMBA_CACHE_DIR=empty)
    return table


def scaling() -> Table:
    table = [["program", "batch", "µs a sample", "gain from a second thread"]]
    longer = [("long_addition", 100, 64), ("long_addition", 1000, 64)]
    for case in [*((name, size, 1024) for name, size, _ in LARGE), *longer]:
        task = problem(*case)
        runs = {f"{count} threads": partial(_step_on, task, count) for count in (1, 2)}
        one, two = best_of_each(label_of(case), runs, rounds=8)
        cells = [f"{case[2]:,}", f"{one / case[2] * 1e6:,.1f}", f"{one / two:.2f}×"]
        table.append([label_of(case), *cells])
    return table


def _step_on(task: Problem, threads: int) -> None:
    torch.set_num_threads(threads)
    task.step(task.ours)


def sampler() -> Table:
    task, table = problem("steps", 4), [["proposal", "µs a sample"]]
    for proposal in ("circuit", "rules"):
        search = BackSearch(steps=10, draws=5, proposal=proposal, shortcut=False)
        seconds = best_seconds(proposal, lambda s=search: s(task.reasoner(**task.inputs), task.y))
        table.append([proposal, f"{seconds / 64 * 1e6:.0f}"])
    return table


SECTIONS = [against_klay, against_deepproblog, fixed_cost, scaling, sampler, first_step]
