"""The speed of exact inference: beside DeepProbLog, from a cold start, and on two threads."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import peers
import torch
from beside_klay import checked_step
from problems import RULES, Case, Problem, problem
from timing import Table, best_of_each, best_seconds, kept
from torch.utils._python_dispatch import TorchDispatchMode

import ruleengine
from ruleengine.neural import BackSearch, Exact, Reasoner

TIMEOUT = 60
LARGE = [Case("chain", 10), Case("formula", 7), Case("long_addition", 15)]
SMALL = [
    Case("digits", 2, batch=4),
    Case("digits", 1),
    Case("chain", 4),
    Case("chain", 2),
    Case("addition", 2),
]


@cache
def _with_deepproblog(case: Case) -> tuple[Problem, peers.LogProb]:
    torch.set_num_threads(1)
    task = problem(case)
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
    for case in [LARGE[0], *SMALL]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            try:
                pool.apply_async(_first_call, [case]).get(TIMEOUT)
            except multiprocessing.TimeoutError:
                table.append([case.label, str(case.batch), "", f"over {TIMEOUT} s", ""])
                continue
            ours, theirs = pool.apply(_both, [case])
        kept(f"{case.label}: ours", [ours])
        kept(f"{case.label}: DeepProbLog", [theirs])
        cells = [f"{ours / case.batch * 1e6:.1f}", f"{theirs / case.batch * 1e6:,.0f}"]
        table.append([case.label, str(case.batch), *cells, f"{theirs / ours:,.0f}×"])
    return table


def fixed_cost() -> Table:
    pairs = {}
    task, x = problem(Case("addition", 2)), torch.randn(64, 2, 784)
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
    longer = [Case("long_addition", 100), Case("long_addition", 1000)]
    for case in [*(case._replace(batch=1024) for case in LARGE), *longer]:
        task = problem(case)
        runs = {f"{count} threads": partial(_step_on, task, count) for count in (1, 2)}
        one, two = best_of_each(case.label, runs, rounds=8)
        cells = [f"{case.batch:,}", f"{one / case.batch * 1e6:,.1f}", f"{one / two:.2f}×"]
        table.append([case.label, *cells])
    return table


def _step_on(task: Problem, threads: int) -> None:
    torch.set_num_threads(threads)
    task.step(task.ours)


def sampler() -> Table:
    task, table = problem(Case("steps", 4)), [["proposal", "µs a sample"]]
    for proposal in ("circuit", "rules"):
        search = BackSearch(steps=10, draws=5, proposal=proposal, shortcut=False)
        seconds = best_seconds(proposal, lambda s=search: s(task.reasoner(**task.inputs), task.y))
        table.append([proposal, f"{seconds / 64 * 1e6:.0f}"])
    return table


def other_calls() -> Table:
    table = [["program", "a step, µs", "`predict()`", "`marginals`", "`mode()`"]]
    mixed = [Case("total", 15, shortest=1), Case("formula", 7, shortest=1)]
    for case in [Case("addition", 2), Case("total", 15), *LARGE, *mixed]:
        task = problem(case)
        runs = {
            "step": partial(task.step, task.ours),
            "predict": lambda task=task: task.answers().predict(),
            "marginals": lambda task=task: task.answers().given(task.y).marginals,
            "mode": lambda task=task: task.answers().given(task.y).mode(),
        }
        step, *others = best_of_each(case.label, runs)
        table.append([case.label, f"{step * 1e6:,.0f}", *(f"{t / step:.1f}×" for t in others)])
    return table


def mixed_lengths() -> Table:
    table = [["back end", "all 15, µs", "1 to 15, µs", "ratio"]]
    for backend in ("numba", "torch"):
        tasks = [problem(Case("total", 15, shortest=n), backend) for n in (15, 1)]
        runs = {task.case.label: partial(task.step, task.ours) for task in tasks}
        even, mixed = best_of_each(backend, runs)
        table.append([backend, f"{even * 1e6:,.0f}", f"{mixed * 1e6:,.0f}", f"{mixed / even:.2f}"])
    return table


class _Counter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += 1
        return operation(*args, **kwargs or {})


def operations() -> Table:
    tags = Reasoner(ruleengine.load(RULES.parents[1] / "examples/tags.rules"), backend="torch")
    logits = torch.randn(64, 128, 9, requires_grad=True)
    steps = {"128 tags": lambda: tags(tag=logits).log_evidence.sum().backward()}
    for case in [Case("addition", 2), *LARGE]:
        task = problem(case, "torch")
        steps[case.label] = partial(task.step, task.ours)
    table = [["program", "tensor operations in a step"]]
    for label, step in steps.items():
        step()
        with _Counter() as counter:
            step()
        table.append([label, str(counter.count)])
    return table


SECTIONS = [
    *(against_deepproblog, fixed_cost, other_calls, mixed_lengths, operations),
    *(scaling, sampler, first_step),
]
