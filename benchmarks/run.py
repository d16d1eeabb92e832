"""Measures everything in docs/performance.md, and rewrites its tables and its plot.

Usage: run.py [SECTION...]
"""

import multiprocessing
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import peers
import torch
from matplotlib.figure import Figure
from problems import Problem, best_of_each, best_seconds, problem

import ruleengine
from ruleengine._files import write_text
from ruleengine._kernels.scalar import GRADIENTS
from ruleengine.neural import BackSearch

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "performance.md"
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
Table = list[list[str]]


def checked_step(task: Problem, theirs: peers.LogProb) -> Callable[[], object]:
    """Return a peer's step, once it has shown the same values and gradients as ours."""
    torch.testing.assert_close(theirs(), task.ours(), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(task.step(theirs), task.step(task.ours), atol=1e-4, rtol=1e-4)
    return partial(task.step, theirs)


@cache
def with_deepproblog(case: tuple[str, int, int]) -> tuple[Problem, peers.LogProb]:
    torch.set_num_threads(1)
    task = problem(*case)
    return task, peers.deepproblog(task)


def deepproblog_first_call(case: tuple[str, int, int]) -> None:
    task, theirs = with_deepproblog(case)
    task.step(theirs)


def deepproblog_seconds(case: tuple[str, int, int]) -> float:
    return best_seconds(checked_step(*with_deepproblog(case)))


def within_timeout(case: tuple[str, int, int]) -> float | None:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            pool.apply_async(deepproblog_first_call, [case]).get(TIMEOUT)
        except multiprocessing.TimeoutError:
            return None
        return pool.apply(deepproblog_seconds, [case])


def against_peers() -> Table:
    table = [["program", "batch", "ours, µs", "KLay log", "KLay real", "DeepProbLog"]]
    times: dict[str, list[float]] = {}
    for case in LARGE + SMALL:
        name, size, batch = case
        task = problem(*case)
        steps = [checked_step(task, peers.klay(task, kind)) for kind in ("log", "real")]
        ours, *theirs = best_of_each([partial(task.step, task.ours), *steps], rounds=6)
        cells = [f"{t / batch * 1e6:,.1f} ({t / ours:.1f}×)" for t in theirs]
        if name in ("chain", "addition", "digits") and batch > 1:
            slow = within_timeout(case)
            cells.append(f"{slow / batch * 1e6:,.0f} ({slow / ours:,.0f}×)" if slow else "timeout")
        label = name if name == "addition" else f"{name} {size}"
        table.append([label, str(batch), f"{ours / batch * 1e6:.1f}", *cells, "not run"][:6])
        if case in LARGE:
            times[label] = [t / batch * 1e6 for t in (ours, *theirs)]
    means = [statistics.geometric_mean(t[k] / t[0] for t in times.values()) for k in (1, 2)]
    table.append(["geometric mean of the first three", "", "", *(f"{m:.1f}×" for m in means), ""])
    plot(times)
    return table


def plot(times: dict[str, list[float]]) -> None:
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    for k, name in enumerate(["ruleengine", "KLay, log", "KLay, real"]):
        places = [row + 0.28 * (k - 1) for row in range(len(times))]
        bars = axes.barh(places, [t[k] for t in times.values()], 0.26, label=name)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
    axes.set_yticks(range(len(times)), list(times))
    axes.set(xlabel="µs a sample, forward and backward (less is better)")
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.legend()
    figure.savefig(PAGE.with_suffix(".png"), dpi=100)


def first_step() -> Table:
    table = [["program", "seconds", "peak MB", "of which after the imports"]]
    programs = [
        "chain 10",
        "formula 7",
        "long_addition 15",
        "long_addition 100",
        "long_addition 1000",
    ]
    for program in [*programs, "formula 9 proofs"]:
        command = [sys.executable, HERE / "first_step.py", *program.split()]
        runs = [
            subprocess.check_output(command) for _ in range(5 if program in programs[:4] else 1)
        ]
        seconds, peak, added = min(tuple(map(float, run.split())) for run in runs)
        table.append([program, f"{seconds:.2f}", f"{peak:,.0f}", f"{added:,.0f}"])
    return table


def scaling() -> Table:
    header = "program | batch | µs a sample | two threads | kernel alone: two threads | ns an edge"
    table = [header.split(" | ")]
    longer = [("long_addition", 100, 64), ("long_addition", 1000, 64)]
    for name, size, batch in [*((name, size, 1024) for name, size, _ in LARGE), *longer]:
        task = problem(name, size, batch)
        kernel, edges = kernel_of(task)
        runs = [partial(run, n) for run in (partial(step_on, task), kernel) for n in (1, 2)]
        one, two, alone, shared = best_of_each(runs)
        cells = [f"{one / batch * 1e6:,.1f}", f"{one / two:.2f}×", f"{alone / shared:.2f}×"]
        table.append([f"{name} {size}", f"{batch:,}", *cells, f"{alone / edges * 1e9:.1f}"])
    torch.set_num_threads(1)
    return table


def step_on(task: Problem, threads: int) -> None:
    torch.set_num_threads(threads)
    task.step(task.ours)


def kernel_of(task: Problem) -> tuple[Callable[[int], object], int]:
    """Return the kernel alone, given a thread count, and the edges under all the labels."""
    batch = task.reasoner(**task.inputs)._batch
    [group], [numbers] = batch.groups, batch.numbers(task.y)
    evaluation = group.inference.evaluation
    evaluate, roots = evaluation.evaluator, evaluation.slots[numbers[:, None]]
    logits = group.backend.logits.detach().double().numpy()
    evaluate(logits, roots)
    edges = evaluate._edges[roots].sum()
    return lambda threads: evaluate(logits, roots, GRADIENTS, threads=threads), edges


def sampler() -> Table:
    task, table = problem("steps", 4), [["proposal", "µs a sample"]]
    for proposal in ("circuit", "rules"):
        search = BackSearch(steps=10, draws=5, proposal=proposal, shortcut=False)
        seconds = best_seconds(
            lambda search=search: search(task.reasoner(**task.inputs), task.y), 5
        )
        table.append([proposal, f"{seconds / 64 * 1e6:.0f}"])
    return table


def rule_file(count: int) -> str:
    """Layers of joins, negations, comparisons and recursion over a small graph."""
    shapes = [
        "p{i}(X, Z) :- p{j}(X, Y), edge(Y, Z) ; edge(X, Z), X < 2.",
        "p{i}(X, Y) :- edge(X, Y), \\+ p{j}(Y, X) ; p{j}(X, Y).",
        "p{i}(X, Y) :- p{j}(X, Y), X + 1 =< Y * 2, Y \\= {i} + 9 ; edge(Y, X).",
        "p{i}(X, Z) :- p{j}(X, Z) ; p{i}(X, Y), edge(Y, Z).",
    ]
    rules = [shapes[i % 4].format(i=i, j=i // 2) for i in range(1, count)]
    return "\n".join(["edge(1, 2). edge(2, 3).", "p0(X, Y) :- edge(X, Y).", *rules, ""])


def checking() -> Table:
    table = [["work", "seconds"]]
    with tempfile.TemporaryDirectory() as folder:
        for count in (100, 1_000, 10_000):
            (path := Path(folder, "many.rules")).write_text(rule_file(count))
            command = [sys.executable, "-m", "ruleengine", "check", "--format", "concise", path]
            check = partial(subprocess.check_output, command, stderr=subprocess.DEVNULL)
            seconds, note = best_seconds(check, budget=5), ", cut short" * (b"cut-short" in check())
            table.append([f"`check`, {count:,} rules, as a whole process", f"{seconds:.2f}{note}"])
    closure = "e(I, I + 1) :- between(1, 999, I). p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z)."
    seconds = best_seconds(lambda: ruleengine.loads(closure).query("p(1, 1000)"))
    table.append(["transitive closure of a chain of 1,000 nodes", f"{seconds:.2f}"])
    return table


SECTIONS: list[Callable[[], Table]] = [against_peers, first_step, scaling, sampler, checking]

if __name__ == "__main__":
    torch.set_num_threads(1)
    for section in (s for s in SECTIONS if s.__name__ in sys.argv[1:] or not sys.argv[1:]):
        header, *rows = section()
        lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
        text = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        print(text, flush=True)
        table = rf"(?<=<!-- {section.__name__} -->\n\n)(\|.*\n)*"
        write_text(PAGE, re.sub(table, lambda _, text=text: text, PAGE.read_text(encoding="utf-8")))
